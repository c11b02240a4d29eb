"""The claims' readings, with predictors in the model's place of which the truth is known."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from icl_noise import load_results
from icl_noise.paper.answers import CLAIMS, answer_claim, describe_models, describe_outcomes
from icl_noise.paper.claims import HypothesisTest
from icl_noise.paper.size import compute_ridge_errors
from icl_noise.report.grid import MODEL, ResultGrid
from icl_noise.report.intervals import Interval
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import find_sweep
from tests.helpers import REFERENCE


@cache
def shipped(experiment):
    sweep = find_sweep(store := Store.open(REFERENCE), experiment)
    return ResultGrid.from_jobs(sweep.name, sweep.jobs, store)


def outcomes(name, kind, grid=None):
    """Of each part of a claim, on the jobs of its shipped sweep."""
    claim = CLAIMS[name]
    grid = (grid or shipped(next(iter(claim.experiments)))).where(**claim.setting)
    found = {}
    for test in claim.tests(kind("", grid.jobs, grid.store, read=grid.read)):
        found.setdefault(test.where, set()).add(test.outcome)
    return found


@pytest.mark.parametrize(
    ("baseline", "name", "outcome"),
    [
        *(("ridge", name, "true") for name in "1bcd"),
        ("ridge", "e", "false"),
        ("ridge", "2", "false"),  # it does not learn from its training noise
        ("ridge", "h", "false"),
        ("least_squares", "a", "true"),
        ("least_squares", "b", "false"),
        ("least_squares", "j", "false"),  # a tie is no win
        *(("zero", name, "false") for name in "1cd"),
    ],
)
def test_a_baseline_in_the_models_place_gets_its_known_answer(baseline, name, outcome):
    class StandIn(ResultGrid):
        def batch_means(self, job, predictor, sigma):
            return super().batch_means(job, predictor or baseline, sigma)

    assert set.union(*outcomes(name, StandIn).values()) - {"open"} == {outcome}


@cache
def _spectra(dim, points):
    """Of X'X, as (batches, k, dim)."""
    xs = np.random.default_rng(0).standard_normal((32, points, dim, 1))
    sums = np.cumsum(xs @ xs.mT, axis=1) - xs @ xs.mT
    return np.linalg.eigvalsh(sums).clip(min=0)


def ridge_error(dim, points, penalty, sigma):
    """In closed form, as (batches, k)."""
    spectra, penalty = _spectra(dim, points), max(penalty, 1e-9)
    return np.mean((penalty**2 + sigma**2 * spectra) / (spectra + penalty) ** 2, axis=-1)


class PerfectLearner(ResultGrid):
    """At every size, the best predictor for the Gaussian noise that it is trained on."""

    def batch_means(self, job, predictor, sigma):
        dim, points = job.settings["task.dim"], job.settings["eval.points"]
        return ridge_error(dim, points, job.settings["sigma_train"] ** 2, sigma)

    def history(self, job):
        loss = self.batch_means(job, MODEL, job.settings["sigma_train"]).mean()
        return pd.DataFrame({"error": np.full(job.settings["train.steps"], loss)})


def test_a_perfect_learner_gains_at_k_equal_d_and_alike_at_every_size():
    assert outcomes("2", PerfectLearner)["at k = 20"] - {"open"} == {"true"}
    assert outcomes("h", PerfectLearner)["that tiny gains less"] == {"false"}
    at_20 = shipped("fig3").where(model="standard")
    assert set.union(*outcomes("g", PerfectLearner, at_20).values()) == {"true"}
    assert "false" in outcomes("g", PerfectLearner)["that the loss is close"]  # at d = 5
    assert set.union(*outcomes("m", PerfectLearner).values()) == {"true"}


def ridge_by_length(tiny_factor):
    """Models that act as ridge, with a penalty that falls with their steps and their size."""

    class Models(ResultGrid):
        def batch_means(self, job, predictor, sigma):
            size, steps = job.settings["model"], job.settings["train.steps"]
            speed = {"tiny": 1, "small": 3, "standard": 6}[size]
            penalty = job.settings["sigma_train"] or (speed * steps / 200) ** -0.5 / 2
            errors = ridge_error(5, 11, penalty, sigma)
            is_hurt_more = size == "tiny" and sigma and not job.settings["sigma_train"]
            return errors * tiny_factor if is_hurt_more else errors

    return Models


@pytest.mark.parametrize(("tiny_factor", "outcome"), [(1, "true"), (1.3, "false")])
def test_matching_clean_errors_removes_the_speed_of_learning_and_no_more(tiny_factor, outcome):
    found = outcomes("3", ridge_by_length(tiny_factor))
    assert found["that size matters by under a tenth at k = d"] == {outcome}
    assert found["that tiny levels off"] == {"false"}
    grid = ridge_by_length(tiny_factor)("", shipped("size_and_length").jobs, None)
    assert next(CLAIMS["3"].tests(grid)).effect.value == pytest.approx(1 / tiny_factor, rel=0.02)


def test_the_errors_of_ridge_end_in_those_of_least_squares_and_of_zero():
    errors = compute_ridge_errors(dim=5, k=12, penalties=[1e-9, 1e9], sigma=0.5)
    np.testing.assert_allclose(errors, [0.25 / (12 - 5 - 1), 1], rtol=0.02)


def test_an_answer_says_where_a_claim_is_true_and_where_not():
    def test(where, sigma, value):
        return HypothesisTest(where, sigma, "", Interval(value, value - 0.1, value + 0.1), most=1)

    late = [test("late", 0.2, 0.5), test("late", 0.2, 0.95), test("late", 1, 2)]
    tests = [test("early", 0.2, 0.5), test("early", 1, 0.8), *late]
    assert (
        describe_outcomes(tests, "for σ = {}")
        == "True early. False late for σ = 1. Open late for σ = 0.2."
    )


def test_an_answer_says_how_well_its_models_learned_the_clean_task():
    rows = load_results(REFERENCE, "fig3_d5").query("sigma_train == sigma_test == 0 and k == 5")
    errors = rows.groupby("model").error.mean()
    span = f"a clean error of {errors.min():.2g} to {errors.max():.2g} at k = d"
    assert span in describe_models(shipped("fig3_d5"))
    assert describe_models(shipped("fig3_d5")).startswith("3 seeds")
    assert describe_models(shipped("fig3")).startswith("1 seed,")  # only tiny has two


def test_missing_jobs_test_nothing():
    assert answer_claim(CLAIMS["c"], shipped("fig1")).words.startswith("True")
    tiny = shipped("fig3").where(model="tiny")
    assert answer_claim(CLAIMS["i"], tiny).words == "Not tested: no job has model=standard."


@pytest.mark.parametrize("name", ["a", "d"])
def test_no_claim_uses_the_mean_of_least_squares_where_that_is_unreliable(name):
    class WithoutUnreliableMeans(ResultGrid):
        def batch_means(self, job, predictor, sigma):
            means = super().batch_means(job, predictor, sigma).copy()
            if predictor == "least_squares":
                means[:, 18:23] = np.nan
            return means

    claim = CLAIMS[name]
    grid = shipped(next(iter(claim.experiments)))
    masked = WithoutUnreliableMeans("", grid.jobs, grid.store, read=grid.read)
    assert list(claim.tests(masked)) == list(claim.tests(grid))
