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
from typing import NamedTuple

import pandas as pd

from icl_noise.data.cells import MOST_CLASSES, is_missing, list_names
from icl_noise.values import BadOption

MAX_BYTES, MAX_CELLS, MAX_ROW_BYTES = 1_000_000_000, 100_000_000, 10_000_000
_MOST_TITLE_ROWS = 50
_APOSTROPHE, _NEVER_WRITTEN = "\x01", "\x02"


class Sheet(NamedTuple):
    cells: pd.DataFrame
    """The rows under the header, indexed from 0. A column without a name is called ""."""
    saved_index: tuple[str, ...] = ()
    """The columns that were a DataFrame's index."""


def read_sheet(path: Path, label: str) -> Sheet:
    """Read the format that the suffix names, by default CSV. Raises `ValueError` with the cause."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".parquet", ".pq"):
        return convert_frame(_read_parquet(_read_bytes(path)))
    if suffix in (".jsonl", ".ndjson", ".json"):
        return convert_frame(_read_json_lines(_read_text(path)))
    if suffix in (".xlsx", ".xlsm"):
        return Sheet(_read_workbook(_read_bytes(path), label))
    return Sheet(_read_csv(_read_text(path), label))


def check_size(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"should have at most {limit:,} {unit}; save a sample of its rows")


def _read_bytes(path: Path) -> bytes:
    try:
        with gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error
    check_size(len(content), MAX_BYTES, "bytes, unpacked")
    return content


def _read_text(path: Path) -> str:
    try:
        return _read_bytes(path).decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise ValueError(
            "is not text in UTF-8. Save it again as UTF-8, which Excel calls CSV UTF-8, or as .xlsx"
        ) from error


@contextmanager
def _expect_format(description: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's `errors` into a message that says what the file should be."""
    try:
        yield
    except errors as error:
        first_line = "".join(filter(str.isprintable, str(error).partition("\n")[0]))
        raise ValueError(f"should be {description} ({first_line[:200]})") from error


def _read_parquet(content: bytes) -> pd.DataFrame:
    from pyarrow import ArrowException, parquet

    with _expect_format("Parquet, as its name says", ArrowException, OSError):
        file = parquet.ParquetFile(io.BytesIO(content))
        check_size(file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells")
        return pd.DataFrame(file.read().to_pandas())


def _read_json_lines(text: str) -> pd.DataFrame:
    with _expect_format("JSON Lines, as its name says", ValueError, TypeError):
        return pd.DataFrame([{**json.loads(line)} for line in text.split("\n") if line.strip()])


def _read_workbook(content: bytes, label: str) -> pd.DataFrame:
    """Read the sheet that has the label. A formula counts as the value that was saved with it."""
    # The warnings are about styles and other parts that are not read. A damaged workbook raises
    # whatever its archive or its XML does.
    with _expect_format("an Excel workbook", Exception), warnings.catch_warnings(action="ignore"):
        book = pd.ExcelFile(io.BytesIO(content), engine="openpyxl")
        grids = pd.read_excel(book, None, header=None, dtype=object, keep_default_na=False)
    sheets = {str(name): _cut_at_header(grid.fillna(""), label) for name, grid in grids.items()}
    labelled = {name: cells for name, cells in sheets.items() if label in cells}
    if len(labelled) > 1:
        raise ValueError(
            f"has a column {label!r} in several sheets, {list_names(labelled)}; save the one "
            "that you mean as a file of its own"
        )
    return max((labelled or sheets).values(), key=lambda cells: cells.size)


def _read_csv(text: str, label: str) -> pd.DataFrame:
    import duckdb

    separator = _find_separator(text, label)
    description = (
        "CSV with matching quotes, no more separators in a row than in the header, "
        f"and rows of at most {MAX_ROW_BYTES:,} bytes"
    )
    with _expect_format(description, duckdb.Error), duckdb.connect(config={"threads": 1}) as db:
        # DuckDB never gets the path, which it could take for a pattern or a URL. Nor does it get
        # apostrophes, which it would take for quotes if one text began and another ended with one.
        grid = db.read_csv(
            io.BytesIO(text.replace("'", _APOSTROPHE).encode()),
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
    grid = grid.to_pandas().apply(lambda cells: cells.str.replace(_APOSTROPHE, "'"))
    cells = _cut_at_header(grid, label)
    if f'"{label}"' in cells:
        raise ValueError("has quotes that do not match" + _mention_open_quote(text))
    if label in cells:
        _refuse_ragged_rows(grid.tail(len(cells)), cells, label, text)
        _refuse_swallowed_rows(cells, label, separator or ",")
    return cells


def _find_separator(text: str, label: str) -> str | None:
    """Return the separator that stands beside the label's name, if there is one.

    DuckDB's own choice is the mark that gives the most columns, so it splits `1,5;2,5` at the
    decimal commas. A comma before a space does not count, since a title may have one.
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
    """Refuse a cell that holds whole rows, which a stray quote and a later one make valid CSV."""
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


def _cut_at_header(grid: pd.DataFrame, label: str) -> pd.DataFrame:
    """Return the cells under the first full row that names the label, so that titles are skipped.

    One name may be blank, as a saved index's is. If no row names the label, another stands in, for
    the message that follows.
    """
    if grid.empty:
        return pd.DataFrame()
    top = grid.head(_MOST_TITLE_ROWS).fillna("").to_numpy()
    rows = [list(map(normalise_name, row)) for row in top]
    filled = [sum(map(bool, row)) for row in rows]
    full = max(2, max(filled) - 1)
    header = max(range(len(rows)), key=lambda i: (label in rows[i], min(filled[i], full)))
    names = grid.iloc[header].dropna()  # null stands only past the end of a CSV's line
    return _name_cells(grid.iloc[header + 1 :, : len(names)], list(names))


def normalise_name(name: object) -> str:
    """Return a column's name in lower case and with single spaces, the form used for matching."""
    return " ".join(str(name).split()).casefold()


def _convert_column(column: pd.Series) -> pd.Series:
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


def _name_cells(frame: pd.DataFrame, names: list[object]) -> pd.DataFrame:
    cells = pd.DataFrame(dict(enumerate(_convert_column(column) for _, column in frame.items())))
    # pandas writes "Unnamed: 0" for a blank header that it has read.
    header = [re.sub(r"^unnamed: \d[\d.]*$", "", normalise_name(name)) for name in names]
    return cells.set_axis(header, axis=1).reset_index(drop=True)


def convert_frame(frame: pd.DataFrame) -> Sheet:
    index_names = [name for name in frame.index.names if name not in (None, *frame.columns)]
    frame = frame.reset_index(index_names) if index_names else frame
    return Sheet(_name_cells(frame, list(frame.columns)), tuple(map(normalise_name, index_names)))


@cache
def _make_frame_folder() -> TemporaryDirectory[str]:
    """Return a private temporary folder, which is removed when the process ends."""
    return TemporaryDirectory(prefix="icl_noise_")


def save_frame(frame: pd.DataFrame) -> str:
    """Write a DataFrame to a temporary file, which a sweep's workers can read, and name that."""
    cells, saved_index = convert_frame(frame)
    cells = cells.drop(columns="", errors="ignore")
    for name in cells.columns[cells.columns.duplicated()]:
        raise BadOption(f"the DataFrame has two columns named {name!r}; rename one")
    content = (cells.set_index(list(saved_index)) if saved_index else cells).to_parquet()
    digest = hashlib.sha256(content).hexdigest()[:16]
    path = Path(_make_frame_folder().name, f"DataFrame-{digest}.parquet")
    if not path.exists():
        path.write_bytes(content)
    return str(path)
