"""Ridge, robust and logistic regression for many prompts at once, in float64."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from icl_noise.data.streams import Array
from icl_noise.errors import UserError

# The recursion of `predict_ridge` loses about as many digits as the condition number has.
_WELL_CONDITIONED = 1e6
_GAP, _OVERSHOOT, _TO_BOUNDARY = 1e-10, 1e-8, 0.99
_MAX_STEPS, _MAX_HALVINGS, _FLAT = 200, 30, 1e-14
_JITTER = 1e-14
_MAX_NESTEROV_STEPS, _SMALL_GRADIENT = 50_000, 1e-6


class Spectrum(NamedTuple):
    """The SVD of each prompt's inputs, and its query in that basis.

    `rank` is `min(k, features)`. Directions that the inputs do not span are all zeros.
    """

    left: Array
    """`(prompts, k, rank)`, with orthonormal columns."""
    values: Array
    """`(prompts, rank)`"""
    query: Array
    """`(prompts, rank)`"""

    @classmethod
    def decompose(cls, xs: Array, queries: Array) -> Self:
        left, values, right = np.linalg.svd(np.asarray(xs, dtype=np.float64), full_matrices=False)
        kept = values > values[:, :1] * max(xs.shape[1:]) * np.finfo(np.float64).eps
        query = (right @ queries[..., None])[..., 0]
        return cls(left * kept[:, None], values * kept, query * kept)

    def predict_ridge(self, ys: Array, penalties: Array) -> Array:
        """Predict `(prompts, penalties)`. Penalty 0 gives minimum-norm least squares.

        `penalties` is one row for all prompts, or a row for each.
        """
        return (self.weight_labels(penalties) @ ys[..., None])[..., 0]

    def weight_labels(self, penalties: Array) -> Array:
        """Return `(prompts, penalties, k)`: ridge's prediction is these times the labels."""
        values = self.values[:, None]
        gains = values / np.where(values > 0, values**2 + penalties[..., None], 1.0)
        return np.asarray((self.query[:, None] * gains) @ self.left.mT)


def _solve_by_recursion(xs: Array, ys: Array, penalty: float) -> Array:
    """Compute ridge by Potter's form of recursive least squares, in O(features^2) a point.

    `root @ root.T` is the covariance of `weights`. Keeping the root avoids squaring the condition
    number. At penalty 0 the first points are interpolated, until they determine the weights.
    """
    prompts, points, features = xs.shape
    root: Array = np.tile(np.eye(features), (prompts, 1, 1))
    weights: Array = np.zeros((prompts, features, ys.shape[-1]))
    variance, predictions = penalty, np.empty(ys.shape)
    for k in range(points):
        if k == features and penalty == 0:
            root = np.asarray(np.linalg.inv(xs[:, :k]), dtype=np.float64)
            weights, variance = root @ ys[:, :k], 1.0
        x = xs[:, k, None]
        predictions[:, k] = (x @ weights)[:, 0]
        whitened = x @ root
        spread = whitened @ whitened.mT + variance
        direction = root @ whitened.mT
        weights += direction / spread * (ys[:, k] - predictions[:, k])[:, None]
        root -= direction / (spread + np.sqrt(variance * spread)) * whitened
    return predictions


def _solve_by_svd(xs: Array, ys: Array, penalty: float) -> Array:
    """Compute ridge with one SVD for each k, which is slow, and right at any rank."""
    predictions = np.zeros(ys.shape)
    for k in range(1, xs.shape[1]):
        weights = Spectrum.decompose(xs[:, :k], xs[:, k]).weight_labels(np.array([penalty]))
        predictions[:, k] = (weights @ ys[:, :k])[:, 0]
    return predictions


def predict_ridge(xs: Array, ys: Array, penalty: float) -> Array:
    """Return ridge's predictions for every k. Penalty 0 gives minimum-norm least squares.

    `xs` is `(prompts, points, features)`; `ys` and the result are `(prompts, points, labellings)`.
    """
    xs, ys = np.asarray(xs, dtype=np.float64), np.asarray(ys, dtype=np.float64)
    # The smallest scale that the recursion must resolve, against the largest that it meets.
    smallest = penalty**0.5 or np.linalg.svd(xs[:, : xs.shape[2]], compute_uv=False)[:, -1]
    quick = smallest * _WELL_CONDITIONED > np.linalg.norm(xs, axis=2).max(axis=1)
    predictions = np.empty(ys.shape)
    predictions[quick] = _solve_by_recursion(xs[quick], ys[quick], penalty)
    if not quick.all():
        predictions[~quick] = _solve_by_svd(xs[~quick], ys[~quick], penalty)
    return predictions


def find_longest_step(positive: Array, change: Array) -> Array:
    """Return for each row the share of `change`, at most 1, that keeps `positive` above 0."""
    return np.asarray(1 / (-change / positive / _TO_BOUNDARY).max(axis=1, initial=1.0))[:, None]


def _compute_overshoot(a: Array, slacks: Array) -> Array:
    """Return by how much the last slack overstates the room in the ball, which is curved."""
    return np.asarray(slacks[:, -1:] + ((a * a).sum(axis=1, keepdims=True) - a.shape[1]) / 2)


def _compute_newton_step(
    basis: Array, residuals: Array, a: Array, multipliers: Array, slacks: Array, target: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the Newton step of the four variables, towards `multipliers * slacks = target`."""
    k, rank = basis.shape[1:]
    ratios, pulls, overshoot = multipliers / slacks, target / slacks, _compute_overshoot(a, slacks)
    stiffness = multipliers[:, -1:] + ratios[:, :k] + ratios[:, k:-1]
    force = residuals - pulls[:, :k] + pulls[:, k:-1] - pulls[:, -1:] * a
    # The ball acts as one more feature, which is `a` itself.
    design = np.concatenate([basis, a[..., None]], axis=2)
    weighted = (design / stiffness[..., None]).mT
    matrix, wanted = weighted @ design, weighted @ force[..., None]
    matrix[:, -1, -1] += 1 / ratios[:, -1]
    matrix[:, range(rank), range(rank)] += ~basis.any(axis=1)
    # A category with two rows may have no one best fit, which would leave the matrix singular.
    matrix[:, range(rank), range(rank)] *= 1 + _JITTER
    wanted += np.concatenate([basis.mT @ a[..., None], overshoot[..., None]], axis=1)
    solution = np.linalg.solve(matrix, wanted)
    da = (force - (design @ solution)[..., 0]) / stiffness
    ds = np.concatenate([-da, da, -solution[:, -1] / ratios[:, -1:]], axis=1)
    return -(basis @ solution[:, :-1])[..., 0], da, pulls - multipliers - ratios * ds, ds


def fit_huber(basis: Array, ys: Array, epsilon: float) -> Array:
    """Return Huber's fitted labels. `basis`, `(prompts, k, rank)`, has orthonormal or zero columns.

    Minimising `sum(s + s H(residual / s))` over the fit and the scale `s`, as scikit-learn does,
    has the dual: maximise `y . a` subject to `X'a = 0`, `|a_i| <= epsilon` and `|a|^2 <= k`. The
    multipliers of the first and last constraints are the fit and `s`. Below `epsilon = 1` the last
    never binds, `s` is 0 and the fit is that of least absolute deviations. That happens at larger
    `epsilon` too while k is under about twice the rank, and reweighted least squares then crawls,
    so this is a primal-dual interior-point method.
    """
    k = ys.shape[1]
    residuals = ys - (basis @ (basis.mT @ ys[..., None]))[..., 0]
    unit = np.abs(residuals).mean(axis=1, keepdims=True)
    # The remaining prompts are fitted exactly by least squares.
    (active,) = np.nonzero(unit[:, 0] > 1e-12 * np.abs(ys).max(axis=1))
    a, multipliers = np.zeros(ys.shape), unit * np.ones(2 * k + 1)
    slacks = np.tile([*[epsilon] * 2 * k, k / 2], (len(ys), 1))
    state, steps = (residuals, a, multipliers, slacks), np.ones(unit.shape)
    for _ in range(_MAX_STEPS):
        gaps = (multipliers * slacks).mean(axis=1, keepdims=True)
        unfinished = (gaps > _GAP * unit) | (np.abs(_compute_overshoot(a, slacks)) > _OVERSHOOT * k)
        active = active[unfinished[active, 0]]
        if not len(active):
            return np.asarray(ys - residuals)
        # A short step means that the point is off the central path: aim less far.
        target = np.maximum(gaps * (1 - steps).clip(0.1, 0.7), _GAP * unit / 10)[active]
        now = residuals[active], a[active], multipliers[active], slacks[active]
        changes = _compute_newton_step(basis[active], *now, target)
        steps[active] = find_longest_step(np.hstack(now[2:]), np.hstack(changes[2:]))
        for values, change in zip(state, changes, strict=True):
            values[active] += steps[active] * change
    raise UserError(f"a robust fit did not converge in {_MAX_STEPS} steps")


def fit_logistic(xs: Array, ys: Array, penalty: float) -> Array:
    """Minimise the log loss plus `penalty |w|^2 / 2`, by Newton's method with backtracking."""
    signed = xs * ys[..., None]

    def compute_loss(weights: Array) -> Array:
        losses = np.logaddexp(0, -signed @ weights).sum(axis=1, keepdims=True)
        return np.asarray(losses + penalty / 2 * weights.mT @ weights)

    weights: Array = np.zeros((len(xs), xs.shape[2], 1))
    for _ in range(_MAX_STEPS // 2):
        wrong = (1 - np.tanh(signed @ weights / 2)) / 2
        gradient = penalty * weights - signed.mT @ wrong
        hessian = signed.mT @ (signed * wrong * (1 - wrong)) + penalty * np.eye(xs.shape[2])
        step, before = np.linalg.solve(hessian, gradient), compute_loss(weights)
        if (gradient.mT @ step).max() < _FLAT:
            break
        for _ in range(_MAX_HALVINGS):
            if not (worse := compute_loss(weights - step) > before + 1e-12).any():
                break
            step = np.where(worse, step / 2, step)
        weights = weights - step
    return weights[..., 0]


def predict_softmax(xs: Array, one_hot: Array, queries: Array, penalty: float) -> Array:
    """Return `(prompts, classes)`: multinomial logistic regression's chances for each query.

    It takes Nesterov's steps, since Newton's would solve for features times classes unknowns.
    The weights are a sum of the demonstrations, so the unknowns are that sum's coefficients.
    """
    gram, targets = xs @ xs.mT, np.ascontiguousarray(one_hot.mT)
    curvature = np.linalg.eigvalsh(gram)[:, -1:, None] / 2 + penalty
    root = np.sqrt(curvature / penalty)  # of the condition number
    coefficients = ahead = np.zeros(targets.shape)
    for _ in range(_MAX_NESTEROV_STEPS):
        gradient = scipy.special.softmax(ahead @ gram, axis=1) - targets + penalty * ahead
        if np.abs(gradient).max() < _SMALL_GRADIENT:
            return np.asarray(scipy.special.softmax(ahead @ xs @ queries[..., None], 1)[..., 0])
        previous, coefficients = coefficients, ahead - gradient / curvature
        ahead = coefficients + (root - 1) / (root + 1) * (coefficients - previous)
    raise UserError("a logistic fit did not converge; raise baseline.logistic.penalty")
