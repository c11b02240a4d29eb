"""Turn a table's cells into inputs and labels, in an order that their contents decide."""

from pathlib import Path

import numpy as np
import pandas as pd

from icl_noise.data import columns, files
from icl_noise.data.cells import (
    MOST_CLASSES,
    encode_classes,
    holds_numbers,
    holds_plain_numbers,
    list_names,
    parse_numbers,
)
from icl_noise.data.real import Kind, Rows, Source, hash_parts
from icl_noise.data.rows import drop_copies, drop_rows, labelled_rows, unnamed_summaries
from icl_noise.data.streams import Array

BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def _load_bundled(name: str) -> files.Sheet:
    from sklearn import datasets

    unscaled = {"scaled": False} if name == "diabetes" else {}
    dataset = getattr(datasets, f"load_{name}")(as_frame=True, **unscaled)
    frame = dataset.frame.rename(columns=lambda key: key.removesuffix(" (cm)").replace(" ", "_"))
    if "target_names" in dataset:  # or a class's number would pass for a size
        frame["target"] = [f"class {dataset.target_names[i]}" for i in dataset.target]
    return files.from_frame(frame)


def _open_table(source: Source) -> tuple[files.Sheet, str]:
    """Return the cells and the label's name."""
    label = source.label or ("target" if source.path is None else "label")
    if source.path is None:
        sheet = _load_bundled(str(source.name))
    else:
        sheet = files.read_sheet(Path(source.path).expanduser(), label)
    files.get_column(sheet.cells, label, "label")
    if label in (source.columns or ()):
        raise ValueError(f"has {label!r} as its label, so leave that out of task.columns")
    return sheet, label


def _parse_columns(
    cells: pd.DataFrame, names: list[str], label: str, source: Source
) -> pd.DataFrame:
    """Return these columns and the label, as floats or as categories."""
    chosen = {name: files.get_column(cells, name, "columns") for name in (*names, label)}
    numeric = {name: column for name, column in chosen.items() if holds_numbers(column)}
    if source.kind == "classes" and not holds_plain_numbers(cells[label]):  # such as 1, 2 and 3+
        numeric.pop(label, None)
    numbers = parse_numbers(numeric, source.decimal)
    parsed = {
        name: numbers[name] if name in numbers else columns.to_categories(column)
        for name, column in chosen.items()
    }
    return pd.DataFrame(parsed, index=cells.index, copy=False)


def _kind_of(values: pd.Series) -> Kind:
    if values.dtype.kind != "f" or (count := values.nunique()) <= 2:
        return "classes"
    is_few = count <= MOST_CLASSES and (values.max() <= 2 * count or 2 * count <= len(values))
    if is_few and values.min() in (-1, 0, 1) and (values == values.round()).all():
        raise ValueError(
            f"has {count} whole numbers from {values.min():g} to {values.max():g} as its label "
            f"{values.name!r}. Set task.kind=classes if they name classes, or task.kind=number"
        )
    return "number"


def _encode_label(
    values: pd.Series, cells: pd.Series, kind: Kind | None
) -> tuple[Array, tuple[str, ...]]:
    """Return the labels and the names of their classes. Two classes are -1 and 1."""
    is_numeric = values.dtype.kind == "f"
    if (kind or _kind_of(values)) == "classes":
        has_words = not is_numeric or str(cells.iloc[0]).isalpha()  # such as true and false
        labels, classes = encode_classes(cells if has_words else values)
        return 2 * labels - 1 if len(classes) == 2 else labels, classes
    if not is_numeric or values.nunique() < 2:
        raise ValueError(f"needs numbers that vary in {values.name!r}, since task.kind=number")
    return columns.standardise(values.to_numpy()), ()


def _hash_rows(used: pd.DataFrame) -> Array:
    """Return a number between 0 and 1 for each row. Rows that are equal get one each, in turn."""
    hashes = pd.util.hash_pandas_object(used, index=False)
    numbered = pd.DataFrame({"hash": hashes, "turn": hashes.groupby(hashes).cumcount()})
    return (pd.util.hash_pandas_object(numbered, index=False).to_numpy() >> 11) / 2**53


def _fingerprints(used: pd.DataFrame, keys: Array) -> str:
    """Return hashes of the row keys and of each column, by which a table is recognised again.

    A column of few values is left out, since another table may have it too by chance.
    """
    varied = [values for _, values in used.items() if values.nunique() > MOST_CLASSES]
    hashed = [np.sort(pd.util.hash_array(values.to_numpy())) for values in varied]
    return " ".join(sorted(hash_parts(part)[:8] for part in (keys, *hashed)))


def _choose_inputs(
    parsed: pd.DataFrame, label: str, source: Source, unused: dict[str, list[str]]
) -> list[str]:
    """Return numbers first, then categories from the narrowest. Add the rest to `unused`."""
    distinct, inputs = parsed.drop_duplicates(), list[str]()
    for name in parsed.columns.drop(label):
        values = (distinct if parsed[name].dtype.kind == "f" else parsed)[name]
        if why := columns.why_no_input(values, is_chosen=bool(source.columns)):
            unused.setdefault(why, []).append(name)
        else:
            inputs.append(name)
    if not inputs or (unused and source.columns):
        unlike = "; ".join(_describe_unused(unused)) or "none"
        raise ValueError(f"needs columns of numbers or categories as inputs, and has {unlike}")
    ranks = {n: (parsed[n].dtype.kind != "f", columns.width_of(parsed[n])) for n in inputs}
    return sorted(inputs, key=ranks.__getitem__)


def _describe_unused(unused: dict[str, list[str]]) -> list[str]:
    return [f"{list_names(names)} ({why})" for why, names in unused.items()]


def read_table(source: Source) -> Rows:
    """Read a table's inputs and labels. Raises `ValueError` with what is wrong with the file."""
    (cells, saved_index), label = _open_table(source)
    notes, unused = list[str](), dict[str, list[str]]()
    cells = labelled_rows(cells, label, notes)
    names = list(dict.fromkeys(source.columns or cells.columns.drop(label)))
    for name in () if source.columns else list(names):
        if name in ("", *saved_index):
            names.remove(name)
            unused.setdefault("a saved index" if name else "no name", []).append(name)
    parsed = _parse_columns(cells, names, label, source)
    for name in parsed.select_dtypes("float").columns:
        parsed[name] = parsed[name].fillna(np.nan) + 0.0  # one NaN and one zero: bits are hashed
    is_summary = unnamed_summaries(parsed.select_dtypes("float"), label)
    parsed = drop_rows(parsed, is_summary, "of totals or averages", notes)
    inputs = _choose_inputs(parsed, label, source, unused)

    # In the file's order of columns, so that a row's key is the same whichever is the label.
    used = parsed[[name for name in cells.columns if name in (label, *inputs)]]
    counters = ["", *saved_index, *unused.get(columns.COUNTER, ())]
    used = drop_copies(used, cells.drop(columns=counters, errors="ignore"), source.repeats, notes)
    keys = _hash_rows(used)
    used, keys = used.iloc[keys.argsort()], np.sort(keys)
    labels, classes = _encode_label(used[label], cells[label].loc[used.index], source.kind)
    widths = [columns.width_of(used[name]) for name in inputs]
    files.check_size(len(used) * sum(widths), files.MAX_CELLS, "inputs over all its rows")
    encoded = columns.encode_inputs(used[inputs])
    is_optional = [used[name].dtype.kind != "f" and not source.columns for name in inputs]
    # Hashed before they are standardised, which other processors may round in other ways.
    roles = [used.columns.get_loc(name) for name in (label, *inputs)]
    contents = hash_parts(b"table", keys, repr(roles).encode(), labels if classes else b"")
    return Rows(
        encoded,
        labels,
        classes,
        contents,
        columns=tuple(zip(inputs, widths, is_optional, strict=True)),
        left_out=(*notes, *_describe_unused(unused)),
        keys=keys,
        fingerprints=_fingerprints(used, keys),
    )


def read_table_as_version_1(source: Source) -> Rows:
    """Return the rows behind results of 0.2.0: all columns of numbers, in the file's order."""
    (cells, _), label = _open_table(source)
    cells = labelled_rows(cells, label, [])
    names = list(dict.fromkeys(source.columns or cells.columns.drop([label, ""], errors="ignore")))
    parsed = _parse_columns(cells, names, label, source)
    numbers = parsed[names].select_dtypes("float")
    numbers = numbers.loc[:, numbers.nunique() > 1]
    kind: Kind = "classes" if parsed[label].nunique() == 2 else "number"
    labels, classes = _encode_label(parsed[label], cells[label], kind)
    hashed = [labels if classes else parsed[label], *(values for _, values in numbers.items())]
    contents = hash_parts(b"table", *(np.ascontiguousarray(values) for values in hashed))
    widths = tuple((name, 1, False) for name in numbers.columns)
    return Rows(columns.encode_inputs(numbers), labels, classes, contents, widths)
