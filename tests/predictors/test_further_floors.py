"""Each floor against a plain sum or integral, written out here."""

from itertools import combinations

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import multivariate_normal, norm

from icl_noise import UserError, evaluate, predict, sample_prompts
from icl_noise.data import (
    Classification,
    Gaussian,
    InputDependent,
    Laplace,
    Linear,
    Orthants,
    Pool,
    RandomSigma,
    Relu,
    ScaledWeights,
    SignFlip,
    Skewed,
    Sparse,
)
from icl_noise.predictors import PoolPosterior, PosteriorMean, Ridge

FLOOR = PosteriorMean(ks="all")


def each(prompts):
    queries = prompts.xs if prompts.queries is None else prompts.queries
    return zip(prompts.xs[:, :-1], prompts.seen[:, :-1], queries[:, -1], strict=True)


def gaussian(x, y, query, variances):
    """The labels' density and the query's mean, for weights from N(0, I)."""
    covariance = x @ x.T + np.diag(np.broadcast_to(variances, len(y)))
    density = multivariate_normal(cov=covariance, allow_singular=True).pdf(y)
    return density, query @ x.T @ np.linalg.solve(covariance, y)


@pytest.mark.parametrize("inputs", [Skewed(), Orthants()], ids=["skewed", "orthants"])
@pytest.mark.parametrize("predictor", [FLOOR, Ridge()], ids=["floor", "ridge"])
def test_under_shifts(inputs, predictor):
    prompts = sample_prompts(ScaledWeights(dim=3, by=3), 5, Gaussian(), 2, prompts=4, inputs=inputs)
    expected = [gaussian(3 * x, y, 3 * query, 4)[1] for x, y, query in each(prompts)]
    np.testing.assert_allclose(predict(predictor, prompts)[:, -1], expected)


def test_a_sampled_floor_follows_scaled_weights():
    plain = sample_prompts(Linear(dim=2), 5, Laplace(), 1, prompts=4)
    scaled = sample_prompts(ScaledWeights(dim=2, by=3), 5, Laplace(), 3, prompts=4)
    np.testing.assert_allclose(predict(FLOOR, scaled), 3 * predict(FLOOR, plain), atol=1e-6)


def test_under_noise_that_follows_the_input():
    prompts = sample_prompts(Linear(dim=2), 6, InputDependent(), 2, prompts=4)
    expected = [gaussian(x, y, q, 4 * x[:, 0] ** 2)[1] for x, y, q in each(prompts)]
    np.testing.assert_allclose(predict(FLOOR, prompts)[:, -1], expected, atol=1e-7)


@pytest.mark.parametrize(("low", "points"), [(0, 3), (0, 9), (0.5, 9)])
def test_under_a_sigma_for_each_prompt(low, points):
    prompts = sample_prompts(Linear(dim=3), points, RandomSigma(low=low), 2, prompts=3)

    def integral(prompt, of):
        return quad(
            lambda s: of(gaussian(*prompt, s**2)), max(2 * low, 1e-3 * (points > 3)), 2, epsabs=0
        )[0]

    expected = [integral(p, np.prod) / integral(p, lambda both: both[0]) for p in each(prompts)]
    np.testing.assert_allclose(predict(FLOOR, prompts)[:, -1], expected, rtol=1e-5)


def test_the_mixed_noise_benchmark_has_its_published_value_for_adaptive_ridge():
    """Vladymyrov et al. give 0.068 at a largest sigma of 5, and 0.047 for their best model."""
    prompts = sample_prompts(Linear(dim=10), 21, RandomSigma(), 5, prompts=4_096)
    xs, ys, truth = prompts.xs[:, :20], prompts.seen[:, :20, None], prompts.clean[:, 20]

    def ridge(penalties):
        weights = np.linalg.solve(xs.mT @ xs + penalties[:, None, None] * np.eye(10), xs.mT @ ys)
        return (prompts.xs[:, 20:] @ weights)[:, 0, 0], ((xs @ weights - ys) ** 2).sum(axis=(1, 2))

    adaptive = ridge(ridge(np.zeros(len(xs)))[1] / 10)[0]
    floor = predict(PosteriorMean(ks=20), prompts)[:, 20]
    # No predictor is below the floor, so adaptive ridge is at least 0.068 - 0.047 above it.
    assert 0.021 < np.mean((adaptive - floor) ** 2) / 2 < 0.068
    assert np.mean((floor - truth) ** 2) < np.mean((adaptive - truth) ** 2)


def test_on_sparse_functions():
    prompts = sample_prompts(Sparse(dim=5, nonzero=2), 5, Gaussian(), 0.5, prompts=4)
    expected = []
    for x, y, query in each(prompts):
        parts = [gaussian(x[:, s], y, query[s], 0.25) for s in map(list, combinations(range(5), 2))]
        densities, means = np.transpose(parts)
        expected.append(np.average(means, weights=densities))
    np.testing.assert_allclose(predict(FLOOR, prompts)[:, -1], expected)
    clean = evaluate(FLOOR, sample_prompts(Sparse(dim=8), 6, prompts=64))
    assert clean.error[3] > 0.1
    assert clean["median"][4] < 1e-9


@pytest.mark.parametrize("flipped", [0, 0.2, 0.5, 0.9])
def test_on_classes(flipped):
    prompts = sample_prompts(Classification(dim=2), 7, SignFlip(), flipped, prompts=12)
    angles = np.linspace(0, 2 * np.pi, 100_000, endpoint=False)
    circle, expected = np.array([np.cos(angles), np.sin(angles)]), []
    for x, y, query in each(prompts):
        likelihood = np.where(np.sign(x @ circle) == y[:, None], 1 - flipped, flipped).prod(axis=0)
        expected.append(np.average(np.sign(query @ circle), weights=likelihood))
    np.testing.assert_allclose(
        predict(PosteriorMean(ks=6, sweeps=600), prompts)[:, -1], expected, atol=0.04
    )


@pytest.mark.parametrize("flipped", [0, 0.15])
def test_on_classes_in_more_dimensions(flipped):
    prompts = sample_prompts(Classification(dim=4), 7, SignFlip(), flipped, prompts=10)
    prior, expected = np.random.default_rng(0).standard_normal((4, 200_000)), []
    for x, y, query in each(prompts):
        likelihood = np.where(np.sign(x @ prior) == y[:, None], 1 - flipped, flipped).prod(axis=0)
        expected.append(np.average(np.sign(query @ prior), weights=likelihood))
    found = predict(PosteriorMean(ks=6, sweeps=600), prompts)[:, -1]
    np.testing.assert_allclose(found, expected, atol=0.06)


def expectation_propagation(points, queries, flipped):
    """The expected sign of each query, given `points` that are each an input times its label."""
    precisions, shifts = np.zeros((2, *points.shape[:2], 1))
    for _ in range(40):
        covariance = np.linalg.inv(np.eye(points.shape[2]) + points.mT @ (precisions * points))
        weights = covariance @ points.mT @ shifts
        variances = (points @ covariance * points).sum(axis=2, keepdims=True)
        cavity = 1 / (1 / variances - precisions).clip(min=1e-3)
        centre = cavity * (points @ weights / variances - shifts)
        z = centre / cavity**0.5
        pull = (1 - 2 * flipped) * norm.pdf(z) / (flipped + (1 - 2 * flipped) * norm.cdf(z))
        mean, variance = centre + cavity**0.5 * pull, cavity * (1 - pull * (pull + z))
        precisions += 0.4 * (1 / variance - 1 / cavity - precisions)
        shifts += 0.4 * (mean / variance - centre / cavity - shifts)
    return 2 * norm.cdf(queries @ weights / (queries @ covariance @ queries.mT) ** 0.5).ravel() - 1


@pytest.mark.parametrize(("flipped", "count"), [(0, 128), (0.2, 48)])
def test_on_classes_at_the_default_size(flipped, count):
    """A predictor's error exceeds the floor by its mean squared distance from the exact one."""
    prompts = sample_prompts(Classification(dim=20), 81, SignFlip(), flipped, prompts=count)
    points = (prompts.xs * prompts.seen[..., None])[:, :80]
    expected = expectation_propagation(points, prompts.xs[:, 80:], flipped)
    found = predict(PosteriorMean(ks=80), prompts)[:, 80]
    assert np.mean((found - expected) ** 2) < 0.015 * np.mean(1 - expected**2)


def test_on_classes_with_one_input():
    prompts = sample_prompts(Classification(dim=1), 6, SignFlip(), 0.2, prompts=8)
    signs = np.sign(prompts.xs[..., 0])
    up, down = (np.where(w * signs == prompts.seen, 0.8, 0.2)[:, :5].prod(axis=1) for w in (1, -1))
    expected = signs[:, 5] * (up - down) / (up + down)
    np.testing.assert_allclose(predict(FLOOR, prompts)[:, 5], expected)


@pytest.mark.parametrize(("of", "noise"), [("linear", Gaussian()), ("classification", SignFlip())])
def test_over_a_pool_whether_or_not_the_function_is_in_it(of, noise):
    pool = Pool(dim=2, size=5, of=of)
    for task, predictor in ((pool, FLOOR), (pool.of, PoolPosterior(pool=pool))):
        prompts = sample_prompts(task, 4, noise, 0.3, prompts=6)
        values = np.array([pool.apply_function(i, prompts.xs) for i in range(5)])
        misses = (values - prompts.seen)[..., :-1]
        each_label = np.where(misses, 0.3, 0.7) if pool.classifies else np.exp(-(misses**2) / 0.18)
        expected = np.average(values[..., -1], axis=0, weights=each_label.prod(axis=-1))
        np.testing.assert_allclose(predict(predictor, prompts)[:, -1], expected)


@pytest.mark.parametrize(
    ("task", "noise", "why"),
    [
        (Relu(dim=2), Gaussian(), "prior of the task relu"),
        (Sparse(dim=4), Laplace(), "not known under laplace"),
        (Sparse(dim=60), Gaussian(), "34,220 sets"),
        (Pool(dim=2, size=10**6), Gaussian(), "limit is 65,536"),
    ],
)
def test_where_there_is_none_it_says_why(task, noise, why):
    with pytest.raises(UserError, match=why):
        predict(FLOOR, sample_prompts(task, 3, noise, 1, prompts=2))
