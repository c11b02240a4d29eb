"""What a job logs to its Weights & Biases run, and under which names."""

import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icl_noise.report.statistics import (
    list_task_measures,
    select_excess,
    select_measure,
    substitute_medians,
)
from icl_noise.specs.measurements import PROBE_AXES
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.results import read_cells, read_history
from icl_noise.store.sweeps import JobRecord

if TYPE_CHECKING:
    import wandb

MODEL = "model"
"""Any job's model is also logged under this name, so that one panel shows every kind of model."""
_TRAINING_ROWS = 500


def _make_identifier(text: str) -> str:
    """Keep the letters, digits and underscores that W&B can filter on: 0.2 becomes 0p2."""
    return re.sub(r"\W+", "_", text.replace(".", "p"), flags=re.ASCII)


def name_section(sigma: float, measure: str = "error") -> str:
    return f"{measure}_sigma_" + _make_identifier(repr(float(sigma)).removesuffix(".0"))


def _add_sections(table: pd.DataFrame) -> pd.DataFrame:
    """Add each row's `section`. A median replaces a heavy-tailed mean, in its own section."""
    rows = substitute_medians(table, table.heavy_tails)
    prefix = rows.statistic.map({"mean": "", "median": "median_"})
    return rows.assign(prefix=prefix, section=prefix + rows.sigma_test.map(name_section))


class MetricLogger:
    """Logs one job's curves to a W&B run, each point once.

    Each curve names its own axis, because W&B drops any row whose built-in step goes backwards.
    """

    def __init__(self, run: "wandb.Run", steps: int) -> None:
        self._run, self._steps = run, steps
        self._window = math.ceil(steps / _TRAINING_ROWS)
        self._logged_steps = 0

    def log_job(self, job: JobRecord, store: Store) -> None:
        """Log all that a finished job has stored, and that is not logged yet."""
        folder = job.list_subjects(store)[0]
        if job.run_id:
            history = read_history(folder)
            self.log_training({name: history[name].to_numpy() for name in history.columns})
        self.log_results(read_cells(job.list_cells(store)))
        for probed, _, path in job.list_probes(store):
            if probed == folder:
                self._log_probe(read_json(path))

    def log_training(self, history: Mapping[str, NDArray[Any]]) -> None:
        """Log the mean loss of each window of steps that `history` newly completes."""
        while self._logged_steps < self._steps:
            start, end = self._logged_steps, min(self._logged_steps + self._window, self._steps)
            if end > len(history["loss"]):
                return
            if start == 0:
                self._run.define_metric("train/*", step_metric="step")
            row = {name: history[name][end - 1].item() for name in history if name != "step"}
            row |= {name: float(np.mean(history[name][start:end])) for name in ("loss", "error")}
            self._run.log({"step": end, **{f"train/{name}": row[name] for name in row}})
            self._logged_steps = end

    def log_results(self, table: pd.DataFrame) -> None:
        """Log errors against k, against sigma_test, and against the step if there are snapshots."""
        if "step" in table and table.step.nunique() > 1:
            self._log_by_step(table[table.run_id.notna()])
            table = table[table.step.fillna(self._steps) == self._steps]
        names = (table.predictor + " " + table.predictor_options).str.strip().map(_make_identifier)
        model_rows = table[table.run_id.notna()].assign(name=MODEL)
        table = pd.concat([table.assign(name=names)[names != MODEL], model_rows], ignore_index=True)
        errors = _add_sections(table)
        excess = select_excess(errors)
        parts = [errors, excess.assign(section=excess.section.str.replace("error", "excess"))]
        for measure in list_task_measures(table):
            rows = select_measure(table, measure)
            parts.append(rows.assign(section=[name_section(s, measure) for s in rows.sigma_test]))
        curves = pd.concat(parts)
        curves = curves.assign(metric=curves.section + "/" + curves.name)
        for metric in curves.metric.unique():
            self._run.define_metric(metric, step_metric="k")
        for k, row in curves.pivot(index="k", columns="metric", values="error").iterrows():
            self._run.log({"k": k, **{str(name): value for name, value in row.dropna().items()}})
        self._log_last_k(errors[errors.run_id.notna()])

    def _log_last_k(self, rows: pd.DataFrame) -> None:
        """Log the model's error at its last k against sigma_test, and as the run's summary."""
        rows = rows[rows.k == rows.k.max()]
        self._run.define_metric("last_k/*", step_metric="sigma_test")
        for sigma, errors in rows.groupby("sigma_test"):
            names = "last_k/" + errors.prefix + errors.name
            self._run.log({"sigma_test": sigma, **dict(zip(names, errors.error, strict=True))})
        self._run.summary.update(dict(zip(rows.section, rows.error, strict=True)))
        if len(rows) and (rows.statistic == "mean").all():
            self._run.summary["error_mean"] = float(rows.error.mean())

    def _log_by_step(self, rows: pd.DataFrame) -> None:
        rows = rows[rows.k == rows.k.max()]
        self._run.define_metric("by_step/*", step_metric="step")
        for row in _add_sections(rows).sort_values("step").to_dict("records"):
            values = {row["section"]: row["error"]}
            values |= {name_section(row["sigma_test"], m): row[m] for m in list_task_measures(rows)}
            self._run.log({"step": row["step"], **{f"by_step/{k}": v for k, v in values.items()}})

    def _log_probe(self, record: Mapping[str, Any]) -> None:
        kind, sigma = record["spec"]["kind"], record["spec"]["cell"]["sigma"]
        axis, section = PROBE_AXES[kind], name_section(sigma, kind)
        self._run.define_metric(f"{section}/*", step_metric=axis)
        for i, at in enumerate(record["at"]):
            values = {f"{section}/{key}": rows[0][i] for key, rows in record["measures"].items()}
            self._run.log({axis: at, **values})
