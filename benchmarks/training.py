"""Time to a given error, and how near a step comes to the core's peak."""

import statistics
from collections.abc import Iterator
from itertools import count

import torch

from benchmarks.common import SEEDS, TINY, Row, clean_error, listed, seed_count, timed, train_timed
from benchmarks.plain import PlainModel
from icl_noise.models.network import Network
from icl_noise.sweep.compose import compose_job
from icl_noise.training.batches import make_batch
from icl_noise.training.devices import flushing_denormals
from icl_noise.training.step import Optimiser, Stepper

DIM, K = 2, 4
GOAL = 0.5
"""The error that the paper calls satisfactory."""
RACERS = ("recipe=precise", "recipe=fast")
_PLAIN_CHECK_EVERY, _FIRST_STEPS, _GROWTH = 100, 20, 1.25
GPU_RUN = (
    "model.layers=16",
    "train.steps=6000",
    "recipe.batch_size=256",
    "curriculum.share=0.04",
    "train.precision=bfloat16",
    "runtime.compile=true",
    "runtime.device=cuda",
)


def _plain_race(seed: int) -> tuple[int, float]:
    torch.manual_seed(seed)
    model, steps, seconds = PlainModel(DIM, K + 1, TINY, "cpu"), 0, 0.0
    while clean_error(model, DIM)[K] > GOAL:
        seconds += timed(lambda: [model.step() for _ in range(_PLAIN_CHECK_EVERY)])[1]
        steps += _PLAIN_CHECK_EVERY
    return steps, seconds


def _race(recipe: str, seed: int) -> tuple[int, float]:
    """A decaying rate needs its length in advance, so each length is a run of its own."""
    words = (recipe, "model=tiny", f"task.dim={DIM}", f"train.points={K + 1}", f"seed={seed}")
    lengths = (round(_FIRST_STEPS * _GROWTH**rung) for rung in count())
    runs = (train_timed(*words, "runtime.threads=1", f"train.steps={steps}") for steps in lengths)
    first = next(run for run in runs if clean_error(run.model, DIM)[K] <= GOAL)
    return first.steps, first.seconds


def race() -> Iterator[Row]:
    torch.set_num_threads(1)
    # Torch's first optimiser imports for seconds; no side is charged for that.
    train_timed(f"task.dim={DIM}", "train.steps=5")
    by_seed = [[_plain_race(seed), *(_race(recipe, seed) for recipe in RACERS)] for seed in SEEDS]
    plain = statistics.median(runs[0][1] for runs in by_seed)
    names = ("plain GPT-2", *(f"`{recipe}`" for recipe in RACERS))
    for name, runs in zip(names, zip(*by_seed, strict=True), strict=True):
        steps, seconds = map(list, zip(*runs, strict=True))
        yield Row(
            f"{name}, {seed_count()}",
            f"{listed(seconds, '.1f')} s ({listed(steps, 'd')} steps): "
            f"{plain / statistics.median(seconds):.0f}x",
        )


def step() -> Iterator[Row]:
    """Counts the products of the blocks, forward and backward, and half of causal attention's."""
    torch.set_num_threads(1)
    spec = compose_job().train
    model, square = Network(spec.layout()), torch.randn(1_024, 1_024)
    take_step, last = Stepper(spec, model, Optimiser(model, spec), False), spec.steps - 1
    with flushing_denormals():
        pairs = [
            (
                timed(lambda: take_step(last, make_batch(spec, last)))[1],
                timed(lambda: square @ square)[1],
            )
            for _ in range(20)
        ]
    seconds, product = map(min, zip(*pairs, strict=True))
    size, tokens = spec.model, spec.layout().tokens - 1
    a_token = size.layers * size.width * ((4 + 2 * size.expansion) * size.width + tokens)
    rate = 6 * a_token * tokens * spec.recipe.batch_size / seconds / 1e9
    peak = 2 * len(square) ** 3 / product / 1e9
    yield Row(
        "a step of the default model, with the drawing of its prompts",
        f"{seconds:.2f} s, or {rate:.0f} GFLOP/s: {rate / peak:.0%} of the {peak:.0f} GFLOP/s of a "
        "large matrix product",
    )


def gpu() -> Iterator[Row]:
    run = train_timed(*GPU_RUN)
    error = clean_error(run.model, 20)
    yield Row(
        f"on {torch.cuda.get_device_name()}: `{' '.join(GPU_RUN)}`",
        f"{error[20]:.4f} at k = 20 and {error[40]:.5f} at k = 40, in {run.seconds:.0f} s",
        "0.021 and 0.00058 within 120 s",
        error[20] <= 0.021 and error[40] <= 0.00058 and run.seconds <= 120,
    )
