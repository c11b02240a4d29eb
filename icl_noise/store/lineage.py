"""Tracking the code and weights behind each result, and archiving results once those change.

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
from icl_noise.specs.measurements import stored_victim
from icl_noise.store import migrations
from icl_noise.store.batches import read_batch_means, write_batch_means
from icl_noise.store.files import copy_file, read_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import VICTIM_HASH, weights_or_code_hash

log = logging.getLogger(__name__)


class Lineage(NamedTuple):
    code: Fingerprints
    source: str | None = None
    """The id of its parent, of the model that it defends, or of its worst case's victim."""
    copy: str | None = None
    """Which copy of `source` that was, if it is known."""


@cache
def _parse_record(record: Path, *stamp: int) -> Lineage:
    stored = read_json(record)
    spec = stored["spec"]
    parent = None if "weights_sha256" in spec else spec.get("init_from")  # its id fixes its weights
    source = spec.get("wraps") or parent or stored_victim(spec)
    return Lineage(migrations.read_fingerprints(stored), source, stored.get(VICTIM_HASH))


def read_lineage(folder: Folder, record: Path) -> Lineage:
    """Read what a record was made from. A missing or damaged record gives an empty lineage."""
    lineage = Lineage({})
    with suppress(FileNotFoundError, UserError):
        status = record.stat()
        lineage = _parse_record(record, status.st_ino, status.st_mtime_ns, status.st_size)
        if record == folder.spec and lineage.source:
            return lineage._replace(copy=read_json(folder.done).get("parent_sha256"))
    return lineage


def list_result_files(record: Path) -> list[Path]:
    """List a result's files, with its record first."""
    return [path for path in (record, record.with_suffix(".parquet")) if path.exists()]


def _has_stale_source(lineage: Lineage, store: Store, replaced: Collection[str] = ()) -> bool:
    if lineage.source is None:
        return False
    now = weights_or_code_hash(store.subject(lineage.source))
    if lineage.copy is None or now is None:
        return lineage.source in replaced
    return lineage.copy != now


def explain_outdated(folder: Folder, record: Path, code: Fingerprints) -> str | None:
    """Say why a record is not from `code` and the store's present models, or return None."""
    lineage = read_lineage(folder, record)
    if changed := [path for path in code if lineage.code.get(path) != code[path]]:
        return f"not known to come from the present code of {changed[0]}"
    if _has_stale_source(lineage, folder.store):
        return f"made from another copy of {lineage.source}"
    return None


def refuse_if_edited(run: Folder) -> None:
    """Raise if a model's code has changed. A model named by its id cannot be trained again here."""
    if paths := edited_since(read_lineage(run, run.spec).code):
        raise UserError(
            f"{run.id} was trained before an edit to the code of {paths[0]}. Undo the edit, or "
            f"train it again: `icl-runs show {run.id} --store {run.store.root}` gives the command"
        )


def archive_stale_results(folder: Folder, reasons: Mapping[Path, str], name: str = "") -> None:
    """Move these records' results into the store `superseded/NAME`, by default a new one.

    If the spec is among the records, the whole folder moves. The caller holds the folder's lock.
    """
    if not reasons:
        return
    root = folder.store.superseded / (name or _timestamp())
    archived = folder.in_store(Store.create(root))
    is_whole_folder = folder.spec in reasons
    what = folder.id if is_whole_folder else f"{len(reasons)} of the results of {folder.id}"
    reason = reasons.get(folder.spec) or next(iter(reasons.values()))
    log.warning("  moving %s to %s: %s", what, root, reason)
    if is_whole_folder:
        archived.path.parent.mkdir(exist_ok=True)
        folder.path.rename(archived.path)
        return
    for path in filter(Path.exists, (folder.spec, folder.history, folder.done)):
        copy_file(path, archived.path / path.name)
    means = read_batch_means(folder)
    stale_means = {
        record.stem: means.pop(record.stem) for record in reasons if record.stem in means
    }
    if stale_means:
        write_batch_means(archived, stale_means)
    for path in (path for record in reasons for path in list_result_files(record)):
        target = archived.path / path.relative_to(folder.path)
        target.parent.mkdir(exist_ok=True)
        path.rename(target)
    if stale_means:
        write_batch_means(folder, means)


def _timestamp() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"


def supersede(store: Store, code: Fingerprints, replaced: Collection[str] = ()) -> None:
    """Archive all that came from older `code`, or from earlier copies of the `replaced` models.

    This covers the whole store, or a table would mix old and new. The caller holds no lock.
    """
    archive_name, archived_ids = _timestamp(), set(replaced)

    def find_stale(folder: Folder, records: list[Path]) -> Iterator[tuple[Path, str]]:
        for record in records:
            lineage = read_lineage(folder, record)
            if paths := edited(lineage.code, code):
                yield record, f"the code of {paths[0]} has changed"
            elif lineage.source in archived_ids and _has_stale_source(lineage, store, archived_ids):
                yield record, f"made from an earlier copy of {lineage.source}"

    def archive(folder: Folder, records: list[Path]) -> bool:
        if not any(find_stale(folder, records)):
            return False
        with store.lock(folder.id):
            reasons = dict(find_stale(folder, records))
            archive_stale_results(folder, reasons, archive_name)
        return bool(reasons)

    while moved := {folder.id for folder in store.subjects() if archive(folder, [folder.spec])}:
        archived_ids |= moved
    for folder in store.subjects():
        archive(folder, folder.records())
