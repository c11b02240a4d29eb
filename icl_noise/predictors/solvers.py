"""Least squares and ridge on every prefix of a prompt, in float64.

Inputs are `(prompts, points, features)`; labels and predictions are `(prompts, points, columns)`.
"""

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.predictors.spectrum import Spectrum

# The recursion loses about as many digits as the condition number has.
_WELL_CONDITIONED = 1e6


def _recurse(xs: Array, ys: Array, root: Array, weights: Array, variance: float) -> Array:
    """Potter's square-root form of recursive least squares: O(features^2) a point.

    `root @ root.T` is the covariance of `weights`; both are updated in place. Keeping the root
    avoids squaring the condition number. At `variance` 0 each point is interpolated exactly.
    """
    predictions = np.empty(ys.shape)
    for k in range(xs.shape[1]):
        x = xs[:, k, None]
        predictions[:, k] = (x @ weights)[:, 0]
        whitened = x @ root
        spread = whitened @ whitened.mT + variance
        direction = root @ whitened.mT
        weights += direction / spread * (ys[:, k] - predictions[:, k])[:, None]
        root -= direction / (spread + np.sqrt(variance * spread)) * whitened
    return predictions


def _prior(xs: Array, ys: Array) -> tuple[Array, Array]:
    prompts, _, features = xs.shape
    return np.tile(np.eye(features), (prompts, 1, 1)), np.zeros((prompts, features, ys.shape[-1]))


def _by_svd(xs: Array, ys: Array, penalty: float) -> Array:
    """One decomposition for each k: slow, and right at any rank."""
    predictions = np.zeros(ys.shape)
    for k in range(1, xs.shape[1]):
        weights = Spectrum.of(xs[:, :k], xs[:, k]).weights_of_labels(np.array([penalty]))
        predictions[:, k] = (weights @ ys[:, :k])[:, 0]
    return predictions


def _least_squares_at_full_rank(xs: Array, ys: Array) -> Array:
    features = xs.shape[2]
    root, weights = _prior(xs, ys)
    head = _recurse(xs[:, :features], ys[:, :features], root, weights, 0.0)
    if xs.shape[1] <= features:
        return head
    root = np.asarray(np.linalg.inv(xs[:, :features]), dtype=np.float64)
    weights = root @ ys[:, :features]
    tail = _recurse(xs[:, features:], ys[:, features:], root, weights, 1.0)
    return np.concatenate([head, tail], axis=1)


def ridge(xs: Array, ys: Array, penalty: float) -> Array:
    """Ridge predictions for every k. Penalty 0 gives minimum-norm least squares."""
    xs, ys = np.asarray(xs, dtype=np.float64), np.asarray(ys, dtype=np.float64)
    # The smallest scale that the recursion must resolve, against the largest that it meets.
    smallest = penalty**0.5 or np.linalg.svd(xs[:, : xs.shape[2]], compute_uv=False)[:, -1]
    quick = smallest * _WELL_CONDITIONED > np.linalg.norm(xs, axis=2).max(axis=1)

    predictions = np.empty(ys.shape)
    if quick.any():
        x, y = xs[quick], ys[quick]
        predictions[quick] = (
            _recurse(x, y, *_prior(x, y), penalty) if penalty else _least_squares_at_full_rank(x, y)
        )
    if not quick.all():
        predictions[~quick] = _by_svd(xs[~quick], ys[~quick], penalty)
    return predictions
