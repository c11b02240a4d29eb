"""Holding back the signals that end a job until its training has been saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Ctrl-C, a plain kill, and the warning on which submitit requeues a Slurm job.
_HELD = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name)
]


@contextmanager
def held_back() -> Iterator[list[int]]:
    """Yield a list that collects those signals. They take their usual course on leaving."""
    caught: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield caught
        return
    usual = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in _HELD}
    try:
        yield caught
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        for arrived in dict.fromkeys(caught):
            signal.raise_signal(arrived)
