"""The claims' readings, with predictors in the model's place of which the truth is known."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from icl_noise.paper.answers import _why_unsettled, answer, cost_to_ridge, in_words
from icl_noise.paper.claims import CLAIMS, QUESTIONS, Reading
from icl_noise.report.grid import MODEL, Grid
from icl_noise.report.intervals import Interval
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import find_sweep
from tests.helpers import REFERENCE

BY_NAME = {claim.name: claim for claim in (*QUESTIONS, *CLAIMS)}


@cache
def shipped(experiment):
    sweep = find_sweep(store := Store.open(REFERENCE), experiment)
    return Grid.of(sweep.name, sweep.jobs, store)


def outcomes(name, kind, grid=None):
    """Of each part of a claim, on the jobs of its shipped sweep."""
    claim = BY_NAME[name]
    grid = (grid or shipped(next(iter(claim.experiments)))).where(**claim.setting)
    found = {}
    for reading in claim.readings(kind("", grid.jobs, grid.store, read=grid.read)):
        found.setdefault(reading.where, set()).add(reading.outcome)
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
    class StandIn(Grid):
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


class PerfectLearner(Grid):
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


class ShrinkingTiny(PerfectLearner):
    """Tiny cannot shrink less than ridge at sigma 1 does, so noisy training leaves it as it is."""

    def batch_means(self, job, predictor, sigma):
        if job.settings["model"] != "tiny":
            return super().batch_means(job, predictor, sigma)
        return ridge_error(job.settings["task.dim"], job.settings["eval.points"], 1, sigma)


def test_a_model_that_can_be_exact_gains_more_and_pays_more():
    assert set.union(*outcomes("2b", PerfectLearner).values()) == {"false"}
    found = outcomes("2b", ShrinkingTiny)
    assert found == {"that they gain more": {"true"}, "that they pay less": {"false"}}


def test_the_cost_of_noisy_training_to_ridge():
    assert cost_to_ridge(20, 1) == pytest.approx(ridge_error(20, 21, 1, 0)[:, 20].mean(), rel=0.1)


def test_an_answer_says_where_a_claim_is_true_and_where_not():
    def reading(where, sigma, value):
        return Reading(where, sigma, "", Interval(value, value - 0.1, value + 0.1), most=1)

    late = [reading("late", 0.2, 0.5), reading("late", 0.2, 0.95), reading("late", 1, 2)]
    readings = [reading("early", 0.2, 0.5), reading("early", 1, 0.8), *late]
    assert (
        in_words(readings, "for σ = {}")
        == "True early. False late for σ = 1. Open late for σ = 0.2."
    )


@pytest.mark.parametrize(
    ("experiment", "why"), [("fig3", "a clean error of 0.33 at k = d"), ("fig3_d5", "1.")]
)
def test_half_trained_models_settle_nothing(experiment, why):
    reason = _why_unsettled(shipped(experiment).where(model="tiny"))
    assert reason.startswith(f"Not settled: the models are half-trained, and the best has {why}")


def test_models_that_outdo_the_authors_own_settle_a_claim_and_missing_jobs_test_nothing():
    assert "Not settled" not in answer(BY_NAME["i"], shipped("fig3_d5")).words
    tiny = shipped("fig3").where(model="tiny")
    assert answer(BY_NAME["i"], tiny).words == "Not tested: no job has model=standard."
