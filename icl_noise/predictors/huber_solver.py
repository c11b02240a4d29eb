"""Huber regression with its scale, and least absolute deviations, for many prompts at once.

Minimising `sum(s + s H(residual / s))` over the fit and the scale `s`, as scikit-learn does, has
the dual: maximise `y . a` subject to `X'a = 0`, `|a_i| <= epsilon` and `|a|^2 <= k`. The
multipliers of the first and last constraints are the fit and `s`. Below `epsilon = 1` the last
never binds, `s` is 0 and the fit is that of least absolute deviations. That happens at larger
`epsilon` too while k is under about twice the rank, and reweighted least squares then crawls,
so this is a primal-dual interior-point method.
"""

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.errors import UserError

_GAP = 1e-10
_OVERSHOOT = 1e-8
_MOST_STEPS = 200
_TO_BOUNDARY = 0.99


def longest_step(positive: Array, change: Array) -> Array:
    """For each row the share of `change`, at most 1, that keeps `positive` above 0."""
    return np.asarray(1 / (-change / positive / _TO_BOUNDARY).max(axis=1, initial=1.0))[:, None]


def _overshoot(a: Array, slacks: Array) -> Array:
    """By how much the last slack overstates the room in the ball, which is curved."""
    return np.asarray(slacks[:, -1:] + ((a * a).sum(axis=1, keepdims=True) - a.shape[1]) / 2)


def _newton(
    basis: Array, residuals: Array, a: Array, multipliers: Array, slacks: Array, target: Array
) -> tuple[Array, Array, Array, Array]:
    """Changes of the four arrays after `basis`, towards `multipliers * slacks = target`."""
    k, rank = basis.shape[1:]
    ratios, pulls, overshoot = multipliers / slacks, target / slacks, _overshoot(a, slacks)
    stiffness = multipliers[:, -1:] + ratios[:, :k] + ratios[:, k:-1]
    force = residuals - pulls[:, :k] + pulls[:, k:-1] - pulls[:, -1:] * a
    # The ball acts as one more feature, which is `a` itself.
    design = np.concatenate([basis, a[..., None]], axis=2)
    weighted = (design / stiffness[..., None]).mT
    matrix, wanted = weighted @ design, weighted @ force[..., None]
    matrix[:, -1, -1] += 1 / ratios[:, -1]
    matrix[:, range(rank), range(rank)] += ~basis.any(axis=1)
    wanted += np.concatenate([basis.mT @ a[..., None], overshoot[..., None]], axis=1)
    solution = np.linalg.solve(matrix, wanted)
    da = (force - (design @ solution)[..., 0]) / stiffness
    ds = np.concatenate([-da, da, -solution[:, -1] / ratios[:, -1:]], axis=1)
    return -(basis @ solution[:, :-1])[..., 0], da, pulls - multipliers - ratios * ds, ds


def robust_fit(basis: Array, ys: Array, epsilon: float) -> Array:
    """The fitted labels. `basis` is `(prompts, k, rank)`, with orthonormal or zero columns."""
    k = ys.shape[1]
    residuals = ys - (basis @ (basis.mT @ ys[..., None]))[..., 0]
    unit = np.abs(residuals).mean(axis=1, keepdims=True)
    # The remaining prompts are fitted exactly by least squares.
    (active,) = np.nonzero(unit[:, 0] > 1e-12 * np.abs(ys).max(axis=1))
    a, multipliers = np.zeros(ys.shape), unit * np.ones(2 * k + 1)
    slacks = np.tile([*[epsilon] * 2 * k, k / 2], (len(ys), 1))
    state, steps = (residuals, a, multipliers, slacks), np.ones(unit.shape)
    for _ in range(_MOST_STEPS):
        gaps = (multipliers * slacks).mean(axis=1, keepdims=True)
        unfinished = (gaps > _GAP * unit) | (np.abs(_overshoot(a, slacks)) > _OVERSHOOT * k)
        if not len(active := active[unfinished[active, 0]]):
            return np.asarray(ys - residuals)
        # A short step means that the point is off the central path: aim less far.
        target = np.maximum(gaps * (1 - steps).clip(0.1, 0.7), _GAP * unit / 10)[active]
        now = residuals[active], a[active], multipliers[active], slacks[active]
        changes = _newton(basis[active], *now, target)
        steps[active] = longest_step(np.hstack(now[2:]), np.hstack(changes[2:]))
        for values, change in zip(state, changes, strict=True):
            values[active] += steps[active] * change
    raise UserError(f"a robust fit did not converge in {_MOST_STEPS} steps")
