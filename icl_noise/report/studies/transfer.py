"""Does one model that is trained on the mixture match every specialist?"""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from icl_noise.report import markup, statistics, style
from icl_noise.report.exhibits import Drawing, Exhibit, Output
from icl_noise.report.grid import Absent, Grid
from icl_noise.report.intervals import jackknife, over_seeds
from icl_noise.report.labels import literal, with_options
from icl_noise.report.studies import lines
from icl_noise.specs.settings import text
from icl_noise.store.experiments import TRAINING_NOISE

_TEST = ["test_noise", "test_noise_options", "sigma_test"]


def _noise_label(name: str, options: str, sigma: float) -> str:
    return f"{with_options(name, options)} {text(sigma)}"


def _test_label(row: "pd.Series[Any]") -> str:
    return _noise_label(*row[_TEST])


def _numbers(results: pd.DataFrame) -> pd.DataFrame:
    """A row a predictor, test noise and k that has a floor, over all seeds."""
    rows = statistics.with_statistic(results, results.heavy_tails)
    rows = statistics.as_excess(rows.assign(posterior_mean=(rows.error - rows.excess)))
    keys = [*lines.LINE, "is_model", *_TEST, "k", "statistic"]
    floors = rows.groupby(keys, dropna=False, sort=False).posterior_mean.first().to_numpy()
    rows = over_seeds(rows, keys, lowest=-math.inf).assign(posterior_mean=floors)
    rows = statistics.without_false_intervals(rows)
    return statistics.models_first(rows.rename(columns={"error": "excess"}))


def _short(value: float) -> str:
    return f"{value:.4f}" if abs(value) < 1 else f"{value:.3g}"


def _heat_map(rows: pd.DataFrame) -> Figure:
    rows = rows.assign(
        line=[lines.label_of(row) for row in rows.to_dict("records")],
        test=[
            f"{literal(_test_label(row))}\n{row.statistic}: {_short(row.posterior_mean)}"
            for _, row in rows.iterrows()
        ],
    )
    (ys, names), (xs, tests) = pd.factorize(rows.line), pd.factorize(rows.test)
    values = np.full((max(1, len(names)), max(1, len(tests))), np.nan)
    values[ys, xs] = rows.excess
    size = (max(7, 3 + 0.95 * len(tests)), 1.6 + 0.34 * len(names))
    figure = Figure(figsize=size, layout="constrained")
    ax = figure.add_subplot()
    norm = SymLogNorm(style.EXCESS_LINEAR_BELOW, linscale=0.3, vmin=0, vmax=1, clip=True)
    image = ax.imshow(values, cmap="YlOrRd", norm=norm, aspect="auto")
    for x, y, (_, row) in zip(xs.tolist(), ys.tolist(), rows.iterrows(), strict=True):
        half = max(row.ci_high - row.excess, row.excess - row.ci_low)
        words = _short(row.excess) + ("" if math.isnan(half) else f"\n±{_short(half)}")
        colour = "white" if norm(row.excess) > 0.65 else "black"
        ax.text(x, y, words, ha="center", va="center", fontsize=7, color=colour)
        if [row.train_noise, row.train_noise_options, row.sigma_train] == list(row[_TEST]):
            ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, ec="black", lw=1.4))
    ax.axhline(rows.line[rows.is_model].nunique() - 0.5, color="white", lw=4)
    ax.set_xticks(range(len(tests)), list(tests), fontsize=8)
    ax.set_yticks(range(len(names)), map(literal, names))
    ax.set_xlabel("test noise and sigma, and the posterior mean's error")
    ax.grid(visible=False)
    figure.colorbar(image, label=r"excess / $E[f(x)^2]$", format="{x:g}")
    return figure


def _differences(grid: Grid) -> Iterator[tuple[Any, ...]]:
    """Mean errors at the last k, paired by seed and by prompt."""
    tests = dict.fromkeys(tuple(job.settings[key] for key in _TEST[:2]) for job in grid.jobs)
    mixtures = dict.fromkeys(
        (job.settings["noise_options"], job.settings["sigma_train"])
        for job in grid.jobs
        if job.settings["noise"] == "mixture"
    )
    for (noise, options), sigma, mixture in product(tests, grid.sigmas, mixtures):
        tested = grid.where(test_noise=noise, test_noise_options=options)
        trained = [(noise, options, sigma), ("mixture", *mixture)]
        try:
            special, mixed = (
                tested.where(**dict(zip(TRAINING_NOISE, one, strict=True))).errors(sigma)[..., -1]
                for one in trained
            )
        except Absent:
            continue
        errors = special[:, 0].mean(), mixed[:, 0].mean()
        yield noise, options, sigma, *mixture, *errors, *jackknife(mixed - special)


def _against_specialists(grid: Grid, output: Output) -> list[Exhibit]:
    names = ["mixture_options", "mixture_sigma", "specialist", "mixture", "difference"]
    rows = pd.DataFrame(_differences(grid), columns=[*_TEST, *names, "ci_low", "ci_high"])
    if rows.empty or (grid.results.heavy_tails & ~grid.results.infinite_variance).any():
        return []
    output.text("transfer_mixture.csv", markup.csv(rows))
    table = pd.DataFrame(
        {
            "test noise": _test_label(row),
            "specialist": _short(row.specialist),
            "mixture": _short(row.mixture),
            "mixture less specialist [90%]": f"{row.difference:+.4f} "
            f"[{row.ci_low:+.4f}, {row.ci_high:+.4f}]",
            "the mixture is": "worse"
            if row.ci_low > 0
            else "better"
            if row.ci_high < 0
            else "not told apart",
            "trained on": _noise_label("mixture", row.mixture_options, row.mixture_sigma),
        }
        for _, row in rows.iterrows()
    )
    words = (
        f"Mean error at the last k, with intervals over {grid.covered}. A model's outputs are "
        "bounded, so its mean error exists under every noise."
    )
    return [Exhibit(table, words)]


def write(grid: Grid, output: Output) -> list[Exhibit]:
    rows = _numbers(results := grid.results)
    last = rows[rows.k == rows.k.max()]
    notes = [
        f"At k = {text(rows.k.max())}, ± the longer side of a 90% interval over {grid.covered}."
    ]
    notes += [
        "A specialist, which is a model trained on the noise that it is tested on, is outlined.",
        statistics.floor_note(results[results.k == rows.k.max()], False),
    ]
    if rows.empty:
        notes = ["Nothing is drawn, since no test noise has a posterior mean."]
    if (last.statistic == "median").any():
        notes += [
            *statistics.median_notes(results[results.k == rows.k.max()]),
            statistics.floor_note(results, True),
        ]
    words = lines.caption(grid, *notes, *statistics.left_out(grid.jobs))
    heat_map = output.figure("transfer", Drawing(rows, words, lambda: _heat_map(last)))
    return [heat_map, *_against_specialists(grid, output)]
