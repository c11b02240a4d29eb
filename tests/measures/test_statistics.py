import numpy as np
import pytest
from scipy import stats

from icl_noise.measures.statistics import summarise_errors


@pytest.mark.parametrize("count", [50, 1_024, 2_500])
def test_matches_scipys_percentile_bootstrap(count):
    # Sorted, so that resampling within slabs of rows alone would give far too narrow a band.
    sample = np.sort(np.random.default_rng(0).chisquare(1, (count, 2)), axis=0).astype(np.float32)
    summary = summarise_errors(sample)
    low, high = stats.bootstrap(
        (sample,),
        np.mean,
        confidence_level=0.9,
        method="percentile",
        n_resamples=1_500,
        random_state=1,
    ).confidence_interval
    assert summary["error"] == pytest.approx(sample.astype(float).mean(axis=0))
    assert summary["median"] == pytest.approx(np.median(sample, axis=0))
    assert (np.abs(summary["ci_low"] - low) < 0.1 * (high - low)).all()
    assert (np.abs(summary["ci_high"] - high) < 0.1 * (high - low)).all()


def test_the_interval_covers_the_truth_nine_times_in_ten():
    summary = summarise_errors(np.random.default_rng(0).chisquare(1, (1_280, 1_500)))
    covered = (summary["ci_low"] < 1) & (summary["ci_high"] > 1)
    assert covered.mean() == pytest.approx(0.9, abs=0.03)


def test_a_constant_has_no_spread():
    summary = summarise_errors(np.full((1_500, 1), 0.25))
    assert [values.item() for values in summary.values()] == [0.25] * 6
