"""What the studies share: their captions, and how they name and draw a predictor."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from icl_noise.data.streams import Array
from icl_noise.report import captions, facets
from icl_noise.report.grid import Grid
from icl_noise.report.intervals import Interval
from icl_noise.report.labels import predictor_label, with_options
from icl_noise.report.statistics import models_first
from icl_noise.specs.labels import NO_NOISE
from icl_noise.specs.settings import describe, distinguishing, text
from icl_noise.store.files import read_json

TITLES = {
    "transfer": "Transfer. Training noise by test noise",
    "shrinkage": "Shrinkage. The ridge penalty that is closest to each model",
    "influence": "Influence. How one label moves the prediction",
    "mixture_control": "Mixture control. Training on varied kinds, varied sigmas, both or neither",
    "tasks": "Tasks. Noisy training on four further tasks",
    "shift": "Shift. Tests that differ from training, with and without noise",
    "position": "Position. How much one bad label hurts, by its distance from the query",
    "worst_case": "Worst case. Labels that are changed at random, or where they hurt most",
    "architectures": "Architectures. Clean-trained networks under noise",
    "language_models": "Language models. Prompts as text, beside a trained network",
    "finetuning": "Fine-tuning. How many noisy steps make the converged model robust",
    "convergence": "Convergence. Robustness as clean training goes on",
    "attention": "Attention. Corrupted labels against clean ones",
    "fig3_finetuned": "Noisy fine-tuning. Figures 2 and 3 for the converged model",
    "fig3_authors": "The authors' setting. Figures 2 and 3 as their configs train",
    "mixed_noise": "Mixed noise. A published benchmark",
}
LINE = ["predictor", "predictor_options", "train_noise", "train_noise_options", "sigma_train"]
"""The columns that tell predictors apart, whatever their seed."""
_SHAPE = ("architecture", "model", "recipe.read_in")


def label_of(row: Mapping[Any, Any]) -> str:
    if not row["is_model"]:
        return predictor_label(row["predictor"], row["predictor_options"])
    noise = with_options(row["train_noise"], row["train_noise_options"])
    trained = "clean" if noise == NO_NOISE else f"on {noise} {text(row['sigma_train'])}"
    kind = row.get("kind") or ""
    return (
        kind if kind == row["predictor"] else ", ".join(filter(None, [kind, f"trained {trained}"]))
    )


def caption(grid: Grid, *notes: str) -> str:
    return captions.caption(grid, TITLES[grid.settings["study"]], *notes)


def probe_rows(grid: Grid, at: str, **intervals: Callable[[Array], Interval]) -> pd.DataFrame:
    """A row a predictor, `sigma_test`, place and measure, over all seeds. The models come first."""
    lines: dict[tuple[Any, ...], dict[tuple[str, str], Any]] = defaultdict(dict)
    shapes = distinguishing([{k: j.settings.get(k) for k in _SHAPE} for j in grid.jobs])
    for job in grid.jobs:
        # A language model goes by its name, and a network by what tells it from the others.
        kind = (
            describe(job.settings, shapes) if job.settings["train.steps"] else job.settings["model"]
        )
        for folder, cell_id, path in job.probes(grid.source.store):
            columns, record = folder.read_spec()["columns"], read_json(path)
            line = (*map(columns.get, LINE), kind * ("run_id" in columns), "run_id" in columns)
            lines[*line, record["spec"]["cell"]["sigma"]][folder.id, cell_id] = record
    # The noise cancels in the move that a push makes, so that needs no finite variance.
    results = grid.results
    infinite = results[~results.finite_mean & ~(results.infinite_variance & (at == "push"))]
    no_mean = set(zip(infinite.subject, infinite.cell_id, infinite.k, strict=True))

    def rows() -> Iterator[tuple[Any, ...]]:
        for line, by_seed in lines.items():
            for measure, interval in intervals.items():
                values = np.array([record["measures"][measure] for record in by_seed.values()])
                ids, record = next(iter(by_seed.items()))
                for i, place in enumerate(record["at"]):
                    k = place if at == "k" else record["spec"]["cell"]["points"] - 1
                    if (*ids, k) not in no_mean:
                        yield *line, place, measure, *interval(values[..., i])

    names = [*LINE, "kind", "is_model", "sigma_test", at, "measure", "value", "ci_low", "ci_high"]
    found = models_first(pd.DataFrame(rows(), columns=names))
    return found if (found.kind != "").any() else found.drop(columns="kind")


def named(rows: pd.DataFrame) -> pd.DataFrame:
    """With each model's label as `line`. A baseline has none."""
    names = [label_of(row) if row["is_model"] else None for row in rows.to_dict("records")]
    return rows.assign(line=pd.array(names))


def draw(ax: Axes, rows: pd.DataFrame, x: str) -> None:
    """A line of `value` for each predictor."""
    facets.lines(ax, named(rows).assign(error=rows.value), x, "line")
