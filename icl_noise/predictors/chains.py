"""Gibbs samplers for `z ~ N(0, I)` given `ys = design @ z + noise` or signs, one chain a row.

`design` is `(rows, k, rank)`. Each sampler yields, for ever, an estimate of `E[z]` a sweep: a
conditional mean, which has less variance than the draw.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.predictors.huber_solver import longest_step

Precisions = Callable[[Array, Generator], Array]
"""Draws each demonstration's inverse noise variance, given its residual."""

_MOST_NEWTON_STEPS = 200
_REFLECTIONS = 5
# Keeps a matrix positive definite where sigma is so small that the prior is lost in rounding.
_ROUNDING = 1e-14


def student_precisions(df: float, scale: float) -> Precisions:
    def draw(residuals: Array, rng: Generator) -> Array:
        return rng.chisquare(df + 1, residuals.shape) / (df * scale**2 + residuals**2)

    return draw


def laplace_precisions(scale: float) -> Precisions:
    def draw(residuals: Array, rng: Generator) -> Array:
        return np.asarray(rng.wald(1 / np.abs(residuals / scale).clip(min=1e-6), 1.0) / scale**2)

    return draw


def scale_mixture(
    design: Array, ys: Array, precisions: Precisions, sigma: float, rng: Generator
) -> Iterator[Array]:
    """For noise that is Gaussian given a random variance. `z` is then drawn as a whole."""
    rows, _, rank = design.shape
    # With the labels as a last column, the last row of the Cholesky factor is a forward solve.
    bordered = np.concatenate([design, ys[..., None]], axis=2)
    transposed = np.ascontiguousarray(bordered.mT)
    # As if the noise were Gaussian. From the prior, a chain at a small sigma sticks in a far mode.
    weights = np.full(ys.shape, sigma**-2)
    while True:
        matrix = (transposed * weights[:, None]) @ bordered
        diagonal = np.einsum("rii->ri", matrix)
        diagonal += 1 + _ROUNDING * diagonal
        diagonal[:, -1] *= 2
        factor = np.ascontiguousarray(np.linalg.cholesky(matrix).transpose(1, 2, 0))
        solved = np.stack([factor[-1, :-1], rng.standard_normal((rank, rows))])
        for j in reversed(range(rank)):
            solved[:, j] /= factor[j, j]
            solved[:, :j] -= factor[j, :j] * solved[:, j, None]
        mean, offset = solved
        weights = precisions(ys - (design @ (mean + offset).T[..., None])[..., 0], rng)
        yield mean.T


def _inside(walls: Array, limits: Array, pull: Array) -> tuple[Array, Array]:
    """The minimum of `|z - pull|^2 / 2 - sum(log(limits - walls @ z))`, and the Hessian there."""
    z: Array = np.zeros(pull.shape)
    slacks = np.abs(limits) + 1
    prices, unmet = 1 / slacks, np.ones((len(z), 1))
    for _ in range(_MOST_NEWTON_STEPS):
        hessian = (walls.mT * (prices / slacks)[:, None]) @ walls + np.eye(z.shape[1])
        if not unmet.any():
            return z, hessian
        gaps = (walls @ z[..., None])[..., 0] + slacks - limits
        pushes = walls.mT @ ((1 + prices * gaps) / slacks)[..., None]
        dz = np.linalg.solve(hessian, (pull - z)[..., None] - pushes)
        ds = -gaps - (walls @ dz)[..., 0]
        dp = (1 - prices * ds) / slacks - prices
        step = np.minimum(longest_step(slacks, ds), longest_step(prices, dp))
        z, slacks, prices = z + step * dz[..., 0], slacks + step * ds, prices + step * dp
        unmet = (step < 1) | (np.abs(prices * slacks - 1) > 0.5).any(axis=1, keepdims=True)
    raise UserError("no function fits these labels under the noise that posterior_mean was told")


def truncated(
    design: Array, ys: Array, low: float, high: float, rate: float, rng: Generator
) -> Iterator[Array]:
    """For noise of density `exp(-rate * e)` between `low` and `high`, which may be infinite.

    The posterior is a Gaussian cut to a polytope. Each step draws a slice of the Gaussian along
    one axis of the polytope, and most reflect the point in it, which undoes the random walk.
    """
    walls, limits = design, ys - low
    if np.isfinite(high):
        walls = np.concatenate([design, -design], axis=1)
        limits = np.concatenate([limits, high - ys], axis=1)
    pull = rate * design.sum(axis=1)
    start, hessian = _inside(walls, limits, pull)
    axes = np.linalg.eigh(hessian)[1]
    # Rows last, so that every operation below is on long contiguous vectors.
    slopes = np.ascontiguousarray((walls @ axes).T)
    slacks = np.ascontiguousarray((limits - (walls @ start[..., None])[..., 0]).T)
    z, centres = (np.ascontiguousarray((v[:, None] @ axes)[:, 0].T) for v in (start, pull))
    middles, scratch = np.empty(z.shape), np.empty(slacks.shape)
    while True:
        for reflect in [True] * _REFLECTIONS + [False]:
            for j, slope in enumerate(slopes):
                closing = np.divide(slope, slacks, out=scratch)
                offset, height = z[j] - centres[j], 2 * rng.standard_exponential(len(ys))
                far = np.sqrt(offset**2 + height) + np.abs(offset)
                near = height / far
                up = 1 / np.maximum(closing.max(axis=0), 1 / np.where(offset > 0, near, far))
                down = 1 / np.minimum(closing.min(axis=0), -1 / np.where(offset > 0, far, near))
                middles[j] = z[j] + (up + down) / 2
                move = up + down if reflect else down + (up - down) * rng.random(len(ys))
                z[j] += move
                slacks -= np.multiply(slope, move, out=scratch)
            yield (axes @ middles.T[..., None])[..., 0]


def great_circles(
    points: Array, start: Array, chains: int, log_odds: float, rng: Generator
) -> Iterator[Array]:
    """For `w ~ N(0, I)`, weighted by `exp(log_odds)` for each of `points` with `w . point > 0`.

    The last point has no weight, and its expected sign is yielded as `(rows, chains)`. Each step
    draws exactly from the circle through `w` and a fresh draw of the prior: along that circle the
    weight changes only where a sign does.
    """
    rows, count, dim = points.shape
    margins = (points @ start[..., None])[..., 0].repeat(chains, axis=0)
    every, running = np.arange(len(margins)), np.triu(np.ones((count, count)))
    while True:
        towards = (rng.standard_normal((rows, chains, dim)) @ points.mT).reshape(margins.shape)
        # Each sign changes once in half a turn, and the second half mirrors the first.
        signs = np.copysign(1.0, margins)
        changes = np.arctan2(np.abs(margins), -signs * towards)
        # A point's vote, plus 1, rides in its angle's two lowest bits: sorting beats argsort.
        keys = changes.view(np.int64)
        keys &= ~3
        keys[:, :-1] |= (signs[:, :-1] > 0) * 2
        keys[:, -1] |= 1
        ordered = np.sort(keys, axis=1)
        edges, passed = ordered.view(np.float64), ((ordered & 3) - 1.0) @ running
        lead = log_odds * (passed[:, -1:] / 2 - passed)
        top = np.abs(lead).max(axis=1, keepdims=True)
        widths = np.diff(edges, axis=1, append=edges[:, :1] + np.pi)
        near, far = widths * np.exp(lead - top), widths * np.exp(-lead - top)
        first, second = near @ running[:, -1], far @ running[:, -1]
        after = np.einsum("pi,pi->p", near - far, (ordered >= keys[:, -1:]).astype(float))
        yield (signs[:, -1] * (first - second - 2 * after) / (first + second)).reshape(rows, chains)
        drawn = rng.random(len(every)) * (first + second)
        half = drawn > first
        near[half] = far[half]
        arc = (near @ running < (drawn - first * half)[:, None]).sum(axis=1).clip(max=count - 1)
        angle = edges[every, arc] + widths[every, arc] * rng.random(len(every)) + np.pi * half
        margins = margins * np.cos(angle)[:, None] + towards * np.sin(angle)[:, None]
