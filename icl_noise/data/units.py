"""`E[f(x)^2]`, which errors are divided by so that predicting zero scores 1."""

from functools import cache

import numpy as np

from icl_noise.data.function_classes import Derived, ScaledWeights
from icl_noise.data.inputs import STANDARD, Inputs
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.data.tasks import Task

_PROMPTS, _POINTS = 256, 8
_BLOCKS_ESTIMATED, _BLOCKS_CHECKED = 512, 32
_VALUES_A_BLOCK = 2**18
_TOLERANCE, _STANDARD_ERRORS = 0.03, 6
# Where one prompt has more than this share of the sum, rarer ones may hold most of the mean.
HEAVY_TAILED = 0.01


def standard_error(values: Array) -> float:
    return float(values.std() / len(values) ** 0.5)


def is_close(values: Array, said: float) -> bool:
    """Whether `said` could be the mean of `values`, or is near enough."""
    allowed = max(_TOLERANCE * said, _STANDARD_ERRORS * standard_error(values))
    return bool(abs(values.mean() - said) <= allowed)


def _sampled(task: Task, inputs: Inputs, shape: tuple[int, int, int], blocks: int) -> Array:
    """The mean squared label of each of some prompts, from a stream of their own."""

    def block(streams: Streams) -> Array:
        base = streams.open(Part.INPUTS).standard_normal(shape)
        _, asked = inputs.shift(base, streams.open(Part.SHIFT))
        xs = np.pad(asked, ((0, 0), (0, 0), (0, task.dim - shape[2])))
        return np.asarray(np.mean(task.labels(xs, streams.open(Part.FUNCTIONS)) ** 2, axis=1))

    return np.concatenate([block(Streams(0, Split.UNITS, i)) for i in range(blocks)])


@cache
def _estimated(task: Task, inputs: Inputs, live_dims: int) -> float:
    return float(_sampled(task, inputs, (_PROMPTS, _POINTS, live_dims), _BLOCKS_ESTIMATED).mean())


def mean_square(task: Task, inputs: Inputs, live_dims: int) -> float:
    """Exact where there is a closed form, and otherwise from a fixed sample of a million labels."""
    if inputs == STANDARD:
        return task.mean_square(live_dims)
    if isinstance(task, ScaledWeights):
        return task.by**2 * mean_square(task.of, inputs, live_dims)
    if task.built_in and task.power_of_variance is not None and inputs.built_in:
        return task.mean_square(live_dims) * float(inputs.variance or 1) ** task.power_of_variance
    return _estimated(task, inputs, live_dims)


@cache
def why_wrong_unit(task: Task, points: int) -> str | None:
    """For a user's task whose labels are clearly not of the size that `mean_square` says."""
    if isinstance(task, Derived):
        return why_wrong_unit(task.of, points)
    if task.built_in:
        return None
    shape = (min(_PROMPTS, 1 + _VALUES_A_BLOCK // (points * task.dim)), points, task.dim)
    try:
        said, squares = task.mean_square(task.dim), _sampled(task, STANDARD, shape, _BLOCKS_CHECKED)
    except Exception:
        return None  # its job meets the same fault, reports it, and lets the other jobs run
    found, error = squares.mean(), standard_error(squares)
    may_be_more = found < said and squares.max() > HEAVY_TAILED * squares.sum()
    if 0 < said < np.inf and (is_close(squares, said) or may_be_more):
        return None
    return (
        f"{type(task).__name__}.mean_square({task.dim}) is {said:.4g}, but its labels have a mean "
        f"square of {found:.4g} ± {error:.2g}, so predicting zero would not score 1"
    )
