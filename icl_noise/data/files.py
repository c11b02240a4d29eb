"""Reading a CSV or Parquet file as columns of text, and a column as numbers."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from icl_noise.data.streams import Array

MAX_BYTES, MAX_CELLS = 1_000_000_000, 100_000_000
_SEPARATORS = ",;\t|"
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
# Such as 1,5 or 12 % or $3: whoever wrote these meant numbers.
_NEARLY_A_NUMBER = r"[^\w\s]{0,2}\s?\d[\d\s.,'\x{a0}\x{202f}]*[^\w\s]?"
_NAMES_SHOWN = 12


def plain(name: str) -> str:
    """Columns are matched whatever their case, and the spaces around them."""
    return name.strip().casefold()


def listed(names: Any) -> str:
    shown = [repr(name[:30]) for name in list(names)[:_NAMES_SHOWN]]
    return ", ".join(shown + ["..."] * (len(names) > _NAMES_SHOWN))


def _csv(path: Path) -> pa.Table:
    """Its separator is the commonest in the header, which is read as a row to keep cells text."""
    with path.open("rb") as file:
        header = next((line for line in file if line.strip(b"\xef\xbb\xbf \t\r\n")), b"")
    options = csv.ParseOptions(
        delimiter=max(_SEPARATORS, key=lambda mark: header.count(mark.encode())),
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(f"{_SEPARATORS} ") else "skip",
    )
    as_text = {f"f{i}": pa.string() for i in range(header.count(options.delimiter.encode()) + 1)}
    unnamed = csv.ReadOptions(autogenerate_column_names=True, use_threads=False)
    table = csv.read_csv(path, unnamed, options, csv.ConvertOptions(column_types=as_text))
    return table[1:].rename_columns([column[0].as_py() for column in table.columns])


def _parquet(path: Path) -> pa.Table:
    sizes = parquet.read_metadata(path)
    if sizes.num_rows * sizes.num_columns > MAX_CELLS:
        raise ValueError(f"should have at most {MAX_CELLS:,} cells; save a sample of its rows")
    return parquet.read_table(path)


def as_text(table: pa.Table) -> pd.DataFrame:
    """Without spaces around a cell, blank rows, or columns that have no name, such as an index."""
    columns: dict[str, Any] = {}
    for name, column in zip(map(plain, table.column_names), table.columns, strict=True):
        if name in columns:
            raise ValueError(f"has two columns named {name!r}")
        if name and not name.startswith(("__index_level_", "unnamed: ")):
            columns[name] = column.cast(pa.string()).fill_null("").to_pandas().str.strip()
    frame = pd.DataFrame(columns, copy=False)
    is_used = (frame != "").any(axis=1)
    return frame if is_used.all() else frame[is_used]


def read(path: Path) -> pd.DataFrame:
    """Raises `ValueError` with the cause. The index counts the rows under the header from 0."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"should be at most {MAX_BYTES / 1e9:g} GB; save a sample of its rows")
        return as_text(_parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _csv(path))
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror or error}") from error
    except pa.ArrowException as error:
        said = "".join(filter(str.isprintable, str(error)))[:200]
        raise ValueError(
            f"should be Parquet, or CSV in UTF-8 whose first line names the columns ({said})"
        ) from error


def column(frame: pd.DataFrame, name: str, key: str) -> "pd.Series[str]":
    if name not in frame:
        found = listed(frame.columns)
        raise ValueError(f"has no column {name!r}; set task.{key}. Its header names {found}")
    return frame[name]


def is_missing(cells: "pd.Series[str]") -> "pd.Series[bool]":
    return cells.str.lower().isin(_MISSING)


def numbers(cells: "pd.Series[str]", decimal: str) -> Array | None:
    """With NaN for an empty cell, or None for a column of text. A mix of the two is refused."""
    given = cells[~is_missing(cells)]
    if decimal == "comma":  # a point may then separate thousands, and is refused
        written = given.str.replace(".", "'").str.replace(",", ".")
    else:
        written = given.str.lower().replace({"true": "1", "false": "0"})
    if not (is_number := written.str.fullmatch(_NUMBER)).all():
        if (is_number | given.str.fullmatch(_NEARLY_A_NUMBER)).mean() < 0.5:
            return None
        row: Any = is_number.idxmin()
        raise ValueError(
            f"column {cells.name!r} has {given[row][:30]!r} in row {row + 1} under the "
            "header, which is no number. Correct it, set task.decimal=comma if the file writes "
            "1,5, or leave the column out of task.columns"
        )
    found = written.astype("float64[pyarrow]").reindex(cells.index)
    values = np.asarray(found.to_numpy(na_value=np.nan), dtype=np.float64)
    if (np.abs(values) > 1e150).any():
        raise ValueError(f"column {cells.name!r} has a number beyond 1e150")
    return values
