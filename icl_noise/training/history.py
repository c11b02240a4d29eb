"""What happened at each training step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_noise.specs import TrainSpec

_ROW = np.dtype(
    [
        ("step", "i8"),
        ("loss", "f4"),
        ("error", "f4"),
        ("dims", "i4"),
        ("points", "i4"),
        ("lr", "f8"),
    ]
)


class History:
    """`loss` is the plain mean of the task's loss; `error` is that over the live `E[f(x)^2]`."""

    def __init__(self, spec: TrainSpec) -> None:
        self._spec = spec
        self._rows = np.empty(spec.steps, dtype=_ROW)
        self.steps = 0

    def extend(self, losses: NDArray[Any]) -> None:
        spec = self._spec
        for step, loss in enumerate(losses, self.steps):
            stage = spec.stage(step)
            error = loss / spec.unit(stage.dims)
            rate = spec.recipe.lr * spec.recipe.rate_factor(step, spec.steps)
            self._rows[step] = (step + 1, loss, error, *stage, rate)
        self.steps += len(losses)

    def columns(self) -> dict[str, NDArray[Any]]:
        return {name: self._rows[name][: self.steps] for name in _ROW.names or ()}
