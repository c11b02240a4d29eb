"""The interface that the transformer and the baselines share."""

from abc import abstractmethod
from typing import Protocol, Self

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.values import Component


class Predictor(Protocol):
    @abstractmethod
    def predict(self, xs: Array, ys: Array) -> Array:
        """Predict point `k` of each prompt from its input and the `k` points before it.

        `xs` is `(prompts, points, dim)`; the seen labels `ys` and the result are
        `(prompts, points)`.
        """


class Baseline(Component):
    """A `Predictor` that needs no training. It gets the task's features as its inputs."""

    @abstractmethod
    def predict(self, xs: Array, ys: Array) -> Array:
        """See `Predictor.predict`."""

    def predict_many(self, xs: Array, ys: Array) -> Array:
        """`predict` for several labellings of the same inputs, stacked on a last axis."""
        return np.stack([self.predict(xs, ys[..., i]) for i in range(ys.shape[-1])], axis=-1)

    def told(self, noise_mean_square: float) -> Self:
        """This baseline once told how strong a cell's noise is. Most ignore it."""
        return self


class LinearBaseline(Baseline):
    """Linear in the labels, so the work on the inputs is done once for all labellings."""

    def predict(self, xs: Array, ys: Array) -> Array:
        return self.predict_many(xs, ys[..., None])[..., 0]

    @abstractmethod
    def predict_many(self, xs: Array, ys: Array) -> Array:
        """See `Baseline.predict_many`."""
