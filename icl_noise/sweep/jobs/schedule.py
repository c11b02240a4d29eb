"""How many of a sweep's jobs run side by side on this machine, and in which order."""

from collections.abc import Sequence
from typing import NamedTuple

from icl_noise.store.layout import Store
from icl_noise.sweep.jobs import machine
from icl_noise.sweep.jobs.job import Job
from icl_noise.sweep.jobs.memory import peak_memory


class Share(NamedTuple):
    workers: int
    threads: int | None
    """For each job. None leaves them to torch."""


IN_TURN = Share(1, None)


def _models(jobs: Sequence[Job]) -> int:
    """Jobs take turns at a model that they share, so no more than this many can work at once."""
    return len({job.record.run_id or number for number, job in enumerate(jobs)})


def _gpus(jobs: Sequence[Job]) -> int:
    """How many these jobs would use."""
    devices = {job.config.runtime.device for job in jobs if job.model} - {"cpu"}
    if not devices:
        return 0
    found = machine.accelerators()
    any_card = found["cuda"] if devices & {"auto", "cuda"} else 0
    cards = any_card or sum(device.startswith("cuda:") for device in devices)
    return cards or (found["mps"] if devices & {"auto", "mps"} else 0)


def share(jobs: Sequence[Job], store: Store | None, n_jobs: int, asked: bool) -> Share:
    """`n_jobs` is joblib's, and `asked` tells whether joblib was chosen and is not the default.

    A search has no `store` here, since its trials are not known. On a CPU the threads do not
    depend on what is stored: a run resumes exactly only on as many threads as it began with.
    """
    # The size of a language model is not known before it is loaded.
    reads_text = any(job.config.language_model for job in jobs)
    if n_jobs == -1 and not asked and (store is None or reads_text or _models(jobs) == 1):
        return IN_TURN
    left = [job for job in jobs if store is None or job.record.missing(store)]
    if not left or (store and len(jobs) == 1):
        return IN_TURN
    cores, gpus = machine.cores(), _gpus(left)
    if n_jobs != -1:
        workers = n_jobs if n_jobs > 0 else cores + 1 + n_jobs
    elif gpus and not asked:
        return IN_TURN
    else:
        peak = max(peak_memory(job.config, on_gpu=bool(gpus)) for job in jobs)
        if machine.memory() < 2 * peak:
            return IN_TURN
        threads = max(job.config.runtime.threads or 1 for job in left)
        models = _models(left) if store else cores
        workers = int(min(gpus or cores // threads, machine.free_memory() / peak, models))
    workers = max(1, min(workers, len(left)) if store else workers)
    return Share(workers, max(1, cores // workers) if gpus else 1)


def order(jobs: Sequence[Job], store: Store) -> list[int]:
    """Each model's first job, then each one's second, and so on, so that few jobs wait."""
    ahead: dict[str | None, int] = {}
    turns = []
    for job in jobs:
        turns.append(turn := ahead.get(model := job.record.run_id, 0))
        ahead[model] = turn + bool(model and job.record.missing(store))
    return sorted(range(len(jobs)), key=turns.__getitem__)
