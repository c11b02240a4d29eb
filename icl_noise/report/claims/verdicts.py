"""From the checks of every reading of a claim to one verdict."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from typing import Literal

from icl_noise.report.claims.checks import Check, CheckOutcome
from icl_noise.report.claims.measures import lines
from icl_noise.report.claims.readings import Choice, Reading
from icl_noise.report.grid import Absent, Grid
from icl_noise.specs.settings import Settings

Outcome = CheckOutcome | Literal["depends", "one seed", "not run"]
_SETTLED = ("holds", "fails")


@dataclass(frozen=True)
class Claim:
    name: str
    experiment: str
    says: str
    test: str
    checks: Callable[[Grid, Reading], list[Check]]
    choices: tuple[type[Choice], ...]
    weakness: Callable[[Grid], str | None]
    """Why the models are too weak for the claim, if they are."""
    setting: Settings
    """The settings of the jobs that the claim is about. Other jobs of the sweep are ignored."""
    elsewhere: Mapping[Choice, str] = field(default_factory=dict)
    """The choices that are judged on another experiment."""
    unspecified: str = ""
    """What the paper leaves out, if without it no result could refute the claim."""


@dataclass(frozen=True)
class Judged:
    """One reading of a claim."""

    reading: Reading
    checks: tuple[Check, ...] = ()
    lacks: str = ""
    trainings: int = 0
    """How many models, trained from different seeds, stand behind each line."""

    @property
    def name(self) -> str:
        return ", ".join(choice.value for choice in self.reading)

    @property
    def outcome(self) -> Outcome:
        """What the paper does not specify can neither make a reading fail nor keep it open."""
        if self.lacks:
            return "not run"
        found = {check.outcome for check in self.checks}
        order: Iterable[Outcome] = ("unfair", "fails", "too weak a model", "inconclusive", "holds")
        return next((outcome for outcome in order if outcome in found), "not specified")

    @property
    def decisive(self) -> Check | None:
        """Of the checks with the reading's outcome, the one that is worst for the claim."""
        alike = (check for check in self.checks if check.outcome == self.outcome)
        return min(alike, key=lambda check: check.slack, default=None)

    @property
    def note(self) -> str:
        return self.decisive.note if self.decisive else self.lacks


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    outcome: Outcome
    readings: tuple[Judged, ...]
    note: str = ""


def _judged(claim: Claim, reading: Reading, grids: Mapping[str, Grid]) -> Judged:
    name = next((claim.elsewhere[c] for c in reading if c in claim.elsewhere), claim.experiment)
    if name not in grids:
        return Judged(reading, lacks=f"experiment={name} is not finished")
    try:
        grid = grids[name].where(**claim.setting)
        checks, weakness = claim.checks(grid, reading), claim.weakness(grid)
    except Absent as absent:
        return Judged(reading, lacks=f"the grid that was run lacks {absent}")
    if weakness:
        checks = [replace(check, doubt="too weak a model", note=weakness) for check in checks]
    trainings = min(len({job.run_id for job in line.jobs}) for line in lines(grid))
    return Judged(reading, tuple(checks), trainings=trainings)


def _turns_on(claim: Claim, readings: Sequence[Judged]) -> str:
    """The choices that alone take a reading from holding to failing, or else that change one."""
    flips, changes = set(), set()
    for one, other in combinations(readings, 2):
        apart = [type(a) for a, b in zip(one.reading, other.reading, strict=True) if a != b]
        if len(apart) == 1 and one.outcome != other.outcome:
            changes.add(apart[0])
            if {one.outcome, other.outcome} == set(_SETTLED):
                flips.add(apart[0])
    chosen = flips or changes or claim.choices
    return "on " + "; ".join(kind.question() for kind in claim.choices if kind in chosen)


def _together(claim: Claim, readings: Sequence[Judged]) -> tuple[Outcome, str]:
    by_outcome = {one.outcome: one for one in reversed(readings)}
    if set(_SETTLED) <= set(by_outcome):
        return "depends", _turns_on(claim, [one for one in readings if not one.lacks])
    unsettled: Iterable[Outcome] = ("too weak a model", "not run", "not specified")
    for outcome in unsettled:
        if outcome in by_outcome:
            return outcome, by_outcome[outcome].note
    if "inconclusive" in by_outcome:
        return "inconclusive", "an interval spans its bound"
    (agreed,) = by_outcome
    if agreed == "fails" and claim.unspecified:
        return "not specified", f"every reading fails, but {claim.unspecified}"
    left_out = [c for one in readings for c in one.checks if c.outcome == "not specified"]
    if agreed == "holds" and left_out:
        return "not specified", f"the rest holds, but {left_out[0].note}"
    if min(one.trainings for one in readings) == 1:
        return "one seed", f"every reading {agreed}"
    return agreed, ""


def judge(claim: Claim, grids: Mapping[str, Grid]) -> Verdict:
    """`grids` are finished, and keyed by experiment."""
    readings = tuple(_judged(claim, reading, grids) for reading in product(*claim.choices))
    outcome, note = _together(claim, [one for one in readings if one.outcome != "unfair"])
    return Verdict(claim, outcome, readings, note)
