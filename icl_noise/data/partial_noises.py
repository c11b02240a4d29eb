"""Noises that spoil some demonstrations and leave the others exact."""

from typing import Annotated, ClassVar

import numpy as np
from numpy.random import Generator
from pydantic import Field

from icl_noise.data.noises import CountedNoise, Noise
from icl_noise.data.streams import Array
from icl_noise.values import Real


class Contamination(Noise):
    """With probability sigma, replace a label by an unrelated Gaussian one.

    Its standard deviation is `spread` times the clean label's.
    """

    max_sigma: ClassVar[float] = 1.0
    spread: Annotated[Real, Field(ge=0, le=10_000)] = 1.0

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        hit = rng.random(clean.shape) < sigma
        return np.where(hit, self.spread * label_std * rng.standard_normal(clean.shape), clean)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return sigma * (1 + self.spread**2) * label_std**2


class SignFlip(Noise):
    """With probability sigma, `-y`."""

    name: ClassVar[str] = "sign_flip"
    max_sigma: ClassVar[float] = 1.0

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return np.where(rng.random(clean.shape) < sigma, -clean, clean)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return 4 * sigma * label_std**2


class InputOutliers(CountedNoise):
    """`count` demonstrations show `x + N(0, sigma^2 I)` beside the label of the true `x`."""

    name: ClassVar[str] = "input_outliers"

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        # Dimensions that the curriculum has zeroed stay so.
        hit = self._hits(clean, rng)[..., None] & (xs != 0)
        return xs + sigma * hit * rng.standard_normal(xs.shape), clean

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        """How far a linear task's label is from that of the input shown."""
        return (sigma * label_std) ** 2 * self.count / (points - 1)
