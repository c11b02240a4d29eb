"""Noises that spoil some demonstrations and leave the others exact."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from icl_noise.data.noises import CountedNoise, Noise
from icl_noise.data.streams import Array
from icl_noise.values import Count, Real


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


class BatchOutliers(Noise):
    """The authors' code: `count` labels in each `batch` of prompts get sigma times 1 to 10.

    Their code draws that multiplier once a batch. Drawing it once a prompt leaves each prompt's
    distribution, and so every expected error, as it is, and keeps intervals over prompts right.
    """

    name: ClassVar[str] = "batch_outliers"
    count: Count
    batch: Annotated[Count, Field(le=256)] = 64
    multiplier: Literal["prompt", "batch"] = "prompt"

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        batches, points = -(-len(clean) // self.batch), clean.shape[1]
        hit = rng.random((batches, self.batch * points)).argsort(axis=1).argsort(axis=1)
        sizes = rng.integers(1, 11, (batches, self.batch if self.multiplier == "prompt" else 1, 1))
        added = (hit < self.count).reshape(batches, self.batch, points) * sizes
        return np.asarray(clean + sigma * added.reshape(-1, points)[: len(clean)])

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return float(sigma**2 * np.mean(np.arange(1, 11) ** 2) * self.count / (self.batch * points))

    def check_length(self, points: int) -> None:
        if self.count > self.batch * points:
            raise ValueError(f"count={self.count} outliers do not fit in {self.batch} prompts")
