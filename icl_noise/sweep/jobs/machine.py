"""The cores, memory and GPUs that this process may use."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ROOT = Path("/")


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""


def _number(text: str, label: str = "") -> float:
    """The number that opens a line, or follows its `label`. Without one there is no limit."""
    found = re.search(rf"^{label}\s*(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else math.inf


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, in version 1 or 2. Each can set a limit."""
    for line in _read(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = _ROOT / "sys/fs/cgroup" / (controllers and controller)
            own = Path(name.lstrip("/"))
            yield from (mount / folder for folder in (own, *own.parents))


def cores() -> int:
    # joblib knows the affinity, but the quota of the root cgroup alone.
    from joblib import cpu_count

    count: float = cpu_count()
    for folder in _cgroups("cpu"):
        version_1 = [_read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        quota, period = _read(folder / "cpu.max").split() or version_1
        if quota.strip().isdecimal():
            count = min(count, int(quota) / int(period))
    return max(1, int(count))


def _memory_limits() -> Iterator[tuple[float, float]]:
    """Each limit in bytes, and how much of it is free or only holds cached files."""
    if os.name == "posix":
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        available = 1024 * _number(_read(_ROOT / "proc/meminfo"), "MemAvailable:")
        yield physical, min(physical, available)
    for folder in _cgroups("memory"):
        limit = min(_number(_read(folder / f"memory.{n}")) for n in ("max", "limit_in_bytes"))
        used = _number(_read(folder / "memory.stat"), "(?:anon|total_rss) ")
        yield limit, limit - (used if used < math.inf else 0)


def memory() -> float:
    """The most bytes that one process could get."""
    limits = [limit for limit, _ in _memory_limits()]
    if os.name == "posix":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(limit)
    return min(limits, default=math.inf)


def free_memory() -> float:
    """The bytes that new processes can share."""
    return min((free for _, free in _memory_limits()), default=math.inf)


def accelerators() -> dict[str, int]:
    """By kind. Torch also counts the cards that its CUDA cannot start."""
    import torch

    return {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
    }
