"""One launch of a sweep, as the main process and every worker see it."""

import itertools
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from filelock import Timeout

from icl_noise.store.files import os_lock
from icl_noise.training.runtime import Runtime
from icl_noise.values import Value

FAILURE_FILE = "failure.txt"
JOB_FILE = "job.json"


def import_from(folder: Path | None) -> None:
    """Let `_target_` name the folder's modules. Last, so that none hides an installed package."""
    if folder is not None and str(folder) not in sys.path:
        sys.path.append(str(folder))


class Launch(Value):
    logs: Path
    store: Path
    sweep: str
    jobs: int
    order: tuple[int, ...] = ()
    """The jobs' places in the sweep, as the launcher gets them. Empty for the sweep's order."""
    workers: Literal["none", "joblib", "others"]
    """Which processes run the jobs, if not the main one."""
    threads: int | None
    """A job's share of this machine, where jobs run on it side by side."""
    config_dir: Path | None = None
    has_gpus: bool = False
    """Whether Slurm was asked for GPUs."""

    def clear_logs(self) -> None:
        self.logs.mkdir(parents=True, exist_ok=True)
        # Left by an earlier launch, if the user fixed hydra.sweep.dir.
        for stale in (*self.logs.rglob(FAILURE_FILE), *self.logs.rglob(JOB_FILE), self._stop_mark):
            stale.unlink(missing_ok=True)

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
            return runtime.model_copy(update={"threads": runtime.threads or self.threads})
        allotted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
        threads = runtime.threads or self.threads or (int(allotted) if allotted else None)
        # On a node whose GPU is unusable, `auto` would train on the CPU until its time ran out.
        device = "cuda" if self.has_gpus and runtime.device == "auto" else runtime.device
        return runtime.model_copy(update={"threads": threads, "slot": slot, "device": device})

    def wait_for_running_jobs(self) -> None:
        for path in self.logs.glob("slots/*.lock"):
            with os_lock(path):
                pass
