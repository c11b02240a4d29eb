"""What `model=deep` and `recipe=precise` reach, beside `recipe=fast`."""

import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import (
    PROMPTS,
    SEEDS,
    Row,
    clean_error,
    listed,
    seed_count,
    timed,
    train_timed,
)
from icl_noise import evaluate, load_model, load_prompts, load_results, sample_prompts
from icl_noise.data import Gaussian, Linear
from icl_noise.models import pretrained
from icl_noise.predictors import Predictor, Ridge

ROOT = Path(__file__).parents[1]
DEEP = ("model=deep", "recipe=precise")
TIGHTER = "recipe.target=given_seen"
SPECIALIST = (*DEEP, TIGHTER, "task.dim=3", "train.points=21", "train.steps=1500", "sigma_train=1")


def deep() -> Iterator[Row]:
    # Torch's first optimiser imports for seconds; neither side is charged for that.
    train_timed("task.dim=5", "train.steps=5")
    pairs = [[train_timed(*one, f"seed={s}") for one in (["model=small"], DEEP)] for s in SEEDS]
    small, ours = zip(*pairs, strict=True)
    errors = [[clean_error(run.model, 20)[40] for run in runs] for runs in (small, ours)]
    seconds = [[run.seconds for run in runs] for runs in (small, ours)]
    share = statistics.median(seconds[1]) / statistics.median(seconds[0])
    yield Row(
        f"`{' '.join(DEEP)}` against `model=small`, d = 20: error at k = 40, {seed_count()}",
        f"{listed(errors[1], '.4f')} in {listed(seconds[1], '.0f')} s, against "
        f"{listed(errors[0], '.4f')} in {listed(seconds[0], '.0f')} s: {share:.2f} of the time",
        "0.005 in 0.33 of the time",
        max(errors[1]) <= 0.005 and share <= 1 / 3,
    )


def _quality(model: Predictor) -> tuple[str, bool]:
    found = evaluate(model, sample_prompts(Linear(dim=20), 101, prompts=PROMPTS))
    words = [f"{found.error[20]:.4f} [{found.ci_low[20]:.4f}, {found.ci_high[20]:.4f}] at k = 20"]
    words += [f"{found.error[k]:.5f} at k = {k}" for k in (40, 100)]
    return ", ".join(words), bool(found.error[20] <= 0.02 and found.error[40] <= 0.0006)


def shipped() -> Iterator[Row]:
    model = load_model("pretrained")
    words, met = _quality(model)
    yield Row("the shipped model on clean prompts [90%]", words, "0.02 and 0.0006", met)
    errors = evaluate(model, sample_prompts(model.task, 41, Gaussian(), 1, prompts=PROMPTS)).error
    words = ", ".join(f"{errors[k]:.2f} at k = {k}" for k in (10, 20, 40))
    yield Row("the same under Gaussian noise of sigma 1", words, "a rise", errors[20] > errors[10])


def garg() -> Iterator[Row]:
    """Runs the commands that made the shipped model."""
    with tempfile.TemporaryDirectory() as store:
        program = [sys.executable, str(ROOT / "launch" / "train.py"), f"store={store}"]
        program += ["wandb.mode=disabled", "runtime.device=cpu"]
        commands = [[*program, *shlex.split(one)[1:]] for one in pretrained.record()["commands"]]
        _, seconds = timed(lambda: [subprocess.run(one, check=True) for one in commands])
        results = load_results(store)
        words, met = _quality(
            load_model(results.sort_values("train_points").run_id.dropna().iloc[-1], store)
        )
    target = "0.02 and 0.0006 within 3,600 s"
    yield Row("those commands", f"{words}, in {seconds:.0f} s", target, met and seconds <= 3_600)


def floor() -> Iterator[Row]:
    prompts = sample_prompts(Linear(dim=20), 41, Gaussian(), 0.6, prompts=PROMPTS)
    lowest = evaluate(Ridge(), prompts).error.mean()
    for words in (("model=deep",), DEEP, (*DEEP, TIGHTER)):
        runs = (train_timed(*words, "sigma_train=0.6", f"seed={seed}") for seed in SEEDS)
        above = [evaluate(run.model, prompts).error.mean() / lowest - 1 for run in runs]
        measure = f"`{' '.join(words)}`, trained and tested at sigma 0.6, d = 20, {seed_count()}"
        yield Row(measure, listed(above, "+.1%"), "3%", max(above) <= 0.03)


def heavy_tails() -> Iterator[Row]:
    """The transfer study's prompts, floor and specialists are read from the shipped results."""
    reference = ROOT / "outputs" / "reference"
    study = load_results(reference, "transfer-laptop").query("k == 20")
    for noise in ("laplace", "student_t", "cauchy"):
        rows, statistic = (
            study[study.test_noise == noise],
            "median" if noise == "cauchy" else "error",
        )
        lowest = rows[statistic][rows.predictor == "posterior_mean"].item()
        before = rows[rows.train_noise == noise].sort_values("seed")[statistic] / lowest - 1
        prompts = load_prompts(rows.cell_id.iloc[0], reference)
        runs = (train_timed(*SPECIALIST, f"noise={noise}", f"seed={seed}") for seed in SEEDS)
        above = [evaluate(run.model, prompts)[statistic][20] / lowest - 1 for run in runs]
        yield Row(
            f"{noise}{', by medians' * (noise == 'cauchy')}, {seed_count()}",
            f"{listed(above, '+.0%')}, against the study's {listed(before.tolist(), '+.0%')}",
            "10%",
            bool(np.max(above) <= 0.1),
        )
