"""Additive noises with heavier tails than the Gaussian's."""

import math
from typing import Annotated, ClassVar

from numpy.random import Generator
from pydantic import Field

from icl_noise.data.noises import Noise
from icl_noise.data.streams import Array
from icl_noise.values import Real


class Laplace(Noise):
    """`y + Laplace`, of standard deviation sigma."""

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + sigma * rng.laplace(scale=math.sqrt(0.5), size=clean.shape)


class StudentT(Noise):
    """`y + scale * t(df)`. Sigma is the standard deviation if `matched` and there is one."""

    name: ClassVar[str] = "student_t"
    # Below 1, squared errors overflow float32.
    df: Annotated[Real, Field(ge=1)] = 3.0
    matched: bool = True

    def scale(self, sigma: float) -> float:
        return sigma * math.sqrt(1 - 2 / self.df) if self.matched and self.df > 2 else sigma

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + self.scale(sigma) * rng.standard_t(self.df, clean.shape)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        if self.df <= 2:
            return math.inf
        return sigma**2 if self.matched else sigma**2 / (1 - 2 / self.df)


class Cauchy(Noise):
    """`y + Cauchy`, of scale sigma: half the labels are off by more than that."""

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + sigma * rng.standard_cauchy(clean.shape)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return math.inf
