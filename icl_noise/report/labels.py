"""What figures and tables call predictors and settings."""

import re
from collections.abc import Mapping

from icl_noise.specs.settings import text

_LETTERS_A_PANEL = 34
_PREDICTORS = {
    "least_squares": "least squares",
    "ridge_cv": "ridge, cross-validated",
    "huber": "Huber",
    "lad": "LAD",
    "posterior_mean": "posterior mean",
    "lasso": "Lasso",
    **{
        n: n.replace("_", " ")
        for n in ("fitted_network", "greedy_tree", "kernel_ridge", "pool_posterior")
    },
    "adaptive_ridge": "adaptive ridge",
}
_AXES = {
    "k": "demonstrations $k$",
    "sigma_train": r"training noise $\sigma_\mathrm{train}$",
    "sigma_test": r"test noise $\sigma_\mathrm{test}$",
}
_BEFORE_A_VALUE = {
    "k": "$k$ = ",
    "sigma_train": r"$\sigma_\mathrm{train}$ = ",
    "sigma_test": r"$\sigma_\mathrm{test}$ = ",
    "test_noise.count": "outliers: ",
    "task.degree": "degree ",
    "task.dim": "$d$ = ",
    **dict.fromkeys(("noise", "test_noise", "task", "model", "architecture", "line", "panel"), ""),
}


def literal(words: str) -> str:
    """Keep names from users' configs out of Matplotlib's maths mode."""
    return words.replace("$", r"\$")


def axis_label(key: str) -> str:
    return _AXES.get(key, literal(key))


def value_label(key: str, value: object) -> str:
    words = literal(text(value)).replace("salt_pepper", "salt and pepper")
    if key.endswith("_options"):
        return words or f"default {key.replace('_', ' ')}"
    return _BEFORE_A_VALUE.get(key, f"{literal(key)} = ") + words


def panel_title(panel: Mapping[str, object]) -> str:
    """A line for each setting, if one line would be wider than the panel."""
    labels = [value_label(*pair) for pair in panel.items()]
    letters = len(re.sub(r"\\[a-z]+|[${}]", "", ", ".join(labels)))
    return (", " if letters <= _LETTERS_A_PANEL else "\n").join(labels)


def with_options(name: str, options: str) -> str:
    return f"{name} ({options})" if options else name


def predictor_label(name: str, options: str = "") -> str:
    label = ("k-NN" if options else "3-NN") if name == "knn" else _PREDICTORS.get(name, name)
    return with_options(label, options)
