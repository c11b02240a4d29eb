"""The one faceted plot: a panel for each `row` and `col`, a line for each predictor and `hue`."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icl_noise.report import statistics, style
from icl_noise.report.labels import (
    axis_label,
    literal,
    panel_title,
    predictor_label,
    value_label,
    with_options,
)
from icl_noise.report.views import VALUES, View
from icl_noise.specs.settings import text

_FLOOR = "ridge (best possible)"
_INFINITE = "infinite mean"
_LOWEST = 1e-5
_LARGEST_RATIO = 1e3
_MOST_TICKS = 8


def _values(rows: pd.DataFrame, key: str) -> list[Any]:
    """Numbers in rising order, and names in the order in which they were run."""
    found = rows[key].dropna().unique().tolist()
    return found if any(isinstance(value, str) for value in found) else sorted(found)


def _draw_baseline(ax: Axes, rows: pd.DataFrame, x: str, colour: Any) -> None:
    name, options = rows.predictor.iloc[0], rows.predictor_options.iloc[0]
    label, look = literal(predictor_label(name, options)), style.baseline_style(name, options)
    if "best_possible" in rows and rows.best_possible.all():
        label = _FLOOR
    elif label == "ridge":
        look |= {"color": "0.35", "linestyle": (0, (1, 2.2))}
    if "is_infinite" in rows and len(xs := rows[x][rows.is_infinite].tolist()):
        style.at_infinity(ax, xs, "_", look["color"] if colour is None else colour)
    if colour is None:
        style.banded(ax, rows, x, label, look, shade=0.06)
    else:
        # One black entry in the legend stands for this baseline in every colour.
        look["color"] = "black"
        ax.plot([], [], label=label, **look)
        style.banded(ax, rows, x, "_", look | {"color": colour, "linewidth": 0.9}, shade=0)


def lines(
    ax: Axes, rows: pd.DataFrame, x: str, hue: str | None, shades: list[Any] | None = None
) -> None:
    """`rows` have `error` and its interval. `shades` are the figure's values of `hue`."""
    shades = shades or (_values(rows, hue) if hue else [None])
    looks, shade = style.model_styles(len(shades)), max(0.08, min(0.18, 0.4 / len(shades)))
    for i, (value, look) in enumerate(zip(shades, looks, strict=True)):
        own = rows[rows[hue].isin([value])] if hue else rows
        if len(model := own[own.is_model]):
            label = value_label(hue, value) if hue else literal(model.predictor.iloc[0])
            if hue in (None, "architecture"):
                label = with_options(label, model.predictor_options.iloc[0])
            marked = {"zorder": 3, "markevery": style.staggered(i, len(looks), len(model))}
            style.banded(ax, model, x, label, look | marked, shade)
        elif hue and len(own):
            ax.plot([], [], label=value_label(hue, value), color=look["color"])
    baselines = rows[~rows.is_model]
    keys = list(dict.fromkeys(["predictor", "predictor_options", *[hue] * bool(hue)]))
    for _, line in baselines.groupby(keys, dropna=False):
        value = line[hue].iloc[0] if hue and hue != "predictor" else None
        _draw_baseline(ax, line, x, None if pd.isna(value) else looks[shades.index(value)]["color"])
    if "is_infinite" in rows and rows.is_infinite.any():
        style.at_infinity(ax, [], _INFINITE, "0.3")


def _error_range(rows: pd.DataFrame, x: str, medians: bool) -> tuple[float, float]:
    """Room for the models and for where each line ends, but not for spikes or exact solutions."""
    if (rows := rows.dropna(subset="error")).empty:
        return 0.1, 1
    models = rows.error[rows.is_model] if rows.is_model.any() else rows.error.clip(upper=1)
    # On polynomials the median of predicting zero is far below its mean of 1.
    top = np.clip(10 * models.max(), _LOWEST, 1) if medians else 1
    noisy = rows.sigma_test > 0 if "sigma_test" in rows else rows.error > _LOWEST
    ends = rows.error[noisy & (rows.k == rows.k.max() if x == "k" else True)]
    low = max(_LOWEST * top, min(models.min(), *ends, 0.2 * top) / 2)
    has_a_spike = x == "k" and (rows.predictor == "least_squares").any()
    return low, max(top, models.max(), *ends) * (5 if has_a_spike else 1.4)


def _y_axis(ax: Axes, rows: pd.DataFrame, view: View, medians: bool) -> None:
    """`rows` are those of all the panels that share this range."""
    models = rows[rows.is_model] if rows.is_model.any() else rows
    reach = models[VALUES]  # medians of early releases have no interval
    if view.against:
        low, high = np.fmin(reach.min().min(), 0.9), np.fmax(reach.max().max(), 1.1)
        label = (
            "median " * medians
            + f"error / that of\n{literal(view.against[0])} = {literal(text(view.against[1]))}"
        )
        style.log_axis(
            ax, label, max(low / 1.1, 1 / _LARGEST_RATIO), min(high * 1.1, _LARGEST_RATIO)
        )
        ax.axhline(1, color="black", linewidth=0.8)
    elif view.measure == "excess":
        style.excess_axis(ax, style.excess_label(medians), models)
    elif view.measure not in statistics.OF_EVERY_TASK:
        low, high = min(models.ci_low.min(), rows.error.min()), models.ci_high.max()
        high = max(high, rows.error.max() if view.measure == "accuracy" else high)
        margin = 0.05 * (high - low) or 0.05
        ax.set_ylim(low - margin, high + margin)
        style.label_left_edge(ax, literal(statistics.in_words(view.measure)))
    elif view.linear_up_to:
        ax.set_ylim(-0.02 * view.linear_up_to, view.linear_up_to)
        style.label_left_edge(ax, style.error_label(medians))
    elif view.x == "sigma_test":
        # Linear, since a log axis would draw the way to an exact 0 at sigma 0 as a cliff.
        ax.set_ylim(0, 1.25 * np.fmax(reach.max().max(), _LOWEST))
        style.label_left_edge(ax, style.error_label(medians))
    else:
        style.log_axis(ax, style.error_label(medians), *_error_range(rows, view.x, medians))


def facets(rows: pd.DataFrame, view: View, medians: bool) -> Figure:
    """`rows` come from `views.numbers` or `views.ratios`."""
    x, hue, keys = view.x, view.hue, [key for key in (view.row, view.col) if key]
    hue = None if hue == "predictor" else hue
    names = xs if isinstance((xs := _values(rows, x))[0], str | bool) else []
    if hue and rows[hue].isna().all():
        hue = None
    places = rows[x].map(names.index) if names else rows[x].astype(float)
    if names:
        # Side by side, so that no interval hides another.
        line = rows.groupby(["predictor", "predictor_options", *[hue] * bool(hue)], dropna=False)
        x, places = style.NAMES, places + 0.5 * ((line.ngroup() + 0.5) / line.ngroups - 0.5)
    # Drawn among means, the median of an infinite one would look like the best of them.
    is_infinite = (rows.statistic == "median") & (not medians)
    values = {key: rows[key].mask(is_infinite) for key in VALUES}
    rows = rows.assign(**{x: places}, **values, is_infinite=is_infinite)
    panels = [
        dict(zip(keys, one, strict=True)) for one in product(*(_values(rows, k) for k in keys))
    ]
    columns = (len(_values(rows, view.col)) if view.col else 1) if view.row else view.columns
    figure, axes = style.panels(len(panels), columns)
    shared = getattr(view, view.one_range_for, None)
    for i, (ax, panel) in enumerate(zip(axes, panels, strict=True)):
        own = rows[(rows[keys] == pd.Series(panel, dtype=object)).all(axis=1)]
        lines(ax, own, x, hue, _values(rows, hue) if hue else None)
        ax.set_title(panel_title(panel))
        alike = rows[rows[shared] == panel[shared]] if shared else rows
        _y_axis(ax, own if view.one_range_for == "panel" and len(own) else alike, view, medians)
        if columns is None or i >= len(panels) - columns:
            ax.set_xlabel(axis_label(view.x))
        if x == "k":
            style.k_axis(
                ax, int(own.k.max()) if view.one_range_for == "panel" and len(own) else xs[-1]
            )
        elif names:
            ax.set_xticks(range(len(names)), [literal(text(name)) for name in names], rotation=30)
            ax.set_xlim(-0.5, len(names) - 0.5)
        elif x == "step" and xs[0] == 0 < xs[-1]:
            ax.set_xscale("symlog", linthresh=xs[1], linscale=0.4)
            ax.set_xlim(0, 1.1 * xs[-1])
            ax.set_xticks(xs[:: -(-len(xs) // _MOST_TICKS)])
            ax.xaxis.set_major_formatter("{x:g}")
        elif 0 < 10 * xs[0] <= xs[-1]:
            style.log_x_axis(ax, xs)
    return figure


def loss_curves(rows: pd.DataFrame) -> Figure:
    """`rows` come from `views.losses`."""
    figure, (whole, late) = style.panels(2)
    hue, last = rows.columns[0], rows.step.max()
    shades = _values(rows, hue)
    for ax, start in ((whole, 0), (late, last / 2)):
        drawn = rows[rows.step >= start].assign(is_model=True, predictor="", predictor_options="")
        lines(ax, drawn, "step", hue, shades)
        for value, look in zip(shades, style.model_styles(len(shades)), strict=True):
            line = drawn[drawn[hue] == value]
            ax.plot(
                line.step, line.floor, **style.baseline_style("ridge") | {"color": look["color"]}
            )
        ax.set(xlabel="step", xlim=(start, last))
    if rows.floor.notna().any():
        late.plot([], [], label=_FLOOR, **style.baseline_style("ridge"))
    growing = rows.dims < rows.groupby(hue).dims.transform("max")
    if len(ends := rows.step.where(growing, 0).groupby(rows[hue]).max().unique()) == 1 and ends[0]:
        whole.axvspan(0, ends[0], color="0.94", zorder=0, label="curriculum growing")
    whole.set(title="all steps", ylabel=r"training loss / $E[f(x)^2]$")
    late.set_title("the second half")
    return figure
