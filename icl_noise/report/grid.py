"""The one reader: the stored results of a sweep's jobs, picked out by their settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from icl_noise.data.streams import Array
from icl_noise.report.statistics import SMALLEST
from icl_noise.specs.settings import Settings, section, text
from icl_noise.store.batches import BatchReader, Means, batch_sizes, leave_one_out
from icl_noise.store.experiments import ALONG_THE_WAY
from icl_noise.store.files import read_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.results import distinct_names, read_cells, read_history, table_of
from icl_noise.store.sweeps import JobRecord, SweepRecord

MODEL = None
"""Stands for a job's model where a function takes the name of a baseline."""
NOT_OF_A_LINE = ("seed", "baseline", "threshold")
"""Sections of the settings in which the jobs behind one line of a figure may differ."""


class Absent(Exception):
    """The grid that was run lacks something. The message says what."""


def named_apart(jobs: Sequence[JobRecord], store: Store) -> list[JobRecord]:
    """With another `model` for language models that would share one, as a/final and b/final do."""
    names = distinct_names(job.model(store) for job in jobs if "model.template" in job.settings)
    return [
        job.model_copy(update={"settings": job.settings | {"model": names[job.run_id]}})
        if job.run_id in names
        else job
        for job in jobs
    ]


@dataclass(frozen=True)
class Source:
    """Everything that a grid reads from disk."""

    store: Store
    read: BatchReader = field(default_factory=BatchReader)
    _names: dict[str, str] = field(default_factory=dict)

    def _folder(self, job: JobRecord, predictor: str | None) -> Folder:
        if predictor is MODEL:
            return job.model(self.store)
        for folder, _ in job.cells(self.store):
            if folder.id not in self._names:
                columns = folder.read_spec()["columns"]
                self._names[folder.id] = columns["predictor"] + columns["predictor_options"]
            if self._names[folder.id] == predictor and folder.id != job.run_id:
                return folder
        raise Absent(f"the baseline {predictor} with its default options")

    def batch_means(self, job: JobRecord, predictor: str | None, sigma: float) -> Means:
        cell_id = job.cell_ids[job.settings["sigma_test"].index(sigma)]
        # A model's outputs are bounded, so against the clean label its mean error exists.
        bounded = predictor is MODEL and job.settings["eval.target"] == "clean"
        if cell_id in job.median_cell_ids and not bounded:
            raise Absent(f"a finite mean error of {predictor or 'the model'}")
        return self.read(self._folder(job, predictor), cell_id)

    def history(self, job: JobRecord) -> pd.DataFrame:
        return read_history(job.model(self.store)) if job.run_id else pd.DataFrame()

    def thresholds(self, job: JobRecord) -> dict[str, Any]:
        """The stored searches by criterion."""
        records = map(read_json, job.thresholds(self.store))
        return {record["spec"]["criterion"]: record for record in records}


@dataclass(frozen=True)
class Grid:
    sweep_name: str
    jobs: tuple[JobRecord, ...]
    source: Source
    _errors: dict[Any, Array] = field(default_factory=dict, init=False, compare=False, repr=False)

    @classmethod
    def of(cls, sweep_name: str, jobs: Sequence[JobRecord], source: Source) -> Self:
        """A value typed twice, as in `seed=0,0`, still counts once."""
        finished = (job.at_its_end() for job in named_apart(jobs, source.store))
        return cls(
            sweep_name, tuple({(j.key, repr(j.settings)): j for j in finished}.values()), source
        )

    @classmethod
    def by_step(cls, sweep_name: str, jobs: Sequence[JobRecord], source: Source) -> Self:
        """If any model was tested along the way, each such test is a job with its own `step`."""
        if any(job.snapshots for job in jobs):
            jobs = [one for job in jobs for one in job.by_step()]
        return cls.of(sweep_name, jobs, source)

    @classmethod
    def of_an_experiment(cls, sweep: SweepRecord, source: Source) -> Self:
        return (cls.by_step if sweep.exhibit in ALONG_THE_WAY else cls.of)(
            sweep.name, sweep.jobs, source
        )

    def at_the_end(self) -> Self:
        """Without the tests along the way."""
        last = (j for j in self.jobs if j.settings.get("step") in (None, j.settings["train.steps"]))
        return self if len(jobs := tuple(last)) == len(self.jobs) else replace(self, jobs=jobs)

    @property
    def settings(self) -> Settings:
        """Those of one job: right for any key that does not vary."""
        return self.jobs[0].settings

    @property
    def sigmas(self) -> list[float]:
        return sorted({sigma for job in self.jobs for sigma in job.settings["sigma_test"]})

    @property
    def covered(self) -> str:
        """What its intervals are over."""
        return "seeds and prompts" if len(self.values("seed")) > 1 else "prompts"

    @cached_property
    def results(self) -> pd.DataFrame:
        """As `load_results` gives them: a row a predictor, cell and k."""
        cells = dict.fromkeys(pair for job in self.jobs for pair in job.cells(self.source.store))
        rows = read_cells(cells, {one for job in self.jobs for one in job.median_cell_ids})
        subject = rows.run_id.fillna(rows.baseline_id)
        # Two versions of one baseline would otherwise be one line.
        twins = subject.groupby([rows.predictor, rows.predictor_options]).transform("nunique") > 1
        named = (rows.predictor_options + " id=" + subject.str[-12:]).str.strip()
        options = rows.predictor_options.mask(twins & rows.run_id.isna(), named)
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
                for folder, cell_id in job.cells(self.source.store)
            ],
            columns=["job", "subject", "cell_id", "has_ridge_as_floor"],
        )
        settings = table_of([job.settings for job in self.jobs])
        of_jobs = [
            key
            for key in settings.columns
            if section(key) not in ("sigma_test", "baseline", "threshold")
        ]
        found = [key for key in self.results.columns if "." not in key and key not in of_jobs]
        rows = links.join(settings[of_jobs], on="job").merge(self.results[found], how="left")
        if "model.template" in rows:
            is_text = rows.is_model & rows["model.template"].notna()
            rows = rows.assign(predictor=rows.predictor.mask(is_text, rows.model))
        is_ridge = (rows.predictor == "ridge") & (rows.predictor_options == "")
        return rows.assign(best_possible=is_ridge & rows.pop("has_ridge_as_floor"))

    def of_rows(self, rows: pd.DataFrame) -> Self:
        """The jobs that some of its `rows` belong to."""
        return replace(self, jobs=tuple(self.jobs[i] for i in rows.job.unique()))

    def values(self, key: str) -> list[Any]:
        """Numbers in rising order, and names in the order in which they were run."""
        found = list(dict.fromkeys(job.settings[key] for job in self.jobs))
        return found if isinstance(found[0], str) else sorted(found)

    def where(self, **wanted: Any) -> Self:
        jobs = self.jobs
        for key, value in wanted.items():
            if not (jobs := tuple(job for job in jobs if job.settings.get(key) == value)):
                raise Absent(f"{key}={text(value)}")
        return replace(self, jobs=jobs)

    def by_seed(self) -> list[JobRecord]:
        """The jobs of a grid that has been narrowed down to one line of its figure."""
        if len(self.jobs) != len(self.values("seed")):
            raise ValueError("these jobs differ by more than their seed")
        return sorted(self.jobs, key=lambda job: job.settings["seed"])

    def errors(self, sigma: float, predictor: str | None = MODEL) -> Array:
        """`(seeds, 1 + batches, k)`, ready for `intervals.jackknife`."""
        if sigma not in self.settings["sigma_test"]:
            raise Absent(f"sigma_test={text(sigma)}")
        if (sigma, predictor) not in self._errors:
            sizes = batch_sizes(self.settings["eval.prompts"])
            means = (self.source.batch_means(job, predictor, sigma) for job in self.by_seed())
            found = np.array([leave_one_out(one, sizes) for one in means]).clip(min=SMALLEST)
            found.flags.writeable = False
            self._errors[sigma, predictor] = found
        return self._errors[sigma, predictor]
