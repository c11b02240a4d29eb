"""Writing specs, cells and histories into a predictor's folder."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from icl_noise.errors import UserError
from icl_noise.package import __version__
from icl_noise.specs import EvalSpec
from icl_noise.specs.fingerprints import fingerprints
from icl_noise.specs.measurements import stored_victim
from icl_noise.store.files import atomic, read_json, reading, write_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.migrations import VERSION
from icl_noise.values import Value, digest

_WEIGHTS_HASH = "weights_sha256"
VICTIM_HASH = "against_sha256"


def write_table(path: Path, table: Mapping[str, NDArray[Any]]) -> None:
    with atomic(path) as temporary:
        pq.write_table(pa.table(table), temporary, use_dictionary=False)


def read_attack(store: Store, cell: EvalSpec) -> NDArray[np.float64]:
    """Read what a worst case adds to each label, as `(prompts, points)`."""
    assert cell.victim
    if not (path := store.subject(cell.victim).attack(cell.id)).exists():
        why = "an export has none" if store.is_export else "repeat the command that makes it"
        raise UserError(f"the worst case for {cell.victim} is not stored: {why}")
    with reading(path):
        return np.column_stack(pq.read_table(path).columns)


def _describe_code(*values: object) -> dict[str, Any]:
    """Return this release's version, and the fingerprints of any users' code in `values`."""
    return {VERSION: __version__} | ({"code": code} if (code := fingerprints(*values)) else {})


def write_spec(folder: Folder, spec: Value, settings: Mapping[str, Any]) -> None:
    """Write a folder's spec, unless it has one."""
    if not folder.spec.exists():
        write_json(
            folder.spec, {"spec": spec.as_json(), "columns": settings, **_describe_code(spec)}
        )


def read_weights_hash(folder: Folder) -> dict[str, str]:
    """Read the hash of a model's weights. Two machines train different weights under one id."""
    done = read_json(folder.done) if folder.done.exists() else {}
    return {key: done[key] for key in done.keys() & {_WEIGHTS_HASH}}


def weights_or_code_hash(folder: Folder) -> str | None:
    """Return what tells two subjects of one id apart: a model's weights, or a baseline's code."""
    with suppress(UserError):
        if folder == folder.store.run(folder.id):
            return read_weights_hash(folder).get(_WEIGHTS_HASH)
        if code := read_json(folder.spec).get("code"):
            return digest(code)
    return None


def tested_other_weights(folder: Folder, record: Mapping[str, Any]) -> bool:
    """Whether a result tested another copy, as after merging two stores that both trained it."""
    tested = record.get(_WEIGHTS_HASH)
    return tested is not None and tested != read_weights_hash(folder).get(_WEIGHTS_HASH, tested)


def write_result(
    path: Path, folder: Folder, predictor: object, spec: Value, record: Mapping[str, Any]
) -> None:
    """Store a measurement with its spec, and with the weights and users' code that made it."""
    made_by: dict[str, Any] = read_weights_hash(folder) | _describe_code(predictor, spec)
    stored = spec.as_json()
    victim = stored_victim(stored)
    if victim and (victim_hash := weights_or_code_hash(folder.store.subject(victim))):
        made_by |= {VICTIM_HASH: victim_hash}
    write_json(path, {"spec": stored, **record, **made_by})
