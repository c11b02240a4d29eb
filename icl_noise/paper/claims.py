"""The paper's two findings and thirteen claims, each beside the readings that test it.

Never move a bound, or add or drop a reading, to change an answer. Errors are arrays of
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
from icl_noise.report.grid import MODEL, Absent, Grid
from icl_noise.report.intervals import Interval, jackknife
from icl_noise.report.labels import name_in_words, predictor_label
from icl_noise.report.views import VALUES

SIZES = ("standard", "small", "tiny")
_ADDITIVE = ("gaussian", "uniform", "exponential", "poisson")
_BASELINES = ("least_squares", "knn", "averaging")
_CLOSE = (1 / 1.25, 1.25)
_CLEAR_GAIN = 0.9
_COSTLY = 0.05
_WINDOWS = 20


class Reading(NamedTuple):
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
        """A bound is outside the range, so a tie is no win."""
        _, low, high = self.effect
        if self.least < low and high < self.most:
            return "true"
        return "false" if high <= self.least or low >= self.most else "open"


Readings = Iterator[Reading]


def _ratio(errors: Array, reference: Array) -> Interval:
    return intervals.ratio(np.log(errors / reference))


def _above(grid: Grid, key: str, bound: float) -> list[float]:
    values = grid.settings[key] if key == "sigma_test" else grid.values(key)
    if not (found := [value for value in values if value > bound]):
        raise Absent(f"no job has a {key} above {bound:g}")
    return found


def _panels(grid: Grid, noises: Sequence[str] = _ADDITIVE) -> Iterator[tuple[str, Grid, float]]:
    for noise, sigma in product(noises, _above(grid, "sigma_test", 0)):
        yield f"{name_in_words(noise)} σ = {sigma:g}", grid.where(test_noise=noise), sigma


def _over(errors: Array, ks: Sequence[int]) -> Array:
    if not ks or ks[0] < 1 or ks[-1] >= errors.shape[-1]:
        raise Absent("it needs d of at least 3, and at least 2d demonstrations")
    return np.asarray(errors[..., ks].mean(axis=-1))


def _stretches(grid: Grid) -> dict[str, Sequence[int]]:
    """The parts of a prompt. Near k = d, least squares has no finite mean error."""
    d, last = grid.settings["task.dim"], grid.settings["eval.points"] - 1
    late = {f"at k = {k}": [k] for k in sorted({min(2 * d, last), last})}
    return {"below k = d": range(1, d - 1), "near k = d": range(d - 1, d + 2), **late}


def _against_the_best(line: Grid, sigma: float, ks: Sequence[int]) -> tuple[str, Interval]:
    """The model's error over that of the best of the paper's three baselines."""
    spikes = any(abs(k - line.settings["task.dim"]) <= 1 for k in ks)
    names = [name for name in _BASELINES if not (spikes and name == "least_squares")]
    rivals = {name: _over(line.errors(sigma, name), ks) for name in names}
    best = min(rivals, key=lambda name: rivals[name][0, 0])
    return f"model / {predictor_label(best)}", _ratio(_over(line.errors(sigma), ks), rivals[best])


def _satisfactory(grid: Grid) -> Readings:
    _, near, *late = _stretches(grid).items()
    for (where, ks), (panel, line, sigma) in product([*late, near], _panels(grid)):
        error = jackknife(_over(line.errors(sigma), ks))
        yield Reading(where, sigma, f"{panel}: error {where}", error, most=0.5)


def _gain(size: Grid, sigma: float, k: int) -> Array:
    """The logarithm of the error when trained at the test's sigma, over that when trained clean."""
    noisy, clean = (_over(size.where(sigma_train=s).errors(sigma), [k]) for s in (sigma, 0))
    return np.log(noisy / clean)


def _at_d_and_last(grid: Grid) -> list[int]:
    return sorted({grid.settings["task.dim"], grid.settings["eval.points"] - 1})


def _more_robust(grid: Grid) -> Readings:
    for k, sigma in product(_at_d_and_last(grid), _above(grid, "sigma_train", 0)):
        what = f"σ = {sigma:g}, k = {k}: noisy-trained / clean-trained"
        gain = intervals.ratio(_gain(grid, sigma, k))
        yield Reading(f"at k = {k}", sigma, what, gain, most=_CLEAR_GAIN)


def _tracks(grid: Grid) -> Readings:
    d = grid.settings["task.dim"]
    parts = {"up to k = 3d/4": range(1, 3 * d // 4 + 1), "at k = d - 2": [d - 2]}
    for (where, ks), (panel, line, sigma) in product(parts.items(), _panels(grid)):
        model, solver = (_over(line.errors(sigma, name), ks) for name in (MODEL, "least_squares"))
        what = f"{panel}: model / least squares {where}"
        yield Reading(where, sigma, what, _ratio(model, solver), *_CLOSE)


def _keeps_improving(grid: Grid) -> Readings:
    before, near, *_ = _stretches(grid).values()
    for panel, line, sigma in _panels(grid):
        errors = line.errors(sigma)
        k = min(before, key=lambda k: errors[:, 0, k].mean(), default=0)
        what = f"{panel}: error near k = d / its lowest before, at k = {k}"
        yield Reading("", sigma, what, _ratio(_over(errors, near), _over(errors, [k])), most=1)


def _improves_fast(grid: Grid) -> Readings:
    d = grid.settings["task.dim"]
    for panel, line, sigma in _panels(grid):
        fall = _ratio(*(_over(line.errors(sigma), [k]) for k in (2 * d, d)))
        yield Reading("", sigma, f"{panel}: error at k = 2d / at k = d", fall, most=0.5)


def _beats(grid: Grid) -> Readings:
    for (where, ks), (panel, line, sigma) in product(_stretches(grid).items(), _panels(grid)):
        what, effect = _against_the_best(line, sigma, ks)
        yield Reading(where, sigma, f"{panel}: {what} {where}", effect, most=1)


def _loses(grid: Grid) -> Readings:
    _, near, *_, last = _stretches(grid).items()
    panels = _panels(grid, ["multiplicative"])
    for (where, ks), (panel, line, sigma) in product([near, last], panels):
        zero = _ratio(*(_over(line.errors(sigma, name), ks) for name in (MODEL, "zero")))
        best = _against_the_best(line, sigma, ks)
        for rival, (what, effect) in {
            "zero": ("model / zero", zero),
            "the baselines": best,
        }.items():
            yield Reading(f"against {rival} {where}", sigma, f"{panel}: {what} {where}", effect, 1)


def _thresholds(grid: Grid) -> Readings:
    for criterion in ("satisfactory", "beats_baselines", "comparable", "raw"):
        where = "by raw error, our guess," if criterion == "raw" else "by the paper's descriptions"
        conventions = "authors" if criterion == "raw" else "ours"
        for noise in (*_ADDITIVE, "multiplicative"):
            found = grid.where(conventions=conventions, test_noise=noise).threshold(criterion)
            # Beyond the searched range, all that is known is a bound.
            value, low, high = found.sigma
            ends = (value, min(low, found.high), max(high, found.low))
            what = f"{name_in_words(noise)}, {name_in_words(criterion)}: ours / the paper's"
            effect = Interval(*(sigma / PAPER[noise] for sigma in ends))
            yield Reading(where, name_in_words(noise), what, effect, *_CLOSE)


def _final_loss(line: Grid, windows_back: int = 0) -> Array:
    """The mean loss in a twentieth of the steps: of all of them, and then without each in turn."""
    steps = line.settings["train.steps"]
    if (width := steps // _WINDOWS) < 2:
        raise Absent(f"it needs a training of at least {2 * _WINDOWS} steps")
    end = steps - windows_back * width
    losses = np.array([line.history(job).error[end - width : end] for job in line.by_seed()], float)
    total = losses.sum(axis=1, keepdims=True)
    return np.hstack([total / width, (total - losses) / (width - 1)])


def _converges(grid: Grid) -> Readings:
    clean = _final_loss(grid.where(sigma_train=0))
    for sigma in grid.values("sigma_train"):
        final = _final_loss(line := grid.where(sigma_train=sigma))
        what = f"σ = {sigma:g}: final loss"
        if 0 < sigma < 0.6:
            close = _ratio(final, clean)
            yield Reading("that the loss is close", sigma, f"{what} / clean", close, 1 / 1.1, 1.1)
        fall = _ratio(final, _final_loss(line, windows_back=1))
        yield Reading(
            "that the loss levels off", sigma, f"{what} / that before", fall, 1 / 1.05, 1.05
        )
        yield Reading("that the loss levels off", sigma, what, jackknife(final), most=0.5)


def _wins_clearly(grid: Grid) -> Readings:
    for k in _at_d_and_last(grid):
        sigmas, gains = _above(grid, "sigma_train", 0.5), {}
        for size in SIZES:
            gains[size] = np.mean([_gain(grid.where(model=size), s, k) for s in sigmas], axis=0)
        what = f"k = {k}: standard's noisy-trained / clean-trained"
        gain = intervals.ratio(gains["standard"])
        yield Reading("that standard wins clearly", k, what, gain, most=_CLEAR_GAIN)
        for size in ("small", "tiny"):
            gap = intervals.ratio(gains["standard"] - gains[size])
            yield Reading(f"that {size} gains less", k, f"{what}, over {size}'s", gap, most=1)


def _cost(size: Grid, sigma: float, k: int) -> Array:
    """The error on clean prompts when trained at this sigma, less that when trained clean."""
    noisy, clean = (_over(size.where(sigma_train=s).errors(0), [k]) for s in (sigma, 0))
    return noisy - clean


def _costs(grid: Grid) -> Readings:
    sigma = _above(grid, "sigma_train", 0)[-1]
    for size in SIZES:
        cost = _cost(grid.where(model=size), sigma, grid.settings["eval.points"] - 1)
        what = f"{size}, last k: error added by training at σ = {sigma:g}"
        bounds = (_COSTLY, math.inf) if size == "tiny" else (-math.inf, _COSTLY)
        yield Reading("", size, what, jackknife(cost), *bounds)


def _larger_is_better(grid: Grid) -> Readings:
    sigma = _above(grid, "sigma_train", 0)[-1]
    standard, tiny = grid.where(model="standard"), grid.where(model="tiny")
    for k in _at_d_and_last(grid):
        what = f"σ = {sigma:g}, k = {k}: standard's"
        gap = intervals.ratio(_gain(standard, sigma, k) - _gain(tiny, sigma, k))
        gain = f"{what} noisy-trained / clean-trained, over tiny's"
        yield Reading("that they gain more", k, gain, gap, most=1)
        more = jackknife(_cost(standard, sigma, k) - _cost(tiny, sigma, k))
        cost = f"{what} added error on clean prompts, less tiny's"
        yield Reading("that they pay less", k, cost, more, most=0)


def _outliers(grid: Grid) -> Readings:
    _, _, *late = _stretches(grid).items()
    sizes, counts = _above(grid, "sigma_test", 0), grid.values("test_noise.count")
    for (where, ks), size, count in product(late, sizes, counts):
        what, effect = _against_the_best(grid.where(**{"test_noise.count": count}), size, ks)
        yield Reading(where, size, f"{count} of size {size:g}: {what} {where}", effect, most=1)


def _polynomials(grid: Grid) -> Readings:
    """The geometric mean of ratios of medians, over k and the sigmas."""
    rows = grid.rows[(grid.rows.sigma_test > 0) & (grid.rows.k > 0)]
    for degree in (2, 3, 4, 5):
        own = rows[rows["task.degree"] == degree]
        own = own[own.k > 0.75 * own.k.max()] if degree == 4 else own
        effects, alike, ends = {}, ["job", "cell_id", "k"], ["median_low", "median", "median_high"]
        for name in ("least_squares", "knn"):
            theirs = own[own.predictor == name].set_index(alike)[ends].add_prefix("reference_")
            if (pairs := own[own.is_model].join(theirs, on=alike, how="inner")).empty:
                raise Absent(f"the baseline {name} was not run at degree {degree} under noise")
            logs = intervals.log_ratio_of_medians(pairs).groupby("seed")[VALUES]
            pooled = intervals.over_seeds(logs.mean().assign(all=0), ["all"])
            effects[name] = Interval(*np.exp(pooled.drop(columns="all").iloc[0]))
        best = max(effects, key=lambda name: effects[name].value)
        what = f"degree {degree}: median error, model / {predictor_label(best)}"
        bounds = (1, math.inf) if degree == 5 else (-math.inf, 1)
        yield Reading("", degree, what, effects[best], *bounds)


def _dimensions(grid: Grid) -> Readings:
    """Errors are averaged over `sigma_test`."""
    if len(grid.values("eval.points")) > 1:
        raise Absent("it needs one prompt length for every d")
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
                yield Reading(part, level, f"{what}: d = {which}", effect, 1)
            if sigma == 0:
                with np.errstate(divide="ignore", invalid="ignore"):  # NaN leaves it open
                    share = jackknife((five - three) / (ten - three))
                what += ": the step from d = 3 to 5 / from 3 to 10"
                yield Reading("that 3 and 5 are close", level, what, share, most=1 / 3)


def _dimensions_after_noisy_training(grid: Grid) -> Readings:
    for sigma in _above(grid, "sigma_train", 0):
        yield from _dimensions(grid.where(sigma_train=sigma))


class Claim(NamedTuple):
    name: str
    says: str
    experiments: Mapping[str, str]
    """Each one that it is tested on, with the words that tell its answer from the others'."""
    readings: Callable[[Grid], Readings]
    levels: str = "for σ = {}"
    setting: Mapping[str, object] = {"task": "linear", "sigma_train": 0}
    """Of the jobs that it is about. A sweep's other jobs are ignored."""
    caveat: str = ""


_GAUSSIAN = {"task": "linear", "noise": "gaussian", "test_noise": "gaussian"}
_BY_SIZE = {"fig3_d5": "At the authors' d = 5", "fig3": "In Figure 3"}
_OUR_VALUES = "Salt and pepper decides nothing, since the paper does not give its values."

QUESTIONS = (
    Claim(
        "1",
        "A transformer that is trained on clean labels is robust to noisy demonstrations.",
        {"fig4": ""},
        _satisfactory,
        caveat="Robust means an error of at most 0.5, the paper's bar, under four additive noises.",
    ),
    Claim(
        "2",
        "Training on noisy labels makes it more robust.",
        {"fig3_finetuned": ""},
        _more_robust,
        setting=_GAUSSIAN,
        caveat="More robust means a tenth less error at the training's σ.",
    ),
    Claim(
        "2b",
        "Larger models gain more from that, and pay less on clean prompts.",
        _BY_SIZE,
        _larger_is_better,
        "at k = {}",
        _GAUSSIAN,
        "This compares standard with tiny after equal steps; longer training may narrow the gap.",
    ),
)
CLAIMS = (
    Claim("a", "For k < d the model tracks least squares.", {"fig1": ""}, _tracks),
    Claim(
        "b",
        "Near k = d, where least squares spikes, it keeps improving.",
        {"fig1": ""},
        _keeps_improving,
    ),
    Claim("c", "Past d it improves fast.", {"fig1": ""}, _improves_fast),
    Claim("d", "It beats the baselines under the four additive noises.", {"fig4": ""}, _beats),
    Claim(
        "e",
        "Under multiplicative and salt-and-pepper noise it is worse than the baselines and zero.",
        {"fig4": ""},
        _loses,
        caveat=_OUR_VALUES,
    ),
    Claim(
        "f",
        "The thresholds are those of Table 1.",
        {"table1": ""},
        _thresholds,
        "for {} noise",
        caveat=f"Neither the paper nor its code says how a threshold is found. {_OUR_VALUES}",
    ),
    Claim(
        "g",
        "Below training σ 0.6 the final loss is close to clean training's, and all converge.",
        {"fig2": ""},
        _converges,
        setting=_GAUSSIAN,
    ),
    Claim(
        "h",
        "Above test σ 0.5 noisy training wins clearly, less so for smaller models.",
        _BY_SIZE,
        _wins_clearly,
        "at k = {}",
        _GAUSSIAN,
    ),
    Claim(
        "i",
        "On clean prompts, large training noise costs standard and small little, and tiny much.",
        _BY_SIZE,
        _costs,
        "of {}",
        _GAUSSIAN,
    ),
    Claim(
        "j",
        "With outliers the model beats the baselines, more so as they grow.",
        {"fig5": "As the text places them", "fig5_authors": "As the authors' code does"},
        _outliers,
        "for size {}",
    ),
    Claim(
        "k",
        "The model wins at degrees 2 and 3, wins late at 4, and loses at 5.",
        {"fig6": "With one input", "fig6_wide": "With several"},
        _polynomials,
        "at degree {}",
        _GAUSSIAN | {"task": "polynomial"},
        "The paper gives no number of inputs. These are medians, and means may rank otherwise.",
    ),
    Claim(
        "l",
        "Larger d is worse: 3 and 5 are close, and 10 is much worse.",
        {"fig7": ""},
        _dimensions,
        "{}",
        _GAUSSIAN | {"sigma_train": 0},
    ),
    Claim(
        "m",
        "The same order holds with noisy training.",
        {"fig8": ""},
        _dimensions_after_noisy_training,
        "{}",
        _GAUSSIAN,
    ),
)
