"""Claims (a) to (f) and (j): a clean-trained model under noise that it has never seen."""

from collections.abc import Sequence

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.report.claims.measures import (
    BASELINES,
    Panel,
    against,
    clean_error,
    lines,
    noisy,
    pooled,
    score,
)
from icl_noise.report.claims.verdicts import Check
from icl_noise.report.grid import MODEL, Absent, Grid
from icl_noise.report.intervals import Interval, ratio
from icl_noise.report.thresholds import PAPER, threshold

ADDITIVE = ("gaussian", "uniform", "exponential", "poisson")
_CLOSE = (1 / 1.25, 1.25)
_RAW_FLOOR = 0.1


def _level(line: Grid, predictor: str | None, ks: range) -> Array:
    """The logarithm of the mean error over `ks`, pooled over the noisy cells."""
    if not ks or ks[-1] >= line.settings["eval.points"] or ks[0] < 1:
        raise Absent("d of at least 2 with at least 2d demonstrations")
    return pooled(np.log(line.errors(s, predictor)[..., ks].mean(axis=-1)) for s in noisy(line))


def _at(k: int) -> range:
    return range(k, k + 1)


def tracks(grid: Grid) -> list[Check]:
    early, checks = range(1, 3 * grid.settings["task.dim"] // 4 + 1), []
    for noise in ADDITIVE:
        line = grid.where(test_noise=noise)
        gap = _level(line, MODEL, early) - _level(line, "least_squares", early)
        checks.append(Check(f"{noise}: model / least squares", ratio(gap), *_CLOSE))
    return checks


def no_spike(grid: Grid) -> list[Check]:
    d, checks = grid.settings["task.dim"], []
    for noise in ADDITIVE:
        line = grid.where(test_noise=noise)
        solver, model = (
            ratio(_level(line, name, range(d - 1, d + 2)) - _level(line, name, _at(d // 2)))
            for name in ("least_squares", MODEL)
        )
        checks += [
            Check(f"{noise}: least squares near d / at d/2", solver, least=2),
            Check(f"{noise}: model near d / at d/2", model, most=1),
        ]
    return checks


def improves(grid: Grid) -> list[Check]:
    d, checks = grid.settings["task.dim"], []
    for noise in ADDITIVE:
        line = grid.where(test_noise=noise)
        fall = _level(line, MODEL, _at(2 * d)) - _level(line, MODEL, _at(d))
        checks.append(Check(f"{noise}: model at 2d / at d", ratio(fall), most=0.5))
    return checks


def _panels(grid: Grid, noises: Sequence[str]) -> dict[str, list[Panel]]:
    return {
        f"{noise} {sigma:g}": [(grid.where(test_noise=noise), sigma)]
        for noise in noises
        for sigma in noisy(grid)
    }


def beats(grid: Grid, rivals: Sequence[str] = BASELINES) -> list[Check]:
    return [against(what, p, rivals, wins=True) for what, p in _panels(grid, ADDITIVE).items()]


def loses(grid: Grid) -> list[Check]:
    return [
        against(what, panel, rivals, wins=False)
        for what, panel in _panels(grid, ("multiplicative", "salt_pepper")).items()
        for rivals in (BASELINES[:-1], ["zero"])
    ]


def beats_with_outliers(grid: Grid, rivals: Sequence[str] = BASELINES) -> list[Check]:
    sizes = noisy(grid)
    return [
        against(f"{line.settings['test_noise.count']} of size {s:g}", [(line, s)], rivals, True)
        for line in lines(grid)
        for s in sizes
    ]


def outliers(grid: Grid) -> list[Check]:
    counts, sizes = lines(grid), noisy(grid)
    if len(counts) < 2 or len(sizes) < 2:
        raise Absent("two counts and two magnitudes of outliers")

    def lead(panels: Sequence[Panel]) -> Array:
        def one(panel: Panel) -> Array:
            rivals = (score([panel], name) for name in BASELINES)
            return score([panel], MODEL) - min(rivals, key=lambda rival: rival[0, 0])

        return pooled(map(one, panels))

    more = lead([(counts[-1], s) for s in sizes]) - lead([(counts[0], s) for s in sizes])
    larger = lead([(c, sizes[-1]) for c in counts]) - lead([(c, sizes[0]) for c in counts])
    return [
        *beats_with_outliers(grid),
        Check("model / best baseline, with the most outliers / the fewest", ratio(more), most=1),
        Check("model / best baseline, with the largest / the smallest", ratio(larger), most=1),
    ]


def _thresholds(grid: Grid, criterion: str, noises: Sequence[str]) -> list[Check]:
    checks = []
    for noise in noises:
        found = threshold(grid.where(test_noise=noise), criterion)
        value, low, high = found.sigma
        # Beyond the searched range, all that is known is a bound.
        bounded = (value, min(low, found.high), max(high, found.low))
        effect = Interval(*(sigma / PAPER[noise] for sigma in bounded))
        checks.append(Check(f"{criterion}, {noise}: ours / the paper's", effect, *_CLOSE))
    return checks


def table(grid: Grid) -> list[list[Check]]:
    described = ("satisfactory", "beats_baselines", "comparable")
    return [_thresholds(grid, criterion, list(PAPER)) for criterion in described]


def table_by_raw_error(grid: Grid, noises: Sequence[str] = tuple(PAPER)) -> list[Check]:
    checks = _thresholds(grid, "raw", noises)
    # The model's own error uses up part of the 0.5, and so lowers every threshold.
    own = clean_error(lines(grid)[0]) * grid.settings["task.dim"]
    if own > _RAW_FLOOR:
        reason = f"too weak a model: raw error {own:.3g} on clean prompts, above {_RAW_FLOOR}"
        return [check.doubted(reason) for check in checks]
    return checks
