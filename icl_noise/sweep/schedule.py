"""Decide how many jobs run side by side, from what this machine has and a job needs."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import joblib

from icl_noise.config.schema import Config
from icl_noise.data.prompts import count_to_draw
from icl_noise.models import GPT2
from icl_noise.store.layout import Store
from icl_noise.sweep.job import Job

_ROOT = Path("/")
# Python with torch, transformers and W&B's service, before any work.
_BYTES_OF_A_WORKER = 8e8
# Two tokens a point, the activations that the lower bound leaves out, and the optimiser's state.
_STEP_OVER_ITS_BOUND = 8
_BYTES_OF_A_CUDA_CONTEXT = 1e9
# The rest of a card's memory is left for tests, and for other users of the machine.
_SHARE_OF_A_CARD = 0.5
_MOST_JOBS_ON_A_CARD = 8
_MOST_ROUNDS_AT_ONCE = 4


def _read_or_empty(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""


def _read_number(path: Path, label: str = "") -> float:
    """Return the number that opens a line of a file or follows its `label`, or else infinity."""
    match = re.search(rf"^{label}\s*(\d+)", _read_or_empty(path), re.MULTILINE)
    return int(match[1]) if match else math.inf


def _list_cgroups(controller: str) -> Iterator[Path]:
    """Yield this process's cgroup and those above it, in version 1 or 2. Each can set a limit."""
    for line in _read_or_empty(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = _ROOT / "sys/fs/cgroup" / (controllers and controller)
            group = Path(name.lstrip("/"))
            yield from (mount / folder for folder in (group, *group.parents))


def count_cores() -> int:
    # joblib knows the affinity, but the quota of the root cgroup alone.
    count: float = joblib.cpu_count()
    for folder in _list_cgroups("cpu"):
        version_1 = [_read_or_empty(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        quota, period = _read_or_empty(folder / "cpu.max").split() or version_1
        if quota.strip().isdecimal():
            count = min(count, int(quota) / int(period))
    return max(1, int(count))


def measure_memory() -> tuple[float, float]:
    """Return the most bytes that a process could get, and how many are free or only cache files."""
    total = math.inf
    if os.name == "posix":
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    free = min(total, 1024 * _read_number(_ROOT / "proc/meminfo", "MemAvailable:"))
    for folder in _list_cgroups("memory"):
        limit = min(_read_number(folder / name) for name in ("memory.max", "memory.limit_in_bytes"))
        used = _read_number(folder / "memory.stat", "(?:anon|total_rss) ")
        total, free = min(total, limit), min(free, limit - (used if used < math.inf else 0))
    return total, free


def _size_test_block(config: Config) -> tuple[int, int]:
    """Return the prompts held at once, and the bytes of their inputs and of a predictor's copy."""
    task, test = config.test_task, config.eval
    rows = count_to_draw(task, [config.test_noise], test.prompts, config.test_inputs)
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


def share_machine(
    jobs: Sequence[Job], store: Store, n_jobs: int, is_chosen: bool
) -> tuple[int, int | None]:
    """Return the workers for joblib's `n_jobs`, and a job's threads or None to leave them to torch.

    `is_chosen` says that the user named joblib. On a CPU the threads do not depend on what is
    stored, since a training resumes exactly only on as many threads as it began with.
    """
    # The size of a language model is not known before it is loaded.
    reads_text = any(job.config.language_model for job in jobs)
    prefers_turns = n_jobs == -1 and not is_chosen and (reads_text or _count_models(jobs) == 1)
    left = [job for job in jobs if job.record.missing(store)]
    if prefers_turns or not left or len(jobs) == 1:
        return 1, None
    cores, gpu_places = count_cores(), _count_gpu_places(left)
    workers = n_jobs if n_jobs > 0 else cores + 1 + n_jobs
    if n_jobs == -1:
        peak = max(_estimate_peak_memory(job.config, on_gpu=bool(gpu_places)) for job in jobs)
        memory, free_memory = measure_memory()
        if memory < 2 * peak:
            return 1, None
        threads = max(job.config.runtime.threads or 1 for job in left)
        models, places = _count_models(left), max(1, cores // threads)
        # A few trainings that do not divide evenly all run at once, or cores would idle in the last
        # round. Jobs of several threads do not, since they stall when they have to share a core.
        is_uneven = models % places and models < _MOST_ROUNDS_AT_ONCE * places
        if gpu_places:
            places = min(places, gpu_places)
        elif is_uneven and threads == 1 and not reads_text:
            places = models
        workers = int(min(places, free_memory / peak, models))
    workers = max(1, min(workers, len(left)))
    return workers, max(1, cores // workers) if gpu_places else 1


def order_jobs(jobs: Sequence[Job], store: Store) -> list[int]:
    """Return the indices of each model's first job, then of each second job, so that few wait."""
    ahead: Counter[str] = Counter()
    turns = []
    for job in jobs:
        shared = getattr(job.model, "trunk", None) or job.model
        turns.append(ahead[shared.id] if shared else 0)
        if shared and job.record.missing(store):
            ahead[shared.id] += 1
    return sorted(range(len(jobs)), key=turns.__getitem__)
