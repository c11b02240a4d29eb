"""Does a model's ridge penalty follow the test noise, or stay where training put it?"""

from pathlib import Path

import numpy as np

from icl_noise.report import style
from icl_noise.report.exhibits import Exhibit, save_figure
from icl_noise.report.grid import Grid
from icl_noise.report.intervals import jackknife, ratio
from icl_noise.report.studies import lines
from icl_noise.store.columns import TRANSFORMER

_LOWEST = 0.01


def write(grid: Grid, stem: Path) -> list[Exhibit]:
    rows = lines.probe_rows(grid, "k", penalty=lambda v: ratio(np.log(v)), distance=jackknife)
    by_k, models = rows.groupby("k"), rows[rows.predictor == TRANSFORMER]
    figure, axes = style.panels(2 * len(by_k), len(by_k))
    sigmas = np.linspace(0, max(grid.sigmas), 200)
    highest = models.groupby("measure").value.max()
    for above, below, (k, at_k) in zip(axes, axes[len(by_k) :], by_k, strict=False):
        lines.draw(above, at_k[at_k.measure == "penalty"], "sigma_test")
        lines.draw(below, at_k[at_k.measure == "distance"], "sigma_test")
        above.plot(
            sigmas, sigmas**2, color="0.8", lw=4, zorder=1, label=r"$\sigma_\mathrm{test}^2$"
        )
        above.set_title(f"$k$ = {k}")
        top = 2 * max(1, highest["penalty"], sigmas[-1] ** 2)
        style.log_errors([above], "closest ridge penalty", _LOWEST, top)
        below.set(xlabel=r"test noise $\sigma_\mathrm{test}$", ylim=(0, 1.2 * highest["distance"]))
        style.label_left_edge(below, r"squared distance from it / $E[f(x)^2]$")
    noise = lines.with_options(grid.settings["test_noise"], grid.settings["test_noise_options"])
    words = lines.caption(
        grid,
        f"Test noise {noise}. Above, the one penalty whose predictions are closest in mean square;",
        "below, how far from them the predictor still is.",
        f"Bands are 90% intervals over {grid.covered}.",
    )
    return [save_figure(style.finish(figure, words), rows, words, stem)]
