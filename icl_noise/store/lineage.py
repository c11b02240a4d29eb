"""Recording the code and weights behind each result, and archiving results once those change.

An id fixes neither a user's code nor the weights of another model: a parent, or the target of a
worst case. A record is the file that says which these were: a folder's spec, or a result's JSON.
"""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from icl_noise.errors import UserError
from icl_noise.package import __version__
from icl_noise.specs.fingerprints import Fingerprints, compare_code, find_edits, fingerprint_code
from icl_noise.specs.measurements import read_victim
from icl_noise.store import migrations
from icl_noise.store.batches import read_batch_means, write_batch_means
from icl_noise.store.files import copy_file, move_path, read_json, write_json
from icl_noise.store.layout import Folder, Store
from icl_noise.values import Value, digest

log = logging.getLogger(__name__)


def read_weights_hash(folder: Folder) -> str | None:
    """Read the hash of a model's weights. Two machines train different weights under one id."""
    return read_json(folder.done).get("weights_sha256") if folder.done.exists() else None


def hash_weights_or_code(folder: Folder) -> str | None:
    """Return what tells two subjects of one id apart: a model's weights, or a baseline's code."""
    with suppress(UserError):
        if folder == folder.store.run(folder.id):
            return read_weights_hash(folder)
        if code := read_json(folder.spec).get("code"):
            return digest(code)
    return None


def tested_other_weights(folder: Folder, record: Mapping[str, Any]) -> bool:
    """Whether a result tested another copy, as after merging two stores that both trained it."""
    tested = record.get("weights_sha256")
    return tested is not None and read_weights_hash(folder) not in (None, tested)


def _write_record(path: Path, record: Mapping[str, Any], **made_by: object) -> None:
    known = {key: value for key, value in made_by.items() if value}
    write_json(path, {**record, migrations.VERSION: __version__, **known})


def write_spec(folder: Folder, spec: Value, names: Mapping[str, Any]) -> None:
    """Write a folder's spec, unless it has one."""
    if not folder.spec.exists():
        record = {"spec": spec.as_json(), "columns": names}
        _write_record(folder.spec, record, code=fingerprint_code(spec))


def write_result(
    path: Path, folder: Folder, predictor: object, spec: Value, record: Mapping[str, Any]
) -> None:
    """Store a measurement with its spec, and with the weights and users' code that made it."""
    victim = read_victim(spec.as_json())
    _write_record(
        path,
        {"spec": spec.as_json(), **record},
        weights_sha256=read_weights_hash(folder),
        code=fingerprint_code(predictor, spec),
        against_sha256=victim and hash_weights_or_code(folder.store.subject(victim)),
    )


class Lineage(NamedTuple):
    code: Fingerprints
    source: str | None = None
    """The id of its parent, of the model that it defends, or of its worst case's victim."""
    source_hash: str | None = None
    """The `hash_weights_or_code` that `source` then had, if it is known."""


@cache
def _parse_record(record: Path, *stamp: int) -> Lineage:
    stored = read_json(record)
    spec = stored["spec"]
    parent = None if "weights_sha256" in spec else spec.get("init_from")  # its id fixes its weights
    source = spec.get("wraps") or parent or read_victim(spec)
    return Lineage(migrations.read_fingerprints(stored), source, stored.get("against_sha256"))


def read_lineage(folder: Folder, record: Path) -> Lineage:
    """Read what a record was made from. A missing or damaged record gives an empty lineage."""
    lineage = Lineage({})
    with suppress(FileNotFoundError, UserError):
        status = record.stat()
        lineage = _parse_record(record, status.st_ino, status.st_mtime_ns, status.st_size)
        if record == folder.spec and lineage.source:
            return lineage._replace(source_hash=read_json(folder.done).get("parent_sha256"))
    return lineage


def list_result_files(record: Path) -> list[Path]:
    """List a result's files, with its record first."""
    return [path for path in (record, record.with_suffix(".parquet")) if path.exists()]


def _has_stale_source(lineage: Lineage, store: Store, replaced: Collection[str] = ()) -> bool:
    if lineage.source is None:
        return False
    now = hash_weights_or_code(store.subject(lineage.source))
    if lineage.source_hash is None or now is None:
        return lineage.source in replaced
    return lineage.source_hash != now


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
    if paths := find_edits(read_lineage(run, run.spec).code):
        raise UserError(
            f"{run.id} was trained before an edit to the code of {paths[0]}. Undo the edit, or "
            f"train it again: `icl-runs show {run.id} --store {run.store.root}` gives the command"
        )


def _make_timestamp() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"


def archive_stale_results(folder: Folder, reasons: Mapping[Path, str], name: str = "") -> None:
    """Move these records' results into the store `superseded/NAME`, by default a new one.

    If the spec is among the records, the whole folder moves. The caller holds the folder's lock.
    """
    if not reasons:
        return
    root = folder.store.superseded / (name or _make_timestamp())
    archived = folder.locate_in(Store.create(root))
    if folder.spec in reasons:
        log.warning("  moving %s to %s: %s", folder.id, root, reasons[folder.spec])
        move_path(folder.path, archived.path)
        return
    what = f"{len(reasons)} of the results of {folder.id}"
    log.warning("  moving %s to %s: %s", what, root, next(iter(reasons.values())))
    for path in filter(Path.exists, (folder.spec, folder.history, folder.done, folder.batch_means)):
        copy_file(path, archived.path / path.name)
    for record in reasons:
        for path in list_result_files(record):
            move_path(path, archived.path / path.relative_to(folder.path))
    if means := read_batch_means(folder):
        write_batch_means(folder, {c: means[c] for c in means.keys() & folder.list_cell_ids()})


def supersede_results(store: Store, code: Fingerprints, replaced: Collection[str] = ()) -> None:
    """Archive all that came from older `code`, or from earlier copies of the `replaced` models.

    This covers the whole store, or a table would mix old and new. The caller holds no lock.
    """
    archive_name, archived_ids = _make_timestamp(), set(replaced)

    def find_stale(folder: Folder, records: list[Path]) -> Iterator[tuple[Path, str]]:
        for record in records:
            lineage = read_lineage(folder, record)
            if paths := compare_code(lineage.code, code):
                yield record, f"the code of {paths[0]} has changed"
            elif lineage.source in archived_ids and _has_stale_source(lineage, store, archived_ids):
                yield record, f"made from an earlier copy of {lineage.source}"

    def archive_if_stale(folder: Folder, records: list[Path]) -> bool:
        if not any(find_stale(folder, records)):
            return False
        with store.lock(folder.id):
            reasons = dict(find_stale(folder, records))
            archive_stale_results(folder, reasons, archive_name)
        return bool(reasons)

    while moved := {f.id for f in store.list_subjects() if archive_if_stale(f, [f.spec])}:
        archived_ids |= moved
    for folder in store.list_subjects():
        archive_if_stale(folder, folder.list_records())
