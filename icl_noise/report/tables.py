"""Tables as CSV, Markdown, LaTeX and HTML, in which users' names stay text."""

import html
import math
import re
import unicodedata
from collections.abc import Callable

import pandas as pd

from icl_noise.report import labels
from icl_noise.report.labels import Caption, describe_measure, format_code_point, make_one_line
from icl_noise.report.options import View
from icl_noise.specs.settings import replace_dots, section
from icl_noise.store.tails import EXACT

_LOPSIDED = 1.25
"""The ratio of an interval's longer side to its shorter, beyond which ± would mislead."""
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
    **{character: rf"$\{name}$" for character, name in _MATHS.items()},
    **{character: f"${character}$" for character in "<>|"},
    **{character: f"\\{character}" for character in "&%$#_{}"},
}
_TEX_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"'}


class BoldText(str):
    """A cell of a table that is set in bold."""


def format_interval(value: float, low: float, high: float, compact: bool = False) -> str:
    """Format as "value [low, high]", with the decimals that give the interval two digits.

    If `compact`, an interval that is nearly symmetric is ± its longer side.
    """
    shorter, longer = sorted([value - low, high - value])
    has_width = longer > EXACT
    decimals = max(0, 1 - math.floor(math.log10(longer))) if has_width and longer < 1e6 else 3
    middle, left, right, side = (
        f"{x:.{decimals}f}" if abs(x) < 1e6 else f"{x:.2g}" for x in (value, low, high, longer)
    )
    if not has_width:
        return middle
    if compact and longer <= _LOPSIDED * shorter:
        return f"{middle} ±{side}"
    return f"{middle} [{left}, {right}]"


def tabulate_view(numbers: pd.DataFrame, view: View, medians: bool) -> pd.DataFrame:
    """Make a table of text: a line for each `row`, `hue` and predictor, a column for the rest."""
    rows = numbers.dropna(subset="error").assign(is_baseline=~numbers.is_model)
    rows = labels.sort_rows(rows, [*view.row, "is_baseline", *view.hue])
    column_keys = [*view.col, *view.x]
    rows = labels.label_series(rows, view)
    rows["column"] = labels.describe_rows(rows, column_keys).replace("", describe_measure(view))
    is_training_hue = any(section(key) in ("sigma_train", "noise", "inputs") for key in view.hue)
    lines: dict[tuple[str, str], dict[str, str]] = {}
    for row in rows.to_dict("records"):
        name, hue, setting = row["name"], row["hue"], row["row"]
        if hue and row["is_model"]:
            name = hue
        elif hue:
            name += f"; on the prompts of the model {hue}" if is_training_hue else f"; {hue}"
        cell = format_interval(row["error"], row["ci_low"], row["ci_high"])
        if row["statistic"] == "median" and not medians:
            cell += " (median)"
        line = lines.setdefault((setting, name), {"setting": setting, "predictor": name})
        line[row["column"]] = cell
    header = ["setting", "predictor"] if view.row else ["predictor"]
    header += list(labels.sort_rows(rows, column_keys).column.unique())
    return pd.DataFrame(lines.values(), columns=header, dtype=object).fillna("")


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


def format_csv(rows: pd.DataFrame) -> str:
    safe = rows.drop(columns="is_model", errors="ignore").rename(columns=replace_dots)
    for name in safe.select_dtypes(["str", "object"]):
        safe[name] = safe[name].map(_escape_formula)
    words = safe.to_csv(index=False, lineterminator="\n")
    # A carriage return is quoted only if it also ends lines.
    return safe.to_csv(index=False, lineterminator="\r\n") if "\r" in words else words


def _escape_cells(table: pd.DataFrame, escape: Callable[[str], str], bold: str) -> pd.DataFrame:
    def format_cell(cell: str) -> str:
        return bold % escape(cell) if isinstance(cell, BoldText) else escape(cell)

    return table.map(format_cell).rename(columns=escape)


def escape_markdown(words: str) -> str:
    # An underscore inside a word, and a < or an & before a space, are plain text already.
    special = r"[\\`*|~$]|[<&](?! )|\](?=\()|(?<![A-Za-z0-9])_"
    return re.sub(special, r"\\\g<0>", make_one_line(words))


def format_markdown(table: pd.DataFrame) -> str:
    cells = _escape_cells(table, escape_markdown, "**%s**")
    lines = [list(cells.columns), ["---"] * len(cells.columns), *cells.to_numpy().tolist()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def format_html(table: pd.DataFrame) -> str:
    cells = _escape_cells(table, lambda words: html.escape(make_one_line(words)), "<b>%s</b>")
    return cells.to_html(index=False, escape=False, border=0, justify="left")


def _escape_latex_character(character: str) -> str:
    if character in _TEX or character.isascii():
        return _TEX.get(character, character)
    letter, accent = (parts := unicodedata.normalize("NFD", character))[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _TEX_ACCENTS:
        return rf"\{_TEX_ACCENTS[accent]}{{{letter}}}"
    return _escape_latex(format_code_point(character))


def _escape_latex(words: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", "".join(map(_escape_latex_character, make_one_line(words))))
    # After the end of a row, LaTeX would read a [ or a * as that command's argument.
    return re.sub(r"^ ?[\[*]", r"{\g<0>}", escaped)


def format_latex(table: pd.DataFrame, caption: Caption, label: str) -> str:
    """Format a float for the packages booktabs and graphicx, with the settings as a comment."""
    cells = _escape_cells(table, _escape_latex, r"\textbf{%s}")
    words = re.sub(r"^(Table|Figure) \w+\. ", "", caption.text)  # LaTeX numbers tables itself
    lines = [
        "% Needs the packages booktabs and graphicx.",
        f"% {make_one_line(caption.settings).encode('ascii', 'backslashreplace').decode()}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape_latex(words)}}}",
        rf"\label{{tab:{label}}}",
        _NO_WIDER_THAN_THE_TEXT + "{%",
        cells.to_latex(index=False, escape=False).rstrip() + "}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
