"""Whether a grid's models are strong enough to be judged. Each function says why not, if not."""

from icl_noise.report.claims.measures import lines
from icl_noise.report.grid import Absent, Grid

WEAK = 0.05
"""Garg et al.'s model, which the paper tests, has 0.02 at k = d."""
WEAK_FOR_SIZES = 0.01
"""A fifth of the cost of noisy training that claim (i) turns on."""


def clean_error(line: Grid, from_k: int = -1) -> float:
    """The largest error on clean prompts from a k on, for the worst seed."""
    if from_k >= line.settings["eval.points"]:
        raise Absent("prompts of at least d demonstrations")
    return float(line.errors(0)[:, 0, from_k:].max())


def _above(error: float, limit: float, where: str) -> str | None:
    return f"error {error:.3g} on clean prompts {where}, above {limit}" if error > limit else None


def at_every_k(grid: Grid) -> str | None:
    """From k = d on least squares is exact, and k = d is what a model learns last."""
    clean = lines(grid.where(sigma_train=0))
    return _above(
        max(clean_error(one, one.settings["task.dim"]) for one in clean), WEAK, "from k = d"
    )


def at_the_last_k(grid: Grid) -> str | None:
    return _above(max(map(clean_error, lines(grid.where(sigma_train=0)))), WEAK, "at the last k")


def of_the_largest(grid: Grid) -> str | None:
    """The claims about sizes expect the smaller models to be weak."""
    error = clean_error(grid.where(model="standard", sigma_train=0))
    return _above(error, WEAK_FOR_SIZES, "at the last k")


def on_the_easiest_polynomials(grid: Grid) -> str | None:
    easiest = grid.where(**{"task.degree": 2}, sigma_train=grid.values("sigma_train")[0])
    return _above(max(map(clean_error, lines(easiest))), WEAK, "of degree 2")
