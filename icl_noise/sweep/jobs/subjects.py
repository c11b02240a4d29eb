"""What a job tests. A subject has an id, can make sure that it exists, and loads as a predictor.

Torch is imported late throughout: a job that the store can serve never pays for it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

from icl_noise.data.prompts import BLOCK
from icl_noise.evaluation.causality import check_causal
from icl_noise.evaluation.errors import blocks_of
from icl_noise.predictors import Baseline, PosteriorMean, Predictor
from icl_noise.predictors.base import WithKs
from icl_noise.specs import BaselineSpec, EvalSpec, LanguageModelSpec, TrainSpec
from icl_noise.specs.fingerprints import fingerprints
from icl_noise.store import columns
from icl_noise.store.files import write_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import register
from icl_noise.sweep.jobs.measurements import Errors, Measurement
from icl_noise.training.runtime import OnHistory
from icl_noise.values import digest

_PROMPTS_TIMED_IF_COSTLY = 64

Price = tuple[float, float]
"""Seconds and bytes."""
Timings = dict[Any, Any]
"""What `--plan` has timed so far, by the shape of the work."""


class Subject(ABC):
    spec: TrainSpec | LanguageModelSpec | BaselineSpec
    kind: ClassVar[str]

    @cached_property
    def id(self) -> str:
        return self.spec.id

    @property
    def announced_as(self) -> str | None:
        """Its name in the log, unless measuring it takes no time to speak of."""
        return None

    @abstractmethod
    def folder(self, store: Store) -> Folder: ...

    @abstractmethod
    def ensure(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        """Make it exist in the store. If `needed`, it must also load. The caller holds its lock."""

    @abstractmethod
    def load(self, store: Store) -> Predictor: ...

    @abstractmethod
    def price_of(self, measurement: Measurement, timings: Timings) -> Price: ...

    def price_to_make(self, store: Store, timings: Timings) -> Price:
        return 0, 0


@dataclass(frozen=True)
class Untrained(Subject):
    """A baseline."""

    spec: BaselineSpec
    baseline: Baseline
    cells: tuple[EvalSpec, ...]
    kind = "baseline"

    @property
    def announced_as(self) -> str | None:
        is_slow = isinstance(self.baseline, WithKs) or self.baseline.costly
        return self.baseline.name if is_slow else None

    def folder(self, store: Store) -> Folder:
        return store.baseline(self.id)

    def ensure(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        """A user's is checked in every cell before anything of it is stored."""
        folder, marks = self.folder(store), []
        for cell in () if self.baseline.built_in else self.cells:
            mark = (
                folder.path
                / "causal"
                / f"{cell.id}-{digest(fingerprints(self.baseline, cell))}.json"
            )
            if not mark.exists():
                (prompts,) = next(blocks_of([cell.drawn]))
                check_causal(self.baseline, cell, prompts)
                marks.append(mark)
        register(folder, self.spec, columns.of_baseline(self.spec))
        for mark in marks:
            write_json(mark, {})

    def load(self, store: Store) -> Predictor:
        return self.baseline

    def price_of(self, measurement: Measurement, timings: Timings) -> Price:
        from icl_noise.training.timing import seconds_a_call

        baseline, cell = self.baseline, measurement.cell
        sampled = (type(cell.noise), cell.task) if isinstance(baseline, PosteriorMean) else None
        work = getattr(measurement.spec, "kind", None), measurement.passes
        if (
            shape := (self.id, cell.task.dim, cell.task.unknowns, cell.points, sampled, work)
        ) not in timings:
            cheap = isinstance(measurement, Errors) and not isinstance(baseline, WithKs)
            count = min(cell.prompts, BLOCK if cheap else _PROMPTS_TIMED_IF_COSTLY)
            count = 2 if baseline.costly else count
            few = cell.model_copy(update={"prompts": count})
            timings[shape] = seconds_a_call(partial(measurement.rehearse, baseline, few), 0) / count
        return timings[shape] * cell.prompts, measurement.size(baseline)
