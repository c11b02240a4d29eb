"""The figures and tables of one sweep: its experiment's, the default ones, or a user's own."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from icl_noise.errors import UserError
from icl_noise.report import facets, labels, statistics, style, summary, tables, views
from icl_noise.report.grid import POOLED_SECTIONS, MissingResults, ResultGrid
from icl_noise.report.labels import Caption
from icl_noise.report.options import LOSS, View
from icl_noise.specs.settings import (
    describe,
    find_distinguishing_keys,
    format_setting,
    replace_dots,
)
from icl_noise.store.files import write_text
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import JobRecord, SweepRecord
from icl_noise.values import digest

_LONGEST_SUFFIX = 120
_MOST_COLOURS = 8
_DEFAULT_PROBE_MEASURES = (
    *("shrinkage.penalty", "influence.move", "position.rise"),
    *("attention.ratio", "mixed_noise.loss"),
)


class PageItem(NamedTuple):
    """A figure as PNG bytes, a table of text, or a caption alone."""

    body: bytes | pd.DataFrame | None
    caption: Caption


def _name_measure(view: View) -> str:
    if view.against:
        return "ratio" if view.is_ratio else f"{view.measure}_difference"
    return view.measure


class PreparedView(NamedTuple):
    """The numbers and caption of one figure or table."""

    label: str
    """The values of the keys that found no axis."""
    view: View
    numbers: pd.DataFrame
    medians: bool
    caption: Caption

    def draw(self) -> Figure:
        return facets.draw(self.numbers, self.view, self.medians)

    def tabulate(self) -> pd.DataFrame:
        return tables.tabulate_view(self.numbers, self.view, self.medians)

    def make_csv_rows(self) -> pd.DataFrame:
        """Return the numbers under the measure's name."""
        name = _name_measure(self.view).replace("median", "error")
        rows = self.numbers.dropna(subset="error").rename(columns={"error": name})
        return rows.drop(columns="statistic") if (rows.statistic == "mean").all() else rows


def prepare_view(grid: ResultGrid, view: View, title: str, strict: bool) -> list[PreparedView]:
    """Compute a view, in a part for each value of the keys that find no axis.

    Unless `strict`, its options may name values and series that were not run.
    """
    if "step" not in view.named or view.measure == LOSS:
        grid = grid.without_snapshots()
    selected, view, unplaced = views.select_rows(grid, view, strict)
    parts = []
    for values, rows in selected.groupby(unplaced, sort=False) if unplaced else [((), selected)]:
        label = describe(dict(zip(unplaced, values, strict=True)), unplaced)
        if view.against:
            medians = bool((rows.statistic == "median").any())
        else:
            medians = statistics.needs_medians(rows, view.measure)
        jobs = grid.select_jobs_of(rows)
        first, *notes = labels.list_view_notes(rows, jobs, view, medians)
        sentences = [title, labels.append_options(first, label), *notes]
        caption = labels.make_caption(jobs, sentences, view.keys)
        numbers = views.compute_numbers(rows, grid, view)
        parts.append(PreparedView(label, view, numbers, medians, caption))
    if view.rename:
        _check_renames(parts, view.rename, strict)
    return parts


def _check_renames(parts: Sequence[PreparedView], renames: Mapping[str, str], strict: bool) -> None:
    """Refuse a name that no series has, and names that would join two series."""
    series = pd.concat(labels.label_series(p.numbers, p.view.replace(rename={})) for p in parts)
    best = series["name"][series.best_possible] + labels.BEST_POSSIBLE
    known = list(dict.fromkeys(filter(None, [*series.hue, *series["name"], *best])))
    if strict and (unknown := [label for label in renames if label not in known]):
        raise UserError(f"rename: no series is called {unknown[0]!r}; there are {known}")
    if len({renames.get(label, label) for label in known} - {""}) < len(known):
        raise UserError("rename: each series needs a name of its own")


def _make_file_suffix(label: str) -> str:
    """Turn a label into part of a file name, with a hash if two labels could end up alike."""
    label = re.sub(r"(^|(?<=, ))[\w.]+(?==)", lambda key: replace_dots(key[0]), label)
    plain = label.replace(", ", "-").replace("=", "_")
    safe = re.sub(r"[^\w.-]", "_", plain, flags=re.ASCII)[:_LONGEST_SUFFIX]
    return ("-" if safe else "") + safe + ("" if safe == plain else f"-{digest(label)}")


@cache
def _hash_drawing_code() -> str:
    sources = sorted(Path(__file__).parents[1].glob("*/*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@dataclass
class FigureWriter:
    """Writes figures and tables into a folder."""

    folder: Path
    width: float | None = None
    """In inches, for the figures whose options give none."""
    files: set[Path] = field(default_factory=set)
    """All that it has written or found unchanged."""
    figures: dict[str, PageItem] = field(default_factory=dict)
    """The figures among them, by stem."""

    def write_text(self, name: str, words: str) -> None:
        self.files.add(self.folder / name)
        write_text(self.folder / name, words)

    def write_figure(
        self, stem: str, numbers: pd.DataFrame, caption: Caption, draw: partial[Figure]
    ) -> PageItem:
        """Save the figure, unless the PNG's hash of its inputs matches. The PNG is written last."""
        table, words = tables.format_csv(numbers), f"{caption}\n"
        stamp = digest([table, words, repr(draw.keywords), _hash_drawing_code()])
        files = [self.folder / f"{stem}.{suffix}" for suffix in ("csv", "txt", "pdf", "png")]
        csv, txt, pdf, png = files
        if not (all(path.exists() for path in files) and stamp.encode() in png.read_bytes()):
            png.unlink(missing_ok=True)
            write_text(csv, table)
            write_text(txt, words)
            with style.theme():
                style.save(draw(), caption, png, pdf, stamp)
        self.files.update(files)
        self.figures[stem] = PageItem(png.read_bytes(), caption)
        return self.figures[stem]

    def write_tables(self, stem: str, numbers: pd.DataFrame, items: Sequence[PageItem]) -> None:
        """Write `numbers` as CSV, and the tables of text that show them as Markdown and LaTeX."""
        markdown, latex = [], []
        for number, (table, caption) in enumerate(items, 1):
            assert isinstance(table, pd.DataFrame)
            paragraphs = (f"{tables.escape_markdown(paragraph)}\n" for paragraph in caption)
            markdown += [tables.format_markdown(table), *paragraphs]
            label = f"{stem}-{number}" if len(items) > 1 else stem
            latex.append(tables.format_latex(table, caption, label))
        self.write_text(f"{stem}.csv", tables.format_csv(numbers))
        self.write_text(f"{stem}.md", "\n".join(markdown))
        self.write_text(f"{stem}.tex", "\n".join(latex))

    def write_view(
        self, stem: str, grid: ResultGrid, view: View, title: str = "", strict: bool = False
    ) -> list[PageItem]:
        items = []
        for part in prepare_view(grid, view.replace(width=view.width or self.width), title, strict):
            name = stem + _make_file_suffix(part.label)
            if view.table:
                items.append(PageItem(part.tabulate(), part.caption))
                self.write_tables(name, part.make_csv_rows(), items[-1:])
            else:
                draw = partial(facets.draw, part.numbers, view=part.view, medians=part.medians)
                items.append(self.write_figure(name, part.make_csv_rows(), part.caption, draw))
        return items

    def write_summary(self, stem: str, grid: ResultGrid, measure: str) -> list[PageItem]:
        table = summary.summarise(
            grid.rows[statistics.is_any_last_k(grid.rows)], "k", measure=measure
        )
        notes = list(summary.list_summary_notes(table, grid))
        items = [
            PageItem(block, labels.make_caption(grid, [title, *notes]))
            for title, block in summary.tabulate_summary(table, in_words=True)
        ]
        self.write_tables(stem, table, items)
        return items


def group_finished_jobs(sweep: SweepRecord, store: Store) -> dict[str, ResultGrid]:
    """Group jobs that differ only in `sigma_train`, seed and step, and return the whole groups.

    Half a group would give its lines different seeds.
    """
    grid = ResultGrid.from_jobs(sweep.name, sweep.jobs, store)
    ignored = [*POOLED_SECTIONS, "sigma_train", "sigma_test", "step"]
    keys = find_distinguishing_keys([job.settings for job in grid.jobs], ignored)
    members: dict[str, list[JobRecord]] = defaultdict(list)
    for job in grid.jobs:
        members[describe(job.settings, keys)].append(job)
    finished = {k: jobs for k, jobs in members.items() if not any(j.missing(store) for j in jobs)}
    return {label: replace(grid, jobs=tuple(jobs)) for label, jobs in finished.items()}


def select_finished_jobs(sweep: SweepRecord, store: Store) -> ResultGrid:
    if not (groups := group_finished_jobs(sweep, store).values()):
        raise MissingResults(f"nothing of {sweep.id} is finished yet")
    return ResultGrid(sweep.name, tuple(job for group in groups for job in group.jobs), store)


def _list_default_views(grid: ResultGrid) -> Iterator[tuple[str, View]]:
    hue = ("sigma_train",) if grid.settings["train.steps"] else ()
    last = int(grid.rows.k.max())
    ks = tuple(k for k in ((last + 1) // 2, (3 * last + 3) // 4, last) if k in set(grid.rows.k))
    view = View(hue=hue, share_y="col")
    if len(grid.without_snapshots().jobs) < len(grid.jobs):
        ends = (ks[0], ks[-1])
        yield "error_by_step", view.replace(x=("step",), col=("sigma_test",), row=("k",), k=ends)
    for measure in statistics.list_default_measures(grid.rows):
        yield f"{measure}_by_k", view.replace(col=("sigma_test",), measure=measure)
    yield "error_by_sigma", view.replace(x=("sigma_test",), col=("k",), k=ks)
    for measure in _DEFAULT_PROBE_MEASURES:
        probe = View(hue=hue, measure=measure)
        yield probe.probe, probe.replace(x=("sigma_test",)) if probe.along == "k" else probe
    yield "training_curves", View(hue=hue, measure=LOSS)


def _list_comparison_views(grid: ResultGrid) -> Iterator[tuple[str, View]]:
    """Yield views of all groups together. A key with too many values for a legend becomes x."""
    settings = [job.settings for job in grid.without_snapshots().jobs]
    swept = find_distinguishing_keys(settings, [*POOLED_SECTIONS, "sigma_test"])
    many = [key for key in swept if len({str(job.get(key)) for job in settings}) > _MOST_COLOURS]
    for measure in statistics.list_default_measures(grid.rows):
        yield f"compare_{measure}", View(x=tuple(many[:1]), measure=measure)
    training_keys = tuple(key for key in swept if not key.startswith(("test_", "eval.")))
    if training_keys and not many:
        yield "compare_training", View(hue=training_keys, measure=LOSS)


def write_defaults(sweep: SweepRecord, store: Store, writer: FigureWriter) -> list[PageItem]:
    """Draw what is finished, and return what the sweep's page shows."""
    if not (groups := group_finished_jobs(sweep, store)):
        return []
    grid = select_finished_jobs(sweep, store)
    items = writer.write_summary("summary", grid, "error")
    for measure in statistics.list_task_measures(grid.rows):
        items += writer.write_summary(f"summary_{measure}", grid, measure)
    overview = dict(_list_comparison_views(grid) if len(groups) > 1 else _list_default_views(grid))
    if len(sigmas := grid.values("sigma_train")) > 1:
        overview["ratio_by_k"] = View(hue=("sigma_train",), against={"sigma_train": sigmas[0]})
    for stem, view in overview.items():
        with suppress(MissingResults):  # such as a probe that was not run
            items += writer.write_view(stem, grid, view)
    if len(groups) > 1 and not sweep.is_search:
        for label, group in groups.items():
            for stem, view in _list_default_views(group):
                with suppress(MissingResults):
                    writer.write_view(stem + _make_file_suffix(label), group, view)
    return items


def write_custom_view(sweep: SweepRecord, store: Store, writer: FigureWriter, view: View) -> None:
    """Write a user's figure, and its table at one k, under names that say what was asked for."""
    asked: dict[str, str] = {}
    unnamed = {"measure", "note", "rename", "width"}
    for name, value in view.model_dump(exclude_defaults=True, exclude=unnamed).items():
        pairs = value.items() if isinstance(value, dict) else [("", value)]
        asked |= {
            f"{name}_{key}".rstrip("_"): format_setting(v).replace(",", "_") for key, v in pairs
        }
    stem = replace_dots(re.sub(r"[^\w.]", "_", _name_measure(view)))
    stem += _make_file_suffix(describe(asked, asked))
    grid = select_finished_jobs(sweep, store)
    writer.write_view(stem, grid, view, strict=True)
    if not view.table and view.along == "k":
        at_one_k = view.replace(table=True, x=tuple(key for key in view.x if key != "k"))
        writer.write_view(f"summary-{stem}", grid, at_one_k, strict=True)
