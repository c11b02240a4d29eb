"""`eval=robust`, from the command to the table, W&B and the figures."""

import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from icl_noise import UserError, load_results, plot
from icl_noise.cli import runs
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from tests.forked import Train, wandb_runs
from tests.helpers import SPECK, drawn_lines, job


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    asked = ("eval=robust", "test_noise=gaussian,cauchy,sign_flip", "eval.prompts=512")
    result = Train(folder, "-m", "scale=smoke", *SPECK[:-1], *asked).wait()
    assert result.code == 0, result.err
    store = Store.open(folder / "outputs")
    return SimpleNamespace(
        store=store,
        said=result.out,
        table=load_results(store.root),
        plot=partial(plot, load_sweeps(store)[0].id, store.root, col="sigma_test"),
    )


def test_the_excess_is_paired_with_the_floor(sweep):
    rows = sweep.table.query("test_noise == 'gaussian' and k == 10").set_index("predictor")
    assert rows.excess.ridge == rows.excess.posterior_mean == rows.floor_error.max() == 0
    np.testing.assert_allclose(rows.excess, rows.error - rows.error.ridge)
    huber, floor = (
        pd.read_parquet(
            next(sweep.store.root.glob(f"baselines/{name}-*/cells/*gaussian*.parquet"))
        ).k10
        for name in ("huber", "posterior_mean")
    )
    batches = (huber - floor).to_numpy().reshape(32, -1).mean(axis=1)
    expected = stats.ttest_1samp(batches, 0).confidence_interval(0.9)
    np.testing.assert_allclose(
        rows.loc["huber", ["excess_low", "excess_high"]].tolist(), expected, rtol=1e-4
    )


def test_without_a_floor_there_is_no_excess_and_it_is_said(sweep):
    rows = sweep.table.query("test_noise == 'sign_flip'")
    assert "posterior_mean" not in set(rows.predictor)
    assert rows[["floor", "excess"]].isna().all(axis=None)
    note = "posterior_mean is left out: the floor is not known under sign_flip noise."
    figure = sweep.plot(measure="excess", where={"test_noise": "sign_flip"})
    assert [ax.get_title() for ax in figure.axes] == ["tested on clean labels"]
    assert note in sweep.said
    assert note in figure.get_label()


@pytest.mark.parametrize(("noise", "column"), [("gaussian", "error"), ("cauchy", "median")])
def test_figures_show_medians_where_the_variance_is_infinite(sweep, noise, column):
    rows = sweep.table.query("test_noise == @noise and predictor == 'huber'")
    excess = "median_excess" if column == "median" else "excess"
    for measure, values in [("error", rows[column]), ("excess", rows[excess])]:
        figure = sweep.plot(measure=measure, where={"test_noise": noise})
        drawn = values.mask((rows.k <= 4) & (column == "error"))  # within 2 of d = 2
        np.testing.assert_allclose(drawn_lines(figure.axes[1])["Huber"], drawn)
        for words in (figure.get_label(), figure.axes[0].get_ylabel()):
            assert ("median" in words.replace("tables give the median", "")) == (column == "median")
    assert (
        f"{'Median' if column == 'median' else 'Mean'} error at k = 10 (test_noise={noise})"
        in sweep.said
    )
    line = sweep.said.split(f"k = 10 (test_noise={noise})")[1].split("Huber")[1].splitlines()[0]
    assert float(re.findall(r"(\S+) [±[]", line)[-1]) == pytest.approx(
        rows[column].iloc[-1], rel=0.01
    )


def test_wandb_gets_the_excess_and_no_mean_that_is_infinite(sweep):
    logged = {run["config"]["test_noise"]: run for run in wandb_runs(sweep.store.root)}
    gaussian, cauchy = (logged[noise]["axes"] for noise in ("gaussian", "cauchy"))
    assert {"excess_sigma_0p5/lad", "error_sigma_0p5/lad"} <= set(gaussian)
    assert {"median_excess_sigma_0p5/lad", "median_error_sigma_0p5/lad"} <= set(cauchy)
    assert not [name for name in cauchy if name.startswith("error_sigma_0p5")]


def test_an_export_has_the_same_excess(sweep, tmp_path):
    runs.main(["--store", str(sweep.store.root), "export", str(tmp_path)])
    pd.testing.assert_frame_equal(load_results(tmp_path), sweep.table)


def test_robust_adds_to_the_chosen_baselines_and_changes_no_id():
    plain, robust = job("baseline=[zero]"), job("baseline=[zero]", "eval=robust")
    assert (plain.train, plain.cells) == (robust.train, robust.cells)
    assert robust.baselines == job("baseline=[zero,ridge_cv,huber,lad,posterior_mean]").baselines


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eval=robust eval.ks=[10,41]", "eval.ks: 41 is past the last k, which is 40"),
        ("eval=robust eval.ks=some", "should be all, or numbers of demonstrations"),
        ("noise=contamination sigma_train=2", "contamination allows at most 1"),
        ("noise=mixture noise.kinds=[gausian]", "gausian should be one of .*gaussian"),
        ("measurements=mixed_noise sigma_test=1", "needs task=linear, test_noise=random_sigma"),
        ("noise=cauchy threshold.criteria=beats_baselines", "whose variance is infinite"),
    ],
)
def test_what_has_no_answer_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        job(*arguments.split())
