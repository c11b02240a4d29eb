"""Drawing prompts: inputs, their clean labels, and the labels that a predictor sees."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from icl_noise.data.curricula import Stage
from icl_noise.data.noises import Noise
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.data.tasks import Task

# Test prompts come in blocks of this size, so prompt i is the same prompt however many are asked
# for. Changing it changes every stored result.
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
    undrawn: int = 0
    """How many more prompts its block has. A noise still draws for the whole block."""

    def relabelled(self, clean: Array) -> "Draw":
        clean.flags.writeable = False
        return Draw(Prompts(self.prompts.xs, clean, clean), self.label_std, self.streams)

    def with_noise(self, noise: Noise | None, sigma: float) -> Prompts:
        if noise is None or sigma == 0:
            return self.prompts
        xs, clean, rng = self.prompts.xs, self.prompts.clean, self.streams.open(Part.NOISE)
        if self.undrawn:
            whole = np.pad(clean, ((0, self.undrawn), (0, 0)))
            return Prompts(xs, clean, noise.corrupt(whole, sigma, self.label_std, rng)[: len(xs)])
        shown, seen = noise.corrupt_both(xs, clean, sigma, self.label_std, rng)
        if shown is xs or np.array_equal(shown, xs):
            return Prompts(xs, clean, seen)
        return Prompts(shown, clean, seen, queries=xs)


def draw(task: Task, count: int, stage: Stage, streams: Streams) -> Draw:
    xs = np.zeros((count, stage.points, task.dim))
    xs[..., : stage.dims] = streams.open(Part.INPUTS).standard_normal(
        (count, stage.points, stage.dims)
    )
    # Cells share these arrays, so a task or a noise that writes to one must fail loudly.
    xs.flags.writeable = False
    clean = task.labels(xs, streams.open(Part.FUNCTIONS))
    clean.flags.writeable = False
    return Draw(Prompts(xs, clean, clean), math.sqrt(task.mean_square(stage.dims)), streams)


def drawn_at_once(task: Task, noises: Iterable[Noise | None], count: int) -> int:
    """How many prompts of a block are drawn: `count`, where the others cannot change those."""
    separable = all(noise is None or noise.is_known_to_leave_inputs for noise in noises)
    return min(count, BLOCK) if separable and task.built_in else BLOCK


def draw_test_blocks(
    task: Task, count: int, points: int, seed: int, noises: Iterable[Noise | None] | None = None
) -> Iterator[tuple[Draw, int]]:
    """Blocks of test prompts, each with how many of them belong to the first `count`.

    If told which `noises` the prompts will get, it may leave the others undrawn.
    """
    for index, start in enumerate(range(0, count, BLOCK)):
        rows = BLOCK if noises is None else drawn_at_once(task, noises, count - start)
        block = draw(task, rows, Stage(task.dim, points), Streams(seed, Split.TEST, index))
        yield replace(block, undrawn=BLOCK - rows), min(BLOCK, count - start)
