"""The range of a figure's y axis: what it must hold, and what it may leave out."""

import pandas as pd
import pytest

from icl_noise.report import facets
from icl_noise.report.options import View


def y_range(measure, **errors):
    """Draw each predictor's errors against k. The one called `model` is the only model."""
    rows = pd.DataFrame(errors).rename_axis("k").reset_index()
    rows = rows.melt("k", var_name="predictor", value_name="error")
    rows = rows.assign(is_model=rows.predictor == "model", ci_low=rows.error, ci_high=rows.error)
    rows = rows.assign(predictor_options="", best_possible=False, statistic="mean")
    return facets.draw(rows, View(x=("k",), measure=measure), medians=False).axes[0].get_ylim()


@pytest.mark.parametrize("name", ["model", "greedy_tree"])
def test_an_error_of_exactly_zero_hides_no_other_error(name):
    low, high = y_range("error", knn=[1, 0.6, 0.3, 0.2], **{name: [1, 0.3, 0.02, 0]})
    assert low < 0.02
    assert 1 < high < 10


@pytest.mark.parametrize("name", ["model", "knn"])
def test_a_baselines_spike_is_left_out(name):
    low, high = y_range("error", least_squares=[1, 3e4, 2, 0.5], **{name: [1, 0.6, 0.3, 0.2]})
    assert low < 0.2
    assert 2 < high < 10


def test_a_baselines_excess_shows_beside_a_nearly_optimal_model():
    low, high = y_range("excess", model=[0.001, 0.002, -0.001], huber=[0.1, 0.2, 0.25])
    assert low < -0.001
    assert high > 0.25
