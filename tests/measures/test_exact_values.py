"""Mean errors against closed forms, to within four standard errors."""

import numpy as np
import pytest

from icl_noise import data
from icl_noise.measures.errors import compute_errors
from icl_noise.predictors import Averaging, LeastSquares, NearestNeighbours, Ridge, Zero
from tests.helpers import cell

D, SIGMA = 20, 0.8
CENTRED = [data.Gaussian(), data.Uniform(), data.Exponential(), data.Poisson()]


def errors(predictor, noises=CENTRED[:1], sigma=SIGMA, **changes):
    fields = {"task": data.Linear(dim=D), "points": 41, "prompts": 4_000, **changes}
    return compute_errors(predictor, [cell(sigma, noise=noise, **fields) for noise in noises])


def assert_mean(sample, expected):
    standard_error = sample.std(axis=0) / np.sqrt(len(sample))
    assert (standard_error < 0.04 * expected).all(), "too few prompts to tell anything"
    assert (np.abs(sample.mean(axis=0) - expected) < 4 * standard_error).all()


@pytest.mark.parametrize("task", [data.Linear(dim=D), data.Polynomial(dim=4, degree=2)])
def test_zero_scores_one(task):
    assert_mean(errors(Zero(), task=task, points=5, prompts=20_000), 1.0)


def test_averaging():
    sample = errors(Averaging(), CENTRED)
    assert_mean(sample[:, 0], 1.0)
    for k in (5, 20, 40):
        assert_mean(sample[:, k], (D + 1 + SIGMA**2) / k)


def test_least_squares_under_noise():
    sample = errors(LeastSquares())
    for k in (0, 1, 10, 15):
        assert_mean(sample[:, k], 1 - k / D + SIGMA**2 * k / (D * (D - k - 1)))
    for k in (28, 34, 40):
        assert_mean(sample[:, k], SIGMA**2 / (k - D - 1))
    assert (sample[:, D].mean(axis=0) > 30 * np.median(sample[:, D], axis=0)).all()


@pytest.mark.parametrize("task", [data.Linear(dim=D), data.Polynomial(dim=2, degree=4)])
def test_least_squares_is_exact_without_noise_from_as_many_points_as_unknowns(task):
    sample = errors(LeastSquares(), sigma=0, task=task, prompts=300)
    assert sample[:, task.unknowns :].max() < 1e-10 < np.median(sample[:, task.unknowns - 1])


def test_ridge():
    sample, rng = errors(Ridge()), np.random.default_rng(0)
    for k in (5, 20, 40):
        xs = rng.standard_normal((2_000, k, D))
        covariances = np.linalg.inv(np.eye(D) + xs.mT @ xs / SIGMA**2)
        assert_mean(sample[:, k], np.trace(covariances, axis1=1, axis2=2).mean() / D)


def test_ridge_is_told_the_best_penalty():
    def overall(ridge):
        return errors(ridge, [data.Gaussian()], prompts=512)[:, 15:30].mean()

    assert overall(Ridge()) == overall(Ridge(penalty=SIGMA**2))
    assert overall(Ridge()) < min(overall(Ridge(penalty=SIGMA**2 * f)) for f in (0.5, 2))


def test_three_nearest_neighbours_match_the_papers_plot():
    assert_mean(errors(NearestNeighbours(), [data.Gaussian()], sigma=0)[:, 40], 0.68)


def test_scoring_against_the_noisy_label_adds_its_variance():
    sample = errors(LeastSquares(), target="noisy")
    assert_mean(sample[:, 40], SIGMA**2 / (40 - D - 1) + SIGMA**2 / D)
