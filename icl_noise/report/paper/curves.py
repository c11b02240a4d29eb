"""The numbers that the paper's figures plot. Each is drawn from its table and saved beside it."""

import pandas as pd

from icl_noise.report.grid import Grid
from icl_noise.report.groups import over_seeds
from icl_noise.report.paper.layouts import Layout
from icl_noise.store.columns import TRANSFORMER
from icl_noise.store.results import read_cells
from icl_noise.store.sweeps import JobRecord

_TRAINING_POINTS = 100


def narrowed(grid: Grid, layout: Layout) -> Grid:
    if (wanted := layout.drawn_at) is None:
        return grid
    return grid.where(sigma_train=min(grid.values("sigma_train"), key=lambda s: abs(s - wanted)))


def _results(grid: Grid, job: JobRecord) -> pd.DataFrame:
    rows = read_cells(job.results(grid.source.store))
    plain_ridge = (rows.predictor == "ridge") & (rows.predictor_options == "")
    return rows.assign(best_possible=plain_ridge & rows.cell_id.isin(job.floor_cell_ids))


def by_k(grid: Grid, layout: Layout) -> pd.DataFrame:
    """A row a panel, line and k, over all seeds."""
    settings = [key for key in layout.keys if key != "sigma_test"]
    rows = pd.concat(
        _results(grid, job).assign(**{key: job.settings[key] for key in settings})
        for job in grid.jobs
    )
    if layout.only_noisy and rows.sigma_test.any():
        rows = rows[rows.sigma_test > 0]
    if layout.baselines is not None:
        rows = rows[rows.predictor.isin([TRANSFORMER, *layout.baselines]) | rows.best_possible]
    is_model = rows.predictor == TRANSFORMER
    if layout.colour and not layout.colours_baselines:
        rows = rows.assign(**{layout.colour: rows[layout.colour].where(is_model)})
    line = [*layout.keys, "predictor", "predictor_options", "best_possible"]
    # Every job lists the same baseline results again, and they have no seed.
    return over_seeds(rows.drop_duplicates([*line, "k", "run_id"]), [*line, "k"])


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
        rows = windows.agg(step=("step", "max"), error=("error", "mean"), dims=("dims", "min"))
        parts.append(
            rows.assign(sigma_train=job.settings["sigma_train"], floor=_loss_floor(grid, job))
        )
    rows = pd.concat(parts, ignore_index=True)
    rows = rows.assign(
        ci_low=rows.error, ci_high=rows.error, floor=rows.floor.where(rows.dims == rows.dims.max())
    )
    return over_seeds(rows, ["sigma_train", "step", "dims", "floor"])
