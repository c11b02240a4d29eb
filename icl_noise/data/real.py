"""What tables and texts share: prompts of distinct rows of a file, and labels that are classes.

A spec holds a hash of the rows, and never the path or the rows. Those stay in the process that read
them, so a stored spec opens anywhere, and draws prompts wherever its file has been read.
"""

import hashlib
from abc import abstractmethod
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from icl_noise.data import files
from icl_noise.data.cells import Decimal, list_names
from icl_noise.data.function_classes import LEAST_PROBABILITY, Classification
from icl_noise.data.prompts import BLOCK
from icl_noise.data.rows import Repeats
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.data.tasks import Task
from icl_noise.errors import UserError
from icl_noise.values import Count, Value, Whole, added_later

_MOST_FOLDS = 32
_SHOWN = ("label", "text", "train_share")
_TWO_CLASSES = Classification(dim=1)

Word = Annotated[str, Field(coerce_numbers_to_str=True)]
Column = Annotated[Word, AfterValidator(files.plain_name)]
Columns = Annotated[
    tuple[Column, ...] | None, BeforeValidator(lambda v: [v] if isinstance(v, str) else v)
]
Kind = Literal["classes", "number"]


class Rows(NamedTuple):
    inputs: NDArray[Any]
    """`(rows, columns)`: standardised numbers, or one column of texts."""
    labels: Array
    classes: tuple[str, ...]
    """The classes' names, in the order of their labels. Empty for numbers."""
    contents: str
    """A hash of all that decides the prompts."""
    columns: tuple[tuple[str, int, bool], ...] = ()
    """Each column's name, its width, and whether it may be left out, in the order of `inputs`."""
    left_out: tuple[str, ...] = ()
    """Notes on the rows and columns that were left out, with the reasons."""
    keys: Array = np.empty(0)
    """A table's rows are sorted by these hashes of their contents, which lie between 0 and 1."""
    fingerprints: str = ""
    """See `Table.fingerprints`."""


class Source(Value):
    """What to read. Jobs that ask for the same share one reading."""

    path: Word | None = None
    name: Word | None = None
    label: Column | None = None
    text: Column = "text"
    columns: Columns = None
    decimal: Decimal | None = None
    kind: Kind | None = None
    repeats: Repeats | None = None


ROWS_READ: dict[str, Rows] = {}
"""The rows that this process has read, by their hash `contents`."""


@lru_cache(maxsize=32)
def _read_once(task: type["FromFile"], source: Source, version_of_the_file: object) -> Rows:
    try:
        rows = task.read(source)
    except ValueError as error:
        raise ValueError(f"{source.path or source.name} {error}") from error
    ROWS_READ[rows.contents] = rows
    return rows


def read_rows(task: type["FromFile"], source: Source) -> Rows:
    """Read `source`, unless this process has read it and the file has not changed since."""
    file = Path(source.path or "").expanduser().absolute()
    is_there = source.path is not None and file.exists()
    version = (file, file.stat().st_mtime_ns, file.stat().st_size) if is_there else None
    return _read_once(task, source, version)


def hash_parts(*parts: Any) -> str:
    """Hash bytes and arrays."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()[:16]


@lru_cache(maxsize=8)
def _split_rows(
    rows: int, for_training: int, seed: int, shuffle: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the rows for training, which no seed changes, and the rest in the order of `seed`."""
    order = (
        Streams(0, Split.POOL, 0).open(Part.ROWS).permutation(rows) if shuffle else np.arange(rows)
    )
    rng = Streams(seed, Split.TEST, 0).open(Part.ROWS)
    return order[:for_training], rng.permutation(order[for_training:])


class FromFile(Task):
    """A task whose prompts are distinct rows of a file.

    A test's rows are dealt into folds, and each prompt keeps to one. Folds share no row, so an
    interval over them stays as wide as the file is small, however many prompts there are.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    path: Word | None = Field(None, exclude=True)
    """The file to read. A DataFrame may be given in its place."""
    dataset: Word | None = Field(None, alias="name")
    """A bundled table, or what results call a file."""
    label: Column | None = None
    repeats: Repeats | None = added_later(None)
    contents: str
    rows: Count
    classes: Whole
    """The number of classes. Like `contents` and `rows`, it is found in the file."""

    @classmethod
    @abstractmethod
    def read(cls, source: Source) -> Rows:
        """Read the rows of `source`. Raises `ValueError` with what is wrong with the file."""

    @classmethod
    def check_source(cls, source: Source) -> None:
        if source.path is None:
            raise ValueError("needs task.path=FILE")

    @classmethod
    def fields_from(cls, rows: Rows, given: dict[str, Any]) -> dict[str, Any]:
        """Return the fields that follow from the rows and from the `given` options."""
        return {"contents": rows.contents, "rows": len(rows.labels), "classes": len(rows.classes)}

    @model_validator(mode="before")
    @classmethod
    def _read_file(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "_target_" in given:
            return given
        given = {"name" if key == "dataset" else key: value for key, value in given.items()}
        if (path := given.get("path")) is not None:
            given["path"] = files.save_frame(path) if isinstance(path, pd.DataFrame) else str(path)
        elif "contents" in given:  # a stored spec
            return given
        source = Source(**{key: given[key] for key in given.keys() & Source.model_fields})
        cls.check_source(source)
        return given | cls.fields_from(read_rows(cls, source), given)

    @property
    def source(self) -> Source:
        options = {key: value for key, value in self if key in Source.model_fields}
        return Source(name=self.dataset, **options)

    @property
    def data(self) -> Rows:
        if self.contents not in ROWS_READ:
            raise UserError(
                f"a store has neither the rows of this {self.name} nor their path: add task.path, "
                f"or in Python first make icl_noise.data.{type(self).__name__}(path=...) as it was"
            )
        return ROWS_READ[self.contents]

    def describe(self) -> list[str]:
        """Say what was read: the rows, the label and its kind, the inputs, and what is left out."""
        # Files that differ only in what is left out share their `data`.
        rows = read_rows(type(self), self.source) if self.path else self.data
        kind = f"{self.classes} classes: {list_names(rows.classes)}" if self.classes else "a number"
        label = self.label or ("label" if self.path else "target")
        inputs, without_room = self.describe_inputs(rows)
        lines = [f"read {self.rows} rows; the label {label!r} is {kind}", f"inputs: {inputs}"]
        if left_out := [*rows.left_out, *without_room]:
            lines.append(f"left out: {'; '.join(left_out)}")
        return lines

    @abstractmethod
    def describe_inputs(self, rows: Rows) -> tuple[str, list[str]]:
        """Return the inputs' names, and notes on any that this task has no room for."""

    def options(self) -> dict[str, Any]:
        typed = {k: v for k, v in super().options().items() if k in _SHOWN}
        return ({"name": self.dataset} if self.dataset else {"contents": self.contents[:8]}) | typed

    @property
    def training_rows(self) -> int:
        return 0

    @property
    def is_sorted_by_hash(self) -> bool:
        """Whether the rows are sorted by hash. Training takes the first if so, or else a sample."""
        return False

    def folds(self, points: int) -> int:
        return min(_MOST_FOLDS, (self.rows - self.training_rows) // points)

    def why_too_few(self, points: int, split: Split) -> str | None:
        if split == Split.TRAIN and self.training_rows < points:
            return (
                f"has {self.training_rows} rows for training, and a prompt takes {points}; raise "
                "task.train_share, or lower train.points"
            )
        if split != Split.TRAIN and self.folds(points) < 2:
            return (
                f"has {self.rows - self.training_rows} rows for tests, and an interval takes two "
                f"prompts of {points} that share none; lower eval.points or task.train_share"
            )
        return None

    def choose_rows(self, count: int, points: int, streams: Streams) -> NDArray[np.int64]:
        """Return the prompts' row numbers, `(count, points)`.

        Test prompt `i` is from fold `i` modulo the number of folds.
        """
        if why := self.why_too_few(points, streams.split):
            raise UserError(f"task={self.name}: {why}")
        shuffle = not self.is_sorted_by_hash
        training, test = _split_rows(self.rows, self.training_rows, streams.seed, shuffle)
        folds = (
            [training] if streams.split == Split.TRAIN else np.array_split(test, self.folds(points))
        )
        rng, numbers = streams.open(Part.INPUTS), streams.step * BLOCK + np.arange(count)
        return np.array([rng.choice(folds[i % len(folds)], points, replace=False) for i in numbers])

    def mean_square(self, live_dims: int) -> float:
        return 1.0

    @property
    def classifies(self) -> bool:
        return self.classes > 0

    @property
    def prediction_shape(self) -> tuple[int, ...]:
        """The shape of one prediction: a chance for each class if there are more than two."""
        return (self.classes,) if self.classes > 2 else ()

    @property
    def class_labels(self) -> Array | None:
        if self.prediction_shape:
            return np.arange(self.classes, dtype=np.float64)
        return super().class_labels

    def likeliest(self, predictions: Array) -> Array:
        if self.prediction_shape:
            return np.asarray(predictions.argmax(axis=-1), dtype=np.float64)
        return super().likeliest(predictions)

    def squared_errors(self, predictions: Array, labels: Array) -> Array:
        """Return the squared errors, or for chances the Brier score over that of equal chances."""
        if not self.prediction_shape:
            return super().squared_errors(predictions, labels)
        misses = predictions - np.eye(self.classes)[labels.astype(int)]
        return np.asarray((misses**2).sum(axis=-1) / (1 - 1 / self.classes))

    def further_measures(self, predictions: Array, targets: Array) -> dict[str, Array]:
        """Return the accuracy and the log loss, for classes. Classes that tie share the credit."""
        if not self.prediction_shape:
            return _TWO_CLASSES.further_measures(predictions, targets) if self.classifies else {}
        chance = np.take_along_axis(predictions, targets.astype(int)[..., None], axis=-1)
        best = predictions.max(axis=-1, keepdims=True)
        ties = (predictions == best).sum(axis=-1).clip(min=1)
        return {
            "accuracy": (chance == best)[..., 0] / ties,
            "log_loss": -np.log(chance[..., 0].clip(LEAST_PROBABILITY, 1)),
        }

    def training_loss(self, outputs: Any, targets: Any) -> Any:
        loss = _TWO_CLASSES.training_loss if self.classifies else super().training_loss
        return loss(outputs, targets)

    def predicted_label(self, outputs: Any) -> Any:
        return _TWO_CLASSES.predicted_label(outputs) if self.classifies else outputs


def is_from_a_file(section: Any) -> bool:
    """Return whether a config's task section is a table or a text."""
    paths = ("icl_noise.data.Table", "icl_noise.data.Text")
    return isinstance(section, dict) and section.get("_target_") in paths
