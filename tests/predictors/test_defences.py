"""Defences around predictors whose answers have a closed form."""

import numpy as np
import pytest

from icl_noise import UserError, evaluate, predict, sample_prompts
from icl_noise.data import Classification, Gaussian, Linear, Polynomial
from icl_noise.predictors import (
    Average,
    Baseline,
    Defence,
    Filter,
    LeastSquares,
    NearestNeighbours,
    Ridge,
)

NOISY = sample_prompts(Linear(dim=3), 13, Gaussian(), 0.5, prompts=16)


def last(defence, model, prompts, ys):
    """The defended prediction of the last query, after the labels `ys`."""
    return defence.around(model).for_cell(prompts.cell).answer_last(prompts.xs, ys)["prediction"]


def with_outlier(prompts):
    """Each prompt has its outlier in another place."""
    wrong = np.eye(*prompts.clean.shape, dtype=bool)
    return prompts.clean + 50 * wrong, wrong


@pytest.mark.parametrize("task", [Linear(dim=2), Polynomial(dim=1, degree=1)], ids=str)
def test_without_the_outlier_least_squares_is_exact(task):
    prompts = sample_prompts(task, 41, prompts=12)
    ys, _ = with_outlier(prompts)
    assert np.abs(LeastSquares().predict(prompts.xs, ys) - prompts.clean)[:, -1].mean() > 0.2
    found = last(Filter(), LeastSquares(), prompts, ys)
    np.testing.assert_allclose(found, prompts.clean[:, -1], atol=1e-9)


@pytest.mark.parametrize("action", ["drop", "mend"])
def test_with_a_fold_for_each_demonstration_it_goes_by_leave_one_out(action):
    def ridge(x, y, query):
        return query @ np.linalg.solve(x.T @ x + 0.3 * np.eye(3), x.T @ y)

    expected = []
    for xs, seen in zip(NOISY.xs, NOISY.seen, strict=True):
        x, y, others = xs[:12], seen[:12], ~np.eye(12, dtype=bool)
        held_out = np.array([ridge(x[rest], y[rest], x[i]) for i, rest in enumerate(others)])
        misses = np.abs(held_out - y)
        suspect = (misses > 2 * np.sqrt(np.median(misses**2))) & (misses >= np.sort(misses)[-2])
        shown = (
            (x[~suspect], y[~suspect]) if action == "drop" else (x, np.where(suspect, held_out, y))
        )
        expected.append(ridge(*shown, xs[12]))
    defence = Filter(action=action, share=0.2, cutoff=2, folds=12, rounds=1)
    found = last(defence, Ridge(penalty=0.3), NOISY, NOISY.seen)
    np.testing.assert_allclose(found, expected)
    assert not np.allclose(found, predict(Ridge(penalty=0.3), NOISY)[:, -1])


@pytest.mark.parametrize("action", ["drop", "mend"])
def test_a_flipped_class_is_found(action):
    """The query repeats the flipped demonstration, which sways the mean of the nearest three."""
    cell = sample_prompts(Classification(dim=1), 17, prompts=2).cell
    xs = np.array([[*range(1, 9), *range(-8, 0), 4.0]])[..., None]
    ys = np.sign(xs[..., 0]) * np.where(np.arange(17) == 3, -1, 1)
    assert NearestNeighbours().predict(xs, ys)[0, -1] == pytest.approx(1 / 3)
    defended = Filter(action=action, ks=16).around(NearestNeighbours()).for_cell(cell)
    assert defended.predict(xs, ys)[0, -1] == 1


class Latest(Baseline):
    def predict(self, xs, ys):
        return np.pad(ys[:, :-1], ((0, 0), (1, 0)))


def test_over_many_orders_the_latest_label_becomes_the_mean_label():
    found = last(Average(orders=2_000), Latest(), NOISY, NOISY.seen)
    misses = (found - NOISY.seen[:, :-1].mean(axis=1)) / NOISY.seen[:, :-1].std(axis=1)
    assert np.abs(misses).max() < 4 / 2_000**0.5


def test_orders_change_nothing_for_ridge_and_subsets_do():
    plain = predict(Ridge(), NOISY)
    np.testing.assert_allclose(predict(Average(ks="all").around(Ridge()), NOISY), plain, atol=1e-12)

    class Counting(Baseline):
        def predict(self, xs, ys):
            return np.ones(ys.shape).cumsum(axis=1) - 1

    assert (last(Average(share=0.5), Counting(), NOISY, NOISY.seen) == 6).all()


def test_a_baseline_behind_a_defence_still_gets_the_tasks_features():
    prompts = sample_prompts(Polynomial(dim=1, degree=3), 9, prompts=4)
    found = predict(Average(orders=2, ks=8).around(LeastSquares()), prompts)
    np.testing.assert_allclose(found[:, 8], prompts.clean[:, 8], atol=1e-6)


@pytest.mark.parametrize(
    "defence", [Filter(ks="all"), Filter(ks="all", action="mend"), Average(ks="all", share=0.7)]
)
def test_a_prediction_depends_on_nothing_later_and_on_no_other_prompt(defence):
    defended = defence.around(Ridge()).for_cell(NOISY.cell)
    before = defended.predict(NOISY.xs, NOISY.seen)
    for k in range(13):
        xs, ys = NOISY.xs[:3].copy(), NOISY.seen[:3].copy()
        xs[:, k + 1 :] += 10
        ys[:, k:] += 10
        np.testing.assert_allclose(defended.predict(xs, ys)[:, : k + 1], before[:3, : k + 1])


def test_passes_are_counted():
    """Below k = 4 a quarter of the demonstrations is none, so the filter judges nothing."""
    for defence, passes in [(Filter(ks=[0, 3, 12]), [1, 1, 9]), (Average(orders=5, ks=12), [5])]:
        assert evaluate(defence.around(Ridge()), NOISY).passes.tolist() == passes


class Remembering(Defence):
    """Looks a query's label up among the demonstrations of its earlier calls."""

    def predict(self, model, xs, ys, queries):
        LABELS.update(zip(xs[..., 0].ravel(), ys.ravel(), strict=True))
        return np.array([LABELS.get(query, 0.0) for query in queries[:, 0]])


LABELS = {}


class Undecided:
    def predict(self, xs, ys):
        return np.full(ys.shape, np.nan)


class Flat(Defence):
    def predict(self, model, xs, ys, queries):
        return model.predict(xs, ys)


@pytest.mark.parametrize(
    ("defended", "why"),
    [
        (Remembering(ks=[4, 8, 12]).around(Ridge()), "not causal"),
        (Flat(ks=12).around(Ridge()), r"defence=flat returned shape \(4, 12\), not \(4,\)"),
        (Filter(ks=12).around(Undecided()), "finite predictions at every k"),
    ],
)
def test_what_would_give_wrong_numbers_is_refused(defended, why):
    with pytest.raises(UserError, match=why):
        evaluate(defended, NOISY)
