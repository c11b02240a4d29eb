"""Does a model's ridge penalty follow the test noise, or stay where training put it?"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from icl_noise.report import style
from icl_noise.report.exhibits import Drawing, Exhibit, Output
from icl_noise.report.grid import Grid
from icl_noise.report.intervals import jackknife, ratio
from icl_noise.report.studies import lines

_LOWEST = 0.01


def _figure(rows: pd.DataFrame) -> Figure:
    by_k, models = rows.groupby("k"), rows[rows.is_model]
    figure, axes = style.panels(2 * len(by_k), len(by_k))
    sigmas = np.linspace(0, rows.sigma_test.max(), 200)
    highest = models.groupby("measure").value.max()
    for above, below, (k, at_k) in zip(axes, axes[len(by_k) :], by_k, strict=False):
        lines.draw(above, at_k[at_k.measure == "penalty"], "sigma_test")
        lines.draw(below, at_k[at_k.measure == "distance"], "sigma_test")
        above.plot(
            sigmas, sigmas**2, color="0.8", lw=4, zorder=1, label=r"$\sigma_\mathrm{test}^2$"
        )
        above.set_title(f"$k$ = {k}")
        top = 2 * max(1, highest["penalty"], sigmas[-1] ** 2)
        style.log_axis(above, "closest ridge penalty", _LOWEST, top)
        below.set(xlabel=r"test noise $\sigma_\mathrm{test}$", ylim=(0, 1.2 * highest["distance"]))
        style.label_left_edge(below, r"squared distance from it / $E[f(x)^2]$")
    return figure


def write(grid: Grid, output: Output) -> list[Exhibit]:
    rows = lines.probe_rows(grid, "k", penalty=lambda v: ratio(np.log(v)), distance=jackknife)
    words = lines.caption(
        grid,
        "Above, the ridge penalty whose predictions are closest to the predictor's in mean square;",
        "below, the distance that is left between the two.",
        f"Bands are 90% intervals over {grid.covered}.",
    )
    return [output.figure("shrinkage", Drawing(rows, words, lambda: _figure(rows)))]
