"""Do the two recipes, trained to the same clean error, agree under noise?"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.common import (
    PROMPTS,
    SEEDS,
    Row,
    Trained,
    clean_error,
    listed,
    seed_count,
    train_timed,
)
from benchmarks.evaluation import NOISES, noise_cells
from icl_noise.evaluation.errors import prompt_errors
from icl_noise.evaluation.statistics import summarise
from icl_noise.report import style

SIGMAS = (0, 0.1, 0.2, 0.4, 0.6, 0.8, 1)
PAPER_STEPS, K = 20_000, 10
Errors = NDArray[np.float32]


def _fast_match(goal: float, seed: int) -> Trained:
    """Bisect on the length of the run, and keep the run whose clean error is closest to `goal`."""
    short, long, tried = 60, 600, []
    for _ in range(6):
        steps = round((short * long) ** 0.5)
        run = train_timed("task.dim=5", f"train.steps={steps}", f"seed={seed}")
        error = clean_error(run.model, 5)[K]
        tried.append((abs(error - goal), run))
        short, long = (steps, long) if error > goal else (short, steps)
    return min(tried, key=lambda pair: pair[0])[1]


def _errors(run: Trained) -> Errors:
    """`(prompts, noises, sigmas)`"""
    sigmas = ",".join(map(str, SIGMAS))
    cells = noise_cells("task.dim=5", f"sigma_test=[{sigmas}]", f"eval.prompts={PROMPTS}")
    return prompt_errors(run.model, cells)[:, K].reshape(PROMPTS, len(NOISES), len(SIGMAS))


def _plot(curves: dict[str, Errors], stem: Path) -> None:
    looks = [{"color": "black", "marker": "X", "zorder": 3}, *style.model_styles(len(curves) - 1)]
    summaries = {label: summarise(errors) for label, errors in curves.items()}
    with style.theme():
        figure, axes = style.panels(len(NOISES))
        for i, ax in enumerate(axes):
            for (label, summary), look in zip(summaries.items(), looks, strict=True):
                ax.plot(SIGMAS, summary["error"][i], label=label, **look)
                band = summary["ci_low"][i], summary["ci_high"][i]
                ax.fill_between(SIGMAS, *band, color=look["color"], alpha=0.15, lw=0)
            ax.set(title=NOISES[i], xlabel=r"$\sigma_\mathrm{test}$")
        means = np.array([summary["error"] for summary in summaries.values()])
        for ax in axes:
            style.log_axis(ax, f"error at $k$ = {K}", means.min() / 1.5, means.max() * 1.5)
        caption = (
            f"Tiny models, linear task, d = 5, clean training. {PROMPTS:,} prompts, the same for "
            "every line. Bands are 90% bootstrap intervals over prompts."
        )
        style.save(style.with_legend(figure), caption, stem.with_suffix(".png"))


def agreement(stem: Path) -> Iterator[Row]:
    paper = train_timed("task.dim=5", "recipe=paper", f"train.steps={PAPER_STEPS}")
    goal = clean_error(paper.model, 5)[K]
    runs = [_fast_match(goal, seed) for seed in SEEDS]
    expected, fast = _errors(paper), [_errors(run) for run in runs]
    curves = {f"paper, seed 0, {PAPER_STEPS:,} steps": expected}
    for seed, run, errors in zip(SEEDS, runs, fast, strict=True):
        curves[f"fast, seed {seed}, {run.steps} steps"] = errors
    _plot(curves, stem)

    clean = [float(errors[:, 0, 0].mean()) for errors in fast]
    yield Row(
        f"`recipe=paper` and `recipe=fast`, d = 5: clean error at k = {K}",
        f"{goal:.4f} and, over {seed_count()}, {listed(clean, '.4f')}",
    )
    paired, base = summarise(np.mean(fast, axis=0) - expected), expected.mean(axis=0)
    for kind, gaps in (("", paired["error"]), ("relative ", paired["error"] / base)):
        at = np.unravel_index(np.abs(gaps).argmax(), gaps.shape)
        yield Row(
            f"their largest {kind}difference under noise: mean of fast, minus paper",
            f"{paired['error'][at]:+.3f} on {base[at]:.3f} ({paired['error'][at] / base[at]:+.0%}; "
            f"paired 90% interval {paired['ci_low'][at]:+.3f} to {paired['ci_high'][at]:+.3f}), "
            f"under {NOISES[at[0]]} at sigma {SIGMAS[at[1]]}",
        )
