"""The task whose prompts are labelled texts."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icl_noise.data.cells import encode_classes, to_text
from icl_noise.data.curricula import Stage
from icl_noise.data.files import get_column, read_sheet
from icl_noise.data.inputs import Inputs
from icl_noise.data.real import Column, FromFile, Rows, Source, hash_parts
from icl_noise.data.rows import drop_copies, drop_rows, labelled_rows
from icl_noise.data.streams import Array, Streams


class Text(FromFile):
    """A task that sorts texts into 2 to 20 classes, numbered from 0 in the order of their names.

    An input is its row's number, and a prediction is a chance for each class.
    """

    label: Column = "label"
    text: Column = "text"

    @classmethod
    def read(cls, source: Source) -> Rows:
        label, notes = source.label or "label", list[str]()
        cells = read_sheet(Path(str(source.path)).expanduser(), label).cells
        get_column(cells, source.text, "text")
        get_column(cells, label, "label")
        if label == source.text:
            raise ValueError(f"cannot have {label!r} as both its text and its label")
        cells = labelled_rows(cells, label, notes)
        cells = drop_rows(cells, to_text(cells[source.text]) == "", "without a text", notes)
        labels, classes = encode_classes(cells[label])
        used = pd.DataFrame({"text": to_text(cells[source.text]), "label": labels})
        used = drop_copies(used, cells, source.repeats or "drop", notes)
        texts, labels = used.text.to_numpy(object), used.label.to_numpy(copy=True)
        contents = hash_parts(b"text", labels, *map(str.encode, classes), *map(str.encode, texts))
        return Rows(texts[:, None], labels, classes, contents, left_out=tuple(notes))

    @classmethod
    def fields_from(cls, rows: Rows, given: dict[str, Any]) -> dict[str, Any]:
        return super().fields_from(rows, given) | {"dim": 1}

    def describe_inputs(self, rows: Rows) -> tuple[str, list[str]]:
        return repr(self.text), []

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
