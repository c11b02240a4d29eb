"""Per-prompt errors of one predictor in cells that share their inputs."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_noise.data.prompts import Prompts, draw_test_blocks
from icl_noise.data.streams import Array
from icl_noise.evaluation.predictions import predict_cells, why_not_causal
from icl_noise.predictors import PosteriorMean, Predictor
from icl_noise.specs import EvalSpec

log = logging.getLogger(__name__)


class Scores(NamedTuple):
    """Both are divided by `E[f(x)^2]`, and NaN at a k that the predictor did not choose."""

    errors: NDArray[np.float32]
    """`(prompts, points, cells)`"""
    own_errors: Array | None
    """`(points, cells)`: the posterior mean's mean squared distance from the exact one."""


def blocks_of(cells: Sequence[EvalSpec]) -> Iterator[list[Prompts]]:
    """The prompts of each cell, a block at a time."""
    inputs = {(cell.task, cell.prompts, cell.points, cell.seed) for cell in cells}
    if len(inputs) != 1:
        raise ValueError("cells evaluated together must differ in their noise and target alone")
    for block, used in draw_test_blocks(*inputs.pop(), [cell.noise for cell in cells]):
        yield [block.with_noise(cell.noise, cell.sigma)[:used] for cell in cells]


def score(
    predictor: Predictor, cells: Sequence[EvalSpec], blocks: Iterable[Sequence[Prompts]]
) -> Scores:
    task, points = cells[0].task, cells[0].points
    errors = np.empty((cells[0].prompts, points, len(cells)), dtype=np.float32)
    floor = predictor if type(predictor) is PosteriorMean else None
    variances, done, unit = np.zeros(errors.shape[1:]), 0, task.mean_square(task.dim)
    for block in blocks:
        pairs = list(zip(cells, block, strict=True))
        if not done and (why := why_not_causal(predictor, *pairs[0])):
            log.warning("  warning: %s", why)  # it may be an oracle on purpose
        if floor is None:
            predictions = predict_cells(predictor, cells, block)
        else:
            both = [floor.predict_in(cell, one.xs, one.seen) for cell, one in pairs]
            predictions, variance = np.stack(both, axis=-1)
            variances += variance.sum(axis=0)
        targets = [one.seen if cell.target == "noisy" else one.clean for cell, one in pairs]
        errors[done : done + len(predictions)] = (predictions - np.stack(targets, -1)) ** 2 / unit
        done += len(predictions)
    return Scores(errors, None if floor is None else variances / done / unit)


def prompt_errors(predictor: Predictor, cells: Sequence[EvalSpec]) -> NDArray[np.float32]:
    return score(predictor, cells, blocks_of(cells)).errors
