"""The cost of baselines, of many prompts, and of starting up."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import Row, timed
from benchmarks.plain import plain_baselines
from icl_noise.config.command import Command
from icl_noise.data.streams import Array
from icl_noise.measures.errors import answer_cells, draw_blocks
from icl_noise.predictors import Averaging, Baseline, LeastSquares, NearestNeighbours, Zero
from icl_noise.predictors.base import PREDICTION
from icl_noise.specs import EvalSpec
from icl_noise.sweep.compose import compose_grids, compose_job

NOISES = ("gaussian", "uniform", "exponential", "poisson", "multiplicative", "salt_pepper")
ROOT = Path(__file__).parents[1]
TRAIN = (sys.executable, str(ROOT / "launch" / "train.py"))


def noise_cells(*overrides: str) -> list[EvalSpec]:
    return [cell for noise in NOISES for cell in compose_job(f"noise={noise}", *overrides).cells]


def baselines(prompts: int = 1_280) -> Iterator[Row]:
    cells = noise_cells("sigma_test=[0.2,0.5,1]", "train.points=101", f"eval.prompts={prompts}")
    blocks = list(draw_blocks(cells))

    def predict(baseline: Baseline) -> Array:
        return np.concatenate([answer_cells(baseline, cells, b)[PREDICTION] for b in blocks])

    def ours() -> dict[str, Array]:
        baselines = (LeastSquares(), NearestNeighbours(), Averaging(), Zero())
        return {baseline.name: predict(baseline) for baseline in baselines}

    xs = np.concatenate([block[0].xs for block in blocks])
    seen = np.concatenate(
        [np.stack([prompts.seen for prompts in block], axis=-1) for block in blocks]
    )
    fast, fast_seconds = timed(ours)
    plain, seconds = timed(lambda: [plain_baselines(xs, seen[..., i]) for i in range(len(cells))])
    gap = max(
        np.max(np.abs(fast[name][..., i] - expected) / np.abs(expected).clip(min=1))
        for i, cell in enumerate(plain)
        for name, expected in cell.items()
    )
    ratio = seconds / fast_seconds
    yield Row(
        f"the paper's baselines over Fig 4's {len(cells)} cells, {prompts:,} prompts of 101 points",
        f"{ratio:.0f}x ({seconds:.0f} s against {fast_seconds:.2f} s); they differ by {gap:.0e}",
        "20x, equal to 1e-6",
        ratio >= 20 and gap <= 1e-6,
    )


# Run apart, since a process's peak memory never falls. It times all that follows training.
_EVALUATE = """
import resource, sys, time
from pathlib import Path
from icl_noise.store.layout import Store
from icl_noise.sweep.compose import compose_job
from icl_noise.sweep.worker import run_job
for prompts in (64, sys.argv[2]):
    job = compose_job("scale=smoke", "runtime.device=cpu", f"eval.prompts={prompts}")
    start = time.perf_counter()
    run_job(job, Store.create(Path(sys.argv[1])), lambda history: None)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024))
"""


def _evaluate(prompts: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as store:
        out = subprocess.check_output([sys.executable, "-c", _EVALUATE, store, str(prompts)])
    seconds, peak = map(float, out.split())
    return seconds, peak / 1e9


def scaling() -> Iterator[Row]:
    (few, _), (many, peak) = _evaluate(10_000), _evaluate(100_000)
    yield Row(
        "evaluation at 10x the prompts (100,000): tiny and 5 baselines, 6 cells, d = 20",
        f"{many / few:.1f}x ({many:.0f} s against {few:.1f} s); {peak:.2f} GB",
        "11x; under 2 GB",
        many / few <= 11 and peak < 2,
    )


def checking() -> Iterator[Row]:
    compose_job()  # Hydra's first composition imports its plugins
    rates = "recipe.lr=range(0.01,0.11,0.01)"
    _, seconds = timed(lambda: compose_grids(Command.parse(["-m", "seed=range(100)", rates])))
    yield Row("checking 1,000 jobs before the first starts", f"{seconds:.0f} s")


def startup() -> Iterator[Row]:
    sweep = ("-m", "noise=gaussian,uniform", "sigma_train=0,0.2,0.6", "scale=smoke")
    env = os.environ | {"WANDB_MODE": "offline", "PYTHONPROFILEIMPORTTIME": "1"}
    with tempfile.TemporaryDirectory() as folder:

        def imports_torch(*arguments: str) -> bool:
            done = subprocess.run(
                [*TRAIN, *arguments],
                cwd=folder,
                env=env,
                capture_output=True,
                text=True,
                check=True,
            )
            return bool(re.search(r"\| +torch$", done.stderr, re.MULTILINE))

        if not imports_torch(*sweep):
            raise RuntimeError("training imports torch, so the check for it is broken")
        for label, words in (("`--help`", ("--help",)), ("six jobs wholly in the store", sweep)):
            found, seconds = timed(lambda: imports_torch(*words))  # noqa: B023
            result = f"{seconds:.1f} s; torch is {'' if found else 'not '}imported"
            yield Row(label, result, "no torch", not found)
