"""`recipe.stretch`: training for tasks in which rare large inputs make most of the error.

Wider inputs make the large ones common, and a weight on each query stops them from drowning the
rest. Both depend on the inputs alone, which the model sees, so the best predictor stays as it is.
"""

from dataclasses import replace

import numpy as np

from icl_noise.data import ScaledInputs
from icl_noise.data.curricula import Stage
from icl_noise.data.inputs import STANDARD
from icl_noise.data.prompts import Draw, draw
from icl_noise.data.streams import Array, Streams
from icl_noise.specs import TrainSpec

_SMALL = 0.1
"""Queries below this share of the usual size get about the same weight."""


def why_invalid(spec: TrainSpec) -> str | None:
    if spec.recipe.stretch is None:
        return None
    if not spec.task.gaussian_weights:
        return f"the prior of the task {spec.task.name} is not known to be Gaussian"
    if spec.inputs != STANDARD:
        return f"it needs inputs=standard, not {spec.inputs.name}"
    if spec.noise and not spec.noise.is_known_to_leave_inputs:
        return f"{spec.noise.name} noise may depend on the inputs' size"
    return None


def training_draw(spec: TrainSpec, stage: Stage, streams: Streams) -> Draw:
    task, count, by = spec.task, spec.recipe.batch_size, spec.recipe.stretch
    if by is None:
        return draw(task, count, stage, streams, spec.inputs)
    # A noise whose size follows the labels' keeps the size that it has in a test.
    usual = spec.unit(stage.dims) ** 0.5
    return replace(draw(task, count, stage, streams, ScaledInputs(by=by)), label_std=usual)


def query_weights(spec: TrainSpec, drawn: Draw) -> Array:
    """`(prompts, points)`: with a stretch, about the inverse of `E[f(x)^2]` given each query x."""
    if spec.recipe.stretch is None:
        return np.ones(drawn.prompts.clean.shape)
    features = spec.task.features(drawn.prompts.xs) * spec.task.std_of_weights / drawn.label_std
    weights: Array = 1 / (_SMALL + (features**2).sum(axis=-1))
    return weights
