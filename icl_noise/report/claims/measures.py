"""What several claims measure. Arrays are `(seeds, 1 + batches)`, with `k` last if they have it."""

from collections.abc import Iterable, Sequence

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.report.claims.checks import Check
from icl_noise.report.claims.readings import Label, Length, Panels, Pooling, Reading, Summary
from icl_noise.report.grid import MODEL, Absent, Grid
from icl_noise.report.intervals import ratio
from icl_noise.report.labels import predictor_label
from icl_noise.store.experiments import AXES
from icl_noise.store.tails import spike

BASELINES = ("least_squares", "knn", "averaging")
"""The paper's three."""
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


def panels_of(name: str, line: Grid, reading: Reading) -> dict[str, list[Panel]]:
    """A line's noisy panels by name, apart or together."""
    if Pooling.POOLED in reading or Panels.POOLED in reading:
        return {name: [(line, sigma) for sigma in noisy(line)]}
    return {f"{name} {sigma:g}": [(line, sigma)] for sigma in noisy(line)}


def label_noise(line: Grid, sigma: float, reading: Reading, target: str = "eval.target") -> float:
    """What a reading adds to every stored error.

    Additive noise of standard deviation sigma on the scored label adds `sigma^2 / d` to the mean.
    """
    if Label.CLEAN in reading and line.settings[target] != "clean":
        raise Absent(f"{target}=clean")
    if Label.NOISY not in reading or line.settings[target] == "noisy":
        return 0.0
    if line.settings.get("test_noise_options"):
        raise Absent("the paper's noises with their default options")
    return float(sigma**2 / line.settings["task.dim"])


def curve(panel: Panel, predictor: str | None, reading: Reading) -> Array:
    line, sigma = panel
    return line.errors(sigma, predictor) + label_noise(line, sigma, reading)


def unknowns(line: Grid) -> int:
    return int(line.settings["task.dim"] * line.settings.get("task.degree", 1))


def _ks(line: Grid, reading: Reading, start: float) -> list[int]:
    """The ks that are summarised, of those past a share `start` of the prompt."""
    last = line.settings["eval.points"] - 1
    last = min(last, 40) if Length.CODE in reading else last
    ks = [k for k in range(1, last + 1) if k > start * last]
    if Summary.WITH_THE_SPIKE not in reading:
        ks = [k for k in ks if abs(k - unknowns(line)) > 1]
    if not ks:
        raise Absent("prompts of more points")
    return ks[-1:] if Summary.LAST in reading else ks


def score(
    panels: Sequence[Panel], predictor: str | None, reading: Reading, start: float = 0.0
) -> Array:
    """The logarithm of the height of a predictor's curves."""

    def height(panel: Panel) -> Array:
        errors = curve(panel, predictor, reading)[..., _ks(panel[0], reading, start)]
        if Summary.GEOMETRIC in reading:
            return np.asarray(np.log(errors).mean(axis=-1))
        return np.asarray(np.log(errors.mean(axis=-1)))

    return pooled(map(height, panels))


def finite(
    rivals: Sequence[str], panels: Sequence[Panel], reading: Reading, start: float = 0.0
) -> list[str]:
    """Near its spike the mean error of least squares is infinite, whatever a sample's mean is."""
    spikes = any(
        k in spike(line.settings["task.dim"], line.settings.get("task.degree", 1))
        for line, _ in panels
        for k in _ks(line, reading, start)
    )
    return [name for name in rivals if not (spikes and name == "least_squares")]


def hardest(
    panels: Sequence[Panel], rivals: Sequence[str], reading: Reading, start: float = 0.0
) -> tuple[str, Array]:
    """The rival with the lowest curves, and its score."""
    names = finite(rivals, panels, reading, start)
    scores = ((name, score(panels, name, reading, start)) for name in names)
    return min(scores, key=lambda pair: pair[1][0, 0])


def against(
    what: str,
    panels: Sequence[Panel],
    rivals: Sequence[str],
    reading: Reading,
    wins: bool = True,
    start: float = 0.0,
) -> Check:
    """A check that the model beats the best rival or, if not `wins`, loses to that rival."""
    name, theirs = hardest(panels, rivals, reading, start)
    effect = ratio(score(panels, MODEL, reading, start) - theirs)
    what = f"{what}: model / {predictor_label(name)}"
    check = Check(what, effect, most=1) if wins else Check(what, effect, least=1)

    # A loss says something about noise only if the model would not lose without it too.
    plain = tuple(choice for choice in reading if not isinstance(choice, Label))
    unhindered = score([(line, 0.0) for line, _ in panels], MODEL, plain, start)
    if effect.low > 1 and (unhindered - score(panels, name, plain, start))[:, 0].mean() > 0:
        return check.doubted("too weak a model", "it would lose even if its own labels were clean")
    return check


def near_ridge(what: str, panels: Sequence[Panel], reading: Reading, start: float = 0.0) -> Check:
    gap = score(panels, MODEL, reading, start) - score(panels, "ridge", reading, start)
    return Check(f"{what}: model / ridge", ratio(gap), most=1.1)
