"""Drawing prompts: inputs, their clean labels, and the labels that a predictor sees."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from icl_noise.data.curricula import Stage
from icl_noise.data.noises import Noise
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.data.tasks import Task

# Test prompts are always drawn in whole blocks of this size, so prompt i is the same prompt
# however many are asked for. Changing it changes every stored result.
BLOCK = 256


@dataclass(frozen=True)
class Prompts:
    """A batch of prompts. Point `k` is the query that follows `k` demonstrations."""

    xs: Array
    """`(prompts, points, dim)`: the inputs as demonstrations show them."""
    clean: Array
    """`(prompts, points)`: `f(x)`, which no predictor sees."""
    seen: Array
    """`(prompts, points)`: the labels after noise."""
    queries: Array | None = None
    """The true inputs, if noise has moved some. A query is never moved."""

    @property
    def moved(self) -> NDArray[np.bool_]:
        """`(prompts, points)`: where `xs` cannot serve as the query."""
        if self.queries is None:
            return np.zeros(self.clean.shape, dtype=bool)
        return np.asarray((self.xs != self.queries).any(axis=-1))

    def __getitem__(self, rows: slice) -> "Prompts":
        queries = None if self.queries is None else self.queries[rows]
        return Prompts(self.xs[rows], self.clean[rows], self.seen[rows], queries)


@dataclass(frozen=True)
class Draw:
    """Clean prompts, with what it takes to put any noise on them."""

    prompts: Prompts
    label_std: float
    streams: Streams

    def with_noise(self, noise: Noise | None, sigma: float) -> Prompts:
        if noise is None or sigma == 0:
            return self.prompts
        xs, clean, rng = self.prompts.xs, self.prompts.clean, self.streams.open(Part.NOISE)
        shown, seen = noise.corrupt_both(xs, clean, sigma, self.label_std, rng)
        if shown is xs or np.array_equal(shown, xs):
            return Prompts(xs, clean, seen)
        return Prompts(shown, clean, seen, queries=xs)


def draw(task: Task, count: int, stage: Stage, streams: Streams) -> Draw:
    xs = np.zeros((count, stage.points, task.dim))
    xs[..., : stage.dims] = streams.open(Part.INPUTS).standard_normal(
        (count, stage.points, stage.dims)
    )
    clean = task.labels(xs, streams.open(Part.FUNCTIONS))
    # Cells share these arrays, so a noise or predictor that writes to one must fail loudly.
    xs.flags.writeable = clean.flags.writeable = False
    return Draw(Prompts(xs, clean, clean), math.sqrt(task.mean_square(stage.dims)), streams)


def draw_test_blocks(task: Task, count: int, points: int, seed: int) -> Iterator[tuple[Draw, int]]:
    """Whole blocks of test prompts, each with how many of them belong to the first `count`."""
    for index, start in enumerate(range(0, count, BLOCK)):
        block = draw(task, BLOCK, Stage(task.dim, points), Streams(seed, Split.TEST, index))
        yield block, min(BLOCK, count - start)
