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
from icl_noise.specs.measurements import attacked_in
from icl_noise.store.files import atomic, read_json, reading, write_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.migrations import VERSION
from icl_noise.values import Value, digest

_FINGERPRINT = "weights_sha256"
AGAINST = "against_sha256"


def write_table(path: Path, table: Mapping[str, NDArray[Any]]) -> None:
    with atomic(path) as beside:
        pq.write_table(pa.table(table), beside, use_dictionary=False)


def read_attack(store: Store, cell: EvalSpec) -> NDArray[np.float64]:
    """`(prompts, points)`: what a worst case adds to each label."""
    assert cell.victim
    if not (path := store.subject(cell.victim).attack(cell.id)).exists():
        why = "an export has none" if store.is_export else "repeat the command that makes it"
        raise UserError(f"the worst case for {cell.victim} is not stored: {why}")
    with reading(path):
        return np.column_stack(pq.read_table(path).columns)


def _code(*values: object) -> dict[str, Any]:
    """This release, and the fingerprints of any users' code in `values`."""
    return {VERSION: __version__} | ({"code": found} if (found := fingerprints(*values)) else {})


def register(folder: Folder, spec: Value, settings: Mapping[str, Any]) -> None:
    """Say what a folder holds, once."""
    if not folder.spec.exists():
        write_json(folder.spec, {"spec": spec.as_json(), "columns": settings, **_code(spec)})


def weights_of(folder: Folder) -> dict[str, str]:
    """Which copy of a model this is. Two machines train different weights under one id."""
    done = read_json(folder.done) if folder.done.exists() else {}
    return {key: done[key] for key in done.keys() & {_FINGERPRINT}}


def copy_of(folder: Folder) -> str | None:
    """What tells a subject from another of its id: a model's weights, or a baseline's code."""
    with suppress(UserError):
        if folder == folder.store.run(folder.id):
            return weights_of(folder).get(_FINGERPRINT)
        if code := read_json(folder.spec).get("code"):
            return digest(code)
    return None


def from_other_weights(folder: Folder, record: Mapping[str, Any]) -> bool:
    """Whether a result tested another copy, as after merging two stores that both trained it."""
    tested = record.get(_FINGERPRINT)
    return tested is not None and tested != weights_of(folder).get(_FINGERPRINT, tested)


def write_result(
    path: Path, folder: Folder, predictor: object, spec: Value, record: Mapping[str, Any]
) -> None:
    """Store a measurement with its spec, and with the weights and users' code that made it."""
    made_by: dict[str, Any] = weights_of(folder) | _code(predictor, spec)
    if (target := attacked_in(stored := spec.as_json())) and (
        copy := copy_of(folder.store.subject(target))
    ):
        made_by |= {AGAINST: copy}
    write_json(path, {"spec": stored, **record, **made_by})
