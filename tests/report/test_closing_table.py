"""The tables that a sweep prints: which ks they show, and that no predictor is left out."""

import re

import pandas as pd
import pytest

from icl_noise import UserError, load_results, summarise
from icl_noise.cli import figures
from icl_noise.report.summary import format_summary
from icl_noise.store.layout import Store
from tests.helpers import sweep

SMALL = ("model=none", "eval.prompts=16", "sigma_test=1")


def printed(root, *words):
    return format_summary(sweep(root, *SMALL, *words).jobs, Store.open(root))


def names_by_k(text, measure="error"):
    """The predictors in each table."""
    tables = re.findall(rf"^\w+ {measure}.* at k = (\d+).*\n.*\n((?:.+\n)+)", text, re.MULTILINE)
    return {int(k): [line.split("  ")[0] for line in body.splitlines()] for k, body in tables}


@pytest.mark.parametrize(
    ("words", "ks"),
    [
        ("task.dim=4", [4, 10]),
        ("task.dim=4 eval.points=5", [4]),
        ("task.dim=4 eval.points=4", [3]),
        ("task=polynomial task.degree=3 eval.points=9", [3, 8]),
        ("task=pool task.dim=3 eval.points=9", [3, 8]),
        ("task=table task.name=diabetes task.dim=12 eval.points=15", [10, 14]),
    ],
)
def test_it_shows_k_equal_d_and_the_last_k(tmp_path, words, ks):
    text = printed(tmp_path, "baseline=[zero]", *words.split())
    assert list(names_by_k(text)) == ks


def test_a_text_has_no_k_equal_d(tmp_path):
    rows = {"text": [f"word{i} and more" for i in range(40)], "label": ["a", "b"] * 20}
    pd.DataFrame(rows).to_csv(path := tmp_path / "texts.csv", index=False)
    words = ("task=text", f"task.path={path}", "eval.points=6", "sigma_test=0")
    assert list(names_by_k(printed(tmp_path / "store", *words))) == [5]


def test_a_predictor_that_stops_early_is_shown_beside_the_others(tmp_path, unrendered):
    record = sweep(tmp_path, *SMALL, "task.dim=2", "baseline=[ridge,huber]", "eval.ks=[5,7]")
    store, results = Store.open(tmp_path), load_results(tmp_path)
    text = format_summary(record.jobs, store)
    both = ["Huber (ks=[5,7])", "ridge"]  # at Huber's k that is nearest to d, and at its last
    assert names_by_k(text) == {2: ["ridge"], 5: both, 7: both, 10: ["ridge"]}
    assert "eval.ks" in text
    table = summarise(results).set_index("predictor")
    assert table.k.to_dict() == {"huber": 7, "ridge": 10}
    assert table.error["huber"] == results.query("predictor == 'huber' and k == 7").error.item()
    figures.main(["--store", str(tmp_path)])
    figures.main(["--store", str(tmp_path), "--sweep", record.id, "--x", "k"])
    saved = list(store.figures.glob("*/summary*.csv"))
    assert len(saved) == 2
    for path in saved:
        ks = pd.read_csv(path).groupby("predictor").k.agg(sorted).to_dict()
        assert ks == {"huber": [7], "ridge": [7, 10]}


def test_it_says_why_each_table_lacks_another_predictor(tmp_path):
    ks = ("baseline.huber.ks=[5]", "baseline.lad.ks=[7]")
    assert "A table lacks" in printed(tmp_path, "task.dim=2", "baseline=[huber,lad]", *ks)
    with pytest.raises(UserError, match="k runs from 5 to 7"):
        summarise(load_results(tmp_path), k=3)


def test_it_needs_no_predictor_at_the_last_k(tmp_path):
    text = printed(tmp_path, "task.dim=2", "baseline=[huber]", "eval.ks=[5]")
    assert list(names_by_k(text)) == [5]
    assert summarise(load_results(tmp_path)).k.tolist() == [5]


def test_the_excess_is_at_the_last_k_that_has_a_floor(tmp_path):
    sampled_floor = ("test_noise=laplace", "baseline=[zero,posterior_mean]", "eval.ks=[5]")
    text = printed(tmp_path, "task.dim=2", "eval.prompts=64", *sampled_floor)
    assert names_by_k(text, "excess") == {5: ["zero"]}
    assert summarise(load_results(tmp_path), measure="excess").k.tolist() == [5]


@pytest.mark.parametrize("width", [80, 120])
def test_it_fits_the_terminal_and_loses_no_number(tmp_path, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    words = ("task.dim=2", "baseline=[ridge,averaging]", "sigma_test=[0.1,0.2,0.4,0.6,0.8,1,2,3]")
    tables = printed(tmp_path, *words).rpartition("\n\n")[0]
    assert max(map(len, tables.splitlines())) <= width
    assert len(re.findall(r"\d [±[]", tables)) == 2 * 2 * 8
