"""Each claim in words, beside its test in words and in code.

The bounds were chosen before any result was seen. Never move one to change a verdict.
"""

from collections.abc import Callable
from dataclasses import replace

from icl_noise.report.claims import inference, training
from icl_noise.report.claims.measures import BASELINES, worst_clean_error
from icl_noise.report.claims.verdicts import WEAK, Check, Claim
from icl_noise.report.grid import Grid
from icl_noise.specs.settings import Settings

RULES = (
    "A claim is a set of checks, each an effect with a 90% interval and a range that it must lie "
    "in. A check holds if the whole interval is inside the range and fails if it is wholly "
    "outside. A claim holds if all its checks do, fails if any does, and is otherwise "
    "inconclusive. Intervals cover prompts and seeds, and effects are paired in both. "
    "A curve's height is its geometric mean over k, leaving out k = 0 and k within 1 of the number "
    "of unknowns, where least squares has no finite mean. "
    f"A model with an error above {WEAK} at the last k of clean prompts is too weak for any "
    "verdict, and a loss to a baseline counts only if the model, given clean labels, would have "
    "beaten that baseline's noisy curve. A verdict is about the models that were run."
)

_CLEAN = {"task": "linear", "sigma_train": 0}
_GAUSSIAN = {"task": "linear", "noise": "gaussian", "test_noise": "gaussian"}
_FOUR = "For each additive noise, pooled over sigma_test above 0:"


def _claim(
    name: str,
    experiment: str,
    says: str,
    test: str,
    checks: Callable[[Grid], list[Check]],
    setting: Settings = _CLEAN,
) -> Claim:
    def one_reading(grid: Grid) -> list[list[Check]]:
        return [checks(grid)]

    return Claim(name, experiment, says, test, one_reading, worst_clean_error, setting)


def _on_polynomials(
    name: str, says: str, test: str, checks: Callable[[Grid], list[Check]]
) -> Claim:
    claim = _claim(name, "fig6", says, test, checks, {**_GAUSSIAN, "task": "polynomial"})
    return replace(claim, clean_error=training.easiest_polynomial_error)


PAPER_CLAIMS = (
    _claim(
        "a",
        "fig1",
        "For k < d the model tracks least squares.",
        f"{_FOUR} the model's mean error over k from 1 to 3d/4 is within a factor 1.25 of "
        "least squares'.",
        inference.tracks,
    ),
    _claim(
        "b",
        "fig1",
        "Near k = d least squares spikes and the model does not.",
        f"{_FOUR} the mean error for k within 1 of d is at least twice that at d/2 for least "
        "squares, and no more than that at d/2 for the model.",
        inference.no_spike,
    ),
    _claim(
        "c",
        "fig1",
        "Past d the model improves fast.",
        f"{_FOUR} the model's error at k = 2d is at most half that at k = d.",
        inference.improves,
    ),
    _claim(
        "d",
        "fig4",
        "The model beats the baselines under the four additive noises.",
        "In each panel the model's curve is lower than those of least squares, 3-NN, averaging "
        "and zero.",
        inference.beats,
    ),
    _claim(
        "e",
        "fig4",
        "Under multiplicative and salt-and-pepper noise it is worse than the baselines and zero.",
        "In each panel the model's curve is higher than those of least squares, 3-NN and "
        "averaging, and "
        "higher than zero's.",
        inference.loses,
    ),
    Claim(
        "f",
        "table1",
        "The thresholds are those of Table 1.",
        "Under one of the paper's three descriptions of a threshold, the thresholds of all six "
        "noises are within a factor 1.25 of the paper's values.",
        inference.table,
        worst_clean_error,
        {**_CLEAN, "conventions": "ours"},
    ),
    _claim(
        "g",
        "fig2",
        "Below sigma_train 0.6 the final loss is close to clean training's, and all converge.",
        "The loss over the last twentieth of the steps is within a factor 1.1 of clean training's "
        "below 0.6. At every sigma_train it is within a factor 1.05 of the twentieth before, and "
        "at most half that of predicting zero.",
        training.converges,
        _GAUSSIAN,
    ),
    _claim(
        "h",
        "fig3",
        "Above sigma_test 0.5 noisy training wins clearly, less so for smaller models.",
        "At the last k, pooled over those sigmas: standard trained at the test's sigma has at most "
        "0.9 of the clean-trained error, and that ratio is lower than small's and tiny's. Sizes "
        "are compared only where standard is better on clean prompts.",
        training.noisy_training_wins,
        _GAUSSIAN,
    ),
    _claim(
        "i",
        "fig3",
        "At sigma_test 0 noisy training costs standard and small little, and tiny much.",
        "At the last k, averaged over sigma_train above 0: noisy training adds at most 0.05 "
        "to the error of "
        "standard and small, and at least 0.05 to tiny's.",
        training.noisy_training_costs,
        _GAUSSIAN,
    ),
    _claim(
        "j",
        "fig5",
        "With outliers the model beats the baselines, more so as they grow.",
        "In each panel the model's curve is lower than those of all four baselines. Its ratio to "
        "the best baseline "
        "falls from the fewest outliers to the most, and from the smallest to the largest.",
        inference.outliers,
    ),
    _on_polynomials(
        "k",
        "The model wins at degrees 2 and 3, wins late at 4, and loses at 5.",
        "Pooled over sigma_train and over sigma_test above 0: the model's curve is lower "
        "than those of "
        "least squares and 3-NN at degrees 2 and 3, and over the last quarter of k at 4. At 5 it "
        "is higher than one of them. Whether the model is too weak is judged at degree 2.",
        training.polynomials,
    ),
    _claim(
        "l",
        "fig7",
        "Larger d is worse: 3 and 5 are close, 10 is much worse.",
        "The error averaged over k and sigma_test rises from d = 3 to 5 to 10, and the first step "
        "is at most a third of the whole rise.",
        training.dimensions,
        {**_GAUSSIAN, "sigma_train": 0},
    ),
    _claim(
        "m",
        "fig8",
        "The same order holds with noisy training.",
        "At each sigma_train above 0, the error averaged over k and sigma_test rises from d = 3 "
        "to 5 to 10.",
        training.dimensions_after_noisy_training,
        _GAUSSIAN,
    ),
)

_RAW = "Raw error against the noisy label, with the authors' conventions, gives"
_AUTHORS = {**_CLEAN, "conventions": "authors"}
FURTHER_CLAIMS = (
    _claim(
        "d+ridge",
        "fig4",
        "The model still beats the baselines under additive noise once ridge is among them.",
        "The test of (d), with ridge among the baselines. Under Gaussian noise ridge is the best "
        "possible predictor, so there a loss is never put down to a weak model.",
        lambda grid: inference.beats(grid, (*BASELINES, "ridge")),
    ),
    _claim(
        "j+ridge",
        "fig5",
        "It still beats them with outliers once ridge is among them.",
        "The first test of (j), with ridge among the baselines.",
        lambda grid: inference.beats_with_outliers(grid, (*BASELINES, "ridge")),
    ),
    _on_polynomials(
        "k+ridge",
        "It still wins on polynomials once ridge is among them.",
        "The test of (k) up to degree 4, with ridge among the baselines.",
        lambda grid: training.wins_on_polynomials(grid, (*training.ON_FEATURES, "ridge")),
    ),
    _claim(
        "f-raw3",
        "table1",
        f"{_RAW} Table 1's Gaussian, exponential and Poisson thresholds.",
        "Those three are within a factor 1.25 of the paper's. The model's own raw error on clean "
        "prompts must be at most 0.1.",
        lambda grid: inference.table_by_raw_error(grid, ("gaussian", "exponential", "poisson")),
        _AUTHORS,
    ),
    _claim(
        "f-raw6",
        "table1",
        f"{_RAW} all of Table 1.",
        "The test of (f-raw3), for all six noises.",
        inference.table_by_raw_error,
        _AUTHORS,
    ),
)

CLAIMS = (*PAPER_CLAIMS, *FURTHER_CLAIMS)
