"""Copying results from one store into another, without overwriting or mixing any."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from icl_noise.errors import UserError
from icl_noise.specs.fingerprints import compare_code
from icl_noise.store.batches import BatchReader, read_batch_means, write_batch_means
from icl_noise.store.files import copy_file
from icl_noise.store.layout import Folder, Store
from icl_noise.store.lineage import (
    archive_stale_results,
    hash_weights_or_code,
    list_result_files,
    read_lineage,
    read_weights_hash,
)
from icl_noise.store.sweeps import load_sweeps
from icl_noise.values import digest


def _find_final_id(folder: Folder) -> str | None:
    """Return the id of the finished model, if this is the folder of one of its snapshots."""
    with suppress(UserError):
        spec = folder.read_spec()["spec"]
        if spec.pop("step", None) is not None:
            return re.sub(r"step\d+-\w+$", digest(spec), folder.id)
    return None


def _is_unfinished(run: Folder) -> bool:
    return not run.done.exists() and (run.checkpoint.exists() or run.weights.exists())


class ConflictChecker:
    """Finds the results of another store that conflict with this store's, and gives the reason.

    Two machines train different weights under one id, and two users may have different code.
    """

    def __init__(self, store: Store, other: Store) -> None:
        self._store, self._other = store, other
        self._code: dict[str, set[str]] = defaultdict(set)
        self._hashes: dict[str, set[str]] = defaultdict(set)
        self._with_other_snapshots: set[str] = set()
        """The models of which this store has a snapshot, and the other store not the same."""
        for folder in store.list_subjects():
            for record in (folder.spec, *folder.list_records()):
                lineage = read_lineage(folder, record)
                for path, fingerprint in lineage.code.items():
                    self._code[path].add(fingerprint)
                if lineage.source and lineage.source_hash:
                    self._hashes[lineage.source].add(lineage.source_hash)
        for run in store.runs():
            final_id = run.done.exists() and _find_final_id(run)
            if final_id and read_weights_hash(run) != read_weights_hash(run.locate_in(other)):
                self._with_other_snapshots.add(final_id)
        # Check each folder before any copying: what depends on it is left out if it is.
        self._initial_conflict = cache(self.check_folder)
        for folder in other.list_subjects():
            self._initial_conflict(folder)

    def _read_stored_hash(self, subject_id: str) -> str | None:
        return hash_weights_or_code(self._store.subject(subject_id))

    def _is_another_copy(self, subject_id: str, hashed: str | None) -> bool:
        """Compare with the stored copy, or else with that of stored children or attacks."""
        stored = self._read_stored_hash(subject_id)
        known = {stored} if stored else self._hashes[subject_id]
        return bool(hashed and known) and hashed not in known

    def _is_another_training(self, theirs: Folder) -> bool:
        ours = self._store.run(theirs.id)
        if ours.done.exists():
            return read_weights_hash(ours) != read_weights_hash(theirs) or not theirs.done.exists()
        if _is_unfinished(ours) and not (theirs.done.exists() and theirs.weights.exists()):
            return True
        is_other = self._is_another_copy(theirs.id, hash_weights_or_code(theirs))
        return is_other or theirs.id in self._with_other_snapshots

    def _check_source(self, subject_id: str | None) -> str | None:
        """Return the conflict of a subject that others came from, if the other store has it."""
        source = self._other.subject(subject_id) if subject_id else None
        return self._initial_conflict(source) if source and source.spec.exists() else None

    def check_result(self, theirs: Folder, record: Path) -> str | None:
        code, source, hashed = read_lineage(theirs, record)
        for path, fingerprint in code.items():
            known = self._code[path]
            if fingerprint not in known and any(compare_code(code, {path: ours}) for ours in known):
                return f"other code of {path}"
        if source is None or (hashed and hashed == self._read_stored_hash(source)):
            return None
        if reason := self._check_source(source):
            return reason
        return f"another training of {source}" if self._is_another_copy(source, hashed) else None

    def check_folder(self, theirs: Folder) -> str | None:
        if reason := self.check_result(theirs, theirs.spec):
            return reason
        if self._is_another_training(theirs):
            return f"another training of {theirs.id}"
        return self._check_source(_find_final_id(theirs))


def copy_subject(
    theirs: Folder, records: Collection[Path], store: Store, weights: bool, replace: bool = False
) -> int:
    """Copy a subject and the results of its `records`. Returns how many cells were copied.

    A done mark is copied after its files. An export gets batch means in place of errors.
    """
    ours, is_export = theirs.locate_in(store), store.is_export
    cell_ids = [record.stem for record in records if record.parent == theirs.cells]
    new = [cell_id for cell_id in cell_ids if replace or not ours.summary(cell_id).exists()]
    as_means = [cell_id for cell_id in new if is_export or not theirs.errors(cell_id).exists()]
    if as_means:
        read = BatchReader()
        means = {cell_id: read(theirs, cell_id) for cell_id in as_means}
        write_batch_means(ours, read_batch_means(ours) | means)
    large = [theirs.weights] if weights else []
    if is_export:
        # An attack holds the changes to a prompt's labels, which may be those of a user's own rows.
        results = [record for record in records if record.parent.name != "attacks"]
    else:
        results = [path for record in records for path in reversed(list_result_files(record))]
        large += [] if theirs.done.exists() else [theirs.checkpoint]
    for original in (theirs.spec, *large, theirs.history, theirs.done, *results):
        copy = ours.path / original.relative_to(theirs.path)
        if original.exists() and (replace or not copy.exists()):
            copy_file(original, copy)
    return len(new)


def merge_stores(store: Store, other: Store) -> list[str]:
    """Add what `store` lacks. Return a line on what was added, and one for each thing left out."""
    conflicts = ConflictChecker(store, other)
    cells, left_out = 0, []
    for theirs in other.list_subjects():
        ours = theirs.locate_in(store)
        with store.lock(ours.id):
            if reason := conflicts.check_folder(theirs):
                left_out.append(
                    f"kept this store's copy of {ours.id}, and that copy's results"
                    if reason.endswith(ours.id)
                    else f"left out {ours.id}, which came from {reason}"
                )
                continue
            if _is_unfinished(ours):
                archive_stale_results(ours, {ours.spec: "the other store has finished it"})
            compatible = []
            for record in theirs.list_records():
                if reason := conflicts.check_result(theirs, record):
                    left_out.append(f"left out the results of {ours.id} that came from {reason}")
                else:
                    compatible.append(record)
            cells += copy_subject(theirs, compatible, store, weights=not store.is_export)
    launched = {sweep.id: sweep.launched or "" for sweep in load_sweeps(store)}
    sweeps = [
        sweep
        for sweep in load_sweeps(other)
        if sweep.id not in launched or launched[sweep.id] < (sweep.launched or "")
    ]
    for sweep in sweeps:
        sweep.save(store)
    return [f"added {cells} cells and {len(sweeps)} sweeps", *dict.fromkeys(left_out)]
