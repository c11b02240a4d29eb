"""Finding the largest sigma at which a model meets a criterion, by bisection on fixed prompts."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.measures.errors import compute_errors
from icl_noise.measures.statistics import TAILS, resample_means
from icl_noise.predictors import Averaging, LeastSquares, NearestNeighbours, Predictor, Zero
from icl_noise.specs import EvalSpec, ThresholdSpec
from icl_noise.store.layout import Folder
from icl_noise.store.lineage import write_result

SATISFACTORY = 0.5
COMPARABLE = 1.1
_BASELINES = (LeastSquares(), NearestNeighbours(), Averaging(), Zero())
# The widest gaps, as ratios, that are interpolated: at the estimate and at the interval's ends.
_GAPS = (1.05, 1.2, 1.2)
# A miss by under a factor 2 may be beside a sigma that passes: halving leaves every sigma within
# a factor sqrt(2) of one that was tried, and an error grows at most as sigma squared.
_NEAR = math.log(2)

Margin = Callable[[float], Array]
"""Maps sigma to log(error / limit), for the prompts and each resample. At most 0 is met."""


class SearchResult(NamedTuple):
    """A threshold, its resamples and the sigmas tried. An end of the range means beyond it."""

    sigma: float
    draws: Array
    tried: dict[float, float]


def _find_last_crossings(sigmas: Array, margins: Array) -> Array:
    """Return the sigma at which each column of `margins` last crosses 0.

    That is 0 if the criterion is never met, and infinity if it is met at the last sigma.
    """
    met = margins <= 0
    last = len(sigmas) - 1 - met[::-1].argmax(axis=0)
    crossings = np.where(met[-1], np.inf, 0.0)
    (inside,) = np.nonzero(met.any(axis=0) & ~met[-1])
    left = last[inside]
    before, after = margins[left, inside], margins[left + 1, inside]
    # Error is close to a power of sigma, so interpolate between logarithms.
    share = before / (before - after)
    crossings[inside] = sigmas[left] * (sigmas[left + 1] / sigmas[left]) ** share
    return crossings


def _bisect_gap(sigmas: Array, crossings: Array, low: float) -> float | None:
    """Return the next sigma to try, or None once the estimate and its interval are bracketed."""
    ends = np.quantile(crossings[1:], TAILS, method="nearest")
    for target, widest in zip([crossings[0], *ends], _GAPS, strict=True):
        right = int(np.searchsorted(sigmas, target, side="right"))
        if right == 0 and sigmas[0] > low:
            return max(low, float(sigmas[0]) / 2)
        if 0 < right < len(sigmas) and sigmas[right] / sigmas[right - 1] > widest:
            return math.sqrt(sigmas[right] * sigmas[right - 1])
    return None


def _refine_near_miss(sigmas: Array, margins: Array) -> float | None:
    """Return a sigma beside a near miss, where a narrow window may still meet the criterion."""
    (met,) = np.nonzero(margins <= 0)
    padded = np.pad(margins, 1, constant_values=np.inf)
    is_dip = (margins < padded[:-2]) & (margins <= padded[2:]) & (margins < _NEAR)
    misses = [i for i in np.flatnonzero(is_dip)[::-1] if i > max(met, default=-1)]
    for miss in misses if len(met) else [margins.argmin(), *misses]:
        around = sigmas[max(0, miss - 1) : miss + 2]
        gaps = around[1:] / around[:-1]
        if (gaps > _GAPS[0]).any():
            return float(around[gaps.argmax()] * math.sqrt(gaps.max()))
    return None


def search_threshold(margin: Margin, low: float, high: float) -> SearchResult:
    """Halve sigma from `high` until the criterion is met, then bisect.

    Coming from above matters: a model beats exact solvers only once there is enough noise.
    """
    tried: dict[float, Array] = {}
    sigma: float | None = high
    while sigma is not None:
        tried[sigma] = margin(sigma)
        sigmas = np.array(sorted(tried))
        margins = np.array([tried[s] for s in sigmas])
        crossings = _find_last_crossings(sigmas, margins)
        sigma = _bisect_gap(sigmas, crossings, low) or _refine_near_miss(sigmas, margins[:, 0])
    crossings = crossings.clip(sigmas[0], sigmas[-1])
    ratios = {s: math.exp(tried[s][0]) for s in sorted(tried)}
    return SearchResult(float(crossings[0]), crossings[1:], ratios)


def _compute_mean_errors(predictor: Predictor, cell: EvalSpec) -> Array:
    """Return the error at the last k and its mean over k, for the prompts and each resample."""
    errors = compute_errors(predictor, [cell])[..., 0].astype(np.float64)
    if not np.isfinite(errors).all():
        raise UserError(f"errors at sigma {cell.sigma:g} are not finite: lower threshold.high")
    both = np.column_stack([errors[:, -1], errors.mean(axis=1)])
    return np.vstack([both.mean(axis=0), resample_means(both, cell.folds)]).T.clip(min=1e-300)


def find_thresholds(predictor: Predictor, folder: Folder, specs: Sequence[ThresholdSpec]) -> None:
    """Store each threshold, its bootstrap draws, and error over limit at each sigma tried."""
    means: Any = cache(_compute_mean_errors)  # several criteria ask for the same sigmas

    def compute_margin(spec: ThresholdSpec, sigma: float) -> Array:
        cell = spec.make_cell(sigma)
        last, mean = means(predictor, cell)
        match spec.criterion:
            case "satisfactory":
                ratio = last / SATISFACTORY
            case "raw":
                ratio = last * cell.compute_unit() / SATISFACTORY
            case "comparable":
                ratio = mean / (COMPARABLE * means(predictor, spec.make_cell(0.0))[1])
            case "beats_baselines":
                ratio = last / np.min([means(baseline, cell)[0] for baseline in _BASELINES], axis=0)
        return np.asarray(np.log(ratio))

    for spec in specs:
        sigma, draws, tried = search_threshold(partial(compute_margin, spec), spec.low, spec.high)
        # Short numbers keep an export small; the range's ends stay exact, as they mean "beyond".
        rounded = [d if d in (spec.low, spec.high) else float(f"{d:.5g}") for d in draws.tolist()]
        record = {"sigma": sigma, "probes": list(tried.items()), "draws": rounded}
        write_result(folder.threshold(spec.id), folder, predictor, spec, record)
