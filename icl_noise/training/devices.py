"""Choosing the device, the threads and the precision, and recording what a model ran on."""

import logging
import os
import platform
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, NoReturn

import torch

from icl_noise.errors import UserError
from icl_noise.models.network import MAX_TOKENS_ON_MPS, allow_tf32
from icl_noise.package import __version__
from icl_noise.specs import TrainSpec
from icl_noise.training.runtime import Runtime

log = logging.getLogger(__name__)

_DEFAULT_THREADS = torch.get_num_threads()


def count_gpus() -> dict[str, int]:
    """Return the number of GPUs of each kind that torch can start."""
    cuda = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return {"cuda": cuda, "mps": int(torch.backends.mps.is_available())}


def _sees_nvidia_card() -> bool:
    """Return whether this process may use an NVIDIA card, even one that torch cannot start."""
    if torch.cuda.device_count():
        return True
    # A CPU build of torch counts no cards, so ask the driver's own program.
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or torch.version.cuda or not shutil.which("nvidia-smi"):
        return False
    return subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout.startswith(b"GPU")


def _explain_cuda_failure() -> str:
    """Say why torch cannot start CUDA on a machine that has a card."""
    cause = "is a build for the CPU"
    if torch.version.cuda:
        cause = f"cannot start its CUDA {torch.version.cuda}, which may need a newer driver"
    return (
        f"this machine has an NVIDIA GPU, but torch {torch.__version__} {cause}. "
        "`make install TORCH=cuda` takes the build that suits the driver"
    )


def _try_device(device: torch.device) -> str | None:
    """Run one product on the device, and return the cause if that fails.

    Torch also lists cards that are full, or that its build has no kernels for. The answer is not
    cached, since a full card may be free for the next job.
    """
    try:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).sum().item()
    except RuntimeError as error:
        cause = f"torch {torch.__version__} fails on {device}: {str(error).splitlines()[0]}"
        if "no kernel image" not in cause:
            return f"{cause}. If jobs share the card, hydra/launcher=basic runs them in turn"
        major, minor = torch.cuda.get_device_capability(device)
        return (
            f"{cause}. The card is sm_{major}{minor}, and this build is for "
            f"{', '.join(torch.cuda.get_arch_list())}. Install a build for the card from "
            "https://pytorch.org/get-started/locally/; cards before sm_75 need a CUDA 12 build"
        )
    return None


def _refuse_device(runtime: Runtime, cause: str) -> NoReturn:
    raise UserError(
        f"runtime.device={runtime.device}: {cause}. To do without a GPU, add runtime.device=cpu"
    )


def prepare_device(runtime: Runtime) -> torch.device:
    """Set the job's threads, and return its device.

    A GPU that does not work is refused, since the CPU could take days for the same job.
    """
    torch.set_num_threads(runtime.threads or _DEFAULT_THREADS)
    if runtime.device == "cpu":
        return torch.device("cpu")
    counts = count_gpus() | {"cpu": 1}
    if runtime.device != "mps" and not counts["cuda"] and _sees_nvidia_card():
        _refuse_device(runtime, _explain_cuda_failure())
    best = next(kind for kind, count in counts.items() if count)
    device = torch.device(best if runtime.device == "auto" else runtime.device)
    if (device.index or 0) >= counts[device.type]:
        _refuse_device(runtime, "torch finds no such device here")
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", runtime.slot % counts["cuda"])
    if cause := _try_device(device):
        _refuse_device(runtime, cause)
    return device


def choose_training_device(spec: TrainSpec, device: torch.device, runtime: Runtime) -> torch.device:
    """Return `device`, or the CPU where MPS would give wrong gradients."""
    tokens = spec.recipe.batch_size * spec.points * spec.make_layout().tokens_per_point
    if device.type != "mps" or tokens <= MAX_TOKENS_ON_MPS:
        return device
    cause = (
        f"MPS gives wrong gradients past {MAX_TOKENS_ON_MPS:,} tokens a batch, and this one has "
        f"{tokens:,}; a lower recipe.batch_size would fit"
    )
    if runtime.device != "auto":
        _refuse_device(runtime, cause)
    log.warning("  warning: using the CPU, since %s", cause)
    return torch.device("cpu")


def set_matmul_precision(precision: str, device: torch.device) -> AbstractContextManager[None]:
    """Allow TF32 while a model trains in it, and at no other time."""
    asked = precision == "tf32"
    if asked and (device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0)):
        raise UserError(f"train.precision=tf32 needs a CUDA GPU from Ampere on, not {device}")
    return allow_tf32(asked)


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Flush numbers under 1e-38 to 0. Sharp attention makes them, and they slow many CPUs."""
    was_flushing = torch.tensor(1e-40, dtype=torch.float32).item() == 0  # torch has no getter
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


def describe_environment(device: torch.device) -> dict[str, Any]:
    """Return the date, the hardware and the software versions, for a run's record."""
    libraries = {name: version(name) for name in ("torch", "transformers", "numpy")}
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "python": platform.python_version(),
        "packages": {"icl-noise": __version__, **libraries},
    }
