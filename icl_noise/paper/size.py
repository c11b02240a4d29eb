"""Whether a model's size, or how well it has learned the clean task, decides its robustness.

The bounds of these tests were fixed before the models of `experiment=size_and_length` were trained.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from icl_noise.data.streams import Array
from icl_noise.paper.claims import GAUSSIAN, SIZES, Claim, HypothesisTest, Tests
from icl_noise.report import intervals, labels, style
from icl_noise.report.grid import MissingResults, ResultGrid
from icl_noise.report.sweeps import FigureWriter, PageItem

_NO_EFFECT = (1 / 1.1, 1.1)
_MATCHED_POINTS = 16
_PENALTIES = np.geomspace(1e-3, 30, 80)
_CAPTION = (
    "Each mark is one model, and a larger mark trained for longer. Filled marks trained on clean "
    "labels, and solid lines join their means over seeds. Hollow marks trained at σ = 1. The "
    "dotted curve is ridge, whose penalty rises from left to right."
)


class LogErrors(NamedTuple):
    """The logarithms of errors at one k, each of shape `(seeds, 1 + batches, lengths)`."""

    clean: Array
    """Of the clean-trained models, on clean prompts."""
    noisy: Array
    """Of the same models, under sigma 1."""
    gain: Array
    """`noisy`, over the error under sigma 1 of the models that trained at sigma 1."""


def read_log_errors(grid: ResultGrid, size: str, k: int) -> LogErrors:
    def read(sigma_train: float, sigma_test: float) -> Array:
        jobs = grid.where(model=size, sigma_train=sigma_train)
        lengths = (jobs.where(**{"train.steps": steps}) for steps in jobs.values("train.steps"))
        return np.log(np.stack([one.errors(sigma_test)[..., k] for one in lengths], axis=-1))

    return LogErrors(read(0, 0), read(0, 1), read(0, 1) - read(1, 1))


def compare_at_matched_error(x: Array, y: Array, other_x: Array, other_y: Array) -> float:
    """Return the mean of `y - other_y` over the range of x that both curves cover."""
    low, high = max(x.min(), other_x.min()), min(x.max(), other_x.max())
    if low >= high:
        raise MissingResults("two sizes have no clean error in common")
    matched = np.linspace(low, high, _MATCHED_POINTS)
    first = np.interp(matched, np.sort(x), y[x.argsort()])
    second = np.interp(matched, np.sort(other_x), other_y[other_x.argsort()])
    return float(np.mean(first - second))


def _fit_line(grid: ResultGrid, k: int) -> tuple[Array, Array]:
    """Return the slope and R² of log noisy error on log clean error, over each seed's models."""
    sizes = [read_log_errors(grid, size, k) for size in grid.values("model")]
    x = np.concatenate([size.clean for size in sizes], axis=-1)
    y = np.concatenate([size.noisy for size in sizes], axis=-1)
    slope = np.mean((x - x.mean(axis=-1, keepdims=True)) * y, axis=-1) / x.var(axis=-1)
    return slope, slope**2 * x.var(axis=-1) / y.var(axis=-1)


def _test_size(grid: ResultGrid) -> Tests:
    d = grid.settings["task.dim"]
    compare = np.vectorize(compare_at_matched_error, signature="(n),(n),(m),(m)->()")
    tiny = read_log_errors(grid, "tiny", d)
    for name in ("small", "standard"):
        size = read_log_errors(grid, name, d)
        differences = {
            "error under σ = 1": compare(size.clean, size.noisy, tiny.clean, tiny.noisy),
            "gain from noisy training": compare(size.clean, size.gain, tiny.clean, tiny.gain),
        }
        for measure, difference in differences.items():
            what = f"At matched clean error, {name}'s {measure} over tiny's"
            part = "that size matters by under a tenth at k = d"
            yield HypothesisTest(part, name, what, intervals.ratio(difference), *_NO_EFFECT)

    explained = intervals.jackknife(_fit_line(grid, d)[1])
    what = "At k = d, the R² of log error under σ = 1 on log clean error"
    part = "that one line predicts the noisy error from the clean one"
    yield HypothesisTest(part, "", what, explained, 0.9)
    slope = intervals.jackknife(_fit_line(grid, 2 * d)[0])
    what = "At k = 2d, the slope of that line"
    yield HypothesisTest("that the noisy error stays level at k = 2d", "", what, slope, -0.1, 0.1)

    *_, before, longest = grid.where(model="tiny").values("train.steps")
    kept = intervals.ratio(tiny.clean[..., -1] - tiny.clean[..., -2])
    what = f"Tiny's clean error after {longest:,} steps over that after {before:,}"
    yield HypothesisTest("that tiny levels off", "", what, kept, 0.8)


SIZE_CLAIM = Claim(
    "3",
    "The error on clean prompts, and not the model's size, decides robustness at k = d.",
    {"size_and_length": ""},
    _test_size,
    "for {}",
    GAUSSIAN,
)


def compute_ridge_errors(dim: int, k: int, penalties: Iterable[float], sigma: float) -> Array:
    """Return ridge's error under Gaussian noise at each penalty, from sampled spectra of X'X."""
    xs = np.random.default_rng(0).standard_normal((20_000, k, dim))
    spectra = np.linalg.eigvalsh(xs.mT @ xs).clip(min=0)
    errors = [(p**2 + sigma**2 * spectra) / (spectra + p) ** 2 for p in penalties]
    return np.asarray(np.mean(errors, axis=(1, 2)))


def _draw_panel(ax: Axes, models: pd.DataFrame, dim: int, k: int) -> None:
    for size, marks in zip(SIZES, style.choose_model_styles(len(SIZES), ordered=True), strict=True):
        of_size = models[models.model == size]
        for _, seeds in of_size.groupby(["sigma_train", "train.steps"]):
            look = marks | {"markersize": 1.6 * np.log10(seeds["train.steps"].max() + 10)}
            look |= {"linestyle": "", "fillstyle": "none" if seeds.sigma_train.any() else "full"}
            ax.plot(seeds.clean_error, seeds.noisy_error, **look)
        clean = of_size[of_size.sigma_train == 0]
        means = clean.groupby("train.steps")[["clean_error", "noisy_error"]].mean()
        label = f"{size}, {means.index.min():,} to {means.index.max():,} steps"
        ax.plot(
            means.clean_error, means.noisy_error, label=label, color=marks["color"], linewidth=0.8
        )
    ax.set(xscale="log", title=f"k = {k}")
    ax.set(xlabel="error on clean prompts", ylabel="error under σ = 1")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    ax.margins(0.08)
    ridge = (compute_ridge_errors(dim, k, _PENALTIES, sigma) for sigma in (0, 1))
    ax.autoscale_view()
    ax.set_autoscale_on(False)
    ax.plot(*ridge, label="ridge", **style.BEST_POSSIBLE)


def _draw_models(models: pd.DataFrame, width: float) -> Figure:
    figure = style.PaperFigure(figsize=(width, 0.45 * width), layout="constrained")
    for ax, k in zip(figure.subplots(1, 2), sorted(set(models.k)), strict=True):
        _draw_panel(ax, models[models.k == k], models.k.min(), k)
    style.add_legend(figure)
    return figure


def write_figure(grid: ResultGrid, writer: FigureWriter, title: str) -> list[PageItem]:
    """Draw each model's error under sigma 1 against its clean error, at k = d and at k = 2d."""
    d = grid.settings["task.dim"]
    rows = grid.rows[grid.rows.is_model & grid.rows.k.isin([d, 2 * d])]
    keys = ["k", "model", "train.steps", "sigma_train", "seed"]
    if rows.duplicated([*keys, "sigma_test"]).any():
        raise MissingResults("the jobs may differ only in size, steps, sigma_train and seed")
    if rows.k.nunique() < 2 or not {0, 1} <= set(rows.sigma_test):
        raise MissingResults("it needs 2d demonstrations, and sigma_test 0 and 1")
    errors = rows.pivot(index=keys, columns="sigma_test", values="error")
    models = pd.DataFrame({"clean_error": errors[0], "noisy_error": errors[1]}).reset_index()
    caption = labels.make_caption(grid, [title, _CAPTION])
    draw = partial(_draw_models, models, width=writer.width or 7)
    return [writer.write_figure("size_and_length", models, caption, draw)]
