"""The paper's two findings and thirteen claims, each beside the tests that decide it.

Never move a bound, or add or drop a test, to change an answer. Errors are arrays of
`(seeds, 1 + batches)`, with `k` last if they have it, so that every effect is paired.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.paper.table1 import PAPER
from icl_noise.report import intervals
from icl_noise.report.grid import MODEL, MissingResults, ResultGrid
from icl_noise.report.intervals import Interval, jackknife
from icl_noise.report.labels import format_name, label_predictor
from icl_noise.report.views import VALUES

SIZES = ("standard", "small", "tiny")
_ADDITIVE = ("gaussian", "uniform", "exponential", "poisson")
_BASELINES = ("least_squares", "knn", "averaging")
_CLOSE = (1 / 1.25, 1.25)
_CLEAR_GAIN = 0.9
_COSTLY = 0.05
_WINDOWS = 20


class HypothesisTest(NamedTuple):
    """One effect, and the range in which a claim needs it."""

    where: str
    """The part of the claim that it tests, in the words of an answer."""
    level: object
    """The value, such as a sigma, by which an answer may split that part."""
    what: str
    effect: Interval
    least: float = -math.inf
    most: float = math.inf

    @property
    def outcome(self) -> str:
        """Whether the whole interval is in range. A bound is outside it, so a tie is no win."""
        _, low, high = self.effect
        if self.least < low and high < self.most:
            return "true"
        return "false" if high <= self.least or low >= self.most else "open"


Tests = Iterator[HypothesisTest]


def _ratio(errors: Array, reference: Array) -> Interval:
    return intervals.ratio(np.log(errors / reference))


def _list_values_above(grid: ResultGrid, key: str, bound: float) -> list[float]:
    values = grid.settings[key] if key == "sigma_test" else grid.values(key)
    if not (above := [value for value in values if value > bound]):
        raise MissingResults(f"no job has a {key} above {bound:g}")
    return above


def _list_noisy_conditions(
    grid: ResultGrid, noises: Sequence[str] = _ADDITIVE
) -> Iterator[tuple[str, ResultGrid, float]]:
    for noise, sigma in product(noises, _list_values_above(grid, "sigma_test", 0)):
        yield f"{format_name(noise)} σ = {sigma:g}", grid.where(test_noise=noise), sigma


def _average_over(errors: Array, ks: Sequence[int]) -> Array:
    if not ks or ks[0] < 1 or ks[-1] >= errors.shape[-1]:
        raise MissingResults("it needs d of at least 4, and at least 2d demonstrations")
    return np.asarray(errors[..., ks].mean(axis=-1))


def _name_k_ranges(grid: ResultGrid) -> dict[str, Sequence[int]]:
    """Name the parts of a prompt. Within 2 of k = d, least squares has no reliable mean error."""
    d, last = grid.settings["task.dim"], grid.settings["eval.points"] - 1
    late = {f"at k = {k}": [k] for k in sorted({min(2 * d, last), last})}
    return {"below k = d": range(1, d - 2), "near k = d": range(d - 1, d + 2), **late}


def _divide_by_best_baseline(
    jobs: ResultGrid, sigma: float, ks: Sequence[int]
) -> tuple[str, Interval]:
    """Divide the model's error by that of the best of the paper's three baselines."""
    spikes = any(abs(k - jobs.settings["task.dim"]) <= 2 for k in ks)
    names = [name for name in _BASELINES if not (spikes and name == "least_squares")]
    rivals = {name: _average_over(jobs.errors(sigma, name), ks) for name in names}
    best = min(rivals, key=lambda name: rivals[name][0, 0])
    return f"model / {label_predictor(best)}", _ratio(
        _average_over(jobs.errors(sigma), ks), rivals[best]
    )


def _test_robustness(grid: ResultGrid) -> Tests:
    _, near, *late = _name_k_ranges(grid).items()
    for (where, ks), (condition, jobs, sigma) in product(
        [*late, near], _list_noisy_conditions(grid)
    ):
        error = jackknife(_average_over(jobs.errors(sigma), ks))
        yield HypothesisTest(where, sigma, f"{condition}: error {where}", error, most=0.5)


def _compute_log_gain(size: ResultGrid, sigma: float, k: int) -> Array:
    """Return log(the error when trained at the test's sigma / the error when trained clean)."""
    noisy, clean = (_average_over(size.where(sigma_train=s).errors(sigma), [k]) for s in (sigma, 0))
    return np.log(noisy / clean)


def _list_d_and_last_k(grid: ResultGrid) -> list[int]:
    return sorted({grid.settings["task.dim"], grid.settings["eval.points"] - 1})


def _test_noisy_training(grid: ResultGrid) -> Tests:
    for k, sigma in product(_list_d_and_last_k(grid), _list_values_above(grid, "sigma_train", 0)):
        what = f"σ = {sigma:g}, k = {k}: noisy-trained / clean-trained"
        gain = intervals.ratio(_compute_log_gain(grid, sigma, k))
        yield HypothesisTest(f"at k = {k}", sigma, what, gain, most=_CLEAR_GAIN)


def _test_tracking(grid: ResultGrid) -> Tests:
    d = grid.settings["task.dim"]
    parts = {"up to k = 3d/4": range(1, 3 * d // 4 + 1), "at k = d - 3": [d - 3]}
    for (where, ks), (condition, jobs, sigma) in product(
        parts.items(), _list_noisy_conditions(grid)
    ):
        model, solver = (
            _average_over(jobs.errors(sigma, name), ks) for name in (MODEL, "least_squares")
        )
        what = f"{condition}: model / least squares {where}"
        yield HypothesisTest(where, sigma, what, _ratio(model, solver), *_CLOSE)


def _test_no_spike(grid: ResultGrid) -> Tests:
    before, near, *_ = _name_k_ranges(grid).values()
    for condition, jobs, sigma in _list_noisy_conditions(grid):
        errors = jobs.errors(sigma)
        k = min(before, key=lambda k: errors[:, 0, k].mean(), default=0)
        what = f"{condition}: error near k = d / its lowest before, at k = {k}"
        yield HypothesisTest(
            "", sigma, what, _ratio(_average_over(errors, near), _average_over(errors, [k])), most=1
        )


def _test_fast_improvement(grid: ResultGrid) -> Tests:
    d = grid.settings["task.dim"]
    for condition, jobs, sigma in _list_noisy_conditions(grid):
        fall = _ratio(*(_average_over(jobs.errors(sigma), [k]) for k in (2 * d, d)))
        yield HypothesisTest("", sigma, f"{condition}: error at k = 2d / at k = d", fall, most=0.5)


def _test_beats_baselines(grid: ResultGrid) -> Tests:
    for (where, ks), (condition, jobs, sigma) in product(
        _name_k_ranges(grid).items(), _list_noisy_conditions(grid)
    ):
        what, effect = _divide_by_best_baseline(jobs, sigma, ks)
        yield HypothesisTest(where, sigma, f"{condition}: {what} {where}", effect, most=1)


def _test_multiplicative_noise(grid: ResultGrid) -> Tests:
    _, near, *_, last = _name_k_ranges(grid).items()
    panels = _list_noisy_conditions(grid, ["multiplicative"])
    for (where, ks), (condition, jobs, sigma) in product([near, last], panels):
        zero = _ratio(*(_average_over(jobs.errors(sigma, name), ks) for name in (MODEL, "zero")))
        best = _divide_by_best_baseline(jobs, sigma, ks)
        rivals = {"zero": ("model / zero", zero), "the baselines": best}
        for rival, (what, effect) in rivals.items():
            yield HypothesisTest(
                f"against {rival} {where}", sigma, f"{condition}: {what} {where}", effect, 1
            )


def _test_thresholds(grid: ResultGrid) -> Tests:
    for criterion in ("satisfactory", "beats_baselines", "comparable", "raw"):
        where = "by raw error, our guess," if criterion == "raw" else "by the paper's descriptions"
        conventions = "authors" if criterion == "raw" else "ours"
        for noise in (*_ADDITIVE, "multiplicative"):
            estimate = grid.where(conventions=conventions, test_noise=noise).threshold(criterion)
            # Beyond the searched range, all that is known is a bound.
            value, low, high = estimate.sigma
            ends = (value, min(low, estimate.high), max(high, estimate.low))
            what = f"{format_name(noise)}, {format_name(criterion)}: ours / the paper's"
            effect = Interval(*(sigma / PAPER[noise] for sigma in ends))
            yield HypothesisTest(where, format_name(noise), what, effect, *_CLOSE)


def _average_final_loss(jobs: ResultGrid, windows_back: int = 0) -> Array:
    """Average the loss over a twentieth of the steps: all of them, then all but each in turn."""
    steps = jobs.settings["train.steps"]
    if (width := steps // _WINDOWS) < 2:
        raise MissingResults(f"it needs a training of at least {2 * _WINDOWS} steps")
    end = steps - windows_back * width
    losses = np.array([jobs.history(job).error[end - width : end] for job in jobs.by_seed()], float)
    total = losses.sum(axis=1, keepdims=True)
    return np.hstack([total / width, (total - losses) / (width - 1)])


def _test_final_loss(grid: ResultGrid) -> Tests:
    clean = _average_final_loss(grid.where(sigma_train=0))
    for sigma in grid.values("sigma_train"):
        final = _average_final_loss(jobs := grid.where(sigma_train=sigma))
        what = f"σ = {sigma:g}: final loss"
        if 0 < sigma < 0.6:
            close = _ratio(final, clean)
            yield HypothesisTest(
                "that the loss is close", sigma, f"{what} / clean", close, 1 / 1.1, 1.1
            )
        fall = _ratio(final, _average_final_loss(jobs, windows_back=1))
        yield HypothesisTest(
            "that the loss converges", sigma, f"{what} / that before", fall, 1 / 1.05, 1.05
        )
        yield HypothesisTest("that the loss converges", sigma, what, jackknife(final), most=0.5)


def _test_gain_by_size(grid: ResultGrid) -> Tests:
    sigmas = _list_values_above(grid.where(model="tiny"), "sigma_train", 0.5)
    for k in _list_d_and_last_k(grid):
        gains = {}
        for size in SIZES:
            gains[size] = np.mean(
                [_compute_log_gain(grid.where(model=size), s, k) for s in sigmas], axis=0
            )
        what = f"k = {k}: standard's noisy-trained / clean-trained"
        gain = intervals.ratio(gains["standard"])
        yield HypothesisTest("that standard wins clearly", k, what, gain, most=_CLEAR_GAIN)
        for size in ("small", "tiny"):
            gap = intervals.ratio(gains["standard"] - gains[size])
            yield HypothesisTest(
                f"that {size} gains less", k, f"{what}, over {size}'s", gap, most=1
            )


def _compute_clean_cost(size: ResultGrid, sigma: float, k: int) -> Array:
    """Return the error on clean prompts that training at this sigma adds."""
    noisy, clean = (_average_over(size.where(sigma_train=s).errors(0), [k]) for s in (sigma, 0))
    return noisy - clean


def _test_cost_by_size(grid: ResultGrid) -> Tests:
    sigma = _list_values_above(grid, "sigma_train", 0)[-1]
    for size in SIZES:
        cost = _compute_clean_cost(grid.where(model=size), sigma, grid.settings["eval.points"] - 1)
        what = f"{size}, last k: error added by training at σ = {sigma:g}"
        bounds = (_COSTLY, math.inf) if size == "tiny" else (-math.inf, _COSTLY)
        yield HypothesisTest("", size, what, jackknife(cost), *bounds)


def _test_outliers(grid: ResultGrid) -> Tests:
    _, _, *late = _name_k_ranges(grid).items()
    sizes, counts = _list_values_above(grid, "sigma_test", 0), grid.values("test_noise.count")
    for (where, ks), size, count in product(late, sizes, counts):
        what, effect = _divide_by_best_baseline(grid.where(**{"test_noise.count": count}), size, ks)
        yield HypothesisTest(
            where, size, f"{count} of size {size:g}: {what} {where}", effect, most=1
        )


def _test_polynomials(grid: ResultGrid) -> Tests:
    """Test the geometric mean of ratios of medians, over k and the sigmas."""
    rows = grid.rows[(grid.rows.sigma_test > 0) & (grid.rows.k > 0)]
    for degree in (2, 3, 4, 5):
        at_degree = rows[rows["task.degree"] == degree]
        at_degree = at_degree[at_degree.k > 0.75 * at_degree.k.max()] if degree == 4 else at_degree
        effects, alike, ends = {}, ["job", "cell_id", "k"], ["median_low", "median", "median_high"]
        for name in ("least_squares", "knn"):
            baseline = (
                at_degree[at_degree.predictor == name]
                .set_index(alike)[ends]
                .add_prefix("reference_")
            )
            if (pairs := at_degree[at_degree.is_model].join(baseline, on=alike, how="inner")).empty:
                raise MissingResults(
                    f"the baseline {name} was not run at degree {degree} under noise"
                )
            logs = intervals.compare_medians(pairs).groupby("seed")[VALUES]
            pooled = intervals.average_seeds(logs.mean().assign(all=0), ["all"])
            effects[name] = Interval(*np.exp(pooled.drop(columns="all").iloc[0]))
        best = max(effects, key=lambda name: effects[name].value)
        what = f"degree {degree}: median error, model / {label_predictor(best)}"
        bounds = (1, math.inf) if degree == 5 else (-math.inf, 1)
        yield HypothesisTest("", degree, what, effects[best], *bounds)


def _test_dimensions(grid: ResultGrid) -> Tests:
    """Test the order of the dimensions, with errors averaged over `sigma_test`."""
    if len(grid.values("eval.points")) > 1:
        raise MissingResults("it needs one prompt length for every d")
    for sigma in grid.values("sigma_train"):
        lines = (grid.where(sigma_train=sigma, **{"task.dim": dim}) for dim in (3, 5, 10))
        curves = [np.mean([g.errors(s) for s in g.settings["sigma_test"]], axis=0) for g in lines]
        for level, ks in (("over all k", slice(None)), ("at the last k", slice(-1, None))):
            three, five, ten = (curve[..., ks].mean(axis=-1) for curve in curves)
            what = f"trained at σ = {sigma:g}, {level}"
            for part, which, effect in (
                ("that 10 is the worst", "10 / 5", _ratio(ten, five)),
                ("that 10 is the worst", "10 / 3", _ratio(ten, three)),
                ("that 5 is worse than 3", "5 / 3", _ratio(five, three)),
            ):
                yield HypothesisTest(part, level, f"{what}: d = {which}", effect, 1)
            if sigma == 0:
                with np.errstate(divide="ignore", invalid="ignore"):  # NaN leaves it open
                    share = jackknife((five - three) / (ten - three))
                what += ": the step from d = 3 to 5 / from 3 to 10"
                yield HypothesisTest("that 3 and 5 are close", level, what, share, most=1 / 3)


def _test_dimensions_when_noisy(grid: ResultGrid) -> Tests:
    for sigma in _list_values_above(grid, "sigma_train", 0):
        yield from _test_dimensions(grid.where(sigma_train=sigma))


class Claim(NamedTuple):
    name: str
    statement: str
    experiments: Mapping[str, str]
    """Each one that it is tested on, with the words that tell its answer from the others'."""
    tests: Callable[[ResultGrid], Tests]
    levels: str = "for σ = {}"
    setting: Mapping[str, object] = {"task": "linear", "sigma_train": 0}
    """Of the jobs that it is about. A sweep's other jobs are ignored."""
    caveat: str = ""


GAUSSIAN = {"task": "linear", "noise": "gaussian", "test_noise": "gaussian"}
_BY_SIZE = {"fig3_d5": "At the authors' d = 5", "fig3": "In Figure 3"}
_UNMATCHED = "The sizes differ in their error on clean prompts. Test 3 matches that error."
_OPTIMAL_TOO = "The optimal error also rises with d, so this need not be a limit of the model."
_OUR_VALUES = "Salt and pepper decides nothing, since the paper does not give its values."

PAPERS_CLAIMS = (
    Claim(
        "1",
        "A transformer that is trained on clean labels is robust to noisy demonstrations.",
        {"fig4": ""},
        _test_robustness,
        caveat="Robust means an error of at most 0.5, the paper's bar, under four additive noises.",
    ),
    Claim(
        "2",
        "Training on noisy labels makes it more robust.",
        {"fig3_finetuned": ""},
        _test_noisy_training,
        setting=GAUSSIAN,
        caveat="More robust means a tenth less error at the training's σ.",
    ),
    Claim("a", "For k < d the model tracks least squares.", {"fig1": ""}, _test_tracking),
    Claim(
        "b",
        "Near k = d, where least squares spikes, it keeps improving.",
        {"fig1": ""},
        _test_no_spike,
    ),
    Claim("c", "Past d it improves fast.", {"fig1": ""}, _test_fast_improvement),
    Claim(
        "d",
        "It beats the baselines under the four additive noises.",
        {"fig4": ""},
        _test_beats_baselines,
    ),
    Claim(
        "e",
        "Under multiplicative and salt-and-pepper noise it is worse than the baselines and zero.",
        {"fig4": ""},
        _test_multiplicative_noise,
        caveat="Multiplicative noise has d times the variance of Gaussian noise of the same σ, so "
        f"this does not show that its kind does more harm. {_OUR_VALUES}",
    ),
    Claim(
        "f",
        "The thresholds are those of Table 1.",
        {"table1": ""},
        _test_thresholds,
        "for {} noise",
        caveat=f"Neither the paper nor its code says how a threshold is found. {_OUR_VALUES}",
    ),
    Claim(
        "g",
        "Below training σ 0.6 the final loss is close to clean training's, and all converge.",
        {"fig2": ""},
        _test_final_loss,
        setting=GAUSSIAN,
        caveat="At d = 5 the optimal predictor also fails our bound for close, at σ = 0.4.",
    ),
    Claim(
        "h",
        "Above test σ 0.5 noisy training wins clearly, less so for smaller models.",
        _BY_SIZE,
        _test_gain_by_size,
        "at k = {}",
        GAUSSIAN,
        _UNMATCHED,
    ),
    Claim(
        "i",
        "On clean prompts, large training noise costs standard and small little, and tiny much.",
        _BY_SIZE,
        _test_cost_by_size,
        "of {}",
        GAUSSIAN,
        _UNMATCHED,
    ),
    Claim(
        "j",
        "With outliers the model beats the baselines, more so as they grow.",
        {"fig5": "As the text places them", "fig5_authors": "As the authors' code does"},
        _test_outliers,
        "for size {}",
    ),
    Claim(
        "k",
        "The model wins at degrees 2 and 3, wins late at 4, and loses at 5.",
        {"fig6": "With one input", "fig6_wide": "With several"},
        _test_polynomials,
        "at degree {}",
        GAUSSIAN | {"task": "polynomial"},
        "The paper gives no number of inputs. These are medians, and means may rank otherwise. "
        "Scaling by E[f(x)²] makes a high degree look easy, so compare within a degree.",
    ),
    Claim(
        "l",
        "Larger d is worse: 3 and 5 are close, and 10 is much worse.",
        {"fig7": ""},
        _test_dimensions,
        "{}",
        GAUSSIAN | {"sigma_train": 0},
        _OPTIMAL_TOO,
    ),
    Claim(
        "m",
        "The same order holds with noisy training.",
        {"fig8": ""},
        _test_dimensions_when_noisy,
        "{}",
        GAUSSIAN,
        _OPTIMAL_TOO,
    ),
)
