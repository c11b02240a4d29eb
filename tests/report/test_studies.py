"""The three studies, drawn from the three seeds of `scale=laptop` in `outputs/reference`."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from icl_noise import load_results
from icl_noise.report.exhibits import Output
from icl_noise.report.studies import STUDIES
from tests.helpers import REFERENCE, grids_in

FIRST_THREE = ("transfer", "shrinkage", "influence")


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder, grids = tmp_path_factory.mktemp("figures"), grids_in(REFERENCE, "laptop")
    exhibits = {name: STUDIES[name](grids[name], Output(folder)) for name in FIRST_THREE}
    tables = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    return SimpleNamespace(exhibits=exhibits, **tables)


@pytest.fixture(scope="module")
def stored():
    return load_results(REFERENCE, "transfer-laptop").query("k == 20")


def test_the_heat_map_has_the_stored_errors_less_the_floor(drawn, stored):
    rows = drawn.transfer.query("k == 20 and predictor == 'transformer'")
    assert len(rows) == 8 * 6
    for row in rows.itertuples():
        tested = stored[stored.test_noise == row.test_noise]
        errors = tested["median" if row.test_noise == "cauchy" else "error"]
        seeds = errors[tested.train_noise == row.train_noise]
        (floor,) = errors[tested.predictor == "posterior_mean"]
        assert len(seeds) == 3
        assert (row.excess, row.posterior_mean) == pytest.approx((seeds.mean() - floor, floor))


def test_a_baselines_difference_of_medians_has_no_interval(drawn):
    rows = drawn.transfer
    none = (rows.statistic == "median") & (rows.predictor != "transformer")
    assert rows.ci_low.isna().tolist() == none.tolist()


def test_nothing_is_below_the_floor(drawn):
    assert drawn.transfer.query("statistic == 'mean'").ci_high.min() >= 0


def test_the_mixture_is_paired_with_each_specialist(drawn, stored):
    for row in drawn.transfer_mixture.itertuples():
        errors = (
            stored[stored.test_noise == row.test_noise].set_index(["train_noise", "seed"]).error
        )
        differences = errors["mixture"] - errors[row.test_noise]
        low, high = stats.ttest_1samp(differences, 0).confidence_interval(0.9)
        assert row.difference == pytest.approx(differences.mean(), rel=1e-4)
        assert row.ci_low < low < high < row.ci_high  # the prompts add to it
    assert len(drawn.exhibits["transfer"][1].body) == 6


def test_the_penalty_of_ridge_is_sigma_squared(drawn):
    rows = drawn.shrinkage.query("predictor == 'ridge' and measure == 'penalty' and sigma_test > 0")
    assert len(rows) == 3 * 7
    np.testing.assert_allclose(rows.value, rows.sigma_test**2, rtol=0.01)


def test_least_squares_follows_a_push_and_huber_stops(drawn):
    moves = drawn.influence.query("measure == 'move'").set_index(["predictor", "push"]).value
    line, huber = moves["least_squares"], moves["huber"]
    np.testing.assert_allclose(line, line.index * line[1], rtol=1e-5)
    assert huber[16] == pytest.approx(huber[6], rel=0.01)


def test_the_findings_that_the_docs_say_the_weaker_models_share(drawn):
    def models(rows, at):
        rows = rows.query("predictor == 'transformer' and sigma_train in [0, 1]")
        return rows.set_index(["train_noise", at]).sort_index()

    penalty = models(drawn.shrinkage.query("measure == 'penalty' and k == 20"), "sigma_test")
    assert penalty.ci_high["gaussian", 3] < 2 * penalty.ci_low["gaussian", 0.5]
    assert penalty.ci_low["mixture", 3] > 15 * penalty.ci_high["mixture", 0.5]
    move = models(drawn.influence.query("measure == 'move'"), "push")
    assert move.ci_high["cauchy", 8] < move.ci_low["cauchy", 2]
    assert move.ci_high["none", 8] < move.ci_low["gaussian", 8]
