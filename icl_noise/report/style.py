"""Colours, fonts, the legend and the files: what every figure has in common."""

import io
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
from PIL import Image, PngImagePlugin

from icl_noise.report.labels import code_point, one_line, predictor_label
from icl_noise.store.files import atomic

Style = dict[str, Any]

_DPI = 150
_PALETTE = sns.color_palette("colorblind")
_BASELINES: dict[str, Style] = {
    "least_squares": {"color": "#009E73", "linestyle": (0, (5, 1.5))},
    "knn": {"color": "#CC79A7", "linestyle": (0, (3, 1, 1, 1))},
    "averaging": {"color": "#8C6D31", "linestyle": (0, (6, 1, 1, 1, 1, 1))},
    "ridge": {"color": "black", "linestyle": (0, (1, 1))},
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


def literal(words: str) -> str:
    """Users' text for a figure: out of Matplotlib's maths mode, and in signs that its font has."""
    font = get_font(findfont("DejaVu Sans"))
    signs = (
        sign if font.get_char_index(ord(sign)) else code_point(sign) for sign in one_line(words)
    )
    return "".join(signs).replace("$", r"\$")


def model_styles(count: int, ordered: bool) -> list[Style]:
    """From blue to red for values that have an order. Markers keep lines apart in grey print."""
    # Cool colours, then warm ones: a blend of the two would be a muddy green.
    cool = sns.blend_palette(_RAMP[:2], max(2, count // 2))[: max(1, count // 2)]
    warm = sns.blend_palette(_RAMP[2:], max(2, count - len(cool)))[::-1][: count - len(cool)][::-1]
    colours = cool + warm if ordered or not 4 < count <= len(_PALETTE) else _PALETTE[:count]
    return [{"color": c, "marker": _MARKERS[i % len(_MARKERS)]} for i, c in enumerate(colours)]


def baseline_style(name: str, options: str) -> Style:
    """The same for a baseline in every panel and figure, wherever it is run."""
    if options and not options.startswith("ks="):
        name = predictor_label(name, options)
    index = zlib.crc32(name.encode())
    other = {"color": _PALETTE[index % len(_PALETTE)], "linestyle": (0, (4, 1 + index % 3))}
    return {"linewidth": 1.2, **_BASELINES.get(name, other)}


def theme() -> AbstractContextManager[None]:
    ours: Any = {
        "pdf.fonttype": 42,
        "font.family": ["sans-serif", "DejaVu Sans"],  # the second has the signs that Arial lacks
        "axes.grid": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 9,
        "grid.color": "0.92",
        "lines.markersize": 3.5,
    }
    return mpl.rc_context({**sns.axes_style("ticks"), **sns.plotting_context("paper"), **ours})


def add_legend(figure: Figure) -> None:
    """One, above the panels."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        columns = max(1, int(figure.get_figwidth() / (0.7 + 0.065 * max(map(len, entries)))))
        place: Any = {"loc": "outside upper center", "ncols": columns, "frameon": False}
        figure.legend(list(entries.values()), list(entries), **place)
        figure.set_figheight(figure.get_figheight() + 0.19 * math.ceil(len(entries) / columns))


def save(figure: Figure, caption: str, png: Path, pdf: Path, stamp: str) -> None:
    """The PDF is undated and has no caption. The PNG has the caption below the figure."""
    # Laid out once for both, since that takes longer than drawing.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    with atomic(pdf) as beside:
        figure.savefig(beside, format="pdf", metadata={"CreationDate": None})
    width, height = figure.get_size_inches()
    size = max(7.5, 0.85 * width)  # a wide figure is shown smaller
    lines = textwrap.wrap(literal(caption), int(128 * width / size))
    figure.text(0.5, -0.06 / height, "\n".join(lines), ha="center", va="top", size=size, c="0.25")
    whole = Bbox.from_extents(0, -0.12 - size * len(lines) / 58, width, height)
    quick = {"compress_level": 0}
    figure.savefig(drawn := io.BytesIO(), dpi=_DPI, bbox_inches=whole, pil_kwargs=quick)
    (info := PngImagePlugin.PngInfo()).add_text("Comment", stamp)
    with atomic(png) as beside:  # with 256 colours it is a quarter of the size
        few = Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
        few.save(beside, "png", pnginfo=info)
