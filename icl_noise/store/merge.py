"""Copying results from one store into another, without overwriting or mixing any."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from icl_noise.errors import UserError
from icl_noise.specs.fingerprints import edited
from icl_noise.store.batches import BatchReader, read_exported, write_exported
from icl_noise.store.files import copy_file, reading
from icl_noise.store.layout import Folder, Store
from icl_noise.store.lineage import Shelf, files_of, lineage_of
from icl_noise.store.records import copy_of, weights_of
from icl_noise.store.rounding import write_compact_history
from icl_noise.store.sweeps import load_sweeps
from icl_noise.values import digest


def _stored_spec(folder: Folder) -> dict[str, Any]:
    with suppress(UserError):
        return dict(folder.read_spec()["spec"])
    return {"id": folder.id}


def _training_of(run: Folder) -> str:
    """Equal for a model and its snapshots."""
    return digest(_stored_spec(run) | {"step": None})


def _is_a_snapshot(folder: Folder) -> bool:
    return "step" in _stored_spec(folder)


def _is_under_way(run: Folder) -> bool:
    return not run.done.exists() and (run.checkpoint.exists() or run.weights.exists())


class Clashes:
    """What of another store cannot stand beside a store's own results.

    Two machines train different weights under one id, and two users may have different code.
    """

    def __init__(self, store: Store, other: Store) -> None:
        self._store, self._other = store, other
        self._code: dict[str, set[str]] = defaultdict(set)
        self._copies: dict[str, set[str]] = defaultdict(set)
        self._snapshots: dict[str, list[Folder]] = defaultdict(list)
        self._wholes = {_training_of(run): run for run in other.runs() if not _is_a_snapshot(run)}
        for folder in store.subjects():
            for record in (folder.spec, *folder.records()):
                made = lineage_of(folder, record)
                for path, fingerprint in made.code.items():
                    self._code[path].add(fingerprint)
                if made.source and made.copy:
                    self._copies[made.source].add(made.copy)
            if _is_a_snapshot(folder) and folder.done.exists():
                self._snapshots[_training_of(folder)].append(folder)
        # What depends on a folder shares its fate, so that is settled before anything is copied.
        self._at_first = cache(self.of_folder)
        for folder in other.subjects():
            self._at_first(folder)

    def _own_copy(self, subject_id: str) -> str | None:
        return copy_of(self._store.subject(subject_id))

    def _is_another_copy(self, subject_id: str, copy: str | None) -> bool:
        """The store may hold a model's children or attacks without the model."""
        own = self._own_copy(subject_id)
        known = {own} if own else self._copies[subject_id]
        return bool(copy and known) and copy not in known

    def _is_another_training(self, theirs: Folder) -> bool:
        ours = self._store.run(theirs.id)
        if ours.done.exists():
            return weights_of(ours) != weights_of(theirs) or not theirs.done.exists()
        if _is_under_way(ours) and not (theirs.done.exists() and theirs.weights.exists()):
            return True
        if self._is_another_copy(theirs.id, copy_of(theirs)):
            return True
        snapshots = [] if _is_a_snapshot(theirs) else self._snapshots[_training_of(theirs)]
        return any(weights_of(run) != weights_of(run.twin(self._other)) for run in snapshots)

    def of_result(self, theirs: Folder, record: Path) -> str | None:
        made = lineage_of(theirs, record)
        for path, fingerprint in made.code.items():
            known = self._code[path]
            if fingerprint not in known and any(edited(made.code, {path: own}) for own in known):
                return f"other code of {path}"
        if made.source is None or (made.copy and made.copy == self._own_copy(made.source)):
            return None
        source = self._other.subject(made.source)
        if source.spec.exists() and (why := self._at_first(source)):
            return why
        is_other = self._is_another_copy(made.source, made.copy)
        return f"another training of {made.source}" if is_other else None

    def of_folder(self, theirs: Folder) -> str | None:
        if why := self.of_result(theirs, theirs.spec):
            return why
        if self._is_another_training(theirs):
            return f"another training of {theirs.id}"
        whole = _is_a_snapshot(theirs) and self._wholes.get(_training_of(theirs))
        return self._at_first(whole) if whole else None


def copy_subject(
    theirs: Folder, records: Collection[Path], store: Store, weights: bool, replace: bool = False
) -> int:
    """Copy a subject and the results of its `records`. Returns how many cells were copied.

    Each done mark is copied after what it vouches for. An export gets batch means for errors.
    """
    ours, compact = theirs.twin(store), store.is_export
    cell_ids = [record.stem for record in records if record.parent == theirs.cells]
    new = [cell_id for cell_id in cell_ids if replace or not ours.summary(cell_id).exists()]
    in_full = [] if compact else [key for key in cell_ids if theirs.errors(key).exists()]
    read = BatchReader()
    if means := {cell_id: read(theirs, cell_id) for cell_id in new if cell_id not in in_full}:
        write_exported(ours, read_exported(ours) | means)
    large = [theirs.weights] if weights else []
    if not (compact or theirs.done.exists()):
        large.append(theirs.checkpoint)
    # An attack holds the changes to a prompt's labels, which may be those of a user's own rows.
    apart = ("cells", "attacks") if compact else ("cells",)
    others = (path for r in records if r.parent.name not in apart for path in files_of(r)[::-1])
    results = [*map(theirs.errors, in_full), *map(theirs.summary, new), *others]
    for original in (theirs.spec, *large, theirs.history, theirs.done, *results):
        copy = ours.path / original.relative_to(theirs.path)
        if original.exists() and (replace or not copy.exists()):
            if compact and original == theirs.history:
                with reading(original):
                    write_compact_history(copy, pq.read_table(original))
            else:
                copy_file(original, copy)
    return len(new)


def merge(store: Store, other: Store) -> list[str]:
    """Add what `store` lacks. Return a line on what was added, and one for each thing left out."""
    clashes, shelf = Clashes(store, other), Shelf(store)
    cells, left_out = 0, []
    for theirs in other.subjects():
        ours = theirs.twin(store)
        with store.lock(ours.id):
            if why := clashes.of_folder(theirs):
                left_out.append(
                    f"kept this store's copy of {ours.id}, and that copy's results"
                    if why.endswith(ours.id)
                    else f"left out {ours.id}, which came from {why}"
                )
                continue
            if _is_under_way(ours):
                shelf.take(ours, {ours.spec: "the other store has finished this training"})
            reasons = {record: clashes.of_result(theirs, record) for record in theirs.records()}
            for why in filter(None, dict.fromkeys(reasons.values())):
                left_out.append(f"left out the results of {ours.id} that came from {why}")
            fitting = [record for record, why in reasons.items() if not why]
            cells += copy_subject(theirs, fitting, store, weights=not store.is_export)
    launched = {sweep.id: sweep.launched or "" for sweep in load_sweeps(store)}
    sweeps = [
        sweep
        for sweep in load_sweeps(other)
        if sweep.id not in launched or launched[sweep.id] < (sweep.launched or "")
    ]
    for sweep in sweeps:
        sweep.save(store)
    return [f"added {cells} cells and {len(sweeps)} sweeps", *left_out]
