"""Choosing the device, the threads and the precision, and recording what a model ran on."""

import logging
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

import torch

from icl_noise.errors import UserError
from icl_noise.models.network import tf32
from icl_noise.package import __version__
from icl_noise.specs import TrainSpec
from icl_noise.training.runtime import Runtime

log = logging.getLogger(__name__)

_DEFAULT_THREADS = torch.get_num_threads()
# A weight's gradient sums over all tokens of a batch. Past this many, torch 2.13 sums them wrongly
# on MPS (pytorch issue 177116).
_MOST_TOKENS_ON_MPS = 32_768


@cache
def _why_unusable(device: torch.device) -> str | None:
    """Torch also lists cards that its build has no kernels for."""
    try:
        if device.type == "cuda":
            torch.cuda.set_device(device)  # or every job would also open a context on the first
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).sum().item()
    except RuntimeError as error:
        said = f"torch {torch.__version__} fails on {device}: {str(error).splitlines()[0]}"
        if device.type != "cuda" or "out of memory" in said:
            return said
        major, minor = torch.cuda.get_device_capability(device)
        return (
            f"{said}. The card is sm_{major}{minor}, and this build is for "
            f"{', '.join(torch.cuda.get_arch_list())}. Install a build for the card from "
            "https://pytorch.org/get-started/locally/; cards before sm_75 need a CUDA 12 build"
        )
    return None


def _cpu_instead(runtime: Runtime, why: str) -> torch.device:
    if runtime.device != "auto":
        raise UserError(f"runtime.device={runtime.device}: {why}")
    log.warning("  warning: using the CPU, since %s", why)
    return torch.device("cpu")


def accelerators() -> dict[str, int]:
    """How many GPUs of each kind. Torch also counts the cards that its CUDA cannot start."""
    cuda = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return {"cuda": cuda, "mps": int(torch.backends.mps.is_available())}


def prepare(runtime: Runtime) -> torch.device:
    """Set the threads afresh, since a process runs many jobs, and return a device that works."""
    torch.set_num_threads(runtime.threads or _DEFAULT_THREADS)
    counts = accelerators() | {"cpu": 1}
    best = next(kind for kind, count in counts.items() if count)
    device = torch.device(best if runtime.device == "auto" else runtime.device)
    if (device.index or 0) >= counts[device.type]:
        raise UserError(f"runtime.device={runtime.device}: torch finds no such device here")
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", runtime.slot % counts["cuda"])
    if why := _why_unusable(device):
        return _cpu_instead(runtime, why)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def training_device(spec: TrainSpec, device: torch.device, runtime: Runtime) -> torch.device:
    """`device`, unless its gradients would be wrong."""
    tokens = spec.recipe.batch_size * spec.points * spec.layout().tokens_a_point
    if device.type != "mps" or tokens <= _MOST_TOKENS_ON_MPS:
        return device
    why = (
        f"MPS gives wrong gradients past {_MOST_TOKENS_ON_MPS:,} tokens a batch, and this one has "
        f"{tokens:,}; a lower recipe.batch_size would fit"
    )
    return _cpu_instead(runtime, why)


def products_in(precision: str, device: torch.device) -> AbstractContextManager[None]:
    """Allow TF32 while a model trains in it, and at no other time."""
    asked = precision == "tf32"
    if asked and (device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0)):
        raise UserError(f"train.precision=tf32 needs a CUDA GPU from Ampere on, not {device}")
    return tf32(asked)


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Sharp attention makes numbers under 1e-38, which many CPUs multiply far more slowly."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def provenance(device: torch.device) -> dict[str, Any]:
    libraries = {name: version(name) for name in ("torch", "transformers", "numpy")}
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "python": platform.python_version(),
        "packages": {"icl-noise": __version__, **libraries},
    }
