"""`make plan`, `make paper`, `make figures` and an export, at scale=smoke."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from icl_noise import load_results
from icl_noise.cli import runs
from icl_noise.report import markup
from icl_noise.report.claims.catalogue import CLAIMS
from icl_noise.report.claims.verdicts import judge
from icl_noise.report.exhibits import Output
from icl_noise.report.paper.exhibits import WRITERS
from icl_noise.report.paper.tables import check_numbers
from icl_noise.report.whole_store import draw_store
from icl_noise.store.layout import Store
from tests.forked import Train
from tests.helpers import ROOT, command, grids_in, stamps

FIGURES = [f"fig{n}" for n in (*range(1, 9), "5_authors", "6_wide")]
FIGURES += ["fig6_by_degree", "fig6_wide_by_degree"]
# Every experiment, with its long axes cut short. test_experiments.py checks that they are whole.
GRIDS = (
    "experiment=fig7",
    "experiment=fig1,fig4,table1 test_noise=gaussian,salt_pepper",
    "experiment=fig2,fig3,fig8 sigma_train=0,0.6",
    "experiment=fig5,fig5_authors test_noise.count=1,16",
    "experiment=fig6 task.degree=2,5 sigma_train=0.1,0.5",
    "experiment=fig6_wide task.degree=2 sigma_train=0.1",
)


def make(*arguments):
    venv = Path(sys.executable).parents[1]
    # -o: use this venv as it is.
    fixed = ["make", "-s", "-C", ROOT, "-o", f"{venv}/.installed", f"VENV={venv}"]
    result = command(*arguments, program=fixed, timeout=900)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def without_layout():
    """Figures are rendered, but their panels are not fitted, which takes most of the time."""
    return patch("matplotlib.layout_engine.ConstrainedLayoutEngine.execute")


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    store = tmp_path_factory.mktemp("user") / "Ada's $tore"
    two_grids = (f"STORE={store}", "scale=smoke", "ARGS=experiment=fig7,table1")
    planned = ("experiment=fig7,table1", "scale=smoke", "test_noise=gaussian", f'store="{store}"')
    before, said = Train(store.parent, *planned, "--plan").wait().out, ""
    assert not store.exists()
    for grid in GRIDS:
        asked = ("scale=smoke", "wandb.mode=disabled", f'store="{store}"', *grid.split())
        done = Train(store.parent, *asked).wait()
        assert (done.code, done.err) == (0, "")
        said += done.out
    again = make("paper", f"STORE={store}", "scale=smoke", "wandb.mode=disabled", "experiment=fig7")
    assert again.count("is in the store") == 3
    after = make("plan", *two_grids, "test_noise=gaussian")
    with without_layout():
        draw_store(Store.open(store))
    drawn = stamps(store, "figures/*.png")
    make("figures", f"STORE={store}")
    assert stamps(store, "figures/*.png") == drawn
    return SimpleNamespace(
        store=store, figures=store / "figures", said=said, before=before, after=after
    )


def test_grids_share_their_models(paper):
    # fig2 2, fig3 6, fig6 4, fig6_wide 1 and fig8 6; the other six grids train nothing.
    assert paper.said.count("  training ") == len(Store.open(paper.store).runs()) == 19


def test_the_plan_counts_what_is_stored_and_prices_the_rest(paper):
    before, after = (re.search("^all +(.*)", said, re.M)[1] for said in (paper.before, paper.after))
    assert re.findall(r"(\d+) / (\d+)", before) == [("0", n) for n in ("4", "19", "95", "4")]
    assert " ".join(after.split()) == "4 / 4 19 / 19 95 / 95 4 / 4 0 s 0.0 MB"
    weights = next(paper.store.glob("runs/linear8-tiny-clean*/weights.*")).stat().st_size
    files = [path.stat().st_size for path in paper.store.glob("*/*/cells/linear5-*")]
    cell = 2 * np.mean(files)  # its errors and its summary
    assert float(before.split()[-2]) * 1e6 == pytest.approx(4 * weights + 114 * cell, rel=0.2)


def test_every_file_is_written(paper):
    expected = {f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf", "csv", "txt")}
    expected |= {"table1.md", "table1.tex", "table1.csv", "verdicts.md", "verdicts.csv"}
    assert {path.name for path in paper.figures.iterdir()} == {*expected, "report.html"}


def test_the_page_holds_everything_and_loads_nothing(paper):
    page = (paper.figures / "report.html").read_text("utf-8")
    assert page.count('src="data:image/png;base64,') == 12
    assert page.count("<details>") == len(CLAIMS)
    assert page.count("Scale smoke") == page.count("Departures from the paper: ") == 13
    assert {url[0] for url in re.findall(r'(?:src|href)="([^"]+)', page)} == {"d", "#"}


def test_models_that_learnt_nothing_get_no_verdict(paper):
    assert set(pd.read_csv(paper.figures / "verdicts.csv").verdict) == {"too weak a model"}


def test_the_plotted_numbers_are_the_stored_ones(paper):
    plotted = pd.read_csv(paper.figures / "fig8.csv").query("dim == 5 and sigma_test == 0.4")
    stored = load_results(paper.store).query("dim == 5 and sigma_test == 0.4")
    for mine, theirs in [("transformer", "sigma_train == 0.6"), ("ridge", "predictor == 'ridge'")]:
        np.testing.assert_allclose(
            plotted[plotted.predictor == mine][["error", "ci_low", "ci_high"]],
            stored.query(theirs)[["error", "ci_low", "ci_high"]],
        )


def test_ridge_is_called_the_floor_only_where_it_is(paper):
    fig1, fig4, fig5 = (pd.read_csv(paper.figures / f"fig{n}.csv") for n in (1, 4, 5))
    assert set(fig1.query("predictor == 'ridge' and sigma_test > 0").test_noise) == {"gaussian"}
    assert set(fig4.query("best_possible").test_noise) == {"gaussian"}
    assert (fig5.predictor == "ridge").any()
    assert not fig5.best_possible.any()


def test_an_export_is_small_and_gives_the_same_report(paper, tmp_path):
    export = tmp_path / "export"
    runs.main(["export", str(export), "--store", str(paper.store), "--sweep", "fig1"])
    runs.main(["--store", str(paper.store), "export", str(export)])
    assert not [*export.rglob("*.safetensors"), *export.glob("*/*/cells/*.parquet")]
    pd.testing.assert_frame_equal(load_results(export), load_results(paper.store))
    grids = grids_in(export)
    # One of each kind of exhibit: curves by k, losses and thresholds.
    with without_layout():
        for name in ("fig2", "fig7", "table1"):
            WRITERS[name](grids[name], Output(tmp_path / "drawn"))
    for name in ("fig2.png", "fig2.csv", "fig7.pdf", "fig7.csv", "table1.tex", "table1.csv"):
        assert (tmp_path / "drawn" / name).read_bytes() == (paper.figures / name).read_bytes(), name
    checks = check_numbers([judge(claim, grids) for claim in CLAIMS])
    assert markup.csv(checks) == (paper.figures / "verdicts.csv").read_text("utf-8")
