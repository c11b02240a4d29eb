"""Each step's prompts and loss weights, as tensors on the training device."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from icl_noise.data.streams import Array, Split, Streams
from icl_noise.errors import UserError
from icl_noise.specs import TrainSpec
from icl_noise.training.targets import compute_residuals, draw_training_prompts, weight_queries

_MAX_DRAWING_THREADS = 8


class Batch(NamedTuple):
    xs: Tensor
    seen: Tensor
    labels: Tensor
    """What the model is to predict: the clean labels, or with `train.target=noisy` the seen."""
    targets: Tensor
    """What the loss compares predictions with: `labels`, or their expectations."""
    weights: Tensor
    """`(points,)`: the weight in the objective of the mean loss at each k."""
    scored: Tensor
    """`(prompts, points)`, of mean 1. 0 at an input that noise has moved, which is no query."""
    counted: Tensor
    """`(prompts, points)`: the weight of each query in the objective."""


def compute_loss_weights(spec: TrainSpec, step: int) -> Array:
    """Weight each k equally, or with `recipe.focus` by about the inverse of its expected error.

    Until k reaches the number of unknowns, a share `1 - k / unknowns` of the error cannot be
    removed, and its gradient is noise. Weighting each k leaves the best predictor as it is.
    """
    recipe, task, stage = spec.recipe, spec.task, spec.stage(step)
    weights = np.ones(stage.points)
    if recipe.focus is not None:
        unknowns = task.unknowns * stage.dims / task.dim
        irreducible = np.clip(1 - np.arange(stage.points) / unknowns, 0, None)
        weights /= irreducible + recipe.focus ** (step / spec.steps)
    weights /= weights.sum() * (spec.compute_unit(stage.dims) if recipe.normalise else 1.0)
    return weights


def make_batch(spec: TrainSpec, step: int) -> Batch:
    if step < spec.clean_steps:
        spec = spec.remove_noise()
    streams = Streams(spec.seed, Split.TRAIN, step)
    drawn = draw_training_prompts(spec, spec.stage(step), streams)
    prompts = drawn.add_noise(spec.noise, spec.sigma)
    targets = labels = prompts.seen if spec.target == "noisy" else prompts.clean
    scored = ~prompts.moved
    if not scored.any():
        raise UserError("the training noise moved every input, which leaves no query to train on")
    if spec.recipe.target != "label":
        targets = labels - compute_residuals(spec, drawn, prompts.seen)
    weights = compute_loss_weights(spec, step)
    shares = scored / scored.mean()
    counted = shares * weight_queries(spec, drawn)
    arrays = (prompts.xs, prompts.seen, labels, targets, weights, shares, counted)
    return Batch(*(torch.from_numpy(array.astype(np.float32)) for array in arrays))


def prefetch_batches(spec: TrainSpec, start: int, device: torch.device) -> Iterator[Batch]:
    """Yield batches that background threads draw, and copy them without blocking the host."""
    cuda, threads = device.type == "cuda", min(_MAX_DRAWING_THREADS, torch.get_num_threads())
    ahead = 2 * threads

    def prepare_batch(step: int) -> list[Tensor]:
        return [part.pin_memory() if cuda else part for part in make_batch(spec, step)]

    # A batch's small solves gain nothing from further threads, so each batch gets one.
    with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        first = range(start, min(start + ahead, spec.steps))
        queue = deque(pool.submit(prepare_batch, step) for step in first)
        for step in range(start, spec.steps):
            if step + ahead < spec.steps:
                queue.append(pool.submit(prepare_batch, step + ahead))
            yield Batch(*(part.to(device, non_blocking=cuda) for part in queue.popleft().result()))


def stream_batches(spec: TrainSpec, start: int, device: torch.device) -> Iterator[Batch]:
    """Yield the batches from step `start` on. They are the same on every device."""
    if device.type == "cpu":
        # Threads would only take cores from the step itself.
        return (make_batch(spec, step) for step in range(start, spec.steps))
    return prefetch_batches(spec, start, device)
