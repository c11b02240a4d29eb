"""Drawing a figure: a panel for each `row` and `col`, and a line for each predictor and `hue`."""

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
from icl_noise.report.views import VALUES
from icl_noise.specs.settings import format_setting

BEST_POSSIBLE = " (best possible)"
_LOWEST = 1e-5
_LARGEST_RATIO = 1e3
_EXCESS_LINEAR_BELOW = 1e-3
_MOST_TICKS = 8
_NO_VALUES: Any = {**dict.fromkeys(VALUES, np.nan), "is_infinite": False}
_SMALL_TEXT_BELOW, _NARROWEST_PANEL, _Y_TICKS_WIDTH = 1.9, 0.9, 0.5
"""In inches."""


def _draw_line(ax: Axes, rows: pd.DataFrame, label: str, line_style: Style, opacity: float) -> None:
    """Draw `error` against `position`, with its interval as a band of this `opacity`."""
    rows, colour = rows.sort_values("position"), line_style["color"]
    if len(rows) == 1 or rows.is_name.any():  # no line may join names
        line_style, opacity = (
            {"marker": "_", **line_style, "markersize": 5, "linestyle": "", "markevery": 1},
            0,
        )
        ax.vlines(rows.position, rows.ci_low, rows.ci_high, color=colour, alpha=0.5)
    ax.plot(rows.position, rows.error, label=label, **line_style)
    if opacity:
        # The edges show where each band ends, where several lie on one another.
        tints: Any = {"facecolor": (colour, opacity), "edgecolor": (colour, 2 * opacity), "lw": 0.3}
        ax.fill_between(rows.position, rows.ci_low, rows.ci_high, **tints)
    if rows.is_infinite.any():
        edge: Any = {"clip_on": False, "in_layout": False, "transform": ax.get_xaxis_transform()}
        positions = rows.position[rows.is_infinite]
        ax.plot(positions, [1] * len(positions), "^", color=colour, label="_", scaley=False, **edge)
        ax.plot([], [], "^", color="0.3", label="no reliable mean")


def _draw_lines(ax: Axes, rows: pd.DataFrame, styles: dict[Any, Style], view: View) -> None:
    opacity, black = max(0.08, min(0.18, 0.4 / max(1, len(styles)))), {"color": "black"}
    for i, (hue, line_style) in enumerate(styles.items()):
        part = rows[rows.hue == hue]
        if len(model := part[part.is_model]):
            label = hue or model["name"].iloc[0]
            # Each line marks other points, so that lines lying on each other all stay visible.
            gap = max(len(styles), len(model) // 6) if len(model) > 12 else 1
            marked = {"zorder": 3, "markevery": slice(i * gap // len(styles), None, gap)}
            _draw_line(ax, model, escape_for_figure(label), line_style | marked, opacity)
        elif hue and len(part):
            ax.plot([], [], label=escape_for_figure(hue), color=line_style["color"])
    for _, line in rows[~rows.is_model].groupby(["predictor", "predictor_options", "hue"]):
        name, options, hue, label = line.iloc[0][["predictor", "predictor_options", "hue", "name"]]
        line_style = style.baseline_style(name, options)
        if line.best_possible.all():
            label = view.rename.get(label + BEST_POSSIBLE, label + BEST_POSSIBLE)
        elif (name, options) == ("ridge", ""):
            line_style |= {"color": "0.35", "linestyle": (0, (1, 2.2))}
        label = escape_for_figure(label)
        if hue:  # one black entry in the legend stands for this baseline in every colour
            _draw_line(ax, line.assign(**_NO_VALUES), label, line_style | black, 0)
            label, line_style = "_", line_style | {"color": styles[hue]["color"], "linewidth": 0.9}
        _draw_line(ax, line, label, line_style, opacity=0 if hue else 0.06)


def _error_range(rows: pd.DataFrame, view: View, medians: bool) -> tuple[float, float]:
    """Choose a range that holds the models and each line's end, but no spike or exact solution."""
    models = rows.error[rows.is_model] if rows.is_model.any() else rows.error.clip(upper=1)
    by_k = view.x == ("k",)
    ends = rows.error[(rows.position == rows.position.max()) | (not by_k)]
    ends = ends[ends > models.min() / 30]
    least, most = min([models.min(), *ends]), max([models.max(), *ends, _LOWEST])
    if not by_k:
        return max(least, _LOWEST * most) / 1.5, most * 1.5
    # On polynomials the median of predicting zero is far below its mean of 1.
    top = np.clip(10 * models.max(), _LOWEST, 1) if medians else 1
    headroom = 4 if (rows.predictor == "least_squares").any() else 1.4
    return max(_LOWEST * top, min(least, 0.2 * top) / 2), max(top, most) * headroom


def _set_y_axis(ax: Axes, rows: pd.DataFrame, view: View, medians: bool) -> None:
    """Set the scale and range from `rows`, which are those of all the panels that share it."""
    if (rows := rows.dropna(subset="error")).empty:
        return
    models = rows[rows.is_model] if rows.is_model.any() else rows
    least, most = models[VALUES].min().min(), models[VALUES].max().max()
    is_error = view.measure in ("error", "median") and not view.against
    # Against sigma, a log axis would draw the way to an exact 0 as a cliff.
    is_log = view.is_ratio or (is_error and view.x != ("sigma_test",))
    scale = view.y_scale or (
        "symlog" if view.measure == "excess" else "log" if is_log else "linear"
    )
    if scale == "symlog":  # on a sample of prompts an excess can be negative
        ax.set_yscale(scale, linthresh=_EXCESS_LINEAR_BELOW, linscale=0.5)
        low, high = min(-_EXCESS_LINEAR_BELOW, 1.5 * least), 3 * max(0.1, most)
    elif view.is_ratio:
        low, high = np.clip([min(least, 0.9) / 1.1, max(most, 1.1) * 1.1], 1e-3, _LARGEST_RATIO)
    elif scale == "log":
        low, high = max(models.error.min(), _LOWEST) / 2, max(most, _LOWEST) * 2
        low, high = _error_range(rows, view, medians) if is_error else (low, high)
    elif is_error:
        low, high = 0, 1.25 * max(most, _LOWEST)
    else:
        if view.against:
            least, most = min(least, 0), max(most, 0)
        if view.measure in ("accuracy", LOSS):  # the baselines are near enough to be kept
            least, most = min(least, rows.error.min()), max(most, rows.error.max())
        margin = 0.08 * (most - least) or 0.05
        low, high = least - margin, most + margin
    low, high = view.y_range or (low, high)
    if scale == "log":
        ax.set_yscale(scale)
        low = max(low, high * 1e-12)
        ax.yaxis.set_minor_formatter(NullFormatter())
        if high / low < 5:
            ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        elif high / low < 100:
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.set_ylim(low, high)
    ax.yaxis.set_major_formatter("{x:g}")
    if view.against or view.measure in ("excess", "attention.ratio"):
        ax.axhline(int(view.is_ratio or bool(view.probe)), color="black", linewidth=0.8)


def _set_x_axis(ax: Axes, xs: Sequence[Any], view: View) -> None:
    if isinstance(xs[0], str):
        ax.set_xticks(range(len(xs)), map(escape_for_figure, xs), rotation=30, ha="right")
        ax.set_xlim(-0.5, len(xs) - 0.5)
    elif view.x[0] == view.along and view.along != "push":
        ax.set_xlim(0 if view.along in ("k", "step") else None, max(1, xs[-1]))
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    elif view.x == ("step",) and xs[0] == 0 < xs[-1]:
        ax.set_xscale("symlog", linthresh=xs[1], linscale=0.4)
        ax.set_xlim(0, 1.1 * xs[-1])
        ax.set_xticks(xs[:: -(-len(xs) // _MOST_TICKS)])
        ax.xaxis.set_major_formatter("{x:g}")
    elif 0 < 10 * xs[0] <= xs[-1]:
        ax.set_xscale("log")
        ax.xaxis.set_minor_formatter(NullFormatter())  # over a short range they would overlap
        if xs[-1] / xs[0] < 100:
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            ax.xaxis.set_major_formatter("{x:g}")


def _y_label(view: View, medians: bool) -> str:
    words = re.sub("(/ error|less that) ", "\\1\n", labels.describe_measure(view))
    if view.measure in ("error", "median", "excess", LOSS) and not view.against:
        words = f"{'squared error' if view.measure in ('error', 'median') else words} / E[f(x)²]"
    return f"median\n{words}" if medians else words


def _add_positions(rows: pd.DataFrame, view: View) -> tuple[pd.DataFrame, list[str]]:
    """Add each row's `position` along x. Names, if x has those, stand at 0, 1, 2 and so on."""
    first = rows[view.x[0]]
    if len(view.x) == 1 and pd.api.types.is_any_real_numeric_dtype(first):
        return rows.assign(position=first.astype(float), is_name=False), []
    names = labels.describe_rows(rows, view.x)
    if len(view.x) == 1:  # the axis says what they are the names of
        names = first.map(format_setting).map(labels.display_name)
    positions, order = pd.factorize(names)
    # Side by side, so that no interval hides another.
    line = rows.groupby(["is_model", "predictor", "predictor_options", "hue"], sort=False)
    in_panel = line.ngroup().groupby([rows.row, rows.col])
    shift = 0.7 * ((in_panel.rank("dense") - 0.5) / in_panel.transform("nunique") - 0.5)
    return rows.assign(position=positions + shift, is_name=True), list(order)


def _shares_y_ticks(width: float, columns: int, view: View) -> bool:
    return view.share_y == "figure" and width / columns < _SMALL_TEXT_BELOW


def _panel_width(width: float, columns: int, view: View) -> float:
    with_ticks = 1 if _shares_y_ticks(width, columns, view) else columns
    return (width - with_ticks * _Y_TICKS_WIDTH) / columns


def _choose_layout(panels: int, columns: int, view: View) -> tuple[int, int, float, float]:
    """Return the rows, the columns, and the figure's width and height in inches."""
    if width := view.width:
        while columns > 1 and _panel_width(width, columns, view) < _NARROWEST_PANEL:
            columns -= 1
    rows = -(-panels // columns)
    usual_width = max(5.5, columns * (3.1 if columns <= 3 else max(2.1, 10.4 / columns)))
    width = width or usual_width
    height = ((2.6 if rows < 4 else 2.3) * rows + 0.5) * (width / usual_width) ** 0.5
    return rows, columns, width, height


def draw(numbers: pd.DataFrame, view: View, medians: bool) -> Figure:
    """Draw the result of `views.compute_numbers`. Panels that do not fit `view.width` wrap."""
    hue_keys = [key for key in view.hue if key != "predictor"]
    rows = labels.label_series(labels.sort_rows(numbers, view.keys), view)
    rows = rows.assign(
        row=labels.describe_rows(rows, view.row),
        col=labels.describe_rows(rows, view.col),
        # Drawn among means, the median of an infinite one would look like the best of them.
        is_infinite=(rows.statistic == "median") & (not medians),
    )
    # The clean model is one line, whatever noise its jobs name.
    rows = rows.drop_duplicates(["row", "col", "hue", "predictor", *view.x, "error"])
    rows[VALUES] = rows[VALUES].mask(rows.is_infinite, axis=0)
    rows, names = _add_positions(rows, view)
    hues = labels.sort_rows(rows[rows.is_model | (rows.hue != "")], hue_keys).hue.unique()
    ordered = all(pd.api.types.is_numeric_dtype(rows[key]) for key in hue_keys)
    styles = dict(zip(hues, style.model_styles(len(hues), ordered), strict=False))
    across = labels.sort_rows(rows, view.col).col.unique()
    panels = list(product(rows.row.unique(), across))
    columns = view.columns or (2 if len(panels) == 4 else min(len(panels), 3))
    columns = len(across) if view.row else columns
    down, columns, width, height = _choose_layout(len(panels), columns, view)
    panel_width = _panel_width(width, columns, view)
    with style.theme(small_text=width / columns < _SMALL_TEXT_BELOW):
        figure = style.PaperFigure(figsize=(width, height), layout="constrained")
        size = mpl.rcParams["axes.titlesize"]
        for i, (row, col) in enumerate(panels):
            ax = figure.add_subplot(down, columns, i + 1)
            panel = rows[(rows.row == row) & (rows.col == col)]
            _draw_lines(ax, panel, styles, view)
            ax.set_title(wrap_label(f"{row}\n{col}".replace("; ", "\n"), panel_width, size))
            sharing = {"row": rows[rows.row == row], "col": rows[rows.col == col], "panel": panel}
            _set_y_axis(ax, sharing.get(view.share_y, rows), view, medians)
            _set_x_axis(
                ax, names or sorted((panel if len(panel) else rows).position.unique()), view
            )
            # Ticks are made when the figure is drawn, which may be outside the theme.
            ax.tick_params(labelsize=mpl.rcParams["xtick.labelsize"])
            if i % columns == 0:
                ax.set_ylabel(wrap_label(_y_label(view, medians), height / down, size))
            elif _shares_y_ticks(width, columns, view):
                ax.tick_params(labelleft=False)
            if i >= len(panels) - columns:
                ax.set_xlabel(wrap_label(labels.describe_keys(view.x), panel_width, size))
        style.add_legend(figure)
    return figure
