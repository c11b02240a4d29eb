"""Writing specs, cells and histories into a predictor's folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from icl_noise.store import columns
from icl_noise.store.files import atomic, read_json, write_json
from icl_noise.store.layout import Folder
from icl_noise.store.specs import EvalSpec, ProbeSpec, ThresholdSpec
from icl_noise.values import Value

_FINGERPRINT = "weights_sha256"


def write_table(path: Path, table: Mapping[str, NDArray[Any]]) -> None:
    with atomic(path) as beside:
        pq.write_table(pa.table(table), beside, use_dictionary=False)


def register(folder: Folder, spec: Value, settings: Mapping[str, Any]) -> None:
    """Say what a folder holds, once."""
    if not folder.spec.exists():
        write_json(folder.spec, {"spec": spec.as_json(), "columns": settings})


def _weights(folder: Folder) -> dict[str, str]:
    """Which copy of a model this is. Two machines train different weights under one id."""
    done = read_json(folder.done) if folder.done.exists() else {}
    return {key: done[key] for key in done.keys() & {_FINGERPRINT}}


def from_other_weights(folder: Folder, record: Mapping[str, Any]) -> bool:
    """Whether a result tested another copy, as after merging two stores that both trained it."""
    tested = record.get(_FINGERPRINT)
    return tested is not None and tested != _weights(folder).get(_FINGERPRINT, tested)


def write_cell(
    folder: Folder, cell: EvalSpec, errors: NDArray[Any], summary: Mapping[str, NDArray[Any]]
) -> None:
    """Store `errors`, which is `(prompts, points)`, and its statistics, at each k that has any."""
    ks = np.flatnonzero(~np.isnan(errors[0])).tolist()
    write_table(folder.errors(cell.id), {f"k{k}": errors[:, k] for k in ks})
    by_k = {name: values[ks].tolist() for name, values in summary.items()}
    by_k |= {"k": ks} if len(ks) < cell.points else {}
    record = {"spec": cell.as_json(), "columns": columns.of_cell(cell), "by_k": by_k}
    write_json(folder.summary(cell.id), record | _weights(folder))


def write_threshold(
    run: Folder,
    spec: ThresholdSpec,
    sigma: float,
    draws: NDArray[Any],
    probes: Mapping[float, float],
) -> None:
    """Store a threshold, its bootstrap draws, and error over limit at each sigma tried."""
    record = {"spec": spec.as_json(), "sigma": sigma, "probes": list(probes.items())}
    # Short numbers keep an export small; the range's ends stay exact, as they mean "beyond".
    short = [d if d in (spec.low, spec.high) else float(f"{d:.5g}") for d in draws.tolist()]
    write_json(run.threshold(spec.id), {**record, "draws": short, **_weights(run)})


def write_probe(
    folder: Folder, spec: ProbeSpec, at: Sequence[float], measures: Mapping[str, NDArray[Any]]
) -> None:
    """Each measure is `(1 + batches, len(at))`: on all prompts, then without each batch."""
    short = {
        name: [[float(f"{value:.7g}") for value in row] for row in rows.tolist()]
        for name, rows in measures.items()
    }
    record = {"spec": spec.as_json(), "at": list(at), "measures": short}
    write_json(folder.probe(spec.id), record | _weights(folder))
