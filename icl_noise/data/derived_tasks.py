"""Tasks that are made from another: a finite pool of its functions, or its functions scaled."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from icl_noise.data.names import by_name, spelt
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.data.tasks import Task
from icl_noise.values import Count, Real, Seed

_MOST_AVERAGED = 4_096
_INPUTS_AVERAGED = 2**18
_LINEAR: Any = "linear"


class Derived(Task):
    """All that it does not change is as in the task `of`, which is a name or a mapping."""

    of: SerializeAsAny[Task] = _LINEAR

    @field_validator("of", mode="before")
    @classmethod
    def _with_as_many_inputs(cls, of: Any, info: ValidationInfo) -> Any:
        of = by_name(of, Task)
        return {"dim": info.data.get("dim", 1), **of} if isinstance(of, Mapping) else of

    @field_validator("of")
    @classmethod
    def _has_as_many_inputs(cls, of: Task, info: ValidationInfo) -> Task:
        if of.dim != info.data.get("dim", of.dim):
            raise ValueError(f"should have {info.data['dim']} inputs, not {of.dim}")
        return of

    def options(self) -> dict[str, Any]:
        options = super().options() | {"of": spelt(self.of)}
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

    def training_loss(self, outputs: Any, targets: Any) -> Any:
        return self.of.training_loss(outputs, targets)

    def predicted_label(self, outputs: Any) -> Any:
        return self.of.predicted_label(outputs)

    def further_measures(self, predictions: Array, targets: Array) -> dict[str, Array]:
        return self.of.further_measures(predictions, targets)


class ScaledWeights(Derived):
    """Each function times `by`."""

    name: ClassVar[str] = "scaled"
    by: Annotated[Real, Field(ge=1e-4, le=1e4)]

    @field_validator("of")
    @classmethod
    def _has_no_classes(cls, of: Task) -> Task:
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

    def covariance(self, xs: Array) -> Array | None:
        return None if (found := self.of.covariance(xs)) is None else self.by**2 * found


class Pool(Derived):
    """`size` functions, drawn once. With the same `seed`, a smaller pool is part of a larger."""

    size: Annotated[Count, Field(le=2**32)]
    seed: Seed = 0

    def member(self, index: int, xs: Array) -> Array:
        """One function of the pool, on inputs of any shape that ends in `dim`."""
        rng = Streams(self.seed, Split.POOL, index).open(Part.FUNCTIONS)
        return self.of.labels(xs.reshape(1, -1, self.dim), rng).reshape(xs.shape[:-1])

    def labels(self, xs: Array, rng: Generator) -> Array:
        chosen = (rng.random(len(xs)) * self.size).astype(int).tolist()
        return np.array([self.member(index, one) for index, one in zip(chosen, xs, strict=True)])

    def mean_square(self, live_dims: int) -> float:
        """Over the pool itself. That of a large pool is within about 1% of the prior's."""
        if self.size > _MOST_AVERAGED or self.classifies:
            return self.of.mean_square(live_dims)
        return _mean_square_of(self, live_dims)


@cache
def _mean_square_of(pool: Pool, live_dims: int) -> float:
    """On inputs whose sample covariance is exactly I, so that linear functions come out exact."""
    count = max(_INPUTS_AVERAGED // pool.size // max(1, pool.dim // 16), 2 * live_dims, 256)
    drawn = Streams(0, Split.UNITS, 0).open(Part.INPUTS).standard_normal((count, live_dims))
    xs = np.pad(np.linalg.qr(drawn)[0] * count**0.5, ((0, 0), (0, pool.dim - live_dims)))
    return float(np.mean([np.mean(pool.member(i, xs) ** 2) for i in range(pool.size)]))
