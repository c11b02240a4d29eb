"""What the three figures share: their captions, and how they name and draw a predictor."""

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
from icl_noise.specs.settings import text
from icl_noise.store.columns import NO_NOISE
from icl_noise.store.files import read_json

TITLES = {
    "transfer": "Transfer. Training noise by test noise",
    "shrinkage": "Shrinkage. The ridge penalty that is closest to each model",
    "influence": "Influence. How one label moves the prediction",
}
LINE = ["predictor", "predictor_options", "train_noise", "train_noise_options", "sigma_train"]
"""The columns that tell predictors apart, whatever their seed."""


def label_of(row: Mapping[Any, Any]) -> str:
    if not row["is_model"]:
        return predictor_label(row["predictor"], row["predictor_options"])
    if row["train_noise"] == NO_NOISE:
        return "trained clean"
    noise = with_options(row["train_noise"], row["train_noise_options"])
    return f"trained on {noise} {text(row['sigma_train'])}"


def caption(grid: Grid, *notes: str) -> str:
    return captions.caption(grid, TITLES[grid.settings["study"]], *notes)


def probe_rows(grid: Grid, at: str, **intervals: Callable[[Array], Interval]) -> pd.DataFrame:
    """A row a predictor, `sigma_test`, place and measure, over all seeds. The models come first."""
    lines: dict[tuple[Any, ...], dict[str, Any]] = defaultdict(dict)
    for job in grid.jobs:
        for folder, _, path in job.probes(grid.source.store):
            columns, record = folder.read_spec()["columns"], read_json(path)
            line = (*map(columns.get, LINE), "run_id" in columns)
            lines[*line, record["spec"]["cell"]["sigma"]][folder.id] = record

    def rows() -> Iterator[tuple[Any, ...]]:
        for line, by_seed in lines.items():
            for measure, interval in intervals.items():
                values = np.array([record["measures"][measure] for record in by_seed.values()])
                for i, place in enumerate(next(iter(by_seed.values()))["at"]):
                    yield *line, place, measure, *interval(values[..., i])

    names = [*LINE, "is_model", "sigma_test", at, "measure", "value", "ci_low", "ci_high"]
    return models_first(pd.DataFrame(rows(), columns=names))


def draw(ax: Axes, rows: pd.DataFrame, x: str) -> None:
    """A line of `value` for each predictor."""
    names = [label_of(row) if row["is_model"] else None for row in rows.to_dict("records")]
    facets.lines(ax, rows.assign(error=rows.value, line=pd.array(names)), x, "line")
