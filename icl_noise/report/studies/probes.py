"""Where a bad label hurts most, and whether a model looks away from it."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from icl_noise.report import captions, style
from icl_noise.report.exhibits import Drawing, Exhibit, Output
from icl_noise.report.grid import Grid
from icl_noise.report.intervals import jackknife, ratio
from icl_noise.report.labels import value_label
from icl_noise.report.studies import lines


def _figure(rows: pd.DataFrame, x: str, labels: tuple[str, str], level: float) -> Figure:
    """A panel for each `sigma_test`, with a line at `level`."""
    panels = rows.groupby("sigma_test")
    figure, axes = style.panels(len(panels))
    figure.set_figheight(1.2 * figure.get_figheight())
    for ax, (sigma, panel) in zip(axes, panels, strict=True):
        lines.draw(ax, panel, x)
        ax.axhline(level, color="black", linewidth=0.8)
        ax.set(xlabel=labels[0], title=value_label("sigma_test", sigma))
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        style.label_left_edge(ax, labels[1])
    return figure


def position(grid: Grid, output: Output) -> list[Exhibit]:
    rows = lines.probe_rows(grid, "back", error=jackknife, rise=jackknife)
    words = lines.caption(
        grid,
        f"One of {grid.settings['eval.points'] - 1} labels gets the test noise.",
        "The rise is the last query's error less that on the same prompt with clean labels.",
        f"Bands are 90% intervals over {grid.covered}.",
        *captions.costs(grid),
    )
    labels = ("demonstrations back from the query (1 is the last)", r"rise in error / $E[f(x)^2]$")
    rises = rows[rows.measure == "rise"]
    return [
        output.figure("position", Drawing(rows, words, lambda: _figure(rises, "back", labels, 0)))
    ]


def attention(grid: Grid, output: Output) -> list[Exhibit]:
    rows = lines.probe_rows(
        grid, "layer", corrupted=jackknife, clean=jackknife, ratio=lambda v: ratio(np.log(v))
    )
    words = lines.caption(
        grid,
        "The last query's attention to a token with a corrupted label, over that to one with a",
        "clean label, both averaged over heads. Below 1, a layer looks away from corrupted labels.",
        f"Bands are 90% intervals over {grid.covered}.",
    )
    labels, ratios = ("layer", "attention, corrupted / clean"), rows[rows.measure == "ratio"]
    return [
        output.figure(
            "attention", Drawing(rows, words, lambda: _figure(ratios, "layer", labels, 1))
        )
    ]
