"""A progress bar on a terminal, and plain lines anywhere else."""

import logging
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress(start: int, steps: int) -> Iterator[Callable[[int, float], None]]:
    """Yield a function that takes the steps done and the recent loss."""
    began = last_line = time.monotonic()
    # The bars of workers that share a terminal would overwrite each other.
    plain = not sys.stderr.isatty() or multiprocessing.parent_process() is not None

    def update(done: int, loss: float) -> None:
        nonlocal last_line
        bar.set_postfix_str(f"loss {loss:.4f}", refresh=False)
        bar.update(done - bar.n)
        now = time.monotonic()
        if plain and (done == steps or now - last_line >= _SECONDS_BETWEEN_LINES):
            left = tqdm.format_interval((now - began) / (done - start) * (steps - done))
            log.info("  step %d of %d, loss %.4f, %s left", done, steps, loss, left)
            last_line = now

    with tqdm(total=steps, initial=start, desc="  training", unit="step", disable=plain) as bar:
        yield update
