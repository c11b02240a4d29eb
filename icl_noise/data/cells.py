"""What the cells of a column mean: missing values, numbers as people write them, and classes."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np
import pandas as pd

from icl_noise.data.streams import Array

DecimalMark = Literal["point", "comma"]

MOST_CLASSES = 20
_NAMES_SHOWN = 12
_EXCEL_ERRORS = ("#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!")
_MISSING = ("", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "null", *_EXCEL_ERRORS)
_BOOLEANS = {"true": "1", "false": "0"}
_DATE = (
    r"(\d{1,4}[-./]\d{1,2}[-./]\d{1,4}([ t].*)?|\d{4}-\d\d|\d{1,2}:\d\d.*"
    r"|(\d{1,2}\W+)?(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)\W+\d[\d ,]+)"
)
_CURRENCY = "[a-z]{0,2}[$€£¥₹₩₽₺₪¢]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|kr|zł"
_SPACES = " '\u2019\xa0\u2009\u202f"
_PLAIN = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
# Such as 1,5 or <3 or 4+: whoever wrote these meant numbers. #12 and the bin (0, 5] are names.
_NEARLY_A_NUMBER = rf"[^\w\s\[#]{{0,2}}\s?\d[\d.,{_SPACES}]*[^\w\s\]]?"
_THOUSANDS_OR_DECIMALS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"


def _make_number_pattern(decimal: str, thousands: str) -> str:
    """Return the regular expression for a number with these decimal and thousands marks.

    Thousands come in groups of three digits, or in India of two before the last three.
    """
    mark = f"[{thousands}{_SPACES}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({mark}\d{{3}})+|[1-9]\d?({mark}\d\d)+{mark}\d{{3}}"
    return rf"[+-]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?"


_NUMBER: dict[DecimalMark, str] = {
    "point": _make_number_pattern(".", ","),
    "comma": _make_number_pattern(",", "."),
}


def list_names(names: Iterable[str]) -> str:
    """Quote the first few names, for a message."""
    quoted = [repr(name[:30]) for name in names]
    return ", ".join(quoted[:_NAMES_SHOWN] + ["..."] * (len(quoted) > _NAMES_SHOWN))


def is_missing(cells: pd.Series) -> "pd.Series[bool]":
    return cells.isna() if cells.dtype.kind == "f" else cells.str.lower().isin(_MISSING)


def normalise_text(cells: pd.Series) -> "pd.Series[str]":
    """Put each cell on one line, so that no text can pass for several demonstrations."""
    text = cells.astype(str).fillna("")
    return text.str.replace(r"\s+", " ", regex=True).str.normalize("NFC")


def parse_categories(cells: pd.Series) -> "pd.Series[str]":
    """Return each cell's category, ignoring case and typographic marks. A missing cell gets ""."""
    text = normalise_text(cells).str.casefold()
    text = text.str.replace("\u2019", "'").str.replace("\u2013", "-")
    return text.str.strip('"').mask(is_missing(cells), "")


def holds_dates(cells: "pd.Series[str]") -> bool:
    return bool(_drop_missing(cells).str.fullmatch(_DATE).mean() > 0.5)


def _strip_units(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Remove currencies and percent signs. A number in parentheses is negative, as in accounts."""
    if cells.str.fullmatch(_PLAIN).all():
        return cells
    bare = cells.str.replace(rf"[{_SPACES}]*({_CURRENCY}|%)[{_SPACES}]*", "", regex=True)
    return bare.str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def _drop_missing(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Return the other cells, in lower case and with 1 and 0 for true and false."""
    return cells[~is_missing(cells)].str.lower().replace(_BOOLEANS)


def holds_plain_numbers(cells: pd.Series) -> bool:
    """Return whether all cells that are not missing are numbers without any sign of a unit."""
    return cells.dtype.kind == "f" or bool(_drop_missing(cells).str.fullmatch(_PLAIN).all())


def holds_numbers(cells: pd.Series) -> bool:
    """Return whether at least half of the cells that are not missing look like numbers."""
    if holds_plain_numbers(cells.drop_duplicates()):
        return True
    is_number = _strip_units(_drop_missing(cells)).str.fullmatch(f"({_PLAIN}|{_NEARLY_A_NUMBER})")
    return bool(is_number.mean() >= 0.5) and not holds_dates(cells)


def _find_decimal_mark(cells: "pd.Series[str]") -> set[DecimalMark]:
    """Return the decimal mark that most cells prove, as 2.5 and 1,000,000 prove the point."""
    bare = _strip_units(_drop_missing(cells))
    excess = bare.str.fullmatch(_NUMBER["point"]).sum() - bare.str.fullmatch(_NUMBER["comma"]).sum()
    return set() if excess == 0 else {"point" if excess > 0 else "comma"}


def _refuse_cell(cells: "pd.Series[str]", is_bad: "pd.Series[bool]", why: str) -> None:
    if is_bad.any():
        row = is_bad.index[is_bad][0]
        where = f"in row {row + 1} under the header"
        raise ValueError(f"column {cells.name!r} has {cells[row][:30]!r} {where}, {why}")


def _refuse_unclear_marks(
    cells: "pd.Series[str]", bare: "pd.Series[str]", decimal: DecimalMark, is_settled: bool
) -> None:
    """Refuse a cell such as 1.309, whose mark may stand for decimals or for thousands.

    A column of only such cells is allowed, since both readings are equal once standardised.
    """
    is_unclear, is_whole = bare.str.fullmatch(_THOUSANDS_OR_DECIMALS), bare.str.fullmatch(r"-?\d+")
    if not is_settled and not is_unclear.all():
        _refuse_cell(
            cells,
            is_unclear,
            "whose mark may stand for thousands or for decimals. Set task.decimal=point if the "
            "file would write one and a half as 1.5, or task.decimal=comma if as 1,5",
        )
    # Nobody means 1.309 as a decimal if the cells without a mark are like 855.
    if (is_unclear | is_whole).all() and bare[is_whole].str.len().median() == 3:
        mark, other = (",", "point") if decimal == "comma" else (".", "comma")
        _refuse_cell(
            cells,
            bare.str.contains(mark, regex=False),
            f"whose mark seems to stand for thousands. Set task.decimal={other}",
        )


def _parse_column(cells: "pd.Series[str]", decimal: DecimalMark, is_settled: bool) -> Array:
    written = _drop_missing(cells)
    bare = _strip_units(written)
    _refuse_unclear_marks(cells, bare, decimal, is_settled)
    _refuse_cell(
        cells,
        ~bare.str.fullmatch(_NUMBER[decimal]),
        f"which is no number with a decimal {decimal}. Correct the cell, or choose other columns "
        "with task.columns",
    )
    bare = bare.str.replace(f"[{',' if decimal == 'point' else '.'}{_SPACES}]", "", regex=True)
    bare = bare.str.replace(",", ".")
    if (is_percent := written.str.contains("%", regex=False)).any():
        _refuse_cell(cells, ~is_percent & (bare != "0"), "and other cells are percentages")
        bare = bare + "e-2"  # dividing by 100 would round differently from the same number in full
    if (priced := written[written.str.contains(_CURRENCY)]).size:
        currencies = priced.str.extract(f"({_CURRENCY})")[0]
        _refuse_cell(cells, currencies != currencies.iloc[0], "and others in another currency")
    values = bare.astype("float64[pyarrow]").reindex(cells.index)
    return np.asarray(values.to_numpy(na_value=np.nan), dtype=np.float64)


def parse_numbers(
    columns: Mapping[str, pd.Series], decimal: DecimalMark | None
) -> dict[str, Array]:
    """Return each column as floats, with NaN for a missing cell. A stray cell is refused.

    Without `decimal`, a column has the mark that its own cells prove, or else the file's. The
    file's mark can show that 1,309 has thousands, but not that 1.309 beside 85 has decimals.
    """
    distinct = {name: c.drop_duplicates() for name, c in columns.items() if c.dtype.kind != "f"}
    marks = {name: _find_decimal_mark(cells) for name, cells in distinct.items()}
    marks_of_file = set().union(*marks.values())
    numbers = {}
    for name, cells in columns.items():
        if name in marks:
            shown = marks[name] or marks_of_file
            mark = decimal or ("comma" if shown == {"comma"} else "point")
            has_decimals = distinct[name].str.contains(r"\.\d" if mark == "point" else r",\d").any()
            is_settled = bool(decimal or marks[name] or (len(shown) == 1 and not has_decimals))
            values = _parse_column(distinct[name], mark, is_settled)[pd.factorize(cells)[0]]
        else:
            values = cells.to_numpy(np.float64)
        if (np.abs(values) > 1e150).any():
            raise ValueError(f"column {name!r} has a number beyond 1e150")
        numbers[name] = values
    return numbers


def _name_class(cell: str) -> str:
    if re.fullmatch(_PLAIN, cell, re.ASCII):
        return repr(float(cell) + 0.0).removesuffix(".0")
    return cell.lower() if cell.lower() in _BOOLEANS else cell


def _make_sort_key(name: str) -> tuple[float, list[str | int]]:
    """Put numbers first, by value, and "grade 2" before "grade 10"."""
    value = float(name) if re.fullmatch(_PLAIN, name, re.ASCII) else np.inf
    parts = re.split(r"([0-9]{1,18})", name)
    return value, [int(part) if i % 2 else part for i, part in enumerate(parts)]


def encode_classes(cells: pd.Series) -> tuple[Array, tuple[str, ...]]:
    """Return each label's class, from 0, and the classes' names. 1, 1.0 and True are one."""
    codes, spellings = pd.factorize(normalise_text(cells))
    names = [_name_class(spelling) for spelling in spellings]
    if {"0", "1"} & set(names):
        names = [_BOOLEANS.get(name, name) for name in names]
    classes = pd.Index(sorted(dict.fromkeys(names), key=_make_sort_key))
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise ValueError(
            f"should have 2 to {MOST_CLASSES} classes, and {cells.name!r} has {len(classes)}: "
            + list_names(classes)
        )
    bare = classes.str.normalize("NFKC").str.lower().str.rstrip(".").str.strip('"')
    if len(alike := classes[bare.duplicated(keep=False)]):
        raise ValueError(f"has one class that is spelt in several ways: {list_names(alike)}")
    return classes.get_indexer(pd.Index(names))[codes].astype(np.float64), tuple(classes)
