"""`task=table_prior` and `noise=varied`."""

import numpy as np
import pytest
from scipy import stats

from icl_noise.data import TablePrior, Varied
from icl_noise.data.curricula import Stage
from icl_noise.data.prompts import draw_prompts
from icl_noise.data.streams import Split, Streams
from icl_noise.training.batches import make_batch
from tests.helpers import job


def draw_tables(count=300, points=200, **options):
    prior = TablePrior(dim=20, **options)
    prompts = draw_prompts(prior, count, Stage(20, points), Streams(0, Split.TEST, 0)).prompts
    return prompts.xs, prompts.clean


@pytest.fixture(scope="module")
def tables():
    return draw_tables()


def test_columns_are_standardised_correlated_and_of_every_kind(tables):
    xs, _ = tables
    is_used = xs.any(axis=1)
    assert (is_used.sum(axis=1).min(), is_used.sum(axis=1).max()) == (1, 20)
    columns = xs.transpose(0, 2, 1)[is_used]
    assert np.abs(columns.mean(axis=1)).mean() < 0.06
    assert columns.var(axis=1).mean() == pytest.approx(1, abs=0.05)
    values = np.array([len(set(column)) for column in columns])
    assert 0.1 < np.mean(values == 2) < 0.5
    assert 0.1 < np.mean(np.abs(stats.skew(columns[values > 2], axis=1)) > 1) < 0.5
    pairs = xs[is_used[:, 1]]
    assert np.abs((pairs[..., 0] * pairs[..., 1]).mean(axis=1)).mean() > 0.2


def test_labels_have_a_mean_square_of_1_and_some_are_classes(tables):
    _, labels = tables
    assert np.mean(labels**2) == pytest.approx(1, abs=0.05)
    assert (np.abs(labels) == 1).all(axis=1).mean() == pytest.approx(0.15, abs=0.06)


@pytest.mark.parametrize(("unexplained", "low", "high"), [(0, 0, 1e-3), (1, 0.2, 0.5)])
def test_least_squares_leaves_the_unexplained_variance(unexplained, low, high):
    xs, labels = draw_tables(100, unexplained=unexplained, nonlinear=0, two_classes=0)
    residuals = labels - (xs @ np.linalg.pinv(xs) @ labels[..., None])[..., 0]
    assert low <= np.median(np.mean(residuals**2, axis=1)) < high


def test_the_training_target_is_an_expectation_of_the_label():
    words = ("task=table_prior", "task.dim=4", "train.points=9", "curriculum=none", "sigma_train=1")
    batch = make_batch(job(*words, "recipe.batch_size=4000").train, 0)
    xs, seen, labels, targets = (part.numpy() for part in batch[:4])
    surprise = (labels - targets)[:, 1:]
    similarity = (xs[:, 1:] * xs[:, :-1]).sum(axis=-1)
    # The surprise must be uncorrelated with whatever is known before the label.
    for known in (1, targets[:, 1:], np.tanh(seen[:, :-1]), np.tanh(similarity * seen[:, :-1])):
        products = (surprise * known).mean(axis=1)
        assert abs(products.mean()) < 4 * stats.sem(products)
    assert 0.2 < np.mean(surprise**2) < 0.7


def corrupt(clean):
    return Varied().corrupt_both(None, clean, 1, 1, np.random.default_rng(0))[1]


def test_varied_noise_has_its_documented_levels():
    squares = np.mean(corrupt(np.zeros((20_000, 50))) ** 2, axis=1)
    gaussian, outliers = 0.5 * 1.5**2 / 3, 0.4 * 0.125 * (10**3 - 2**3) / (3 * 8)
    assert squares.mean() == pytest.approx(gaussian + outliers, rel=0.05)
    assert np.mean(squares == 0) == pytest.approx(0.5 * 0.6, abs=0.03)


def test_varied_noise_flips_classes():
    seen = corrupt(np.ones((20_000, 50)))
    assert set(seen.flat) == {-1, 1}
    assert np.mean(seen == -1) == pytest.approx(0.6 * 0.2, rel=0.05)
