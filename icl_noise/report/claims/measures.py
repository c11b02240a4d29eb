"""What several claims measure. Arrays are `(seeds, 1 + batches)`, with `k` last if they have it."""

from collections.abc import Iterable, Sequence

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.report.claims.verdicts import Check
from icl_noise.report.grid import MODEL, Absent, Grid
from icl_noise.report.intervals import ratio
from icl_noise.report.labels import predictor_label
from icl_noise.store.experiments import AXES

BASELINES = ("least_squares", "knn", "averaging", "zero")
Panel = tuple[Grid, float]
"""One line of a figure, and a `sigma_test`."""


def pooled(parts: Iterable[Array]) -> Array:
    """The mean of the parts. On logarithms this gives the geometric mean."""
    return np.asarray(np.mean(list(parts), axis=0))


def above(values: Iterable[float], bound: float, key: str) -> list[float]:
    if not (found := [value for value in values if value > bound]):
        raise Absent(f"a {key} above {bound:g}")
    return found


def noisy(grid: Grid) -> list[float]:
    return above(grid.sigmas, 0, "sigma_test")


def lines(grid: Grid) -> list[Grid]:
    """Cut a grid along all its experiment's axes."""
    parts = [grid]
    for key in AXES[grid.settings["experiment"]]:
        parts = [part.where(**{key: value}) for part in parts for value in part.values(key)]
    return parts


def clean_error(line: Grid) -> float:
    """The error on clean prompts at the last k, for the worst seed."""
    return float(line.errors(0)[:, 0, -1].max())


def worst_clean_error(grid: Grid) -> float:
    return max(map(clean_error, lines(grid.where(sigma_train=0))))


def unknowns(line: Grid) -> int:
    return int(line.settings["task.dim"] * line.settings.get("task.degree", 1))


def settled_ks(line: Grid, start: float = 0.0) -> list[int]:
    """The ks past a share `start` of the prompt, less 0 and those where least squares spikes."""
    last = line.settings["eval.points"] - 1
    ks = [k for k in range(1, last + 1) if k > start * last and abs(k - unknowns(line)) > 1]
    if not ks:
        raise Absent("prompts of more points")
    return ks


def score(panels: Sequence[Panel], predictor: str | None, start: float = 0.0) -> Array:
    """The mean height of a predictor's curves on a logarithmic plot."""
    return pooled(
        np.log(line.errors(sigma, predictor)[..., settled_ks(line, start)]).mean(axis=-1)
        for line, sigma in panels
    )


def against(
    what: str, panels: Sequence[Panel], rivals: Sequence[str], wins: bool, start: float = 0.0
) -> Check:
    """A check that the model beats every rival or, if not `wins`, that every rival beats it."""
    scores = {name: score(panels, name, start) for name in rivals}
    hardest = (min if wins else max)(scores, key=lambda name: scores[name][0, 0])
    effect = ratio(score(panels, MODEL, start) - scores[hardest])
    what = f"{what}: model / {predictor_label(hardest)}"
    check = Check(what, effect, most=1) if wins else Check(what, effect, least=1)

    # A loss says something about noise only if the model would not lose without it too.
    # No training could help against ridge where it is the best possible predictor.
    unbeatable = hardest == "ridge" and all(
        line.settings["test_noise"] == "gaussian" for line, _ in panels
    )
    unhindered = score([(line, 0.0) for line, _ in panels], MODEL, start)
    if effect.low > 1 and not unbeatable and (unhindered - scores[hardest])[:, 0].mean() > 0:
        return check.doubted("too weak a model: it would lose even if its own labels were clean")
    return check
