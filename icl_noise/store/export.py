"""Writing exports: compact stores to share, which are loose or have a pack for each sweep."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from icl_noise.errors import UserError
from icl_noise.store.files import copy_file
from icl_noise.store.layout import Folder, Store
from icl_noise.store.lineage import read_lineage
from icl_noise.store.merge import ConflictChecker, copy_subject
from icl_noise.store.packs import write_pack
from icl_noise.store.records import read_weights_hash
from icl_noise.store.rounding import round_results
from icl_noise.store.sweeps import SweepRecord, load_sweeps

Selection = dict[Folder, set[Path]]
"""Some subjects, each with the records of some of its results."""
_SUBJECT_FOLDERS = ("runs", "baselines")


def _select_results(store: Store, sweeps: Sequence[SweepRecord], with_sources: bool) -> Selection:
    """Select the sweeps' stored results, and if asked the parents and victims that they need."""
    selection: Selection = defaultdict(set)
    for job in (job for sweep in sweeps for job in sweep.jobs):
        for record in filter(Path.exists, job.records(store)):
            selection[Folder(record.parents[1])].add(record)
    queue = list(selection) if with_sources else []
    for folder in queue:
        for record in (folder.spec, *selection[folder]):
            source_id = read_lineage(folder, record).source
            if source_id and (run := store.run(source_id)).done.exists() and run not in selection:
                selection[run] = set()
                queue.append(run)
    return selection


def _write_packs(target: Store, selections: Mapping[str, Selection], rounded: bool) -> None:
    for name, selection in selections.items():
        with TemporaryDirectory() as temporary:
            loose = Store.create(Path(temporary), export=True)
            for folder, records in selection.items():
                copy_subject(folder, records, loose, weights=True)
                if rounded:
                    round_results(folder.in_store(loose))
            write_pack(target.pack(name), loose.root)


def _split_by_sweep(store: Store) -> dict[str, Selection]:
    """Select each sweep's results, and under "other" those that no sweep asks for."""
    selections = {s.id: _select_results(store, [s], with_sources=True) for s in load_sweeps(store)}
    other: Selection = {}
    for folder in store.subjects():
        in_sweeps = [selection[folder] for selection in selections.values() if folder in selection]
        records = set(folder.records()).difference(*in_sweeps)
        if records or not in_sweeps:
            other[folder] = records
    return {"other": other, **selections} if other else selections


@contextmanager
def edit_store(
    store: Store, pack: bool = False, rounded: bool = False, only: Sequence[str] = ()
) -> Iterator[Store]:
    """Yield the store to change. For a packed export that is a loose copy, which is packed after.

    If `only` names sweeps, the packs of the others stay as they are. Old files are deleted last,
    so that a killed command loses nothing.
    """
    if not store.is_export:
        yield store
        return
    with store.lock("export"), TemporaryDirectory() as temporary:
        old_packs = store.packs()
        if not (pack or old_packs):
            yield store
            return
        loose = Store.create(Path(temporary), export=True)
        for path in (store.sweeps, *(store.contents / name for name in _SUBJECT_FOLDERS)):
            if path.exists():
                shutil.copytree(path, loose.root / path.name)
        yield loose
        selections = _split_by_sweep(loose)
        # The packs are put in place together, since the first one hides a loose export's files.
        staged = Store(store.root / ".staged")
        shutil.rmtree(staged.root, ignore_errors=True)
        kept = {name for name in selections if store.pack(name) in old_packs}
        kept = kept - {*only, "other"} if only else set()
        _write_packs(staged, {n: s for n, s in selections.items() if n not in kept}, rounded)
        store.mark_as_packed()
        if not (store.root / "packs").exists() and staged.packs():
            (staged.root / "packs").rename(store.root / "packs")
        for path in staged.packs():
            path.replace(store.root / "packs" / path.name)
        for path in loose.sweeps.glob("*.json"):
            copy_file(path, store.sweeps / path.name)
        for path in set(old_packs) - set(map(store.pack, selections)):
            path.unlink()
        for name in (*_SUBJECT_FOLDERS, staged.root.name):
            shutil.rmtree(store.root / name, ignore_errors=True)


def export(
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
        for folder, records in selection.items():
            copy_subject(folder, records, target, weights, replace=True)
        for sweep in sweeps:
            sweep.save(target)
        return [
            f"{run.id} has no weights in {source.root}, so the export has none"
            for run in selection
            if weights and _has_own_weights(run) and not run.in_store(target).weights.exists()
        ]


def _has_own_weights(run: Folder) -> bool:
    """Whether a subject is a network, and not a defence around one."""
    return bool(read_weights_hash(run)) and "wraps" not in run.read_spec()["spec"]
