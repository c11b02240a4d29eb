"""A noise of your own. noise/rounding.yaml chooses it."""

import numpy as np
from numpy.typing import NDArray

from icl_noise.data import Noise

Array = NDArray[np.float64]


class Rounding(Noise):
    """Labels read off a coarse scale, whose marks are `sigma * sqrt(12)` apart."""

    def corrupt(
        self, clean: Array, sigma: float, label_std: float, rng: np.random.Generator
    ) -> Array:
        step = sigma * np.sqrt(12)
        # A random offset makes the error uniform, so its mean square is the default, sigma^2.
        offset = rng.random((len(clean), 1))
        return np.asarray(step * (np.round(clean / step + offset) - offset))
