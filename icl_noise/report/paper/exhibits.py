"""The paper's figures, its table and the verdicts, and beside them the studies."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from icl_noise.report import exhibits, markup, statistics, views
from icl_noise.report.claims.catalogue import CLAIMS
from icl_noise.report.claims.verdicts import judge
from icl_noise.report.exhibits import Exhibit, Output
from icl_noise.report.grid import Grid
from icl_noise.report.page import Paper
from icl_noise.report.paper import tables
from icl_noise.report.paper.departures import paper_caption
from icl_noise.report.paper.layouts import LAYOUTS, TITLES
from icl_noise.report.studies import STUDIES


def _errors(grid: Grid, output: Output) -> list[Exhibit]:
    name = grid.settings["experiment"]
    layout, rows = LAYOUTS[name], grid.rows
    if (wanted := layout.drawn_at) is not None:
        nearest = min(grid.values("sigma_train"), key=lambda sigma: abs(sigma - wanted))
        rows = rows[rows.sigma_train == nearest]
    if layout.only_noisy and rows.sigma_test.any():
        rows = rows[rows.sigma_test > 0]
    if layout.baselines is not None:
        chosen = rows.predictor.isin([statistics.FLOOR, *layout.baselines])
        rows = rows[
            rows.is_model | chosen | (rows.best_possible & (not rows.infinite_variance.any()))
        ]
    wanted_views = {name + suffix: view for suffix, view in layout.clearer.items()}
    wanted_views[name] = layout.view
    if rows.excess.notna().any():
        wanted_views[f"{name}_excess"] = replace(layout.view, measure="excess")
    return [
        output.figure(stem, exhibits.of_view(rows, grid, view, paper_caption))
        for stem, view in wanted_views.items()
    ]


def _losses(grid: Grid, output: Output) -> list[Exhibit]:
    rows = views.losses(grid, ["sigma_train"])
    return [output.figure("fig2", exhibits.of_losses(rows, grid, paper_caption))]


def _table(grid: Grid, output: Output) -> list[Exhibit]:
    table = Exhibit(tables.threshold_table(grid), paper_caption(grid, tables.threshold_note(grid)))
    output.tables("table1", tables.threshold_numbers(grid), [table])
    return [table]


WRITERS: dict[str, Callable[[Grid, Output], list[Exhibit]]] = {
    **dict.fromkeys(TITLES, _errors),
    "fig2": _losses,
    "table1": _table,
    **STUDIES,
}


def with_verdicts(
    grids: Mapping[str, Grid], drawn: Mapping[str, list[Exhibit]], output: Output
) -> Paper:
    """`grids` are finished and keyed by experiment, with those of the report's own scale first."""
    verdicts = [judge(claim, grids) for claim in CLAIMS]
    output.text("verdicts.md", markup.markdown(tables.verdict_table(verdicts)))
    output.text("verdicts.csv", markup.csv(tables.check_numbers(verdicts)))
    scales = dict.fromkeys(grid.settings["scale"] for grid in grids.values())
    return Paper(list(scales), drawn, verdicts)
