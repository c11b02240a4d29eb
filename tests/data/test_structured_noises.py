import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_noise import UserError, evaluate, predict, sample_prompts
from icl_noise.data import (
    BatchOutliers,
    Classification,
    Gaussian,
    InputDependent,
    InputOutliers,
    Linear,
    Mixture,
    Noise,
    Orthants,
    Outliers,
    Positional,
    RandomSigma,
)
from icl_noise.predictors import Averaging, LeastSquares, RidgeCV

LINEAR = Linear(dim=2)


@given(st.sampled_from(["first", "last", "random"]), st.integers(1, 4), st.integers(0, 7))
def test_each_query_sees_its_own_corrupted_demonstrations(where, count, k):
    prompts = sample_prompts(LINEAR, 8, Positional(where=where, count=count), 1, prompts=6)
    hit, count = prompts.mark_corrupted(k), min(count, k)
    assert (hit.sum(axis=1) == count).all()
    assert not hit[:, k:].any()
    if where != "random":
        assert hit[:, :count].all() if where == "first" else hit[:, k - count : k].all()


@pytest.mark.parametrize("where", ["first", "last", "random"])
def test_position_changes_nothing_for_a_predictor_that_ignores_order(where):
    noise = Positional(where=where, count=2, kind="plus_minus")
    found = evaluate(Averaging(), sample_prompts(LINEAR, 6, noise, 3, prompts=8_000))
    k = np.arange(1, 6)
    np.testing.assert_allclose(found.error[1:], 3 / k + 9 * np.minimum(k, 2) / k**2, rtol=0.1)


@pytest.mark.parametrize("predictor", [LeastSquares(), RidgeCV(ks="all")], ids=["whole", "by k"])
def test_a_prediction_is_from_what_its_query_sees(predictor):
    noise = Positional(where="last", count=1)
    prompts = sample_prompts(LINEAR, 6, noise, 1, prompts=260, inputs=Orthants())
    found = predict(predictor, prompts)
    for k in range(1, 6):
        xs = np.concatenate([prompts.xs[:, :k], prompts.queries[:, k : k + 1]], axis=1)
        alone = predictor.predict(xs, prompts.get_seen_labels(k)[:, : k + 1])[:, k]
        np.testing.assert_allclose(found[:, k], alone, atol=1e-8)


@pytest.mark.parametrize(
    "noise", [Outliers(count=3), InputOutliers(count=3)], ids=["labels", "inputs"]
)
def test_prompts_say_which_demonstrations_are_corrupted(noise):
    prompts = sample_prompts(LINEAR, 9, noise, 1.5, prompts=300)
    clean = sample_prompts(LINEAR, 9, prompts=300)
    changed = (prompts.seen != clean.seen) | (prompts.xs != clean.xs).any(axis=-1)
    np.testing.assert_array_equal(prompts.corrupted, changed)
    assert (changed.sum(axis=1) == 3).all()


class OnTheRight(Noise):
    def corrupt_both(self, xs, clean, sigma, label_std, rng):
        return xs, clean + sigma * (xs[..., 0] > 0)


@pytest.mark.parametrize("noise", [OnTheRight(), Mixture(kinds=[OnTheRight()], spread=0)])
def test_a_noise_may_implement_corrupt_both_alone(noise):
    prompts = sample_prompts(LINEAR, 5, noise, 2, prompts=9)
    np.testing.assert_allclose(prompts.seen - prompts.clean, 2 * (prompts.xs[..., 0] > 0))


def test_a_noise_must_implement_something():
    with pytest.raises(TypeError, match="abstract"):
        type("Nothing", (Noise,), {"__module__": __name__})()


@pytest.mark.parametrize(
    "noise",
    [
        *(InputDependent(follows=what) for what in ("first_input", "norm", "half_space")),
        RandomSigma(),
        RandomSigma(low=0.5),
        BatchOutliers(count=200),
    ],
    ids=str,
)
def test_the_stated_mean_square_is_the_true_one(noise):
    prompts = sample_prompts(LINEAR, 10, noise, 2, prompts=8_000)
    assert np.mean((prompts.seen - prompts.clean) ** 2) == pytest.approx(
        prompts.cell.noise_mean_square, rel=0.04
    )


def test_the_authors_outliers_are_counted_by_batch_and_run_from_one_to_ten():
    prompts = sample_prompts(
        LINEAR, 41, BatchOutliers(count=16, multiplier="batch"), 1, prompts=6_400
    )
    added = (prompts.seen - prompts.clean).round(9).reshape(100, -1)
    assert (np.count_nonzero(added, axis=1) == 16).all()
    assert all(len(set(batch)) == 2 for batch in added)
    assert set(added.max(axis=1)) == set(range(1, 11))


def test_least_squares_gives_the_authors_figure_5():
    noise = BatchOutliers(count=16)
    prompts = sample_prompts(Linear(dim=20), 41, noise, 1, prompts=12_800, target="noisy")
    weights = np.linalg.solve(
        (xs := prompts.xs[:, :40]).mT @ xs, xs.mT @ prompts.seen[:, :40, None]
    )
    misses = (prompts.xs[:, 40:] @ weights)[:, 0, 0] - prompts.seen[:, 40]
    assert prompts.cell.noise_mean_square * (1 / 19 + 1 / 20) == pytest.approx(0.024, abs=2e-4)
    assert np.mean(misses**2) / 20 == pytest.approx(0.024, abs=0.004)


def test_a_class_must_stay_a_class():
    with pytest.raises(UserError, match="noise=sign_flip flips them"):
        sample_prompts(Classification(dim=2), 4, Gaussian(), 0.1)
