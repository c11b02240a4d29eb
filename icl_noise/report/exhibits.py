"""Saving figures and tables, each with its caption and with the numbers that it shows."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from icl_noise.report import facets, markup, statistics, style, views
from icl_noise.report.captions import costs
from icl_noise.report.grid import Grid
from icl_noise.report.views import View
from icl_noise.specs.settings import differing, text
from icl_noise.store.files import write_text
from icl_noise.values import digest

_SECONDS_BETWEEN_LINES = 5


class Exhibit(NamedTuple):
    """A figure as PNG bytes, or a table."""

    body: bytes | pd.DataFrame
    caption: str


class Drawing(NamedTuple):
    """A figure that is not drawn yet."""

    numbers: pd.DataFrame
    caption: str
    draw: Callable[[], Figure]
    options: object = None
    """Whatever else decides how it looks."""


@cache
def _drawing_code() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@dataclass
class Output:
    folder: Path
    width: float | None = None
    """Of each figure, in inches."""
    files: set[Path] = field(default_factory=set)
    """All that it has written or found unchanged."""
    drawn: int = 0
    _spoke_at: float = field(default_factory=time.monotonic)

    def text(self, name: str, words: str) -> None:
        self.files.add(path := self.folder / name)
        write_text(path, words)

    def figure(self, name: str, drawing: Drawing) -> Exhibit:
        """Skipped if unchanged: the PNG is written last, with a stamp of all that decides it."""
        numbers = markup.csv(drawing.numbers)
        stamp = digest(
            [numbers, drawing.caption, repr(drawing.options), self.width, _drawing_code()]
        )
        files = [self.folder / f"{name}.{kind}" for kind in ("csv", "txt", "pdf", "png")]
        if not (all(path.exists() for path in files) and stamp.encode() in files[-1].read_bytes()):
            if time.monotonic() - self._spoke_at > _SECONDS_BETWEEN_LINES:
                print(f"  drawing {files[-1]}", flush=True)
                self._spoke_at = time.monotonic()
            files[-1].unlink(missing_ok=True)
            write_text(files[0], numbers)
            write_text(files[1], f"{drawing.caption}\n")
            with style.theme():
                figure = style.with_legend(drawing.draw(), self.width)
                style.save(figure, drawing.caption, files[3], files[2], stamp)
            self.drawn += 1
        self.files.update(files)
        return Exhibit(files[-1].read_bytes(), drawing.caption)

    def tables(self, name: str, numbers: pd.DataFrame, tables: Sequence[Exhibit]) -> None:
        """`numbers` as CSV, and the tables of text that show them as Markdown and LaTeX."""
        self.text(f"{name}.csv", markup.csv(numbers))
        both = [(pd.DataFrame(table), words) for table, words in tables]
        pages = (f"{markup.markdown(t)}\n{markup.markdown_text(words)}\n" for t, words in both)
        self.text(f"{name}.md", "\n".join(pages))
        # LaTeX numbers its tables itself.
        floats = (markup.latex(table, words.removeprefix("Table 1. ")) for table, words in both)
        self.text(f"{name}.tex", "\n".join(floats))


def _notes(rows: pd.DataFrame, grid: Grid, view: View, medians: bool) -> list[str]:
    notes, axes = [], (view.x, *view.keys)
    if "k" not in axes:
        notes.append(
            f"At k = {text(ks[0])}." if len(ks := rows.k.unique()) == 1 else "At the last k."
        )
    if "sigma_test" not in axes:
        notes.append(f"Tested at sigma_test {text(sorted(rows.sigma_test.unique()))}.")
    settings = [{key: job.settings.get(key) for key in axes} | job.settings for job in grid.jobs]
    shown = (*axes, "seed", "sigma_test", *(f"{key.partition('.')[0]}_options" for key in axes))
    if hidden := [
        key for key in differing(settings) if key not in shown and not key.startswith("baseline")
    ]:
        notes.append(f"These vary along with the axes: {', '.join(hidden)}.")
    if view.against:
        notes += statistics.ratio_notes(rows)
    elif view.measure == "excess":
        notes.append(statistics.floor_note(rows, medians))
    covered = "prompts" if "seed" in axes else grid.covered
    notes.append(f"Bands are 90% intervals over {covered}.")
    notes.append("Lines that leave a panel are beyond its range.")
    if view.measure in ("error", "excess") and not view.against:
        notes += statistics.median_notes(rows[rows.heavy_tails] if medians else rows)
    return [*notes, *statistics.text_notes(rows), *costs(grid), *statistics.left_out(grid.jobs)]


def of_view(rows: pd.DataFrame, grid: Grid, view: View, caption: Callable[..., str]) -> Drawing:
    """`rows` are some of `grid.rows`. `caption` takes the jobs that are drawn, and then notes."""
    if view.against:
        medians = bool((rows.statistic == "median").any())
        drawn = views.ratios(rows, grid, [*view.keys, *views.PREDICTOR, view.x])
        saved = (
            drawn.dropna(subset="error").drop(columns="seeds").rename(columns={"error": "ratio"})
        )
    else:
        medians = statistics.needs_medians(rows, view.measure)
        saved = drawn = views.numbers(rows, view)
        if view.measure == "excess":
            saved = statistics.without_false_intervals(saved)
        if view.measure != "median":
            saved = saved.rename(columns={"error": view.measure})
    if (saved.statistic == "mean").all():
        saved = saved.drop(columns="statistic")
    own = grid.of_rows(rows)
    words = caption(own, *_notes(rows, own, view, medians))
    return Drawing(saved, words, lambda: facets.facets(drawn, view, medians), view)


def of_losses(rows: pd.DataFrame, grid: Grid, caption: Callable[..., str]) -> Drawing:
    """`rows` come from `views.losses`."""
    windows = text(sorted({views.window(steps) for steps in grid.values("train.steps") if steps}))
    targets = " or ".join(grid.values("train.target"))
    notes = [
        f"The loss is against the {targets} label, and is the mean over k and {windows} steps."
    ]
    if statistics.loss_statistic(grid.jobs) == "median":
        notes.append("Its variance is infinite, so each point is the median of its steps.")
    if len(grid.values("seed")) > 1:
        notes.append("Bands are 90% intervals over seeds.")
    return Drawing(rows, caption(grid, *notes), lambda: facets.loss_curves(rows))
