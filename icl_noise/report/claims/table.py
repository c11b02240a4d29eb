"""Claim (f): our thresholds against those of the paper's Table 1."""

from collections.abc import Sequence

from icl_noise.report.claims.checks import Check
from icl_noise.report.claims.inference import CLOSE, SALT_AND_PEPPER
from icl_noise.report.claims.measures import lines
from icl_noise.report.claims.readings import Criterion, Reading
from icl_noise.report.claims.strength import clean_error
from icl_noise.report.grid import Absent, Grid
from icl_noise.report.intervals import Interval
from icl_noise.report.thresholds import PAPER, threshold

_RAW_FLOOR = 0.1
_AUTHORS_POINTS = 41


def _against_the_paper(grid: Grid, criterion: str, noise: str) -> Check:
    found = threshold(grid.where(test_noise=noise), criterion)
    value, low, high = found.sigma
    # Beyond the searched range, all that is known is a bound.
    bounded = (value, min(low, found.high), max(high, found.low))
    effect = Interval(*(sigma / PAPER[noise] for sigma in bounded))
    check = Check(f"{noise}: ours / the paper's", effect, *CLOSE)
    return check.doubted("not specified", SALT_AND_PEPPER) if noise == "salt_pepper" else check


def by_raw_error(grid: Grid, noises: Sequence[str] = tuple(PAPER)) -> list[Check]:
    grid = grid.where(conventions="authors")
    if grid.settings["eval.points"] != _AUTHORS_POINTS:
        raise Absent(f"scale.thresholds.authors_points={_AUTHORS_POINTS}, as in their notebooks")
    checks = [_against_the_paper(grid, "raw", noise) for noise in noises]
    # The model's own error uses up part of the 0.5, and so lowers every threshold.
    own = clean_error(lines(grid)[0]) * grid.settings["task.dim"]
    if own > _RAW_FLOOR:
        note = f"raw error {own:.3g} on clean prompts, above {_RAW_FLOOR}"
        return [check.doubted("too weak a model", note) for check in checks]
    return checks


def thresholds(grid: Grid, reading: Reading) -> list[Check]:
    (criterion,) = reading
    if criterion is Criterion.RAW:
        return by_raw_error(grid)
    ours = grid.where(conventions="ours")
    return [_against_the_paper(ours, criterion.value, noise) for noise in PAPER]
