"""Ending a process in which a library has hung, and would hang again in its own exit hook."""

import atexit
import os
import sys
from typing import NoReturn

_code = 0


def leave(code: int) -> NoReturn:
    global _code
    _code = code
    sys.exit(code)


def _end_now() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    crashed = hasattr(sys, "last_value")
    os._exit(1 if crashed else _code)


def skip_earlier_exit_hooks() -> None:
    atexit.register(_end_now)
