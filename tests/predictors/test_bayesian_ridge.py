"""Bayesian ridge against closed forms, brute-force integration, and the fits that it rivals."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from icl_noise import UserError, data, predict, sample_prompts
from icl_noise.predictors import BayesianRidge, Huber, Ridge, RidgeCV
from icl_noise.predictors.bayesian_ridge import Prior, build_prior, predict_queries

GAUSSIAN = np.array([1e12])


def standardised(prompts, k, dim, outlier=0.0):
    """Demonstrations and queries, where the columns explain 0.64 of the label's variance."""
    rng = np.random.default_rng(0)
    xs = rng.standard_normal((prompts, k + 1, dim))
    ys = 0.8 * xs.sum(axis=2) / dim**0.5 + 0.6 * rng.standard_normal((prompts, k + 1))
    ys[:, 0] += outlier
    return xs[:, :k], ys[:, :k], xs[:, k]


@pytest.mark.parametrize("k", [1, 3, 12])
def test_with_one_scale_and_gaussian_noise_it_is_ridge(k):
    xs, ys, queries = standardised(4, k, dim=5)
    prior = Prior(np.array([0.5]), np.array([0.3]), np.zeros(1), GAUSSIAN)
    points = np.concatenate([xs, queries[:, None]], axis=1)
    ridge = Ridge(penalty=5 * 0.3 / 0.5).predict(points, np.pad(ys, ((0, 0), (0, 1))))
    np.testing.assert_allclose(predict_queries(xs, ys, queries, prior), ridge[:, k], atol=1e-8)


@pytest.mark.parametrize("k", [2, 9])
def test_with_gaussian_noise_it_weights_each_fit_by_its_evidence(k):
    (x,), (y,), (query,) = given = standardised(1, k, dim=4)
    prior = build_prior()._replace(degrees_of_freedom=GAUSSIAN)
    fits, log_evidence = [], []
    for explained, variance in zip(prior.explained, prior.noise_variance, strict=True):
        covariance = explained / 4 * x @ x.T + variance * np.eye(k)
        fits.append(explained / 4 * query @ x.T @ np.linalg.solve(covariance, y))
        log_evidence.append(stats.multivariate_normal(cov=covariance).logpdf(y))
    expected = softmax(prior.log_probability + log_evidence) @ fits
    np.testing.assert_allclose(predict_queries(*given, prior), expected, atol=1e-7)


@pytest.mark.parametrize("outlier", [0.0, 6.0])
def test_it_is_near_the_exact_posterior_mean_in_one_dimension(outlier):
    xs, ys, _ = standardised(6, 10, dim=1, outlier=outlier)
    prior, slopes = build_prior(), np.linspace(-3, 3, 241)[:, None]
    log_prior = prior.log_probability + stats.norm.logpdf(slopes, scale=prior.explained**0.5)
    exact = []
    for x, y in zip(xs[..., 0], ys, strict=True):
        residuals, scales = (y - slopes * x)[..., None], prior.noise_variance**0.5
        log_joint = [
            log_prior + stats.t.logpdf(residuals, degrees, scale=scales).sum(axis=1)
            for degrees in prior.degrees_of_freedom
        ]
        exact.append(softmax(logsumexp(log_joint, axis=(0, 2))) @ slopes[:, 0])
    # The slope's posterior standard deviation is about 0.2.
    ours = predict_queries(xs, ys, np.ones((6, 1)), prior)
    np.testing.assert_allclose(ours, exact, atol=0.05)


def test_padding_order_and_other_prompts_change_nothing():
    xs, ys, queries = standardised(5, 8, dim=3, outlier=4)
    fit = BayesianRidge().fit_and_predict
    plain = fit(xs, ys, queries)
    padded = fit(np.pad(xs, ((0, 0), (0, 0), (0, 17))), ys, np.pad(queries, ((0, 0), (0, 17))))
    np.testing.assert_allclose(padded, plain, atol=1e-9)
    np.testing.assert_allclose(fit(xs[:, ::-1], ys[:, ::-1], queries), plain, atol=1e-9)
    np.testing.assert_allclose(fit(xs[:1], ys[:1], queries[:1]), plain[:1], atol=1e-9)
    assert not fit(0 * xs, ys, 0 * queries).any()


def test_a_larger_outlier_moves_it_no_further():
    fit = BayesianRidge().fit_and_predict
    large, huge = (fit(*standardised(8, 20, dim=3, outlier=size)) for size in (1e3, 1e8))
    xs, ys, queries = standardised(8, 20, dim=3)
    without = fit(xs[:, 1:], ys[:, 1:], queries)
    assert np.abs(huge - large).max() < 0.02
    assert np.sqrt(np.mean((huge - without) ** 2)) < 0.15


@pytest.mark.parametrize("sigma", [5, 10_000])
def test_under_noise_far_above_the_labels_it_is_about_as_good_as_the_mean(sigma):
    prompts = sample_prompts(
        data.Linear(dim=3), 21, data.Gaussian(), sigma * 3**0.5 / 2, prompts=64
    )
    errors = (predict(BayesianRidge(ks=20), prompts) - prompts.clean)[:, 20] ** 2
    assert errors.mean() < 1.05 * np.mean(prompts.clean[:, 20] ** 2)


@pytest.mark.parametrize(("noise", "sigma"), [(None, 0), (data.Outliers(count=3), 5)])
def test_on_a_table_it_beats_the_fits_that_do_not_know_the_scale(noise, sigma):
    prompts = sample_prompts(data.Table(name="diabetes"), 16, noise, sigma, prompts=128)
    ours, *others = (
        np.mean((predict(kind(ks=15), prompts) - prompts.clean)[:, 15] ** 2)
        for kind in (BayesianRidge, RidgeCV, Huber)
    )
    assert ours < min(*others, 1)


def test_it_is_not_for_classes():
    with pytest.raises(UserError, match="labels that are numbers"):
        predict(BayesianRidge(), sample_prompts(data.Classification(dim=2), 5, prompts=2))
