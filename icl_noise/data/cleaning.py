"""Decide which rows of a file are data, and which columns of a table can be inputs."""

import math
import re
from typing import Literal

import numpy as np
import pandas as pd

from icl_noise.data.cells import MOST_CLASSES, holds_dates, is_missing
from icl_noise.data.files import normalise_name

Repeats = Literal["drop", "keep"]

MOST_INPUTS = 1_000
COUNTER = "a row counter or an id"

_SUBTOTAL = r"(?i:sub.?total)(\W+\w*)?"
_SUMMARY = r"(?i:(grand ?)?totals?|sum|average|avg|mean|median|overall)\W?(\(.*\))?"
_STATISTIC = r"(?i:count|n|min|minimum|max|maximum|sd|std?\W*(dev)?|\d\d%)\W?"
_NAMED_ROWS, _UNNAMED_ROWS = 10, 4
"""Averages are looked for among this many last rows, by their names and by their values."""
_FEW_REPEATS = 0.05
_NAME_OF_AN_ID = r"(.*[ _.-])?id|index|idx|level_0"
# These count only if no value repeats. "customerid" is one, and "paid" and "bid" are not.
_NAME_OF_A_KEY = r".*[^ab]id|(.*[ _.-])?(row|key|no\.?|nr\.?|number)|row_?(num|name).*|obs|#"
_MILLISECONDS_A_DAY = 86_400_000


def drop_rows(
    frame: pd.DataFrame, is_dropped: "pd.Series[bool]", why: str, notes: list[str]
) -> pd.DataFrame:
    """Return the other rows, and add a note that says how many went and `why`."""
    count = int(is_dropped.sum())
    if count == len(frame):
        raise ValueError(f"has only rows {why}")
    if count == 0:
        return frame
    notes.append(f"{count} {'row' if count == 1 else 'rows'} {why}")
    return frame[~is_dropped]


def keep_labelled_rows(cells: pd.DataFrame, label: str, notes: list[str]) -> pd.DataFrame:
    """Leave out blank rows, copies of the header, named totals and rows without a label."""
    is_blank = (cells.isna() | (cells == "")).all(axis=1)
    if is_blank.all():
        raise ValueError("has no rows under its header")
    cells = cells[~is_blank] if is_blank.any() else cells
    if cells[label].dtype.kind != "f":
        suspects = cells[cells[label].str.casefold() == label]
        is_header = (suspects.map(normalise_name) == cells.columns).all(axis=1)
        is_header = is_header.reindex(cells.index, fill_value=False)
        cells = drop_rows(cells, is_header, "with the header again", notes)
    is_summary = _find_named_summaries(cells.select_dtypes(exclude="float"))
    cells = drop_rows(cells, is_summary, "of totals or averages", notes)
    return drop_rows(cells, is_missing(cells[label]), "without a label", notes)


def _find_named_summaries(text: pd.DataFrame) -> "pd.Series[bool]":
    """Mark subtotals, and a first or last row such as Mean with its neighbours such as Max.

    A word that several rows have is a category, unless it is Subtotal.
    """
    is_summary = pd.Series(False, index=text.index)
    at_ends = text.index[:1].union(text.index[-_NAMED_ROWS:])
    for _, cells in text.items():
        is_summary |= cells.str.fullmatch(_SUBTOTAL)
        # Excel calls the subtotal of North "North Total".
        totals = cells[cells.str.endswith(" Total")].drop_duplicates(keep=False)
        is_summary.loc[totals.index[totals.str.removesuffix(" Total").isin(cells.unique())]] = True
        words = cells[~cells.duplicated(keep=False) & cells.index.isin(at_ends)]
        if words.str.fullmatch(_SUMMARY).any():
            is_summary.loc[words.index[words.str.fullmatch(f"({_SUMMARY}|{_STATISTIC})")]] = True
    return is_summary


def drop_unnamed_summaries(parsed: pd.DataFrame, label: str, notes: list[str]) -> pd.DataFrame:
    """Leave out the first of the last rows that sums or averages those above, and all after it."""
    numbers, is_summary = parsed.select_dtypes("float"), pd.Series(False, index=parsed.index)
    for row in range(max(3, len(numbers) - _UNNAMED_ROWS), len(numbers)):
        if _is_summary(numbers.iloc[row], numbers.iloc[:row], label):
            is_summary.iloc[row:] = True
    return drop_rows(parsed, is_summary, "of totals or averages", notes)


def _is_summary(values: pd.Series, above: pd.DataFrame, label: str) -> bool:
    """Return whether the label is the sum of those above, or most values are sums or means."""
    is_alone = values.count() == 1 < len(values)  # as where only the label is averaged
    is_sum = (values - above.sum()).abs() < 0.001 * values.abs()
    is_mean = (values - above.mean()).abs() < (0.1 if is_alone else 0.005) * above.std()
    if is_sum.get(label) and abs(values[label]) > 2 * above[label].abs().max():
        return True
    return bool((is_sum | is_mean).sum() >= (1 if is_alone else max(2, values.count() / 2)))


def drop_copies(
    used: pd.DataFrame, whole: pd.DataFrame, repeats: Repeats | None, notes: list[str]
) -> pd.DataFrame:
    """Keep one of each row of `used`, since a copy would give away a query's label.

    Where the columns have few values, separate observations are equal by chance, and dropping them
    would change the odds. They stay if the `whole` rows differ, which also have the columns that
    are not used. Otherwise the user must say.
    """
    is_repeat = used.duplicated()
    if repeats == "keep" or not is_repeat.any():
        return used
    if repeats is None and _count_pairs_equal_by_chance(used[~is_repeat]) > 0.1:
        if whole.loc[used.index].duplicated().mean() <= _FEW_REPEATS:
            return used
        raise ValueError(
            f"has {is_repeat.sum()} rows that repeat another, and so few values that this may be "
            "chance. Set task.repeats=keep if each row is a separate observation, or "
            "task.repeats=drop if they are copies"
        )
    return drop_rows(used, is_repeat, "repeating another", notes)


def _count_pairs_equal_by_chance(distinct: pd.DataFrame) -> float:
    """Return how many pairs of these rows would be equal if each column were shuffled."""
    pairs = math.comb(len(distinct), 2)
    counts = (cells.value_counts(dropna=False).astype(float) for _, cells in distinct.items())
    return float(pairs * math.prod((n * (n - 1) / 2).sum() / max(pairs, 1) for n in counts))


def explain_unusable_column(values: pd.Series, is_chosen: bool) -> str | None:
    """Return why a column of floats or categories cannot be an input, or None if it can.

    `is_chosen` says that `task.columns` names the column.
    """
    distinct = values.nunique()
    if distinct < 2:
        return "one value"
    if values.dtype.kind == "f":
        return None if is_chosen else _detect_date_or_counter(str(values.name), values.dropna())
    if holds_dates(values):
        return "dates"
    written = values[values != ""]
    if written.str.fullmatch(r"\[.*\]|\{.*\}").all():
        return "nested"
    if written.nunique() > min(max(1, len(written) / 2), MOST_INPUTS):
        return "free text"
    return None if is_chosen or distinct <= MOST_CLASSES else f"over {MOST_CLASSES} categories"


def _detect_date_or_counter(name: str, values: pd.Series) -> str | None:
    """Recognise dates, such as 20240131 or pandas' milliseconds since 1970, and row counters.

    A counter has whole numbers, and is called an id or repeats far less than measurements would.
    That holds in any order and with gaps.
    """
    are_days = (values % _MILLISECONDS_A_DAY == 0).all()
    if values.abs().min() > 1e7 and (are_days or re.search("date|time|_at$", name)):
        return "dates"
    if not ((values == values.round()) & (values.abs() < 2**62)).all():
        return None
    distinct = np.unique(values.to_numpy(np.int64))
    gaps = np.diff(distinct)
    usual_gap = np.median(gaps) / np.gcd.reduce(gaps)
    repeats, by_chance = len(values) - len(distinct), len(values) / (2 * usual_gap)
    hardly_repeats = 10 * repeats < len(values) and 7 * (repeats + 1) < by_chance
    is_a_key = repeats == 0 and re.fullmatch(_NAME_OF_A_KEY, name)
    return COUNTER if hardly_repeats or is_a_key or re.fullmatch(_NAME_OF_AN_ID, name) else None
