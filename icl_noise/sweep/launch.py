"""One launch of a sweep, as its log folder shows it to the main process and to every worker."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock, Timeout
from hydra.types import RunMode

from icl_noise.store.files import read_json, write_json
from icl_noise.values import Value

FAILURE_FILE = "failure.txt"
_PLAN_FILE = "plan.json"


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

    @classmethod
    def read(cls, logs: Path) -> Self:
        return cls.model_validate(read_json(logs / _PLAN_FILE))

    def announce(self) -> None:
        # Left by an earlier launch, if the user fixed hydra.sweep.dir.
        for stale in (*self.logs.rglob(FAILURE_FILE), self._stop_mark):
            stale.unlink(missing_ok=True)
        write_json(self.logs / _PLAN_FILE, self.as_json())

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
        (self.logs / "slots").mkdir(exist_ok=True)
        for number in itertools.count():
            lock = FileLock(self.logs / "slots" / f"{number}.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            try:
                yield number
            finally:
                lock.release()
            return

    def wait_for_running_jobs(self) -> None:
        for path in self.logs.glob("slots/*.lock"):
            with FileLock(path):
                pass
