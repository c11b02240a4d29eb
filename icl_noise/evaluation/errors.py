"""Per-prompt errors of one predictor in cells that share their inputs."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from icl_noise.data.prompts import draw_test_blocks
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.predictors import Baseline, Predictor
from icl_noise.store.specs import EvalSpec


def noise_mean_square(cell: EvalSpec) -> float:
    if cell.noise is None:
        return 0.0
    label_std = math.sqrt(cell.task.mean_square(cell.task.dim))
    return cell.noise.mean_square(cell.sigma, label_std, cell.points)


def _shaped_like(predictions: Array, seen: Array) -> Array:
    # Broadcasting would turn a wrong shape into wrong numbers.
    if np.shape(predictions) != seen.shape:
        raise UserError(f"a predictor returned shape {np.shape(predictions)}, not {seen.shape}")
    return predictions


def predict_cells(predictor: Predictor, cells: Sequence[EvalSpec], xs: Array, seen: Array) -> Array:
    """Predictions for `seen`, which has the labels of each cell on its last axis."""
    predictions = np.empty(seen.shape)
    if not isinstance(predictor, Baseline):
        for i in range(len(cells)):
            predictions[..., i] = _shaped_like(predictor.predict(xs, seen[..., i]), seen[..., i])
        return predictions
    alike: dict[Baseline, list[int]] = defaultdict(list)
    for i, cell in enumerate(cells):
        alike[predictor.told(noise_mean_square(cell))].append(i)
    features = cells[0].task.features(xs)
    for baseline, columns in alike.items():
        labels = seen[..., columns]
        predictions[..., columns] = _shaped_like(baseline.predict_many(features, labels), labels)
    return predictions


def prompt_errors(predictor: Predictor, cells: Sequence[EvalSpec]) -> NDArray[np.float32]:
    """Squared errors over `E[f(x)^2]`, as `(prompts, points, cells)`."""
    inputs = {(cell.task, cell.prompts, cell.points, cell.seed) for cell in cells}
    if len(inputs) != 1:
        raise ValueError("cells evaluated together must differ in their noise and target alone")
    task, prompts, points, seed = inputs.pop()
    noisy_target = np.array([cell.target == "noisy" for cell in cells])

    errors = np.empty((prompts, points, len(cells)), dtype=np.float32)
    done = 0
    for block, used in draw_test_blocks(task, prompts, points, seed):
        seen = np.stack([block.with_noise(c.noise, c.sigma).seen[:used] for c in cells], axis=-1)
        targets = np.where(noisy_target, seen, block.prompts.clean[:used, :, None])
        predictions = predict_cells(predictor, cells, block.prompts.xs[:used], seen)
        errors[done : done + used] = (predictions - targets) ** 2 / task.mean_square(task.dim)
        done += used
    return errors
