"""Heavy tails, mistakes and mixtures, against their distributions."""

import math

import numpy as np
import pytest
from scipy import stats

from icl_noise import data, sample_prompts

SIGMA = 0.4


def drawn(noise, sigma=SIGMA, prompts=4_096, points=11):
    return sample_prompts(data.Linear(dim=4), points, noise, sigma, prompts=prompts)


@pytest.mark.parametrize(
    ("noise", "distribution"),
    [
        (data.Laplace(), stats.laplace(scale=SIGMA / math.sqrt(2))),
        (data.StudentT(), stats.t(3, scale=SIGMA / math.sqrt(3))),
        (data.StudentT(df=5, matched=False), stats.t(5, scale=SIGMA)),
        (data.StudentT(df=2), stats.t(2, scale=SIGMA)),
        (data.Cauchy(), stats.cauchy(scale=SIGMA)),
    ],
)
def test_a_heavy_tail_has_its_distribution(noise, distribution):
    prompts = drawn(noise)
    assert stats.kstest((prompts.seen - prompts.clean).ravel(), distribution.cdf).pvalue > 0.01
    variance = distribution.var()
    assert prompts.cell.infinite_variance == (not math.isfinite(variance))
    assert prompts.cell.infinite_variance or prompts.cell.noise_mean_square == pytest.approx(
        variance
    )


def test_contamination_replaces_a_share_by_unrelated_labels():
    prompts = drawn(data.Contamination(spread=3))
    hit = prompts.seen != prompts.clean
    assert hit.mean() == pytest.approx(SIGMA, abs=0.01)
    assert stats.kstest(prompts.seen[hit], stats.norm(scale=6).cdf).pvalue > 0.01
    assert abs(np.corrcoef(prompts.seen[hit], prompts.clean[hit])[0, 1]) < 0.03


def test_sign_flips_change_nothing_but_signs():
    prompts = drawn(data.SignFlip())
    assert (np.abs(prompts.seen) == np.abs(prompts.clean)).all()
    assert (prompts.seen != prompts.clean).mean() == pytest.approx(SIGMA, abs=0.01)


@pytest.mark.parametrize(
    "noise",
    [
        data.Contamination(spread=2),
        data.SignFlip(),
        data.Mixture(kinds=["gaussian", "sign_flip", "laplace"]),
    ],
)
def test_the_stated_mean_square_is_the_measured_one(noise):
    prompts = drawn(noise)
    measured = ((prompts.seen - prompts.clean) ** 2).mean()
    assert measured == pytest.approx(prompts.cell.noise_mean_square, rel=0.07)


def test_input_outliers_move_some_demonstrations_and_no_label():
    prompts, clean = drawn(data.InputOutliers(count=3)), drawn(None, 0)
    assert (prompts.moved.sum(axis=1) == 3).all()
    assert not prompts.moved[:, -1].any()
    np.testing.assert_array_equal(prompts.queries, clean.xs)
    np.testing.assert_array_equal(prompts.seen, clean.clean)
    shifts = (prompts.xs - clean.xs)[prompts.moved].ravel()
    assert stats.kstest(shifts, stats.norm(scale=SIGMA).cdf).pvalue > 0.01


def test_a_mixture_draws_one_kind_and_one_sigma_a_prompt():
    prompts = drawn(data.Mixture(kinds=["gaussian", "uniform"]), 1, prompts=512, points=2_000)
    noise = prompts.seen - prompts.clean
    kurtosis = stats.kurtosis(noise, axis=1)
    uniform = np.abs(kurtosis + 1.2) < 0.2
    assert (uniform | (np.abs(kurtosis) < 0.5)).all()
    assert uniform.mean() == pytest.approx(0.5, abs=0.07)
    for sigmas in (noise[uniform].std(axis=1), noise[~uniform].std(axis=1)):
        assert stats.kstest(sigmas, stats.uniform(0, 2).cdf).pvalue > 0.01


def test_a_mixture_is_the_same_in_any_order_and_knows_its_tails():
    assert data.Mixture(kinds=["cauchy", "laplace"]) == data.Mixture(kinds=["laplace", "cauchy"])
    assert drawn(data.Mixture(), prompts=2).cell.infinite_variance
    assert data.Mixture(kinds=["gaussian", "sign_flip"]).max_sigma == 0.5
