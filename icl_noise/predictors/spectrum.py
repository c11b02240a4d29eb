"""Demonstrations in the basis of their singular vectors, where ridge is one division."""

from typing import NamedTuple, Self

import numpy as np

from icl_noise.data.streams import Array


class Spectrum(NamedTuple):
    """With `rank = min(k, features)`. Directions that the inputs do not span are all zeros."""

    left: Array
    """`(prompts, k, rank)`, with orthonormal columns."""
    values: Array
    """`(prompts, rank)`"""
    query: Array
    """`(prompts, rank)`"""

    @classmethod
    def of(cls, xs: Array, queries: Array) -> Self:
        left, values, right = np.linalg.svd(np.asarray(xs, dtype=np.float64), full_matrices=False)
        kept = values > values[:, :1] * max(xs.shape[1:]) * np.finfo(np.float64).eps
        query = (right @ queries[..., None])[..., 0]
        return cls(left * kept[:, None], values * kept, query * kept)

    def weights_of_labels(self, penalties: Array) -> Array:
        """`(prompts, penalties, k)`: ridge's prediction is these times the labels."""
        values = self.values[:, None]
        gains = values / np.where(values > 0, values**2 + penalties[:, None], 1.0)
        return np.asarray((self.query[:, None] * gains) @ self.left.mT)

    def ridge(self, ys: Array, penalties: Array) -> Array:
        """`(prompts, penalties)`. Penalty 0 gives the least-squares solution of smallest norm."""
        return (self.weights_of_labels(penalties) @ ys[..., None])[..., 0]

    def ridge_each(self, ys: Array, penalties: Array) -> Array:
        """`(prompts,)`, with a penalty for each prompt."""
        return (self.weights_of_labels(penalties[:, None]) @ ys[..., None])[:, 0, 0]
