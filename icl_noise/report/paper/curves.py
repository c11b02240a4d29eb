"""The numbers that the paper's figures plot. Each is drawn from its table and saved beside it."""

import math

import pandas as pd

from icl_noise.report import shown
from icl_noise.report.grid import Grid
from icl_noise.report.groups import over_seeds
from icl_noise.report.paper.layouts import Layout
from icl_noise.store.columns import TRANSFORMER
from icl_noise.store.sweeps import JobRecord

_TRAINING_POINTS = 100


def narrowed(grid: Grid, layout: Layout) -> Grid:
    if (wanted := layout.drawn_at) is None:
        return grid
    return grid.where(sigma_train=min(grid.values("sigma_train"), key=lambda s: abs(s - wanted)))


def _results(grid: Grid, job: JobRecord, medians: bool = False) -> pd.DataFrame:
    rows = shown.results_of([job], grid.source.store, medians)
    plain_ridge = (rows.predictor == "ridge") & (rows.predictor_options == "")
    best_in = [] if medians else job.floor_cell_ids  # it has the lowest mean, not median
    return rows.assign(best_possible=plain_ridge & rows.cell_id.isin(best_in))


def drawn_results(grid: Grid, layout: Layout) -> pd.DataFrame:
    settings = [key for key in layout.keys if key != "sigma_test"]
    medians = shown.needs_medians(grid.jobs)
    rows = pd.concat(
        _results(grid, job, medians).assign(**{key: job.settings[key] for key in settings})
        for job in grid.jobs
    )
    if layout.only_noisy and rows.sigma_test.any():
        rows = rows[rows.sigma_test > 0]
    if layout.baselines is not None:
        wanted = rows.predictor.isin([TRANSFORMER, shown.FLOOR, *layout.baselines])
        rows = rows[wanted | rows.best_possible]
    return rows


def by_k(rows: pd.DataFrame, layout: Layout, excess: bool = False) -> pd.DataFrame:
    """From `drawn_results`: a row a panel, line and k, over all seeds."""
    rows = shown.as_excess(rows) if excess else rows
    is_model = rows.predictor == TRANSFORMER
    if layout.colour and not layout.colours_baselines:
        rows = rows.assign(**{layout.colour: rows[layout.colour].where(is_model)})
    line = [*layout.keys, "predictor", "predictor_options", "best_possible"]
    # Every job lists the same baseline results again, and they have no seed.
    rows = rows.drop_duplicates([*line, "k", "run_id"])
    return over_seeds(rows, [*line, "k"], lowest=-math.inf if excess else 0)


def window(grid: Grid) -> int:
    return -(-int(grid.settings["train_steps"]) // _TRAINING_POINTS)


def _loss_floor(grid: Grid, job: JobRecord) -> float:
    """Ridge's error averaged over k, if it was tested on prompts like those of the training."""
    s = job.settings
    alike = [("train_points", "eval_points"), ("train_target", "eval_target")]
    alike += [("noise", "test_noise"), ("noise_options", "test_noise_options")]
    if any(s[train] != s[test] for train, test in alike):
        return float("nan")
    rows = _results(grid, job)
    return float(rows.error[rows.best_possible & (rows.sigma_test == s["sigma_train"])].mean())


def by_step(grid: Grid) -> pd.DataFrame:
    """A row a `sigma_train` and window of steps, over all seeds."""
    parts = []
    for job in grid.jobs:
        history = grid.source.history(job).astype({"error": "float64"})
        windows = history.groupby((history.step - 1) // window(grid))
        rows = windows.agg({"step": "max", "error": shown.loss_statistic(grid.jobs), "dims": "min"})
        parts.append(
            rows.assign(sigma_train=job.settings["sigma_train"], floor=_loss_floor(grid, job))
        )
    rows = pd.concat(parts, ignore_index=True)
    rows = rows.assign(
        ci_low=rows.error, ci_high=rows.error, floor=rows.floor.where(rows.dims == rows.dims.max())
    )
    return over_seeds(rows, ["sigma_train", "step", "dims", "floor"])
