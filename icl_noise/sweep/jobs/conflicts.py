"""What is wrong with a config whose values are each fine alone."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from icl_noise.data import Noise
from icl_noise.data.prompts import drawn_at_once
from icl_noise.predictors.base import WithKs
from icl_noise.specs import EvalSpec, ThresholdSpec, TrainSpec
from icl_noise.store import columns
from icl_noise.sweep.jobs.config import Config
from icl_noise.training.targets import why_invalid

# One cell's per-prompt errors are held in memory: 2 GB of float32 at this size.
MAX_ERRORS = 500_000_000


def noise_problems(keys: tuple[str, str], noise: Noise, sigma: float, points: int) -> list[str]:
    noise_key, sigma_key = keys
    if sigma > noise.max_sigma:
        return [f"{sigma_key}={sigma:g}: {noise.name} allows at most {noise.max_sigma:.6g}"]
    try:
        if sigma:
            noise.check_length(points)
    except ValueError as error:
        return [f"{noise_key}={noise.name}: {error}"]
    return []


def highest_threshold(config: Config) -> float:
    return min(config.threshold.high, config.test_noise.max_sigma)


def _baseline_problems(config: Config) -> Iterator[str]:
    chosen = {one: key for key, one in config.baseline.items() if one is not None}
    for one, key in chosen.items():
        ks = one.ks if isinstance(one, WithKs) else None
        if isinstance(ks, tuple) and ks[-1] >= config.eval.points:
            where = f"baseline.{key}.ks" if config.eval.ks is None else "eval.ks"
            yield f"{where}: {ks[-1]} is past the last k, which is {config.eval.points - 1}"
    names = Counter(tuple(columns.named("predictor", one).values()) for one in chosen)
    for (name, _), count in names.items():
        if count > 1:
            yield f"baseline: results could not tell {count} classes named {name} apart; set `name`"


def config_problems(config: Config, train: TrainSpec) -> list[str]:
    test = config.eval
    problems = noise_problems(("noise", "sigma_train"), config.noise, train.sigma, train.points)
    for sigma in config.sigma_test:
        problems += noise_problems(
            ("test_noise", "sigma_test"), config.test_noise, sigma, test.points
        )
    if config.threshold.criteria:
        low, high = config.threshold.low, highest_threshold(config)
        if low >= high:
            problems.append(f"threshold.low={low:g}: should be below the range's top, {high:g}")
        keys = ("test_noise", "threshold.high")
        problems += noise_problems(keys, config.test_noise, high, test.points)
    if test.prompts * test.points > MAX_ERRORS:
        problems.append(
            f"eval.prompts={test.prompts}: times eval.points it should be at most {MAX_ERRORS:,}"
        )
    problems += _baseline_problems(config)
    if not problems and (why := why_invalid(train)):
        problems.append(f"recipe.target={train.recipe.target}: {why}")
    if train.precision == "tf32" and config.runtime.device in ("cpu", "mps"):
        problems.append(f"train.precision=tf32: needs CUDA, not {config.runtime.device}")
    reached = train.stage(train.steps - 1)
    if train.origin and test.points > train.positions:
        problems.append(f"eval.points={test.points}: this model has {train.positions} positions")
    if test.extrapolate:
        return problems
    if test.points > train.points:
        problems.append(
            f"eval.points={test.points}: longer than train.points={train.points}; "
            "add eval.extrapolate=true to test past the trained length"
        )
    elif config.imported and reached.dims < train.task.dim:
        problems.append(
            f"imported: this model's training got only to {reached.dims} of {train.task.dim} "
            "dimensions; add eval.extrapolate=true to test it on all"
        )
    elif reached.dims < train.task.dim:
        problems.append(
            f"train.steps={train.steps}: curriculum={train.curriculum.name} gets only to "
            f"{reached.dims} of {train.task.dim} dimensions and {reached.points} points; train "
            "longer, use curriculum=proportional, or add eval.extrapolate=true"
        )
    return problems


def tail_problems(
    config: Config, cells: Sequence[EvalSpec], thresholds: Sequence[ThresholdSpec]
) -> Iterator[str]:
    """These rest on means, and under a noise of infinite variance the means do not exist."""
    reason = f"has no meaning under {config.test_noise.name} noise, whose variance is infinite"
    for spec in thresholds:
        has_no_mean = spec.criterion == "beats_baselines" or spec.target == "noisy"
        if has_no_mean and spec.cell(spec.high).infinite_variance:
            against = " against the noisy label" * (spec.target == "noisy")
            yield f"threshold.criteria={spec.criterion}: its mean error{against} {reason}"
    if config.study == "shrinkage" and any(cell.infinite_variance for cell in cells):
        yield f"test_noise: the mean distance from ridge {reason}"


def _memory() -> float:
    """The bytes that a process may use here."""
    if os.name != "posix":
        return float("inf")
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return physical if limit == resource.RLIM_INFINITY else min(physical, limit)


def memory_problems(config: Config) -> Iterator[str]:
    """From lower bounds, so that nothing is refused which would fit."""
    task, size, test = config.task, config.model, config.eval
    rows = drawn_at_once(task, [config.test_noise], test.prompts)
    batch = 0 if config.imported else config.recipe.batch_size * config.train.points
    weights = size.layers * (4 + 2 * size.expansion) * size.width**2
    kept = (
        batch * size.layers * size.width * (8 + size.expansion) * (config.runtime.device == "cpu")
    )
    needs = {
        # The inputs, and the copy or the features that a predictor gets.
        f"eval.points={test.points}: a block of {rows} test prompts at task.dim={task.dim}": (
            8 * rows * test.points * (task.dim + task.unknowns)
        ),
        f"recipe.batch_size={config.recipe.batch_size}: a training step of this model": (
            12 * batch * task.dim + 4 * (weights + kept)
        ),
    }
    for what, needed in needs.items():
        if needed > _memory():
            yield f"{what} needs at least {needed / 1e9:.1f} GB; there are {_memory() / 1e9:.1f}"
