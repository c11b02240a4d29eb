"""The one plot: a panel for each `row` and `col`, and a line for each predictor and `hue`."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from icl_noise.report import labels, style
from icl_noise.report.options import LOSS, View
from icl_noise.report.style import Style, literal
from icl_noise.report.views import VALUES
from icl_noise.specs.settings import text

_LOWEST = 1e-5
_LARGEST_RATIO = 1e3
_EXCESS_LINEAR_BELOW = 1e-3
_MOST_TICKS = 8
_UNDRAWN: Any = {**dict.fromkeys(VALUES, np.nan), "is_infinite": False}
_X_LABELS = {
    "k": "demonstrations k",
    "sigma_train": "training noise σ",
    "sigma_test": "test noise σ",
    "test_noise": "test noise",
    "test_inputs": "test inputs",
    "push": "push on one label",
    "back": "demonstrations back from the query",
}


def _draw_line(ax: Axes, rows: pd.DataFrame, label: str, look: Style, shade: float) -> None:
    """`error` against `place`, with its interval as a band whose opacity is `shade`."""
    rows, colour = rows.sort_values("place"), look["color"]
    if len(rows) == 1 or rows.is_name.any():  # no line may join names
        look, shade = {"marker": "_", **look, "markersize": 5, "linestyle": "", "markevery": 1}, 0
        ax.vlines(rows.place, rows.ci_low, rows.ci_high, color=colour, alpha=0.5)
    ax.plot(rows.place, rows.error, label=label, **look)
    if shade:
        # The edges show where each band ends, where several lie on one another.
        tints: Any = {"facecolor": (colour, shade), "edgecolor": (colour, 2 * shade), "lw": 0.3}
        ax.fill_between(rows.place, rows.ci_low, rows.ci_high, **tints)
    if rows.is_infinite.any():
        edge: Any = {"clip_on": False, "in_layout": False, "transform": ax.get_xaxis_transform()}
        places = rows.place[rows.is_infinite]
        ax.plot(places, [1] * len(places), "^", color=colour, label="_", scaley=False, **edge)
        ax.plot([], [], "^", color="0.3", label="no reliable mean")


def _draw_lines(ax: Axes, rows: pd.DataFrame, looks: dict[Any, Style]) -> None:
    shade, black = max(0.08, min(0.18, 0.4 / max(1, len(looks)))), {"color": "black"}
    for i, (hue, look) in enumerate(looks.items()):
        own = rows[rows.hue == hue]
        if len(model := own[own.is_model]):
            label = hue or labels.predictor_label(
                *model.iloc[0][["predictor", "predictor_options"]]
            )
            # Each line marks other points, so that lines lying on each other all stay visible.
            gap = max(len(looks), len(model) // 6) if len(model) > 12 else 1
            marked = {"zorder": 3, "markevery": slice(i * gap // len(looks), None, gap)}
            _draw_line(ax, model, literal(label), look | marked, shade)
        elif hue and len(own):
            ax.plot([], [], label=literal(hue), color=look["color"])
    for _, line in rows[~rows.is_model].groupby(["predictor", "predictor_options", "hue"]):
        name, options, hue = line.iloc[0][["predictor", "predictor_options", "hue"]]
        label = literal(labels.predictor_label(name, options))
        look = style.baseline_style(name, options)
        if line.best_possible.all():
            label += " (best possible)"
        elif label == "ridge":
            look |= {"color": "0.35", "linestyle": (0, (1, 2.2))}
        if hue:  # one black entry in the legend stands for this baseline in every colour
            _draw_line(ax, line.assign(**_UNDRAWN), label, look | black, 0)
            label, look = "_", look | {"color": looks[hue]["color"], "linewidth": 0.9}
        _draw_line(ax, line, label, look, shade=0 if hue else 0.06)


def _error_range(rows: pd.DataFrame, view: View, medians: bool) -> tuple[float, float]:
    """Room for the models and for where each line ends, but not for spikes or exact solutions."""
    models = rows.error[rows.is_model] if rows.is_model.any() else rows.error.clip(upper=1)
    by_k = view.x == ("k",)
    ends = rows.error[(rows.place == rows.place.max()) | (not by_k)]
    ends = ends[ends > models.min() / 30]
    least, most = min([models.min(), *ends]), max([models.max(), *ends, _LOWEST])
    if not by_k:
        return max(least, _LOWEST * most) / 1.5, most * 1.5
    # On polynomials the median of predicting zero is far below its mean of 1.
    top = np.clip(10 * models.max(), _LOWEST, 1) if medians else 1
    has_a_spike = (rows.predictor == "least_squares").any()
    return max(_LOWEST * top, min(least, 0.2 * top) / 2), max(top, most) * (
        4 if has_a_spike else 1.4
    )


def _y_axis(ax: Axes, rows: pd.DataFrame, view: View, medians: bool) -> None:
    """`rows` are those of all the panels that share this range."""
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


def _x_axis(ax: Axes, xs: Sequence[Any], view: View) -> None:
    if isinstance(xs[0], str):
        ax.set_xticks(range(len(xs)), map(literal, xs), rotation=30, ha="right")
        ax.set_xlim(-0.5, len(xs) - 0.5)
    elif view.x[0] == view.along and view.along != "push":
        ax.set_xlim(0 if view.along in ("k", "step") else None, max(1, xs[-1]))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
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
    words = re.sub("(/ error|less that) ", "\\1\n", labels.in_words(view))
    if view.measure in ("error", "median", "excess", LOSS) and not view.against:
        words = f"{'squared error' if view.measure in ('error', 'median') else words} / E[f(x)²]"
    return "median\n" * medians + "\n".join(map(literal, words.split("\n")))


def _with_places(rows: pd.DataFrame, view: View) -> tuple[pd.DataFrame, list[str]]:
    """With each row's `place` along x. Names, if x has those, stand at 0, 1, 2 and so on."""
    first = rows[view.x[0]]
    if len(view.x) == 1 and pd.api.types.is_any_real_numeric_dtype(first):
        return rows.assign(place=first.astype(float), is_name=False), []
    names = labels.of_rows(rows, view.x)
    if len(view.x) == 1:  # the axis says what they are the names of
        names = first.map(text).map(labels.name_in_words)
    places, order = pd.factorize(names)
    # Side by side, so that no interval hides another.
    line = rows.groupby(["is_model", "predictor", "predictor_options", "hue"], sort=False)
    in_panel = line.ngroup().groupby([rows.row, rows.col])
    shift = 0.7 * ((in_panel.rank("dense") - 0.5) / in_panel.transform("nunique") - 0.5)
    return rows.assign(place=places + shift, is_name=True), list(order)


def draw(rows: pd.DataFrame, view: View, medians: bool, width: float | None) -> Figure:
    """`rows` come from `views.numbers`. At another `width`, in inches, fonts keep their size."""
    hue_keys = [key for key in view.hue if key != "predictor"]
    rows = labels.in_order(rows, view.keys)
    rows = rows.assign(
        row=labels.of_rows(rows, view.row, "\n"),
        col=labels.of_rows(rows, view.col, "\n"),
        hue=labels.of_rows(rows, hue_keys),
        # Drawn among means, the median of an infinite one would look like the best of them.
        is_infinite=(rows.statistic == "median") & (not medians),
    )
    # The clean model is one line, whatever noise its jobs name.
    rows = rows.drop_duplicates(["row", "col", "hue", "predictor", *view.x, "error"])
    rows[VALUES] = rows[VALUES].mask(rows.is_infinite, axis=0)
    rows, names = _with_places(rows, view)
    hues = labels.in_order(rows[rows.is_model | (rows.hue != "")], hue_keys).hue.unique()
    ordered = all(pd.api.types.is_numeric_dtype(rows[key]) for key in hue_keys)
    looks = dict(zip(hues, style.model_styles(len(hues), ordered), strict=False))
    across = labels.in_order(rows, view.col).col.unique()
    panels = list(product(rows.row.unique(), across))
    columns = view.columns or (2 if len(panels) == 4 else min(len(panels), 3))
    columns = len(across) if view.row else columns
    down = -(-len(panels) // columns)
    across_inches = 3.1 if columns <= 3 else max(2.1, 10.4 / columns)
    size = np.array([max(5.5, across_inches * columns), (2.6 if down < 4 else 2.3) * down + 0.5])
    size *= [(stretch := (width or size[0]) / size[0]), stretch**0.5]
    figure = Figure(figsize=tuple(size), layout="constrained")
    for i, (row, col) in enumerate(panels):
        ax = figure.add_subplot(down, columns, i + 1)
        own = rows[(rows.row == row) & (rows.col == col)]
        _draw_lines(ax, own, looks)
        title = f"{row}\n{col}".strip("\n")
        title = re.sub("(tested on .*)(\ntested)? at σ", "\\1\nat σ", title)
        ax.set_title("\n".join(map(literal, title.split("\n"))))
        alike = {"row": rows[rows.row == row], "col": rows[rows.col == col], "panel": own}
        _y_axis(ax, alike.get(view.share_y, rows), view, medians)
        _x_axis(ax, names or sorted((own if len(own) else rows).place.unique()), view)
        if i % columns == 0:
            ax.set_ylabel(_y_label(view, medians))
        if i >= len(panels) - columns:
            ax.set_xlabel(literal(", ".join(_X_LABELS.get(key, key) for key in view.x)))
    style.add_legend(figure)
    return figure
