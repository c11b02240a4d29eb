"""Choosing the device, the thread count and the precision of products."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from icl_noise.errors import UserError
from icl_noise.training.runtime import Runtime

_DEFAULT_THREADS = torch.get_num_threads()


def prepare(runtime: Runtime) -> torch.device:
    """Set the threads afresh, since a process runs many jobs, and return the device."""
    torch.set_num_threads(runtime.threads or _DEFAULT_THREADS)
    counts = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    best = next(kind for kind, count in counts.items() if count)
    device = torch.device(best if runtime.device == "auto" else runtime.device)
    if (device.index or 0) >= counts[device.type]:
        raise UserError(f"runtime.device={runtime.device}: torch finds no such device here")
    if device.type == "cuda":
        index = runtime.slot % counts["cuda"] if device.index is None else device.index
        # Or every job would also open a context on the first GPU.
        torch.cuda.set_device(device := torch.device("cuda", index))
    return device


@contextmanager
def products_in(precision: str, device: torch.device) -> Iterator[None]:
    """Allow TF32 while a model trains in it, and no longer: testing is always in float32."""
    if precision != "tf32":
        yield
        return
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0):
        raise UserError(f"train.precision=tf32 needs a CUDA GPU from Ampere on, not {device}")
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
