"""The opponents that are not told the noise, against scikit-learn and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn import linear_model

from icl_noise import data, predict, sample_prompts
from icl_noise.predictors import (
    AdaptiveRidge,
    Huber,
    LeastAbsoluteDeviations,
    LeastSquares,
    Ridge,
    RidgeCV,
    Sklearn,
)
from icl_noise.predictors.baselines import PENALTIES
from icl_noise.predictors.solvers import Spectrum, fit_huber

ROBUST = [RidgeCV(ks="all"), Huber(ks="all"), LeastAbsoluteDeviations(ks="all")]


def prompts_of(dim, k, noise, count=12):
    return sample_prompts(data.Linear(dim=dim), k + 1, noise, 0.7, prompts=count)


def each(prompts, fit):
    """`fit` gives weights."""
    pairs = zip(prompts.xs, prompts.seen, strict=True)
    return [fit(xs[:-1], ys[:-1]) @ xs[-1] for xs, ys in pairs]


@pytest.mark.parametrize("k", [3, 5, 12])
def test_adaptive_ridge_takes_its_penalty_from_the_residuals(k):
    def fit(xs, ys):
        weights, residual, *_ = np.linalg.lstsq(xs, ys)
        if k <= 5:
            return weights
        return linear_model.Ridge(residual[0] / (k - 5), fit_intercept=False).fit(xs, ys).coef_

    prompts = prompts_of(5, k, data.Gaussian())
    found = predict(AdaptiveRidge(ks=k), prompts)[:, k]
    np.testing.assert_allclose(found, each(prompts, fit), atol=1e-4)


@pytest.mark.parametrize(("dim", "k"), [(1, 4), (5, 3), (5, 5), (5, 12), (20, 40)])
def test_ridge_cv_is_scikit_learns(dim, k):
    prompts = prompts_of(dim, k, data.Gaussian())
    theirs = linear_model.RidgeCV(PENALTIES, fit_intercept=False)
    expected = each(prompts, lambda xs, ys: theirs.fit(xs, ys).coef_)
    np.testing.assert_allclose(predict(RidgeCV(ks=k), prompts)[:, k], expected, atol=1e-4)


@pytest.mark.parametrize("noise", [data.Gaussian(), data.Cauchy()])
@pytest.mark.parametrize(("dim", "k", "epsilon"), [(1, 9, 1.35), (5, 20, 2.0), (20, 60, 1.35)])
def test_huber_is_scikit_learns(dim, k, epsilon, noise):
    prompts = prompts_of(dim, k, noise)
    theirs = linear_model.HuberRegressor(
        epsilon=epsilon, alpha=0, fit_intercept=False, tol=1e-10, max_iter=5_000
    )
    expected = each(prompts, lambda xs, ys: theirs.fit(xs, ys).coef_)
    ours = predict(Huber(ks=k, epsilon=epsilon), prompts)[:, k]
    np.testing.assert_allclose(ours, expected, atol=1e-2)


@pytest.mark.parametrize("noise", [data.Gaussian(), data.Cauchy()])
@pytest.mark.parametrize(("dim", "k"), [(1, 2), (5, 6), (5, 20), (20, 25), (20, 40)])
def test_lad_is_scipys_linear_programme(dim, k, noise):
    def fit(xs, ys):
        costs = np.r_[np.zeros(dim), np.ones(2 * k)]
        bounds = [(None, None)] * dim + [(0, None)] * 2 * k
        return linprog(costs, A_eq=np.c_[xs, np.eye(k), -np.eye(k)], b_eq=ys, bounds=bounds).x[:dim]

    prompts = prompts_of(dim, k, noise)
    ours = predict(LeastAbsoluteDeviations(ks=k), prompts)[:, k]
    np.testing.assert_allclose(ours, each(prompts, fit), atol=1e-5)


@pytest.mark.parametrize("baseline", ROBUST[1:])
def test_where_an_exact_fit_exists_they_are_least_squares(baseline):
    for prompts in (
        prompts_of(6, 6, data.Gaussian()),
        sample_prompts(data.Linear(dim=3), 9, prompts=8),
    ):
        np.testing.assert_allclose(
            predict(baseline, prompts), predict(LeastSquares(), prompts), atol=1e-6
        )


@given(
    st.sampled_from(ROBUST), st.integers(0, 99), st.integers(1, 4), st.sampled_from([1e-6, -1, 1e6])
)
def test_they_scale_with_the_labels_and_ignore_later_ones(baseline, seed, dim, factor):
    rng = np.random.default_rng(seed)
    xs, ys = rng.standard_normal((3, 8, dim)), rng.standard_cauchy((3, 8))
    changed = factor * np.where(np.arange(8) < 7, ys, 5)
    np.testing.assert_allclose(
        baseline.predict(xs, changed) / factor, baseline.predict(xs, ys), rtol=1e-4, atol=1e-5
    )


def test_costly_baselines_run_at_eight_ks_unless_told():
    prompts = prompts_of(2, 40, data.Gaussian(), count=2)
    for baseline, ks in [(Huber(), list(range(5, 41, 5))), (Huber(ks=[7, 0, 7]), [0, 7])]:
        assert np.flatnonzero(~np.isnan(predict(baseline, prompts)[0])).tolist() == ks


def test_a_scikit_learn_regressor_is_fitted_on_the_demonstrations_alone():
    estimator = {"_target_": "sklearn.linear_model.Ridge", "alpha": 2, "fit_intercept": False}
    prompts = prompts_of(3, 6, data.Gaussian())
    theirs = predict(Sklearn(estimator=estimator, ks="all"), prompts)
    np.testing.assert_allclose(theirs, predict(Ridge(penalty=2), prompts), atol=1e-10)


def test_a_random_regressor_gives_the_same_numbers_twice():
    trees = {"_target_": "sklearn.ensemble.ExtraTreesRegressor", "n_estimators": 2}
    piped = {"_target_": "sklearn.pipeline.make_pipeline", "_args_": [trees]}
    baseline, prompts = Sklearn(estimator=piped, ks=6), prompts_of(3, 6, data.Gaussian())
    np.testing.assert_array_equal(predict(baseline, prompts), predict(baseline, prompts))


def test_what_is_no_regressor_is_refused():
    with pytest.raises(ValueError, match="should have a scikit-learn regressor"):
        Sklearn(estimator={"_target_": "sklearn.decomposition.PCA"})


@pytest.mark.parametrize("epsilon", [0.5, 1.35])
def test_a_robust_fit_copes_with_rare_categories(epsilon):
    rng = np.random.default_rng(2)
    categories = np.eye(4)[rng.choice(4, (256, 20), p=[0.1, 0.1, 0.3, 0.5])]
    xs = np.concatenate([categories, rng.integers(0, 2, (256, 20, 4))], axis=2)
    ys = np.round(rng.standard_normal((256, 20)))
    fitted = fit_huber(Spectrum.decompose(xs, xs[:, 0]).left, ys, epsilon)
    for x, y, fit in zip(xs[:8], ys, fitted, strict=False):
        # By duality, this is the least sum of absolute residuals.
        least = -linprog(-y, A_eq=x.T, b_eq=np.zeros(8), bounds=(-1, 1)).fun
        assert least - 1e-6 <= np.abs(y - fit).sum() <= least * (1.2 if epsilon > 1 else 1) + 1e-6
