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
from icl_noise.store.batches import BatchReader, read_batch_means, write_batch_means
from icl_noise.store.files import copy_file, reading
from icl_noise.store.layout import Folder, Store
from icl_noise.store.lineage import archive_stale_results, list_result_files, read_lineage
from icl_noise.store.records import read_weights_hash, weights_or_code_hash
from icl_noise.store.rounding import write_compact_history
from icl_noise.store.sweeps import load_sweeps
from icl_noise.values import digest


def _stored_spec(folder: Folder) -> dict[str, Any]:
    with suppress(UserError):
        return dict(folder.read_spec()["spec"])
    return {"id": folder.id}


def _training_hash(run: Folder) -> str:
    """Hash a spec without its step, so that a model and its snapshots have one hash."""
    return digest(_stored_spec(run) | {"step": None})


def _is_snapshot(folder: Folder) -> bool:
    return "step" in _stored_spec(folder)


def _is_unfinished(run: Folder) -> bool:
    return not run.done.exists() and (run.checkpoint.exists() or run.weights.exists())


class ConflictChecker:
    """Finds the results of another store that conflict with this store's, and gives the reason.

    Two machines train different weights under one id, and two users may have different code.
    """

    def __init__(self, store: Store, other: Store) -> None:
        self._store, self._other = store, other
        self._code: dict[str, set[str]] = defaultdict(set)
        self._copies: dict[str, set[str]] = defaultdict(set)
        self._snapshots: dict[str, list[Folder]] = defaultdict(list)
        self._final_models = {
            _training_hash(run): run for run in other.runs() if not _is_snapshot(run)
        }
        for folder in store.subjects():
            for record in (folder.spec, *folder.records()):
                lineage = read_lineage(folder, record)
                for path, fingerprint in lineage.code.items():
                    self._code[path].add(fingerprint)
                if lineage.source and lineage.copy:
                    self._copies[lineage.source].add(lineage.copy)
            if _is_snapshot(folder) and folder.done.exists():
                self._snapshots[_training_hash(folder)].append(folder)
        # What depends on a folder shares its fate, so that is settled before anything is copied.
        self._initial_conflict = cache(self.check_folder)
        for folder in other.subjects():
            self._initial_conflict(folder)

    def _stored_copy(self, subject_id: str) -> str | None:
        return weights_or_code_hash(self._store.subject(subject_id))

    def _is_another_copy(self, subject_id: str, copy: str | None) -> bool:
        """Compare with the stored copy, or else with that of stored children or attacks."""
        stored = self._stored_copy(subject_id)
        known = {stored} if stored else self._copies[subject_id]
        return bool(copy and known) and copy not in known

    def _is_another_training(self, theirs: Folder) -> bool:
        ours = self._store.run(theirs.id)
        if ours.done.exists():
            return read_weights_hash(ours) != read_weights_hash(theirs) or not theirs.done.exists()
        if _is_unfinished(ours) and not (theirs.done.exists() and theirs.weights.exists()):
            return True
        if self._is_another_copy(theirs.id, weights_or_code_hash(theirs)):
            return True
        snapshots = [] if _is_snapshot(theirs) else self._snapshots[_training_hash(theirs)]
        return any(
            read_weights_hash(run) != read_weights_hash(run.in_store(self._other))
            for run in snapshots
        )

    def check_result(self, theirs: Folder, record: Path) -> str | None:
        lineage = read_lineage(theirs, record)
        for path, fingerprint in lineage.code.items():
            known = self._code[path]
            if fingerprint not in known and any(
                edited(lineage.code, {path: other}) for other in known
            ):
                return f"other code of {path}"
        if lineage.source is None or (
            lineage.copy and lineage.copy == self._stored_copy(lineage.source)
        ):
            return None
        source = self._other.subject(lineage.source)
        if source.spec.exists() and (reason := self._initial_conflict(source)):
            return reason
        is_other = self._is_another_copy(lineage.source, lineage.copy)
        return f"another training of {lineage.source}" if is_other else None

    def check_folder(self, theirs: Folder) -> str | None:
        if reason := self.check_result(theirs, theirs.spec):
            return reason
        if self._is_another_training(theirs):
            return f"another training of {theirs.id}"
        final_model = _is_snapshot(theirs) and self._final_models.get(_training_hash(theirs))
        return self._initial_conflict(final_model) if final_model else None


def copy_subject(
    theirs: Folder, records: Collection[Path], store: Store, weights: bool, replace: bool = False
) -> int:
    """Copy a subject and the results of its `records`. Returns how many cells were copied.

    Each done mark is copied after what it vouches for. An export gets batch means for errors.
    """
    ours, is_export = theirs.in_store(store), store.is_export
    cell_ids = [record.stem for record in records if record.parent == theirs.cells]
    new = [cell_id for cell_id in cell_ids if replace or not ours.summary(cell_id).exists()]
    per_prompt = [] if is_export else [key for key in cell_ids if theirs.errors(key).exists()]
    read = BatchReader()
    if means := {cell_id: read(theirs, cell_id) for cell_id in new if cell_id not in per_prompt}:
        write_batch_means(ours, read_batch_means(ours) | means)
    large = [theirs.weights] if weights else []
    if not (is_export or theirs.done.exists()):
        large.append(theirs.checkpoint)
    # An attack holds the changes to a prompt's labels, which may be those of a user's own rows.
    skipped_folders = ("cells", "attacks") if is_export else ("cells",)
    others = (
        path
        for r in records
        if r.parent.name not in skipped_folders
        for path in list_result_files(r)[::-1]
    )
    results = [*map(theirs.errors, per_prompt), *map(theirs.summary, new), *others]
    for original in (theirs.spec, *large, theirs.history, theirs.done, *results):
        copy = ours.path / original.relative_to(theirs.path)
        if original.exists() and (replace or not copy.exists()):
            if is_export and original == theirs.history:
                with reading(original):
                    write_compact_history(copy, pq.read_table(original))
            else:
                copy_file(original, copy)
    return len(new)


def merge(store: Store, other: Store) -> list[str]:
    """Add what `store` lacks. Return a line on what was added, and one for each thing left out."""
    conflicts = ConflictChecker(store, other)
    cells, left_out = 0, []
    for theirs in other.subjects():
        ours = theirs.in_store(store)
        with store.lock(ours.id):
            if reason := conflicts.check_folder(theirs):
                left_out.append(
                    f"kept this store's copy of {ours.id}, and that copy's results"
                    if reason.endswith(ours.id)
                    else f"left out {ours.id}, which came from {reason}"
                )
                continue
            if _is_unfinished(ours):
                archive_stale_results(
                    ours, {ours.spec: "the other store has finished this training"}
                )
            reasons = {
                record: conflicts.check_result(theirs, record) for record in theirs.records()
            }
            for reason in filter(None, dict.fromkeys(reasons.values())):
                left_out.append(f"left out the results of {ours.id} that came from {reason}")
            compatible = [record for record, reason in reasons.items() if not reason]
            cells += copy_subject(theirs, compatible, store, weights=not store.is_export)
    launched = {sweep.id: sweep.launched or "" for sweep in load_sweeps(store)}
    sweeps = [
        sweep
        for sweep in load_sweeps(other)
        if sweep.id not in launched or launched[sweep.id] < (sweep.launched or "")
    ]
    for sweep in sweeps:
        sweep.save(store)
    return [f"added {cells} cells and {len(sweeps)} sweeps", *left_out]
