"""Which of the mixture's two changes matters: that of the noise's kind, or that of its sigma?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from icl_noise.report.exhibits import Exhibit, Output
from icl_noise.report.grid import Grid
from icl_noise.report.intervals import ratio
from icl_noise.report.studies import comparisons, lines
from icl_noise.report.studies.comparisons import Entry, errors, mean
from icl_noise.report.views import View
from icl_noise.specs.settings import text


def _entries(models: pd.DataFrame, grid: Grid) -> Iterator[Entry]:
    for (noise, sigma, line), own in models.groupby(["test_noise", "sigma_test", "line"]):
        yield mean(f"{noise} {text(sigma)}", str(line), errors(own, grid, [int(own.k.max())]))


def _penalties(grid: Grid) -> Iterator[Entry]:
    if "gaussian" not in grid.values("test_noise"):
        return
    rows = lines.probe_rows(grid, "k", penalty=lambda values: ratio(np.log(values)))
    for _, row in lines.named(rows[rows.is_model & (rows.k == rows.k.max())]).iterrows():
        name = f"penalty, gaussian {text(row.sigma_test)}"
        yield Entry(name, row.line, row.value, row.ci_low, row.ci_high)


def write(grid: Grid, output: Output) -> list[Exhibit]:
    rows = lines.named(grid.rows[grid.rows.k == grid.rows.k.max()])
    drawn = rows if rows.infinite_variance.all() else rows[~rows.infinite_variance]
    words = (
        "Mean error at the last k, a row a test noise and its sigma. A model's outputs are "
        "bounded, so its mean error exists under every noise. A penalty is that of the ridge whose "
        "predictions are closest to the model's."
    )
    entries = [*_entries(rows[rows.is_model], grid), *_penalties(grid)]
    key = "In the legend, kinds=gaussian fixes the kind of noise, and spread=0.0 fixes its sigma."
    return [
        comparisons.figure(grid, output, drawn, View("sigma_test", "line", "test_noise"), key),
        comparisons.table(grid, output, entries, words),
    ]
