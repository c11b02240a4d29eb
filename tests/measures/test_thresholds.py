import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_noise.data import Gaussian, Linear
from icl_noise.measures.errors import compute_errors
from icl_noise.measures.thresholds import find_thresholds, search_threshold
from icl_noise.predictors import LeastSquares, Ridge, Zero
from icl_noise.specs import ThresholdSpec
from icl_noise.store.files import read_json
from icl_noise.store.layout import Folder

LOW, HIGH = 0.001, 16.0


def exact(ratio):
    return lambda sigma: np.full(11, math.log(ratio(sigma)))


def spec(criterion, **changes):
    fields = {"task": Linear(dim=5), "points": 16, "prompts": 2_048, "target": "clean", "seed": 0}
    fields |= {"noise": Gaussian(), "low": LOW, "high": HIGH}
    return ThresholdSpec(criterion=criterion, **fields | changes)


def found(predictor, folder, asked):
    find_thresholds(predictor, Folder(folder), [asked])
    return read_json(Folder(folder).threshold(asked.id))


@given(st.floats(0.002, 15), st.floats(0, 0.9))
def test_it_finds_a_known_crossing(sigma, floor):
    result = search_threshold(exact(lambda s: floor + (1 - floor) * (s / sigma) ** 2), LOW, HIGH)
    assert result.sigma == pytest.approx(sigma, rel=1e-3)
    assert len(result.tried) < 25


def test_a_threshold_outside_the_range_is_its_end():
    assert search_threshold(exact(lambda s: 2), LOW, HIGH).sigma == LOW
    assert search_threshold(exact(lambda s: 0.5), LOW, HIGH).sigma == HIGH


def test_a_criterion_met_only_in_a_window_gets_the_windows_top():
    window = exact(lambda s: max(1 / s, s / 3))
    assert search_threshold(window, LOW, HIGH).sigma == pytest.approx(3)


@given(st.floats(0.002, 14), st.floats(1.06, 1.9))
def test_a_window_narrower_than_the_halving_is_found(top, width):
    window = exact(lambda s: max(top / width / s, s / top))
    assert search_threshold(window, LOW, HIGH).sigma == pytest.approx(top, rel=0.03)


@pytest.mark.parametrize("top", [1.5, 3.1, 5.3, 13])
@pytest.mark.parametrize("first", [0.01, 0.3])
def test_a_second_narrow_window_above_the_first_is_found(first, top):
    both = exact(lambda s: min(s / first, max(top / 1.12 / s, s / top)))
    assert search_threshold(both, LOW, HIGH).sigma == pytest.approx(top, rel=0.03)


def test_a_far_miss_costs_no_probes():
    with_a_dip = exact(lambda s: min(s / 0.1, 3 * max(4 / s, s / 4)))
    assert search_threshold(with_a_dip, LOW, HIGH).tried.keys() == {
        *search_threshold(exact(lambda s: s / 0.1), LOW, HIGH).tried
    }


def test_the_ends_of_the_interval_are_searched_for_too():
    truths = np.concatenate([[1.01], np.geomspace(0.3, 2.5, 1_000)])
    result = search_threshold(lambda s: np.log(0.9 + 0.1 * (s / truths) ** 2), LOW, HIGH)
    tails = [0.05, 0.95]
    assert np.quantile(result.draws, tails) == pytest.approx(np.quantile(truths, tails), rel=0.01)


@pytest.mark.parametrize(
    ("criterion", "changes", "sigma"),
    [
        # sigma^2 / (k - d - 1) = 0.5
        ("satisfactory", {}, math.sqrt(0.5 * 9)),
        # sigma^2 d / (k - d - 1) + sigma^2 = 0.5
        ("raw", {"target": "noisy"}, math.sqrt(0.5 / (5 / 9 + 1))),
    ],
)
def test_least_squares_has_the_thresholds_of_its_closed_form(tmp_path, criterion, changes, sigma):
    record = found(
        LeastSquares(), tmp_path, spec(criterion, low=sigma / 1.3, high=1.4 * sigma, **changes)
    )
    assert record["sigma"] == pytest.approx(sigma, rel=0.04)
    assert 0.005 < np.std(record["draws"]) / sigma < 0.03


def test_the_interval_covers_the_truth_about_nine_times_in_ten(tmp_path):
    truth, covered, widths = math.sqrt(0.5 * 9), [], []
    for seed in range(20):
        asked = spec("satisfactory", prompts=128, seed=seed, low=1.5, high=3)
        low, high = np.quantile(found(LeastSquares(), tmp_path, asked)["draws"], [0.05, 0.95])
        covered.append(low < truth < high)
        widths.append(high - low)
    assert sum(covered) >= 15
    assert 0.3 < np.median(widths) < 0.7


def test_comparable_is_a_tenth_more_than_without_noise(tmp_path):
    asked, model = spec("comparable", prompts=512), Ridge(penalty=0.1)
    sigma = found(model, tmp_path, asked)["sigma"]
    noisy, clean = (compute_errors(model, [asked.make_cell(s)]).mean() for s in (sigma, 0))
    assert noisy / clean == pytest.approx(1.1, rel=1e-3)


def test_the_best_possible_predictor_beats_the_baselines_and_a_bad_one_never(tmp_path):
    asked = spec("beats_baselines", prompts=256, low=1, high=4)
    assert found(Ridge(), tmp_path, asked)["sigma"] == 4

    class Wrong:
        def predict(self, xs, ys):
            return Zero().predict(xs, ys) + 3

    assert found(Wrong(), tmp_path, asked)["sigma"] == 1


def test_a_threshold_does_not_depend_on_the_other_criteria_searched(tmp_path):
    first, second = (spec(name, prompts=256) for name in ("comparable", "satisfactory"))
    find_thresholds(Ridge(penalty=1), Folder(tmp_path / "both"), [first, second])
    together = read_json(Folder(tmp_path / "both").threshold(second.id))
    assert found(Ridge(penalty=1), tmp_path, second) == together
