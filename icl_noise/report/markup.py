"""Tables as CSV, Markdown and LaTeX, in which users' names stay text."""

import re
import unicodedata

import pandas as pd

from icl_noise.report.labels import code_point, one_line
from icl_noise.specs.settings import with_underscores

_MATHS = {
    **{"→": "rightarrow", "←": "leftarrow", "↔": "leftrightarrow", "↦": "mapsto"},
    **{"⇒": "Rightarrow", "⇐": "Leftarrow", "⇔": "Leftrightarrow", "↵": "hookleftarrow"},
    **{"⟶": "longrightarrow", "⟹": "Longrightarrow", "↑": "uparrow", "↓": "downarrow"},
    **{"±": "pm", "≈": "approx", "≤": "leq", "≥": "geq", "≠": "neq", "·": "cdot"},
}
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


def _rows(table: pd.DataFrame) -> list[list[str]]:
    return [list(table.columns), *table.fillna("").to_numpy().tolist()]


def markdown_text(words: str) -> str:
    # An underscore inside a word, and a < or an & before a space, are plain text already.
    return re.sub(r"[\\`*|~$]|[<&](?! )|\](?=\()|(?<![A-Za-z0-9])_", r"\\\g<0>", one_line(words))


def _markdown_cell(words: str) -> str:
    return f"**{markdown_text(words)}**" if isinstance(words, Best) else markdown_text(words)


def markdown(table: pd.DataFrame) -> str:
    header, *body = (f"| {' | '.join(map(_markdown_cell, row))} |" for row in _rows(table))
    return "\n".join([header, "|---" * len(table.columns) + "|", *body]) + "\n"


def _latex_sign(sign: str) -> str:
    """In ASCII, since LaTeX stops at a sign that its fonts lack."""
    if sign in _TEX or sign.isascii():
        return _TEX.get(sign, sign)
    letter, accent = (parts := unicodedata.normalize("NFD", sign))[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _TEX_ACCENTS:
        return rf"\{_TEX_ACCENTS[accent]}{{{letter}}}"
    return latex_text(code_point(sign))


def latex_text(words: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_sign, one_line(words))))


def _latex_cell(words: str) -> str:
    """An interval goes under its value: beside it, the table is wider than a page."""
    lines = [latex_text(line) for line in re.split(r"(?<=\d) (?=[\[±])", one_line(words))]
    lines = [rf"\textbf{{{line}}}" if isinstance(words, Best) else line for line in lines]
    if len(lines) == 1:
        return lines[0]
    return r"\begin{tabular}[t]{@{}l@{}}" + r"\\".join(lines) + r"\end{tabular}"


def latex(table: pd.DataFrame, caption: str) -> str:
    """A float that needs no package."""
    header, *body = (" & ".join(map(_latex_cell, row)) + r" \\" for row in _rows(table))
    lines = [
        r"\begin{table}",
        r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}",
        *(r"\hline", header, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
        rf"\caption{{{latex_text(caption)}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
