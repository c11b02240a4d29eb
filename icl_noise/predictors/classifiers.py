"""Logistic regression, for many prompts at once. Like all classifiers it predicts `2 p - 1`."""

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.predictors.base import FittedAtEachK
from icl_noise.specs import EvalSpec
from icl_noise.values import Positive

_MOST_STEPS, _MOST_HALVINGS, _TOLERANCE = 100, 30, 1e-14


def why_not_classes(cell: EvalSpec) -> str | None:
    return None if cell.task.classifies else f"the labels of {cell.task.name} are not classes"


def logistic_weights(xs: Array, ys: Array, penalty: float) -> Array:
    """Minimises the log loss plus `penalty |w|^2 / 2`, by Newton's method with backtracking."""
    signed = xs * ys[..., None]

    def objective(weights: Array) -> Array:
        losses = np.logaddexp(0, -signed @ weights).sum(axis=1, keepdims=True)
        return np.asarray(losses + penalty / 2 * weights.mT @ weights)

    weights: Array = np.zeros((len(xs), xs.shape[2], 1))
    for _ in range(_MOST_STEPS):
        wrong = (1 - np.tanh(signed @ weights / 2)) / 2
        gradient = penalty * weights - signed.mT @ wrong
        hessian = signed.mT @ (signed * wrong * (1 - wrong)) + penalty * np.eye(xs.shape[2])
        step, before = np.linalg.solve(hessian, gradient), objective(weights)
        if (gradient.mT @ step).max() < _TOLERANCE:
            break
        for _ in range(_MOST_HALVINGS):
            if not (worse := objective(weights - step) > before + 1e-12).any():
                break
            step = np.where(worse, step / 2, step)
        weights = weights - step
    return weights[..., 0]


class Logistic(FittedAtEachK):
    """Without an intercept. `penalty` is the inverse of scikit-learn's `C`."""

    penalty: Positive = 1.0

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return why_not_classes(cell)

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        log_odds = (logistic_weights(xs, ys, self.penalty) * queries).sum(axis=1)
        return np.asarray(np.tanh(log_odds / 2))
