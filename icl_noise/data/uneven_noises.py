"""Gaussian noises whose strength differs from prompt to prompt, or from input to input."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from icl_noise.data.noises import Noise
from icl_noise.data.streams import Array
from icl_noise.values import Share


class RandomSigma(Noise):
    """Gaussian noise whose standard deviation is uniform from `low * sigma` to sigma, by prompt."""

    name: ClassVar[str] = "random_sigma"
    low: Annotated[Share, Field(lt=1)] = 0.0

    def sigmas(self, prompts: int, sigma: float, rng: Generator) -> Array:
        """`(prompts, 1)`: the first thing that is drawn from the noise's stream."""
        return sigma * (1 - (1 - self.low) * rng.random((prompts, 1)))

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + self.sigmas(len(clean), sigma, rng) * rng.standard_normal(clean.shape)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return sigma**2 * (1 + self.low + self.low**2) / 3


class InputDependent(Noise):
    """Gaussian noise of mean square `sigma^2` on standard inputs, and stronger at some than others.

    Its standard deviation follows `|x_1|`, or the input's norm, or is 0 wherever `x_1 < 0`.
    """

    name: ClassVar[str] = "input_dependent"
    follows: Literal["first_input", "norm", "half_space"] = "first_input"

    def stds(self, xs: Array, sigma: float) -> Array:
        """`(prompts, points)`"""
        if self.follows == "norm":
            live_dims = np.count_nonzero(xs, axis=-1).clip(min=1)
            return np.asarray(sigma * np.sqrt((xs**2).sum(axis=-1) / live_dims))
        first = xs[..., 0]
        return sigma * (np.abs(first) if self.follows == "first_input" else 2**0.5 * (first > 0))

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        return xs, clean + self.stds(xs, sigma) * rng.standard_normal(clean.shape)
