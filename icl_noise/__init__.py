"""How in-context learning holds up under noisy labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from icl_noise.errors import UserError
from icl_noise.package import __version__

if TYPE_CHECKING:
    from icl_noise.api import (
        as_text,
        evaluate,
        load_model,
        load_prompts,
        look_inside,
        predict,
        run,
        sample_prompts,
    )
    from icl_noise.report.api import plot, to_latex
    from icl_noise.report.summary import summarise
    from icl_noise.store.results import load_results

__all__ = [
    "UserError",
    "__version__",
    "as_text",
    "evaluate",
    "load_model",
    "load_prompts",
    "load_results",
    "look_inside",
    "plot",
    "predict",
    "run",
    "sample_prompts",
    "summarise",
    "to_latex",
]
_MODULES = {
    "load_results": "store.results",
    "plot": "report.api",
    "to_latex": "report.api",
    "summarise": "report.summary",
}


def __getattr__(name: str) -> Any:
    # On first use, so that importing any other part does not wait for pandas.
    if name in __all__:
        return getattr(import_module(f"icl_noise.{_MODULES.get(name, 'api')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
