"""Writing the figures, the table, the verdicts and the page into one folder."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path

from icl_noise.report import shown, style
from icl_noise.report.claims.catalogue import CLAIMS
from icl_noise.report.claims.verdicts import judge
from icl_noise.report.exhibits import Exhibit, save_figure, write_numbers
from icl_noise.report.grid import Grid
from icl_noise.report.paper import curves, drawing, markup, tables
from icl_noise.report.paper.captions import caption
from icl_noise.report.paper.layouts import LAYOUTS, TITLES
from icl_noise.report.paper.page import page
from icl_noise.report.studies import STUDIES
from icl_noise.store.files import write_text

_KINDS = ("png", "pdf", "csv", "md", "tex")
_SUFFIXES = ("", "_excess", "_mixture")


def _errors(grid: Grid, stem: Path) -> list[Exhibit]:
    layout = LAYOUTS[stem.name]
    grid = curves.narrowed(grid, layout)
    notes = [f"Bands are 90% intervals over {grid.covered}."]
    if layout.drawn_at is not None:
        notes.insert(0, f"Drawn at sigma_train {grid.settings['sigma_train']:g}.")
    notes += ["Lines that leave a panel are beyond its range.", *shown.notes(grid.jobs)]
    results, medians = curves.drawn_results(grid, layout), shown.needs_medians(grid.jobs)
    rows, words = curves.by_k(results, layout), caption(grid, " ".join(notes))
    exhibits = [save_figure(drawing.error_by_k(rows, layout, words, medians), rows, words, stem)]
    if results.excess.notna().any():
        rows = curves.by_k(results, layout, excess=True)
        words = caption(grid, " ".join([shown.floor_note(results, medians), *notes]))
        figure = drawing.error_by_k(rows, layout, words, medians, excess=True)
        numbers = shown.without_false_intervals(rows, medians).rename(columns={"error": "excess"})
        exhibits.append(save_figure(figure, numbers, words, stem.with_name(f"{stem.name}_excess")))
    return exhibits


def _losses(grid: Grid, stem: Path) -> list[Exhibit]:
    notes = [f"The loss is the mean over k and over {curves.window(grid)} steps."]
    notes += shown.loss_note(grid.jobs)
    if len(grid.values("seed")) > 1:
        notes.append("Bands are 90% intervals over seeds.")
    words, rows = caption(grid, " ".join(notes)), curves.by_step(grid)
    return [save_figure(drawing.loss_by_step(rows, words), rows, words, stem)]


def _table(grid: Grid, stem: Path) -> list[Exhibit]:
    table, words = tables.threshold_table(grid), caption(grid, tables.threshold_note(grid))
    text = f"{markup.markdown(table)}\n{markup.markdown_text(words)}\n"
    write_text(stem.with_suffix(".md"), text)
    # LaTeX numbers its tables itself.
    write_text(stem.with_suffix(".tex"), markup.latex(table, words.removeprefix("Table 1. ")))
    write_numbers(stem, tables.threshold_numbers(grid))
    return [Exhibit(table, words)]


_WRITERS = {**dict.fromkeys(TITLES, _errors), "fig2": _losses, "table1": _table, **STUDIES}


def write_report(grids: Mapping[str, Grid], folder: Path) -> None:
    """`grids` are finished, all at one scale, and keyed by experiment."""
    # Left by another report, a file would pass for part of this one.
    for name, suffix, kind in product(_WRITERS, _SUFFIXES, _KINDS):
        (folder / f"{name}{suffix}.{kind}").unlink(missing_ok=True)
    with style.theme():
        exhibits = {name: _WRITERS[name](grid, folder / name) for name, grid in grids.items()}
    verdicts = [judge(claim, grids.get(claim.experiment)) for claim in CLAIMS]
    write_text(folder / "verdicts.md", markup.markdown(tables.verdict_table(verdicts)))
    write_numbers(folder / "verdicts", tables.check_numbers(verdicts))
    scale = next(iter(grids.values())).settings["scale"]
    write_text(folder / "report.html", page(scale, exhibits, verdicts))
