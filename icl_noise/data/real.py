"""The tasks whose prompts are distinct rows of a file: tables and labelled texts.

A spec holds a hash of the rows, and never the path or the rows. Those stay in the process that read
them, so a stored spec opens anywhere, and draws prompts wherever its file has been read.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, model_validator

from icl_noise.data import reading
from icl_noise.data.cells import DecimalMark, list_names
from icl_noise.data.cleaning import MOST_INPUTS, Repeats
from icl_noise.data.curricula import Stage
from icl_noise.data.files import save_frame
from icl_noise.data.function_classes import LEAST_PROBABILITY, Classification
from icl_noise.data.inputs import Inputs
from icl_noise.data.prompts import BLOCK
from icl_noise.data.reading import BUNDLED, Column, Columns, LabelKind, Rows, Source, Word
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.data.tasks import Task
from icl_noise.errors import UserError
from icl_noise.values import Count, Share, Whole, added_later

_MOST_FOLDS = 32
_TRAIN_SHARE, _FEW_ROWS = 0.25, 300
_TWO_CLASSES = Classification(dim=1)

_readings: dict[tuple[Callable[[Source], Rows], Source, object], Rows] = {}
"""All that this process has read, by the function, the source and the file's state at that time."""


def _read_once(read: Callable[[Source], Rows], source: Source) -> Rows:
    """Read `source`, unless this process has read it and the file has not changed since."""
    file = Path(source.path or "").expanduser().absolute()
    is_there = source.path is not None and file.exists()
    state = (file, file.stat().st_mtime_ns, file.stat().st_size) if is_there else None
    if (read, source, state) not in _readings:
        try:
            _readings[read, source, state] = read(source)
        except ValueError as error:
            raise ValueError(f"{source.path or source.name} {error}") from error
    return _readings[read, source, state]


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
    def derive_fields(cls, rows: Rows, given: dict[str, Any]) -> dict[str, Any]:
        """Return the fields that follow from the rows and from the `given` options."""
        return {"contents": rows.contents, "rows": len(rows.labels), "classes": len(rows.classes)}

    @model_validator(mode="before")
    @classmethod
    def _read_file(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "_target_" in given:
            return given
        given = {"name" if key == "dataset" else key: value for key, value in given.items()}
        if (path := given.get("path")) is not None:
            given["path"] = save_frame(path) if isinstance(path, pd.DataFrame) else str(path)
        elif "contents" in given:  # a stored spec
            return given
        source = Source(**{key: given[key] for key in given.keys() & Source.model_fields})
        return given | cls.derive_fields(cls.read(source), given)

    @property
    def source(self) -> Source:
        options = {key: value for key, value in self if key in Source.model_fields}
        return Source(name=self.dataset, **options)

    @property
    def data(self) -> Rows:
        """The rows whose hash is `contents`."""
        for rows in reversed(_readings.values()):
            if rows.contents == self.contents:
                return rows
        raise UserError(
            f"a store has neither the rows of this {self.name} nor their path: add task.path, "
            f"or in Python first make icl_noise.data.{type(self).__name__}(path=...) as it was"
        )

    def _read_own_rows(self) -> Rows:
        """Return `data` with this source's names and notes, since two may have the same rows."""
        with suppress(ValueError):  # a stored spec has no path
            if (rows := self.read(self.source)).contents == self.contents:
                return rows
        return self.data

    def describe(self) -> list[str]:
        """Say what was read: the rows, the label and its kind, the inputs, and what is left out."""
        rows = self._read_own_rows()
        inputs, without_room, end = [], [], 0
        for name, width in rows.widths.items():
            end += width
            if end <= self.dim:
                inputs.append(repr(name) if width == 1 else f"{name!r} ({width} categories)")
            else:
                without_room.append(name)
        left_out = list(rows.left_out)
        if without_room:
            why = f"categories with no room among {self.dim} inputs"
            left_out.append(f"{list_names(without_room)} ({why})")
        kind = f"{self.classes} classes: {list_names(rows.classes)}" if self.classes else "a number"
        lines = [
            f"read {self.rows} rows; the label {self.source.label_column!r} is {kind}",
            f"inputs: {', '.join(inputs)}",
        ]
        return [*lines, f"left out: {'; '.join(left_out)}"] if left_out else lines

    def options(self) -> dict[str, Any]:
        shown = ("label", "text", "train_share")
        typed = {key: value for key, value in super().options().items() if key in shown}
        return ({"name": self.dataset} if self.dataset else {"contents": self.contents[:8]}) | typed

    @property
    def training_rows(self) -> int:
        return 0

    def _order_rows(self) -> NDArray[np.int64]:
        """Return all row numbers, in an order that no seed changes. Training takes the first."""
        return Streams(0, Split.POOL, 0).open(Part.ROWS).permutation(self.rows)

    def folds(self, points: int) -> int:
        return min(_MOST_FOLDS, (self.rows - self.training_rows) // points)

    def check_split(self, points: int, split: Split) -> str | None:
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
        """Return row numbers, `(count, points)`. Test prompt `i` is from the fold `i % folds`."""
        if why := self.check_split(points, streams.split):
            raise UserError(f"task={self.name}: {why}")
        training, test = np.split(self._order_rows(), [self.training_rows])
        if streams.split == Split.TRAIN:
            folds = [training]
        else:
            shuffled = Streams(streams.seed, Split.TEST, 0).open(Part.ROWS).permutation(test)
            folds = np.array_split(shuffled, self.folds(points))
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


class Table(FromFile):
    """A task that predicts a table's label, a standardised number or a class, from its columns.

    A row is for training if the hash of its contents is below `train_share`, so it is on the same
    side in every file that has it, in any order. A small table has its own bound, `split_at`.
    """

    train_share: Annotated[Share, Field(lt=1)] = _TRAIN_SHARE
    columns: Columns = None
    decimal: DecimalMark | None = Field(None, exclude=True)
    kind: LabelKind | None = Field(None, exclude=True)
    width: Count
    """The number of inputs that are used. They are padded with zeros up to `dim`."""
    version: Literal[1, 2] = added_later(1)
    """How the table is read. Stores of 0.2.0 have 1: a split by position, and no intercepts."""
    split_at: Share | None = added_later(None)
    """A small table's bound on the hashes, which gives training exactly its share of rows."""
    fingerprints: str = added_later("")
    """Hashes of whole columns, whatever their order. Two readings of one table share some."""

    @classmethod
    def read(cls, source: Source) -> Rows:
        if source.path is None and source.name not in BUNDLED:
            raise ValueError(f"needs task.path=FILE, or task.name as one of {', '.join(BUNDLED)}")
        return _read_once(reading.read_table, source)

    @classmethod
    def derive_fields(cls, rows: Rows, given: dict[str, Any]) -> dict[str, Any]:
        dim = given.get("dim")
        room = dim if isinstance(dim, int | float) else MOST_INPUTS  # the field checks `dim`
        ends = np.cumsum(list(rows.widths.values()))
        width = int(ends[ends <= room].max(initial=rows.least_width))
        return super().derive_fields(rows, given) | {
            "width": width,
            "dim": min(width, MOST_INPUTS) if dim is None else dim,
            "version": 2,
            "split_at": _split_small_table(rows.keys, given.get("train_share", _TRAIN_SHARE)),
            "fingerprints": rows.fingerprints,
        }

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if self.width > self.dim:
            raise ValueError(
                f"the table's columns make {self.width} inputs, and at most {self.dim} fit; "
                "choose them with task.columns=[A,B,...]"
            )
        return self

    @property
    def _is_bundled(self) -> bool:
        return self.path is None and self.dataset in BUNDLED

    @property
    def data(self) -> Rows:
        """The rows whose hash is `contents`. A stored spec's are read here if they can be."""
        with suppress(UserError):
            return super().data
        if self.version == 1:
            tables_read = [source for read, source, _ in _readings if read is reading.read_table]
            for source in [self.source] if self._is_bundled else tables_read:
                with suppress(ValueError):
                    _read_once(reading.read_table_as_version_1, source)
        elif self._is_bundled:
            kind = "classes" if self.classifies else "number"
            self.read(self.source.model_copy(update={"kind": kind}))
        return super().data

    def options(self) -> dict[str, Any]:
        return super().options() | ({"columns": "+".join(self.columns)} if self.columns else {})

    def _order_rows(self) -> NDArray[np.int64]:
        return super()._order_rows() if self.version == 1 else np.arange(self.rows)

    @property
    def needs_intercept(self) -> bool:
        return self.version > 1

    @property
    def training_rows(self) -> int:
        if self.version == 1:
            return int(self.train_share * self.rows)
        return int(self.data.keys.searchsorted(self._bound))

    @property
    def _bound(self) -> float:
        return self.train_share if self.split_at is None else self.split_at

    def explain_overlap(self, tested: "Table") -> str | None:
        """Say why a test on `tested` may use rows that training on this table does, if it may."""
        if self._is_bundled and tested._is_bundled and self.dataset != tested.dataset:
            return None
        if 1 in (self.version, tested.version):
            if self.contents == tested.contents and self.train_share <= tested.train_share:
                return None
            return "release 0.2.0 chose those by their place in the file; train the model again"
        ours, theirs = set(self.fingerprints.split()), set(tested.fingerprints.split())
        is_one_file = self.path == tested.path and (self.path or self._is_bundled)
        if ours != theirs and (ours & theirs or is_one_file):
            return "it is the same data with other columns; use the same columns, in one order"
        at_risk = int(tested.data.keys.searchsorted(self._bound))
        if at_risk <= tested.training_rows:
            return None
        if self.path or self._is_bundled:
            trained_on = self.data.keys[: self.training_rows]
            if not np.isin(tested.data.keys[tested.training_rows :], trained_on).any():
                return None
        share = at_risk / tested.rows if tested.rows < _FEW_ROWS else self._bound
        return f"give it a train_share of {math.ceil(round(100 * share, 6)) / 100:g} or more"

    @property
    def demonstrations_needed(self) -> int:
        """Return 40, or fewer if the test rows would otherwise not fill four folds."""
        return min(40, (self.rows - self.training_rows) // 4 - 1)

    def features(self, xs: Array) -> Array:
        return xs[..., : self.width]

    def draw(
        self, count: int, stage: Stage, streams: Streams, inputs: Inputs
    ) -> tuple[Array, Array]:
        chosen = self.choose_rows(count, stage.points, streams)
        xs = self.data.inputs[chosen, : min(stage.dims, self.width)]
        return np.pad(xs, ((0, 0), (0, 0), (0, self.dim - xs.shape[-1]))), self.data.labels[chosen]


def _split_small_table(keys: Array, share: Any) -> float | None:
    """Return a bound with `share` of the sorted `keys` below it. The field refuses a bad share."""
    if len(keys) >= _FEW_ROWS or not (isinstance(share, float) and 0 < share < 1):
        return None
    count = round(share * len(keys))
    return float(np.pad(keys, 1, constant_values=(0, 1))[count : count + 2].mean())


class Text(FromFile):
    """A task that sorts texts into 2 to 20 classes, numbered from 0 in the order of their names.

    An input is its row's number, and a prediction is a chance for each class.
    """

    label: Column = "label"
    text: Column = "text"

    @classmethod
    def read(cls, source: Source) -> Rows:
        if source.path is None:
            raise ValueError("needs task.path=FILE")
        return _read_once(reading.read_texts, source)

    @classmethod
    def derive_fields(cls, rows: Rows, given: dict[str, Any]) -> dict[str, Any]:
        return super().derive_fields(rows, given) | {"dim": 1}

    @property
    def demonstrations_needed(self) -> int:
        return min(max(16, 2 * self.classes), self.rows // 4 - 1)

    @property
    def unknowns(self) -> int:
        return self.classes

    @property
    def prediction_shape(self) -> tuple[int, ...]:
        return (self.classes,)

    def features(self, xs: Array) -> NDArray[Any]:
        """Return the texts whose row numbers are `xs`, in the same shape."""
        return np.asarray(self.data.inputs[xs[..., 0].astype(int)])

    def draw(
        self, count: int, stage: Stage, streams: Streams, inputs: Inputs
    ) -> tuple[Array, Array]:
        chosen = self.choose_rows(count, stage.points, streams)
        return chosen[..., None].astype(np.float64), self.data.labels[chosen]


def is_from_a_file(section: Any) -> bool:
    """Return whether a config's task section is a table or a text."""
    paths = ("icl_noise.data.Table", "icl_noise.data.Text")
    return isinstance(section, dict) and section.get("_target_") in paths
