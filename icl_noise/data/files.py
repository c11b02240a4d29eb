"""Read a file or a DataFrame as named columns of cells, with one library call for each format.

A column holds floats if its source has typed it as numbers, and otherwise text.
"""

import gzip
import hashlib
import io
import json
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

import pandas as pd

from icl_noise.data.cells import MOST_CLASSES, is_missing, list_names
from icl_noise.values import BadOption

MAX_BYTES, MAX_CELLS, MAX_ROW_BYTES = 1_000_000_000, 100_000_000, 10_000_000
_HEADER_ROWS = 50
"""The header is looked for among this many rows."""
_APOSTROPHE, _NEVER_WRITTEN = "\x01", "\x02"

File = IO[bytes] | gzip.GzipFile


class Sheet(NamedTuple):
    cells: pd.DataFrame
    """The rows under the header, indexed from 0. A column without a name is called ""."""
    saved_index: tuple[str, ...] = ()
    """The columns that were a DataFrame's index."""


def plain_name(name: object) -> str:
    """Return a column's name in lower case and with single spaces, the form used for matching."""
    return " ".join(str(name).split()).casefold()


def get_column(cells: pd.DataFrame, name: str, key: str) -> pd.Series:
    """Return the one column called `name`. A message names `key`, the option that chose it."""
    if name not in cells:
        header = list_names(cells.columns)
        raise ValueError(f"has no column {name!r}; set task.{key}. Its header names {header}")
    if list(cells.columns).count(name) > 1:
        raise ValueError(f"has two columns named {name!r}; rename one")
    return cells[name]


def _to_cells(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == object:  # as in a workbook, where NA may stand among numbers
        text = column.map(str, na_action="ignore").astype(str)
        typed = column.mask(is_missing(text.str.strip())).infer_objects()
        column = typed if typed.dtype.kind in "iuf" else text
    if column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) < 8:
        return column.astype(str).astype("float64")  # 0.1 stays 0.1, as it would in a CSV
    if column.dtype.kind in "iuf":
        return column.astype("float64")
    return column.astype(str).fillna("").str.strip()


def _named_cells(frame: pd.DataFrame, names: list[object]) -> pd.DataFrame:
    cells = pd.DataFrame(dict(enumerate(_to_cells(column) for _, column in frame.items())))
    # pandas gives these names to the blank headers that it reads.
    header = pd.Index(map(plain_name, names), dtype=str).str.replace(
        r"^unnamed: \d[\d.]*$", "", regex=True
    )
    return cells.set_axis(header, axis=1).reset_index(drop=True)


def from_frame(frame: pd.DataFrame) -> Sheet:
    index_names = [name for name in frame.index.names if name not in (None, *frame.columns)]
    frame = frame.reset_index(index_names) if index_names else frame
    return Sheet(_named_cells(frame, list(frame.columns)), tuple(map(plain_name, index_names)))


def _find_header(grid: pd.DataFrame, label: str) -> int:
    """Return the first full row that names the label, so that titles are skipped.

    One name may be blank, as a saved index's is. If no row names the label, another stands in, for
    the message that follows.
    """
    rows = [list(map(plain_name, row)) for row in grid.head(_HEADER_ROWS).fillna("").to_numpy()]
    filled = [sum(map(bool, row)) for row in rows]
    full = max(2, max(filled) - 1)
    return max(range(len(rows)), key=lambda i: (label in rows[i], min(filled[i], full)))


def _under_header(grid: pd.DataFrame, header: int) -> Sheet:
    return Sheet(_named_cells(grid.iloc[header + 1 :], list(grid.iloc[header].fillna(""))))


def check_size(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"should have at most {limit:,} {unit}; save a sample of its rows")


def _first_line(error: Exception) -> str:
    return "".join(filter(str.isprintable, str(error).partition("\n")[0]))[:200]


@contextmanager
def _reading(kind: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise ValueError(f"should be {kind}, as its name says ({_first_line(error)})") from error


def _decode(file: File) -> str:
    content = file.read(MAX_BYTES + 1)
    check_size(len(content), MAX_BYTES, "bytes once it is unpacked")
    return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")


def _separator_beside(label: str, text: str) -> str | None:
    """Return the separator that stands beside the label's name, if there is one.

    DuckDB would choose the commonest mark, which may be a decimal comma. A comma before a space is
    not taken for the separator, since a title may have one.
    """
    name = '[ "]*' + r"\s+".join(map(re.escape, label.split())) + '[ "]*'
    mark = "(,(?! )|[;|\t])"
    match = re.search(f"(?im)^{name}{mark}|{mark}{name}(?:\\2|$)", text[:MAX_ROW_BYTES])
    return match[1] or match[2] if match else None


def _mention_open_quote(text: str) -> str:
    """Return a sentence that locates a quote which never closes, or "" if all quotes close.

    If a quote stays open, DuckDB reads all quotes as text, so other rows seem to be bad.
    """
    if text.count('"') % 2 == 0:
        return ""
    line = next(i for i, line in enumerate(text.split("\n"), 1) if line.count('"') % 2)
    return f". A quote never closes, in line {line} or later"


def _refuse_ragged_rows(lines: pd.DataFrame, cells: pd.DataFrame, label: str, text: str) -> None:
    """Refuse a row with too many or too few cells, since its cells may be in the wrong columns.

    A short row without a label, such as a note, is allowed.
    """
    names = cells.columns
    is_long = lines.iloc[:, len(names) :].fillna("").ne("").any(axis=1)
    has_label = cells[[label]].ne("").any(axis=1).to_numpy()
    is_short = lines.iloc[:, max(i for i, name in enumerate(names) if name)].isna() & has_label
    for is_ragged, how in ((is_long, "more"), (is_short, "fewer")):
        if is_ragged.any():
            raise ValueError(
                f"has {how} cells in row {is_ragged.argmax() + 1} under the header than the "
                "header has names. Quote a cell that holds the separator or a line break"
                + _mention_open_quote(text)
            )


def _refuse_swallowed_rows(cells: pd.DataFrame, label: str, separator: str) -> None:
    """Refuse a cell that holds whole rows.

    A stray quote and a later one make valid CSV of the rows between them, as a single cell.
    """
    place = list(cells.columns).index(label)
    labels = set(cells.iloc[:, place].unique())

    def is_a_row(line: str) -> bool:
        fields = [field.strip() for field in line.split(separator)]
        if len(fields) != cells.shape[1]:
            return False
        is_a_number = fields[place].replace(".", "").lstrip("-").isdigit()
        return fields[place] in labels or (is_a_number and len(labels) > MOST_CLASSES)

    has_break = cells.apply(lambda column: column.str.contains("\n", regex=False)).any(axis=1)
    for row in cells.index[has_break]:
        lines = separator.join(cells.loc[row]).split("\n")
        if sum(map(is_a_row, lines)) > len(lines) / 2:
            raise ValueError(
                f"has a quote in row {row + 1} under the header that seems to join "
                f"{len(lines)} rows. Close it, or save the file as Parquet"
            )


def _read_csv(file: File, label: str) -> Sheet:
    import duckdb

    # DuckDB never gets the path, which it could take for a pattern or a URL. Nor does it get
    # apostrophes, which it would take for quotes if one text began with one and another ended so.
    text = _decode(file).replace("'", _APOSTROPHE)
    separator = _separator_beside(label, text)
    try:
        with duckdb.connect(config={"threads": 1}) as connection:
            grid = connection.read_csv(
                io.BytesIO(text.encode()),
                sep=separator,
                header=False,
                all_varchar=True,
                sample_size=-1,  # whether cells are quoted is judged on all rows
                comment="",
                null_padding=True,
                na_values=_NEVER_WRITTEN,  # so that only the cells that a line lacks are null
                parallel=False,
                max_line_size=MAX_ROW_BYTES,
            ).to_arrow_table()
    except duckdb.Error as error:
        raise ValueError(
            "should be CSV with matching quotes, no more separators in a row than in the header, "
            f"and rows of at most {MAX_ROW_BYTES:,} bytes ({_first_line(error)})"
        ) from error
    grid = grid.to_pandas().apply(lambda cells: cells.str.replace(_APOSTROPHE, "'"))
    if grid.empty:
        return Sheet(pd.DataFrame())
    header = _find_header(grid, label)
    width = grid.iloc[header].count()
    sheet = _under_header(grid.iloc[:, :width], header)
    if f'"{label}"' in sheet.cells:
        raise ValueError("has quotes that do not match" + _mention_open_quote(text))
    if label in sheet.cells:
        _refuse_ragged_rows(grid.iloc[header + 1 :], sheet.cells, label, text)
        _refuse_swallowed_rows(sheet.cells, label, separator or ",")
    return sheet


def _read_json_lines(file: File, label: str) -> Sheet:
    lines = filter(str.strip, _decode(file).split("\n"))
    with _reading("JSON Lines", ValueError, TypeError):
        return from_frame(pd.DataFrame([{**json.loads(line)} for line in lines]))


def _read_parquet(file: File, label: str) -> Sheet:
    from pyarrow import ArrowException, parquet

    with _reading("Parquet", ArrowException):
        opened = parquet.ParquetFile(file)
        check_size(opened.metadata.num_rows * opened.metadata.num_columns, MAX_CELLS, "cells")
        return from_frame(opened.read().to_pandas())


def _read_workbook(file: File, label: str) -> Sheet:
    """Read an Excel workbook. A formula counts as the value that was saved with it."""
    # The warnings are about styles and other parts that are not read. A damaged workbook raises
    # whatever its archive or its XML does.
    with _reading("an Excel workbook", Exception), warnings.catch_warnings(action="ignore"):
        grids = pd.read_excel(
            file, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl"
        )
    sheets = {
        str(name): _under_header(grid, _find_header(grid, label))
        for name, grid in grids.items()
        if not grid.empty
    }
    labelled = {name: sheet for name, sheet in sheets.items() if label in sheet.cells}
    if len(labelled) > 1:
        raise ValueError(
            f"has a column {label!r} in several sheets, {list_names(labelled)}; save the one "
            "that you mean as a file of its own"
        )
    return max(
        (labelled or sheets).values(),
        key=lambda sheet: sheet.cells.size,
        default=Sheet(pd.DataFrame()),
    )


_READERS = {
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json_lines),
    **dict.fromkeys((".xlsx", ".xlsm"), _read_workbook),
}


def read_sheet(path: Path, label: str) -> Sheet:
    """Read the format that the suffix names, by default CSV. Raises `ValueError` with the cause."""
    name = path.name.lower()
    reader = _READERS.get(Path(name.removesuffix(".gz")).suffix, _read_csv)
    try:
        check_size(path.stat().st_size, MAX_BYTES, "bytes")
        with gzip.GzipFile(path) if name.endswith(".gz") else path.open("rb") as file:
            return reader(file, label)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error
    except UnicodeDecodeError as error:
        raise ValueError(
            "is not text in UTF-8. Save it again as UTF-8, which Excel calls CSV UTF-8, or as .xlsx"
        ) from error


@cache
def _folder_for_frames() -> TemporaryDirectory[str]:
    """Return a private temporary folder, which is removed when the process ends."""
    return TemporaryDirectory(prefix="icl_noise_")


def save_frame(frame: pd.DataFrame) -> str:
    """Write a DataFrame to a temporary file, which a sweep's workers can read, and name that."""
    sheet = from_frame(frame)
    cells = sheet.cells.loc[:, sheet.cells.columns != ""]
    for name in cells.columns[cells.columns.duplicated()]:
        raise BadOption(f"the DataFrame has two columns named {name!r}; rename one")
    content = (
        cells.set_index(list(sheet.saved_index)) if sheet.saved_index else cells
    ).to_parquet()
    folder = Path(_folder_for_frames().name, hashlib.sha256(content).hexdigest()[:16])
    folder.mkdir(exist_ok=True)
    if not (path := folder / "DataFrame.parquet").exists():
        path.write_bytes(content)
    return str(path)
