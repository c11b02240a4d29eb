"""The tests of the claims, tested on predictors of which the truth is known."""

from dataclasses import replace

import pytest

from icl_noise.report.claims.catalogue import CLAIMS
from icl_noise.report.claims.training import cost_to_ridge
from icl_noise.report.claims.verdicts import judge
from tests.helpers import REFERENCE, grids_in
from tests.report.made_up import made_up
from tests.report.stand_ins import PerfectLearner, in_the_models_place, ridge_error

BY_NAME = {claim.name: claim for claim in CLAIMS}


@pytest.fixture(scope="module")
def half_trained():
    return grids_in(REFERENCE, "laptop")


def outcomes(name, grids):
    return {one.outcome for one in judge(BY_NAME[name], grids).readings} - {"not run", "unfair"}


@pytest.mark.parametrize("name", [*"abcdgjlm", "d+ridge", "k+ridge"])
def test_no_reading_rejects_ridge_for_what_is_true_of_it(half_trained, name):
    found = outcomes(name, in_the_models_place("ridge", half_trained))
    assert "holds" in found
    assert found <= {"holds", "inconclusive"}


@pytest.mark.parametrize(
    ("baseline", "name", "outcome"),
    [
        ("ridge", "e", "fails"),  # it never loses
        ("ridge", "h", "fails"),  # it does not learn from its training noise
        ("ridge", "j+ridge", "fails"),  # a tie is no win
        ("least_squares", "a", "holds"),
        ("least_squares", "b", "fails"),
        ("least_squares", "c", "holds"),
        ("least_squares", "d", "fails"),
        ("least_squares", "g", "fails"),
        ("least_squares", "j", "fails"),
        ("least_squares", "k", "fails"),
    ],
)
def test_every_reading_gives_the_known_answer(half_trained, baseline, name, outcome):
    assert outcomes(name, in_the_models_place(baseline, half_trained)) == {outcome}


@pytest.mark.parametrize("name", "abcdeghijklm")
def test_predicting_zero_gets_no_verdict(half_trained, name):
    assert outcomes(name, in_the_models_place("zero", half_trained)) == {"too weak a model"}


@pytest.mark.parametrize("name", "abcdehijk")
def test_half_trained_models_get_no_verdict(half_trained, name):
    assert judge(BY_NAME[name], half_trained).outcome == "too weak a model"


@pytest.mark.parametrize(("dim", "points"), [(20, 101), (20, 41), (5, 11)])
def test_a_perfect_learner_is_not_rejected_at_any_scale(dim, points):
    sizes = {"task.dim": [dim], "eval.points": [points]}
    grids = {
        name: replace(made_up(name, None, **sizes), source=PerfectLearner())
        for name in ("fig2", "fig3")
    }
    assert outcomes("g", grids) == {"holds"}
    of_larger_sizes = [
        check.outcome
        for reading in judge(BY_NAME["i"], grids).readings
        for check in reading.checks
        if check.what.startswith(("standard", "small"))
    ]
    assert "fails" not in of_larger_sizes
    assert "holds" in of_larger_sizes


@pytest.mark.parametrize(("dim", "k"), [(5, 10), (20, 20), (20, 10)])
def test_the_cost_of_noisy_training_to_ridge(dim, k):
    noisy, clean = (ridge_error(dim, k + 1, penalty, 0)[:, k].mean() for penalty in (1, 0))
    assert cost_to_ridge(dim, k, 1) == pytest.approx(noisy - clean, rel=0.2)
