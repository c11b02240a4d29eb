"""Claims (k) to (m): polynomials, and the number of inputs."""

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.report.claims.checks import Check
from icl_noise.report.claims.measures import Panel, above, against, lines, near_ridge, noisy, pooled
from icl_noise.report.claims.readings import OverK, Reading, Unit
from icl_noise.report.grid import Absent, Grid
from icl_noise.report.intervals import jackknife, ratio

_ON_FEATURES = ("least_squares", "knn")
_WON = {"degree 2": (2, 0.0), "degree 3": (3, 0.0), "degree 4, late": (4, 0.75)}
"""A degree, and the share of the prompt after which the model is said to win."""


def _degree(grid: Grid, degree: int) -> list[Panel]:
    return [(line, s) for line in lines(grid.where(**{"task.degree": degree})) for s in noisy(grid)]


def polynomials(grid: Grid, reading: Reading) -> list[Check]:
    won = [
        against(what, _degree(grid, degree), _ON_FEATURES, reading, start=start)
        for what, (degree, start) in _WON.items()
    ]
    return [*won, against("degree 5", _degree(grid, 5), _ON_FEATURES, reading, wins=False)]


def polynomials_match_ridge(grid: Grid, reading: Reading) -> list[Check]:
    return [
        near_ridge(what, _degree(grid, degree), reading, start)
        for what, (degree, start) in _WON.items()
    ]


def _heights(grid: Grid, reading: Reading) -> list[Array]:
    """For d = 3, 5 and 10, averaged over `sigma_test`."""
    if len(grid.values("eval.points")) > 1:
        raise Absent("one prompt length for every d")

    def height(dim: int) -> Array:
        errors = pooled(grid.where(**{"task.dim": dim}).errors(sigma) for sigma in grid.sigmas)
        errors = errors * dim if Unit.RAW in reading else errors
        return errors[..., -1] if OverK.LAST in reading else errors.mean(axis=-1)

    return [height(dim) for dim in (3, 5, 10)]


def _ordered(grid: Grid, reading: Reading, prefix: str = "") -> list[Check]:
    three, five, ten = _heights(grid, reading)
    return [
        Check(f"{prefix}d = 5 / d = 3", ratio(np.log(five / three)), least=1),
        Check(f"{prefix}d = 10 / d = 5", ratio(np.log(ten / five)), least=1),
    ]


def dimensions(grid: Grid, reading: Reading) -> list[Check]:
    three, five, ten = _heights(grid, reading)
    with np.errstate(divide="ignore", invalid="ignore"):  # NaN leaves the check open
        share = jackknife((five - three) / (ten - three))
    what = "the step from d = 3 to 5 / from d = 3 to 10"
    return [*_ordered(grid, reading), Check(what, share, most=1 / 3)]


def dimensions_after_noisy_training(grid: Grid, reading: Reading) -> list[Check]:
    return [
        check
        for sigma in above(grid.values("sigma_train"), 0, "sigma_train")
        for check in _ordered(grid.where(sigma_train=sigma), reading, f"sigma_train {sigma:g}: ")
    ]
