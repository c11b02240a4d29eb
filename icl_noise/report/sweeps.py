"""The figures and tables of one sweep: its experiment's, the default ones, or a user's own."""

import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from icl_noise.errors import UserError
from icl_noise.report import facets, labels, statistics, style, summary, tables, views
from icl_noise.report.grid import NOT_OF_A_LINE, Absent, Grid
from icl_noise.report.options import LOSS, View
from icl_noise.specs.measurements import PROBED_ALONG
from icl_noise.specs.settings import describe, distinguishing, text, with_underscores
from icl_noise.store.files import write_text
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import JobRecord, SweepRecord, find_sweep, load_sweeps
from icl_noise.values import digest

_LONGEST_SUFFIX = 120
_MOST_COLOURS = 8
_PROBES = {
    "shrinkage": "penalty",
    "influence": "move",
    "position": "rise",
    "attention": "ratio",
    "mixed_noise": "loss",
}
"""The measure of each that is drawn unasked."""
_SECONDS_BETWEEN_LINES = 5


class Exhibit(NamedTuple):
    """A figure as PNG bytes, a table of text, or words alone."""

    body: bytes | pd.DataFrame | None
    caption: str


def _name_of(view: View) -> str:
    return "ratio" if view.is_ratio else view.measure + "_difference" * bool(view.against)


class Drawing(NamedTuple):
    """A figure or table that is not written yet."""

    label: str
    """The values of the keys that found no axis."""
    grid: Grid
    view: View
    numbers: pd.DataFrame
    medians: bool
    caption: str

    def figure(self, width: float | None) -> Figure:
        return facets.draw(self.numbers, self.view, self.medians, width)

    def saved(self) -> pd.DataFrame:
        """The numbers under the measure's name."""
        name = _name_of(self.view).replace("median", "error")
        rows = self.numbers.dropna(subset="error").rename(columns={"error": name})
        return rows.drop(columns="statistic") if (rows.statistic == "mean").all() else rows


def drawings(grid: Grid, view: View, title: str, strict: bool) -> Iterator[Drawing]:
    for label, whole, placed, rows in views.arranged(grid, view, strict):
        medians = statistics.needs_medians(rows, view.measure)
        medians = bool((rows.statistic == "median").any()) if view.against else medians
        own, what = whole.of_rows(rows), labels.in_words(placed)
        what = what[0].upper() + what[1:]
        if title:  # a figure's axis says what it measures
            what = f"{labels.sentence(title)} {what}" if view.table else title
        notes = list(labels.view_notes(rows, own, placed, medians))
        caption = labels.caption(own, labels.with_options(what, label), notes)
        yield Drawing(label, own, placed, views.numbers(rows, whole, placed), medians, caption)


def _suffix(label: str) -> str:
    """A label as part of a file name, with a hash if cutting it could make two alike."""
    label = re.sub(r"(^|(?<=, ))[\w.]+(?==)", lambda key: with_underscores(key[0]), label)
    plain = label.replace(", ", "-").replace("=", "_")
    safe = re.sub(r"[^\w.-]", "_", plain, flags=re.ASCII)[:_LONGEST_SUFFIX]
    return ("-" if safe else "") + safe + ("" if safe == plain else f"-{digest(label)}")


@cache
def _drawing_code() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@dataclass
class Output:
    """A folder that figures and tables are written into."""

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

    def _figure(self, stem: str, drawing: Drawing) -> Exhibit:
        """Skipped if unchanged: the PNG is written last, with a stamp of all that decides it."""
        numbers = tables.csv(drawing.saved())
        words = f"{drawing.caption} {labels.provenance(drawing.grid)}\n"
        stamp = digest([numbers, words, repr(drawing.view), self.width, _drawing_code()])
        files = csv, txt, pdf, png = [
            self.folder / f"{stem}.{k}" for k in ("csv", "txt", "pdf", "png")
        ]
        if not (all(path.exists() for path in files) and stamp.encode() in png.read_bytes()):
            if time.monotonic() - self._spoke_at > _SECONDS_BETWEEN_LINES:
                print(f"  drawing {png}", flush=True)
                self._spoke_at = time.monotonic()
            png.unlink(missing_ok=True)
            write_text(csv, numbers)
            write_text(txt, words)
            with style.theme():
                style.save(drawing.figure(self.width), drawing.caption, png, pdf, stamp)
            self.drawn += 1
        self.files.update(files)
        return Exhibit(png.read_bytes(), drawing.caption)

    def tables(
        self, stem: str, grid: Grid, numbers: pd.DataFrame, shown: Sequence[Exhibit]
    ) -> None:
        """`numbers` as CSV, and the tables of text that show them as Markdown and LaTeX."""
        source = labels.one_line(labels.provenance(grid))
        pages, floats = [], [f"% Needs the packages booktabs and graphicx. {source}\n"]
        for number, (table, caption) in enumerate(shown, 1):
            assert isinstance(table, pd.DataFrame)
            pages.append(
                f"{tables.markdown(table)}\n{tables.markdown_text(f'{caption} {source}')}\n"
            )
            floats.append(tables.latex(table, caption, stem + f"-{number}" * (len(shown) > 1)))
        self.text(f"{stem}.csv", tables.csv(numbers))
        self.text(f"{stem}.md", "\n".join(pages))
        self.text(f"{stem}.tex", "\n".join(floats))

    def view(
        self, stem: str, grid: Grid, view: View, title: str = "", strict: bool = False
    ) -> list[Exhibit]:
        shown = []
        for drawing in list(drawings(grid, view, title, strict)):
            name = stem + _suffix(drawing.label)
            if view.table:
                table = tables.of_view(drawing.numbers, drawing.view, drawing.medians)
                shown.append(Exhibit(table, drawing.caption))
                self.tables(name, drawing.grid, drawing.saved(), shown[-1:])
            else:
                shown.append(self._figure(name, drawing))
        return shown

    def summary(self, stem: str, grid: Grid, measure: str) -> list[Exhibit]:
        rows = grid.rows[statistics.is_any_last_k(grid.rows)]
        table = summary.summarise_each_k(rows, measure)
        notes = list(summary.notes(table, grid, grid.rows))
        blocks = summary.blocks(table, in_words=True)
        shown = [Exhibit(block, labels.caption(grid, title, notes)) for title, block in blocks]
        self.tables(stem, grid, table, shown)
        return shown


def groups_of(sweep: SweepRecord, store: Store) -> dict[str, Grid]:
    """By label, the finished sets of jobs that differ only in `sigma_train`, seed and step.

    Half a group would give its lines different seeds.
    """
    grid = Grid.of(sweep.name, sweep.jobs, store)
    ignored = [*NOT_OF_A_LINE, "sigma_train", "sigma_test", "step"]
    keys = distinguishing([job.settings for job in grid.jobs], ignored)
    members: dict[str, list[JobRecord]] = defaultdict(list)
    for job in grid.jobs:
        members[describe(job.settings, keys)].append(job)
    finished = {k: jobs for k, jobs in members.items() if not any(j.missing(store) for j in jobs)}
    return {label: replace(grid, jobs=tuple(jobs)) for label, jobs in finished.items()}


def finished_part(sweep: SweepRecord, store: Store) -> Grid:
    if not (groups := groups_of(sweep, store).values()):
        raise Absent(f"nothing of {sweep.id} is finished yet")
    return Grid(sweep.name, tuple(job for group in groups for job in group.jobs), store)


def _of_a_group(grid: Grid) -> Iterator[tuple[str, View]]:
    hue, last = ("sigma_train",) * bool(grid.settings["train.steps"]), int(grid.rows.k.max())
    ks = tuple(k for k in ((last + 1) // 2, (3 * last + 3) // 4, last) if k in set(grid.rows.k))
    view = View(hue=hue, share_y="col")
    if len(grid.at_the_end().jobs) < len(grid.jobs):
        ends = (ks[0], ks[-1])
        yield "error_by_step", view.but(x=("step",), col=("sigma_test",), row=("k",), k=ends)
    for measure in statistics.measures_in(grid.rows):
        yield f"{measure}_by_k", view.but(col=("sigma_test",), measure=measure)
    yield "error_by_sigma", view.but(x=("sigma_test",), col=("k",), k=ks)
    for kind in {probe.partition("-")[0] for probe in grid.jobs[0].probe_ids} & _PROBES.keys():
        x = ("sigma_test",) * (PROBED_ALONG[kind] == "k")
        yield kind, View(x=x, hue=hue, measure=f"{kind}.{_PROBES[kind]}")
    yield "training_curves", View(hue=hue, measure=LOSS)


def _side_by_side(grid: Grid) -> Iterator[tuple[str, View]]:
    """A key with too many values for a legend becomes x."""
    settings = [job.settings for job in grid.at_the_end().jobs]
    swept = distinguishing(settings, [*NOT_OF_A_LINE, "sigma_test"])
    many = [key for key in swept if len({text(job.get(key)) for job in settings}) > _MOST_COLOURS]
    for measure in statistics.measures_in(grid.rows):
        yield f"compare_{measure}", View(x=tuple(many[:1]), measure=measure)
    of_training = tuple(key for key in swept if not key.startswith(("test_", "eval.")))
    if of_training and not many:
        yield "compare_training", View(hue=of_training, measure=LOSS)


def write_defaults(sweep: SweepRecord, store: Store, output: Output) -> list[Exhibit]:
    """Draw what is finished, and return what the sweep's page shows."""

    def written(grid: Grid, named: Sequence[tuple[str, View]], label: str = "") -> list[Exhibit]:
        shown = []
        for stem, view in named:
            try:
                shown += output.view(stem + _suffix(label), grid, view)
            except Absent:  # such as the training loss of an imported model
                continue
        return shown

    if not (groups := groups_of(sweep, store)):
        return []
    grid = finished_part(sweep, store)
    leading = list(_side_by_side(grid)) if len(groups) > 1 else []
    if len(sigmas := grid.values("sigma_train")) > 1:
        leading.append(
            ("ratio_by_k", View(hue=("sigma_train",), against={"sigma_train": sigmas[0]}))
        )
    shown = written(grid, leading)
    for label, group in {} if sweep.is_search and len(groups) > 1 else groups.items():
        own = written(group, list(_of_a_group(group)), label)
        shown = own + shown if len(groups) == 1 else shown
    summaries = output.summary("summary", grid, "error")
    for measure in statistics.list_task_measures(grid.rows):
        summaries += output.summary(f"summary_{measure}", grid, measure)
    return [*summaries, *shown]


def write_view(sweep: SweepRecord, store: Store, output: Output, view: View) -> None:
    """A user's figure, and its table at one k. Their names say what was asked for."""
    asked: dict[str, str] = {}
    for name, value in view.model_dump(exclude_defaults=True, exclude={"measure", "note"}).items():
        pairs = value.items() if isinstance(value, dict) else [("", value)]
        asked |= {f"{name}_{key}".rstrip("_"): text(v).replace(",", "_") for key, v in pairs}
    stem = with_underscores(re.sub(r"[^\w.]", "_", _name_of(view)))
    stem += _suffix(describe(asked, asked))
    output.view(stem, grid := finished_part(sweep, store), view, strict=True)
    if not view.table and view.along == "k":
        at_one_k = view.but(table=True, x=tuple(key for key in view.x if key != "k"))
        output.view(f"summary-{stem}", grid, at_one_k, strict=True)


def _grid_of(rows: pd.DataFrame, store: str | Path) -> Grid:
    """The jobs that asked for these rows of `load_results`."""
    statistics.check_rows(rows)
    opened, name = Store.open(rows.attrs.get("store", store)), rows.attrs.get("sweep")
    rows = rows.drop_duplicates(["run_id", "baseline_id", "cell_id", "k"])
    # If any model is left, baselines are drawn beside those models alone.
    subjects = rows.run_id if rows.run_id.notna().any() else rows.baseline_id
    wanted = set(pd.concat([subjects, rows.cell_id], axis=1).dropna().itertuples(index=False))
    jobs, names, found = dict[str, JobRecord](), dict[str, str](), set()
    for sweep in load_sweeps(opened, [name] if name else []):
        for job in Grid.of("", sweep.jobs, opened).jobs:
            if own := wanted & {(folder.id, cell_id) for folder, cell_id in job.cells(opened)}:
                jobs[job.key], names[job.key] = job, sweep.name
                found |= own
    if wanted - found:
        raise UserError(f"no sweep in {opened.root} asked for some of these rows; pass their store")
    return Grid(", ".join(dict.fromkeys(names.values())), tuple(jobs.values()), opened, rows)


def plot(
    sweep: str | pd.DataFrame,
    store: str | Path = "outputs",
    *,
    width: float | None = None,
    **options: Any,
) -> Figure:
    """The figure that `icl-figures --sweep` draws with these options. Its label is its caption.

    `sweep` is an id, or any rows of `run` or `load_results`. `width` is in inches. The options
    are x, hue, col, row, where, without, baselines, measure, k, from_k, against, note, share_y,
    columns, y_scale and y_range, as `icl-figures --help` has them.

    >>> plot(results, hue=["noise", "sigma_train"], where={"sigma_test": [0, 1]}).savefig("a.pdf")
    """
    if (view := View.of(options)).table:
        raise UserError("table: plot draws figures; use summarise, or icl-figures --table")
    if width is not None and not (isinstance(width, int | float) and 2 <= width <= 40):
        raise UserError("width: should be from 2 to 40 inches")
    if isinstance(sweep, str):
        grid = finished_part(find_sweep(opened := Store.open(store), sweep), opened)
    else:
        grid = _grid_of(sweep, store)
    drawing, *others = drawings(grid, view, "", strict=True)
    if others:
        parts = "; ".join(part.label for part in (drawing, *others))
        raise UserError(
            f"more settings differ than one figure has axes; narrow with where: {parts}"
        )
    with style.theme():
        figure = drawing.figure(width)
    figure.set_label(f"{drawing.caption} {labels.provenance(drawing.grid)}")
    return figure
