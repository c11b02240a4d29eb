"""Rounding an export's numbers, whose last digits take most of its room."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from icl_noise.store.batches import read_batch_means, write_batch_means
from icl_noise.store.files import atomic, read_json, write_json
from icl_noise.store.layout import Folder

_STATISTIC_DIGITS = 6
_SAMPLE_BITS = 12
"""The significant bits of a batch mean or a loss, which is then off by at most 0.025%."""


def _round_digits(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _round_digits(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_round_digits(item) for item in value]
    return float(f"{value:.{_STATISTIC_DIGITS}g}") if isinstance(value, float) else value


def _round_bits(values: NDArray[Any]) -> NDArray[Any]:
    """Round in binary, which leaves zero bytes for the compressor."""
    mantissas, exponents = np.frexp(values)
    rounded: NDArray[Any] = np.ldexp(
        np.round(mantissas * 2**_SAMPLE_BITS), exponents - _SAMPLE_BITS
    )
    return rounded


def write_compact_history(path: Path, history: pa.Table) -> None:
    with atomic(path) as temporary:
        pq.write_table(
            history, temporary, use_dictionary=False, use_byte_stream_split=True, compression="zstd"
        )


def round_results(folder: Folder) -> None:
    """Round a subject's statistics, batch means and training history in place."""
    for path in map(folder.summary, folder.cell_ids()):
        record = read_json(path)
        measured = record.keys() & {"by_k", "batch_means"}
        write_json(path, record | {key: _round_digits(record[key]) for key in measured})
    if batch_means := read_batch_means(folder):
        write_batch_means(folder, {cell: _round_bits(means) for cell, means in batch_means.items()})
    if folder.history.exists():
        history = pq.read_table(folder.history)
        for index, field in enumerate(history.schema):
            if pa.types.is_floating(field.type):
                rounded = _round_bits(history[field.name].to_numpy())
                history = history.set_column(index, field, pa.array(rounded))
        write_compact_history(folder.history, history)
