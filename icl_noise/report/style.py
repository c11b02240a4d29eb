"""Colours, axes and files: what every figure has in common."""

import math
import re
import textwrap
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox

from icl_noise.report.labels import literal, predictor_label
from icl_noise.store.files import atomic

Style = dict[str, Any]

ERROR = r"squared error / $E[f(x)^2]$"
EXCESS_LINEAR_BELOW = 1e-3
NAMES = "place of the name"
"""The column that stands for an x of names, whose points no line may join."""

_PALETTE = sns.color_palette("colorblind")
_BASELINES: dict[str, Style] = {
    "least_squares": {"color": "#009E73", "linestyle": (0, (5, 1.5))},
    "knn": {"color": "#CC79A7", "linestyle": (0, (3, 1, 1, 1))},
    "averaging": {"color": "#8C6D31", "linestyle": (0, (6, 1, 1, 1, 1, 1))},
    "ridge": {"color": "black", "linestyle": (0, (1, 1))},
    "zero": {"color": "0.55", "linestyle": (0, (2, 2))},
    "ridge_cv": {"color": "#7B3294", "linestyle": (0, (1, 1)), "marker": "x"},
    "huber": {"color": "#00757F", "linestyle": (0, (4, 1, 1, 1)), "marker": "+"},
    "lad": {"color": "#8A9A00", "linestyle": (0, (3, 1.5)), "marker": "1"},
    "posterior_mean": {"color": "black", "linestyle": "-", "linewidth": 0.8},
    "lasso": {"color": "#7B3294", "linestyle": (0, (4, 1)), "marker": "x"},
    "logistic": {"color": "#009E73", "linestyle": (0, (1, 1)), "marker": "2"},
    "fitted_network": {"color": "#00757F", "linestyle": (0, (2, 1)), "marker": "3"},
    "greedy_tree": {"color": "#8A9A00", "linestyle": (0, (5, 1)), "marker": "4"},
    "boosting": {"color": "#E69F00", "linestyle": (0, (2, 1)), "marker": "+"},
    "kernel_ridge": {"color": "0.25", "linestyle": (0, (1, 1))},
}
# Blue to red through orange: no pale middle, and the ends differ for every kind of colour vision.
_RAMP = ["#08519C", "#56B4E9", "#E69F00", "#D55E00", "#A50F15"]
_MARKERS = "osD^vPX<>"


def model_styles(count: int) -> list[Style]:
    """For lines in rising order of `sigma_train`. Markers keep them apart in grey print."""
    # Cool colours, then warm ones: a blend of the two would be a muddy green.
    cool = sns.blend_palette(_RAMP[:2], max(2, count // 2))[: max(1, count // 2)]
    warm_count = count - len(cool)
    warm = sns.blend_palette(_RAMP[2:], max(2, warm_count))[max(2, warm_count) - warm_count :]
    return [
        {"color": colour, "marker": _MARKERS[i % len(_MARKERS)]}
        for i, colour in enumerate(cool + warm)
    ]


def error_label(medians: bool) -> str:
    return f"median\n{ERROR}" if medians else ERROR


def excess_label(medians: bool) -> str:
    return ("excess of the median" if medians else "excess over the floor") + r" / $E[f(x)^2]$"


def baseline_style(name: str, options: str = "") -> Style:
    """The same for a baseline in every panel and figure, wherever it is run."""
    if options and not options.startswith("ks="):
        name = predictor_label(name, options)
    index = zlib.crc32(name.encode())
    other = {"color": _PALETTE[index % len(_PALETTE)], "linestyle": (0, (4, 1 + index % 3))}
    return {"linewidth": 1.2, **_BASELINES.get(name, other)}


@contextmanager
def theme() -> Iterator[None]:
    extra: Any = {
        "pdf.fonttype": 42,
        "font.family": ["sans-serif", "DejaVu Sans"],  # the second has the signs that Arial lacks
        "axes.grid": True,
        "grid.color": "0.92",
        "lines.markersize": 3.5,
    }
    base = {**sns.axes_style("ticks"), **sns.plotting_context("paper", font_scale=1.05)}
    with mpl.rc_context({**base, **extra, "axes.spines.top": False, "axes.spines.right": False}):
        yield


def staggered(index: int, lines: int, points: int) -> slice:
    """Which points of a line get markers, so that lines lying on each other all stay visible."""
    gap = max(lines, points // 6) if points > 12 else 1
    return slice(index * gap // lines, None, gap)


def banded(ax: Axes, rows: pd.DataFrame, x: str, label: str, look: Style, shade: float) -> None:
    """A line of `error` against `x`, with its interval as a band whose opacity is `shade`."""
    rows, colour = rows.sort_values(x), look["color"]
    if len(rows) == 1 or x == NAMES:
        look, shade = {"marker": "_", **look, "markersize": 6, "linestyle": "", "markevery": 1}, 0
        ax.vlines(rows[x], rows.ci_low, rows.ci_high, color=colour, alpha=0.5)
    ax.plot(rows[x], rows.error, label=label, **look)
    if shade:
        # The edges show where each band ends, where several lie on one another.
        tints: Any = {"facecolor": (colour, shade), "edgecolor": (colour, 2 * shade), "lw": 0.3}
        ax.fill_between(rows[x], rows.ci_low, rows.ci_high, **tints)


def at_infinity(ax: Axes, xs: Sequence[float], label: str, colour: Any) -> None:
    """Triangles on the top edge."""
    look: Any = {"color": colour, "clip_on": False, "transform": ax.get_xaxis_transform()}
    ax.plot(xs, [1] * len(xs), "^", label=label, scaley=False, in_layout=False, **look)


def panels(count: int, columns: int | None = None) -> tuple[Figure, list[Axes]]:
    """Up to three panels a row, unless told. Those of a large grid are smaller."""
    columns = columns or (2 if count == 4 else min(count, 3))
    rows = -(-count // columns)
    width, height = (
        (3.1 if columns <= 3 else 2.6 if columns == 4 else 2.1),
        2.6 if count < 10 else 2,
    )
    figure = Figure(figsize=(max(5.5, width * columns), height * rows + 0.5), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def log_axis(ax: Axes, label: str, low: float, high: float) -> None:
    """A log scale between fixed limits, which spikes and exact zeros run off."""
    ax.set_yscale("log")
    ax.set_ylim(low, high)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
    if high / low < 5:
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    elif high / low < 100:
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    label_left_edge(ax, label)


def log_x_axis(ax: Axes, xs: Sequence[float]) -> None:
    """Over a short range, matplotlib would label minor ticks, and those labels overlap."""
    ax.set_xscale("log")
    ax.xaxis.set_minor_formatter(NullFormatter())
    if xs[-1] / xs[0] < 100:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_major_formatter("{x:g}")


def label_left_edge(ax: Axes, label: str) -> None:
    spec = ax.get_subplotspec()
    if spec is not None and spec.is_first_col():
        ax.set_ylabel(label)


def excess_axis(ax: Axes, label: str, models: pd.DataFrame) -> None:
    """Logarithmic, but linear around 0: on a sample of prompts an excess can be negative."""
    ax.set_yscale("symlog", linthresh=EXCESS_LINEAR_BELOW, linscale=0.5)
    ax.set_ylim(min(-EXCESS_LINEAR_BELOW, 1.5 * models.error.min()), 5 * max(1, models.error.max()))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.axhline(0, color="black", linewidth=0.8)
    label_left_edge(ax, label)


def k_axis(ax: Axes, last: int) -> None:
    ax.set_xlim(0, last)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))


def with_legend(figure: Figure, width: float | None = None) -> Figure:
    """One legend above the panels. At another `width`, in inches, the fonts keep their size."""
    if width:
        figure.set_size_inches(
            width, figure.get_figheight() * (width / figure.get_figwidth()) ** 0.5
        )
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        letters = max(len(re.sub(r"\$.*?\$", "sigma", label)) for label in entries)
        columns = max(1, int(figure.get_figwidth() / (0.6 + 0.065 * letters)))
        place: Any = {"loc": "outside upper center", "ncols": columns, "frameon": False}
        figure.legend(list(entries.values()), list(entries), **place)
        figure.set_figheight(figure.get_figheight() + 0.17 * math.ceil(len(entries) / columns))
    return figure


def _write(figure: Figure, path: Path, **options: Any) -> None:
    with atomic(path) as beside:
        figure.savefig(beside, format=path.suffix[1:], dpi=170, **options)


def save(figure: Figure, caption: str, png: Path, pdf: Path | None = None, stamp: str = "") -> None:
    """The PDF is undated and has no caption. The PNG has the caption below the figure."""
    # Laid out once for both, since that takes longer than drawing.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    if pdf:
        _write(figure, pdf, metadata={"CreationDate": None})
    width, height = figure.get_size_inches()
    lines = textwrap.wrap(literal(caption), int(width * 17))
    figure.text(0.5, -0.06 / height, "\n".join(lines), ha="center", va="top", size=7.5, c="0.25")
    whole = Bbox.from_extents(0, -0.12 - 0.13 * len(lines), width, height)
    _write(figure, png, bbox_inches=whole, metadata={"Comment": stamp})
