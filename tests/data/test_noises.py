import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from icl_noise import data
from icl_noise.data.curricula import Stage
from icl_noise.data.prompts import draw_prompts
from icl_noise.data.streams import Split, Streams

S, INF, ROOT3 = 0.6, math.inf, math.sqrt(3)
P = S / math.sqrt(2)
LABEL, LABEL_STD = 2.0, 5.0
KINDS = [
    data.Gaussian(),
    data.Uniform(),
    data.Exponential(),
    data.Poisson(),
    data.Multiplicative(),
    data.SaltPepper(),
    data.Outliers(count=2),
]
VARIANTS = [
    data.Uniform(form="printed"),
    data.Uniform(form="positive"),
    data.Exponential(centred=False),
    data.Poisson(centred=False),
    data.SaltPepper(salt=1, pepper=-2, replace=True),
    data.Outliers(count=3, centred=False),
]


def added(noise, sigma=S, shape=(40_000, 11), seed=0):
    clean = np.full(shape, LABEL)
    return noise.corrupt(clean, sigma, LABEL_STD, np.random.default_rng(seed)) - clean


@pytest.mark.parametrize(
    ("noise", "mean", "variance", "low", "high"),
    [
        (data.Gaussian(), 0, S**2, -INF, INF),
        (data.Uniform(), 0, S**2, -ROOT3 * S, ROOT3 * S),
        (data.Uniform(form="printed"), 0, S, -math.sqrt(3 * S), math.sqrt(3 * S)),
        (data.Uniform(form="positive"), S / 2, S**2 / 12, 0, S),
        (data.Exponential(), 0, S**2, -S, INF),
        (data.Exponential(centred=False), S, S**2, 0, INF),
        (data.Poisson(), 0, S**2, -(S**2), INF),
        (data.Poisson(centred=False), S**2, S**2, 0, INF),
        (data.Multiplicative(), 0, (LABEL * S) ** 2, -INF, INF),
        (data.SaltPepper(), 0, P * 15**2, -15, 15),
        (data.SaltPepper(salt=1, pepper=-2), -2.5 * P, 62.5 * P - (2.5 * P) ** 2, -10, 5),
        (data.SaltPepper(replace=True), -2 * P, 229 * P - (2 * P) ** 2, -17, 13),
        (data.Outliers(count=2), 0, S**2 * 2 / 10, -(S**2), INF),
    ],
    ids=repr,
)
def test_mean_variance_and_support(noise, mean, variance, low, high):
    values = added(noise)[:, :-1]
    spread = math.sqrt(variance)
    assert values.mean() == pytest.approx(mean, abs=4 * spread / math.sqrt(values.size))
    assert values.var() == pytest.approx(variance, rel=0.03)
    for edge, bound, sign in ((values.min(), low, -1), (values.max(), high, 1)):
        if math.isinf(bound):
            assert sign * (edge - mean) > 4 * spread
        else:
            assert -1e-12 <= sign * (bound - edge) < 1e-3


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        (data.Gaussian(), stats.norm(0, S)),
        (data.Uniform(), stats.uniform(-ROOT3 * S, 2 * ROOT3 * S)),
        (data.Exponential(), stats.expon(-S, S)),
        (data.Multiplicative(), stats.norm(0, LABEL * S)),
    ],
)
def test_whole_distribution(noise, law):
    assert stats.kstest(added(noise, shape=(2_000, 10)).ravel(), law.cdf).pvalue > 0.001


@pytest.mark.parametrize("sigma", [1e-200, 1e-6, 0.1, 1, 10, 100, 1_000])
def test_poisson_is_the_inverse_cdf_of_one_uniform_draw(sigma):
    uniform = np.random.default_rng(0).random((200, 5))
    expected = stats.poisson.ppf(uniform, sigma**2)
    np.testing.assert_array_equal(added(data.Poisson(centred=False), sigma, (200, 5)), expected)


def test_salt_and_pepper_shares():
    values, counts = np.unique(added(data.SaltPepper()), return_counts=True)
    assert values.tolist() == [-15, 0, 15]
    assert counts / counts.sum() == pytest.approx([P / 2, 1 - P, P / 2], abs=0.003)
    assert (added(data.SaltPepper(), math.sqrt(2)) != 0).all()


@given(count=st.integers(1, 12), points=st.integers(2, 12))
def test_outliers_hit_exactly_count_demonstrations_and_never_the_query(count, points):
    hit = added(data.Outliers(count=count, centred=False), 100, (50, points)) != 0
    assert (hit.sum(axis=1) == min(count, points - 1)).all()
    assert not hit[:, -1].any()


def test_outliers_fall_evenly_on_the_demonstrations():
    hit = added(data.Outliers(count=2), 0.5) != 0
    assert hit.mean(axis=0)[:-1] == pytest.approx(np.full(10, 0.2), abs=0.01)


@pytest.mark.parametrize("noise", KINDS + VARIANTS, ids=repr)
def test_mean_square_is_what_prompts_get(noise):
    drawn = draw_prompts(data.Linear(dim=4), 30_000, Stage(4, 11), Streams(0, Split.TEST, 0))
    prompts = drawn.add_noise(noise, S)
    measured = np.mean((prompts.seen - prompts.clean)[:, :-1] ** 2)
    assert measured == pytest.approx(noise.mean_square(S, 2.0, 11), rel=0.04)
    np.testing.assert_array_equal(drawn.add_noise(noise, 0).seen, prompts.clean)


@given(low=st.floats(0.01, 0.7), ratio=st.floats(1, 2), seed=st.integers(0, 99))
def test_sigmas_share_one_base_draw(low, ratio, seed):
    def both(noise):
        return (added(noise, sigma, (20, 11), seed) for sigma in (low, low * ratio))

    for noise in (data.Gaussian(), data.Uniform(), data.Exponential(), data.Multiplicative()):
        weak, strong = both(noise)
        np.testing.assert_allclose(weak * ratio, strong, atol=1e-12)
    weak, strong = both(data.Poisson(centred=False))
    assert (weak <= strong).all()
    weak, strong = both(data.SaltPepper())
    np.testing.assert_array_equal(weak[weak != 0], strong[weak != 0])
