"""The figures and the table of any sweep: the default ones, and those that a user lays out."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from icl_noise.errors import UserError
from icl_noise.report import exhibits, statistics, style, summary, views
from icl_noise.report.captions import caption
from icl_noise.report.exhibits import Drawing, Exhibit, Output
from icl_noise.report.grid import NOT_OF_A_LINE, Grid, Source, named_apart
from icl_noise.report.statistics import Measure
from icl_noise.report.views import View
from icl_noise.specs.settings import TEST_SECTIONS, describe, distinguishing, text, with_underscores
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import JobRecord, SweepRecord, find_sweep
from icl_noise.values import digest

_LONGEST_SUFFIX = 120

Named = Iterator[tuple[str, Drawing]]
Filter = Mapping[str, Sequence[Any]]


def _suffix(label: str) -> str:
    """A label as part of a file name, with a hash if cutting it could make two alike."""
    label = re.sub(r"(^|(?<=, ))[\w.]+(?==)", lambda key: with_underscores(key[0]), label)
    plain = label.replace(", ", "-").replace("=", "_")
    safe = re.sub(r"[^\w.-]", "_", plain, flags=re.ASCII)[:_LONGEST_SUFFIX]
    return ("-" if safe else "") + safe + ("" if safe == plain else f"-{digest(label)}")


def _titled(title: str, label: str) -> Callable[..., str]:
    return lambda grid, *notes: caption(grid, f"{title} ({label})" if label else title, *notes)


def groups_of(sweep: SweepRecord, store: Store) -> dict[str, Grid]:
    """By label, the finished sets of jobs that differ only in `sigma_train` and seed.

    Half a group would give its lines different seeds.
    """
    ignored = [*NOT_OF_A_LINE, "sigma_train", "sigma_test"]
    jobs, source = named_apart(sweep.jobs, store), Source(store)
    keys = distinguishing([job.settings for job in jobs], ignored)
    members: dict[str, list[JobRecord]] = defaultdict(list)
    for job in jobs:
        members[describe(job.settings, keys)].append(job)
    return {
        label: Grid.by_step(sweep.name, group, source)
        for label, group in members.items()
        if not any(job.missing(store) for job in group)
    }


def _joined(groups: Mapping[str, Grid]) -> Grid | None:
    jobs = tuple(job for group in groups.values() for job in group.jobs)
    return replace(next(iter(groups.values())), jobs=jobs) if groups else None


def finished_part(sweep: SweepRecord, store: Store) -> Grid | None:
    return _joined(groups_of(sweep, store))


def _relative_to(key: str, value: Any) -> str:
    return f"relative to {key}={text(value)}"


def _drawings(name: str, rows: pd.DataFrame, grid: Grid, view: View, label: str = "") -> Named:
    statistics.check_measure(rows, view.measure)
    title = statistics.in_words(view.measure).capitalize()
    if view.against:
        title = f"Error {_relative_to(*view.against)}"
        rows = views.paired(rows, grid, view)
    for more, arranged, part in views.arranged(rows, grid, view):
        both = ", ".join(filter(None, [label, more]))
        yield name + _suffix(both), exhibits.of_view(part, grid, arranged, _titled(title, both))


def _losses(name: str, grid: Grid, keys: Sequence[str], label: str = "") -> Named:
    if not (rows := views.losses(grid, keys)).empty:  # an imported model has no history
        yield name + _suffix(label), exhibits.of_losses(rows, grid, _titled("Training loss", label))


def _of_a_group(grid: Grid, label: str) -> Named:
    hue, last = "sigma_train" if grid.settings["train.steps"] else None, int(grid.rows.k.max())
    some_ks = [(last + 1) // 2, (3 * last + 3) // 4, last]
    if len(grid.at_the_end().jobs) < len(grid.jobs):
        view = View("step", hue, "sigma_test", "k", one_range_for="col")
        rows = grid.rows[grid.rows.k.isin(some_ks[::2])]
        yield from _drawings("error_by_step", rows, grid, view, label)
        grid = grid.at_the_end()
    rows, view = grid.rows, View(hue=hue, col="sigma_test", one_range_for="col")
    for measure in statistics.measures_in(rows):
        yield from _drawings(f"{measure}_by_k", rows, grid, replace(view, measure=measure), label)
    some, view = rows[rows.k.isin(some_ks)], View("sigma_test", hue, "k", one_range_for="col")
    yield from _drawings("error_by_sigma", some, grid, view, label)
    yield from _losses("training_curves", grid, ["sigma_train"], label)


def _side_by_side(grid: Grid) -> Named:
    rows, view = grid.rows, views.side_by_side(grid)
    for measure in statistics.measures_in(rows):
        yield from _drawings(f"compare_{measure}", rows, grid, replace(view, measure=measure))
    of_tests = [*NOT_OF_A_LINE, *TEST_SECTIONS]
    if view.x == "k" and (keys := distinguishing([job.settings for job in grid.jobs], of_tests)):
        yield from _losses("compare_training", grid, keys)


def _against_least_noise(grid: Grid) -> Named:
    if len(sigmas := grid.values("sigma_train")) > 1:
        view = View(hue="sigma_train", against=("sigma_train", sigmas[0]))
        if views.with_references(grid.rows, grid, "sigma_train", sigmas[0]).has_ratio.any():
            yield from _drawings("ratio_by_k", grid.rows, grid, view)


def _tables(
    table: pd.DataFrame, grid: Grid, output: Output, name: str, notes: list[str], what: str = ""
) -> list[Exhibit]:
    titled = summary.blocks(table, what)
    blocks = [Exhibit(one, caption(grid, title, *notes)) for title, one in titled]
    output.tables(name, table, blocks)
    return blocks


def _summary(
    rows: pd.DataFrame, grid: Grid, output: Output, name: str, **options: Any
) -> list[Exhibit]:
    table, own = summary.summarise(rows, **options), grid.of_rows(rows)
    notes = summary.notes(table, own, statistics.at_k(rows, options.get("k")))
    return _tables(table, own, output, name, notes)


def write_defaults(sweep: SweepRecord, store: Store, output: Output) -> list[Exhibit]:
    """Draw what is finished, and return what the sweep's page shows."""
    if (grid := _joined(groups := groups_of(sweep, store))) is None:
        return []
    final = grid.at_the_end()
    leading = [*(_side_by_side(final) if len(groups) > 1 else ()), *_against_least_noise(final)]
    shown = [output.figure(*named) for named in leading]
    for label, group in {} if sweep.is_search and len(groups) > 1 else groups.items():
        own = [output.figure(*named) for named in _of_a_group(group, label)]
        shown = own + shown if len(groups) == 1 else shown
    tables = _summary(grid.rows, grid, output, "summary")
    for measure in statistics.further_measures(grid.rows):
        tables += _summary(grid.rows, grid, output, f"summary_{measure}", measure=measure)
    return [*tables, *shown]


def _asked(
    sweep: SweepRecord, store: Store, view: View, where: Filter
) -> tuple[Grid, pd.DataFrame, View]:
    """The finished jobs, their rows that pass the filter, and the view with its keys checked."""
    if (grid := finished_part(sweep, store)) is None:
        raise UserError(f"nothing of {sweep.id} is finished yet")
    rows = grid.rows
    for key, values in where.items():
        rows = rows[views.has_value(rows, views.known_key(key, rows), values)]
    axes = {axis: getattr(view, axis) for axis in ("x", "hue", "col", "row")}
    checked: Any = {axis: views.known_key(key, rows) for axis, key in axes.items() if key}
    settings = {"k", "predictor", *(key for job in grid.jobs for key in job.settings)}
    for axis, key in checked.items():
        if key not in settings or (axis, key) == ("x", "predictor"):
            raise UserError(f"{key} cannot be {axis}: choose a setting, such as sigma_train")
    if view.against:
        checked["against"] = views.known_key(view.against[0], rows), view.against[1]
    return grid, rows, replace(view, **checked)


def write_view(sweep: SweepRecord, store: Store, output: Output, view: View, where: Filter) -> None:
    """One layout, and the table of the same results. Their names say what was asked for."""
    grid, rows, view = _asked(sweep, store, view, where)
    asked = {axis: getattr(view, axis) for axis in ("x", "hue", "col", "row", "k")}
    asked = {axis: value for axis, value in asked.items() if value is not None}
    asked |= {f"where_{key}": "_".join(map(text, values)) for key, values in where.items()}
    asked |= {f"against_{view.against[0]}": view.against[1]} if view.against else {}
    name = ("ratio" if view.against else view.measure) + _suffix(describe(asked, asked))
    for named in list(_drawings(name, rows, grid, view)):
        output.figure(*named)
    by = [key for key in (view.x, *view.keys) if key != "k"]
    if view.against:
        rows = statistics.at_k(views.paired(rows, grid, view), view.k)
        table, own = (
            summary.of_ratios(rows, grid, [*by, view.against[0]], view.k),
            grid.of_rows(rows),
        )
        what = f"error {_relative_to(*view.against)}"
        _tables(table, own, output, f"summary-{name}", summary.notes(table, own, rows), what)
    else:
        _summary(rows, grid, output, f"summary-{name}", by=by, k=view.k, measure=view.measure)


def plot(
    sweep: str,
    store: str | Path = "outputs",
    *,
    x: str = "k",
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    where: Mapping[str, Any] | None = None,
    measure: Measure = "error",
    k: int | None = None,
    against: Mapping[str, Any] | None = None,
    width: float | None = None,
) -> Figure:
    """The figure that `icl-figures --sweep` draws with these options. Its label is its caption."""
    if against is not None and len(against) != 1:
        raise UserError('against should be one key and its value, such as {"sigma_train": 0}')
    opened = Store.open(store)
    view = View(x, hue, col, row, measure, k, next(iter((against or {}).items()), None))
    wanted = {key: v if isinstance(v, list | tuple) else [v] for key, v in (where or {}).items()}
    grid, rows, view = _asked(find_sweep(opened, sweep), opened, view, wanted)
    (_, drawing), *others = _drawings("", rows, grid, view)
    if others:
        names = ", ".join(name.lstrip("-") for name, _ in others)
        raise UserError(
            f"more settings differ than one figure has axes; narrow with where: {names}"
        )
    with style.theme():
        figure = style.with_legend(drawing.draw(), width)
    figure.set_label(drawing.caption)
    return figure
