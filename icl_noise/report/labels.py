"""What figures and tables call predictors and settings."""

import re
import unicodedata
from collections.abc import Mapping

from icl_noise.specs.settings import text

_LETTERS_A_PANEL = 34
_WHITE_SPACE = str.maketrans("\n\t", "↵⇥")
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


def code_point(sign: str) -> str:
    return f"<U+{ord(sign):04X}>"


def one_line(words: str) -> str:
    """With a sign for whatever would break a line, or could not be seen in it."""
    words = re.sub(" {2,}", lambda spaces: "␣" * len(spaces[0]), words).translate(_WHITE_SPACE)
    unseen = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(code_point(s) if unicodedata.category(s) in unseen else s for s in words)


def literal(words: str) -> str:
    """Users' text for a figure: out of Matplotlib's maths mode, and in signs that its font has."""
    if not (words := one_line(words)).isascii():
        from matplotlib.font_manager import findfont, get_font

        font = get_font(findfont("DejaVu Sans"))
        words = "".join(s if font.get_char_index(ord(s)) else code_point(s) for s in words)
    return words.replace("$", r"\$")


def axis_label(key: str) -> str:
    return _AXES.get(key, literal(key))


def value_label(key: str, value: object) -> str:
    lines = text(value).split("\n") if key == "panel" else [text(value)]
    words = "\n".join(map(literal, lines)).replace("salt_pepper", "salt and pepper")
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
