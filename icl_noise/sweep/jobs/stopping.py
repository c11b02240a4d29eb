"""Ctrl-C and SIGTERM: jobs save, workers end, and the command exits."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing import resource_tracker
from types import FrameType

from icl_noise.sweep.jobs.launch import Launch

_BOTH = (signal.SIGINT, signal.SIGTERM)
_POLL_SECONDS = 0.5
_in_a_job = threading.Lock()


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def _stop_now(number: int, frame: FrameType | None) -> None:
    raise Stopped(number)


def handle_in_main(launch: Launch | None) -> None:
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

    for each in _BOTH:
        signal.signal(each, stop)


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
