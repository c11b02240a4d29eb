"""Running any predictor on prompts, so that it sees no more than it may."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from icl_noise.data import Prompts
from icl_noise.data.streams import Array, Mask
from icl_noise.errors import UserError
from icl_noise.predictors import Baseline, Predictor
from icl_noise.predictors.base import PREDICTION, Answers, FittedAtEachK, Noting, ToldTheCell
from icl_noise.predictors.sampled import Chains
from icl_noise.specs import EvalSpec


def in_cell(predictor: Predictor, cell: EvalSpec) -> Predictor:
    return predictor.for_cell(cell) if isinstance(predictor, ToldTheCell) else predictor


def is_costly(predictor: Predictor) -> bool:
    return getattr(predictor, "costly", False) is True


def chosen_ks(predictor: Predictor, cell: EvalSpec) -> list[int]:
    if isinstance(predictor, Baseline):
        return [k for k in predictor.for_cell(cell).chosen_ks(cell.points) if k in cell.ks]
    return list(cell.ks)


def inputs_for(predictor: Predictor, cell: EvalSpec, xs: Array) -> Array:
    """A copy, like all that a task or a predictor is handed: cells and ks share their prompts."""
    takes_features = isinstance(predictor, Baseline) and predictor.takes_features
    return cell.task.features(xs.copy()) if takes_features else xs.copy()


def shaped_like(predictions: Array, seen: Array) -> Array:
    # Broadcasting would turn a wrong shape into wrong numbers.
    if np.shape(predictions) != seen.shape:
        raise UserError(f"a predictor returned shape {np.shape(predictions)}, not {seen.shape}")
    return np.asarray(predictions)


def up_to(prompts: Prompts, k: int) -> tuple[Array, Array]:
    """Copies of the inputs and seen labels, as query `k` gets them."""
    end = max(k + 1, 2)
    xs = prompts.xs[:, :end].copy()
    if prompts.queries is not None:
        xs[:, k] = prompts.queries[:, k]
    return xs, prompts.seen_by(k)[:, :end].copy()


def answer(running: Predictor, xs: Array, ys: Array) -> Answers:
    if isinstance(running, Noting):
        return running.answer(xs, ys.copy())
    return {PREDICTION: shaped_like(running.predict(xs, ys.copy()), ys)}


def _answer_at(running: Predictor, cell: EvalSpec, xs: Array, ys: Array, k: int) -> Answers:
    xs = inputs_for(running, cell, xs)
    if isinstance(running, Chains):
        return running.answer_last(xs[:, : k + 1], ys[:, : k + 1])
    if isinstance(running, FittedAtEachK):
        return {PREDICTION: running.predict_last(xs[:, : k + 1], ys[:, : k + 1])}
    return {name: values[:, k] for name, values in answer(running, xs, ys).items()}


def predict_at(predictor: Predictor, cell: EvalSpec, xs: Array, ys: Array, k: int) -> Array:
    """For point `k` alone, whichever ks a baseline has chosen."""
    return _answer_at(in_cell(predictor, cell), cell, xs, ys, k)[PREDICTION]


def _rows_asked_alone(running: Predictor, cell: EvalSpec, prompts: Prompts) -> dict[int, Mask]:
    """By k, the prompts whose query a pass over the whole prompt would not answer.

    That is where the query is not the input shown in its place, or sees other labels.
    """
    if prompts.queries is None and prompts.placement is None and len(cell.ks) == cell.points:
        return {}
    moved, shares_no_work = prompts.moved, isinstance(running, FittedAtEachK) or len(cell.ks) == 1
    return {
        k: moved[:, k] | (prompts.seen_by(k) != prompts.seen)[:, :k].any(axis=1) | shares_no_work
        for k in chosen_ks(running, cell)
    }


def answer_cells(
    predictor: Predictor, cells: Sequence[EvalSpec], prompts: Sequence[Prompts]
) -> Answers:
    """Each `(prompts, points, cells)`. Cells that have the same inputs share work on them."""
    seen = np.stack([one.seen for one in prompts], axis=-1)
    answers: Answers = defaultdict(lambda: np.full(seen.shape, np.nan))
    running = [in_cell(predictor, cell) for cell in cells]
    alone = [_rows_asked_alone(*one) for one in zip(running, cells, prompts, strict=True)]
    alike: dict[tuple[Baseline, int], list[int]] = defaultdict(list)
    for i, (own, cell, one) in enumerate(zip(running, cells, prompts, strict=True)):
        if alone[i] and all(rows.all() for rows in alone[i].values()):
            continue
        if isinstance(own, Baseline) and not isinstance(own, Noting):
            alike[own, -1 if one.displaced is None else i].append(i)
            continue
        for name, values in answer(own, inputs_for(own, cell, one.xs), one.seen).items():
            answers[name][..., i] = values
    for (baseline, _), columns in alike.items():
        xs, labels = inputs_for(baseline, cells[0], prompts[columns[0]].xs), seen[..., columns]
        answers[PREDICTION][..., columns] = shaped_like(baseline.predict_many(xs, labels), labels)
    for i, (own, cell, one) in enumerate(zip(running, cells, prompts, strict=True)):
        for k, rows in alone[i].items():
            if rows.any():
                xs, ys = up_to(one, k)
                for name, values in _answer_at(own, cell, xs[rows], ys[rows], k).items():
                    answers[name][rows, k, i] = values
    return {PREDICTION: answers[PREDICTION], **answers}


def predict_cells(
    predictor: Predictor, cells: Sequence[EvalSpec], prompts: Sequence[Prompts]
) -> Array:
    return answer_cells(predictor, cells, prompts)[PREDICTION]
