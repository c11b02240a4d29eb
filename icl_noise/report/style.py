"""Colours, fonts, the legend and the files: what every figure has in common."""

import math
import textwrap
import zlib
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.transforms import Bbox

from icl_noise.report.labels import Caption, format_code_point, label_predictor, make_one_line
from icl_noise.store.files import write_atomically

Style = dict[str, Any]

_CHARACTER_WIDTH = 0.55
"""The mean width of a character, as a share of the font's size."""
_PALETTE = sns.color_palette("colorblind")
BEST_POSSIBLE: Style = {"color": "black", "linestyle": (0, (1, 1))}
_BASELINES: dict[str, Style] = {
    "least_squares": {"color": "#009E73", "linestyle": (0, (5, 1.5))},
    "knn": {"color": "#CC79A7", "linestyle": (0, (3, 1, 1, 1))},
    "averaging": {"color": "#8C6D31", "linestyle": (0, (6, 1, 1, 1, 1, 1))},
    "ridge": {"color": "0.35", "linestyle": (0, (1, 2.2))},
    "zero": {"color": "0.55", "linestyle": (0, (2, 2))},
    "ridge_cv": {"color": "#7B3294", "linestyle": (0, (1, 1)), "marker": "x"},
    "bayesian_ridge": {"color": "black", "linestyle": (0, (3, 1)), "marker": "+"},
    "random_forest": {"color": "#8C6D31", "linestyle": (0, (2, 1)), "marker": "2"},
    "huber": {"color": "#00757F", "linestyle": (0, (4, 1, 1, 1)), "marker": "*"},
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


def escape_for_figure(words: str) -> str:
    """Keep users' text out of Matplotlib's maths mode, and to characters that its font has."""
    font = get_font(findfont("DejaVu Sans"))
    signs = (
        s if font.get_char_index(ord(s)) else format_code_point(s) for s in make_one_line(words)
    )
    return "".join(signs).replace("$", r"\$")


def choose_model_styles(count: int, ordered: bool) -> list[Style]:
    """Return a colour and a marker for each line: from blue to red if the values are `ordered`."""
    # Cool colours, then warm ones: a blend of the two would be a muddy green.
    cool = sns.blend_palette(_RAMP[:2], max(2, count // 2))[: max(1, count // 2)]
    warm = sns.blend_palette(_RAMP[2:], max(2, count - len(cool)))[::-1][: count - len(cool)][::-1]
    colours = cool + warm if ordered or not 4 < count <= len(_PALETTE) else _PALETTE[:count]
    return [{"color": c, "marker": _MARKERS[i % len(_MARKERS)]} for i, c in enumerate(colours)]


def choose_baseline_style(name: str, options: str) -> Style:
    """Return a baseline's style, which is the same in every panel and figure."""
    if options and not options.startswith("ks="):
        name = label_predictor(name, options)
    index = zlib.crc32(name.encode())
    other = {"color": _PALETTE[index % len(_PALETTE)], "linestyle": (0, (4, 1 + index % 3))}
    return {"linewidth": 1.2, **_BASELINES.get(name, other)}


def theme(small_text: bool = False) -> AbstractContextManager[None]:
    ours: Any = {
        "font.family": ["sans-serif", "DejaVu Sans"],  # the second has the signs that Arial lacks
        "axes.grid": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 7 if small_text else 9,
        "grid.color": "0.92",
        "lines.markersize": 2.5 if small_text else 3.5,
    }
    sizes = sns.plotting_context("paper")
    sizes = {key: 0.73 * size for key, size in sizes.items()} if small_text else sizes
    return mpl.rc_context({**sns.axes_style("ticks"), **sizes, **ours})


class PaperFigure(Figure):
    """A figure that embeds TrueType fonts, since publishers refuse Matplotlib's default, Type 3."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with mpl.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)


def wrap_label(words: str, inches: float, font_size: float | None = None) -> str:
    """Escape a label, and break its lines to fit a width, but not around an equals sign."""
    font_size = font_size or mpl.rcParams["axes.titlesize"]
    characters = max(8, int(inches * 72 / (_CHARACTER_WIDTH * font_size)))
    unbroken = words.replace(" = ", "\0=\0").replace("at σ", "at\0σ")
    lines = (line for part in unbroken.split("\n") for line in textwrap.wrap(part, characters))
    return "\n".join(escape_for_figure(line.replace("\0", " ")) for line in lines)


def add_legend(figure: Figure) -> None:
    """Add one legend above the panels, and make the figure taller by its height."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if not entries:
        return
    inches_per_em = mpl.rcParams["legend.fontsize"] / 72
    characters = int((figure.get_figwidth() / inches_per_em - 5) / _CHARACTER_WIDTH)
    texts = [textwrap.fill(label, characters, break_long_words=False) for label in entries]
    entry_width = inches_per_em * (5 + _CHARACTER_WIDTH * max(map(len, texts)))
    columns = max(1, int(figure.get_figwidth() / entry_width))
    place: Any = {"loc": "outside upper center", "ncols": columns, "frameon": False}
    figure.legend(list(entries.values()), texts, **place)
    lines = math.ceil(sum(text.count("\n") + 1 for text in texts) / columns)
    figure.set_figheight(figure.get_figheight() + 1.55 * inches_per_em * lines)


def save(figure: Figure, caption: Caption, png: Path, pdf: Path, stamp: str) -> None:
    """Save an undated PDF, and a PNG that has the caption and the settings below the figure."""
    # Laid out once for both, since that takes longer than drawing.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    with write_atomically(pdf) as temporary:
        figure.savefig(temporary, format="pdf", metadata={"CreationDate": None})
    width, height = figure.get_size_inches()
    size, bottom = max(7.5, 0.85 * width), -0.06  # a wide figure is shown smaller
    paragraphs = [(caption.text, size, "0.1"), (caption.settings, 0.85 * size, "0.4")]
    for words, points, grey in paragraphs:
        wrapped = wrap_label(make_one_line(words), width - 0.2, points)
        figure.text(0.1 / width, bottom / height, wrapped, va="top", size=points, color=grey)
        bottom -= 0.06 + (wrapped.count("\n") + 1) * points / 58
    with write_atomically(png) as temporary:
        box = Bbox.from_extents(0, bottom, width, height)
        figure.savefig(temporary, format="png", dpi=150, bbox_inches=box, metadata={"Hash": stamp})
