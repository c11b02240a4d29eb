"""Markov chains for `z ~ N(0, I)` given `ys = design @ z + noise` or signs, one chain a row.

`design` is `(rows, k, rank)`. Each sampler yields for ever, once a sweep, a `(4, rows)` array: a
weight, and that weight times an estimate of the query's label, a draw of it and that draw's square.
"""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from numpy.random import Generator

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.predictors.solvers import longest_step

Precisions = Callable[[Array, Generator], Array]
"""Draws each demonstration's inverse noise variance, given its residual."""

_MOST_NEWTON_STEPS = 200
_REFLECTIONS = 5
_FEWEST_BOUNCES, _SWEEPS_A_VELOCITY = 8, 2
# The share of the burn-in over which the likelihood is sharpened.
_ANNEALED = 0.8
# Log odds at which a chain moves freely between modes.
_WARM = 2.0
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


def _moments(mean: Array, draw: Array, query: Array) -> Array:
    """From `(rank, rows)` arrays. The conditional mean has less variance than the draw."""
    label, drawn = (mean * query).sum(axis=0), (draw * query).sum(axis=0)
    return np.stack([np.ones(label.shape), label, drawn, drawn**2])


def scale_mixture(
    design: Array,
    ys: Array,
    query: Array,
    precisions: Precisions,
    scale: float,
    burn_in: int,
    rng: Generator,
) -> Iterator[Array]:
    """Gibbs, for noise that is Gaussian given a random variance. `z` is then drawn as a whole.

    `precisions` are for a scale of 1. The scale is annealed from the labels' down to `scale`, or a
    chain would stick in a far mode.
    """
    rows, _, rank = design.shape
    # With the labels as a last column, the last row of the Cholesky factor is a forward solve.
    bordered = np.concatenate([design, ys[..., None]], axis=2)
    transposed = np.ascontiguousarray(bordered.mT)
    widest = np.median(np.linalg.norm(design, axis=2), axis=1, keepdims=True).clip(min=scale)
    z = rng.standard_normal((rank, rows))
    for sweep in count():
        width = scale * (widest / scale) ** max(0, 1 - sweep / (_ANNEALED * burn_in))
        weights = precisions((ys - (design @ z.T[..., None])[..., 0]) / width, rng) / width**2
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
        yield _moments(mean, z := mean + offset, query.T)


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
    design: Array, ys: Array, query: Array, low: float, high: float, rate: float, rng: Generator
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
    z, centres, query = ((v[:, None] @ axes)[:, 0].T.copy() for v in (start, pull, query))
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
            yield _moments(middles, z, query)


def billiards(
    points: Array, start: Array, chains: int, log_odds: float, annealed: int, rng: Generator
) -> Iterator[Array]:
    """For `w ~ N(0, I)`, weighted by `exp(log_odds)` for each unit vector with `w . point > 0`.

    The last of `points` is the query, which has no weight. This is exact Hamiltonian Monte Carlo
    (Pakman and Paninski): `w` swings about 0, and where a sign would change it pays the log odds
    out of its kinetic energy, or bounces. The query's sign is averaged over time. For `annealed`
    sweeps the log odds are lower, so that the chains forget the `start` that they share.
    """
    prompts, walls, dim = points.shape
    rows, cosines = np.arange(prompts * chains), (points @ points.mT).reshape(-1, walls)

    def drawn() -> Array:
        return (rng.standard_normal((prompts, chains, dim)) @ points.mT).reshape(-1, walls)

    # Each margin `w . point` with its rate of change, so that time is a rotation.
    state = (points @ start[..., None])[..., 0].repeat(chains, axis=0) + 1j * drawn()
    margins, rates, first = state.real, state.imag, rows // chains * walls
    for sweep in count():
        cooled = min(1, (sweep + 1) / (_ANNEALED * annealed + 1))
        gain = log_odds if log_odds < _WARM else _WARM * (log_odds / _WARM) ** cooled
        total, signed = np.zeros((2, len(rows)))
        for left in reversed(range(max(_FEWEST_BOUNCES, 2 * dim))):
            opening = rates / margins
            wall = opening.argmin(axis=1)
            time = np.arctan2(1, -opening[rows, wall])
            total += time
            signed += np.copysign(time, margins[:, -1])
            state *= np.exp(-1j * time)[:, None]
            rate = rates[rows, wall]
            energy = rate**2 + np.copysign(2 * gain, rate) * (wall < walls - 1)
            rate = np.where(energy > 0, np.copysign(np.abs(energy) ** 0.5, rate), -rate)
            if not (left or sweep % _SWEEPS_A_VELOCITY):
                # A new velocity, distributed as those that leave a wall are.
                rates[:], rate = drawn(), np.copysign(rng.rayleigh(size=len(rows)), rate)
            rates += (rate - rates[rows, wall])[:, None] * cosines[first + wall]
            margins[rows, wall] = np.copysign(1e-100, rate)
        yield np.stack([total, signed, signed, total])
