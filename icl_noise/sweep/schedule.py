"""Decide how many jobs run side by side, from what this machine has and a job needs."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from icl_noise.config.schema import Config
from icl_noise.data.prompts import prompts_to_draw
from icl_noise.models import GPT2
from icl_noise.store.layout import Store
from icl_noise.sweep.job import Job

_ROOT = Path("/")


def _read_or_empty(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""


def _parse_number(text: str, label: str = "") -> float:
    """Return the number that opens a line or follows its `label`, or else infinity."""
    match = re.search(rf"^{label}\s*(\d+)", text, re.MULTILINE)
    return int(match[1]) if match else math.inf


def _list_cgroups(controller: str) -> Iterator[Path]:
    """Yield this process's cgroup and those above it, in version 1 or 2. Each can set a limit."""
    for line in _read_or_empty(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = _ROOT / "sys/fs/cgroup" / (controllers and controller)
            own = Path(name.lstrip("/"))
            yield from (mount / folder for folder in (own, *own.parents))


def count_cores() -> int:
    # joblib knows the affinity, but the quota of the root cgroup alone.
    from joblib import cpu_count

    count: float = cpu_count()
    for folder in _list_cgroups("cpu"):
        version_1 = [_read_or_empty(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        quota, period = _read_or_empty(folder / "cpu.max").split() or version_1
        if quota.strip().isdecimal():
            count = min(count, int(quota) / int(period))
    return max(1, int(count))


def _list_memory_limits() -> Iterator[tuple[float, float]]:
    """Yield each limit in bytes, and how much of it is free or only holds cached files."""
    if os.name == "posix":
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        available = 1024 * _parse_number(_read_or_empty(_ROOT / "proc/meminfo"), "MemAvailable:")
        yield physical, min(physical, available)
    for folder in _list_cgroups("memory"):
        files = (folder / "memory.max", folder / "memory.limit_in_bytes")
        limit = min(_parse_number(_read_or_empty(path)) for path in files)
        used = _parse_number(_read_or_empty(folder / "memory.stat"), "(?:anon|total_rss) ")
        yield limit, limit - (used if used < math.inf else 0)


def get_memory_limit() -> float:
    """Return the most bytes that one process could get."""
    limits = [limit for limit, _ in _list_memory_limits()]
    if os.name == "posix":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(limit)
    return min(limits, default=math.inf)


def get_free_memory() -> float:
    """Return the bytes that new processes can share."""
    return min((free for _, free in _list_memory_limits()), default=math.inf)


# Python with torch, transformers and W&B's service, before any work.
_BYTES_OF_A_WORKER = 8e8
# Two tokens a point, the activations that the lower bound leaves out, and the optimiser's state.
_STEP_OVER_ITS_BOUND = 8
_BYTES_OF_A_CUDA_CONTEXT = 1e9
# The rest of a card's memory is left for tests, and for other users of the machine.
_SHARE_OF_A_CARD = 0.5
_MOST_JOBS_ON_A_CARD = 8
_MOST_ROUNDS_AT_ONCE = 4


def _size_test_block(config: Config) -> tuple[int, int]:
    """Return the prompts held at once, and the bytes of their inputs and of a predictor's copy."""
    task, test = config.test_task, config.eval
    rows = prompts_to_draw(task, [config.test_noise], test.prompts, config.test_inputs)
    return rows, 8 * rows * test.points * (task.dim + task.unknowns)


def _estimate_step_bytes(config: Config, on_cpu: bool) -> float:
    size, trains = config.model, config.trains and not config.imported
    batch = config.recipe.batch_size * config.train.points if trains else 0
    blocks = size.layers if type(config.architecture) is GPT2 else 1
    weights = blocks * (4 + 2 * size.expansion) * size.width**2
    kept = batch * size.layers * size.width * (8 + size.expansion) * on_cpu
    return 12 * batch * config.test_task.dim + 4 * (weights + kept)


def _estimate_peak_memory(config: Config, on_gpu: bool) -> float:
    """Return a generous estimate of a worker's bytes."""
    errors = 8 * config.eval.prompts * config.eval.points * len(config.sigma_test)
    testing = 4 * _size_test_block(config)[1] + errors
    training = _STEP_OVER_ITS_BOUND * _estimate_step_bytes(config, on_cpu=not on_gpu)
    return _BYTES_OF_A_WORKER + training + testing


def check_memory(config: Config, memory: float) -> Iterator[str]:
    """Yield a line for what cannot fit. The sizes are lower bounds, so nothing else is refused."""
    (rows, block), points, dim = _size_test_block(config), config.eval.points, config.test_task.dim
    step = _estimate_step_bytes(config, on_cpu=config.runtime.device == "cpu")
    needs = {
        f"eval.points={points}: a block of {rows} test prompts at task.dim={dim}": block,
        f"recipe.batch_size={config.recipe.batch_size}: a training step of this model": step,
    }
    for what, needed in needs.items():
        if needed > memory:
            yield f"{what} needs at least {needed / 1e9:.1f} GB; there are {memory / 1e9:.1f}"


class Allocation(NamedTuple):
    workers: int
    threads: int | None
    """For each job. None leaves them to torch."""


IN_TURN = Allocation(1, None)


def _count_models(jobs: Sequence[Job]) -> int:
    """Return how many jobs can work at once, since those that share a model take turns."""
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
    step = max(_estimate_step_bytes(job.config, on_cpu=True) for job in jobs)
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


def share_machine(jobs: Sequence[Job], store: Store, n_jobs: int, is_chosen: bool) -> Allocation:
    """Return the workers and threads for joblib's `n_jobs`. `is_chosen`: the user named joblib.

    On a CPU the threads do not depend on what is stored, since a training resumes exactly only on
    as many threads as it began with.
    """
    # The size of a language model is not known before it is loaded.
    reads_text = any(job.config.language_model for job in jobs)
    if n_jobs == -1 and not is_chosen and (reads_text or _count_models(jobs) == 1):
        return IN_TURN
    left = [job for job in jobs if job.record.missing(store)]
    if not left or len(jobs) == 1:
        return IN_TURN
    cores, gpu_places = count_cores(), _count_gpu_places(left)
    if n_jobs != -1:
        workers = n_jobs if n_jobs > 0 else cores + 1 + n_jobs
    else:
        peak = max(_estimate_peak_memory(job.config, on_gpu=bool(gpu_places)) for job in jobs)
        if get_memory_limit() < 2 * peak:
            return IN_TURN
        threads = max(job.config.runtime.threads or 1 for job in left)
        models, places = _count_models(left), max(1, cores // threads)
        if gpu_places:
            places = min(places, gpu_places)
        elif threads == 1 and cores > 1 and not reads_text:
            # Not for jobs of several threads, which stall when they have to share a core.
            places = _count_cpu_workers(models, places)
        workers = int(min(places, get_free_memory() / peak, models))
    workers = max(1, min(workers, len(left)))
    return Allocation(workers, max(1, cores // workers) if gpu_places else 1)


def order_jobs(jobs: Sequence[Job], store: Store) -> list[int]:
    """Return the indices of each model's first job, then of each second job, so that few wait."""
    ahead: dict[str | None, int] = {}
    turns = []
    for job in jobs:
        shared = getattr(job.model, "trunk", None) or job.model
        model = shared.id if shared else None
        turns.append(ahead.get(model, 0))
        ahead[model] = turns[-1] + bool(model and job.record.missing(store))
    return sorted(range(len(jobs)), key=turns.__getitem__)
