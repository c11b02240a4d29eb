"""Users' names and templates stay text, and tell their results apart."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from icl_noise.report import labels, tables
from icl_noise.report.labels import Caption
from icl_noise.report.style import escape_for_figure
from icl_noise.report.sweeps import PageItem
from icl_noise.report.whole_store import Section, render_page

TEMPLATES = ["{x}\n{y}", "{x}\\n{y}", "{x} ⇒ {y}", "{x}\r{y}", "{x}  {y}", "{x} {y}", "*😀|$é"]
TABLE = pd.DataFrame({"template": TEMPLATES, "error": "0.5 ±0.1"})


def test_a_row_is_one_line_and_unlike_the_others():
    lines = tables.format_markdown(TABLE).splitlines()[2:]
    assert len({" ".join(line.split()) for line in lines}) == len(lines) == len(TEMPLATES)
    assert {line.replace("\\|", "").count("|") for line in lines} == {3}
    html = tables.format_html(TABLE).splitlines()
    assert len({" ".join(line.split()) for line in html if "<td>" in line}) == len(TEMPLATES) + 1
    assert len({" ".join(escape_for_figure(words).split()) for words in TEMPLATES}) == len(
        TEMPLATES
    )
    assert escape_for_figure("a\n中") == "a↵<U+4E2D>"


def test_latex_is_an_ascii_float_for_booktabs():
    latex = tables.format_latex(TABLE, Caption(*["\n\n".join(TEMPLATES)] * 2), "mine")
    assert latex.isascii()
    assert "\n\n" not in latex
    parts = (r"\toprule", r"\caption{", r"\label{tab:mine}", r"$\Rightarrow$", r"\'{e}", "\n{*}")
    assert [part for part in parts if part not in latex] == []
    assert latex.count("\\linewidth\\else\\width\\fi}{!}{%\n\\begin{tabular}") == 1
    assert latex.endswith("\\end{tabular}}\n\\end{table}\n")


def test_markup_in_a_name_is_escaped():
    name = r"<b>a|b</b> 50% $x$ \input{_y}"
    table = pd.DataFrame({name: [name]})
    items = [PageItem(body, Caption(name, name)) for body in (table, b"", None)]
    section = Section(name, name, items, name, items[:1])
    assert "<b>" not in render_page([section, section])
    assert r"\<b>a\|b\</b> 50% \$x\$ \\input{\_y}" in tables.format_markdown(table)
    tex = r"$<$b$>$a$|$b$<$/b$>$ 50\% \$x\$ \textbackslash{}input\{\_y\}"
    assert tables.format_latex(table, Caption(name), "mine").count(tex) == 3


def test_a_csv_gives_back_the_text():
    rows = csv.DictReader(io.StringIO(tables.format_csv(TABLE), newline=""))
    assert [row["template"] for row in rows] == TEMPLATES


@pytest.mark.parametrize("name", ["=1+1", "+SUM(A1)", "-2+3", "@x", " =1", "\t=1"])
def test_a_name_never_reaches_a_csv_as_a_formula(name):
    rows = pd.DataFrame({"noise": [name, "plain"], "mixed": [-1.5, name], "error": [-1.0, 2.0]})
    cells = [cell for row in csv.reader(tables.format_csv(rows).splitlines()) for cell in row]
    assert cells[3:] == [f"'{name}", "-1.5", "-1.0", "plain", f"'{name}", "2.0"]


@pytest.mark.parametrize(
    ("interval", "words"),
    [
        ((0.5, 0.479, 0.523), "0.500 ±0.023"),
        ((0.5, 0.45, 0.9), "0.50 [0.45, 0.90]"),
        ((2.4e-6, 2.2e-6, 2.6e-6), "0.00000240 ±0.00000020"),
        ((0.5, np.nan, np.nan), "0.500"),
    ],
)
def test_an_interval_is_never_understated(interval, words):
    assert tables.format_interval(*interval, compact=True) == words


def test_training_and_test_are_said_apart():
    settings = {"noise": "uniform", "sigma_train": 0.5, "test_noise": "cauchy", "sigma_test": 1.0}
    assert labels.describe_settings(settings) == [
        "trained on uniform noise at σ = 0.5",
        "tested on Cauchy noise at σ = 1",
    ]
    assert labels.describe_settings({"noise": "uniform", "sigma_train": 0}) == [
        "trained on clean labels"
    ]
