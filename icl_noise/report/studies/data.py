"""Studies of other data: further tasks, shifts, and the worst case."""

from collections.abc import Iterator

import pandas as pd

from icl_noise.report.exhibits import Exhibit, Output
from icl_noise.report.grid import Grid
from icl_noise.report.labels import with_options
from icl_noise.report.studies import comparisons
from icl_noise.report.studies.comparisons import Entry, errors, mean, over, trained
from icl_noise.report.views import View
from icl_noise.specs.settings import text

_AT_THE_LAST_K = (
    "Mean error at the last k. The best baseline is, the floor apart, the one with the lowest "
    "error on the better model's prompts."
)
_AGAINST = {"nobody": "at random", "model": "worst for the model"}


def _against_baselines(row: str, rows: pd.DataFrame, grid: Grid) -> Iterator[Entry]:
    """`rows` are of one test: the models of each training noise, and the baselines."""
    ks = [int(rows.k.max())]
    by_noise = rows[rows.is_model].groupby(rows.sigma_train > 0)
    models = {bool(is_noisy): errors(own, grid, ks) for is_noisy, own in by_noise}
    for is_noisy, values in models.items():
        yield mean(row, "trained noisy" if is_noisy else "trained clean", values)
    if len(models) == 2:
        yield from over(row, "noisy / clean", models[True], models[False])
    better = min(models, key=lambda is_noisy: models[is_noisy][:, 0].mean())
    beside = rows[(rows.sigma_train > 0) == better]
    floor = comparisons.floor_among(rivals := comparisons.baselines(beside, grid, ks))
    for name, best in list(rivals.items())[:1]:
        yield mean(row, "best baseline", best, name)
        yield from over(row, "better model / best baseline", models[better], best)
    if "least squares" in rivals:
        yield from over(
            row, "better model / least squares", models[better], rivals["least squares"]
        )
    if floor is not None:
        yield mean(row, "floor", floor)


def _table(grid: Grid, output: Output, rows: pd.DataFrame, names: "pd.Series[str]") -> Exhibit:
    """A row for each of `names` and `sigma_test`. Its noisy model has the most training noise."""
    rows = rows[
        rows.sigma_train.isin([0])
        | (rows.sigma_train == rows.groupby(names).sigma_train.transform("max"))
    ]
    labels = names + ", sigma_test " + rows.sigma_test.map(text)
    parts = rows.groupby(labels, sort=False)
    entries = [one for row, own in parts for one in _against_baselines(str(row), own, grid)]
    return comparisons.table(grid, output, entries, _AT_THE_LAST_K)


def tasks(grid: Grid, output: Output) -> list[Exhibit]:
    rows = grid.rows
    names = rows.task + ", d = " + rows["task.dim"].map(text)
    rank = rows.groupby("task").sigma_test.rank(method="dense")
    rows = rows.assign(panel=names + "\ntest noise " + rows.sigma_test.map(text), rank=rank)
    lines = rows.sigma_train.map(trained)
    if (rows[rows.sigma_train > 0].groupby("task").sigma_train.nunique() == 1).all():
        lines = lines.where(rows.sigma_train == 0, "trained noisy")
    noises = rows[rows.sigma_train > 0][["task", "noise", "sigma_train"]].drop_duplicates()
    each = "; ".join(f"{task}: {noise} {text(sigma)}" for task, noise, sigma in noises.to_numpy())
    view = View(hue="line", col="panel", one_range_for="panel", columns=len(names.unique()))
    drawn = rows.assign(line=lines).sort_values("rank", kind="stable")
    notes = [f"Training noise is, for {each}."] * bool(each)
    return [
        comparisons.figure(grid, output, drawn, view, *notes),
        _table(grid, output, rows, names),
    ]


def _named(rows: pd.DataFrame, key: str) -> "pd.Series[str]":
    pairs = zip(rows[key], rows[f"{key}_options"], strict=True)
    return pd.Series([with_options(*pair) for pair in pairs], rows.index)


def shift(grid: Grid, output: Output) -> list[Exhibit]:
    rows = grid.rows.assign(test_task=_named(grid.rows, "test_task"))
    last = rows[rows.k == rows.k.max()]
    view = View("test_inputs", "sigma_train", "sigma_test", "test_task", one_range_for="col")
    names = rows.test_task + ", " + _named(rows, "test_inputs") + " inputs"
    unit = "Errors are divided by E[f(x)^2] under each shift, and noise is in the label's units."
    return [comparisons.figure(grid, output, last, view, unit), _table(grid, output, rows, names)]


def worst_case(grid: Grid, output: Output) -> list[Exhibit]:
    rows = grid.rows[grid.rows.k == grid.rows.k.max()]
    against = rows.get("test_noise.against", rows.test_noise)
    names = against.map(lambda name: _AGAINST.get(name, f"worst for {name.replace('_', ' ')}"))
    view = View("sigma_test", "sigma_train", "panel")
    budget = (
        "sigma_test is the most that a label may move. A baseline has the colour of the models "
        "whose prompts it got."
    )
    figure = comparisons.figure(grid, output, rows.assign(panel=names), view, budget)
    is_noisy = (rows.sigma_test > 0) | (not rows.sigma_test.any())
    return [figure, _table(grid, output, rows[is_noisy], names[is_noisy])]
