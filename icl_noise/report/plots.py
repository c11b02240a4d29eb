"""The figures that a group of jobs gets."""

import math
from collections.abc import Callable

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icl_noise.report import captions, shown, style
from icl_noise.report.groups import Group, over_seeds
from icl_noise.report.labels import predictor_label, text
from icl_noise.store.columns import TRANSFORMER

_LOWEST = 1e-5
_TRAINING_POINTS = 200


def _sigma(which: str, value: object) -> str:
    return rf"$\sigma_\mathrm{{{which}}}$ = {text(value)}"


def _lines(ax: Axes, models: pd.DataFrame, baselines: pd.DataFrame, x: str, floor: str) -> None:
    by_sigma = models.groupby("sigma_train")
    looks = style.model_styles(len(by_sigma))
    for i, (sigma, rows) in enumerate(by_sigma):
        look = {**looks[i], "zorder": 3, "markevery": style.staggered(i, len(looks), len(rows))}
        style.banded(ax, rows, x, f"transformer, {_sigma('train', sigma)}", look)
    for _, rows in baselines.groupby(["predictor", "predictor_options"]):
        name, options = rows.predictor.iloc[0], rows.predictor_options.iloc[0]
        label = style.literal(predictor_label(name, options))
        look = style.baseline_style(name, options)
        style.banded(ax, rows, x, label + floor if label == "ridge" else label, look)


def _floor_note(group: Group) -> str:
    return " (best possible)" if set(group.baselines.cell_id) <= group.floor_cell_ids else ""


def _limits(models: pd.DataFrame, baselines: pd.DataFrame) -> tuple[float, float]:
    """Set by the models and by ridge under noise, never by a spike or an exact solution."""
    ridge = baselines.error[(baselines.predictor == "ridge") & (baselines.sigma_test > 0)]
    lowest = min([models.error.min(), *ridge])
    return max(_LOWEST, min(lowest / 2, 0.1)), max(1.0, models.error.max())


def error_by_k(group: Group, sweep_id: str) -> Figure:
    by_sigma = group.models.groupby("sigma_test")
    figure, axes = style.panels(len(by_sigma))
    for ax, (sigma, models) in zip(axes, by_sigma, strict=True):
        baselines = group.baselines[group.baselines.sigma_test == sigma]
        _lines(ax, models, baselines, "k", _floor_note(group))
        ax.set(title=_sigma("test", sigma), xlabel="demonstrations $k$")
        style.k_axis(ax, models.k.max())
    low, high = _limits(group.models, group.baselines)
    style.log_errors(axes, style.error_label(group.medians), low, 5 * high)
    return style.finish(figure, captions.testing(group, sweep_id))


def excess_by_k(group: Group, sweep_id: str) -> Figure:
    rows = shown.as_excess(group.results)
    is_model = rows.predictor == TRANSFORMER
    every, baselines = over_seeds(rows[is_model], lowest=-math.inf), rows[~is_model]
    by_sigma = every.groupby("sigma_test")
    figure, axes = style.panels(len(by_sigma))
    for ax, (sigma, models) in zip(axes, by_sigma, strict=True):
        _lines(ax, models, baselines[baselines.sigma_test == sigma], "k", "")
        ax.set(title=_sigma("test", sigma), xlabel="demonstrations $k$")
        style.k_axis(ax, group.models.k.max())
        style.excess_axis(ax, style.excess_label(group.medians), every)
    note = shown.floor_note(rows, group.medians)
    return style.finish(figure, f"{captions.testing(group, sweep_id)} {note}")


def error_by_sigma(group: Group, sweep_id: str) -> Figure:
    last = int(group.models.k.max())
    ks = sorted({(last + 1) // 2, (3 * last + 3) // 4, last})
    figure, axes = style.panels(len(ks))
    for ax, k in zip(axes, ks, strict=True):
        models, baselines = (rows[rows.k == k] for rows in (group.models, group.baselines))
        # Linear, since a log axis would draw the way to an exact 0 at sigma 0 as a cliff.
        top = 1.25 * models.ci_high.max()
        lowest = baselines.groupby(["predictor", "predictor_options"]).error.transform("min")
        _lines(ax, models, baselines[lowest < top], "sigma_test", _floor_note(group))
        ax.set(title=f"$k$ = {k}", xlabel=r"test noise $\sigma_\mathrm{test}$", ylim=(0, top))
    axes[0].set_ylabel(style.error_label(group.medians))
    note = "Baselines that lie wholly above a panel are left out."
    return style.finish(figure, f"{captions.testing(group, sweep_id)} {note}")


def training_curves(group: Group, sweep_id: str) -> Figure:
    figure, (ax,) = style.panels(1)
    history = group.histories
    window = -(-int(history.step.max()) // _TRAINING_POINTS)
    windows = history.groupby(["sigma_train", (history.step - 1) // window])
    smooth = windows.agg({"step": "mean", "error": shown.loss_statistic(group.jobs)})
    by_sigma = smooth.groupby("sigma_train")
    looks = style.model_styles(len(by_sigma))
    for i, (sigma, rows) in enumerate(by_sigma):
        marked = style.staggered(i, len(looks), len(rows))
        ax.plot(rows.step, rows.error, label=_sigma("train", sigma), markevery=marked, **looks[i])
    growing = history.step[history.dims < group.settings["dim"]]
    if len(growing):
        ax.axvspan(0, growing.max(), color="0.94", zorder=0, label="curriculum growing")
    ax.set(xlabel="step", xlim=(0, history.step.max()))
    ax.set_ylabel(r"training loss / $E[f(x)^2]$")
    note = f"The loss is the mean over all k, against the {group.settings['train_target']} label"
    note += f", in windows of {window} steps." if window > 1 else "."
    words = [captions.training(group, sweep_id), note, *shown.loss_note(group.jobs)]
    return style.finish(figure, " ".join(words))


def plots_of(group: Group) -> list[Callable[[Group, str], Figure]]:
    """A group may lack a floor, and an imported model has no training history."""
    possible = {
        error_by_k: True,
        error_by_sigma: True,
        excess_by_k: group.results.excess.notna().any(),
        training_curves: not group.histories.empty,
    }
    return [plot for plot, can in possible.items() if can]
