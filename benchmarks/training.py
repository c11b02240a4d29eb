"""Time to a given error, and how near a step comes to the core's peak."""

from collections.abc import Iterator
from itertools import count

import torch

from benchmarks.common import (
    SEEDS,
    Row,
    Trained,
    clean_error,
    listed,
    seed_count,
    timed,
    train_timed,
)
from benchmarks.plain import PlainModel
from icl_noise.models.network import Network
from icl_noise.sweep.compose import compose_job
from icl_noise.training.batches import make_batch
from icl_noise.training.devices import flush_denormals
from icl_noise.training.step import Optimiser, Stepper

GOAL = 0.1
"""The clean error to reach at k = d."""
PLAIN_SIZE = (6, 4, 128)
"""The paper's small model."""
PLAIN_BUDGET_SECONDS = 200
FIRST_STEPS = {5: 400, 20: 800}
"""By d, the shortest training that is tried."""
_PLAIN_CHECKS, _LENGTHENING = 5, 1.25


def _train_plain(dim: int) -> tuple[int, float, float]:
    """Return the steps, seconds and error when plain GPT-2 meets the goal or ends its budget."""
    torch.manual_seed(0)
    model, steps, seconds = PlainModel(dim, 2 * dim + 1, PLAIN_SIZE), 0, 0.0
    for check in range(1, _PLAIN_CHECKS + 1):
        while seconds < PLAIN_BUDGET_SECONDS * check / _PLAIN_CHECKS:
            seconds += timed(model.step)[1]
            steps += 1
        error = float(clean_error(model, dim, prompts=1_280)[dim])
        if error <= GOAL:
            break
    return steps, seconds, error


def _train_to_goal(dim: int, seed: int) -> Trained:
    """Return the shortest default training that meets the goal.

    A decaying learning rate needs the length in advance, so each length is a training of its own.
    """
    words = (f"task.dim={dim}", f"seed={seed}", "runtime.threads=1")
    lengths = (round(FIRST_STEPS[dim] * _LENGTHENING**rung) for rung in count())
    runs = (train_timed(*words, f"train.steps={steps}") for steps in lengths)
    return next(run for run in runs if clean_error(run.model, dim, prompts=1_280)[dim] <= GOAL)


def time_to_goal() -> Iterator[Row]:
    torch.set_num_threads(1)
    # Torch's first optimiser imports for seconds; no side is charged for that.
    train_timed("task.dim=2", "train.steps=5", "runtime.threads=1")
    for dim in FIRST_STEPS:
        runs = [_train_to_goal(dim, seed) for seed in SEEDS]
        yield Row(
            f"d = {dim}, the default, {seed_count()}",
            f"{listed([run.seconds for run in runs], '.0f')} s "
            f"({listed([run.steps for run in runs], 'd')} steps)",
        )
        steps, seconds, error = _train_plain(dim)
        outcome = "reached" if error <= GOAL else "not reached"
        yield Row(
            f"d = {dim}, plain GPT-2, 1 seed",
            f"{outcome} in {seconds:.0f} s ({steps} steps); its error is then {error:.2f}",
        )


def step() -> Iterator[Row]:
    """Counts the products of the blocks, forward and backward, and half of causal attention's."""
    torch.set_num_threads(1)
    spec = compose_job().train
    model, square = Network(spec.make_layout()), torch.randn(1_024, 1_024)
    take_step, last = Stepper(spec, model, Optimiser(model, spec), False), spec.steps - 1
    with flush_denormals():
        pairs = [
            (
                timed(lambda: take_step(last, make_batch(spec, last)))[1],
                timed(lambda: square @ square)[1],
            )
            for _ in range(20)
        ]
    seconds, product = map(min, zip(*pairs, strict=True))
    size, tokens = spec.model, spec.make_layout().tokens - 1
    a_token = size.layers * size.width * ((4 + 2 * size.expansion) * size.width + tokens)
    rate = 6 * a_token * tokens * spec.recipe.batch_size / seconds / 1e9
    peak = 2 * len(square) ** 3 / product / 1e9
    yield Row(
        "a step of the default model, with the drawing of its prompts",
        f"{seconds:.2f} s, or {rate:.0f} GFLOP/s: {rate / peak:.0%} of the {peak:.0f} GFLOP/s of a "
        "large matrix product",
    )
