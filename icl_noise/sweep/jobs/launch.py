"""One launch of a sweep, as its log folder shows it to the main process and to every worker."""

import itertools
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal, Self

from filelock import Timeout
from hydra.types import RunMode

from icl_noise.store.files import os_lock, read_json, write_json
from icl_noise.training.runtime import Runtime
from icl_noise.values import Value

FAILURE_FILE = "failure.txt"
JOB_FILE = "job.json"
_LAUNCH_FILE = "launch.json"


def import_from(folder: Path | None) -> None:
    """Let `_target_` name the folder's modules. Last, so that none hides an installed package."""
    if folder is not None and str(folder) not in sys.path:
        sys.path.append(str(folder))


def log_root(hydra_cfg: Any) -> Path:
    multirun = hydra_cfg.mode == RunMode.MULTIRUN
    return Path(hydra_cfg.runtime.cwd, hydra_cfg.sweep.dir if multirun else hydra_cfg.run.dir)


class Launch(Value):
    logs: Path
    store: Path
    sweep: str
    jobs: int
    workers: Literal["none", "joblib", "others"]
    """Which processes run the jobs, if not the main one."""
    threads: int | None
    """A job's share of this machine, where jobs run on it side by side."""
    config_dir: Path | None = None
    has_gpus: bool = False
    """Whether Slurm was asked for GPUs."""

    @classmethod
    def read(cls, logs: Path) -> Self:
        return cls.model_validate(read_json(logs / _LAUNCH_FILE))

    def announce(self) -> None:
        # Left by an earlier launch, if the user fixed hydra.sweep.dir.
        for stale in (*self.logs.rglob(FAILURE_FILE), *self.logs.rglob(JOB_FILE), self._stop_mark):
            stale.unlink(missing_ok=True)
        write_json(self.logs / _LAUNCH_FILE, self.as_json())

    @property
    def _stop_mark(self) -> Path:
        return self.logs / "stop"

    @property
    def stopping(self) -> bool:
        return self._stop_mark.exists()

    def ask_to_stop(self) -> None:
        """A file, since workers may be on other machines or not yet started."""
        self._stop_mark.touch()

    @contextmanager
    def slot(self) -> Iterator[int]:
        """Hold the lowest number that no running job of this launch has."""
        for number in itertools.count():
            with ExitStack() as held:
                try:
                    held.enter_context(os_lock(self.logs / "slots" / f"{number}.lock", wait=False))
                except Timeout:
                    continue
                yield number
                return

    def share(self, runtime: Runtime, slot: int) -> Runtime:
        """What the user set stays. Workers inherit OMP_NUM_THREADS, so it tells nothing."""
        if self.workers == "none":
            return runtime
        allotted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
        threads = runtime.threads or self.threads or (int(allotted) if allotted else None)
        # On a node whose GPU is unusable, `auto` would train on the CPU until its time ran out.
        device = "cuda" if self.has_gpus and runtime.device == "auto" else runtime.device
        return runtime.model_copy(update={"threads": threads, "slot": slot, "device": device})

    def wait_for_running_jobs(self) -> None:
        for path in self.logs.glob("slots/*.lock"):
            with os_lock(path):
                pass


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
