"""`plot` and `to_latex`: one figure or table of a sweep, from Python."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from icl_noise.errors import UserError
from icl_noise.report import statistics, tables
from icl_noise.report.grid import ResultGrid
from icl_noise.report.options import View
from icl_noise.report.sweeps import PreparedView, prepare_view, select_finished_jobs
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import JobRecord, find_sweep, load_sweeps


def _find_jobs(rows: pd.DataFrame, store: str | Path) -> ResultGrid:
    """Find the jobs that asked for these rows of `load_results`."""
    statistics.check_rows(rows)
    opened, name = Store.open(rows.attrs.get("store", store)), rows.attrs.get("sweep")
    rows = rows.drop_duplicates(["run_id", "baseline_id", "cell_id", "k"])
    # If any model is left, baselines are drawn beside those models alone.
    subjects = rows.run_id if rows.run_id.notna().any() else rows.baseline_id
    wanted = set(pd.concat([subjects, rows.cell_id], axis=1).dropna().itertuples(index=False))
    jobs, names, covered = dict[str, JobRecord](), dict[str, str](), set()
    for sweep in load_sweeps(opened, [name] if name else []):
        for job in ResultGrid.from_jobs("", sweep.jobs, opened).jobs:
            if pairs := wanted & {(folder.id, cell) for folder, cell in job.list_cells(opened)}:
                jobs[job.key], names[job.key] = job, sweep.name
                covered |= pairs
    if wanted - covered:
        raise UserError(f"no sweep in {opened.root} asked for some of these rows; pass their store")
    return ResultGrid(", ".join(dict.fromkeys(names.values())), tuple(jobs.values()), opened, rows)


def _prepare_one(sweep: str | pd.DataFrame, store: str | Path, view: View) -> PreparedView:
    if isinstance(sweep, str):
        opened = Store.open(store)
        grid = select_finished_jobs(find_sweep(opened, sweep), opened)
    else:
        grid = _find_jobs(sweep, store)
    parts = prepare_view(grid, view, "", strict=True)
    if len(parts) > 1:
        names = "; ".join(part.label for part in parts)
        raise UserError(
            f"more settings differ than one figure has axes; narrow with where: {names}"
        )
    return parts[0]


def plot(sweep: str | pd.DataFrame, store: str | Path = "outputs", **options: Any) -> Figure:
    """Draw a sweep, given by its id or by any rows of `run` or `load_results`.

    The options are those of `icl-figures --help`. The figure's `get_label()` gives its caption.

    >>> plot(results, hue="noise,sigma_train", where="sigma_test=0,1", width=5.5).savefig("a.pdf")
    """
    view = View.parse(options)
    if view.table:
        raise UserError("table: plot draws figures; use to_latex or summarise")
    prepared = _prepare_one(sweep, store, view)
    figure = prepared.draw()
    figure.set_label(str(prepared.caption))
    return figure


def to_latex(results: str | pd.DataFrame, store: str | Path = "outputs", **options: Any) -> str:
    """Return a LaTeX table of some results, or of a sweep's id, with the options of `plot`.

    The table has a line for each `row`, `hue` and predictor, and a column for each `col` and `x`.
    It needs the packages booktabs and graphicx.

    >>> print(to_latex(results, hue="sigma_train", k="d", rename={"3-NN": "nearest neighbours"}))
    """
    prepared = _prepare_one(results, store, View.parse(options | {"table": True}))
    return tables.format_latex(prepared.tabulate(), prepared.caption, prepared.view.measure)
