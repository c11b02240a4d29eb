"""Per-prompt errors of one predictor in cells that share their inputs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_noise.data import WorstCase
from icl_noise.data.prompts import Prompts, draw_test_blocks
from icl_noise.data.streams import Array
from icl_noise.evaluation.predictions import answer_cells
from icl_noise.predictors import PosteriorMean, Predictor
from icl_noise.predictors.base import PREDICTION, Answers
from icl_noise.predictors.sampled import OWN_ERROR
from icl_noise.specs import EvalSpec
from icl_noise.store.layout import Store
from icl_noise.store.records import read_attack

Ask = Callable[[Predictor, Sequence[EvalSpec], Sequence[Prompts]], Answers]


class Scores(NamedTuple):
    """All are NaN at a k that the predictor did not choose."""

    errors: NDArray[np.float32]
    """`(prompts, points, cells)`: squared, and divided by `E[f(x)^2]`."""
    further: dict[str, NDArray[np.float32]]
    """The task's own measures, in the same shape."""
    notes: dict[str, Array]
    """The predictor's notes, in the same shape."""


def blocks_of(cells: Sequence[EvalSpec], store: Store | None = None) -> Iterator[list[Prompts]]:
    """The prompts of each cell, a block at a time. `store` has the worst cases that were found."""
    if len({(c.task, c.prompts, c.points, c.seed, c.inputs) for c in cells}) != 1:
        raise ValueError("cells evaluated together must differ in their noise and target alone")
    first, done = cells[0], 0
    attacks = {c: read_attack(store, c) for c in cells if store and isinstance(c.noise, WorstCase)}
    shared = (first.task, first.prompts, first.points, first.seed)
    for block, used in draw_test_blocks(*shared, [cell.noise for cell in cells], first.inputs):
        clean = block.prompts[:used]
        yield [
            replace(clean, seen=clean.seen + attacks[cell][done : done + used])
            if cell in attacks
            else block.with_noise(cell.noise, cell.sigma)[:used]
            for cell in cells
        ]
        done += used


def score(
    predictor: Predictor,
    cells: Sequence[EvalSpec],
    blocks: Iterable[Sequence[Prompts]],
    ask: Ask = answer_cells,
) -> Scores:
    first, done = cells[0], 0
    errors = np.empty((first.prompts, first.points, len(cells)), dtype=np.float32)
    further: dict[str, NDArray[np.float32]] = defaultdict(lambda: np.empty_like(errors))
    notes: dict[str, Array] = defaultdict(lambda: np.zeros(errors.shape))
    for block in blocks:
        pairs = list(zip(cells, block, strict=True))
        answers = ask(predictor, cells, block)
        predictions, rows = answers.pop(PREDICTION), slice(done, done := done + len(block[0].xs))
        targets = np.stack([p.seen if cell.target == "noisy" else p.clean for cell, p in pairs], -1)
        errors[rows] = (predictions - targets) ** 2 / first.unit()
        for name, values in first.task.further_measures(predictions, targets).items():
            further[name][rows] = np.where(np.isnan(predictions), np.nan, values)
        for name, values in answers.items():
            notes[name][rows] = values
    if type(predictor) is PosteriorMean and OWN_ERROR not in notes:  # it is exact
        notes[OWN_ERROR] = np.broadcast_to(0.0, errors.shape)
    return Scores(errors, dict(further), dict(notes))


def prompt_errors(predictor: Predictor, cells: Sequence[EvalSpec]) -> NDArray[np.float32]:
    return score(predictor, cells, blocks_of(cells)).errors
