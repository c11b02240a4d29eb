"""Each claim on made-up results: some as the paper describes them, and some that contradict it."""

import math
from functools import cache

import numpy as np
import pytest

from icl_noise.report.claims.catalogue import CLAIMS
from icl_noise.report.claims.checks import Check
from icl_noise.report.claims.verdicts import judge
from icl_noise.report.intervals import Interval
from icl_noise.report.thresholds import PAPER, threshold
from tests.report.made_up import K, ideal, made_up

BY_NAME = {claim.name: claim for claim in CLAIMS}
CLEAN = {"standard": 1, "small": 2, "tiny": 4}


def good(s, factor=1.0):
    """`factor` times the ideal under noise, and ideal without it."""
    return ideal(s.dim * getattr(s, "task_degree", 1), s.sigma) * (factor if s.sigma else 1)


def times(factor):
    return lambda s: good(s, factor(s) if callable(factor) else factor)


def sizes(gains):
    def curve(s):
        return CLEAN[s.model] * good(s, gains[s.model] if s.sigma_train else 1)

    return curve


def costs(tiny, others):
    return lambda s: good(s) + (s.sigma_train > 0) * (tiny if s.model == "tiny" else others)


def table(criterion, **wrong):
    return lambda s: wrong.get(s.test_noise, PAPER[s.test_noise]) if s.criterion == criterion else 3


def loss(rise=0.05, slope=0.0, level=0.3):
    return lambda s: level * (1 + rise * s.sigma_train) * np.exp(slope * (2_000 - s.step))


def growing(s, by_count=1, by_size=1):
    return 0.6 - 0.01 * by_count * s.test_noise_count - 0.03 * by_size * math.log10(s.sigma or 1)


def degrees(**factors):
    chosen = {"d2": 0.9, "d3": 0.9, "d4": np.where(K > 30, 0.9, 3), "d5": 3, **factors}
    return times(lambda s: chosen[f"d{s.task_degree}"])


def areas(three, five, ten, only_at=None):
    def curve(s):
        levels = (three, five, ten) if only_at in (None, s.sigma_train) else (0.1, 0.2, 0.5)
        return dict(zip((3, 5, 10), levels, strict=True))[s.dim] * (1 if s.sigma else 0.01)

    return curve


def under(noise, factor, otherwise=1.0):
    return times(lambda s: factor if s.test_noise == noise else otherwise)


# A claim, the outcome of its first reading, and the results.
CASES = [
    ("a", "holds", good),
    ("a", "holds", under("salt_pepper", 9)),
    ("a", "fails", under("poisson", 1.5)),
    ("a", "fails", times(0.7)),
    ("b", "holds", good),
    ("b", "fails", lambda s: good(s) + 5 * (K == 20) * (s.sigma > 0)),
    ("c", "holds", lambda s: good(s) + 0.3 * (K == 20) * (s.sigma > 0)),
    ("c", "fails", lambda s: good(s) + 0.2 * (s.sigma > 0)),
    ("d", "holds", good),
    ("d", "holds", under("multiplicative", 9)),
    ("d", "fails", under("uniform", 1.3)),
    ("d", "fails", lambda s: 2 if s.sigma else good(s)),
    ("d", "too weak a model", lambda s: good(s) + 0.04 * (s.sigma < 0.5)),
    ("d+ridge", "holds", times(1.05)),
    ("d+ridge", "fails", times(1.15)),
    ("e", "holds", lambda s: 2 if s.sigma else good(s)),
    ("e", "fails", lambda s: 1.1 if s.sigma else good(s)),
    ("e", "fails", good),
    ("f", "holds", table("satisfactory", salt_pepper=1e-9)),
    ("f", "fails", table("comparable")),
    ("f", "fails", table("beats_baselines")),
    ("f", "fails", table("raw")),
    ("f", "fails", table("satisfactory", uniform=0.45)),
    ("f", "fails", table("satisfactory", gaussian=99)),
    ("f-raw3", "holds", table("raw", uniform=0.1)),
    ("f-raw3", "fails", table("raw", poisson=0.6)),
    ("f-raw6", "holds", table("raw")),
    ("f-raw6", "fails", table("raw", uniform=0.1)),
    ("g", "holds", loss()),
    ("g", "holds", loss(rise=0.2)),
    ("g", "fails", loss(rise=0.4)),
    ("g", "fails", loss(slope=0.001)),
    ("g", "fails", loss(level=0.9)),
    ("h", "holds", sizes({"standard": 0.5, "small": 0.7, "tiny": 0.9})),
    ("h", "fails", sizes({"standard": 0.95, "small": 0.97, "tiny": 1})),
    ("h", "fails", sizes({"standard": 0.7, "small": 0.8, "tiny": 0.5})),
    ("h", "too weak a model", lambda s: good(s, 0.5 if s.sigma_train else 1)),
    ("i", "holds", costs(tiny=0.2, others=0.01)),
    ("i", "fails", costs(tiny=0.01, others=0.01)),
    ("i", "fails", costs(tiny=0.2, others=0.1)),
    ("j", "holds", times(lambda s: 1 / (1 + s.test_noise_count) / (1 + s.sigma))),
    ("j", "fails", times(lambda s: growing(s, by_count=-1))),
    ("j", "fails", times(lambda s: growing(s, by_size=-1))),
    ("j", "fails", times(lambda s: 2 if s.sigma == 10 else growing(s))),
    ("j+zero", "holds", times(growing)),
    ("j+zero", "holds", times(lambda s: 1 / (1 + s.test_noise_count) / (1 + s.sigma))),
    ("j+zero", "fails", lambda s: 2 if s.sigma == 100 else good(s, growing(s))),
    ("j+ridge", "holds", times(0.9)),
    ("j+ridge", "fails", times(1.05)),
    ("k", "holds", lambda s: 2 if s.sigma and s.task_degree == 5 else degrees()(s)),
    ("k", "fails", lambda s: 2 if s.sigma and s.task_degree in (3, 5) else degrees()(s)),
    ("k", "fails", lambda s: 2 if s.sigma and s.task_degree in (4, 5) else degrees()(s)),
    ("k", "fails", degrees(d5=0.9)),
    ("k", "too weak a model", lambda s: degrees()(s) + (s.task_degree == 5)),
    ("k+ridge", "holds", degrees()),
    ("k+ridge", "fails", degrees(d2=1.15)),
    ("l", "holds", areas(0.1, 0.15, 0.5)),
    ("l", "fails", areas(0.1, 0.3, 0.5)),
    ("l", "fails", areas(0.2, 0.1, 0.5)),
    ("m", "holds", areas(0.1, 0.3, 0.5)),
    ("m", "holds", areas(0.5, 0.3, 0.1, only_at=0)),
    ("m", "fails", areas(0.1, 0.5, 0.2, only_at=0.4)),
]


def grids(claim, formula, **options):
    names = (claim.experiment, *claim.elsewhere.values())
    return {name: made_up(name, formula, **options) for name in names}


def verdict(name, formula, **options):
    return judge(BY_NAME[name], grids(BY_NAME[name], formula, **options))


@cache
def verdict_of(case):
    name, _, formula = CASES[case]
    return verdict(name, formula)


@pytest.mark.parametrize("case", range(len(CASES)))
def test_made_up_results_get_the_outcome_that_they_should(case):
    first = verdict_of(case).readings[0]
    assert first.outcome == first.decisive.outcome == CASES[case][1]


@pytest.mark.parametrize("name", BY_NAME)
def test_every_reading_can_hold_and_can_fail(name):
    verdicts = [verdict_of(case) for case in range(len(CASES)) if CASES[case][0] == name]
    assert verdicts
    for same in zip(*(one.readings for one in verdicts), strict=True):
        outcomes = {one.outcome for one in same}
        assert outcomes >= {"holds", "fails"} or outcomes == {"unfair"}, same[0].name


@pytest.mark.parametrize(
    ("name", "formula", "outcome", "why"),
    [
        ("a", good, "holds", ""),
        ("a", times(0.7), "fails", ""),
        ("d", under("uniform", 1.3), "depends", "on the summary over k"),
        ("e", lambda s: 1.1 if s.sigma else good(s), "depends", "on which baseline must win"),
        ("e", lambda s: 2 if s.sigma else good(s), "not specified", "the rest holds"),
        ("f", table("raw"), "depends", "on the criterion for a threshold"),
        ("f", table("raw", gaussian=9), "not specified", "every reading fails"),
    ],
)
def test_a_claim_holds_or_fails_only_if_its_readings_agree(name, formula, outcome, why):
    result = verdict(name, formula)
    assert result.outcome == outcome
    assert result.note.startswith(why)


@pytest.mark.parametrize(("formula", "agreed"), [(good, "holds"), (times(0.7), "fails")])
def test_one_model_settles_nothing(formula, agreed):
    result = verdict("a", formula, seed=[0])
    assert (result.outcome, result.note) == ("one seed", f"every reading {agreed}")


@pytest.mark.parametrize("name", BY_NAME)
def test_a_weak_model_judges_nothing(name):
    claim, formula = BY_NAME[name], next(formula for one, _, formula in CASES if one == name)
    made = grids(claim, formula)
    for grid in made.values():

        def weak(job, predictor, sigma, strong=grid.source.batch_means):
            return strong(job, predictor, sigma) + 0.06 * (job.settings["seed"] == 1)

        grid.source.batch_means = weak
    assert judge(claim, made).outcome == "too weak a model"


def test_the_effect_is_the_one_put_in():
    check = verdict("a", under("poisson", 1.65)).readings[0].decisive
    assert check.what.startswith("poisson")
    assert check.effect.low < 1.5 < check.effect.high < 1.51


def test_seeds_that_disagree_leave_a_claim_open():
    assert verdict("d", times(lambda s: (0.7, 1, 1.3)[s.seed])).outcome == "inconclusive"


def test_a_grid_that_lacks_something_says_what():
    assert verdict("a", good, test_noise=["gaussian"]).note.endswith("lacks test_noise=uniform")
    assert verdict("a", good, sigma_train=[0.5]).note.endswith("lacks sigma_train=0")
    assert verdict("d", good, sigma_test=[[0.5]]).note.endswith("lacks sigma_test=0")
    assert judge(BY_NAME["a"], {}).outcome == "not run"


@pytest.mark.parametrize(
    ("low", "high", "outcome"),
    [
        (1.1, 1.9, "holds"),
        (0.9, 1.5, "inconclusive"),
        (0, 3, "inconclusive"),
        (2.1, 3, "fails"),
        (2, 2, "fails"),
    ],
)
def test_a_check_goes_by_its_whole_interval(low, high, outcome):
    assert Check("", Interval((low + high) / 2, low, high), 1, 2).outcome == outcome


@pytest.mark.parametrize(
    ("sigmas", "shown"),
    [
        ((0.5, 0.5, 0.5), "0.500 [0.500, 0.500]"),
        ((0, 0, 0), "< 0.001"),
        ((99, 99, 99), "> 16"),
        ((0, 2, 3), "< 0.001 to 3.00 by seed"),
        ((5, 10, 15), "9.09 [3.56, > 16]"),
    ],
)
def test_a_threshold_outside_the_range_is_shown_as_such(sigmas, shown):
    grid = made_up("table1", lambda s: sigmas[s.seed], scatter=0)
    assert str(threshold(grid.where(conventions="ours", test_noise="poisson"), "raw")) == shown
