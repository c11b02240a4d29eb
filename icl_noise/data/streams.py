"""Random streams keyed by seed, split and step, and never by sigma, model or id."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


class Split(IntEnum):
    """What prompts are drawn for. Each purpose has streams of its own."""

    TRAIN = 0
    TEST = 1
    POOL = 2
    UNITS = 3


class Part(IntEnum):
    """What a stream draws. The values are part of each stream's seed, and must not change."""

    INPUTS = 0
    FUNCTIONS = 1
    NOISE = 2
    VARIANCES = 3
    SHIFT = 4
    NETWORK = 5
    CANDIDATES = 6
    ROWS = 7


@dataclass(frozen=True)
class Streams:
    """The randomness of one training step, or of one block of test prompts."""

    seed: int
    split: Split
    step: int

    def open(self, part: Part) -> np.random.Generator:
        """Return a generator at the start of its stream, so opening twice gives the same draws."""
        key = np.random.SeedSequence(self.seed, spawn_key=(self.split, part, self.step))
        return np.random.Generator(np.random.PCG64(key))
