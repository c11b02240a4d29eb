"""Naming jobs by the settings that tell them apart."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Settings = Mapping[str, Any]

_PREDICTORS = {
    "least_squares": "least squares",
    "ridge_cv": "ridge, cross-validated",
    "huber": "Huber",
    "lad": "LAD",
    "posterior_mean": "posterior mean",
}


def text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(text, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def distinguishing(rows: Sequence[Settings], ignore: Iterable[str] = ()) -> list[str]:
    """The earliest keys that tell rows apart as well as all keys would.

    So `model` hides the `model_width` that follows from it, and `noise` a `test_noise` that does.
    """
    keys = [k for k in dict.fromkeys(k for row in rows for k in row) if k not in set(ignore)]
    chosen: list[str] = []
    groups = 1
    for key in keys:
        split = len({tuple(text(row.get(k)) for k in [*chosen, key]) for row in rows})
        if split > groups:
            chosen, groups = [*chosen, key], split
    return chosen


def describe(settings: Settings, keys: Iterable[str]) -> str:
    """Such as "noise=uniform, form=printed". Options already read as key=value."""
    words = (
        text(settings[key]) if key.endswith("_options") else f"{key}={text(settings[key])}"
        for key in keys
        if key in settings
    )
    return ", ".join(word for word in words if word)


def predictor_label(name: str, options: str) -> str:
    label = ("k-NN" if options else "3-NN") if name == "knn" else _PREDICTORS.get(name, name)
    return f"{label} ({options})" if options else label
