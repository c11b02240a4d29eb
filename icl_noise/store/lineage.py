"""What each model and result was made from, and setting aside those whose source has changed.

An id fixes neither a user's code nor the weights of another model: a parent, or the target of a
worst case. A record is the file that says which these were: a folder's spec, or a result's JSON.
"""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from icl_noise.errors import UserError
from icl_noise.specs.fingerprints import Fingerprints, edited, edited_since
from icl_noise.specs.measurements import attacked_in
from icl_noise.store import migrations
from icl_noise.store.batches import read_exported, write_exported
from icl_noise.store.files import copy_file, read_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import AGAINST, copy_of

log = logging.getLogger(__name__)


class Lineage(NamedTuple):
    code: Fingerprints
    source: str | None = None
    """The id of its parent, of the model that it defends, or of its worst case's victim."""
    copy: str | None = None
    """Which copy of `source` that was, if it is known."""


@cache
def _read(record: Path, *stamp: int) -> Lineage:
    found = read_json(record)
    spec = found["spec"]
    parent = None if "weights_sha256" in spec else spec.get("init_from")  # its id fixes its weights
    source = spec.get("wraps") or parent or attacked_in(spec)
    return Lineage(migrations.code(found), source, found.get(AGAINST))


def lineage_of(folder: Folder, record: Path) -> Lineage:
    """Empty for a record that is missing or damaged."""
    found = Lineage({})
    with suppress(FileNotFoundError, UserError):
        status = record.stat()
        found = _read(record, status.st_ino, status.st_mtime_ns, status.st_size)
        if record == folder.spec and found.source:
            return found._replace(copy=read_json(folder.done).get("parent_sha256"))
    return found


def files_of(record: Path) -> list[Path]:
    """A result's files, with its record first."""
    return [path for path in (record, record.with_suffix(".parquet")) if path.exists()]


def _from_another_copy(made: Lineage, store: Store, replaced: Collection[str] = ()) -> bool:
    if made.source is None:
        return False
    now = copy_of(store.subject(made.source))
    if made.copy is None or now is None:
        return made.source in replaced
    return made.copy != now


def why_outdated(folder: Folder, record: Path, code: Fingerprints) -> str | None:
    """For a record that should have been made by `code`, and from the store's other models."""
    made = lineage_of(folder, record)
    if unlike := [path for path in code if made.code.get(path) != code[path]]:
        return f"not known to come from the present code of {unlike[0]}"
    if _from_another_copy(made, folder.store):
        return f"made from another copy of {made.source}"
    return None


def refuse_if_edited(run: Folder) -> None:
    """For a model that is asked for by its id, so that nothing here can train it again."""
    if paths := edited_since(lineage_of(run, run.spec).code):
        raise UserError(
            f"{run.id} was trained before an edit to the code of {paths[0]}. Undo the edit, or "
            f"train it again: `icl-runs show {run.id} --store {run.store.root}` gives the command"
        )


class Shelf:
    """A store inside `superseded/`, made when the first thing is moved there."""

    def __init__(self, store: Store) -> None:
        self._root = store.superseded / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"

    def take(self, folder: Folder, reasons: Mapping[Path, str]) -> None:
        """Move these records' results, or for a spec the whole folder. The caller has its lock."""
        if not reasons:
            return
        there = folder.twin(Store.create(self._root))
        whole = folder.spec in reasons
        what = folder.id if whole else f"{len(reasons)} of the results of {folder.id}"
        why = reasons.get(folder.spec) or next(iter(reasons.values()))
        log.warning("  moving %s to %s: %s", what, self._root, why)
        if whole:
            there.path.parent.mkdir(exist_ok=True)
            folder.path.rename(there.path)
            return
        for label in filter(Path.exists, (folder.spec, folder.history, folder.done)):
            copy_file(label, there.path / label.name)
        means, leaving = read_exported(folder), {record.stem for record in reasons}
        if merged := leaving & means.keys():
            write_exported(there, {cell_id: means[cell_id] for cell_id in merged})
        for path in (path for record in reasons for path in files_of(record)):
            (target := there.path / path.relative_to(folder.path)).parent.mkdir(exist_ok=True)
            path.rename(target)
        if merged:
            write_exported(folder, {key: means[key] for key in means.keys() - merged})


def supersede(store: Store, code: Fingerprints, replaced: Collection[str] = ()) -> None:
    """Set aside all that older `code` made, or the `replaced` models' earlier copies led to.

    That is throughout the store, or a table would mix old and new. The caller holds no lock.
    """
    shelf, gone = Shelf(store), set(replaced)

    def outdated(folder: Folder, records: list[Path]) -> Iterator[tuple[Path, str]]:
        for record in records:
            made = lineage_of(folder, record)
            if paths := edited(made.code, code):
                yield record, f"the code of {paths[0]} has changed"
            elif made.source in gone and _from_another_copy(made, store, gone):
                yield record, f"made from an earlier copy of {made.source}"

    def clear(folder: Folder, records: list[Path]) -> bool:
        if not any(outdated(folder, records)):
            return False
        with store.lock(folder.id):
            shelf.take(folder, reasons := dict(outdated(folder, records)))
        return bool(reasons)

    while moved := {folder.id for folder in store.subjects() if clear(folder, [folder.spec])}:
        gone |= moved
    for folder in store.subjects():
        clear(folder, folder.records())
