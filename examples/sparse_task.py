"""A task of your own. task/sparse.yaml chooses it, in the place of the built-in task=sparse."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from icl_noise.data import Task

Array = NDArray[np.float64]


class Sparse(Task):
    """`f(x) = w . x`, where each weight is 0 unless it is among a random `share` of them."""

    share: float = Field(default=0.3, gt=0, le=1)

    @property
    def demonstrations_needed(self) -> int:
        return 2 * self.dim

    def labels(self, xs: Array, rng: np.random.Generator) -> Array:
        shape = (len(xs), self.dim, 1)
        weights = rng.standard_normal(shape) * (rng.random(shape) < self.share)
        return (xs @ weights)[..., 0]

    def mean_square(self, live_dims: int) -> float:
        return self.share * live_dims
