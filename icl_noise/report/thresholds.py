"""Table 1's numbers: stored searches, combined over seeds, beside the paper's values."""

import math
from typing import NamedTuple

import numpy as np

from icl_noise.report.grid import Absent, Grid
from icl_noise.report.intervals import Interval, of_draws

PAPER = {
    "gaussian": 0.45,
    "uniform": 1.10,
    "exponential": 0.39,
    "poisson": 0.43,
    "multiplicative": 0.23,
    "salt_pepper": 0.22,
}
CRITERIA = {
    "satisfactory": "error at the last k is at most 0.5",
    "beats_baselines": "error at the last k is below all of least squares, 3-NN, averaging, zero",
    "comparable": "error averaged over k is at most 1.1 times that without noise",
    "raw": "squared error at the last k, not divided by E[f(x)^2], is at most 0.5",
}


class Threshold(NamedTuple):
    """0 stands for "met nowhere in the searched range", and infinity for "met at its top".

    The value is NaN where some seeds are outside the range and others are not.
    """

    sigma: Interval
    low: float
    high: float

    def _number(self, sigma: float) -> str:
        if sigma == 0:
            return f"< {self.low:.3g}"
        return f"> {self.high:.3g}" if math.isinf(sigma) else f"{sigma:#.3g}"

    def __str__(self) -> str:
        value, low, high = map(self._number, self.sigma)
        if math.isnan(self.sigma.value):
            return f"{low} to {high} by seed"
        return value if low == high and value[0] in "<>" else f"{value} [{low}, {high}]"


def threshold(line: Grid, criterion: str) -> Threshold:
    """`line` has one noise and one set of conventions."""
    records = [line.source.thresholds(job).get(criterion) for job in line.by_seed()]
    found = [record for record in records if record is not None]
    if len(found) < len(records):
        raise Absent(f"the criterion {criterion}")
    low, high = (found[0]["spec"][end] for end in ("low", "high"))

    def opened(sigma: float) -> float:
        return 0.0 if sigma <= low else math.inf if sigma >= high else float(sigma)

    values, draws = (np.array([record[key] for record in found]) for key in ("sigma", "draws"))
    seeds = list(map(opened, values))
    # A draw at an end of the range is only a bound. If 5% of a seed's are, the interval is open.
    ends = np.quantile(draws, [0.05, 0.95], axis=1, method="nearest")
    lowest, highest = opened(ends[0].min()), opened(ends[1].max())
    if all(0 < sigma < math.inf for sigma in seeds):
        value, left, right = of_draws(values, draws)
        left, right = (0.0 if lowest == 0 else left), (highest if highest > high else right)
        return Threshold(Interval(value, opened(left), opened(right)), low, high)
    value = seeds[0] if len(set(seeds)) == 1 else math.nan
    return Threshold(Interval(value, min(lowest, *seeds), max(highest, *seeds)), low, high)
