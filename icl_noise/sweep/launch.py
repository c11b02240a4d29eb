"""One launch of a sweep as all its processes see it, and how Ctrl-C and SIGTERM stop them."""

import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from multiprocessing import resource_tracker
from pathlib import Path
from types import FrameType
from typing import Literal

from filelock import Timeout

from icl_noise.store.files import os_lock
from icl_noise.training.runtime import Runtime
from icl_noise.values import Value

FAILURE_FILE = "failure.txt"
JOB_FILE = "job.json"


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


_BOTH = (signal.SIGINT, signal.SIGTERM)
_POLL_SECONDS = 0.5
_in_a_job = threading.Lock()


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def _stop_now(number: int, frame: FrameType | None) -> None:
    raise Stopped(number)


@contextmanager
def stopping_on_signals(launch: Launch | None = None) -> Iterator[None]:
    """In the main process. Python lets its main thread alone take signals."""

    def stop(number: int, frame: FrameType | None) -> None:
        # joblib kills its workers as soon as an exception reaches it, so they must save first.
        if launch and launch.workers != "none":
            for each in _BOTH:
                signal.signal(each, _stop_now)
            print("\nstopping: waiting for running jobs to save", file=sys.stderr, flush=True)
            with suppress(OSError):
                launch.ask_to_stop()
                launch.wait_for_running_jobs()
        raise Stopped(number)

    numbers = _BOTH if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def workers_start_deaf(launch: Launch) -> Iterator[None]:
    """Or Ctrl-C would end a worker that is still importing, with a traceback.

    A worker inherits this thread's mask of signals, so another thread takes them meanwhile.
    """
    if launch.workers != "joblib" or os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # its start would clear the mask
    over = threading.Event()
    threading.Thread(target=over.wait, daemon=True).start()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        over.set()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@cache
def _end_with_parent() -> Callable[[], bool]:
    """Start watching for the main process to be killed. Returns whether it has been."""
    parent = os.getppid()

    def orphaned() -> bool:
        return os.getppid() != parent

    def watch() -> None:
        while not orphaned():
            time.sleep(_POLL_SECONDS)
        with _in_a_job:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    return orphaned


@contextmanager
def stoppable_worker(launch: Launch) -> Iterator[None]:
    """Raise `Stopped` in a worker's job, once, when the launch is to stop."""
    joblib = launch.workers == "joblib"
    # Under Slurm, SIGTERM is submitit's: it comes before a requeue, and must not end the job.
    numbers = _BOTH if joblib else (signal.SIGINT,)
    orphaned = _end_with_parent() if joblib else bool
    over = threading.Event()

    def deafen() -> None:
        # If one of joblib's workers dies, even an idle one, the others are killed unsaved.
        for each in numbers:
            signal.signal(each, signal.SIG_IGN)

    def stop(number: int, frame: FrameType | None) -> None:
        deafen()
        with suppress(OSError):
            launch.ask_to_stop()
        raise Stopped(number)

    def watch() -> None:
        while not over.wait(_POLL_SECONDS):
            if launch.stopping or orphaned():
                os.kill(os.getpid(), signal.SIGINT)
                return

    with _in_a_job:
        try:
            for each in numbers:
                signal.signal(each, stop)
            if os.name == "posix":
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
            threading.Thread(target=watch, daemon=True).start()
            yield
        finally:
            deafen()
            over.set()
