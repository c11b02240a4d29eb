"""The probes, on predictors whose answers are known."""

import math

import numpy as np
import pytest

from icl_noise.data import Linear, PlusMinus, Positional, RandomSigma
from icl_noise.measures.probes import (
    PROBES,
    PUSHES,
    measure_influence,
    measure_mixed_noise,
    measure_shrinkage,
)
from icl_noise.models.activations import Activations
from icl_noise.predictors import AdaptiveRidge, Averaging, Huber, LeastSquares, Ridge, Zero
from tests.helpers import cell


@pytest.mark.parametrize("penalty", [0.003, 0.37, 12.0])
def test_ridge_is_closest_to_its_own_penalty(penalty):
    ks, found = measure_shrinkage(Ridge(penalty=penalty), cell(1.0, points=21))
    assert ks == [5, 10, 20]
    np.testing.assert_allclose(found["penalty"], penalty, rtol=0.01)
    assert found["distance"].max() < 1e-5


@pytest.mark.parametrize(("sigma", "published"), [(1, 0.003), (3, 0.034), (5, 0.068), (7, 0.092)])
def test_adaptive_ridge_has_its_published_loss_under_mixed_noise(sigma, published):
    theirs = cell(sigma, task=Linear(dim=10), noise=RandomSigma(), points=21, prompts=51_200)
    ks, found = measure_mixed_noise(AdaptiveRidge(ks=20), theirs)
    assert ks == [20]
    # Table 1 of Vladymyrov et al. (arXiv 2402.14180), to 3 decimals. Our standard error is 2%.
    assert found["loss"][0, 0] == pytest.approx(published, rel=0.09, abs=0.0007)


def test_a_predictor_that_is_no_ridge_stays_far_from_all():
    assert measure_shrinkage(Averaging(), cell(1.0))[1]["distance"].min() > 0.1
    assert measure_shrinkage(Zero(), cell(1.0))[1]["penalty"].min() == pytest.approx(1e10)


def test_averaging_moves_by_its_closed_form():
    # The move is push * x_i x_query / k, and E|x_i x_query| is 2 / pi.
    _, found = measure_influence(Averaging(), cell(1.0, task=Linear(dim=1), prompts=8_192))
    exact = np.array(PUSHES) * 2 / math.pi / 10
    np.testing.assert_allclose(found["move"][0], exact, rtol=0.04)
    np.testing.assert_allclose(found["size"][0], np.abs(exact), rtol=0.04)


def test_least_squares_is_a_line_and_huber_is_bounded():
    line, huber = (
        measure_influence(fit, cell(1.0, task=Linear(dim=2), points=21))[1]["move"][0]
        for fit in (LeastSquares(), Huber())
    )
    np.testing.assert_allclose(line, np.array(PUSHES) * line[-1] / 16, atol=1e-12)
    assert huber[-1] == pytest.approx(huber[PUSHES.index(6)], rel=0.01)
    assert 0 < huber[-1] < line[-1] / 10


def test_position_counts_back_from_the_query():
    class Copies:
        """Predicts the label two demonstrations back."""

        def predict(self, xs, ys):
            return np.pad(ys, ((0, 0), (2, 0)))[:, :-2]

    back, found = PROBES["position"](Copies(), cell(100, noise=PlusMinus(), points=5))
    assert list(back) == [1, 2, 3, 4]
    np.testing.assert_allclose(found["rise"][0], [0, 100**2 / 5, 0, 0], rtol=0.03)


def test_attention_tells_corrupted_labels_from_clean_ones():
    class Wary:
        """Packed tokens. A label that is huge gets a third of the attention of any other token."""

        def record_activations(self, xs, ys):
            held = np.arange(ys.shape[1]) - 1
            weights = np.where((held >= 0) & (np.abs(ys[0, held]) > 100), 1, 3.0)
            attention = np.tile(weights / weights.sum(), (1, 1, 2, len(held), 1))
            return Activations(None, attention, None, held[None], held[None] + 1)

    noise = Positional(count=2, where="random", kind="plus_minus")
    layers, found = PROBES["attention"](Wary(), cell(1_000, noise=noise, points=6))
    assert list(layers) == [1]
    np.testing.assert_allclose([found[key][0, 0] for key in found], [6 / 14, 18 / 14, 1 / 3])
