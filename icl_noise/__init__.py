"""How in-context learning holds up under noisy labels."""

from typing import TYPE_CHECKING, Any

from icl_noise.errors import UserError

if TYPE_CHECKING:
    from icl_noise.store.results import load_results

__all__ = ["UserError", "load_results"]


def __getattr__(name: str) -> Any:
    # On first use, so that importing any other part does not wait for pandas.
    if name == "load_results":
        from icl_noise.store.results import load_results

        return load_results
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
