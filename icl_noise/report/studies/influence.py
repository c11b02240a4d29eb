"""Does a model reject a bad label, or follow it?"""

import pandas as pd
from matplotlib.figure import Figure

from icl_noise.report import style
from icl_noise.report.exhibits import Drawing, Exhibit, Output
from icl_noise.report.grid import Grid
from icl_noise.report.intervals import jackknife
from icl_noise.report.studies import lines
from icl_noise.specs.settings import text

_MEASURES = {"move": "mean move, the way least squares goes", "size": "mean size of the move"}


def _figure(rows: pd.DataFrame) -> Figure:
    panels = rows.groupby(["sigma_test", "measure"])
    figure, axes = style.panels(len(panels), len(_MEASURES))
    figure.set_size_inches(8.4, 1.3 * figure.get_figheight())
    for ax, (_, panel) in zip(axes, panels, strict=True):
        sigma, measure = panel.sigma_test.iloc[0], panel.measure.iloc[0]
        lines.draw(ax, panel, "push")
        top = 1.15 * panel.value[panel.predictor != "least_squares"].abs().max()
        ax.set(xlabel="push on one label", ylabel=_MEASURES[measure])
        ax.set_ylim(-top if measure == "move" else 0, top)
        ax.set_title(rf"$\sigma_\mathrm{{test}}$ = {text(sigma)}")
    return figure


def write(grid: Grid, output: Output) -> list[Exhibit]:
    rows = lines.probe_rows(grid, "push", move=jackknife, size=jackknife)
    words = lines.caption(
        grid,
        f"One of {grid.settings['eval.points'] - 1} labels is pushed, on top of the test noise.",
        "Both axes are in standard deviations of the clean label.",
        f"Bands are 90% intervals over {grid.covered}.",
    )
    return [output.figure("influence", Drawing(rows, words, lambda: _figure(rows)))]
