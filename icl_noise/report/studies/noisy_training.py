"""The paper's Figs 2 and 3 for one further model: its loss, and its errors under each noise."""

from collections.abc import Iterator

from icl_noise.report import exhibits, views
from icl_noise.report.exhibits import Exhibit, Output
from icl_noise.report.grid import Grid
from icl_noise.report.studies import comparisons, lines
from icl_noise.report.studies.comparisons import Entry, errors, mean, over, trained
from icl_noise.specs.settings import text


def _entries(grid: Grid) -> Iterator[Entry]:
    rows, last = grid.rows, int(grid.rows.k.max())
    ks = dict.fromkeys([min(grid.settings["task.dim"], last), last])
    for sigma in dict.fromkeys([grid.sigmas[0], grid.sigmas[-1]]):
        tested = rows[rows.sigma_test == sigma]
        models = dict(iter(tested[tested.is_model].groupby("sigma_train")))
        for k in ks:
            column = f"sigma_test {text(sigma)}, k = {k}"
            for sigma_train in grid.values("sigma_train"):
                yield mean(trained(sigma_train), column, errors(models[sigma_train], grid, [k]))
            for name, values in comparisons.baselines(tested, grid, [k]).items():
                yield mean(name, column, values)
    for sigma_train in grid.values("sigma_train")[1:] if 0 in models else ():
        own, clean = (errors(models[one], grid, [last]) for one in (sigma_train, 0))
        yield from over(trained(sigma_train), f"{column}, over trained clean", own, clean)


def write(grid: Grid, output: Output) -> list[Exhibit]:
    view = views.View(col="sigma_test", hue="sigma_train")
    notes = ["The seeds share their parent."] * bool(grid.settings.get("train.init_from"))
    losses = exhibits.of_losses(views.losses(grid, ["sigma_train"]), grid, lines.caption)
    return [
        comparisons.figure(grid, output, grid.rows, view, *notes),
        comparisons.table(grid, output, list(_entries(grid)), "Mean errors."),
        output.figure(f"{grid.settings['study']}_loss", losses),
    ]
