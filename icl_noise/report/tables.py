"""Tables as CSV, Markdown, LaTeX and HTML, in which users' names stay text."""

import html
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable

import pandas as pd

from icl_noise.report import labels
from icl_noise.report.labels import code_point, one_line
from icl_noise.report.options import View
from icl_noise.specs.settings import section, with_underscores
from icl_noise.store.tails import EXACT

_LOPSIDED = 1.25
"""One side of an interval over the other, beyond which a table gives both ends."""
_wrapped = textwrap.TextWrapper(21, break_long_words=False, break_on_hyphens=False).wrap
_NO_WIDER_THAN_THE_TEXT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_MATHS = {
    **{"→": "rightarrow", "←": "leftarrow", "↔": "leftrightarrow", "↦": "mapsto", "σ": "sigma"},
    **{"⇒": "Rightarrow", "⇐": "Leftarrow", "⇔": "Leftrightarrow", "↵": "hookleftarrow"},
    **{"⟶": "longrightarrow", "⟹": "Longrightarrow", "↑": "uparrow", "↓": "downarrow"},
    **{"±": "pm", "≈": "approx", "≤": "leq", "≥": "geq", "≠": "neq", "·": "cdot"},
}
# pandas escapes ASCII's ten special signs alone, and LaTeX stops at any that its fonts lack.
_TEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "␣": r"\textvisiblespace{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    **{sign: rf"$\{name}$" for sign, name in _MATHS.items()},
    **{sign: f"${sign}$" for sign in "<>|"},
    # Braced, or one that follows the end of a row would be read as its argument.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}
_TEX_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"'}


class Best(str):
    """A cell that is set in bold."""


def with_interval(value: float, low: float, high: float) -> str:
    """With as many decimals as it takes to give the interval two digits."""
    shorter, longer = sorted([value - low, high - value])
    has_one = longer > EXACT
    decimals = max(0, 1 - math.floor(math.log10(longer))) if has_one and longer < 1e6 else 3
    middle, left, right, side = (
        f"{x:.{decimals}f}" if abs(x) < 1e6 else f"{x:.2g}" for x in (value, low, high, longer)
    )
    if not has_one:
        return middle
    return f"{middle} [{left}, {right}]" if longer > _LOPSIDED * shorter else f"{middle} ±{side}"


def of_view(rows: pd.DataFrame, view: View, medians: bool) -> pd.DataFrame:
    """From `views.numbers`: a line for each `row`, `hue` and predictor, a column for the rest."""
    rows = rows.dropna(subset="error").assign(is_baseline=~rows.is_model)
    rows = labels.in_order(rows, [*view.row, "is_baseline", *view.hue])
    columns = labels.of_rows(rows, [*view.col, *view.x]).replace("", labels.in_words(view))
    hues = labels.of_rows(rows, [key for key in view.hue if key != "predictor"])
    is_of_training = any(section(key) in ("sigma_train", "noise", "inputs") for key in view.hue)
    lines: dict[tuple[str, str], dict[str, str]] = {}
    each = zip(rows.to_dict("records"), labels.of_rows(rows, view.row), hues, columns, strict=True)
    for row, group, hue, column in each:
        name = labels.predictor_label(row["predictor"], row["predictor_options"])
        if hue and is_of_training and not row["is_model"]:
            hue = f"on the prompts of the model {hue}"
        name = hue if hue and row["is_model"] else "; ".join(filter(None, [name, hue]))
        cell = with_interval(row["error"], row["ci_low"], row["ci_high"])
        cell += " (median)" * (row["statistic"] == "median" and not medians)
        lines.setdefault((group, name), {"setting": group, "predictor": name})[column] = cell
    order = columns[labels.in_order(rows, [*view.col, *view.x]).index].unique()
    header = [*["setting"] * bool(view.row), "predictor", *order]
    return pd.DataFrame(lines.values(), columns=header, dtype=object).fillna("")


def _not_a_formula(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


def csv(rows: pd.DataFrame) -> str:
    safe = rows.drop(columns="is_model", errors="ignore").rename(columns=with_underscores)
    for name in safe.select_dtypes(["str", "object"]):
        safe[name] = safe[name].map(_not_a_formula)
    words = safe.to_csv(index=False, lineterminator="\n")
    # A carriage return is quoted only if it also ends lines.
    return safe.to_csv(index=False, lineterminator="\r\n") if "\r" in words else words


def _escaped(table: pd.DataFrame, escape: Callable[[str], str], bold: str) -> pd.DataFrame:
    cells = table.map(lambda cell: bold % escape(cell) if isinstance(cell, Best) else escape(cell))
    return cells.rename(columns=escape)


def markdown_text(words: str) -> str:
    # An underscore inside a word, and a < or an & before a space, are plain text already.
    return re.sub(r"[\\`*|~$]|[<&](?! )|\](?=\()|(?<![A-Za-z0-9])_", r"\\\g<0>", one_line(words))


def markdown(table: pd.DataFrame) -> str:
    cells = _escaped(table, markdown_text, "**%s**")
    lines = [list(cells.columns), ["---"] * len(cells.columns), *cells.to_numpy().tolist()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_html(table: pd.DataFrame) -> str:
    cells = _escaped(table, lambda words: html.escape(one_line(words)), "<b>%s</b>")
    return cells.to_html(index=False, escape=False, border=0, justify="left")


def _latex_sign(sign: str) -> str:
    if sign in _TEX or sign.isascii():
        return _TEX.get(sign, sign)
    letter, accent = (parts := unicodedata.normalize("NFD", sign))[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _TEX_ACCENTS:
        return rf"\{_TEX_ACCENTS[accent]}{{{letter}}}"
    return _latex_text(code_point(sign))


def _latex_text(words: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_sign, one_line(words))))


def _latex_cell(words: str) -> str:
    """On several lines, an interval under its value, or the table would be wider than a page."""
    parts = re.split(r"(?<=\d) (?=[\[±])|(?<=;) ", one_line(words))
    lines = [_latex_text(line) for part in parts for line in _wrapped(part) or [""]]
    stacked = r"\begin{tabular}[t]{@{}l@{}}" + r"\\".join(lines) + r"\end{tabular}"
    return stacked if len(lines) > 1 else lines[0]


def latex(table: pd.DataFrame, caption: str, label: str) -> str:
    """A float for the packages booktabs and graphicx."""
    cells = _escaped(table, _latex_cell, r"\textbf{%s}").style.hide()
    # LaTeX numbers its tables itself.
    words = _latex_text(re.sub(r"^(Table|Figure) \w+\. ", "", caption))
    cells = cells.set_table_styles([{"selector": "scriptsize", "props": ":"}])
    floated = cells.to_latex(
        hrules=True, position_float="centering", caption=words, label=f"tab:{label}"
    )
    grid = floated[floated.index("\\begin{tabular}") : floated.rindex("\n\\end{table}")]
    return floated.replace(grid, f"{_NO_WIDER_THAN_THE_TEXT}{{%\n{grid}}}")
