"""The cost of `eval=robust`."""

from collections.abc import Iterator
from functools import partial

from benchmarks.common import Row, timed
from icl_noise import evaluate, sample_prompts
from icl_noise.data import Cauchy, Exponential, Gaussian, Laplace, Linear, StudentT, Uniform
from icl_noise.predictors import Huber, LeastAbsoluteDeviations, PosteriorMean, RidgeCV
from icl_noise.sweep.compose import compose_job


def cells(prompts: int = 1_280) -> Iterator[Row]:
    for noise in (Gaussian(), Uniform(), Exponential(), Laplace(), StudentT(), Cauchy()):
        cell = sample_prompts(Linear(dim=20), 41, noise, 1.0, prompts=prompts)
        opponents = (RidgeCV(), Huber(), LeastAbsoluteDeviations())
        others = sum(timed(partial(evaluate, baseline, cell))[1] for baseline in opponents)
        floor, seconds = timed(partial(evaluate, PosteriorMean(), cell))
        yield Row(
            f"{noise.name}: {prompts:,} prompts, d = 20, 41 points, sigma 1",
            f"{seconds + others:.0f} s, of which the floor takes {seconds:.0f} s; "
            f"its own error is at most {(floor.own_error / floor.error).max():.1%}",
            "under 60 s",
            seconds + others < 60,
        )


def tasks(prompts: int = 1_280) -> Iterator[Row]:
    """Each task's own baselines and those of `eval=robust`, at its default size."""
    for name in ("sparse", "relu", "tree", "classification", "pool"):
        job = compose_job(f"task={name}", "eval=robust", "sigma_test=0.2")
        (spec,) = job.cells
        cell = sample_prompts(spec.task, spec.points, spec.noise, spec.sigma, prompts=prompts)
        running = {
            key: baseline
            for key, baseline in job.baselines.items()
            if not baseline.why_left_out(spec)
        }
        found = {key: timed(partial(evaluate, baseline, cell)) for key, baseline in running.items()}
        slowest, total = (
            max(found, key=lambda key: found[key][1]),
            sum(s for _, s in found.values()),
        )
        result = f"{total:.0f} s, of which {slowest} takes {found[slowest][1]:.0f} s"
        if name == "classification":
            floor = found["posterior_mean"][0]
            result += (
                f"; the floor's own error is at most {(floor.own_error / floor.error).max():.1%}"
            )
        what = f"{name}: {prompts:,} prompts, d = 20, {spec.points} points, sigma 0.2"
        yield Row(what, result, "under 60 s", total < 60)
