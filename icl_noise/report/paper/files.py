"""Writing the figures, the table, the verdicts and the page into one folder."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from icl_noise.report import style
from icl_noise.report.claims.catalogue import CLAIMS
from icl_noise.report.claims.verdicts import judge
from icl_noise.report.grid import Grid
from icl_noise.report.paper import curves, drawing, markup, tables
from icl_noise.report.paper.captions import caption
from icl_noise.report.paper.layouts import LAYOUTS, TITLES
from icl_noise.report.paper.page import Exhibit, page
from icl_noise.store.files import write_text

_KINDS = ("png", "pdf", "csv", "md", "tex")


def _write_numbers(stem: Path, rows: pd.DataFrame) -> None:
    write_text(stem.with_suffix(".csv"), rows.to_csv(index=False, lineterminator="\n"))


def _figure(grid: Grid, stem: Path) -> Exhibit:
    if layout := LAYOUTS.get(stem.name):
        grid = curves.narrowed(grid, layout)
        note = f"Bands are 90% intervals over {tables.covered(grid)}."
        if layout.drawn_at is not None:
            note = f"Drawn at sigma_train {grid.settings['sigma_train']:g}. {note}"
        words = caption(grid, f"{note} Lines that leave a panel are beyond its range.")
        rows = curves.by_k(grid, layout)
        figure = drawing.error_by_k(rows, layout, words)
    else:
        note = f"The loss is the mean over k and over {curves.window(grid)} steps."
        if len(grid.values("seed")) > 1:
            note += " Bands are 90% intervals over seeds."
        words, rows = caption(grid, note), curves.by_step(grid)
        figure = drawing.loss_by_step(rows, words)
    style.save(figure, stem)
    _write_numbers(stem, rows)
    return Exhibit(stem.with_suffix(".png").read_bytes(), words)


def _table(grid: Grid, stem: Path) -> Exhibit:
    table, words = tables.threshold_table(grid), caption(grid, tables.threshold_note(grid))
    text = f"{markup.markdown(table)}\n{markup.markdown_text(words)}\n"
    write_text(stem.with_suffix(".md"), text)
    # LaTeX numbers its tables itself.
    write_text(stem.with_suffix(".tex"), markup.latex(table, words.removeprefix("Table 1. ")))
    _write_numbers(stem, tables.threshold_numbers(grid))
    return Exhibit(table, words)


def write_report(grids: Mapping[str, Grid], folder: Path) -> None:
    """`grids` are finished, all at one scale, and keyed by experiment."""
    exhibits = {}
    with style.theme():
        for name in TITLES:
            if name in grids:
                exhibits[name] = (_table if name == "table1" else _figure)(
                    grids[name], folder / name
                )
                continue
            # Left by a report at another scale, it would pass for part of this one.
            for kind in _KINDS:
                (folder / f"{name}.{kind}").unlink(missing_ok=True)
    verdicts = [judge(claim, grids.get(claim.experiment)) for claim in CLAIMS]
    write_text(folder / "verdicts.md", markup.markdown(tables.verdict_table(verdicts)))
    _write_numbers(folder / "verdicts", tables.check_numbers(verdicts))
    scale = next(iter(grids.values())).settings["scale"]
    write_text(folder / "report.html", page(scale, exhibits, verdicts))
