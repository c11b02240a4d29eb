"""How in-context learning holds up under noisy labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from icl_noise.errors import UserError

if TYPE_CHECKING:
    from icl_noise.api import evaluate, load_model, load_prompts, predict, sample_prompts
    from icl_noise.store.results import load_results

__all__ = [
    "UserError",
    "evaluate",
    "load_model",
    "load_prompts",
    "load_results",
    "predict",
    "sample_prompts",
]


def __getattr__(name: str) -> Any:
    # On first use, so that importing any other part does not wait for pandas.
    if name in __all__:
        module = "store.results" if name == "load_results" else "api"
        return getattr(import_module(f"icl_noise.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
