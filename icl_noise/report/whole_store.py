"""Drawing every sweep of a store onto one page. A sweep that fails does not stop the others."""

import base64
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from icl_noise.errors import UserError
from icl_noise.report import tables
from icl_noise.report.grid import MissingResults, ResultGrid
from icl_noise.report.labels import Caption, make_one_line
from icl_noise.report.options import View, find_figure_problems
from icl_noise.report.sweeps import FigureWriter, PageItem, write_defaults
from icl_noise.specs.measurements import PROBE_AXES
from icl_noise.store.files import write_text
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord, format_training_command, load_sweeps

# A user's own scale ranks between smoke and laptop.
_RANKS = {"smoke": -1, "laptop": 1, "overnight": 2, "paper": 3}
_LAST_FILES = ".last_report"


class Section(NamedTuple):
    id: str
    heading: str
    items: Sequence[PageItem]
    command: str = ""
    folded: Sequence[PageItem] = ()
    """Tables that a reader opens by their captions."""
    is_finding: bool = False
    """If a page has findings, its other sections are folded away."""


class ReportExtras(NamedTuple):
    """Parts of the report that figure options cannot describe."""

    writers: Mapping[str, Callable[[ResultGrid, FigureWriter, str], list[PageItem]]]
    """By experiment. The last argument is its title."""
    opening: Callable[[Mapping[str, ResultGrid], FigureWriter], list[Section]]
    """Writes the report's first sections, from its experiments."""


_NO_EXTRAS = ReportExtras({}, lambda grids, writer: [])


def render_page(sections: Sequence[Section]) -> str:
    loader = PackageLoader("icl_noise.report", "")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters |= {"base64": lambda data: base64.b64encode(data).decode()}
    pages.filters |= {"format_html": tables.format_html, "make_one_line": make_one_line}
    pages.tests["table"] = lambda body: isinstance(body, pd.DataFrame)
    return pages.get_template("page.html.jinja").render(sections=sections)


def _scale(sweep: SweepRecord) -> str:
    return str(sweep.jobs[0].settings["scale"])


def _choose_report_sweeps(finished: Sequence[SweepRecord]) -> list[SweepRecord]:
    """Choose for each experiment the sweep at the largest scale, and of those the latest."""
    scales = sorted(set(map(_scale, finished)), key=lambda name: (_RANKS.get(name, 0), name))
    # A smoke run never stands among real ones.
    allowed = [name for name in scales if name != "smoke"] or scales
    ranked = [sweep for sweep in finished if _scale(sweep) in allowed]
    ranked.sort(key=lambda sweep: (scales.index(_scale(sweep)), sweep.launched or ""))
    chosen: list[SweepRecord] = []
    for sweep in {sweep.experiment: sweep for sweep in ranked}.values():
        if not any(sweep.figures.keys() & other.figures.keys() for other in chosen):
            chosen.append(sweep)
    return chosen


@dataclass
class _SectionWriter:
    store: Store
    width: float | None
    extras: ReportExtras
    failures: list[str] = field(default_factory=list)
    grids: dict[str, ResultGrid] = field(default_factory=dict)
    """Those that were drawn for the store's own report, by experiment."""

    @contextmanager
    def collect_failure(self, sweep: SweepRecord) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reason = str(error) if isinstance(error, UserError | OSError) else repr(error)
            remedy = f"`icl-runs remove --sweep {sweep.id}` forgets it and keeps its models"
            self.failures.append(f"{sweep.id} cannot be drawn: {reason}. {remedy}")

    def has_figures(self, sweep: SweepRecord) -> bool:
        return bool(sweep.figures) or sweep.experiment in self.extras.writers

    def _write_experiment(self, sweep: SweepRecord, writer: FigureWriter) -> list[PageItem]:
        grid, title = ResultGrid.from_jobs(sweep.name, sweep.jobs, self.store), sweep.title or ""
        # A record may come from someone else's store, and its stems become paths.
        if problems := find_figure_problems(
            sweep.figures, [j.settings for j in grid.jobs], PROBE_AXES
        ):
            raise UserError(problems[0])
        writers = {
            stem: partial(writer.write_view, stem, grid, View.parse(options), title)
            for stem, options in sweep.figures.items()
        }
        if (name := sweep.experiment or "") in self.extras.writers:
            writers[name] = partial(self.extras.writers[name], grid, writer, title)
        items = []
        for stem, write in writers.items():
            try:
                items += write()
            except MissingResults as error:  # an override took away what this figure needs
                note = f"{stem} is not drawn: {error}."
                items.append(PageItem(None, Caption(note)))
                print(f"{sweep.id}: {note}", file=sys.stderr)
        if writer.folder == self.store.figures:
            self.grids[name] = grid.without_snapshots()
        return items

    def write_section(self, sweep: SweepRecord, shared: FigureWriter | None) -> Section:
        """Write a sweep's figures: with `shared`, or else in a folder with a page of its own."""
        writer, items = FigureWriter(self.store.figures / sweep.id, self.width), []
        command = format_training_command(sweep.arguments, self.store)
        if missing := len(sweep.missing(self.store)):
            note = f"{sweep.id} lacks {missing} results, and figures that need them."
            items = [PageItem(None, Caption(note))]
            print(f"{note} Run: {command}", file=sys.stderr)
        elif self.has_figures(sweep):
            print(f"drawing {sweep.id}", flush=True)
            items = self._write_experiment(sweep, shared or writer)
        waits = missing and self.has_figures(sweep)
        if not waits and all(item.body is None for item in items):
            items += write_defaults(sweep, self.store, writer)
        heading = sweep.title if shared and sweep.title else f"Sweep {sweep.name}"
        section = Section(sweep.id, heading, items, command)
        if writer.files:
            writer.write_text("report.html", render_page([section]))
            figures = sum(path.suffix == ".png" for path in writer.files)
            print(f"{writer.folder}: {figures} figures, and report.html")
        return section


def _remove_stale_files(writer: FigureWriter) -> None:
    """Delete the files of an earlier report, which would pass for part of this one."""
    listed = writer.folder / _LAST_FILES
    earlier = set(listed.read_text("utf-8").split()) if listed.exists() else set()
    for path in set(writer.folder.glob("*.*")) - writer.files:
        if path.name in earlier:
            path.unlink()
    write_text(listed, "\n".join(sorted(path.name for path in writer.files)))


def draw_store(
    store: Store,
    only: str | None = None,
    width: float | None = None,
    extras: ReportExtras = _NO_EXTRAS,
) -> None:
    """Draw all that is finished, or `only` one sweep. Raise if nothing is finished."""
    section_writer = _SectionWriter(store, width, extras)
    writer = FigureWriter(store.figures, width)
    sweeps = load_sweeps(store, [only] if only else [])
    finished = [s for s in sweeps if section_writer.has_figures(s) and not s.missing(store)]
    chosen = [] if only else _choose_report_sweeps(finished)
    chosen.sort(key=lambda s: (not (s.title or "").startswith(("Figure", "Table")), s.title or ""))
    sections = []
    for sweep in [*chosen, *(sweep for sweep in sweeps if sweep not in chosen)]:
        shared = writer if sweep in chosen else None
        with section_writer.collect_failure(sweep):
            sections.append(section_writer.write_section(sweep, shared))
    if all(item.body is None for section in sections for item in section.items):
        raise UserError("\n".join(section_writer.failures) or "nothing is finished yet")
    if not only:
        opening = extras.opening(section_writer.grids, writer)
        writer.write_text("report.html", render_page([*opening, *sections]))
        _remove_stale_files(writer)
        print(writer.folder / "report.html")
    if section_writer.failures:
        raise UserError("\n".join(section_writer.failures))
