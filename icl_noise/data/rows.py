"""Which rows of a file are data: no blanks, totals or copies, and none without a label."""

import math
from typing import Literal

import numpy as np
import pandas as pd

from icl_noise.data.cells import is_missing
from icl_noise.data.files import plain_name

Repeats = Literal["drop", "keep"]

_SUBTOTAL = r"(?i:sub.?total)(\W+\w*)?"
_SUMMARY = r"(?i:(grand ?)?totals?|sum|average|avg|mean|median|overall)\W?(\(.*\))?"
_STATISTIC = r"(?i:count|n|min|minimum|max|maximum|sd|std?\W*(dev)?|\d\d%)\W?"
_SUMMARY_ROWS, _UNNAMED_ROWS = 10, 4
"""Averages are looked for among this many last rows, by their names and by their values."""
_FEW_REPEATS = 0.05


def drop_rows(
    frame: pd.DataFrame, is_dropped: "pd.Series[bool]", why: str, notes: list[str]
) -> pd.DataFrame:
    """Return the other rows, and add a note that says how many went and `why`."""
    if is_dropped.all():
        raise ValueError(f"has only rows {why}")
    if not (count := int(is_dropped.sum())):
        return frame
    notes.append(f"{count} {'row' if count == 1 else 'rows'} {why}")
    return frame[~is_dropped]


def _named_summaries(text: pd.DataFrame) -> "pd.Series[bool]":
    """Mark subtotals, and a first or last row such as Mean with its neighbours such as Max.

    A word that several rows have is a category, unless it is Subtotal.
    """
    is_summary = pd.Series(False, index=text.index)
    at_ends = text.index[:1].union(text.index[-_SUMMARY_ROWS:])
    for _, cells in text.items():
        is_summary |= cells.str.fullmatch(_SUBTOTAL)
        # Excel calls the subtotal of North "North Total".
        totals = cells[cells.str.endswith(" Total")].drop_duplicates(keep=False)
        is_summary.loc[totals.index[totals.str.removesuffix(" Total").isin(cells.unique())]] = True
        words = cells[~cells.duplicated(keep=False) & cells.index.isin(at_ends)]
        if words.str.fullmatch(_SUMMARY).any():
            is_summary.loc[words.index[words.str.fullmatch(f"({_SUMMARY}|{_STATISTIC})")]] = True
    return is_summary


def labelled_rows(cells: pd.DataFrame, label: str, notes: list[str]) -> pd.DataFrame:
    """Leave out blank rows, copies of the header, named totals and rows without a label."""
    is_blank = (cells.isna() | (cells == "")).all(axis=1)
    if is_blank.all():
        raise ValueError("has no rows under its header")
    cells = cells[~is_blank] if is_blank.any() else cells
    if cells[label].dtype.kind != "f":
        suspects = cells[cells[label].str.casefold() == label]
        is_header = (suspects.map(plain_name) == cells.columns).all(axis=1)
        is_header = is_header.reindex(cells.index, fill_value=False)
        cells = drop_rows(cells, is_header, "with the header again", notes)
    is_summary = _named_summaries(cells.select_dtypes(exclude="float"))
    cells = drop_rows(cells, is_summary, "of totals or averages", notes)
    return drop_rows(cells, is_missing(cells[label]), "without a label", notes)


def _is_summary(values: pd.Series, above: pd.DataFrame, label: str) -> bool:
    """Return whether the label is the sum of those above, or most values are sums or means."""
    is_alone = values.count() == 1 < len(values)  # as where only the label is averaged
    is_sum = (values - above.sum()).abs() < 0.001 * values.abs()
    is_mean = (values - above.mean()).abs() < (0.1 if is_alone else 0.005) * above.std()
    if is_sum.get(label) and abs(values[label]) > 2 * above[label].abs().max():
        return True
    return bool((is_sum | is_mean).sum() >= (1 if is_alone else max(2, values.count() / 2)))


def unnamed_summaries(numbers: pd.DataFrame, label: str) -> "pd.Series[bool]":
    """Mark the first of the last rows that sums or averages those above, and all after it."""
    is_summary = pd.Series(False, index=numbers.index)
    for row in range(max(3, len(numbers) - _UNNAMED_ROWS), len(numbers)):
        if _is_summary(numbers.iloc[row], numbers.iloc[:row], label):
            is_summary.iloc[row:] = True
    return is_summary


def _pairs_equal_by_chance(distinct: pd.DataFrame) -> float:
    """Return how many pairs of these rows would be equal if each column were shuffled."""
    pairs = math.comb(len(distinct), 2)
    counts = (
        cells.value_counts(dropna=False).to_numpy(np.float64) for _, cells in distinct.items()
    )
    return float(pairs * math.prod((n * (n - 1) / 2).sum() / max(pairs, 1) for n in counts))


def drop_copies(
    used: pd.DataFrame, whole: pd.DataFrame, repeats: Repeats | None, notes: list[str]
) -> pd.DataFrame:
    """Keep one of each row of `used`, since a copy would give away a query's label.

    Where the columns have few values, separate observations are equal by chance, and dropping them
    would change the odds. They stay if the `whole` rows differ, which also have the columns that
    are not used. Otherwise the user must say.
    """
    if repeats == "keep" or not (is_repeat := used.duplicated()).any():
        return used
    if repeats is None and _pairs_equal_by_chance(used[~is_repeat]) > 0.1:
        if whole.loc[used.index].duplicated().mean() <= _FEW_REPEATS:
            return used
        raise ValueError(
            f"has {is_repeat.sum()} rows that repeat another, and so few values that this may be "
            "chance. Set task.repeats=keep if each row is a separate observation, or "
            "task.repeats=drop if they are copies"
        )
    return drop_rows(used, is_repeat, "repeating another", notes)
