"""Checking that a user's predictor reads neither the label that it predicts nor any later point."""

import numpy as np

from icl_noise.data import Prompts
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.measures.errors import answer_many, answer_prompts, is_costly, list_scored_ks
from icl_noise.predictors import Baseline, Predictor
from icl_noise.predictors.base import PREDICTION, LinearBaseline, bind_to_cell
from icl_noise.predictors.defences import Defended
from icl_noise.specs import EvalSpec

# What is added to each prompt's negated labels, in their standard deviations. A class gets another.
_SHIFTS = np.array([10.0, 0.0, -10.0, 0.0])[:, None]
_PROMPTS_IF_COSTLY = 2
_ROUNDING = 1e-3
_SUSPECTS, _REPEATS, _P_VALUE = 2, 32, 1e-7


def _predict_each_way(predictor: Predictor, cell: EvalSpec, xs: Array, ys: Array) -> Array:
    """Return `(prompts, points, ways)` in units of the label: by `predict` and `predict_many`."""
    ways = [answer_prompts(predictor, cell, xs, ys)[PREDICTION]]
    if isinstance(predictor, Baseline) and (
        type(predictor).predict_many is not Baseline.predict_many
        and type(predictor).predict is not LinearBaseline.predict
    ):
        ways += [answer_many(predictor, cell, xs, ys[..., None])]
    predictions = np.dstack([way.reshape(*ys.shape, -1) for way in ways]) / cell.label_std
    return np.nan_to_num(predictions, nan=0, posinf=0, neginf=0)


def check_causal(predictor: Predictor, cell: EvalSpec, prompts: Prompts) -> None:
    """Refuse a user's predictor whose prediction at k depends on label k or on a later point.

    For each k, this changes the labels from k on and the inputs after k, on a few of `prompts`. No
    prediction up to k may then move or, if the predictor is random, change its distribution.
    """
    bound = bind_to_cell(predictor, cell)
    if getattr(bound, "built_in", type(bound).__module__.startswith("icl_noise.")):
        return
    few = prompts[: _PROMPTS_IF_COSTLY if is_costly(predictor) else len(_SHIFTS)]
    labels = -few.seen + _SHIFTS[: len(few.xs)] * cell.label_std
    if (classes := cell.task.class_labels) is not None:
        labels = np.roll(classes, 1)[classes.searchsorted(few.seen)]

    def predict_changed_from(k: int) -> Array:
        xs, ys = few.xs.copy(), few.seen.copy()
        xs[:, k + 1 :], ys[:, k:] = np.roll(few.xs, 1, axis=0)[:, k + 1 :], labels[:, k:]
        return _predict_each_way(bound, cell, xs, ys)

    before, again = predict_changed_from(cell.points), predict_changed_from(cell.points)
    jitter, moves = np.abs(again - before).mean(axis=0) + _ROUNDING, {}
    for k in list_scored_ks(predictor, cell):
        move = np.abs(predict_changed_from(k) - before).mean(axis=0) / jitter
        moves[k] = move[: k + 1].max()
    if max(moves.values(), default=0) < 1 / len(few.xs):
        return
    from scipy.stats import mannwhitneyu

    # Repeats tell a leak from chance, at the ks where the predictions moved most.
    unchanged = np.array([predict_changed_from(cell.points) for _ in range(_REPEATS)])
    for k in sorted(moves, key=moves.__getitem__, reverse=True)[:_SUSPECTS]:
        changed = np.array([predict_changed_from(k) for _ in range(_REPEATS)])
        differs = mannwhitneyu(unchanged, changed, method="asymptotic").pvalue < _P_VALUE
        if (differs & (np.abs(changed - unchanged).mean(axis=0) > _ROUNDING))[:, : k + 1].any():
            name = type(predictor).__name__
            if isinstance(bound, Defended):
                name = f"defence={bound.defence.name}"
            raise UserError(
                f"{name} is not causal at sigma {cell.sigma:g}: its "
                f"predictions up to k = {k} depend on ys[:, {k}:] or xs[:, {k + 1}:]. "
                "Point k may use xs[:, :k + 1] and ys[:, :k] alone"
            )
