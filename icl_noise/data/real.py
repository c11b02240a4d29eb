"""Tasks whose prompts are rows of a file: a table of numbers, or labelled texts.

A spec holds a hash of the rows, and never the path or the rows. Those stay in the process that read
them, so a stored spec opens anywhere, and draws prompts wherever its file has been read.
"""

import hashlib
import logging
from abc import abstractmethod
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from icl_noise.data import files
from icl_noise.data.curricula import Stage
from icl_noise.data.function_classes import LEAST_PROBABILITY, Classification
from icl_noise.data.inputs import Inputs
from icl_noise.data.prompts import BLOCK
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.data.tasks import Task
from icl_noise.errors import UserError
from icl_noise.values import Count, Share, Value, Whole

log = logging.getLogger(__name__)

BUNDLED = ("breast_cancer", "diabetes", "digits", "iris", "wine")
MOST_CLASSES = 20
_MOST_COLUMNS, _MOST_FOLDS = 1_000, 32
_SHOWN = ("label", "text", "train_share")
_TWO_CLASSES = Classification(dim=1)

Word = Annotated[str, Field(coerce_numbers_to_str=True)]
Column = Annotated[Word, AfterValidator(files.plain)]
Columns = Annotated[
    tuple[Column, ...] | None, BeforeValidator(lambda v: [v] if isinstance(v, str) else v)
]


class Rows(NamedTuple):
    inputs: NDArray[Any]
    """`(rows, columns)`: standardised numbers, or one column of texts."""
    labels: Array
    classes: tuple[str, ...]
    """As the file writes them, in the order of their labels. Empty for numbers."""
    contents: str


_READ: dict[str, Rows] = {}
"""By `contents`."""


class Source(Value):
    """What to read. Jobs that ask for the same share one reading."""

    path: Word | None = None
    name: Word | None = None
    label: Column | None = None
    text: Column = "text"
    columns: Columns = None
    decimal: Literal["point", "comma"] = "point"


@lru_cache(maxsize=32)
def _rows_of(kind: type["FromFile"], source: Source, version_of_the_file: object) -> Rows:
    try:
        if source.path is not None:
            rows = kind.parsed(files.read(Path(source.path).expanduser()), source)
        else:
            rows = kind.parsed(_bundled(str(source.name)), source)
    except ValueError as error:
        raise ValueError(f"{source.path or source.name} {error}") from error
    return _READ.setdefault(rows.contents, rows)


def _bundled(name: str) -> pd.DataFrame:
    from sklearn import datasets

    unscaled = {"scaled": False} if name == "diabetes" else {}
    found = getattr(datasets, f"load_{name}")(as_frame=True, **unscaled)
    frame = found.frame
    if "target_names" in found:  # or a class's number would pass for a size
        frame["target"] = [f"class {found.target_names[i]}" for i in found.target]
    return files.as_text(
        pa.table(frame.rename(columns=lambda key: key.removesuffix(" (cm)").replace(" ", "_")))
    )


def _hash(*parts: Any) -> str:
    found = hashlib.sha256()
    for part in parts:
        found.update(hashlib.sha256(part).digest())
    return found.hexdigest()[:16]


@lru_cache(maxsize=8)
def _dealt(rows: int, for_training: int, seed: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows for training, which no seed changes, and the others in the order of `seed`."""
    order = Streams(0, Split.POOL, 0).open(Part.ROWS).permutation(rows)
    rng = Streams(seed, Split.TEST, 0).open(Part.ROWS)
    return order[:for_training], rng.permutation(order[for_training:])


class FromFile(Task):
    """A prompt is distinct rows.

    A test's rows are dealt into folds, and each prompt keeps to one. Folds share no row, so an
    interval over them stays as wide as the file is small, however many prompts there are.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    path: Word | None = Field(None, exclude=True)
    dataset: Word | None = Field(None, alias="name")
    """A bundled table, or what results call a file."""
    label: Column | None = None
    contents: str
    rows: Count
    classes: Whole
    """These three are found in the file."""

    @staticmethod
    @abstractmethod
    def parsed(frame: pd.DataFrame, source: Source) -> Rows:
        """Raises `ValueError` with what is wrong with the file."""

    @classmethod
    def sizes(cls, rows: Rows, dim: Any) -> dict[str, Any]:
        return {"dim": 1}

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "_target_" in given:
            return given
        given = {"name" if key == "dataset" else key: value for key, value in given.items()}
        path, name = given.get("path"), given.get("name")
        if path is None and "contents" in given:  # a stored spec
            return given
        if path is None and not (cls is Table and name in BUNDLED):
            others = f", or task.name as one of {', '.join(BUNDLED)}" * (cls is Table)
            raise ValueError(f"needs task.path=FILE{others}")
        path = given["path"] = None if path is None else str(path)
        source = Source(**{k: given[k] for k in given.keys() & Source.model_fields})
        file = Path(path or "").expanduser().absolute()
        version = path and file.exists() and (file, file.stat().st_mtime_ns, file.stat().st_size)
        rows = _rows_of(cls, source, version)
        found = {"contents": rows.contents, "rows": len(rows.labels), "classes": len(rows.classes)}
        return given | found | cls.sizes(rows, given.get("dim"))

    @property
    def data(self) -> Rows:
        if self.contents not in _READ and isinstance(self, Table) and self.dataset in BUNDLED:
            _rows_of(Table, Source(name=self.dataset, label=self.label, columns=self.columns), None)
        if self.contents not in _READ:
            raise UserError(
                f"a store has neither the rows of this {self.name} nor their path: add task.path, "
                f"or in Python first make icl_noise.data.{type(self).__name__}(path=...) as it was"
            )
        return _READ[self.contents]

    def options(self) -> dict[str, Any]:
        typed = {k: v for k, v in super().options().items() if k in _SHOWN}
        return ({"name": self.dataset} if self.dataset else {"contents": self.contents[:8]}) | typed

    @property
    def classifies(self) -> bool:
        return self.classes > 0

    @property
    def training_rows(self) -> int:
        return 0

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

    def _chosen(self, count: int, points: int, streams: Streams) -> NDArray[np.int64]:
        """`(count, points)`: row numbers. Test prompt `i` is from fold `i` modulo their number."""
        if why := self.why_too_few(points, streams.split):
            raise UserError(f"task={self.name}: {why}")
        training, test = _dealt(self.rows, self.training_rows, streams.seed)
        folds = (
            [training] if streams.split == Split.TRAIN else np.array_split(test, self.folds(points))
        )
        rng, numbers = streams.open(Part.INPUTS), streams.step * BLOCK + np.arange(count)
        return np.array([rng.choice(folds[i % len(folds)], points, replace=False) for i in numbers])

    def mean_square(self, live_dims: int) -> float:
        return 1.0


def _standardised(values: Array) -> Array:
    """An empty cell gets the mean."""
    centred = values - np.nanmean(values)
    centred /= np.nanmax(np.abs(centred))  # or the squares of tiny numbers would vanish
    return np.asarray(np.nan_to_num(centred / np.nanstd(centred)))


def _ends_in_a_total(values: Array) -> bool:
    return bool(np.isclose(values[-1], np.nansum(values[:-1]), atol=0))


def _labelled(frame: pd.DataFrame, is_empty: "pd.Series[bool]", what: str) -> pd.DataFrame:
    if is_empty.all():
        raise ValueError(f"has no row with {what}")
    if is_empty.any():
        log.warning("%d of %d rows lack %s, and are left out", is_empty.sum(), len(frame), what)
    return frame[~is_empty] if is_empty.any() else frame


class Table(FromFile):
    """Columns of numbers and a label, all standardised. A label of two values is -1 or 1."""

    train_share: Annotated[Share, Field(lt=1)] = 0.25
    """Of the rows, those that training may use and no test does."""
    columns: Columns = None
    decimal: Literal["point", "comma"] = Field("point", exclude=True)
    width: Count
    """The columns that are used. Inputs are padded with zeros from these to `dim`."""

    @staticmethod
    def parsed(frame: pd.DataFrame, source: Source) -> Rows:
        label = source.label or ("target" if source.path is None else "label")
        frame = _labelled(frame, files.is_missing(files.column(frame, label, "label")), "a label")
        if label in (source.columns or ()):
            raise ValueError(f"has {label!r} as its label, so leave that out of task.columns")
        kept, unused = [], []
        for name in dict.fromkeys(source.columns or frame.columns.drop(label)):
            values = files.numbers(files.column(frame, name, "columns"), source.decimal)
            if values is not None and np.fmin.reduce(values) < np.fmax.reduce(values):
                kept.append(values)
            else:
                unused.append(name)
        if not kept or (unused and source.columns):
            raise ValueError(f"needs columns of numbers that vary, unlike {files.listed(unused)}")
        if unused:
            log.warning("columns of text or of one value are left out: %s", files.listed(unused))
        values = files.numbers(frame[label], source.decimal)
        codes, kinds = pd.factorize(frame[label] if values is None else values, sort=True)
        classes = tuple(map(str, kinds)) if len(kinds) == 2 else ()
        if classes:
            values = 2.0 * codes - 1
        elif values is None or len(kinds) < 2:
            found = files.listed([*map(str, kinds[:100])])
            raise ValueError(
                f"needs a label of numbers or of two values, and {label!r} has {found}"
            )
        if (
            not classes
            and len(values) > 3
            and _ends_in_a_total(values)
            and any(map(_ends_in_a_total, kept))
        ):
            raise ValueError("ends in a row that is the sum of the others; remove that row")
        contents, inputs = _hash(b"table", values, *kept), np.empty((len(frame), len(kept)))
        for i in reversed(range(len(kept))):
            inputs[:, i] = _standardised(kept.pop())
        return Rows(inputs, values if classes else _standardised(values), classes, contents)

    @classmethod
    def sizes(cls, rows: Rows, dim: Any) -> dict[str, Any]:
        width = rows.inputs.shape[1]
        return {"width": width, "dim": min(width, _MOST_COLUMNS) if dim is None else dim}

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width > self.dim:
            raise ValueError(
                f"the table has {self.width} columns of numbers, and at most {self.dim} fit; "
                "choose them with task.columns=[A,B,...]"
            )
        return self

    @property
    def training_rows(self) -> int:
        return int(self.train_share * self.rows)

    def shares_rows(self, tested: "Table") -> bool:
        """Whether a test on `tested` may use rows that training on this table does."""
        same = self.contents == tested.contents or (self.path or self.dataset) == (
            tested.path or tested.dataset
        )
        return same and (self.rows != tested.rows or self.training_rows > tested.training_rows)

    def options(self) -> dict[str, Any]:
        return super().options() | ({"columns": "+".join(self.columns)} if self.columns else {})

    @property
    def demonstrations_needed(self) -> int:
        """Forty, or as many as leave four folds."""
        return min(40, (self.rows - self.training_rows) // 4 - 1)

    def features(self, xs: Array) -> Array:
        return xs[..., : self.width]

    def draw(
        self, count: int, stage: Stage, streams: Streams, inputs: Inputs
    ) -> tuple[Array, Array]:
        chosen = self._chosen(count, stage.points, streams)
        xs = self.data.inputs[chosen, : stage.dims]
        return np.pad(xs, ((0, 0), (0, 0), (0, self.dim - xs.shape[-1]))), self.data.labels[chosen]

    def training_loss(self, outputs: Any, targets: Any) -> Any:
        loss = _TWO_CLASSES.training_loss if self.classifies else super().training_loss
        return loss(outputs, targets)

    def predicted_label(self, outputs: Any) -> Any:
        return _TWO_CLASSES.predicted_label(outputs) if self.classifies else outputs

    def further_measures(self, predictions: Array, targets: Array) -> dict[str, Array]:
        return _TWO_CLASSES.further_measures(predictions, targets) if self.classifies else {}


class Text(FromFile):
    """Texts in 2 to 20 classes, which are numbered from 0 in the order of their names.

    An input is its row's number, and a prediction is a chance for each class.
    """

    label: Column = "label"
    text: Column = "text"

    @staticmethod
    def parsed(frame: pd.DataFrame, source: Source) -> Rows:
        label = source.label or "label"
        texts, labels = (
            files.column(frame, source.text, "text"),
            files.column(frame, label, "label"),
        )
        if label == source.text:
            raise ValueError(f"cannot have {label!r} as both its text and its label")
        frame = _labelled(frame, (texts == "") | (labels == ""), "a text or a label")
        # On one line, so that no text can pass for several demonstrations.
        texts, labels = (
            frame[key].str.replace(r"\s+", " ", regex=True).str.normalize("NFC")
            for key in (source.text, label)
        )
        codes, kinds = pd.factorize(labels, sort=True)
        if not 2 <= len(kinds) <= MOST_CLASSES:
            raise ValueError(
                f"should have 2 to {MOST_CLASSES} classes, and {label!r} has {len(kinds)}: "
                + files.listed(kinds)
            )
        bare = kinds.str.normalize("NFKC").str.lower().str.rstrip(".")
        if len(alike := kinds[bare.duplicated(keep=False)]):
            raise ValueError(f"has one class that is spelt in several ways: {files.listed(alike)}")
        inputs, values = texts.to_numpy(object), codes.astype(np.float64)
        contents = _hash(b"text", values, *map(str.encode, kinds), *map(str.encode, inputs))
        return Rows(inputs[:, None], values, tuple(kinds), contents)

    @property
    def demonstrations_needed(self) -> int:
        return min(max(16, 2 * self.classes), self.rows // 4 - 1)

    @property
    def unknowns(self) -> int:
        return self.classes

    @property
    def class_labels(self) -> Array:
        return np.arange(self.classes, dtype=np.float64)

    @property
    def prediction_shape(self) -> tuple[int, ...]:
        return (self.classes,)

    def features(self, xs: Array) -> NDArray[Any]:
        """The texts themselves, shaped like `xs`."""
        return np.asarray(self.data.inputs[xs[..., 0].astype(int)])

    def draw(
        self, count: int, stage: Stage, streams: Streams, inputs: Inputs
    ) -> tuple[Array, Array]:
        chosen = self._chosen(count, stage.points, streams)
        return chosen[..., None].astype(np.float64), self.data.labels[chosen]

    def likeliest(self, predictions: Array) -> Array:
        return np.asarray(predictions.argmax(axis=-1), dtype=np.float64)

    def squared_errors(self, predictions: Array, labels: Array) -> Array:
        """The Brier score, over that of equal chances."""
        misses = predictions - np.eye(self.classes)[labels.astype(int)]
        return np.asarray((misses**2).sum(axis=-1) / (1 - 1 / self.classes))

    def further_measures(self, predictions: Array, targets: Array) -> dict[str, Array]:
        """Classes that tie share the credit."""
        chance = np.take_along_axis(predictions, targets.astype(int)[..., None], axis=-1)
        best = predictions.max(axis=-1, keepdims=True)
        ties = (predictions == best).sum(axis=-1).clip(min=1)
        return {
            "accuracy": (chance == best)[..., 0] / ties,
            "log_loss": -np.log(chance[..., 0].clip(LEAST_PROBABILITY, 1)),
        }


def is_from_a_file(section: Any) -> bool:
    """For a task as a config has it."""
    paths = (Table.import_path(), Text.import_path())
    return isinstance(section, dict) and section.get("_target_") in paths
