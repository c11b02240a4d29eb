"""Running a predictor on a cell's prompts, and scoring its predictions.

`draw_blocks` draws the prompts, `answer_blocks` runs the predictor so that it sees no more than it
may, and `score_answers` compares its answers with the labels.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_noise.data.prompts import Prompts, draw_test_blocks
from icl_noise.data.streams import Array, Mask
from icl_noise.errors import UserError
from icl_noise.predictors import Baseline, Predictor
from icl_noise.predictors.base import (
    PREDICTION,
    Answers,
    FittedAtEachK,
    WithDiagnostics,
    bind_to_cell,
    prepare_inputs,
)
from icl_noise.specs import EvalSpec
from icl_noise.store.layout import Store
from icl_noise.store.results import read_attack

Answered = tuple[Sequence[Prompts], Answers]
"""A block of each cell's prompts, and a predictor's answers to them."""


def draw_blocks(cells: Sequence[EvalSpec], store: Store | None = None) -> Iterator[list[Prompts]]:
    """Yield each cell's prompts, a block at a time. Worst cases are read from `store`."""
    if len({(c.task, c.prompts, c.points, c.seed, c.inputs) for c in cells}) != 1:
        raise ValueError("cells evaluated together must differ in their noise and target alone")
    first, done = cells[0], 0
    attacks = {c: read_attack(store, c) for c in cells if store and c.victim}
    shared = (first.task, first.prompts, first.points, first.seed)
    for block, used in draw_test_blocks(*shared, [cell.noise for cell in cells], first.inputs):
        clean = block.prompts[:used]
        yield [
            replace(clean, seen=clean.seen + attacks[cell][done : done + used])
            if cell in attacks
            else block.add_noise(cell.noise, cell.sigma)[:used]
            for cell in cells
        ]
        done += used


def is_costly(predictor: Predictor) -> bool:
    return getattr(predictor, "costly", False) is True


def list_scored_ks(predictor: Predictor, cell: EvalSpec) -> list[int]:
    if isinstance(predictor, Baseline):
        return [k for k in predictor.for_cell(cell).chosen_ks(cell.points) if k in cell.ks]
    return list(cell.ks)


def check_shape(predictions: Array, shape: tuple[int, ...]) -> Array:
    # Broadcasting would turn a wrong shape into wrong numbers.
    if np.shape(predictions) != shape:
        raise UserError(f"a predictor returned shape {np.shape(predictions)}, not {shape}")
    return np.asarray(predictions)


def truncate_prompts(prompts: Prompts, k: int) -> tuple[Array, Array]:
    """Return copies of the inputs and seen labels, as query `k` gets them."""
    end = max(k + 1, 2)
    xs = prompts.xs[:, :end].copy()
    if prompts.queries is not None:
        xs[:, k] = prompts.queries[:, k]
    return xs, prompts.get_seen_labels(k)[:, :end].copy()


def answer_prompts(predictor: Predictor, cell: EvalSpec, xs: Array, ys: Array) -> Answers:
    """Run one pass over whole prompts. The predictor comes from `bind_to_cell`."""
    xs, ys = prepare_inputs(predictor, cell.task, xs), ys.copy()
    if isinstance(predictor, WithDiagnostics):
        return predictor.answer(xs, ys)
    shape = ys.shape + cell.task.prediction_shape
    return {PREDICTION: check_shape(predictor.predict(xs, ys), shape)}


def answer_many(baseline: Baseline, cell: EvalSpec, xs: Array, labellings: Array) -> Array:
    """Predict for several labellings of the same inputs, which are stacked on the last axis."""
    predictions = baseline.predict_many(prepare_inputs(baseline, cell.task, xs), labellings.copy())
    *points, count = labellings.shape
    return check_shape(predictions, (*points, *cell.task.prediction_shape, count))


def _answer_at(predictor: Predictor, cell: EvalSpec, xs: Array, ys: Array, k: int) -> Answers:
    if isinstance(predictor, FittedAtEachK):
        inputs = prepare_inputs(predictor, cell.task, xs[:, : k + 1])
        return predictor.answer_last(inputs, ys[:, : k + 1])
    return {name: values[:, k] for name, values in answer_prompts(predictor, cell, xs, ys).items()}


def predict_at(predictor: Predictor, cell: EvalSpec, xs: Array, ys: Array, k: int) -> Array:
    """Predict point `k` alone, even if a baseline has not chosen that k."""
    return _answer_at(bind_to_cell(predictor, cell), cell, xs, ys, k)[PREDICTION]


def _find_separate_queries(
    predictor: Predictor, cell: EvalSpec, prompts: Prompts
) -> dict[int, Mask]:
    """Return, by k, the prompts whose query needs a pass of its own.

    Such a query is not the input that is shown in its place, or sees other labels.
    """
    if prompts.queries is None and prompts.placement is None and len(cell.ks) == cell.points:
        return {}
    moved, all_rows = prompts.moved, isinstance(predictor, FittedAtEachK) or len(cell.ks) == 1
    return {
        k: moved[:, k] | (prompts.get_seen_labels(k) != prompts.seen)[:, :k].any(axis=1) | all_rows
        for k in list_scored_ks(predictor, cell)
    }


def answer_cells(
    predictor: Predictor, cells: Sequence[EvalSpec], prompts: Sequence[Prompts]
) -> Answers:
    """Return arrays `(prompts, points, ..., cells)`. Cells with the same inputs share work."""
    seen = np.stack([block.seen for block in prompts], axis=-1)
    answers: Answers = defaultdict(lambda: np.full(seen.shape, np.nan))
    shape = (*seen.shape[:2], *cells[0].task.prediction_shape, len(cells))
    answers[PREDICTION] = np.full(shape, np.nan)
    predictors = [bind_to_cell(predictor, cell) for cell in cells]
    alone = list(map(_find_separate_queries, predictors, cells, prompts))
    same_inputs: dict[tuple[Baseline, int], list[int]] = defaultdict(list)
    for i, (bound, cell, block) in enumerate(zip(predictors, cells, prompts, strict=True)):
        if alone[i] and all(rows.all() for rows in alone[i].values()):
            continue
        if isinstance(bound, Baseline) and not isinstance(bound, WithDiagnostics):
            same_inputs[bound, -1 if block.displaced is None else i].append(i)
            continue
        for name, values in answer_prompts(bound, cell, block.xs, block.seen).items():
            answers[name][..., i] = values
    for (baseline, _), columns in same_inputs.items():
        xs, labellings = prompts[columns[0]].xs, seen[..., columns]
        answers[PREDICTION][..., columns] = answer_many(baseline, cells[0], xs, labellings)
    for i, (bound, cell, block) in enumerate(zip(predictors, cells, prompts, strict=True)):
        for k, rows in alone[i].items():
            if rows.any():
                xs, ys = truncate_prompts(block, k)
                for name, values in _answer_at(bound, cell, xs[rows], ys[rows], k).items():
                    answers[name][rows, k, ..., i] = values
    return dict(answers)


def answer_blocks(
    predictor: Predictor, cells: Sequence[EvalSpec], blocks: Iterable[Sequence[Prompts]]
) -> Iterator[Answered]:
    return ((block, answer_cells(predictor, cells, block)) for block in blocks)


class Scores(NamedTuple):
    """A predictor's scores on each prompt. All are NaN at a k that it did not choose."""

    errors: NDArray[np.float32]
    """`(prompts, points, cells)`: squared, and divided by `E[f(x)^2]`."""
    further: dict[str, NDArray[np.float32]]
    """The task's own measures, in the same shape."""
    diagnostics: dict[str, Array]
    """The predictor's diagnostics, in the same shape."""


def score_answers(cells: Sequence[EvalSpec], answered: Iterable[Answered]) -> Scores:
    """Compare the predictions for each block of prompts with their targets."""
    first, done = cells[0], 0
    errors = np.empty((first.prompts, first.points, len(cells)), dtype=np.float32)
    further: dict[str, NDArray[np.float32]] = defaultdict(lambda: np.empty_like(errors))
    diagnostics: dict[str, Array] = defaultdict(lambda: np.zeros(errors.shape))
    for block, answers in answered:
        pairs = zip(cells, block, strict=True)
        predictions = np.moveaxis(answers[PREDICTION], -1, 2)
        rows = slice(done, done + len(block[0].xs))
        done = rows.stop
        targets = np.stack([p.seen if cell.target == "noisy" else p.clean for cell, p in pairs], -1)
        errors[rows] = first.task.squared_errors(predictions, targets) / first.compute_unit()
        for name, values in first.task.further_measures(predictions, targets).items():
            further[name][rows] = np.where(np.isnan(errors[rows]), np.nan, values)
        for name, values in answers.items():
            if name != PREDICTION:
                diagnostics[name][rows] = values
    return Scores(errors, dict(further), dict(diagnostics))


def compute_errors(predictor: Predictor, cells: Sequence[EvalSpec]) -> NDArray[np.float32]:
    return score_answers(cells, answer_blocks(predictor, cells, draw_blocks(cells))).errors
