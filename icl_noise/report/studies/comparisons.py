"""A study's figure through the one faceted plot, and its table of paired comparisons."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from icl_noise.data.streams import Array
from icl_noise.report import captions, exhibits, statistics
from icl_noise.report.exhibits import Exhibit, Output
from icl_noise.report.grid import Grid
from icl_noise.report.intervals import Interval, jackknife, ratio
from icl_noise.report.labels import predictor_label
from icl_noise.report.studies import lines
from icl_noise.report.views import View
from icl_noise.specs.settings import text
from icl_noise.store.batches import batch_sizes, leave_one_out
from icl_noise.store.tails import EXACT


class Entry(NamedTuple):
    row: str
    column: str
    value: float
    ci_low: float = np.nan
    ci_high: float = np.nan
    note: str = ""

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "no reliable mean"
        value, low, high = (f"{x:,.0f}" if abs(x) >= 1e3 else f"{x:.3g}" for x in self[2:5])
        interval = "" if np.isnan(self.ci_low) else f" [{low}, {high}]"
        return f"{value}{interval} {self.note}".strip()


def errors(rows: pd.DataFrame, grid: Grid, ks: Sequence[int]) -> Array:
    """`(seeds, 1 + batches)`: the mean over `ks` for one line of `grid.rows`, or NaN for none."""
    read = rows[rows.k.isin(ks)]
    if not (read.finite_mean & (read.infinite_variance | ~read.heavy_tails)).all():
        return np.full((1, 3), np.nan)
    results = rows.sort_values("seed").drop_duplicates("seed")
    store, sizes = grid.source.store, batch_sizes(int(results["eval.prompts"].iloc[0]))
    pairs = zip(results.subject, results.cell_id, strict=True)
    means = (grid.source.read(store.subject(subject), cell_id)[:, ks] for subject, cell_id in pairs)
    return np.array([leave_one_out(one, sizes).mean(axis=1) for one in means])


def mean(row: str, column: str, values: Array, note: str = "") -> Entry:
    found = Interval(0, np.nan, np.nan) if values.max() < EXACT else jackknife(values)
    return Entry(row, column, found.value, max(found.low, 0), found.high, note)


def over(row: str, column: str, values: Array, reference: Array) -> Iterator[Entry]:
    """Their paired ratio, unless either is exact."""
    if values.min() > EXACT and reference.min() > EXACT:
        yield Entry(row, column, *ratio(np.log(values / reference)))


def baselines(rows: pd.DataFrame, grid: Grid, ks: Sequence[int]) -> dict[str, Array]:
    """By label, those that ran at all of `ks`, and have a mean there. The lowest comes first."""
    found = {
        predictor_label(*map(str, name)): errors(own, grid, ks)
        for name, own in rows[~rows.is_model].groupby(["predictor", "predictor_options"])
        if set(ks) <= set(own.k[own.finite_mean & ~own.heavy_tails])
    }
    return dict(sorted(found.items(), key=lambda pair: pair[1][:, 0].mean()))


def floor_among(found: dict[str, Array]) -> Array | None:
    """Takes it out of the result of `baselines`."""
    names = [name for name in found if name.startswith(predictor_label(statistics.FLOOR))]
    floors = [found.pop(name) for name in names]
    return floors[0] if floors else None


def trained(sigma: float) -> str:
    return f"trained at {text(sigma)}" if sigma else "trained clean"


def figure(grid: Grid, output: Output, rows: pd.DataFrame, view: View, *notes: str) -> Exhibit:
    def caption(own: Grid, *more: str) -> str:
        return lines.caption(own, *notes, *(n for n in more if not n.startswith("These vary")))

    return output.figure(grid.settings["study"], exhibits.of_view(rows, grid, view, caption))


def table(grid: Grid, output: Output, entries: Sequence[Entry], words: str) -> Exhibit:
    cells: dict[str, dict[str, str]] = {}
    for entry in entries:
        cells.setdefault(entry.row, {" ": entry.row})[entry.column] = str(entry)
    intervals = f"Brackets are 90% intervals over {grid.covered}; ratios are paired in those."
    caption = " ".join([words, intervals, *captions.costs(grid)])
    exhibit = Exhibit(pd.DataFrame(cells.values()).fillna(""), caption)
    output.tables(f"{grid.settings['study']}_table", pd.DataFrame(entries), [exhibit])
    return exhibit
