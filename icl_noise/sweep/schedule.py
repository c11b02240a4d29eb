"""What this machine has and a job needs, and so how many jobs run side by side."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from icl_noise.config.schema import Config
from icl_noise.data.prompts import drawn_at_once
from icl_noise.models import GPT2
from icl_noise.store.layout import Store
from icl_noise.sweep.job import Job

_ROOT = Path("/")


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""


def _number(text: str, label: str = "") -> float:
    """The number that opens a line, or follows its `label`. Without one there is no limit."""
    found = re.search(rf"^{label}\s*(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else math.inf


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, in version 1 or 2. Each can set a limit."""
    for line in _read(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = _ROOT / "sys/fs/cgroup" / (controllers and controller)
            own = Path(name.lstrip("/"))
            yield from (mount / folder for folder in (own, *own.parents))


def cores() -> int:
    # joblib knows the affinity, but the quota of the root cgroup alone.
    from joblib import cpu_count

    count: float = cpu_count()
    for folder in _cgroups("cpu"):
        version_1 = [_read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        quota, period = _read(folder / "cpu.max").split() or version_1
        if quota.strip().isdecimal():
            count = min(count, int(quota) / int(period))
    return max(1, int(count))


def _memory_limits() -> Iterator[tuple[float, float]]:
    """Each limit in bytes, and how much of it is free or only holds cached files."""
    if os.name == "posix":
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        available = 1024 * _number(_read(_ROOT / "proc/meminfo"), "MemAvailable:")
        yield physical, min(physical, available)
    for folder in _cgroups("memory"):
        limit = min(_number(_read(folder / f"memory.{n}")) for n in ("max", "limit_in_bytes"))
        used = _number(_read(folder / "memory.stat"), "(?:anon|total_rss) ")
        yield limit, limit - (used if used < math.inf else 0)


def memory() -> float:
    """The most bytes that one process could get."""
    limits = [limit for limit, _ in _memory_limits()]
    if os.name == "posix":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(limit)
    return min(limits, default=math.inf)


def free_memory() -> float:
    """The bytes that new processes can share."""
    return min((free for _, free in _memory_limits()), default=math.inf)


# Python with torch, transformers and W&B's service, before any work.
_BYTES_OF_A_WORKER = 8e8
# Two tokens a point, the activations that the lower bound leaves out, and the optimiser's state.
_STEP_OVER_ITS_BOUND = 8
_BYTES_OF_A_CUDA_CONTEXT = 1e9
# The rest of a card's memory is left for tests, and for other users of the machine.
_SHARE_OF_A_CARD = 0.5
_MOST_JOBS_ON_A_CARD = 8
_MOST_ROUNDS_AT_ONCE = 4


def _test_block(config: Config) -> tuple[int, int]:
    """The prompts held at once, and the bytes of their inputs and of a predictor's copy."""
    task, test = config.test_task, config.eval
    rows = drawn_at_once(task, [config.test_noise], test.prompts, config.test_inputs)
    return rows, 8 * rows * test.points * (task.dim + task.unknowns)


def _step(config: Config, on_cpu: bool) -> float:
    size, trains = config.model, config.trains and not config.imported
    batch = config.recipe.batch_size * config.train.points if trains else 0
    blocks = size.layers if type(config.architecture) is GPT2 else 1
    weights = blocks * (4 + 2 * size.expansion) * size.width**2
    kept = batch * size.layers * size.width * (8 + size.expansion) * on_cpu
    return 12 * batch * config.test_task.dim + 4 * (weights + kept)


def peak_memory(config: Config, on_gpu: bool) -> float:
    """A generous estimate of a worker's bytes."""
    errors = 8 * config.eval.prompts * config.eval.points * len(config.sigma_test)
    testing = 4 * _test_block(config)[1] + errors
    return _BYTES_OF_A_WORKER + _STEP_OVER_ITS_BOUND * _step(config, not on_gpu) + testing


def memory_problems(config: Config, memory: float) -> Iterator[str]:
    """From lower bounds, so that nothing is refused which would fit."""
    (rows, block), points, dim = _test_block(config), config.eval.points, config.test_task.dim
    needs = {
        f"eval.points={points}: a block of {rows} test prompts at task.dim={dim}": block,
        f"recipe.batch_size={config.recipe.batch_size}: a training step of this model": _step(
            config, config.runtime.device == "cpu"
        ),
    }
    for what, needed in needs.items():
        if needed > memory:
            yield f"{what} needs at least {needed / 1e9:.1f} GB; there are {memory / 1e9:.1f}"


class Share(NamedTuple):
    workers: int
    threads: int | None
    """For each job. None leaves them to torch."""


IN_TURN = Share(1, None)


def _models(jobs: Sequence[Job]) -> int:
    """Jobs take turns at a model that they share, so no more than this many can work at once."""
    return len({job.model.id if job.model else number for number, job in enumerate(jobs)})


def _count_gpu_places(jobs: Sequence[Job]) -> int:
    """Return how many of these jobs the GPUs take at once, or 0 if the jobs use no GPU.

    A small network's step is hundreds of brief kernels, so one job leaves a card mostly idle.
    """
    devices = {job.config.runtime.device for job in jobs if job.model} - {"cpu"}
    if not devices:
        return 0
    import torch

    from icl_noise.training.devices import count_gpus

    counts = count_gpus()
    takes_any_card = devices & {"auto", "cuda"}
    cards = [i for i in range(counts["cuda"]) if takes_any_card or f"cuda:{i}" in devices]
    if not cards:
        return counts["mps"] if devices & {"auto", "mps"} else 0
    if any(job.config.language_model for job in jobs):
        return len(cards)
    step = max(_step(job.config, on_cpu=True) for job in jobs)
    needed = _BYTES_OF_A_CUDA_CONTEXT + _STEP_OVER_ITS_BOUND * step
    smallest = min(torch.cuda.get_device_properties(i).total_memory for i in cards)
    fitting = int(_SHARE_OF_A_CARD * smallest / needed)
    return len(cards) * max(1, min(fitting, _MOST_JOBS_ON_A_CARD))


def _count_cpu_workers(models: int, places: int) -> int:
    """Return the workers for `models` trainings on a CPU that runs `places` of them at full speed.

    A few trainings that do not divide evenly all run at once, or cores would idle in the last
    round: five on two cores then take the time of two and a half, and not of three.
    """
    if models % places and models < _MOST_ROUNDS_AT_ONCE * places:
        return models
    return places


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
    free, gpu_places = cores(), _count_gpu_places(left)
    if n_jobs != -1:
        workers = n_jobs if n_jobs > 0 else free + 1 + n_jobs
    else:
        peak = max(peak_memory(job.config, on_gpu=bool(gpu_places)) for job in jobs)
        if memory() < 2 * peak:
            return IN_TURN
        threads = max(job.config.runtime.threads or 1 for job in left)
        models, places = _models(left) if store else free, max(1, free // threads)
        if gpu_places:
            places = min(places, gpu_places)
        elif threads == 1 and free > 1 and not reads_text:
            # Not for jobs of several threads, which stall when they have to share a core.
            places = _count_cpu_workers(models, places)
        workers = int(min(places, free_memory() / peak, models))
    workers = max(1, min(workers, len(left)) if store else workers)
    return Share(workers, max(1, free // workers) if gpu_places else 1)


def order(jobs: Sequence[Job], store: Store) -> list[int]:
    """The first job of each model or trunk, then the second, and so on, so that few jobs wait."""
    ahead: dict[str | None, int] = {}
    turns = []
    for job in jobs:
        shared = getattr(job.model, "trunk", None) or job.model
        turns.append(turn := ahead.get(model := shared.id if shared else None, 0))
        ahead[model] = turn + bool(model and job.record.missing(store))
    return sorted(range(len(jobs)), key=turns.__getitem__)
