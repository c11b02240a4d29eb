"""The families of functions that prompts are drawn from."""

import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from icl_noise.data.streams import Array
from icl_noise.values import Component, Count


class Task(Component):
    """A distribution over functions of `x ~ N(0, I_dim)`.

    By default `f(x) = w . features(x)` with `w ~ N(0, I)`. A task with another prior overrides
    `labels`, and figures then no longer call ridge its floor.
    """

    dim: Annotated[Count, Field(le=1_000)]
    power_of_variance: ClassVar[int | None] = None
    """For a built-in task: `E[f(x)^2]` goes as this power of the inputs' mean variance."""

    @property
    def demonstrations_needed(self) -> int:
        """How many show the function well. By default a prompt has these, and a query."""
        return 2 * self.unknowns

    @property
    def classifies(self) -> bool:
        """Whether the labels are the classes -1 and 1."""
        return False

    @property
    def std_of_weights(self) -> float:
        return 1.0

    @property
    def gaussian_weights(self) -> bool:
        return type(self).labels is Task.labels

    @property
    def unknowns(self) -> int:
        """The number of features: as many clean demonstrations determine a function."""
        return int(self.features(np.ones((1, 1, self.dim))).shape[-1])

    def features(self, xs: Array) -> Array:
        """What the baselines regress on: `(..., dim)` to `(..., features)`."""
        return xs

    def labels(self, xs: Array, rng: np.random.Generator) -> Array:
        """Draw one function a prompt and apply it: `(prompts, points, dim)` to labels."""
        features = self.features(xs)
        weights = rng.standard_normal((len(xs), features.shape[-1], 1))
        return (features @ weights)[..., 0]

    @abstractmethod
    def mean_square(self, live_dims: int) -> float:
        """The exact `E[f(x)^2]` when only the first `live_dims` inputs are not zero."""

    def covariance(self, xs: Array) -> Array | None:
        """`E[f(x) f(x')]` for each pair of a prompt's points, if it is known."""
        if not self.gaussian_weights:
            return None
        features = self.features(xs)
        return features @ features.mT

    def training_loss(self, outputs: Any, targets: Any) -> Any:
        """For each entry of two torch tensors: a network's outputs, and the labels."""
        return (outputs - targets).square()

    def predicted_label(self, outputs: Any) -> Any:
        """From a torch tensor of a network's outputs to the labels that it expects."""
        return outputs

    def further_measures(self, predictions: Array, targets: Array) -> dict[str, Array]:
        """By name, what results hold beside the squared error. Each is shaped like `targets`."""
        return {}


class Linear(Task):
    """`f(x) = w . x`."""

    power_of_variance: ClassVar[int | None] = 1

    def mean_square(self, live_dims: int) -> float:
        return float(live_dims)


class Polynomial(Task):
    """`f(x) = sum over j = 1..degree of w_j . x^j`, with powers taken entry by entry."""

    degree: Annotated[Count, Field(le=10)]

    def features(self, xs: Array) -> Array:
        return np.concatenate([xs**power for power in range(1, self.degree + 1)], axis=-1)

    def mean_square(self, live_dims: int) -> float:
        # E[x^(2j)] is the product of the odd numbers below 2j; cross terms vanish with w.
        moments = (math.prod(range(1, 2 * j, 2)) for j in range(1, self.degree + 1))
        return float(live_dims * sum(moments))
