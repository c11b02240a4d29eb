"""Which columns of a table are inputs, and how they become standardised numbers."""

import re

import numpy as np
import pandas as pd

from icl_noise.data.cells import MOST_CLASSES, holds_dates, is_missing, to_text
from icl_noise.data.streams import Array

MOST_INPUTS = 1_000
COUNTER = "a row counter or an id"
_NESTED = r"\[.*\]|\{.*\}"
_NAME_OF_AN_ID = r"(.*[ _.-])?id|index|idx|level_0"
# These count only if no value repeats. "customerid" is one, and "paid" and "bid" are not.
_NAME_OF_A_KEY = r".*[^ab]id|(.*[ _.-])?(row|key|no\.?|nr\.?|number)|row_?(num|name).*|obs|#"
_NAME_OF_A_DATE = r"date|time|_at$"
_MILLISECONDS_A_DAY = 86_400_000


def to_categories(cells: pd.Series) -> "pd.Series[str]":
    """Return each cell's category, ignoring case and typographic marks. A missing cell gets ""."""
    text = to_text(cells).str.casefold().str.replace("\u2019", "'").str.replace("\u2013", "-")
    return text.str.strip('"').mask(is_missing(cells), "")


def _counts_rows(name: str, values: pd.Series) -> bool:
    """Return whether a column is a row counter or an id.

    Such a column has whole numbers, and is called an id or repeats far less than measurements
    would. That holds for a counter in any order and with gaps.
    """
    values = values.dropna()
    if not ((values == values.round()) & (values.abs() < 2**62)).all():
        return False
    distinct = np.unique(values.to_numpy(np.int64))
    gaps = np.diff(distinct)
    usual_gap = np.median(gaps) / np.gcd.reduce(gaps)
    repeats, by_chance = len(values) - len(distinct), len(values) / (2 * usual_gap)
    hardly_repeats = 10 * repeats < len(values) and 7 * (repeats + 1) < by_chance
    is_a_key = repeats == 0 and re.fullmatch(_NAME_OF_A_KEY, name)
    return bool(hardly_repeats or is_a_key or re.fullmatch(_NAME_OF_AN_ID, name))


def _numbers_are_dates(name: str, values: pd.Series) -> bool:
    """Return whether numbers are dates, such as 20240131 or pandas' milliseconds since 1970."""
    are_days = (values.dropna() % _MILLISECONDS_A_DAY == 0).all()
    return bool(values.abs().min() > 1e7 and (are_days or re.search(_NAME_OF_A_DATE, name)))


def why_no_input(values: pd.Series, is_chosen: bool) -> str | None:
    """Return why a column cannot be an input, or None if it can.

    `values` are floats or categories. `is_chosen` says that `task.columns` names them.
    """
    distinct = values.nunique()
    if distinct < 2:
        return "one value"
    if values.dtype.kind == "f":
        if is_chosen:
            return None
        if _numbers_are_dates(str(values.name), values):
            return "dates"
        return COUNTER if _counts_rows(str(values.name), values) else None
    if holds_dates(values):
        return "dates"
    written = values[values != ""]
    if written.str.fullmatch(_NESTED).all():
        return "nested"
    if written.nunique() > min(max(1, len(written) / 2), MOST_INPUTS):
        return "free text"
    return None if is_chosen or distinct <= MOST_CLASSES else f"over {MOST_CLASSES} categories"


def width_of(values: pd.Series) -> int:
    """Return the number of inputs that a column becomes."""
    return 1 if values.dtype.kind == "f" or (distinct := values.nunique()) == 2 else distinct


def standardise(values: Array) -> Array:
    """Scale values to mean 0 and variance 1. An empty cell gets the mean."""
    centred = values - np.nanmean(values)
    centred /= np.nanmax(np.abs(centred))  # or the squares of tiny numbers would vanish
    return np.asarray(np.nan_to_num(centred / np.nanstd(centred)))


def encode_inputs(columns: pd.DataFrame) -> Array:
    """Return `(rows, inputs)`. Two categories give one input, and more give one each."""
    inputs, filled = np.empty((len(columns), sum(width_of(c) for _, c in columns.items()))), 0
    for _, column in columns.items():
        if column.dtype.kind == "f":
            encoded = column.to_numpy()[:, None]
        else:
            from sklearn.preprocessing import OneHotEncoder

            encoder = OneHotEncoder(drop="if_binary", sparse_output=False)
            encoded = encoder.fit_transform(column.to_frame())
        for values in encoded.T:
            inputs[:, filled] = standardise(values)
            filled += 1
    return inputs
