"""A defence of your own. defence/clip.yaml chooses it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_noise.predictors import Defence

Array = NDArray[np.float64]


class Clip(Defence):
    """Shows the model no label larger than `limit` times the median size of its prompt's labels."""

    limit: float = 3.0

    def predict(self, model: Any, xs: Array, ys: Array, queries: Array) -> Array:
        largest = self.limit * np.median(np.abs(ys), axis=1, keepdims=True)
        return np.asarray(model.ask(xs, ys.clip(-largest, largest), queries))
