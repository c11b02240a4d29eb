"""Claims (a) to (e) and (j): a clean-trained model under noise that it has never seen."""

from collections.abc import Iterator, Sequence

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.report.claims import measures
from icl_noise.report.claims.checks import Check
from icl_noise.report.claims.measures import BASELINES, Panel, against, lines, noisy, pooled, score
from icl_noise.report.claims.readings import (
    Early,
    Fast,
    Growth,
    Heavy,
    Reading,
    Rival,
    Spike,
)
from icl_noise.report.grid import MODEL, Absent, Grid
from icl_noise.report.intervals import ratio

ADDITIVE = ("gaussian", "uniform", "exponential", "poisson")
CLOSE = (1 / 1.25, 1.25)
SALT_AND_PEPPER = "the paper gives no salt and pepper values"


def _additive(grid: Grid, reading: Reading) -> Iterator[tuple[str, list[Panel]]]:
    for noise in ADDITIVE:
        yield from measures.panels_of(noise, grid.where(test_noise=noise), reading).items()


def _level(
    panels: Sequence[Panel], predictor: str | None, reading: Reading, first: int, last: int = 0
) -> Array:
    """The logarithm of the mean error from k = `first` to `last`, or at `first` alone."""
    last = last or first
    if not 1 <= first <= last < panels[0][0].settings["eval.points"]:
        raise Absent("d of at least 3 with at least 2d demonstrations")
    curves = (measures.curve(panel, predictor, reading) for panel in panels)
    return pooled(np.log(errors[..., first : last + 1].mean(axis=-1)) for errors in curves)


def tracks(grid: Grid, reading: Reading) -> list[Check]:
    d, checks = grid.settings["task.dim"], []
    last = d - 2 if Early.ALL in reading else 3 * d // 4
    for what, panels in _additive(grid, reading):
        model, solver = (_level(panels, one, reading, 1, last) for one in (MODEL, "least_squares"))
        checks.append(Check(f"{what}: model / least squares", ratio(model - solver), *CLOSE))
    return checks


def no_spike(grid: Grid, reading: Reading) -> list[Check]:
    d, checks = grid.settings["task.dim"], []
    for what, panels in _additive(grid, reading):
        near = _level(panels, MODEL, reading, d - 1, d + 1)
        half = _level(panels, MODEL, reading, d // 2)
        if Spike.ANY_RISE in reading:
            before = (_level(panels, MODEL, reading, k) for k in range(1, max(2, d - 1)))
            lowest = min(before, key=lambda level: level[:, 0].mean())
            checks.append(
                Check(f"{what}: model near d / lowest before", ratio(near - lowest), most=1)
            )
        else:
            most = 2 if Spike.TWICE in reading else 1
            checks.append(Check(f"{what}: model near d / at d/2", ratio(near - half), most=most))
    return checks


def improves(grid: Grid, reading: Reading) -> list[Check]:
    d, checks = grid.settings["task.dim"], []
    k = max(2 * d, grid.settings["eval.points"] - 1) if Fast.LAST in reading else 2 * d
    for what, panels in _additive(grid, reading):
        fall = _level(panels, MODEL, reading, k) - _level(panels, MODEL, reading, d)
        checks.append(Check(f"{what}: model at k = {k} / at d", ratio(fall), most=0.5))
    return checks


def beats(grid: Grid, reading: Reading) -> list[Check]:
    return [against(what, panels, BASELINES, reading) for what, panels in _additive(grid, reading)]


def matches_ridge(grid: Grid, reading: Reading) -> list[Check]:
    return [measures.near_ridge(*named, reading) for named in _additive(grid, reading)]


def loses(grid: Grid, reading: Reading) -> list[Check]:
    sigmas, checks = noisy(grid), []
    for noise in ("multiplicative", "salt_pepper"):
        for sigma in sigmas[-1:] if Heavy.LARGEST in reading else sigmas:
            panels = [(grid.where(test_noise=noise), sigma)]
            rivals = measures.finite(BASELINES, panels, reading)
            if Rival.WORST in reading:
                rivals = [max(rivals, key=lambda name: score(panels, name, reading)[0, 0])]
            for names in (rivals, ["zero"]):
                check = against(f"{noise} {sigma:g}", panels, names, reading, wins=False)
                is_ours = noise == "salt_pepper"
                checks.append(check.doubted("not specified", SALT_AND_PEPPER) if is_ours else check)
    return checks


def _with_outliers(grid: Grid, reading: Reading) -> Iterator[tuple[str, list[Panel]]]:
    for line in lines(grid):
        name = f"{line.settings['test_noise.count']} of size"
        for what, panels in measures.panels_of(name, line, reading).items():
            yield (f"{name} any" if what == name else what), panels


def beats_with_outliers(
    grid: Grid, reading: Reading, rivals: Sequence[str] = BASELINES
) -> list[Check]:
    return [against(*named, rivals, reading) for named in _with_outliers(grid, reading)]


def outliers(grid: Grid, reading: Reading, rivals: Sequence[str] = BASELINES) -> list[Check]:
    counts, sizes = lines(grid), noisy(grid)
    if len(counts) < 2 or len(sizes) < 2:
        raise Absent("two counts and two magnitudes of outliers")

    def lead(panels: Sequence[Panel]) -> Array:
        return pooled(
            score([one], MODEL, reading) - measures.hardest([one], rivals, reading)[1]
            for one in panels
        )

    what, checks = "model / best baseline, with the", beats_with_outliers(grid, reading, rivals)
    if Growth.SIZE not in reading:
        more = lead([(counts[-1], s) for s in sizes]) - lead([(counts[0], s) for s in sizes])
        checks.append(Check(f"{what} most outliers / the fewest", ratio(more), most=1))
    larger = lead([(c, sizes[-1]) for c in counts]) - lead([(c, sizes[0]) for c in counts])
    return [*checks, Check(f"{what} largest / the smallest", ratio(larger), most=1)]
