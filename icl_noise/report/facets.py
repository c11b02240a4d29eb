"""Drawing a figure: a panel for each `row` and `col`, and a line for each predictor and `hue`."""

import math
import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from icl_noise.report import labels, style
from icl_noise.report.options import LOSS, View
from icl_noise.report.style import Style, escape_for_figure, wrap_label
from icl_noise.report.views import PREDICTOR, VALUES
from icl_noise.specs.settings import format_setting

_LOWEST = 1e-5
"""Where a log axis ends, unless all its values are far below 1."""
_LARGE_EXCESS = 0.3
"""A baseline's excess is kept in view up to this, however good the models are."""
_SMALL_TEXT_BELOW, _NARROWEST_PANEL = 1.9, 0.9
"""Widths of a panel, in inches."""


def _draw_line(ax: Axes, rows: pd.DataFrame, label: str, line_style: Style, opacity: float) -> None:
    """Draw `error` against `position`, with its interval as a band of this `opacity`."""
    rows, colour = rows.sort_values("position"), line_style["color"]
    if len(rows) == 1 or rows.is_name.any():  # no line may join names
        line_style = {"marker": "_", **line_style, "markersize": 5, "linestyle": "", "markevery": 1}
        ax.vlines(rows.position, rows.ci_low, rows.ci_high, color=colour, alpha=0.5)
    elif opacity:
        # The edges show where each band ends, where several lie on one another.
        tints: Any = {"facecolor": (colour, opacity), "edgecolor": (colour, 2 * opacity), "lw": 0.3}
        ax.fill_between(rows.position, rows.ci_low, rows.ci_high, **tints)
    ax.plot(rows.position, rows.error, label=escape_for_figure(label), **line_style)
    if len(positions := rows.position[rows.is_infinite]):
        edge: Any = {"clip_on": False, "in_layout": False, "transform": ax.get_xaxis_transform()}
        ax.plot(positions, [1] * len(positions), "^", color=colour, label="_", **edge)
        ax.plot([], [], "^", color="0.3", label="no reliable mean")


def _draw_models(ax: Axes, rows: pd.DataFrame, styles: dict[str, Style]) -> None:
    for i, (hue, line_style) in enumerate(styles.items()):
        if len(line := rows[rows.is_model & (rows.hue == hue)]):
            # Each line marks other points, so that lines lying on each other all stay visible.
            gap = max(len(styles), len(line) // 6) if len(line) > 12 else 1
            marked = {"zorder": 3, "markevery": slice(i * gap // len(styles), None, gap)}
            opacity = np.clip(0.4 / len(styles), 0.08, 0.18)
            _draw_line(ax, line, hue or line["name"].iloc[0], line_style | marked, opacity)
        elif hue and (rows.hue == hue).any():  # the legend explains the baselines' colour
            ax.plot([], [], label=escape_for_figure(hue), color=line_style["color"])


def _draw_baselines(ax: Axes, rows: pd.DataFrame, styles: dict[str, Style], view: View) -> None:
    for _, line in rows[~rows.is_model].groupby([*PREDICTOR, "hue"]):
        name, options, hue, label = line.iloc[0][["predictor", "predictor_options", "hue", "name"]]
        line_style = style.choose_baseline_style(name, options)
        if line.best_possible.all():
            label = view.rename.get(label + labels.BEST_POSSIBLE, label + labels.BEST_POSSIBLE)
            line_style |= style.BEST_POSSIBLE
        if hue:  # one black entry in the legend stands for this baseline in every colour
            blank = line.assign(error=np.nan, ci_low=np.nan, ci_high=np.nan, is_infinite=False)
            _draw_line(ax, blank, label, line_style | {"color": "black"}, opacity=0)
            label, line_style = "_", line_style | {"color": styles[hue]["color"], "linewidth": 0.9}
        _draw_line(ax, line, label, line_style, opacity=0 if hue else 0.06)


def _choose_y_range(rows: pd.DataFrame, view: View, scale: str) -> tuple[float, float]:
    """Choose a range that holds the models, but no baseline's spike or exact solution."""
    models = rows[rows.is_model] if rows.is_model.any() else rows
    values = models[VALUES].to_numpy().ravel()
    if view.is_error and scale == "log":
        is_end = (rows.position == rows.position.max()) | (view.x != ("k",))
        ceiling = 4 * max(1, rows.error[rows.is_model | is_end].max())
        errors = rows.error[rows.error.between(models.error.min() / 30, ceiling)]
        errors = errors.clip(lower=np.finfo(float).tiny)  # an exact 0 is drawn like any tiny error
        values = np.array([errors.min() / 1.3, errors.max() * 1.3])  # with room for the bands
    elif view.is_error:
        values = np.append(values, rows.error[rows.error < 1.25 * np.nanmax(values)])
    elif view.measure in ("accuracy", LOSS):  # the baselines are near enough to be kept
        values = np.append(values, rows.error)
    elif view.measure == "excess":
        values = np.append(values, rows.error[rows.error < _LARGE_EXCESS])
    elif view.is_ratio:
        values = np.append(values, [0.9, 1.1]).clip(1e-3, 1e3)
    if scale == "log":
        high = max(np.nanmax(values), _LOWEST)
        return max(values[values > 0].min(initial=high), _LOWEST * min(high, 1)), high
    if view.is_error or (view.against and not view.is_ratio) or view.measure == "excess":
        values = np.append(values, 0)
    return np.nanmin(values), np.nanmax(values)


def _set_y_axis(ax: Axes, rows: pd.DataFrame, view: View) -> None:
    """Set the scale and range from `rows`, which are those of all the panels that share it."""
    if (rows := rows.dropna(subset="error")).empty:
        return
    # Against sigma, a log axis would draw the way to an exact 0 as a cliff.
    is_log = view.is_ratio or (view.is_error and view.x != ("sigma_test",))
    scale = view.y_scale or ("log" if is_log else "linear")
    ax.set_yscale(scale)
    if view.measure == "excess" and not view.y_scale:  # on a sample it can be negative
        ax.set_yscale("symlog", linthresh=1e-3, linscale=0.5)
    ax.dataLim.intervaly = _choose_y_range(rows, view, scale)
    ax.margins(y=0.06)
    low, high = ax.set_ylim(view.y_range or ax.get_ylim())
    if scale == "log" and high < 100 * low:
        fine = MaxNLocator(6, steps=[1, 2, 5, 10])
        ax.yaxis.set_major_locator(fine if high < 5 * low else LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())
    if view.against or view.measure in ("excess", "attention.ratio"):
        ax.axhline(int(view.is_ratio or bool(view.probe)), color="black", linewidth=0.8)


def _set_x_axis(ax: Axes, xs: Sequence[Any], view: View) -> None:
    if isinstance(xs[0], str):
        ax.set_xticks(range(len(xs)), map(escape_for_figure, xs), rotation=30, ha="right")
        ax.set_xlim(-0.5, len(xs) - 0.5)
        return
    if view.x[0] == view.along and view.along != "push":
        ax.set_xlim(0 if view.along in ("k", "step") else None, max(1, xs[-1]))
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    elif view.x == ("step",) and xs[0] == 0 < xs[-1]:
        ax.set_xscale("symlog", linthresh=xs[1], linscale=0.4)
        ax.set_xlim(0, 1.1 * xs[-1])
        ax.set_xticks(xs[:: math.ceil(len(xs) / 8)])
    elif 0 < 10 * xs[0] <= xs[-1]:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if xs[-1] < 100 * xs[0] else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def _describe_y_axis(view: View, medians: bool) -> str:
    words = re.sub("(/ error|less that) ", "\\1\n", labels.describe_measure(view))
    if view.is_error or view.measure in ("excess", LOSS):
        words = f"{'squared error' if view.is_error else words} / E[f(x)²]"
    return f"median\n{words}" if medians else words


def _add_positions(rows: pd.DataFrame, view: View) -> tuple[pd.DataFrame, list[str]]:
    """Add each row's `position` along x. Names, if x has those, stand at 0, 1, 2 and so on."""
    first = rows[view.x[0]]
    if len(view.x) > 1:
        names = labels.describe_rows(rows, view.x)
    elif pd.api.types.is_any_real_numeric_dtype(first):
        return rows.assign(position=first.astype(float), is_name=False), []
    else:  # the axis says what they are the names of
        names = first.map(format_setting).map(labels.format_name)
    positions, order = pd.factorize(names)
    # Side by side, so that no interval hides another.
    line = rows.groupby([*PREDICTOR, "hue"], sort=False)
    in_panel = line.ngroup().groupby([rows.row, rows.col])
    shift = 0.7 * ((in_panel.rank("dense") - 0.5) / in_panel.transform("nunique") - 0.5)
    return rows.assign(position=positions + shift, is_name=True), list(order)


def _choose_size(down: int, across: int, width: float | None) -> tuple[float, float]:
    """Return the width and height in inches of a figure with this many panels."""
    usual_width = max(5.5, across * (3.1 if across <= 3 else max(2.1, 10.4 / across)))
    usual_height = (2.6 if down < 4 else 2.3) * down + 0.5
    width = width or usual_width
    return width, usual_height * math.sqrt(width / usual_width)


def draw(numbers: pd.DataFrame, view: View, medians: bool) -> Figure:
    """Draw the result of `views.compute_numbers`. Panels that do not fit `view.width` wrap."""
    rows = labels.label_series(labels.sort_rows(numbers, view.keys), view)
    # Drawn among means, the median of an infinite one would look like the best of them.
    rows["is_infinite"] = (rows.statistic == "median") & (not medians)
    # The clean model is one line, whatever noise its jobs name.
    rows = rows.drop_duplicates(["row", "col", "hue", "predictor", *view.x, "error"])
    rows[VALUES] = rows[VALUES].mask(rows.is_infinite, axis=0)
    rows, names = _add_positions(rows, view)

    hue_keys = [key for key in view.hue if key != "predictor"]
    hues = labels.sort_rows(rows[rows.is_model | (rows.hue != "")], hue_keys).hue.unique()
    is_ordered = all(pd.api.types.is_numeric_dtype(rows[key]) for key in hue_keys)
    styles = dict(zip(hues, style.choose_model_styles(len(hues), is_ordered), strict=False))

    cols = labels.sort_rows(rows, view.col).col.unique()
    panels = list(product(rows.row.unique(), cols))
    across = view.columns or (2 if len(panels) == 4 else min(len(panels), 3))
    across = len(cols) if view.row else across
    shares_ticks = view.share_y == "figure"
    ticks_width = 0.15 if shares_ticks else 0.5
    if view.width:
        across = min(across, int(view.width / (_NARROWEST_PANEL + ticks_width)))
    down = math.ceil(len(panels) / across)
    width, height = _choose_size(down, across, view.width)
    panel_width = width / across - ticks_width

    with style.theme(small_text=width / across < _SMALL_TEXT_BELOW):
        figure = style.PaperFigure(figsize=(width, height), layout="constrained")
        for i, (row, col) in enumerate(panels):
            ax = figure.add_subplot(down, across, i + 1)
            panel = rows[(rows.row == row) & (rows.col == col)]
            _draw_models(ax, panel, styles)
            _draw_baselines(ax, panel, styles, view)
            sharing = {"row": rows[rows.row == row], "col": rows[rows.col == col], "panel": panel}
            _set_y_axis(ax, sharing.get(view.share_y, rows), view)
            positions = sorted((panel if len(panel) else rows).position.unique())
            _set_x_axis(ax, names or positions, view)
            ax.set_title(wrap_label(f"{row}\n{col}".replace("; ", "\n"), panel_width))
            # Ticks are made when the figure is drawn, which may be outside the theme.
            ax.tick_params(labelsize=mpl.rcParams["xtick.labelsize"], labelleft=not shares_ticks)
            if i % across == 0:
                ax.set_ylabel(wrap_label(_describe_y_axis(view, medians), height / down))
                ax.tick_params(labelleft=True)
            if i >= len(panels) - across:
                ax.set_xlabel(wrap_label(labels.describe_keys(view.x), panel_width))
        style.add_legend(figure)
    return figure
