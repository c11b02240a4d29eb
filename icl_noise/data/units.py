"""The mean squares that a task and a noise declare, checked against a fixed sample of prompts.

A task's is the unit of every error. A noise's is what baselines such as ridge are told.
"""

import math
from functools import cache

import numpy as np

from icl_noise.data.curricula import Stage
from icl_noise.data.function_classes import Derived
from icl_noise.data.inputs import STANDARD, Inputs, has_separate_queries
from icl_noise.data.noises import Noise
from icl_noise.data.prompts import BLOCK, draw_prompts
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.data.structured_noises import InputDependent, Mixture, Positional
from icl_noise.data.tasks import Task, sample_label_squares
from icl_noise.errors import UserError

_VALUES = 2**23
_TASK_BLOCKS, _MIN_BLOCKS, _MAX_BLOCKS = 32, 4, 64
_TOLERANCE, _STANDARD_ERRORS = 0.03, 6
# So many of the largest are clipped, for a lower bound that holds whatever the tails are.
_CLIPPED = 32
# A measurement stands in for a formula if its standard error is at most this share of it.
_MAX_RELATIVE_ERROR = 0.05


def _estimate_error(values: Array) -> float:
    return float(values.std() / len(values) ** 0.5)


def _is_close(values: Array, stated: float) -> bool:
    """Say whether `stated` could be the mean of `values`, or is near enough."""
    allowed = max(_TOLERANCE * stated, _STANDARD_ERRORS * _estimate_error(values))
    return bool(abs(values.mean() - stated) <= allowed)


def _may_be_underestimate(values: Array, stated: float) -> bool:
    """Say whether rare prompts may hold the missing mean: one already has over 1% of the sum."""
    return bool(values.mean() < stated and values.max() > 0.01 * values.sum())


@cache
def explain_wrong_unit(task: Task, points: int) -> str | None:
    """Return a message if a user's task has labels of another size than `mean_square` states."""
    if isinstance(task, Derived):
        return explain_wrong_unit(task.of, points)
    if task.built_in:
        return None
    count = min(BLOCK, 1 + _VALUES // (_TASK_BLOCKS * points * task.dim))
    try:
        stated = task.mean_square(task.dim)
        squares = sample_label_squares(task, STANDARD, _TASK_BLOCKS, count, Stage(task.dim, points))
    except Exception:
        return None  # its job meets the same fault, reports it, and lets the other jobs run
    if 0 < stated < np.inf and (
        _is_close(squares, stated) or _may_be_underestimate(squares, stated)
    ):
        return None
    return (
        f"{type(task).__name__}.mean_square({task.dim}) is {stated:.4g}, but its labels have a "
        f"mean square of {squares.mean():.4g} ± {_estimate_error(squares):.2g}, so predicting "
        "zero would not score 1"
    )


def _sample_squares(noise: Noise, sigma: float, task: Task, inputs: Inputs, points: int) -> Array:
    """Return the mean of `(seen label - f(input shown))^2` for each of some prompts."""

    def sample_block(streams: Streams) -> Array:
        clean = draw_prompts(task, BLOCK, Stage(task.dim, points), streams, inputs)
        noisy, noiseless = clean.add_noise(noise, sigma), clean.prompts.seen
        if noisy.displaced is not None and task.has_own_inputs:
            return np.full(BLOCK, np.nan)  # the label of a moved input is not known
        if noisy.displaced is not None:
            noiseless = task.labels(noisy.xs, streams.open(Part.FUNCTIONS))
        return np.asarray(np.mean((noisy.seen - noiseless)[:, :-1] ** 2, axis=1))

    blocks = min(max(_VALUES // (BLOCK * points * task.dim), _MIN_BLOCKS), _MAX_BLOCKS)
    return np.concatenate([sample_block(Streams(0, Split.UNITS, i)) for i in range(blocks)])


def _matches_sample(squares: Array, stated: float, is_declared: bool) -> bool:
    clipped = squares.clip(max=np.sort(squares)[-_CLIPPED])
    if clipped.mean() > stated and not _is_close(clipped, stated):
        return False
    # A rare noise may not have shown at all.
    return _is_close(squares, stated) or (
        is_declared and (_may_be_underestimate(squares, stated) or not clipped.any())
    )


def _check_stated(
    noise: Noise, sigma: float, task: Task, inputs: Inputs, points: int, stated: float
) -> float:
    """Return `stated`, unless a sample of prompts shows it to be wrong."""
    try:
        squares = _sample_squares(noise, sigma, task, inputs, points)
    except Exception:
        return stated  # its job meets the same fault, reports it, and lets the other jobs run
    is_declared = not type(noise).mean_square.__module__.startswith("icl_noise.")
    if not np.isfinite(squares).all() or _matches_sample(squares, stated, is_declared):
        return stated
    measured, error, name = float(squares.mean()), _estimate_error(squares), type(noise).__name__
    what = f"at sigma {sigma:g} its noise has a mean square of {measured:.4g} ± {error:.2g}"
    if is_declared and inputs == STANDARD:
        raise UserError(
            f"{name}.mean_square is {stated:.4g}, but {what}, so ridge would get a wrong penalty. "
            "Correct that method, or remove it to have the value measured"
        )
    if is_declared:  # it is not shown the inputs, so it answers for standard ones alone
        find_mean_square(noise, sigma, task, STANDARD, points)
    if error > _MAX_RELATIVE_ERROR * measured and not noise.built_in:
        raise UserError(
            f"{name}: {what}, which is too unsteady to use. Give the class a mean_square "
            "that holds here, and returns math.inf if the variance is infinite"
        )
    return measured


@cache
def find_mean_square(noise: Noise, sigma: float, task: Task, inputs: Inputs, points: int) -> float:
    """Return a noise's mean square: by a formula that is known to hold, or checked on a sample."""

    def find_for_kind(kind: Noise, level: float = sigma) -> float:
        return find_mean_square(kind, level, task, inputs, points)

    if type(noise) is Mixture:
        return noise.average(find_for_kind, sigma)
    if type(noise) is Positional:
        return find_for_kind(noise.kind) * noise.count / (points - 1)
    if noise.victim:
        return find_for_kind(noise.control(task.classifies))
    stated = noise.mean_square(sigma, math.sqrt(task.mean_square_under(inputs, task.dim)), points)
    if math.isinf(stated):  # no sample could show otherwise
        return stated
    if noise.is_known_to_leave_inputs and (inputs.built_in or not has_separate_queries(inputs)):
        return stated
    if type(noise) is InputDependent and inputs.built_in and inputs.variance:
        return stated * (1 if noise.follows == "half_space" else inputs.variance)
    return _check_stated(noise, sigma, task, inputs, points, stated)
