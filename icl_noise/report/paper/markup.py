"""Tables of text as Markdown and LaTeX."""

import re

import pandas as pd

_TEX = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        **{sign: f"${sign}$" for sign in "<>|"},
        # Braced, or one that follows the end of a row would be read as its argument.
        **{sign: f"{{{sign}}}" for sign in "[]"},
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    }
)


def _rows(table: pd.DataFrame) -> list[list[str]]:
    return [list(table.columns), *table.fillna("").to_numpy().tolist()]


def markdown_text(words: str) -> str:
    # An underscore inside a word and a < before a space are plain text already.
    return re.sub(r"[\\`*|]|<(?! )|\](?=\()|(?<![A-Za-z0-9])_", r"\\\g<0>", words)


def markdown(table: pd.DataFrame) -> str:
    header, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in _rows(table))
    return "\n".join([header, "|---" * len(table.columns) + "|", *body]) + "\n"


def _latex_cell(words: str) -> str:
    """An interval goes under its value: beside it, the table is wider than a page."""
    lines = [line.translate(_TEX) for line in re.split(r" (?=\[)", words)]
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
        rf"\caption{{{caption.translate(_TEX)}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
