"""One effect, the range in which a claim needs it, and whether it lies there."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

from icl_noise.report.intervals import Interval

Doubt = Literal["too weak a model", "not specified", "unfair"]
"""`unfair`: the best possible predictor would fail the check, of a claim that is true of it."""
CheckOutcome = Literal["holds", "fails", "inconclusive"] | Doubt


@dataclass(frozen=True)
class Check:
    what: str
    effect: Interval
    least: float = -math.inf
    most: float = math.inf
    doubt: Doubt | None = None
    """Why the effect says nothing about the claim, if that is so."""
    note: str = ""

    @property
    def measured(self) -> CheckOutcome:
        """Whatever the doubt. A bound is outside the range, so a tie is no win."""
        _, low, high = self.effect
        if self.least < low and high < self.most:
            return "holds"
        return "fails" if high <= self.least or low >= self.most else "inconclusive"

    @property
    def outcome(self) -> CheckOutcome:
        return self.doubt or self.measured

    @property
    def needs(self) -> str:
        if math.isinf(self.least):
            return f"below {self.most:.3g}"
        if math.isinf(self.most):
            return f"above {self.least:.3g}"
        return f"{self.least:.3g} to {self.most:.3g}"

    @property
    def slack(self) -> float:
        """How far inside its range the effect is, as a log ratio; below 0 outside it."""
        value = max(self.effect.value, 1e-300)
        if math.isnan(self.effect.value):
            return 0.0
        above = math.log(value / self.least) if self.least > 0 else math.inf
        return min(above, -math.log(value / self.most) if self.most < math.inf else math.inf)

    def doubted(self, doubt: Doubt, note: str) -> Self:
        return self if self.doubt else replace(self, doubt=doubt, note=note)
