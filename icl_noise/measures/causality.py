"""Measuring that a user's predictor reads neither the label it predicts nor anything later."""

import numpy as np

from icl_noise.data import Prompts
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.measures.errors import answer, answer_many, chosen_ks, in_cell, is_costly
from icl_noise.predictors import Baseline, Predictor
from icl_noise.predictors.base import PREDICTION, LinearBaseline
from icl_noise.predictors.defences import Defended
from icl_noise.specs import EvalSpec

# What is added to each prompt's negated labels, in their standard deviations. A class gets another.
_SHIFTS = np.array([10.0, 0.0, -10.0, 0.0])[:, None]
_PROMPTS_IF_COSTLY = 2
_ROUNDING = 1e-3
_SUSPECTS, _REPEATS, _P_VALUE = 2, 32, 1e-7


def _predictions(running: Predictor, cell: EvalSpec, xs: Array, ys: Array) -> Array:
    """`(prompts, points, ways)`, by each way in which it may be asked, over the label's size."""
    ways = [answer(running, cell, xs, ys)[PREDICTION]]
    if isinstance(running, Baseline) and (
        type(running).predict_many is not Baseline.predict_many
        and type(running).predict is not LinearBaseline.predict
    ):
        ways += [answer_many(running, cell, xs, ys[..., None])]
    found = np.dstack([way.reshape(*ys.shape, -1) for way in ways]) / cell.label_std
    return np.nan_to_num(found, nan=0, posinf=0, neginf=0)


def check_causal(predictor: Predictor, cell: EvalSpec, prompts: Prompts) -> None:
    """For each k, changes the labels from k on and the inputs after k, on a few of `prompts`.

    No prediction up to k may then move or, if the predictor is random, change its distribution.
    """
    running = in_cell(predictor, cell)
    if getattr(running, "built_in", type(running).__module__.startswith("icl_noise.")):
        return
    name = (
        f"defence={running.defence.name}"
        if isinstance(running, Defended)
        else type(predictor).__name__
    )
    few = prompts[: _PROMPTS_IF_COSTLY if is_costly(predictor) else len(_SHIFTS)]
    labels = -few.seen + _SHIFTS[: len(few.xs)] * cell.label_std
    if (classes := cell.task.class_labels) is not None:
        labels = np.roll(classes, 1)[classes.searchsorted(few.seen)]

    def changed_from(k: int) -> Array:
        xs, ys = few.xs.copy(), few.seen.copy()
        xs[:, k + 1 :], ys[:, k:] = np.roll(few.xs, 1, axis=0)[:, k + 1 :], labels[:, k:]
        return _predictions(running, cell, xs, ys)

    before, again = changed_from(cell.points), changed_from(cell.points)
    jitter = np.abs(again - before).mean(axis=0)
    moves = {
        k: (np.abs(changed_from(k) - before).mean(axis=0) / (jitter + _ROUNDING))[: k + 1].max()
        for k in chosen_ks(predictor, cell)
    }
    if max(moves.values(), default=0) < 1 / len(few.xs):
        return
    from scipy.stats import mannwhitneyu

    # Repeats tell a leak from chance, at the ks where the predictions moved most.
    plain = np.array([changed_from(cell.points) for _ in range(_REPEATS)])
    for k in sorted(moves, key=moves.__getitem__, reverse=True)[:_SUSPECTS]:
        changed = np.array([changed_from(k) for _ in range(_REPEATS)])
        differs = mannwhitneyu(plain, changed, method="asymptotic").pvalue < _P_VALUE
        if (differs & (np.abs(changed - plain).mean(axis=0) > _ROUNDING))[:, : k + 1].any():
            raise UserError(
                f"{name} is not causal at sigma {cell.sigma:g}: its "
                f"predictions up to k = {k} depend on ys[:, {k}:] or xs[:, {k + 1}:]. "
                "Point k may use xs[:, :k + 1] and ys[:, :k] alone"
            )
