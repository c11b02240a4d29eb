"""From checks on effects to holds, fails or inconclusive."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from icl_noise.report.grid import Absent, Grid
from icl_noise.report.intervals import Interval
from icl_noise.specs.settings import Settings

Outcome = Literal["holds", "fails", "inconclusive"]

WEAK = 0.05
"""A model with more clean error than this gets no verdict. The paper calls 0.5 satisfactory."""


@dataclass(frozen=True)
class Check:
    """An effect and the range in which the claim needs it."""

    what: str
    effect: Interval
    least: float = -math.inf
    most: float = math.inf
    doubt: str = ""
    """Why the model is too weak for this check, if it is."""

    @property
    def outcome(self) -> Outcome:
        _, low, high = self.effect
        if self.doubt:
            return "inconclusive"
        if self.least <= low and high <= self.most:
            return "holds"
        return "fails" if high < self.least or low > self.most else "inconclusive"

    @property
    def needs(self) -> str:
        if math.isinf(self.least):
            return f"at most {self.most:.3g}"
        if math.isinf(self.most):
            return f"at least {self.least:.3g}"
        return f"{self.least:.3g} to {self.most:.3g}"

    @property
    def slack(self) -> float:
        """How far inside its range the effect is, as a log ratio; below 0 outside it."""
        value = max(self.effect.value, 1e-300)
        if math.isnan(self.effect.value):
            return 0.0
        above = math.log(value / self.least) if self.least > 0 else math.inf
        return min(above, -math.log(value / self.most) if self.most < math.inf else math.inf)

    def doubted(self, reason: str) -> Self:
        return replace(self, doubt=self.doubt or reason)


def outcome_of(checks: Sequence[Check]) -> Outcome:
    outcomes = {check.outcome for check in checks}
    if "fails" in outcomes:
        return "fails"
    return "holds" if outcomes == {"holds"} else "inconclusive"


@dataclass(frozen=True)
class Claim:
    name: str
    experiment: str
    says: str
    test: str
    readings: Callable[[Grid], list[list[Check]]]
    """The claim holds if every check of any one reading does. Most have one reading."""
    clean_error: Callable[[Grid], float]
    """The largest clean error among the models that must be strong."""
    setting: Settings
    """The settings of the jobs that the claim is about. Other jobs of the sweep are ignored."""


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    outcome: Outcome
    checks: tuple[Check, ...] = ()
    """The checks of the reading that is kindest to the claim."""
    others: tuple[Check, ...] = ()
    note: str = ""

    @property
    def decisive(self) -> Check | None:
        """Of the checks with the claim's outcome, the one that is worst for the claim."""
        alike = (check for check in self.checks if check.outcome == self.outcome)
        return min(alike, key=lambda check: check.slack, default=None)


def _merit(checks: Sequence[Check]) -> tuple[int, int, float]:
    rank = ("fails", "inconclusive", "holds").index(outcome_of(checks))
    return rank, sum(c.outcome == "holds" for c in checks), min(c.slack for c in checks)


def judge(claim: Claim, grid: Grid | None) -> Verdict:
    if grid is None:
        return Verdict(claim, "inconclusive", note=f"experiment={claim.experiment} is not finished")
    try:
        grid = grid.where(**claim.setting)
        readings, error = claim.readings(grid), claim.clean_error(grid)
    except Absent as absent:
        return Verdict(claim, "inconclusive", note=f"the grid that was run lacks {absent}")
    if error > WEAK:
        reason = f"too weak a model: error {error:.3g} on clean prompts, above {WEAK}"
        readings = [[replace(check, doubt=reason) for check in checks] for checks in readings]
    best, *rest = sorted(readings, key=_merit, reverse=True)
    outcome = outcome_of(best)
    doubts = [check.doubt for check in best if check.doubt and outcome == "inconclusive"]
    others = tuple(check for checks in rest for check in checks)
    return Verdict(claim, outcome, tuple(best), others, doubts[0] if doubts else "")
