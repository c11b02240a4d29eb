"""Distributions of inputs. Each changes one draw from N(0, I), so that cells stay paired."""

from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field

from icl_noise.data.streams import Array
from icl_noise.values import Component, Real, Share


class Inputs(Component):
    """A distribution of inputs, as a change of a draw from N(0, I)."""

    @abstractmethod
    def shift(self, base: Array, rng: Generator) -> tuple[Array, Array]:
        """Return the inputs of the demonstrations and of the queries, each shaped like `base`.

        `base` is `(prompts, points, live dimensions)`. Return one array twice if they are alike.
        """

    @property
    def variance(self) -> float | None:
        """The mean variance of a query's entries, if it is known and no axis is special."""
        return None

    def simplified(self) -> "Inputs":
        """Return the simplest equivalent, so that equivalent settings have one id."""
        return self


class Standard(Inputs):
    """N(0, I)."""

    @property
    def variance(self) -> float:
        return 1.0

    def shift(self, base: Array, rng: Generator) -> tuple[Array, Array]:
        return base, base


STANDARD: Inputs = Standard()


class ScaledInputs(Inputs):
    """N(0, by^2 I)."""

    name: ClassVar[str] = "scaled"
    by: Annotated[Real, Field(ge=1e-4, le=1e4)]

    @property
    def variance(self) -> float:
        return self.by**2

    def simplified(self) -> Inputs:
        return STANDARD if self.by == 1 else self

    def shift(self, base: Array, rng: Generator) -> tuple[Array, Array]:
        xs = self.by * base
        return xs, xs


def _scale_random_axes(base: Array, stds: Array, rng: Generator) -> tuple[Array, Array]:
    """Scale each prompt along random axes of its own, keeping the total variance of N(0, I)."""
    axes = np.linalg.qr(rng.standard_normal((len(base), len(stds), len(stds))))[0]
    xs = (base @ axes) * (stds / np.sqrt(np.mean(stds**2))) @ axes.mT
    return xs, xs


class Skewed(Standard):
    """Standard deviations that fall as `1 / i` along random axes."""

    def shift(self, base: Array, rng: Generator) -> tuple[Array, Array]:
        return _scale_random_axes(base, 1 / np.arange(1.0, base.shape[-1] + 1), rng)


class Subspace(Standard):
    """A random subspace with `share` of the dimensions."""

    share: Annotated[Share, Field(gt=0)] = 0.5

    def simplified(self) -> Inputs:
        return STANDARD if self.share == 1 else self

    def shift(self, base: Array, rng: Generator) -> tuple[Array, Array]:
        kept = np.arange(base.shape[-1]) < max(1, int(self.share * base.shape[-1]))
        return _scale_random_axes(base, kept.astype(np.float64), rng)


class Orthants(Standard):
    """A prompt's demonstrations share one random pattern of signs. Its queries are N(0, I)."""

    def shift(self, base: Array, rng: Generator) -> tuple[Array, Array]:
        signs = np.where(rng.random((len(base), 1, base.shape[-1])) < 0.5, 1.0, -1.0)
        return np.abs(base) * signs, base


def has_separate_queries(inputs: Inputs) -> bool:
    """Say whether queries are drawn apart from the demonstrations' inputs."""
    shown, asked = inputs.shift(np.ones((1, 2, 2)), np.random.default_rng(0))
    return asked is not shown
