"""Reading the stored results of a sweep's jobs, selected by their settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.report.intervals import SMALLEST, ThresholdEstimate, jackknife
from icl_noise.report.options import LOSS, View, describe_unknown
from icl_noise.specs.settings import Settings, find_distinguishing_keys, format_setting, section
from icl_noise.store.batches import BatchReader, Means, compute_batch_sizes, leave_one_out
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.results import (
    disambiguate_model_names,
    read_cells,
    read_history,
    tabulate_settings,
)
from icl_noise.store.sweeps import JobRecord

MODEL = None
"""Stands for a job's model where a function takes the name of a baseline."""
POOLED_SECTIONS = ("seed", "baseline", "threshold", "experiment", "study", "measurements")
"""Sections of the settings in which the jobs behind one line of a figure may differ."""
_LOSS_POINTS = 100


class MissingResults(UserError):
    """The jobs that were run lack something, which the message names."""


def compute_loss_window(steps: int) -> int:
    """Return how many steps make one point of a training curve."""
    return -(-steps // _LOSS_POINTS)


def _compute_optimal_loss(rows: pd.DataFrame, job: Settings) -> float:
    """Average ridge's error over k, if the job tested it on prompts like its training's."""
    alike = [("train.points", "eval.points"), ("train.target", "eval.target")]
    alike += [
        (k + o, f"test_{k}{o}") for k in ("task", "inputs", "noise") for o in ("", "_options")
    ]
    if any(job[train] != job[test] for train, test in alike if train in job and test in job):
        return math.nan
    return float(rows.error[rows.best_possible & (rows.sigma_test == job["sigma_train"])].mean())


@dataclass(frozen=True, eq=False)
class ResultGrid:
    """Some jobs of a sweep, with their results."""

    sweep_name: str
    jobs: tuple[JobRecord, ...]
    store: Store
    chosen: pd.DataFrame | None = None
    """Rows of `load_results` that stand in for all that the store has."""
    read: BatchReader = field(default_factory=BatchReader)

    @classmethod
    def from_jobs(cls, sweep_name: str, jobs: Sequence[JobRecord], store: Store) -> Self:
        """Make a grid. If any model has snapshots, each is a job with its own `step`."""
        # Language models may share a name, as a/final and b/final do.
        names = disambiguate_model_names(
            job.model(store) for job in jobs if "model.template" in job.settings
        )
        jobs = [
            job.model_copy(update={"settings": job.settings | {"model": names[job.run_id]}})
            if job.run_id in names
            else job
            for job in jobs
        ]
        if any(job.snapshots for job in jobs):
            jobs = [stage for job in jobs for stage in job.split_by_step()]
        # A value typed twice, as in `seed=0,0`, still counts once.
        return cls(sweep_name, tuple({(j.key, repr(j.settings)): j for j in jobs}.values()), store)

    def without_snapshots(self) -> Self:
        last = (j for j in self.jobs if j.settings.get("step") in (None, j.settings["train.steps"]))
        return self if len(jobs := tuple(last)) == len(self.jobs) else replace(self, jobs=jobs)

    def where(self, **wanted: Any) -> Self:
        jobs = self.jobs
        for key, value in wanted.items():
            if not (jobs := tuple(job for job in jobs if job.settings.get(key) == value)):
                raise MissingResults(f"no job has {key}={format_setting(value)}")
        return replace(self, jobs=jobs)

    def select_jobs_of(self, rows: pd.DataFrame) -> Self:
        """Select the jobs that some of its `rows` belong to."""
        return replace(self, jobs=tuple(self.jobs[i] for i in rows.job.unique()))

    def values(self, key: str) -> list[Any]:
        """List a key's values: numbers in rising order, and names in the order of the jobs."""
        values = list(dict.fromkeys(job.settings[key] for job in self.jobs if key in job.settings))
        return values if any(isinstance(value, str) for value in values) else sorted(values)

    @property
    def settings(self) -> Settings:
        """The first job's settings, which hold for any key that does not vary."""
        return self.jobs[0].settings

    def describe_sampling_units(self, over_seeds: bool = True) -> str:
        """Say what the intervals are over."""
        is_a_file = any("test_task.rows" in job.settings for job in self.jobs)
        units = "disjoint groups of the data's rows" if is_a_file else "prompts"
        return f"seeds and {units}" if over_seeds and len(self.values("seed")) > 1 else units

    def _read_results(self) -> pd.DataFrame:
        if (rows := self.chosen) is None:
            cells = dict.fromkeys(pair for job in self.jobs for pair in job.list_cells(self.store))
            rows = read_cells(cells)
        rows = rows[[key for key in rows.columns if "." not in key]]
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("category"), "str"))
        subject = rows.run_id.fillna(rows.baseline_id)
        # Two versions of one baseline in one cell would otherwise be one line.
        name = [rows.predictor, rows.predictor_options]
        in_one_cell = subject.groupby([*name, rows.cell_id]).transform("nunique") > 1
        is_ambiguous = in_one_cell.groupby(name).transform("any")
        named = (rows.predictor_options + " id=" + subject.str[-12:]).str.strip()
        options = rows.predictor_options.mask(is_ambiguous & rows.run_id.isna(), named)
        return rows.assign(subject=subject, is_model=rows.run_id.notna(), predictor_options=options)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The results of each `job` in turn, with its settings even where an id drops them.

        So the clean model is in the lines of every noise, and a baseline beside every model.
        """
        links = pd.DataFrame(
            [
                (i, folder.id, cell_id, cell_id in job.floor_cell_ids)
                for i, job in enumerate(self.jobs)
                for folder, cell_id in job.list_cells(self.store)
            ],
            columns=["job", "subject", "cell_id", "has_ridge_as_floor"],
        )
        settings = tabulate_settings(
            [{"step": j.settings["train.steps"]} | j.settings for j in self.jobs]
        )
        job_keys = [
            k for k in settings if section(str(k)) not in ("sigma_test", *POOLED_SECTIONS[1:])
        ]
        results = self._read_results().drop(columns=job_keys, errors="ignore")
        rows = links.join(settings[job_keys], on="job").merge(results, on=["subject", "cell_id"])
        if "model.template" in rows:
            is_text = rows.is_model & rows["model.template"].notna()
            rows = rows.assign(predictor=rows.predictor.mask(is_text, rows.model))
        is_ridge = (rows.predictor == "ridge") & (rows.predictor_options == "")
        return rows.assign(best_possible=is_ridge & rows.pop("has_ridge_as_floor"))

    def read_probe(self, rows: pd.DataFrame, view: View) -> pd.DataFrame:
        """Join some of its `rows` with a probe's measure, at each place where that was taken."""
        points, known = [], set()
        for folder, cell_id, path in {p for job in self.jobs for p in job.list_probes(self.store)}:
            record = read_json(path)
            for name, values in record["measures"].items():
                known.add(measure := f"{record['spec']['kind']}.{name}")
                places = zip(record["at"], np.array([values]).T, strict=True)
                if measure == view.measure:
                    points += [(folder.id, cell_id, at, *jackknife(v.T)) for at, v in places]
        if not points:
            raise MissingResults(
                describe_unknown(view.measure, "measure of a probe that was run", known)
            )
        ends = [view.measure + end for end in ("", "_low", "_high")]
        measured = pd.DataFrame(points, columns=["subject", "cell_id", view.along, *ends])
        rows = rows if view.along == "k" else rows[rows.k == rows.points - 1]
        # The noise cancels in the move that a push makes, so that needs no finite variance.
        exists = rows.finite_mean | (rows.infinite_variance & (view.along == "push"))
        return rows[exists].merge(measured)

    def read_losses(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Read the models' losses, a row for each window of steps. Ridge's is the optimal loss."""
        statistic = "median" if any(job.median_loss for job in self.jobs) else "mean"
        parts = []
        for number in rows.job[rows.is_model].unique():
            if (history := self.history(job := self.jobs[number])).empty:
                continue
            history = history.astype({"error": "float64"})
            windows = history.groupby((history.step - 1) // compute_loss_window(len(history)))
            curve = windows.agg({"step": "max", "error": statistic, "dims": "min"}).assign(
                job=number
            )
            parts.append(curve.assign(is_model=True))
            floor = _compute_optimal_loss(self.rows[self.rows.job == number], job.settings)
            at_full_dim = curve[curve.dims == job.settings["task.dim"]]
            parts.append(at_full_dim.assign(error=floor, is_model=False).dropna())
        if not parts:
            raise MissingResults("no model here has a training history")
        curves = pd.concat(parts)
        labels = rows[rows.is_model].drop_duplicates("job")
        rows = labels.drop(columns=["step", "error", "is_model"]).merge(curves, on="job")
        return rows.assign(
            **{LOSS + end: rows.error for end in ("", "_low", "_high")},
            predictor=rows.predictor.where(rows.is_model, "ridge"),
            best_possible=~rows.is_model,
            cell_id=rows.sigma_train.astype(str),  # what a floor belongs to
        )

    def history(self, job: JobRecord) -> pd.DataFrame:
        is_trained = job.run_id and job.settings["train.steps"]
        return read_history(job.model(self.store)) if is_trained else pd.DataFrame()

    def read_searches(self, job: JobRecord) -> dict[str, Any]:
        """Read the stored searches for a threshold, by criterion."""
        records = map(read_json, job.list_thresholds(self.store))
        return {record["spec"]["criterion"]: record for record in records}

    def batch_means(self, job: JobRecord, predictor: str | None, sigma: float) -> Means:
        cell_id = job.cell_ids[job.settings["sigma_test"].index(sigma)]
        if cell_id in job.median_cell_ids:
            raise MissingResults("a noise has an infinite variance")
        if predictor is MODEL:
            return self.read(job.model(self.store), cell_id)
        for folder in (self.store.baseline(b) for b in job.baseline_ids if b.startswith(predictor)):
            names = folder.read_spec()["columns"]
            is_it = (names["predictor"], names["predictor_options"]) == (predictor, "")
            if is_it and (folder, cell_id) in job.list_cells(self.store):
                return self.read(folder, cell_id)
        raise MissingResults(f"the baseline {predictor} was not run with its default options")

    def read_jackknife(self, subject: str, cell_id: str, prompts: int, measure: str) -> Array:
        """Return `(1 + batches, k)` means, as `leave_one_out` gives them."""
        if not len(means := self.read(self.store.subject(subject), cell_id, measure)):
            raise MissingResults(f"{measure} can be paired only on a table or a text")
        return leave_one_out(means, compute_batch_sizes(prompts, len(means)))

    def by_seed(self) -> list[JobRecord]:
        """Sort the jobs by seed, or raise if they differ in anything else."""
        if len(self.jobs) != len(self.values("seed")):
            swept = find_distinguishing_keys([job.settings for job in self.jobs], ["seed"])
            raise MissingResults(f"it can test only one value of {', '.join(swept)}")
        return sorted(self.jobs, key=lambda job: job.settings["seed"])

    def errors(self, sigma: float, predictor: str | None = MODEL) -> Array:
        """Return errors as `(seeds, 1 + batches, k)`, for jobs that differ only by seed."""
        if sigma not in self.settings["sigma_test"]:
            raise MissingResults(f"no job has sigma_test={format_setting(sigma)}")
        by_seed = [self.batch_means(job, predictor, sigma) for job in self.by_seed()]
        sizes = compute_batch_sizes(self.settings["eval.prompts"], len(by_seed[0]))
        return np.array([leave_one_out(means, sizes) for means in by_seed]).clip(min=SMALLEST)

    def threshold(self, criterion: str) -> ThresholdEstimate:
        """Estimate a threshold from jobs that differ only by seed."""
        records = [self.read_searches(job).get(criterion) for job in self.by_seed()]
        if None in records:
            raise MissingResults(f"no job searched for the criterion {criterion}")
        return ThresholdEstimate.from_searches(records)
