"""Running any predictor on prompts, so that it sees no more than it may."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from icl_noise.data import Prompts
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.predictors import Baseline, Predictor
from icl_noise.predictors.base import FittedAtEachK
from icl_noise.specs import EvalSpec

_PROMPTS_CHECKED = 4


def in_cell(predictor: Predictor, cell: EvalSpec) -> Predictor:
    return predictor.for_cell(cell) if isinstance(predictor, Baseline) else predictor


def chosen_ks(predictor: Predictor, cell: EvalSpec) -> list[int]:
    if isinstance(predictor, Baseline):
        return list(predictor.for_cell(cell).chosen_ks(cell.points))
    return list(range(cell.points))


def _inputs(predictor: Predictor, cell: EvalSpec, xs: Array) -> Array:
    """A copy, like all that a task or a predictor is handed: cells and ks share their prompts."""
    return cell.task.features(xs.copy()) if isinstance(predictor, Baseline) else xs.copy()


def _shaped_like(predictions: Array, seen: Array) -> Array:
    # Broadcasting would turn a wrong shape into wrong numbers.
    if np.shape(predictions) != seen.shape:
        raise UserError(f"a predictor returned shape {np.shape(predictions)}, not {seen.shape}")
    return np.asarray(predictions)


def up_to(prompts: Prompts, k: int) -> tuple[Array, Array]:
    """Copies of the inputs and seen labels, in which point `k` has its true input."""
    end = max(k + 1, 2)
    xs = prompts.xs[:, :end].copy()
    if prompts.queries is not None:
        xs[:, k] = prompts.queries[:, k]
    return xs, prompts.seen[:, :end].copy()


def predict_at(predictor: Predictor, cell: EvalSpec, xs: Array, ys: Array, k: int) -> Array:
    """For point `k` alone, whichever ks a baseline has chosen."""
    running = in_cell(predictor, cell)
    xs = _inputs(running, cell, xs)
    if isinstance(running, FittedAtEachK):
        return running.predict_last(xs[:, : k + 1], ys[:, : k + 1])
    return _shaped_like(running.predict(xs, ys.copy()), ys)[:, k]


def predict_cells(
    predictor: Predictor, cells: Sequence[EvalSpec], prompts: Sequence[Prompts]
) -> Array:
    """`(prompts, points, cells)`. Cells whose noise leaves the inputs alone share work on them."""
    seen = np.stack([one.seen for one in prompts], axis=-1)
    predictions = np.empty(seen.shape)
    alike: dict[tuple[Baseline, int], list[int]] = defaultdict(list)
    for i, (cell, one) in enumerate(zip(cells, prompts, strict=True)):
        if isinstance(predictor, Baseline):
            alike[predictor.for_cell(cell), -1 if one.queries is None else i].append(i)
        else:
            found = predictor.predict(_inputs(predictor, cell, one.xs), one.seen.copy())
            predictions[..., i] = _shaped_like(found, one.seen)
    for (baseline, _), columns in alike.items():
        features, labels = _inputs(baseline, cells[0], prompts[columns[0]].xs), seen[..., columns]
        predictions[..., columns] = _shaped_like(baseline.predict_many(features, labels), labels)
    # A moved input is shown as a demonstration, but the query at its place is the true input.
    for i, (cell, one) in enumerate(zip(cells, prompts, strict=True)):
        moved = one.moved
        for k in chosen_ks(predictor, cell):
            if (rows := moved[:, k]).any():
                xs, ys = up_to(one, k)
                predictions[rows, k, i] = predict_at(predictor, cell, xs[rows], ys[rows], k)
    return predictions


def why_not_causal(predictor: Predictor, cell: EvalSpec, prompts: Prompts) -> str | None:
    """For a user's predictor that is seen to read the label it predicts, or a later one."""
    if type(predictor).__module__.startswith("icl_noise."):
        return None
    running, few = in_cell(predictor, cell), prompts[:_PROMPTS_CHECKED]

    def shifted_from(k: int) -> Array:
        ys = few.seen + 10 * cell.label_std * (np.arange(cell.points) >= k)
        return _shaped_like(running.predict(_inputs(running, cell, few.xs), ys), ys)

    before = shifted_from(cell.points)
    if not np.array_equal(before, shifted_from(cell.points), equal_nan=True):
        return None  # a random predictor cannot be judged in this way
    for k in (cell.points // 2, cell.points - 1):
        if (np.abs(shifted_from(k) - before)[:, : k + 1] > 1e-3 * cell.label_std).any():
            return (
                f"{type(predictor).__name__} is not causal: its predictions up to k = {k} depend "
                f"on ys[:, {k}:]. Point k may use xs[:, :k + 1] and ys[:, :k] alone"
            )
    return None
