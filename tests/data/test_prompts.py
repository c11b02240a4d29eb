import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss

from icl_noise.data import Gaussian, Linear, Polynomial, SaltPepper
from icl_noise.data.curricula import Stage
from icl_noise.data.prompts import draw_prompts, draw_test_blocks
from icl_noise.data.streams import Part, Split, Streams

STREAMS = Streams(0, Split.TRAIN, 0)


@pytest.mark.parametrize("degree", [1, 2, 3, 4, 5])
def test_polynomial_mean_square_matches_quadrature(degree):
    nodes, weights = hermegauss(20)
    one_dim = sum(weights @ nodes ** (2 * j) for j in range(1, degree + 1)) / weights.sum()
    assert Polynomial(dim=3, degree=degree).mean_square(3) == pytest.approx(3 * one_dim)


@pytest.mark.parametrize("task", [Linear(dim=6), Polynomial(dim=3, degree=2)])
def test_labels_have_the_stated_mean_square_and_dead_dimensions_are_zero(task):
    prompts = draw_prompts(task, 40_000, Stage(2, 5), STREAMS).prompts
    assert np.mean(prompts.clean**2) == pytest.approx(task.mean_square(2), rel=0.04)
    assert prompts.xs[..., :2].all()
    assert not prompts.xs[..., 2:].any()


def test_each_prompt_has_its_own_polynomial_without_a_constant():
    prompts = draw_prompts(Polynomial(dim=1, degree=3), 2, Stage(1, 9), STREAMS).prompts
    fits = [np.polyfit(x[:, 0], y, 4) for x, y in zip(prompts.xs, prompts.clean, strict=True)]
    for fit in fits:
        assert np.abs(fit[[0, 4]]).max() < 1e-9 < np.abs(fit[1:4]).min()
    assert not np.allclose(*fits)


def test_no_two_streams_share_a_draw():
    draws = [
        Streams(seed, split, step).open(part).random(64)
        for seed in (0, 1, 2**32 - 1)
        for split in Split
        for step in range(4)
        for part in Part
    ]
    assert np.unique(draws).size == np.size(draws)


def test_test_prompts_do_not_depend_on_how_many_are_asked_for():
    def seen(count):
        blocks = draw_test_blocks(Linear(dim=3), count, 7, seed=0)
        return np.concatenate([b.add_noise(Gaussian(), 0.5).seen[:used] for b, used in blocks])

    assert len(seen(300)) == 300
    np.testing.assert_array_equal(seen(300), seen(700)[:300])
    assert len(np.unique(seen(700), axis=0)) == 700


def test_salt_follows_the_live_dimensions():
    prompts = draw_prompts(Linear(dim=20), 50, Stage(4, 9), STREAMS).add_noise(SaltPepper(), 1.0)
    assert np.abs(prompts.seen - prompts.clean).max() == pytest.approx(3 * 2)


def test_shared_arrays_cannot_be_written_to():
    prompts = draw_prompts(Linear(dim=2), 2, Stage(2, 3), STREAMS).prompts
    with pytest.raises(ValueError, match="read-only"):
        prompts.clean[0] += 1
