"""Users' names and templates stay text, and tell their results apart."""

import csv
import io

import pandas as pd

from icl_noise import load_results, plot, summarise
from icl_noise.report import markup, statistics, summary
from icl_noise.report.exhibits import Exhibit
from icl_noise.report.labels import literal
from icl_noise.report.page import SweepPage, page
from icl_noise.store.layout import Store
from tests.helpers import drawn_lines, sweep
from tests.models.made_up import save_language_model

TEMPLATES = [
    "{x}\n{y}",
    "{x}\\n{y}",
    "{x} ⇒ {y}",
    "{x}\r{y}",
    "{x}  {y}",
    "{x} {y}",
    "*😀{x}|$é{y}",
]
TABLE = pd.DataFrame({"template": TEMPLATES, "error": "0.5 ±0.1"})


def test_a_row_is_one_line_and_unlike_the_others():
    lines = markup.markdown(TABLE).splitlines()[2:]
    assert len({" ".join(line.split()) for line in lines}) == len(lines) == len(TEMPLATES)
    assert {line.replace("\\|", "").count("|") for line in lines} == {3}
    html = page(None, [SweepPage("id", "name", "command", [Exhibit(TABLE, "caption")])])
    cells = {" ".join(line.split()) for line in html.splitlines() if line.startswith("<tr><td>")}
    assert len(cells) == len(TEMPLATES)
    assert len({" ".join(literal(one).split()) for one in TEMPLATES}) == len(TEMPLATES)
    assert literal("a\n中") == "a↵<U+4E2D>"


def test_latex_is_ascii():
    latex = markup.latex(TABLE, "\n\n".join(TEMPLATES))
    assert latex.isascii()
    assert "\n\n" not in latex
    assert all(part in latex for part in (r"$\Rightarrow$", r"\'{e}", "U+1F600", "\n{*}"))


def test_a_csv_gives_back_the_text():
    rows = csv.DictReader(io.StringIO(markup.csv(TABLE), newline=""))
    assert [row["template"] for row in rows] == TEMPLATES


def test_the_worst_cell_is_the_worst():
    rows = pd.DataFrame(
        {"predictor": "a", "k": [1, 2], "no_number": [0.1, 0.5], "clipped": [0.2, 0]}
    )
    (note,) = statistics.text_notes(rows.assign(cell_id="c"))
    assert "50.0% of its likeliest answers" in note
    assert "20.0% of the labels" in note


def test_models_in_folders_of_one_name_go_by_their_paths(tmp_path):
    a, b = (save_language_model(tmp_path / name / "final", seed=i) for i, name in enumerate("ab"))
    words = ("task.dim=1", "eval.points=3", "eval.prompts=4", "sigma_test=0", "baseline=[zero]")
    record = sweep(
        root := tmp_path / "store", "model=language_model", f"model.name={a},{b}", *words
    )
    names = {"a/final", "b/final"}
    assert set(summarise(load_results(root)).predictor) == {*names, "zero"}
    assert names < {
        line.split(" ")[0] for line in summary.as_text(record.jobs, Store(root)).split("\n")
    }
    assert names < set(drawn_lines(plot(record.id, root).axes[0]))
