"""The task whose prompts are rows of a table, and which of its rows a model has trained on."""

import math
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from icl_noise.data.cells import Decimal, list_names
from icl_noise.data.columns import MOST_INPUTS
from icl_noise.data.curricula import Stage
from icl_noise.data.inputs import Inputs
from icl_noise.data.real import ROWS_READ, Columns, FromFile, Kind, Rows, Source, read_rows
from icl_noise.data.streams import Array, Streams
from icl_noise.data.table_rows import BUNDLED, read_table, read_table_as_version_1
from icl_noise.values import Count, Share, added_later

_TRAIN_SHARE, _FEW_ROWS = 0.25, 300


def _split_small_table(keys: Array, share: Any) -> float | None:
    """Return a bound with `share` of the sorted `keys` below it. The field refuses a bad share."""
    if len(keys) >= _FEW_ROWS or not (isinstance(share, float) and 0 < share < 1):
        return None
    count = round(share * len(keys))
    return float(np.pad(keys, 1, constant_values=(0, 1))[count : count + 2].mean())


class Table(FromFile):
    """A task that predicts a table's label, a standardised number or a class, from its columns.

    A row is for training if the hash of its contents is below `train_share`, so it is on the same
    side in every file that has it, in any order. A small table has its own bound, `split_at`.
    """

    train_share: Annotated[Share, Field(lt=1)] = _TRAIN_SHARE
    columns: Columns = None
    decimal: Decimal | None = Field(None, exclude=True)
    kind: Kind | None = Field(None, exclude=True)
    width: Count
    """The number of inputs that are used. They are padded with zeros up to `dim`."""
    version: Literal[1, 2] = added_later(1)
    """How the table is read. Stores of 0.2.0 have 1: a split by position, and no intercepts."""
    split_at: Share | None = added_later(None)
    """The bound that gives a small table its exact share, or chance could leave a side too few."""
    fingerprints: str = added_later("")
    """Hashes of whole columns, whatever their order. Two readings of one table share some."""

    _sources_read: ClassVar[dict[Source, None]] = {}
    """The sources that this process has read, among which the rows of version 1 are looked for."""

    @classmethod
    def check_source(cls, source: Source) -> None:
        if source.path is None and source.name not in BUNDLED:
            raise ValueError(f"needs task.path=FILE, or task.name as one of {', '.join(BUNDLED)}")

    @classmethod
    def read(cls, source: Source) -> Rows:
        cls._sources_read[source] = None
        return read_table(source)

    @classmethod
    def fields_from(cls, rows: Rows, given: dict[str, Any]) -> dict[str, Any]:
        dim, width = given.get("dim"), 0
        room = dim if isinstance(dim, int | float) else MOST_INPUTS  # the field checks `dim`
        for _, inputs, is_optional in rows.columns:
            if is_optional and width and width + inputs > room:
                break
            width += inputs
        return super().fields_from(rows, given) | {
            "width": width,
            "dim": min(width, MOST_INPUTS) if dim is None else dim,
            "version": 2,
            "split_at": _split_small_table(rows.keys, given.get("train_share", _TRAIN_SHARE)),
            "fingerprints": rows.fingerprints,
        }

    @model_validator(mode="after")
    def _fits(self) -> Self:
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
        if self.contents in ROWS_READ:
            return ROWS_READ[self.contents]
        if self.version == 1:
            for source in [self.source] if self._is_bundled else list(self._sources_read):
                with suppress(ValueError):
                    rows = read_table_as_version_1(source)
                    ROWS_READ[rows.contents] = rows
        elif self._is_bundled:
            kind = "classes" if self.classifies else "number"
            read_rows(Table, self.source.model_copy(update={"kind": kind}))
        return super().data

    def describe_inputs(self, rows: Rows) -> tuple[str, list[str]]:
        used, without_room, end = [], [], 0
        for name, width, _ in rows.columns:
            end += width
            if end <= self.width:
                used.append(repr(name) if width == 1 else f"{name!r} ({width} categories)")
            else:
                without_room.append(name)
        why = f"categories with no room among {self.dim} inputs"
        return ", ".join(used), [f"{list_names(without_room)} ({why})"] if without_room else []

    def options(self) -> dict[str, Any]:
        return super().options() | ({"columns": "+".join(self.columns)} if self.columns else {})

    @property
    def is_sorted_by_hash(self) -> bool:
        return self.version > 1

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

    def why_seen_in(self, tested: "Table") -> str | None:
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
