"""Posterior means that are sampled: under noise that is not Gaussian, and for classes.

The samplers are Markov chains for `z ~ N(0, I)` given `ys = design @ z + noise` or signs, one chain
a row. `design` is `(rows, k, rank)`. Each yields for ever, once a sweep, a `(4, rows)` array: a
weight, and that weight times an estimate of the query's label, a draw of it and that draw's square.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from itertools import count, islice

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from icl_noise.data import Exponential, Laplace, Noise, StudentT, Uniform
from icl_noise.data.streams import Array, Mask
from icl_noise.errors import UserError
from icl_noise.predictors.base import PREDICTION, Answers, FittedAtEachK, Oracle, WithDiagnostics
from icl_noise.predictors.solvers import Spectrum, find_longest_step, fit_logistic
from icl_noise.store.results import TOLERANCE

MONTE_CARLO_ERROR = "own_error"

_CHAINS = 4
# Orthogonal contrasts of the chains, each with the variance of their mean. Two choose the prompts
# to run again. The third reports the error, which the others would understate once they had chosen.
_CONTRASTS = np.array([[1, -1, 1, -1], [1, -1, -1, 1], [1, 1, -1, -1]]).T / _CHAINS
# What sampling may move a floor by, as a share of it, before chains are run again.
_AIM = 0.5 * TOLERANCE
_LONGER, _ROUNDS = 4, 3
# What a round may cost, in units of the first run.
_BUDGET = 8
_USUAL_PROMPTS, _NORMAL_QUANTILE = 1_280, 1.645
# Prompts times points times features, of the chains that run together.
_AT_ONCE = 2**17
# Stands for a chance of 0 or 1, so that a chain that starts on a wrong side can leave it.
_MIN_PROBABILITY = 1e-12

_MAX_NEWTON_STEPS = 200
_REFLECTIONS = 5
_MIN_BOUNCES, _SWEEPS_PER_VELOCITY = 8, 2
# The share of the burn-in over which the likelihood is sharpened.
_ANNEALED = 0.8
# Log odds at which a chain moves freely between modes.
_WARM = 2.0
# Keeps a matrix positive definite where sigma is so small that the prior is lost in rounding.
_ROUNDING = 1e-14


def compute_noise_scale(noise: Noise, sigma: float) -> float:
    """Return the scale parameter of Laplace, Student-t or Cauchy noise."""
    if isinstance(noise, Laplace):
        return sigma * math.sqrt(0.5)
    return noise.compute_scale(sigma) if isinstance(noise, StudentT) else sigma


def draw_precisions(noise: Noise, scale: float, residuals: Array, rng: Generator) -> Array:
    """Draw each label's hidden inverse variance under such noise, given the label's residual."""
    if isinstance(noise, Laplace):
        return np.asarray(rng.wald(1 / np.abs(residuals / scale).clip(min=1e-6), 1.0) / scale**2)
    df = noise.df if isinstance(noise, StudentT) else 1
    return rng.chisquare(df + 1, residuals.shape) / (df * scale**2 + residuals**2)


def _stack_moments(mean: Array, draw: Array, query: Array) -> Array:
    """Return what a sampler yields, from `(rank, rows)` arrays.

    The estimate is the conditional mean, which has less variance than the draw.
    """
    label, drawn = (mean * query).sum(axis=0), (draw * query).sum(axis=0)
    return np.stack([np.ones(label.shape), label, drawn, drawn**2])


def sample_scale_mixture(
    design: Array, ys: Array, query: Array, noise: Noise, scale: float, burn_in: int, rng: Generator
) -> Iterator[Array]:
    """Run a Gibbs sampler for noise that is Gaussian given a random variance.

    `z` is drawn as a whole. The scale is annealed from the labels' down to `scale`, or a chain
    would stick in a far mode.
    """
    rows, _, rank = design.shape
    # With the labels as a last column, the last row of the Cholesky factor is a forward solve.
    bordered = np.concatenate([design, ys[..., None]], axis=2)
    transposed = np.ascontiguousarray(bordered.mT)
    widest = np.median(np.linalg.norm(design, axis=2), axis=1, keepdims=True).clip(min=scale)
    z = rng.standard_normal((rank, rows))
    for sweep in count():
        width = scale * (widest / scale) ** max(0, 1 - sweep / (_ANNEALED * burn_in))
        residuals = ys - (design @ z.T[..., None])[..., 0]
        weights = draw_precisions(noise, 1, residuals / width, rng) / width**2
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
        z = mean + offset
        yield _stack_moments(mean, z, query.T)


def _find_interior_point(walls: Array, limits: Array, pull: Array) -> tuple[Array, Array]:
    """Minimise `|z - pull|^2 / 2 - sum(log(limits - walls @ z))`. Also return the Hessian there."""
    z: Array = np.zeros(pull.shape)
    slacks = np.abs(limits) + 1
    prices, unmet = 1 / slacks, np.ones((len(z), 1))
    for _ in range(_MAX_NEWTON_STEPS):
        hessian = (walls.mT * (prices / slacks)[:, None]) @ walls + np.eye(z.shape[1])
        if not unmet.any():
            return z, hessian
        gaps = (walls @ z[..., None])[..., 0] + slacks - limits
        pushes = walls.mT @ ((1 + prices * gaps) / slacks)[..., None]
        dz = np.linalg.solve(hessian, (pull - z)[..., None] - pushes)
        ds = -gaps - (walls @ dz)[..., 0]
        dp = (1 - prices * ds) / slacks - prices
        step = np.minimum(find_longest_step(slacks, ds), find_longest_step(prices, dp))
        z, slacks, prices = z + step * dz[..., 0], slacks + step * ds, prices + step * dp
        unmet = (step < 1) | (np.abs(prices * slacks - 1) > 0.5).any(axis=1, keepdims=True)
    raise UserError("no function fits these labels under the noise that posterior_mean was told")


def sample_truncated(
    design: Array, ys: Array, query: Array, low: float, high: float, rate: float, rng: Generator
) -> Iterator[Array]:
    """Sample under noise of density `exp(-rate * e)` between `low` and `high`, which may be inf.

    The posterior is a Gaussian cut to a polytope. Each step draws a slice of the Gaussian along one
    axis of the polytope, and most reflect the point in it, which undoes the random walk.
    """
    walls, limits = design, ys - low
    if np.isfinite(high):
        walls = np.concatenate([design, -design], axis=1)
        limits = np.concatenate([limits, high - ys], axis=1)
    pull = rate * design.sum(axis=1)
    start, hessian = _find_interior_point(walls, limits, pull)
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
            yield _stack_moments(middles, z, query)


def sample_signs(
    points: Array, start: Array, chains: int, log_odds: float, annealed: int, rng: Generator
) -> Iterator[Array]:
    """Sample `w ~ N(0, I)`, weighted by `exp(log_odds)` for each unit vector with `w . point > 0`.

    The last of `points` is the query, which has no weight. This is exact Hamiltonian Monte Carlo
    (Pakman and Paninski): `w` swings about 0, and where a sign would change it pays the log odds
    out of its kinetic energy, or bounces. The query's sign is averaged over time. For `annealed`
    sweeps the log odds are lower, so that the chains forget the `start` that they share.
    """
    prompts, walls, dim = points.shape
    rows, cosines = np.arange(prompts * chains), (points @ points.mT).reshape(-1, walls)

    def draw_velocity() -> Array:
        return (rng.standard_normal((prompts, chains, dim)) @ points.mT).reshape(-1, walls)

    # Each margin `w . point` with its rate of change, so that time is a rotation.
    state = (points @ start[..., None])[..., 0].repeat(chains, axis=0) + 1j * draw_velocity()
    margins, rates, first = state.real, state.imag, rows // chains * walls
    for sweep in count():
        cooled = min(1, (sweep + 1) / (_ANNEALED * annealed + 1))
        gain = log_odds if log_odds < _WARM else _WARM * (log_odds / _WARM) ** cooled
        total, signed = np.zeros((2, len(rows)))
        for left in reversed(range(max(_MIN_BOUNCES, 2 * dim))):
            opening = rates / margins
            wall = opening.argmin(axis=1)
            time = np.arctan2(1, -opening[rows, wall])
            total += time
            signed += np.copysign(time, margins[:, -1])
            state *= np.exp(-1j * time)[:, None]
            rate = rates[rows, wall]
            energy = rate**2 + np.copysign(2 * gain, rate) * (wall < walls - 1)
            rate = np.where(energy > 0, np.copysign(np.abs(energy) ** 0.5, rate), -rate)
            if not (left or sweep % _SWEEPS_PER_VELOCITY):
                # A new velocity, distributed as those that leave a wall are.
                rates[:], rate = draw_velocity(), np.copysign(rng.rayleigh(size=len(rows)), rate)
            rates += (rate - rates[rows, wall])[:, None] * cosines[first + wall]
            margins[rows, wall] = np.copysign(1e-100, rate)
        yield np.stack([total, signed, signed, total])


def _bound_shift(bias: Array, product: Array, prompts: int) -> Array:
    """Bound how far sampling may move a mean error.

    `bias` is the mean Monte Carlo error, and `product` the mean of that times the whole error.
    Sampling adds the first, and a term of mean 0 that is large if a few prompts hold most of the
    error. With few prompts that term is counted as at the usual number, since their own interval
    covers it.
    """
    return np.asarray(bias + _NORMAL_QUANTILE * np.sqrt(4 * product / max(prompts, _USUAL_PROMPTS)))


def exceeds_tolerance(sampling_errors: Array, errors: Array) -> Mask:
    """Say whether sampling may have moved the mean of `errors` over prompts by `TOLERANCE`."""
    shift = _bound_shift(
        sampling_errors.mean(axis=0), (sampling_errors * errors).mean(axis=0), len(errors)
    )
    return np.asarray(shift > TOLERANCE * errors.mean(axis=0))


def _average_sweeps(sweeps: Iterator[Array], burn_in: int) -> tuple[Array, Array]:
    """Return each chain's mean after the burn-in, and the variance within a prompt's chains."""
    weight, *sums = np.asarray(sum(islice(sweeps, burn_in, 3 * burn_in))).reshape(4, -1, _CHAINS)
    mean, drawn, square = sums / weight
    return mean, (square - drawn**2).mean(axis=1).clip(min=0)


class MCMCPosterior(Oracle, FittedAtEachK, WithDiagnostics):
    """The mean of independent Markov chains. Prompts on which they disagree get longer ones."""

    sweeps: int

    @abstractmethod
    def run_chains(
        self, xs: Array, ys: Array, queries: Array, burn_in: int, rng: Generator
    ) -> tuple[Array, Array]:
        """Return the predictions `(prompts, chains)` and the posterior's variance. k may be 0."""

    def _choose_reruns(self, squares: Array, variances: Array) -> NDArray[np.intp]:
        """Return the fewest prompts whose longer chains should meet `_AIM`, worst first."""
        order = np.argsort(-squares[:, :2].mean(axis=1) * (variances + variances.mean()))
        errors = squares.mean(axis=1)[order]
        both = np.stack([errors, errors * variances[order]]) / len(errors)
        removed = np.pad(both.cumsum(axis=1), ((0, 0), (1, 0))) * (1 - 1 / _LONGER)
        left = both.sum(axis=1, keepdims=True) - removed
        shift = _bound_shift(left[0], left[1], self.cell.prompts)
        return order[: np.count_nonzero(shift > _AIM * variances.mean())]

    def answer_last(self, xs: Array, ys: Array) -> Answers:
        """Predict the last point, and estimate its squared distance from the exact mean."""
        xs, ys, queries = xs[:, :-1], ys[:, :-1], xs[:, -1]
        rng, at_once = np.random.default_rng(xs.shape[1]), 1 + _AT_ONCE // max(1, xs[0].size)
        means, variances = np.empty((len(xs), _CHAINS)), np.empty(len(xs))
        chosen = np.arange(len(xs))
        for length in (_LONGER**i for i in range(1 + _ROUNDS)):
            chosen = chosen[: max(1, _BUDGET * len(xs) // length)]
            for rows in np.split(chosen, range(at_once, len(chosen), at_once)):
                means[rows], variances[rows] = self.run_chains(
                    xs[rows], ys[rows], queries[rows], length * self.sweeps // 3, rng
                )
            chosen = self._choose_reruns((means @ _CONTRASTS) ** 2, variances)
            if not len(chosen):
                break
        sampling_error = (means @ _CONTRASTS[:, 2]) ** 2 / self.cell.compute_unit()
        return {PREDICTION: means.mean(axis=1), MONTE_CARLO_ERROR: sampling_error}


class SampledRegression(MCMCPosterior):
    """The sampled posterior mean for Gaussian weights, under noise that is not Gaussian."""

    def _make_sampler(
        self, given: tuple[Array, Array, Array], burn_in: int, rng: Generator
    ) -> Iterator[Array]:
        noise, sigma = self.cell.noise, self.cell.sigma
        if isinstance(noise, Uniform):
            return sample_truncated(*given, *noise.compute_bounds(sigma), 0.0, rng)
        if isinstance(noise, Exponential):
            return sample_truncated(*given, -sigma * noise.centred, math.inf, 1 / sigma, rng)
        assert noise is not None
        return sample_scale_mixture(*given, noise, compute_noise_scale(noise, sigma), burn_in, rng)

    def _compute_noise_mean(self) -> float:
        """Return the mean of what the noise adds to the label that is to be predicted."""
        noise, sigma = self.cell.noise, self.cell.sigma
        if self.cell.target == "noisy" and isinstance(noise, Uniform):
            return sum(noise.compute_bounds(sigma)) / 2
        if self.cell.target == "noisy" and isinstance(noise, Exponential):
            return sigma * (not noise.centred)
        return 0.0

    def run_chains(
        self, xs: Array, ys: Array, queries: Array, burn_in: int, rng: Generator
    ) -> tuple[Array, Array]:
        """Run the chains. Weights that no demonstration constrains keep their prior."""
        std = self.cell.task.std_of_weights
        prior = ((std * queries) ** 2).sum(axis=1)
        if not xs.shape[1]:
            return np.full((len(xs), _CHAINS), self._compute_noise_mean()), prior
        spectrum = Spectrum.decompose(std * xs, std * queries)
        rows = np.arange(len(xs)).repeat(_CHAINS)
        given = (spectrum.left * spectrum.values[:, None])[rows], ys[rows], spectrum.query[rows]
        means, variances = _average_sweeps(self._make_sampler(given, burn_in, rng), burn_in)
        free = (prior - (spectrum.query**2).sum(axis=1)).clip(min=0)
        return means + self._compute_noise_mean(), variances + free


def _initialise_weights(points: Array, log_odds: float, rng: Generator) -> Array:
    """Start at logistic regression's weights. From the prior, a chain may stick far away."""
    prompts, _, dim = points.shape
    penalty = max(math.exp(-log_odds), 1e-5) / dim
    start = fit_logistic(points[:, :-1], np.ones((prompts, 1)), penalty)
    start += 1e-9 * rng.standard_normal(start.shape)  # contradictions can leave it at 0
    return np.asarray(start * dim**0.5 / np.linalg.norm(start, axis=1, keepdims=True))


class SampledClassification(MCMCPosterior):
    """The sampled posterior mean for the sign of `w . x`, with labels flipped at the rate sigma."""

    def run_chains(
        self, xs: Array, ys: Array, queries: Array, burn_in: int, rng: Generator
    ) -> tuple[Array, Array]:
        chance = min(max(self.cell.sigma, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
        odds = math.log((1 - chance) / chance)
        points = np.concatenate([xs * math.copysign(1, odds) * ys[..., None], queries[:, None]], 1)
        points /= np.linalg.norm(points, axis=2, keepdims=True).clip(min=1e-300)
        cosines = points[:, :-1] @ points[:, -1:].mT
        if not odds or (np.abs(cosines) > 1 - 1e-12).all():  # on one line, `w` has just two sides
            means = np.tanh(abs(odds) / 2 * cosines.sum(axis=1)).repeat(_CHAINS, axis=1)
            variances = 1 - means[:, 0] ** 2
        else:
            # No two walls may coincide, as those of repeated inputs would.
            points += 1e-7 * rng.standard_normal(points.shape)
            points /= np.linalg.norm(points, axis=2, keepdims=True)
            # Without flips there is one mode, which holds the start.
            annealed = burn_in * (chance not in (_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
            start = _initialise_weights(points, abs(odds), rng)
            sweeps = sample_signs(points, start, _CHAINS, abs(odds), annealed, rng)
            means, variances = _average_sweeps(sweeps, burn_in)
        return means * (1 - 2 * chance if self.cell.target == "noisy" else 1), variances
