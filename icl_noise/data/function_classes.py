"""The built-in priors beyond the paper's: Garg et al.'s, classes, scaled functions and a pool."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from icl_noise.data.inputs import Inputs
from icl_noise.data.names import format_component, resolve_component
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.data.tasks import Task
from icl_noise.values import Count, Real, Seed

LEAST_PROBABILITY = 1e-4
"""Log loss clips probabilities here, since one sure mistake would make its mean infinite."""
# A pool's mean square is averaged over its functions up to this size, on about this many inputs.
_MAX_AVERAGED, _INPUTS_AVERAGED = 4_096, 2**18
_LINEAR: Any = "linear"


def _count_live_dims(xs: Array) -> int:
    """Count the inputs that a curriculum has not set to zero."""
    return max(1, int(xs.any(axis=(0, 1)).sum()))


class Sparse(Task):
    """`f(x) = w . x`, with all but `nonzero` of the weights set to 0."""

    power_of_variance: ClassVar[int | None] = 1
    nonzero: Count = 3

    @field_validator("nonzero")
    @classmethod
    def _check_nonzero(cls, nonzero: int, info: ValidationInfo) -> int:
        if nonzero > info.data.get("dim", nonzero):
            raise ValueError(f"should be at most task.dim, which is {info.data['dim']}")
        return nonzero

    @property
    def unknowns(self) -> int:
        """One more than the weights that are not 0, which is enough to tell which those are."""
        return min(self.dim, self.nonzero + 1)

    @property
    def demonstrations_needed(self) -> int:
        return 2 * self.dim

    def labels(self, xs: Array, rng: Generator) -> Array:
        weights, order = rng.standard_normal((len(xs), self.dim)), rng.random((len(xs), self.dim))
        order[:, _count_live_dims(xs) :] = np.inf
        kept = order.argsort(axis=1).argsort(axis=1) < self.nonzero
        return np.asarray((xs @ (weights * kept)[..., None])[..., 0])

    def mean_square(self, live_dims: int) -> float:
        return float(min(self.nonzero, live_dims))


class Relu(Task):
    """`f(x) = sqrt(2 / hidden) a . relu(W x)`, with all weights from N(0, 1)."""

    power_of_variance: ClassVar[int | None] = 1
    hidden: Annotated[Count, Field(le=1_000)] = 100

    @property
    def demonstrations_needed(self) -> int:
        return 5 * self.dim

    def labels(self, xs: Array, rng: Generator) -> Array:
        weights = rng.standard_normal((len(xs), self.dim + 1, self.hidden))
        outputs = np.maximum(xs @ weights[:, 1:], 0) @ weights[:, :1].mT
        return np.asarray(outputs[..., 0] * (2 / self.hidden) ** 0.5)

    def mean_square(self, live_dims: int) -> float:
        return float(live_dims)

    def covariance(self, xs: Array) -> Array:
        """Return the arc-cosine kernel, whatever the number of hidden units."""
        norms = np.linalg.norm(xs, axis=-1, keepdims=True)
        sizes = norms * norms.mT
        cosines = (xs @ xs.mT / sizes.clip(min=1e-300)).clip(-1, 1)
        return np.asarray(sizes * (np.sqrt(1 - cosines**2) + np.arccos(-cosines) * cosines) / np.pi)


class Tree(Task):
    """A full binary tree. Each node tests the sign of a random input; leaves are from N(0, 1)."""

    power_of_variance: ClassVar[int | None] = 0
    depth: Annotated[Count, Field(le=12)] = 4

    @property
    def demonstrations_needed(self) -> int:
        """Garg's 100 for 16 leaves, up to the longest prompt that is allowed."""
        return min(4_095, 100 * int(2**self.depth) // 16)

    def labels(self, xs: Array, rng: Generator) -> Array:
        leaves = 2**self.depth
        values = rng.standard_normal((len(xs), leaves))
        tested = (rng.random((len(xs), leaves)) * _count_live_dims(xs)).astype(int)
        node = np.ones(xs.shape[:2], dtype=int)  # the children of node n are 2n and 2n + 1
        for _ in range(self.depth):
            column = np.take_along_axis(tested, node, axis=1)[..., None]
            node = 2 * node + (np.take_along_axis(xs, column, axis=2)[..., 0] > 0)
        return np.take_along_axis(values, node - leaves, axis=1)

    def mean_square(self, live_dims: int) -> float:
        return 1.0

    def covariance(self, xs: Array) -> Array:
        """Return the probability that two points reach the same leaf."""
        signs = np.where(xs > 0, 1.0, -1.0)
        return np.asarray(((1 + signs @ signs.mT / self.dim) / 2) ** self.depth)


class Classification(Task):
    """The sign of `w . x`. A network's output is the log odds of the class 1.

    A prediction is the expected label, `2 p - 1`, so its squared error is four Brier scores.
    """

    power_of_variance: ClassVar[int | None] = 0

    @property
    def demonstrations_needed(self) -> int:
        return 4 * self.dim

    @property
    def classifies(self) -> bool:
        return True

    def labels(self, xs: Array, rng: Generator) -> Array:
        return np.where(super().labels(xs, rng) >= 0, 1.0, -1.0)

    def mean_square(self, live_dims: int) -> float:
        return 1.0

    def training_loss(self, outputs: Any, targets: Any) -> Any:
        """Return the cross-entropy."""
        return (-outputs * targets).logaddexp(outputs.new_zeros(()))

    def predicted_label(self, outputs: Any) -> Any:
        return (outputs / 2).tanh()

    def further_measures(self, predictions: Array, targets: Array) -> dict[str, Array]:
        """Return the accuracy and the log loss. A prediction of 0 is half right."""
        agreement = predictions * targets
        return {
            "accuracy": (1 + np.sign(agreement)) / 2,
            "log_loss": -np.log(((1 + agreement) / 2).clip(LEAST_PROBABILITY, 1)),
        }


class Derived(Task):
    """A task that modifies the task `of`, which is given as a name or a mapping."""

    of: SerializeAsAny[Task] = _LINEAR

    @field_validator("of", mode="before")
    @classmethod
    def _parse_base_task(cls, of: Any, info: ValidationInfo) -> Any:
        of = resolve_component(of, Task)
        return {"dim": info.data.get("dim", 1), **of} if isinstance(of, Mapping) else of

    @field_validator("of")
    @classmethod
    def _check_base_task(cls, of: Task, info: ValidationInfo) -> Task:
        if of.has_own_inputs:
            raise ValueError(f"should be a family of functions, and {of.name} has its own inputs")
        if of.dim != info.data.get("dim", of.dim):
            raise ValueError(f"should have {info.data['dim']} inputs, not {of.dim}")
        return of

    def options(self) -> dict[str, Any]:
        options = super().options() | {"of": format_component(self.of)}
        return {key: value for key, value in options.items() if (key, value) != ("of", _LINEAR)}

    @property
    def demonstrations_needed(self) -> int:
        return self.of.demonstrations_needed

    @property
    def classifies(self) -> bool:
        return self.of.classifies

    @property
    def unknowns(self) -> int:
        return self.of.unknowns

    @property
    def std_of_weights(self) -> float:
        return self.of.std_of_weights

    def features(self, xs: Array) -> Array:
        return self.of.features(xs)

    @abstractmethod
    def labels(self, xs: Array, rng: Generator) -> Array: ...

    def training_loss(self, outputs: Any, targets: Any) -> Any:
        return self.of.training_loss(outputs, targets)

    def predicted_label(self, outputs: Any) -> Any:
        return self.of.predicted_label(outputs)

    def further_measures(self, predictions: Array, targets: Array) -> dict[str, Array]:
        return self.of.further_measures(predictions, targets)


class ScaledWeights(Derived):
    """The task `of`, with each function multiplied by `by`."""

    name: ClassVar[str] = "scaled"
    by: Annotated[Real, Field(ge=1e-4, le=1e4)]

    @field_validator("of")
    @classmethod
    def _check_regression(cls, of: Task) -> Task:
        if of.classifies:
            raise ValueError("should be a regression task: classes have no size")
        return of

    @property
    def gaussian_weights(self) -> bool:
        return self.of.gaussian_weights

    @property
    def std_of_weights(self) -> float:
        return self.by * self.of.std_of_weights

    def labels(self, xs: Array, rng: Generator) -> Array:
        return self.by * self.of.labels(xs, rng)

    def mean_square(self, live_dims: int) -> float:
        return self.by**2 * self.of.mean_square(live_dims)

    def mean_square_under(self, inputs: Inputs, live_dims: int) -> float:
        return self.by**2 * self.of.mean_square_under(inputs, live_dims)

    def covariance(self, xs: Array) -> Array | None:
        covariance = self.of.covariance(xs)
        return None if covariance is None else self.by**2 * covariance


class Pool(Derived):
    """A fixed pool of `size` functions. With one `seed`, a smaller pool is part of a larger."""

    size: Annotated[Count, Field(le=2**32)]
    seed: Seed = 0

    def apply_function(self, index: int, xs: Array) -> Array:
        """Apply one function of the pool to inputs of any shape that ends in `dim`."""
        rng = Streams(self.seed, Split.POOL, index).open(Part.FUNCTIONS)
        return self.of.labels(xs.reshape(1, -1, self.dim), rng).reshape(xs.shape[:-1])

    def labels(self, xs: Array, rng: Generator) -> Array:
        chosen = (rng.random(len(xs)) * self.size).astype(int).tolist()
        return np.array([self.apply_function(*prompt) for prompt in zip(chosen, xs, strict=True)])

    def mean_square(self, live_dims: int) -> float:
        """Average over the pool itself. A large pool uses the prior's, which is within about 1%."""
        if self.size > _MAX_AVERAGED or self.classifies:
            return self.of.mean_square(live_dims)
        return _measure_pool(self, live_dims)


@cache
def _measure_pool(pool: Pool, live_dims: int) -> float:
    """Measure on inputs whose sample covariance is I, so that linear functions are exact."""
    count = max(_INPUTS_AVERAGED // pool.size // max(1, pool.dim // 16), 2 * live_dims, 256)
    drawn = Streams(0, Split.UNITS, 0).open(Part.INPUTS).standard_normal((count, live_dims))
    xs = np.pad(np.linalg.qr(drawn)[0] * count**0.5, ((0, 0), (0, pool.dim - live_dims)))
    return float(np.mean([np.mean(pool.apply_function(i, xs) ** 2) for i in range(pool.size)]))
