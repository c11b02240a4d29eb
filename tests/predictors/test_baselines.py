import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model, neighbors

from icl_noise.data import Polynomial
from icl_noise.predictors import Averaging, LeastSquares, NearestNeighbours, Ridge, Zero

BASELINES = [LeastSquares(), Ridge(penalty=0.3), NearestNeighbours(), Averaging(), Zero()]


def inputs(kind):
    rng = np.random.default_rng(0)
    xs = rng.standard_normal((3, 14, 5))
    if kind == "dead dimensions":
        xs[..., 3:] = 0
    elif kind == "repeated column":
        xs[..., 4] = xs[..., 0]
    elif kind == "repeated row":
        xs[:, 2] = xs[:, 0]
    elif kind == "one prompt of rank 2":
        xs[1] = xs[1, :, :2] @ rng.standard_normal((2, 5))
    elif kind == "all zero":
        xs[:] = 0
    elif kind == "fewer points than dimensions":
        xs = xs[:, :4]
    elif kind == "polynomial":
        xs = Polynomial(dim=2, degree=3).features(xs[..., :2])
    return xs, rng.standard_normal(xs.shape[:2])


KINDS = [
    "full rank",
    "dead dimensions",
    "repeated column",
    "repeated row",
    "one prompt of rank 2",
    "all zero",
    "fewer points than dimensions",
    "polynomial",
]


def refit_at_each_k(make, xs, ys):
    predictions = np.zeros(ys.shape)
    for i, k in np.ndindex(ys.shape):
        if k:
            predictions[i, k] = make(k).fit(xs[i, :k], ys[i, :k]).predict(xs[i, k, None])[0]
    return predictions


@pytest.mark.parametrize("kind", KINDS)
def test_least_squares_matches_scikit_learn(kind):
    xs, ys = inputs(kind)
    model = linear_model.LinearRegression(fit_intercept=False, tol=1e-12)
    expected = refit_at_each_k(lambda k: model, xs, ys)
    np.testing.assert_allclose(LeastSquares().predict(xs, ys), expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("penalty", [1e-6, 1.0, 1e4])
@pytest.mark.parametrize("kind", KINDS)
def test_ridge_matches_scikit_learn(kind, penalty):
    xs, ys = inputs(kind)
    model = linear_model.Ridge(penalty, fit_intercept=False, solver="svd")
    expected = refit_at_each_k(lambda k: model, xs, ys)
    np.testing.assert_allclose(Ridge(penalty=penalty).predict(xs, ys), expected, 1e-6, 1e-8)


# Without a repeated row, whose tie the two may break differently.
@pytest.mark.parametrize("kind", [k for k in KINDS if k not in ("repeated row", "all zero")])
def test_nearest_neighbours_match_scikit_learn(kind):
    xs, ys = inputs(kind)
    expected = refit_at_each_k(lambda k: neighbors.KNeighborsRegressor(min(3, k)), xs, ys)
    np.testing.assert_allclose(NearestNeighbours().predict(xs, ys), expected, atol=1e-12)


def test_averaging_by_its_definition():
    xs, ys = inputs("full rank")
    expected = (ys[0, :6, None] * xs[0, :6]).mean(axis=0) @ xs[0, 6]
    assert Averaging().predict(xs, ys)[0, 6] == pytest.approx(expected)


def test_least_squares_keeps_its_accuracy_over_long_badly_scaled_prompts():
    rng = np.random.default_rng(1)
    xs = Polynomial(dim=1, degree=5).features(rng.standard_normal((300, 101, 1)))
    ys = rng.standard_normal((300, 101))
    predictions = LeastSquares().predict(xs, ys)
    for k in (8, 30, 100):
        expected = [x[k] @ np.linalg.lstsq(x[:k], y[:k])[0] for x, y in zip(xs, ys, strict=True)]
        np.testing.assert_allclose(predictions[:, k], expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("penalty", [1e-300, 1e-24, 1e-16, 1e-12])
def test_a_vanishing_penalty_gives_least_squares(penalty):
    xs, ys = inputs("full rank")
    tiny = Ridge(penalty=penalty).predict(xs, ys)
    np.testing.assert_allclose(tiny, LeastSquares().predict(xs, ys), rtol=1e-7)


@pytest.mark.parametrize("baseline", BASELINES, ids=lambda b: b.name)
@given(k=st.integers(0, 13), kind=st.sampled_from(KINDS))
def test_no_prediction_depends_on_its_own_label_or_a_later_one(baseline, k, kind):
    xs, ys = inputs(kind)
    changed = ys.copy()
    changed[:, k:] += 1e3
    before, after = baseline.predict(xs, ys), baseline.predict(xs, changed)
    np.testing.assert_array_equal(before[:, : k + 1], after[:, : k + 1])


@pytest.mark.parametrize("baseline", BASELINES, ids=lambda b: b.name)
def test_labellings_together_equal_each_alone(baseline):
    xs, ys = inputs("one prompt of rank 2")
    many = np.stack([ys, ys**2, -ys], axis=-1)
    alone = np.stack([baseline.predict(xs, many[..., i]) for i in range(3)], axis=-1)
    np.testing.assert_allclose(baseline.predict_many(xs, many), alone, atol=1e-10)
