"""Turn a user's file into inputs and labels. This is what happens to a table, in order:

1. The file is read as its suffix says, and any title above the header is skipped (`files`).
2. Blank rows, repeated headers, rows such as "Total" and rows without a label go (`cleaning`).
3. Each column becomes numbers or categories (`cells`).
4. Last rows that sum or average those above go, and so do columns that are no inputs (`cleaning`).
5. Copies of a row go (`cleaning`).
6. The rows are sorted by a hash of their values, which later decides whether a row is for training.
7. The label becomes classes or a standardised number, and the inputs are standardised.

Texts take steps 1, 2 and 5, and their labels become classes. Whatever goes is noted for the job's
log, and whatever is ambiguous raises a `ValueError` that names the cause.
"""

import hashlib
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field

from icl_noise.data import cleaning, files
from icl_noise.data.cells import (
    MOST_CLASSES,
    DecimalMark,
    encode_classes,
    holds_numbers,
    holds_plain_numbers,
    list_names,
    normalise_text,
    parse_categories,
    parse_numbers,
)
from icl_noise.data.streams import Array
from icl_noise.values import Value

BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")

Word = Annotated[str, Field(coerce_numbers_to_str=True)]
Column = Annotated[Word, AfterValidator(files.normalise_name)]
Columns = Annotated[
    tuple[Column, ...] | None, BeforeValidator(lambda v: [v] if isinstance(v, str) else v)
]
LabelKind = Literal["classes", "number"]


class Source(Value):
    """What to read: a task's options that decide its rows."""

    path: Word | None = None
    name: Word | None = None
    label: Column | None = None
    text: Column = "text"
    columns: Columns = None
    decimal: DecimalMark | None = None
    kind: LabelKind | None = None
    repeats: cleaning.Repeats | None = None

    @property
    def label_column(self) -> str:
        return self.label or ("target" if self.path is None else "label")


class Rows(NamedTuple):
    inputs: NDArray[Any]
    """`(rows, inputs)`: standardised numbers, or one column of texts."""
    labels: Array
    classes: tuple[str, ...]
    """The classes' names, in the order of their labels. Empty for numbers."""
    contents: str
    """A hash of all that decides the prompts."""
    widths: dict[str, int]
    """How many of the `inputs` each column became, in their order."""
    left_out: tuple[str, ...] = ()
    """Notes on the rows and columns that were left out, with the reasons."""
    least_width: int = 1
    """The inputs past this many are categories, which may stay out if a model has no room."""
    keys: Array = np.empty(0)
    """A table's rows are sorted by these hashes of their values, which lie between 0 and 1."""
    fingerprints: str = ""
    """See `Table.fingerprints`."""


def read_texts(source: Source) -> Rows:
    """Read labelled texts, which keep the file's order."""
    label, notes = source.label_column, list[str]()
    if label == source.text:
        raise ValueError(f"cannot have {label!r} as both its text and its label")
    cells, _ = _read_labelled_cells(source, notes)
    texts = normalise_text(_get_column(cells, source.text, "text"))
    cells = cleaning.drop_rows(cells, texts == "", "without a text", notes)
    codes, classes = encode_classes(cells[label])
    used = pd.DataFrame({"text": texts[cells.index], "label": codes})
    used = cleaning.drop_copies(used, cells, source.repeats or "drop", notes)
    labels = used.label.to_numpy(copy=True)
    contents = _hash_parts(b"text", labels, *map(str.encode, (*classes, *used.text)))
    inputs = used[["text"]].to_numpy(object)
    return Rows(inputs, labels, classes, contents, {source.text: 1}, tuple(notes))


def read_table(source: Source) -> Rows:
    """Read a table, in the steps that are listed at the top of this file."""
    label, notes, unused = source.label_column, list[str](), defaultdict[str, list[str]](list)
    cells, saved_index = _read_labelled_cells(source, notes)
    index_columns = [name for name in ("", *saved_index) if name in cells and name != label]
    for name in () if source.columns else index_columns:
        unused["a saved index" if name else "no name"].append(name)

    parsed = _parse_columns(cells, source, index_columns)
    for name in parsed.select_dtypes("float").columns:
        parsed[name] = parsed[name].fillna(np.nan) + 0.0  # one NaN and one zero: bits are hashed
    parsed = cleaning.drop_unnamed_summaries(parsed, label, notes)
    inputs = _choose_inputs(parsed, source, unused)

    # In the file's order of columns, so that a row's key is the same whichever is the label.
    used = parsed[[name for name in cells.columns if name in (label, *inputs)]]
    without_counters = cells.drop(columns=[*index_columns, *unused.get(cleaning.COUNTER, ())])
    used = cleaning.drop_copies(used, without_counters, source.repeats, notes)
    keys = _hash_rows(used)
    used, keys = used.iloc[keys.argsort()], np.sort(keys)

    labels, classes = _encode_label(used[label], cells[label].loc[used.index], source.kind)
    widths = {name: _count_inputs(used[name]) for name in inputs}
    files.check_size(len(used) * sum(widths.values()), files.MAX_CELLS, "inputs over all its rows")
    required = [name for name in inputs if used[name].dtype.kind == "f" or source.columns]
    # Hashed before they are standardised, which other processors may round in other ways.
    roles = [used.columns.get_loc(name) for name in (label, *inputs)]
    return Rows(
        inputs=_encode_inputs(used[inputs]),
        labels=labels,
        classes=classes,
        contents=_hash_parts(b"table", keys, repr(roles).encode(), labels if classes else b""),
        widths=widths,
        left_out=(*notes, *_describe_unused(unused)),
        least_width=sum(widths[name] for name in required or inputs[:1]),
        keys=keys,
        fingerprints=_hash_columns(used, keys),
    )


def read_table_as_version_1(source: Source) -> Rows:
    """Return the rows behind results of 0.2.0: all columns of numbers, in the file's order."""
    label = source.label_column
    cells, _ = _read_labelled_cells(source, [])
    parsed = _parse_columns(cells, source, [""])
    numbers = parsed.drop(columns=label).select_dtypes("float")
    numbers = numbers.loc[:, numbers.nunique() > 1]
    kind: LabelKind = "classes" if parsed[label].nunique() == 2 else "number"
    labels, classes = _encode_label(parsed[label], cells[label], kind)
    hashed = [labels if classes else parsed[label], *(values for _, values in numbers.items())]
    contents = _hash_parts(b"table", *map(np.ascontiguousarray, hashed))
    widths = dict.fromkeys(numbers.columns, 1)
    return Rows(_encode_inputs(numbers), labels, classes, contents, widths)


def _read_labelled_cells(source: Source, notes: list[str]) -> files.Sheet:
    label = source.label_column
    if source.path is None:
        cells, saved_index = files.convert_frame(_load_bundled(str(source.name)))
    else:
        cells, saved_index = files.read_sheet(Path(source.path).expanduser(), label)
    _get_column(cells, label, "label")
    return files.Sheet(cleaning.keep_labelled_rows(cells, label, notes), saved_index)


def _load_bundled(name: str) -> pd.DataFrame:
    from sklearn import datasets

    unscaled = {"scaled": False} if name == "diabetes" else {}
    dataset = getattr(datasets, f"load_{name}")(as_frame=True, **unscaled)
    frame: pd.DataFrame = dataset.frame
    if "target_names" in dataset:  # named, so that no class is read as a quantity
        frame["target"] = [f"class {dataset.target_names[i]}" for i in dataset.target]
    return frame.rename(columns=lambda key: key.removesuffix(" (cm)").replace(" ", "_"))


def _get_column(cells: pd.DataFrame, name: str, option: str) -> pd.Series:
    """Return the one column called `name`. A message names the task's `option` that chose it."""
    if name not in cells:
        header = list_names(cells.columns)
        raise ValueError(f"has no column {name!r}; set task.{option}. Its header names {header}")
    if list(cells.columns).count(name) > 1:
        raise ValueError(f"has two columns named {name!r}; rename one")
    return cells[name]


def _parse_columns(cells: pd.DataFrame, source: Source, skipped: list[str]) -> pd.DataFrame:
    """Return the label and `task.columns`, or else all but `skipped`, as floats or categories."""
    label = source.label_column
    if label in (source.columns or ()):
        raise ValueError(f"has {label!r} as its label, so leave that out of task.columns")
    names = source.columns or [name for name in cells.columns if name not in (label, *skipped)]
    chosen = {name: _get_column(cells, name, "columns") for name in (*names, label)}
    numeric = {name: column for name, column in chosen.items() if holds_numbers(column)}
    if source.kind == "classes" and not holds_plain_numbers(cells[label]):  # such as 1, 2 and 3+
        numeric.pop(label, None)
    categories = {name: parse_categories(cells[name]) for name in chosen if name not in numeric}
    parsed = parse_numbers(numeric, source.decimal) | categories
    return pd.DataFrame({name: parsed[name] for name in chosen}, index=cells.index, copy=False)


def _choose_inputs(parsed: pd.DataFrame, source: Source, unused: dict[str, list[str]]) -> list[str]:
    """Return numbers first, then categories from the narrowest. Add the rest to `unused`."""
    distinct, ranks = parsed.drop_duplicates(), {}
    for name in parsed.columns.drop(source.label_column):
        is_category = parsed[name].dtype.kind != "f"
        values = parsed[name] if is_category else distinct[name]
        if why := cleaning.explain_unusable_column(values, is_chosen=bool(source.columns)):
            unused[why].append(name)
        else:
            ranks[name] = is_category, _count_inputs(values)
    if not ranks or (unused and source.columns):
        unlike = "; ".join(_describe_unused(unused)) or "none"
        raise ValueError(f"needs columns of numbers or categories as inputs, and has {unlike}")
    return sorted(ranks, key=ranks.__getitem__)


def _describe_unused(unused: dict[str, list[str]]) -> list[str]:
    return [f"{list_names(names)} ({why})" for why, names in unused.items()]


def _infer_kind(values: pd.Series) -> LabelKind:
    count = values.nunique()
    if values.dtype.kind != "f" or count <= 2:
        return "classes"
    is_few = count <= MOST_CLASSES and (values.max() <= 2 * count or 2 * count <= len(values))
    if is_few and values.min() in (-1, 0, 1) and (values == values.round()).all():
        raise ValueError(
            f"has {count} whole numbers from {values.min():g} to {values.max():g} as its label "
            f"{values.name!r}. Set task.kind=classes if they name classes, or task.kind=number"
        )
    return "number"


def _encode_label(
    values: pd.Series, cells: pd.Series, kind: LabelKind | None
) -> tuple[Array, tuple[str, ...]]:
    """Return the labels and the names of their classes. Two classes are -1 and 1."""
    is_numeric = values.dtype.kind == "f"
    if (kind or _infer_kind(values)) == "classes":
        has_words = not is_numeric or str(cells.iloc[0]).isalpha()  # such as true and false
        labels, classes = encode_classes(cells if has_words else values)
        return 2 * labels - 1 if len(classes) == 2 else labels, classes
    if not is_numeric or values.nunique() < 2:
        raise ValueError(f"needs numbers that vary in {values.name!r}, since task.kind=number")
    return _standardise(values.to_numpy()), ()


def _count_inputs(values: pd.Series) -> int:
    """Return how many inputs a column becomes: one for each category, if it has more than two."""
    return 1 if values.dtype.kind == "f" or values.nunique() == 2 else values.nunique()


def _encode_inputs(columns: pd.DataFrame) -> Array:
    """Return `(rows, inputs)`, with categories one-hot."""
    inputs: list[Array] = []
    for _, column in columns.items():
        if column.dtype.kind == "f":
            inputs.append(_standardise(column.to_numpy()))
        else:
            from sklearn.preprocessing import OneHotEncoder

            encoder = OneHotEncoder(drop="if_binary", sparse_output=False)
            inputs += map(_standardise, encoder.fit_transform(column.to_frame()).T)
    return np.column_stack(inputs)


def _standardise(values: Array) -> Array:
    """Scale values to mean 0 and variance 1. An empty cell gets the mean."""
    centred = values - np.nanmean(values)
    centred /= np.nanmax(np.abs(centred))  # so that tiny numbers do not square to 0
    return np.asarray(np.nan_to_num(centred / np.nanstd(centred)))


def _hash_parts(*parts: Any) -> str:
    """Hash bytes and arrays."""
    digests = b"".join(hashlib.sha256(part).digest() for part in parts)
    return hashlib.sha256(digests).hexdigest()[:16]


def _hash_rows(used: pd.DataFrame) -> Array:
    """Return a number between 0 and 1 for each row. Rows that are equal get one each, in turn."""
    hashes = pd.util.hash_pandas_object(used, index=False)
    numbered = pd.DataFrame({"hash": hashes, "turn": hashes.groupby(hashes).cumcount()})
    return (pd.util.hash_pandas_object(numbered, index=False).to_numpy() >> 11) / 2**53


def _hash_columns(used: pd.DataFrame, keys: Array) -> str:
    """Return hashes of the row keys and of each column, by which a table is recognised again.

    A column of few values is left out, since another table may have it too by chance.
    """
    varied = [values for _, values in used.items() if values.nunique() > MOST_CLASSES]
    hashed = [np.sort(pd.util.hash_array(values.to_numpy())) for values in varied]
    return " ".join(sorted(_hash_parts(part)[:8] for part in (keys, *hashed)))
