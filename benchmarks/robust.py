"""The cost of `eval=robust`."""

from collections.abc import Iterator
from functools import partial

from benchmarks.common import Row, timed
from icl_noise import evaluate, sample_prompts
from icl_noise.data import Cauchy, Exponential, Gaussian, Laplace, Linear, StudentT, Uniform
from icl_noise.predictors import Huber, LeastAbsoluteDeviations, PosteriorMean, RidgeCV


def cells(prompts: int = 1_280) -> Iterator[Row]:
    for noise in (Gaussian(), Uniform(), Exponential(), Laplace(), StudentT(), Cauchy()):
        cell = sample_prompts(Linear(dim=20), 41, noise, 1.0, prompts=prompts)
        opponents = (RidgeCV(), Huber(), LeastAbsoluteDeviations())
        others = sum(timed(partial(evaluate, one, cell))[1] for one in opponents)
        floor, seconds = timed(partial(evaluate, PosteriorMean(), cell))
        yield Row(
            f"{noise.name}: {prompts:,} prompts, d = 20, 41 points, sigma 1",
            f"{seconds + others:.0f} s, of which the floor takes {seconds:.0f} s; "
            f"its own error is at most {(floor.own_error / floor.error).max():.1%}",
            "under 60 s",
            seconds + others < 60,
        )
