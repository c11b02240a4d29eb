"""Writing exports: compact stores to share, which are loose or have a pack for each sweep."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from icl_noise.errors import UserError
from icl_noise.store.batches import read_batch_means, write_batch_means
from icl_noise.store.files import (
    copy_file,
    read_json,
    remove_partial_files,
    write_atomically,
    write_json,
    write_table,
)
from icl_noise.store.layout import PACKED_FORMAT, Folder, Store
from icl_noise.store.lineage import read_lineage, read_weights_hash
from icl_noise.store.merge import ConflictChecker, copy_subject
from icl_noise.store.packs import compress_store, unpack_export
from icl_noise.store.results import read_history
from icl_noise.store.sweeps import SweepRecord, load_sweeps

Selection = dict[Folder, set[Path]]
"""Some subjects, each with the records of some of its results."""
_STATISTIC_DIGITS = 6
_SAMPLE_BITS = 12
"""The significant bits of a rounded batch mean or loss, which is then off by at most 0.025%."""


def _select_results(store: Store, sweeps: Sequence[SweepRecord], with_sources: bool) -> Selection:
    """Select the sweeps' stored results, and if asked the parents and victims that they need."""
    selection: Selection = defaultdict(set)
    for job in (job for sweep in sweeps for job in sweep.jobs):
        for record in filter(Path.exists, job.list_records(store)):
            selection[Folder(record.parents[1])].add(record)
    queue = list(selection) if with_sources else []
    for folder in queue:
        for record in (folder.spec, *selection[folder]):
            source_id = read_lineage(folder, record).source
            if source_id and (run := store.run(source_id)).done.exists() and run not in selection:
                selection[run] = set()
                queue.append(run)
    return selection


def _round_digits(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _round_digits(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_round_digits(item) for item in value]
    return float(f"{value:.{_STATISTIC_DIGITS}g}") if isinstance(value, float) else value


def _round_bits(values: Any) -> Any:
    """Round in binary, which leaves zero bytes for the compressor."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.round(mantissas * 2**_SAMPLE_BITS), exponents - _SAMPLE_BITS)


def _round_results(folder: Folder) -> None:
    """Round a subject's numbers in place, since their last digits take most of a pack's room."""
    for path in map(folder.summary, folder.list_cell_ids()):
        record = read_json(path)
        measured = record.keys() & {"by_k", "batch_means"}
        write_json(path, record | {key: _round_digits(record[key]) for key in measured})
    if batch_means := read_batch_means(folder):
        write_batch_means(folder, {cell: _round_bits(means) for cell, means in batch_means.items()})
    if folder.history.exists():
        history = read_history(folder)
        floats = history.select_dtypes(["float32", "float64"])
        rounded = {name: _round_bits(history[name]) for name in floats.columns}
        write_table(folder.history, dict(history) | rounded)


def _make_pack(sweeps: Iterable[Path], selection: Selection, rounded: bool) -> bytes:
    with TemporaryDirectory() as temporary:
        loose = Store.create(Path(temporary), export=True)
        for path in sweeps:
            copy_file(path, loose.sweeps / path.name)
        for folder, records in selection.items():
            copy_subject(folder, records, loose, weights=True)
            if rounded:
                _round_results(folder.locate_in(loose))
        return compress_store(loose.root)


def _split_by_sweep(store: Store) -> dict[str, Selection]:
    """Select each sweep's results, and under "other" those that no sweep asks for."""
    selections = {s.id: _select_results(store, [s], with_sources=True) for s in load_sweeps(store)}
    other: Selection = {}
    for folder in store.list_subjects():
        in_sweeps = [selection[folder] for selection in selections.values() if folder in selection]
        records = set(folder.list_records()).difference(*in_sweeps)
        if records or not in_sweeps:
            other[folder] = records
    for path in store.sweeps.glob("*.json"):  # a record that cannot be read gets a pack too
        selections.setdefault(path.stem, {})
    return {"other": other, **selections} if other else selections


def _write_packs(loose: Store, store: Store, rounded: bool, only: Sequence[str]) -> None:
    """Replace the results of `store` by those of `loose`, so that a kill midway loses nothing."""
    selections = _split_by_sweep(loose)
    unchanged = {name for name in selections if only and store.pack(name).exists()}
    unchanged -= {*only, "other"}
    remove_partial_files(store.root / "packs")
    with ExitStack() as staged:  # no pack is replaced before all are written
        for name in selections.keys() - unchanged:
            sweeps = filter(Path.exists, [loose.sweeps / f"{name}.json"])
            temporary = staged.enter_context(write_atomically(store.pack(name)))
            temporary.write_bytes(_make_pack(sweeps, selections[name], rounded))
        write_json(store.marker, {"format": PACKED_FORMAT, "export": True})
    for path in set(store.packs()) - set(map(store.pack, selections)):
        path.unlink()
    for path in store.root.glob("sweeps/*.json"):
        if path.stem not in unchanged:
            path.unlink()
    for name in ("runs", "baselines"):
        shutil.rmtree(store.root / name, ignore_errors=True)


@contextmanager
def edit_store(
    store: Store, pack: bool = False, rounded: bool = False, only: Sequence[str] = ()
) -> Iterator[Store]:
    """Yield the store to change. For a packed export that is a loose copy, which is packed after.

    If `only` names sweeps, the packs of the others stay as they are.
    """
    if not store.is_export:
        yield store
        return
    with store.lock("export"), TemporaryDirectory() as temporary:
        if not (pack or store.packs()):
            yield store
            return
        loose = Store.create(Path(temporary), export=True)
        unpack_export(store.root, store.packs(), loose.root)
        yield loose
        _write_packs(loose, store, rounded, only)


def export_sweeps(
    source: Store,
    sweeps: Sequence[SweepRecord],
    path: Path,
    weights: bool = False,
    pack: bool = False,
    rounded: bool = False,
) -> list[str]:
    """Add finished `sweeps` to the export at `path`, or nothing if a merge would leave some out.

    Return a line for each model whose `weights` were wanted and are not in `source`.
    """
    if path.resolve() == source.root.resolve():
        raise UserError(f"{path} is the store itself: choose another folder")
    if path.exists() and not Store.exists(path) and any(path.iterdir()):
        raise UserError(f"{path} holds other files: choose a new or empty folder")
    selection = _select_results(source, sweeps, with_sources=weights)
    sweep_ids = [sweep.id for sweep in sweeps]
    with edit_store(Store.create(path, export=True), pack or rounded, rounded, sweep_ids) as target:
        conflicts = ConflictChecker(target, source)
        for folder, records in selection.items():
            reasons = (conflicts.check_result(folder, record) for record in records)
            if reason := conflicts.check_folder(folder) or next(filter(None, reasons), None):
                raise UserError(f"{path} holds results of {reason}: choose a new folder")
            if folder.history.exists():
                read_history(folder)  # raises if it is damaged, before it replaces a good copy
        for folder, records in selection.items():
            copy_subject(folder, records, target, weights, replace=True)
        for sweep in sweeps:
            sweep.save(target)
        return [
            f"{run.id} has no weights in {source.root}, so the export has none"
            for run in selection
            if weights and _has_own_weights(run) and not run.locate_in(target).weights.exists()
        ]


def _has_own_weights(run: Folder) -> bool:
    """Whether a subject is a network, and not a defence around one."""
    return bool(read_weights_hash(run)) and "wraps" not in run.read_spec()["spec"]
