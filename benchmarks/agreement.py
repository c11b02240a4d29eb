"""Do the paired start and packed tokens change how a clean-trained model takes noise?

Each way is trained at two lengths whose clean errors lie on both sides of `GOAL`, and its errors
under noise are interpolated, between logarithms, to that clean error.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from benchmarks.common import SEEDS, Row, train_timed
from benchmarks.evaluation import NOISES
from icl_noise.data.streams import Array
from icl_noise.measures.errors import compute_errors
from icl_noise.report.intervals import ratio
from icl_noise.store.batches import compute_batch_means, compute_batch_sizes, leave_one_out
from icl_noise.sweep.compose import compose_job

GOAL, K, PROMPTS = 0.02, 10, 2_560
SHARED = ("model=deep", "model.layers=4", "recipe=precise", "task.dim=3")
WAYS = {"recipe.start=random": 400, "recipe.start=paired": 180, "recipe.read_in=packed": 150}
"""With the steps at which the search starts."""
TESTS = {
    **{f"{noise} 0.5": (f"noise={noise}", "sigma_test=0.5") for noise in NOISES},
    **{
        f"2 outliers of {s}": ("noise=outliers", "noise.count=2", f"sigma_test={s}")
        for s in (1, 10)
    },
}
_GROWTH, _LONGEST = 1.5, 6


@cache
def _log_errors(way: str, seed: int, rung: int) -> Array:
    """`(1 + batches, tests)`, the clean test first."""
    tests = [("sigma_test=0",), *TESTS.values()]
    cells = [compose_job(*SHARED, f"eval.prompts={PROMPTS}", *test).cells[0] for test in tests]
    steps = round(WAYS[way] * _GROWTH**rung)
    run = train_timed(*SHARED, way, f"train.steps={steps}", f"seed={seed}")
    return np.log(
        leave_one_out(
            compute_batch_means(compute_errors(run.model, cells)[:, K]),
            compute_batch_sizes(PROMPTS),
        )
    )


def _at_the_goal(way: str) -> Array:
    """`(seeds, 1 + batches, tests)`"""
    goal, rung, found = np.log(GOAL), 0, []
    for seed in SEEDS:
        while _log_errors(way, seed, rung)[0, 0] < goal:
            rung -= 1
        while _log_errors(way, seed, rung + 1)[0, 0] > goal:
            if (rung := rung + 1) > _LONGEST:
                raise RuntimeError(f"{way} did not reach {GOAL} with seed {seed}")
        worse, better = (_log_errors(way, seed, at) for at in (rung, rung + 1))
        share = (goal - worse[0, 0]) / (better[0, 0] - worse[0, 0])
        found.append((worse + share * (better - worse))[:, 1:])
    return np.array(found)


def agreement() -> Iterator[Row]:
    ordinary, *others = map(_at_the_goal, WAYS)
    for i, test in enumerate(TESTS):
        ratios = (ratio((other - ordinary)[..., i]) for other in others)
        paired, packed = (
            f"{ratio.value:.2f} [{ratio.low:.2f}, {ratio.high:.2f}]" for ratio in ratios
        )
        yield Row(test, f"{np.exp(ordinary[:, 0, i].mean()):.3g}; paired {paired}; packed {packed}")
