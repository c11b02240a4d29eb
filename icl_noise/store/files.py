"""Atomic writes, locks, and reads that name a damaged file."""

import errno
import json
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from icl_noise.errors import UserError

log = logging.getLogger(__name__)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    if os.name == "posix":
        # Without this a power cut could keep a done mark and lose the file renamed before it.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def remove_partial_files(folder: Path) -> None:
    """Delete what killed writers left. Call it only under the lock that guards `folder`."""
    for path in folder.glob(".*.partial"):
        path.unlink()


@contextmanager
def guard_read(path: Path, *other_errors: type[Exception]) -> Iterator[None]:
    """Turn a failure to read or parse `path` into a `UserError` that names the file."""
    errors: tuple[type[Exception], ...] = (OSError, ValueError, *other_errors)
    try:
        yield
    except errors as error:
        raise UserError(f"cannot read {path}: {error}") from error


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, allow_nan=False) + "\n")


def write_table(path: Path, table: Mapping[str, Any], split: bool | list[str] = True) -> None:
    """Write Parquet. Numbers compress best if their columns are `split` into streams of bytes."""
    options = {"use_dictionary": False, "use_byte_stream_split": split, "compression": "zstd"}
    with write_atomically(path) as temporary:
        pq.write_table(pa.table(table), temporary, **options)


def copy_file(original: Path, copy: Path) -> None:
    with write_atomically(copy) as temporary:
        shutil.copyfile(original, temporary)


def move_path(path: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    path.rename(target)


def read_json(path: Path) -> Any:
    with guard_read(path):
        return json.loads(path.read_bytes())


@contextmanager
def hold_lock(path: Path, wait: bool = True, what: str | None = None) -> Iterator[None]:
    """Hold a lock that dies with its process, and log `what` it guards while waiting for it.

    Without `wait`, a lock that is taken raises `filelock.Timeout`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise
        log.info("waiting for another job, which is working on %s", what or path.stem)
        lock.acquire()
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK):
            raise
        raise UserError(
            f"{path.parent} is on a file system without flock, so jobs could not take turns there. "
            "Choose another store; Lustre needs the mount option flock"
        ) from error
    try:
        yield
    finally:
        lock.release()
