"""Finding where a mean error is infinite, or has no interval that can be trusted.

This is worked out from a stored record as it is read, so it holds for results of any release.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_noise.specs.settings import ESTIMATOR_CLASS

EXACT = 1e-8
"""An error below this is that of an exact solution, and its digits are a solver's rounding."""

_DATA, _BASELINES = "icl_noise.data.", "icl_noise.predictors."
_LINEAR_IN_FEATURES = ("Linear", "Polynomial", "Sparse")
_UNPENALISED = ("LeastSquares", "Huber", "LeastAbsoluteDeviations", "AdaptiveRidge")
_PERHAPS_UNPENALISED = ("Sklearn", "RidgeCV")
_MEAN_OVER_MEDIAN = 10
"""The ratio of mean to median error that marks a spike. The square of a Gaussian has 2.2."""
_MOST_ERROR_OF_CHANCES = 4
LABEL_KURTOSIS, UNKNOWNS = "label_kurtosis", "unknowns"
"""Keys in the record of a result on a table. The second counts a linear fit's unknowns."""
_MOST_KURTOSIS = 8
"""Labels above this are heavy-tailed. A Gaussian has 3, a Laplace 6, a standard log-normal 114."""

Record = Mapping[str, Any]


def list_spike_ks(dim: int, degree: int = 1) -> range:
    """Return the ks at which noise gives least squares an infinite mean error.

    They are those within 1 of the number of unknowns. With one input, all k inputs are within
    `t` of 0 with chance `t^k`, and the error is then of order `t^(-2 degree)`.
    """
    return range(1, 2 * degree + 1) if dim == 1 else range(dim * degree - 1, dim * degree + 2)


def _get_base_task(record: Record) -> Record:
    task: Record = record["spec"]["task"]
    while isinstance(task.get("of"), dict):
        task = task["of"]
    return task


def _get_degree(task: Record) -> int:
    return int(task["degree"]) if task["_target_"] == f"{_DATA}Polynomial" else 1


def _find_least_df(noise: Any) -> float:
    """Return the least degrees of freedom of any Student's t in a noise, which may hold others."""
    if isinstance(noise, dict) and noise.get("_target_") == f"{_DATA}StudentT":
        return float(noise["df"])
    parts = noise.values() if isinstance(noise, dict) else noise if isinstance(noise, list) else ()
    return min(map(_find_least_df, parts), default=math.inf)


def _predict_spike(record: Record) -> range:
    """Return the spike that theory gives. What a linear fit cannot express acts as noise does."""
    cell, task = record["spec"], _get_base_task(record)
    is_linear = task["_target_"].removeprefix(_DATA) in _LINEAR_IN_FEATURES
    if not cell["sigma"] and (is_linear or min(record["by_k"]["error"]) < EXACT):
        return range(0)
    inputs = cell.get("inputs", {})
    share = inputs["share"] if inputs.get("_target_") == f"{_DATA}Subspace" else 1
    unknowns = record.get(UNKNOWNS, task.get("width", task["dim"]))
    return list_spike_ks(max(1, int(share * unknowns)), _get_degree(task))


def _measure_spike(ks: NDArray[np.int64], by_k: Record) -> range:
    """Return the ks around the mean that is furthest above its median, if few prompts carry it."""
    mean, median, low, high = (np.array(by_k[k]) for k in ("error", "median", "ci_low", "ci_high"))
    skew = mean / median.clip(min=EXACT) * ((median > EXACT) & (high - low > mean / 2))
    peak = ks[skew.argmax()]
    return range(max(1, peak - 1), peak + 2) if skew.max() > _MEAN_OVER_MEDIAN else range(0)


def _is_bounded(label: Record) -> bool:
    """Whether its outputs are bounded. A network's are, and an estimator's are not."""
    return "run_id" in label and ESTIMATOR_CLASS not in label


def _find_infinite_ks(label: Record, record: Record, ks: NDArray[np.int64]) -> list[int]:
    """Return the ks at which a fit without a penalty has an infinite mean error."""
    if _is_bounded(label):
        return []
    cell, by_k = record["spec"], record["by_k"]
    name = label.get("baseline._target_", "Sklearn").removeprefix(_BASELINES)
    if name == "Sklearn" and "accuracy" in by_k and max(by_k["error"]) <= _MOST_ERROR_OF_CHANCES:
        return []  # a confident classifier's errors are skewed too, but they are bounded
    penalty = label.get("baseline.ridge.penalty")
    is_unpenalised = name in _UNPENALISED
    is_unpenalised |= name == "Ridge" and (cell["sigma"] if penalty is None else penalty) == 0
    infinite = list(_predict_spike(record)) if is_unpenalised else []
    if name == "AdaptiveRidge":  # it has a penalty once there are residuals
        infinite = infinite[:-1]
    data = (_get_base_task(record)["_target_"], label["test_inputs._target_"])
    has_users_data = not all(target.startswith(_DATA) for target in data)
    has_users_data |= "contents" in cell["task"]
    is_unknown = "." in name or name in _PERHAPS_UNPENALISED or bool(penalty)
    if is_unknown or (is_unpenalised and has_users_data):
        infinite += _measure_spike(ks, by_k)
    return infinite


def is_heavy_cell(label: Record, record: Record) -> bool:
    """Whether the task or the noise gives every predictor heavy tails, at every k."""
    return bool(
        label["infinite_variance"]
        or _find_least_df(record["spec"]["noise"]) < 3
        or _get_degree(_get_base_task(record)) > 1
        or record.get(LABEL_KURTOSIS, 0) > _MOST_KURTOSIS
    )


def flag_ks(label: Record, record: Record, ks: NDArray[np.int64]) -> dict[str, NDArray[np.bool_]]:
    """Say at each of `ks` whether the mean error is finite, and whether rare prompts carry it.

    `label` has the result's settings. One step from a spike the mean is finite, but the errors'
    variance is not, so that an interval misses the mean.
    """
    spiking = _find_infinite_ks(label, record, ks)
    finite = ~np.isin(ks, spiking)
    if label["infinite_variance"]:
        finite[:] = _is_bounded(label) and record["spec"]["target"] == "clean"
    is_near = np.isin(ks, [k + step for k in spiking for step in (-1, 0, 1)]) & (ks > 0)
    return {"finite_mean": finite, "heavy_tails": is_near | label["heavy_cell"]}
