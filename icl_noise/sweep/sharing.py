"""Sharing one machine's cores and GPUs among jobs that run side by side."""

import os
from typing import Any

from icl_noise.training.runtime import Runtime


def _gpus() -> int:
    import torch

    return torch.cuda.device_count()


def fit_joblib(launcher: Any, jobs: int, runtime: Runtime) -> int:
    """Settle the launcher's number of workers, and return the threads that each gets."""
    from joblib import cpu_count, effective_n_jobs

    workers = effective_n_jobs(launcher.n_jobs)
    if launcher.n_jobs == -1 and runtime.device.startswith(("auto", "cuda")) and (gpus := _gpus()):
        workers = 1 if ":" in runtime.device else gpus
    elif launcher.n_jobs == -1:
        workers = max(1, workers // (runtime.threads or 1))
    launcher.n_jobs = min(workers, jobs)
    # After a few stored jobs, joblib would hand one worker a whole batch of long ones.
    if launcher.batch_size == "auto":
        launcher.batch_size = "1"
    return max(1, int(cpu_count() // launcher.n_jobs))


def share(runtime: Runtime, threads: int | None, slot: int) -> Runtime:
    """What the user set stays. Workers inherit OMP_NUM_THREADS, so it says nothing of a share."""
    allotted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    threads = runtime.threads or threads or (int(allotted) if allotted else None)
    return runtime.model_copy(update={"threads": threads, "slot": slot})
