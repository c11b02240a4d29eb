import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from icl_noise.report.intervals import combine_bootstraps, jackknife, ratio
from icl_noise.store.batches import compute_batch_means, compute_batch_sizes, leave_one_out


def rows(errors):
    """From `(seeds, prompts)` to what a claim works with."""
    sizes = compute_batch_sizes(errors.shape[1])
    return np.array(
        [leave_one_out(compute_batch_means(seed[:, None]), sizes)[:, 0] for seed in errors]
    )


@given(st.integers(2, 500))
def test_batches_of_any_size_give_back_the_mean(prompts):
    errors = np.random.default_rng(prompts).chisquare(1, (1, prompts))
    assert rows(errors)[0, 0] == pytest.approx(errors.mean(), rel=1e-6)
    assert np.ptp(compute_batch_sizes(prompts)) <= 1


def test_a_difference_gets_students_paired_interval():
    first, second = np.random.default_rng(0).normal(size=(2, 1, 32))
    expected = stats.ttest_rel(first[0], second[0]).confidence_interval(0.9)
    assert jackknife(rows(first) - rows(second))[1:] == pytest.approx(expected, rel=1e-5)


def test_seeds_alone_get_students_interval():
    seeds = np.array([1.0, 1.1, 1.3])
    expected = stats.ttest_1samp(seeds, 0).confidence_interval(0.9)
    assert jackknife(rows(np.tile(seeds[:, None], 64)))[1:] == pytest.approx(expected)
    combined = combine_bootstraps(np.exp(seeds), np.tile(np.exp(seeds)[:, None], 100))
    assert np.log(combined[1:]) == pytest.approx(expected)


def test_what_two_conditions_share_cancels():
    rng = np.random.default_rng(0)
    shared = rng.chisquare(1, (1, 640)) * rng.uniform(1, 9, (3, 1))
    assert ratio(np.log(rows(2 * shared) / rows(shared))) == pytest.approx((2, 2, 2))


def test_a_ratio_is_covered_nine_times_in_ten_when_seeds_and_prompts_both_vary():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        top, bottom = rng.chisquare(1, (2, 1, 640))
        top = top * np.exp(rng.normal(0, 0.1, (5, 1)))
        _, low, high = ratio(np.log(rows(top) / rows(bottom)))
        covered.append(low < 1 < high)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)


def test_one_enormous_batch_leaves_the_others_exact():
    means = np.array([[1e30], [1.0], [3.0]])
    assert leave_one_out(means, np.ones(3))[1, 0] == 2


def test_one_seeds_draws_give_their_percentiles():
    draws = np.random.default_rng(0).lognormal(size=(1, 1_001))
    assert combine_bootstraps(np.ones(1), draws)[1:] == pytest.approx(
        np.quantile(draws, [0.05, 0.95])
    )
