"""One experiment's stored results, picked out by their settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from icl_noise.data.streams import Array
from icl_noise.report.labels import Settings, text
from icl_noise.store.batches import BatchReader, Means, batch_sizes, leave_one_out
from icl_noise.store.columns import TRANSFORMER
from icl_noise.store.files import read_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.results import read_history
from icl_noise.store.sweeps import JobRecord

# Least squares is exact without noise, and logarithms of its error must stay finite.
_SMALLEST_ERROR = 1e-30


class Absent(Exception):
    """The grid that was run lacks something. The message says what."""


@dataclass(frozen=True)
class Source:
    """Everything that a grid reads from disk."""

    store: Store
    _read: BatchReader = field(default_factory=BatchReader)
    _names: dict[str, str] = field(default_factory=dict)

    def _folder(self, job: JobRecord, predictor: str) -> Folder:
        if predictor == TRANSFORMER:
            return self.store.run(job.run_id)
        for folder, _ in job.results(self.store):
            if folder.id not in self._names:
                columns = read_json(folder.spec)["columns"]
                self._names[folder.id] = columns["predictor"] + columns["predictor_options"]
            if self._names[folder.id] == predictor:
                return folder
        raise Absent(f"the baseline {predictor} with its default options")

    def batch_means(self, job: JobRecord, predictor: str, sigma: float) -> Means:
        cell_id = job.cell_ids[job.settings["sigma_test"].index(sigma)]
        # A model's predictions are bounded, so against the clean label its mean error exists.
        bounded = predictor == TRANSFORMER and job.settings["eval_target"] == "clean"
        if cell_id in job.median_cell_ids and not bounded:
            raise Absent(f"a finite mean error of {predictor}")
        return self._read(self._folder(job, predictor), cell_id)

    def history(self, job: JobRecord) -> pd.DataFrame:
        return read_history(self.store.run(job.run_id))

    def thresholds(self, job: JobRecord) -> dict[str, Any]:
        """The stored searches by criterion."""
        records = map(read_json, job.thresholds(self.store))
        return {record["spec"]["criterion"]: record for record in records}


@dataclass(frozen=True)
class Grid:
    sweep_id: str
    jobs: tuple[JobRecord, ...]
    source: Source

    @classmethod
    def of(cls, sweep_id: str, jobs: Sequence[JobRecord], source: Source) -> Self:
        """A value typed twice, as in `seed=0,0`, still counts once."""
        return cls(sweep_id, tuple({job.key: job for job in jobs}.values()), source)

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

    @property
    def provenance(self) -> str:
        """How every caption goes on after the settings."""
        made = (read_json(self.source.store.run(job.run_id).done) for job in self.jobs)
        names = {f"CPU ({one['cpu']})" if one["device"] == "cpu" else one["device"] for one in made}
        seeds, s = self.values("seed"), self.settings
        origin = (
            f"seed{'s' * (len(seeds) > 1)} {text(seeds)}; trained on {' and '.join(sorted(names))}"
        )
        if "imported" in s:
            origin = f"imported model {s['imported']}"
        return f"{s['eval_prompts']:,} prompts, {origin}; sweep {self.sweep_id}"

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

    def errors(self, sigma: float, predictor: str = TRANSFORMER) -> Array:
        """`(seeds, 1 + batches, k)`, ready for `intervals.jackknife`."""
        if sigma not in self.settings["sigma_test"]:
            raise Absent(f"sigma_test={text(sigma)}")
        sizes = batch_sizes(self.settings["eval_prompts"])
        means = (self.source.batch_means(job, predictor, sigma) for job in self.by_seed())
        return np.array([leave_one_out(one, sizes) for one in means]).clip(min=_SMALLEST_ERROR)
