"""Studies of other models: architectures, language models, and a model along its training."""

from collections.abc import Iterator, Sequence

import pandas as pd

from icl_noise.report import statistics
from icl_noise.report.exhibits import Exhibit, Output
from icl_noise.report.grid import Grid
from icl_noise.report.studies import comparisons
from icl_noise.report.studies.comparisons import Entry, errors, mean, over, trained
from icl_noise.report.views import View
from icl_noise.specs.settings import text


def _beside_the_floor(rows: pd.DataFrame) -> pd.DataFrame:
    """Without noise every floor is known, and one point is no line."""
    is_floor = rows.predictor == statistics.FLOOR
    is_floor &= rows.test_noise.isin(rows.test_noise[is_floor & (rows.sigma_test > 0)])
    return rows[rows.is_model | is_floor | rows.predictor.isin(["ridge", "least_squares"])]


def _by_noise(name: str, own: pd.DataFrame, rows: pd.DataFrame, grid: Grid) -> Iterator[Entry]:
    """`own` are one architecture's rows."""
    ks, sigma = [int(rows.k.max())], rows.sigma_test.max()
    if len(clean := own[own.sigma_test == 0]):
        yield mean(name, "clean error", errors(clean, grid, ks))
    for noise, tested in own[own.sigma_test == sigma].groupby("test_noise", sort=False):
        rivals = comparisons.baselines(rows[rows.cell_id == tested.cell_id.iloc[0]], grid, ks)
        floor = comparisons.floor_among(rivals)
        against, best = ("ridge", rivals.get("ridge")) if floor is None else ("floor", floor)
        if best is not None:
            yield from over(name, f"{noise} / {against}", errors(tested, grid, ks), best)


def architectures(grid: Grid, output: Output) -> list[Exhibit]:
    rows = grid.rows
    last = _beside_the_floor(rows[rows.k == rows.k.max()])
    by_name = rows[rows.is_model].groupby("architecture", sort=False)
    entries = [one for name, own in by_name for one in _by_noise(str(name), own, rows, grid)]
    words = (
        f"At the last k: the mean error on clean prompts, then that at sigma_test "
        f"{text(rows.sigma_test.max())} over the floor or, where none is known, over ridge's."
    )
    view = View("sigma_test", "architecture", "test_noise", one_range_for="panel")
    return [
        comparisons.figure(grid, output, last, view),
        comparisons.table(grid, output, entries, words),
    ]


def _late(row: str, rows: pd.DataFrame, grid: Grid, ks: Sequence[int]) -> Iterator[Entry]:
    """One predictor on one task."""
    by_sigma = {sigma: own[own.k.isin(ks)] for sigma, own in rows.groupby("sigma_test")}
    for sigma, own in by_sigma.items():
        tested = "noisy" if sigma else "clean"
        tested += f" {text(sigma)}" * (bool(sigma) and len(by_sigma) > 2)
        yield mean(row, f"error, {tested}", errors(own, grid, ks))
        if "accuracy" in statistics.further_measures(own):
            yield Entry(row, f"accuracy, {tested}", own.accuracy.mean())
    if len(by_sigma) == 2 and 0 in by_sigma and rows.is_model.any():
        clean, noisy = (errors(own, grid, ks) for own in by_sigma.values())
        yield from over(row, "noisy / clean", noisy, clean)


def language_models(grid: Grid, output: Output) -> list[Exhibit]:
    rows = grid.rows
    rows = rows[rows.is_model | rows.predictor.isin([statistics.FLOOR, "zero"])]
    later = rows[rows.k > rows.k.max() / 2]
    ks = sorted(set.intersection(*(set(own.k) for _, own in later.groupby(["subject", "cell_id"]))))
    names = (
        rows.task
        + ", "
        + rows.model.where(rows.is_model, rows.predictor.replace(statistics.FLOOR, "floor"))
    )
    entries = [
        e for row, own in rows.groupby(names, sort=False) for e in _late(str(row), own, grid, ks)
    ]
    panels = rows.task + ", " + rows.test_noise + " " + rows.sigma_test.map(text)
    view = View(hue="model", col="panel", linear_up_to=1.6)
    figure = comparisons.figure(grid, output, rows.assign(panel=panels), view)
    return [
        figure,
        comparisons.table(
            grid, output, entries, f"Means over {len(ks)} values of k, from {ks[0]} to {ks[-1]}."
        ),
    ]


def _along_the_way(grid: Grid) -> pd.DataFrame:
    """At k = d, where least squares spikes, and at the last k."""
    rows = grid.rows
    rows = rows if "step" in grid.settings else rows.assign(step=rows["train.steps"])
    return rows[rows.k.isin([grid.settings["task.dim"], rows.k.max()])]


def _by_step(rows: pd.DataFrame, grid: Grid, names: "pd.Series[str]") -> list[Entry]:
    models = rows[rows.is_model & rows.sigma_test.isin([0, rows.sigma_test.max()])]
    parts = models.assign(name=names).groupby(["name", "step", "sigma_test", "k"])
    return [
        mean(
            f"{name}, step {step}",
            f"sigma_test {text(sigma)}, k = {k}",
            errors(own, grid, [own.k.max()]),
        )
        for (name, step, sigma, k), own in parts
    ]


def finetuning(grid: Grid, output: Output) -> list[Exhibit]:
    rows = _along_the_way(grid)
    view = View("step", "sigma_train", "sigma_test", "k", one_range_for="panel")
    drawn = rows[rows.is_model | (rows.best_possible & (rows.sigma_test > 0))]
    entries = _by_step(rows, grid, rows.sigma_train.map(trained))
    note = "The seeds share their parent."
    return [
        comparisons.figure(grid, output, drawn, view, note),
        comparisons.table(grid, output, entries, "Mean errors."),
    ]


def convergence(grid: Grid, output: Output) -> list[Exhibit]:
    rows = _along_the_way(grid)
    view = View("step", "sigma_test", "test_noise", "k", one_range_for="row")
    entries = _by_step(rows, grid, rows.test_noise)
    return [
        comparisons.figure(grid, output, rows[rows.is_model], view),
        comparisons.table(grid, output, entries, "Mean errors."),
    ]
