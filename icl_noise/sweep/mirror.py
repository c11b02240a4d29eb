"""What a job logs to its Weights & Biases run, and under which names."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icl_noise.report.statistics import as_excess, further_measures, measured, with_statistic
from icl_noise.specs.measurements import PROBED_ALONG

if TYPE_CHECKING:
    import wandb

_TRAINING_ROWS = 500


def _word(text: str) -> str:
    """W&B sorts and filters on names of letters, digits and underscores: 0.2 becomes 0p2."""
    return re.sub(r"\W+", "_", text.replace(".", "p"), flags=re.ASCII)


def section(sigma: float, measure: str = "error") -> str:
    return f"{measure}_sigma_" + _word(repr(float(sigma)).removesuffix(".0"))


def _in_sections(table: pd.DataFrame) -> pd.DataFrame:
    """Where tables show a median it is the `error`, in a section of its own."""
    rows = with_statistic(table, table.heavy_tails)
    prefix = rows.statistic.map({"mean": "", "median": "median_"})
    return rows.assign(prefix=prefix, section=prefix + rows.sigma_test.map(section))


class Mirror:
    """Sends one job's curves to a W&B run, each point once."""

    def __init__(self, run: "wandb.Run", steps: int) -> None:
        self._run = run
        self._steps = steps
        self._window = -(-steps // _TRAINING_ROWS)
        self._sent = 0
        # Our own axes, because W&B drops any row whose built-in step goes backwards.
        run.define_metric("step")
        run.define_metric("k")
        run.define_metric("sigma_test")
        run.define_metric("train/*", step_metric="step")

    def training(self, history: Mapping[str, NDArray[Any]]) -> None:
        """Log the mean loss of each window of steps that `history` newly completes."""
        while self._sent < (end := min(self._sent + self._window, self._steps)):
            if end > len(history["loss"]):
                return
            row = {f"train/{name}": values[end - 1].item() for name, values in history.items()}
            for name in ("loss", "error"):
                row[f"train/{name}"] = float(np.mean(history[name][self._sent : end]))
            del row["train/step"]
            self._run.log({"step": end, **row})
            self._sent = end

    def _along_the_way(self, rows: pd.DataFrame) -> None:
        """The model at the last k, against the step."""
        self._run.define_metric("by_step/*", step_metric="step")
        for row in _in_sections(rows).sort_values("step").to_dict("records"):
            values = {row["section"]: row["error"]}
            values |= {section(row["sigma_test"], m): row[m] for m in further_measures(rows)}
            self._run.log({"step": row["step"], **{f"by_step/{k}": v for k, v in values.items()}})

    def results(self, table: pd.DataFrame) -> None:
        """A mean that may not exist is never logged. A median is, under another name."""
        if "step" in table and (is_early := (table.step < self._steps).fillna(False)).any():
            self._along_the_way(table[table.step.notna() & (table.k == table.k.max())])
            table = table[~is_early]
        sections = table.sigma_test.map(section)
        names = (table.predictor + " " + table.predictor_options).str.strip().map(_word)
        table = table.assign(section=sections, name=names)
        both = _in_sections(table)
        excess = as_excess(both)
        parts = [both, excess.assign(section=excess.section.str.replace("error", "excess"))]
        for name in further_measures(table):
            own = measured(table, name)
            parts.append(own.assign(section=own.section.str.replace("error", name)))
        curves = pd.concat(parts)
        curves = curves.assign(metric=curves.section + "/" + curves.name)
        for metric in curves.metric.unique():
            self._run.define_metric(metric, step_metric="k")
        for k, row in curves.pivot(index="k", columns="metric", values="error").iterrows():
            self._run.log(
                {"k": k, **{str(metric): error for metric, error in row.dropna().items()}}
            )
        last = both[both.run_id.notna() & (both.k == both.k.max())]
        self._run.define_metric("last_k/*", step_metric="sigma_test")
        for row in last.to_dict("records"):
            name = row["prefix"] + row["name"]
            self._run.log({"sigma_test": row["sigma_test"], f"last_k/{name}": row["error"]})
        self._run.summary.update(dict(zip(last.section, last.error, strict=True)))
        if len(last) and (last.statistic == "mean").all():
            self._run.summary["error_mean"] = float(last.error.mean())

    def probes(self, records: Sequence[Mapping[str, Any]]) -> None:
        """The model's probes, each against its own axis."""
        for record in records:
            kind, sigma = record["spec"]["kind"], record["spec"]["cell"]["sigma"]
            axis, name = PROBED_ALONG[kind], section(sigma, kind)
            self._run.define_metric(f"{name}/*", step_metric=axis)
            for i, at in enumerate(record["at"]):
                measures = {f"{name}/{key}": rows[0][i] for key, rows in record["measures"].items()}
                self._run.log({axis: at, **measures})
