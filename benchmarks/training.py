"""Time to a given quality."""

import statistics
from collections.abc import Iterator

import torch

from benchmarks.common import (
    SEEDS,
    TINY,
    Row,
    clean_error,
    listed,
    reference_step,
    seed_count,
    timed,
    train_costed,
    train_timed,
)
from benchmarks.plain import PlainModel

RACE_GOAL = 0.10
# A decaying rate needs its length in advance, so each length is a run of its own.
RACE_LENGTHS = (140, 160, 180, 200, 230, 260, 300, 400, 600)
PLAIN_CHECK_EVERY, PLAIN_GIVES_UP = 500, 100_000
LONG_RUN = ("model=small", "train.steps=10000", "recipe.focus=0.01")
GPU_RUN = (
    "model=deep",
    "model.layers=20",
    "recipe=precise",
    "train.steps=5000",
    "recipe.batch_size=512",
    "curriculum.share=0.08",
    "train.precision=bfloat16",
    "runtime.compile=true",
    "runtime.device=cuda",
)


def _plain_race(seed: int) -> tuple[int, float]:
    torch.manual_seed(seed)
    model, seconds = PlainModel(5, 11, TINY, "cpu"), 0.0
    for steps in range(PLAIN_CHECK_EVERY, PLAIN_GIVES_UP, PLAIN_CHECK_EVERY):
        seconds += timed(lambda: [model.step() for _ in range(PLAIN_CHECK_EVERY)])[1]
        if clean_error(model, 5)[10] <= RACE_GOAL:
            return steps, seconds
    raise RuntimeError(f"the plain way did not reach {RACE_GOAL} with seed {seed}")


def _fast_race(seed: int) -> tuple[int, float]:
    for steps in RACE_LENGTHS:
        trained = train_timed("task.dim=5", f"train.steps={steps}", f"seed={seed}")
        if clean_error(trained.model, 5)[10] <= RACE_GOAL:
            return steps, trained.seconds
    raise RuntimeError(f"recipe=fast did not reach {RACE_GOAL} with seed {seed}")


def race() -> Iterator[Row]:
    # Torch's first optimiser imports for seconds; neither side is charged for that.
    train_timed("task.dim=5", "train.steps=5")
    pairs = [(_plain_race(seed), _fast_race(seed)) for seed in SEEDS]
    plain, fast = map(list, zip(*pairs, strict=True))
    ratio = statistics.median(s for _, s in plain) / statistics.median(s for _, s in fast)

    def told(runs: list[tuple[int, float]]) -> str:
        return (
            f"{listed([s for _, s in runs], '.1f')} s ({listed([n for n, _ in runs], 'd')} steps)"
        )

    yield Row(
        f"tiny, d = 5: time to error {RACE_GOAL:.2f} at k = 10, median of {seed_count()}",
        f"{ratio:.0f}x. Plain {told(plain)}; fast {told(fast)}",
        "100x",
        ratio >= 100,
    )


def small() -> Iterator[Row]:
    runs = [train_costed("model=small", f"seed={seed}") for seed in SEEDS]
    errors = [clean_error(run.model, 20)[40] for run, _ in runs]
    costs = [cost for _, cost in runs]
    yield Row(
        f"`model=small` at `scale=laptop`, d = 20: error at k = 40, {seed_count()}",
        f"{listed(errors, '.4f')}, in {listed(costs, '.0f')} reference steps "
        f"({listed([run.seconds for run, _ in runs], '.0f')} s)",
        "0.02 within 100",
        max(errors) <= 0.02 and max(costs) <= 100,
    )


def long() -> Iterator[Row]:
    # Elsewhere bfloat16 is emulated, and far slower than float32.
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    overrides = (*LONG_RUN, "train.precision=bfloat16") if native else LONG_RUN
    run, cost = train_costed(*overrides)
    error = clean_error(run.model, 20)
    yield Row(
        f"best error at d = 20: `{' '.join(overrides)}`",
        f"{error[40]:.4f} at k = 40 and {error[20]:.3f} at k = 20, in {cost:.0f} reference steps "
        f"({run.seconds:.0f} s)",
        "0.004 and 0.10 within 1,000",
        error[40] <= 0.004 and error[20] <= 0.10 and cost <= 1_000,
    )


def gpu() -> Iterator[Row]:
    name = torch.cuda.get_device_name()
    yield Row(f"a reference step on {name}", f"{reference_step('cuda') * 1e3:.1f} ms")
    run = train_timed(*GPU_RUN)
    error = clean_error(run.model, 20)
    yield Row(
        f"on {name}: `{' '.join(GPU_RUN)}`",
        f"{error[40]:.4f} at k = 40 and {error[20]:.3f} at k = 20, in {run.seconds:.0f} s",
        "0.0006 and 0.02 within 120 s",
        error[40] <= 0.0006 and error[20] <= 0.02 and run.seconds <= 120,
    )
