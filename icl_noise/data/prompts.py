"""Drawing prompts: inputs, their clean labels, and the labels that a predictor sees."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from icl_noise.data.curricula import Stage
from icl_noise.data.inputs import STANDARD, Inputs
from icl_noise.data.noises import Noise
from icl_noise.data.streams import Array, Mask, Part, Split, Streams
from icl_noise.data.structured_noises import Placement, Positional
from icl_noise.data.tasks import Linear, Polynomial, Task
from icl_noise.errors import UserError

# Test prompts come in blocks of this size, so prompt i is the same prompt however many are asked
# for. Changing it changes every stored result.
BLOCK = 256


@dataclass(frozen=True)
class Prompts:
    """A batch of prompts. Point `k` is the query that follows `k` demonstrations."""

    xs: Array
    """`(prompts, points, dim)`: the inputs as demonstrations show them."""
    clean: Array
    """`(prompts, points)`: `f` of each query, which no predictor sees."""
    seen: Array
    """`(prompts, points)`: the labels after noise, as the last query sees them."""
    queries: Array | None = None
    """The queries' inputs, if some differ from the demonstrations' inputs."""
    honest: Array | None = field(default=None, kw_only=True)
    """The demonstrations' labels before noise, where their inputs are not the queries'."""
    displaced: Mask | None = field(default=None, kw_only=True)
    """Which inputs the noise has changed, if any."""
    placement: Placement | None = field(default=None, kw_only=True)
    """Set if the corrupted labels differ from query to query."""

    @property
    def moved(self) -> Mask:
        """`(prompts, points)`: where `xs` cannot serve as the query."""
        if self.queries is None:
            return np.zeros(self.clean.shape, dtype=bool)
        return np.asarray((self.xs != self.queries).any(axis=-1))

    @property
    def before_noise(self) -> Array:
        return self.clean if self.honest is None else self.honest

    def get_seen_labels(self, k: int) -> Array:
        """Return the labels `(prompts, points)`, of which query `k` sees the first `k`."""
        return self.placement.corrupt_labels(self.before_noise, k) if self.placement else self.seen

    def mark_corrupted(self, k: int) -> Mask:
        """Mark the demonstrations that noise has changed, as query `k` sees them."""
        changed: Mask = self.get_seen_labels(k) != self.before_noise
        return changed if self.displaced is None else changed | self.displaced

    @property
    def corrupted(self) -> Mask:
        """`(prompts, points)`: the demonstrations that noise has changed, for the last query."""
        return self.mark_corrupted(self.seen.shape[1] - 1)

    def get_fields(self) -> dict[str, Any]:
        """Return each field by name. Each that is set has one row per prompt."""
        return {part.name: getattr(self, part.name) for part in fields(Prompts)}

    def __getitem__(self, rows: slice) -> "Prompts":
        return Prompts(**{name: v[rows] for name, v in self.get_fields().items() if v is not None})


@dataclass(frozen=True)
class Draw:
    """Clean prompts, with everything needed to put any noise on them."""

    prompts: Prompts
    label_std: float
    streams: Streams
    undrawn: int = 0
    """How many more prompts its block has. A noise still draws for the whole block."""
    classes: Array | None = None

    def replace_labels(self, clean: Array) -> "Draw":
        clean.flags.writeable = False
        return replace(self, prompts=Prompts(self.prompts.xs, clean, clean), undrawn=0)

    def add_noise(self, noise: Noise | None, sigma: float) -> Prompts:
        before = self.prompts
        if noise is None or sigma == 0:
            return before
        noise = noise if self.classes is None else noise.among(self.classes)
        xs, labels, rng = before.xs, before.seen, self.streams.open(Part.NOISE)
        if isinstance(noise, Positional):
            placement = noise.place_noise(xs, labels, sigma, self.label_std, rng)
            seen = placement.corrupt_labels(labels, xs.shape[1] - 1)
            return replace(before, seen=seen, placement=placement)
        if self.undrawn:
            whole = np.pad(labels, ((0, self.undrawn), (0, 0)))
            return replace(before, seen=noise.corrupt(whole, sigma, self.label_std, rng)[: len(xs)])
        shown, seen = noise.corrupt_both(xs, labels, sigma, self.label_std, rng)
        if np.shape(shown) != xs.shape or np.shape(seen) != labels.shape:
            raise UserError(f"{noise.name} noise should keep the shapes of the inputs and labels")
        if shown is xs or np.array_equal(shown, xs):
            return replace(before, seen=seen)
        queries = xs if before.queries is None else before.queries
        return replace(
            before, xs=shown, seen=seen, queries=queries, displaced=(shown != xs).any(axis=-1)
        )


def draw_prompts(
    task: Task, count: int, stage: Stage, streams: Streams, inputs: Inputs = STANDARD
) -> Draw:
    """Draw `count` clean prompts of a task."""
    if task.has_own_inputs and inputs != STANDARD:
        raise UserError(f"inputs={inputs.name}: the task {task.name} has its own inputs")
    xs, labels = task.draw(count, stage, streams, inputs)
    # Cells share these arrays, so a noise or a predictor that writes to one must fail loudly.
    xs.flags.writeable = labels.flags.writeable = False
    prompts = Prompts(xs, labels, labels)
    if xs.shape[1] == 2 * stage.points:  # the queries follow the demonstrations
        (xs, queries), (honest, clean) = np.split(xs, 2, axis=1), np.split(labels, 2, axis=1)
        prompts = Prompts(xs, clean, honest, queries, honest=honest)
    label_std = math.sqrt(task.mean_square_under(inputs, stage.dims))
    return Draw(prompts, label_std, streams, classes=task.class_labels)


def count_to_draw(
    task: Task, noises: Iterable[Noise | None], count: int, inputs: Inputs = STANDARD
) -> int:
    """Return how many prompts of a block to draw: only `count`, if the rest cannot affect them."""
    separable = all(noise is None or noise.is_known_to_leave_inputs for noise in noises)
    is_plain = type(task) in (Linear, Polynomial) and inputs == STANDARD
    return min(count, BLOCK) if separable and is_plain else BLOCK


def draw_test_blocks(
    task: Task,
    count: int,
    points: int,
    seed: int,
    noises: Iterable[Noise | None] | None = None,
    inputs: Inputs = STANDARD,
) -> Iterator[tuple[Draw, int]]:
    """Yield blocks of test prompts, each with how many of them belong to the first `count`.

    If told which `noises` the prompts will get, it may leave the others undrawn.
    """
    stage = Stage(task.dim, points)
    for index, start in enumerate(range(0, count, BLOCK)):
        rows = BLOCK if noises is None else count_to_draw(task, noises, count - start, inputs)
        block = draw_prompts(task, rows, stage, Streams(seed, Split.TEST, index), inputs)
        yield replace(block, undrawn=BLOCK - rows), min(BLOCK, count - start)
