"""A scikit-learn estimator as a job's model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from icl_noise.config.conflicts import ks_problems
from icl_noise.config.schema import Config
from icl_noise.predictors import Predictor
from icl_noise.predictors.scikit import SklearnModel
from icl_noise.specs import EvalSpec, labels
from icl_noise.specs.estimators import EstimatorSpec
from icl_noise.store.files import write_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import register, write_table
from icl_noise.sweep.measurements import Measurement, Threshold
from icl_noise.sweep.subjects import Defending, Price, Subject, Timings
from icl_noise.training.runtime import OnHistory


def _time_two_prompts(
    subject_id: str, predictor: Predictor, measurement: Measurement, timings: Timings
) -> Price:
    """Estimate a measurement's price from its run on two prompts."""
    from icl_noise.training.timing import seconds_a_call

    cell = measurement.cell
    shape = (subject_id, cell.task, cell.points, type(measurement), measurement.passes)
    if shape not in timings:
        few = cell.model_copy(update={"prompts": 2})
        timings[shape] = seconds_a_call(partial(measurement.rehearse, predictor, few), 0) / 2
    repeats = measurement.passes if isinstance(measurement, Threshold) else 1
    return timings[shape] * cell.prompts * repeats, measurement.size(predictor)


@dataclass(frozen=True)
class EstimatorSubject(Subject):
    """An estimator is fitted to each prompt, so its folder holds results and no weights."""

    spec: EstimatorSpec
    kind = "model"

    @property
    def announced_as(self) -> str:
        return self.spec.short_name

    def folder(self, store: Store) -> Folder:
        return store.run(self.id)

    def ensure(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        run = self.folder(store)
        register(run, self.spec, labels.names_of(self.spec))
        if not (run.history.exists() and run.done.exists()):
            write_table(run.history, dict.fromkeys(("step", "loss", "error"), np.zeros(0)))
            write_json(run.done, {"device": None})

    def load(self, store: Store | None = None) -> SklearnModel:
        return SklearnModel(estimator=self.spec.estimator, name=self.spec.name, ks=self.spec.ks)

    def price_of(self, measurement: Measurement, timings: Timings) -> Price:
        return _time_two_prompts(self.id, self.load(), measurement, timings)


class DefendedEstimator(Defending):
    """It is timed as a whole, since an estimator's cost goes by fits and not by passes."""

    model: EstimatorSubject

    def price_of(self, measurement: Measurement, timings: Timings) -> Price:
        predictor = self.defence.around(self.model.load())
        return _time_two_prompts(self.id, predictor, measurement, timings)


def estimator_problems(
    model: EstimatorSubject, config: Config, cells: Sequence[EvalSpec]
) -> Iterator[str]:
    """Yield a line for each setting that the estimator cannot be tested with."""
    estimator = model.load()
    if why := estimator.why_left_out(cells[0]):
        yield f"model={estimator.name}: {why}"
    if any(baseline and baseline.name == estimator.name for baseline in config.baseline.values()):
        yield f"model.name={estimator.name}: a baseline has this name too; choose another"
    if not config.defence:  # a defence chooses its own ks
        yield from ks_problems(config, estimator, "eval.ks")
    if "attention" in config.measurements:
        yield "measurements=attention: an estimator does not show its attention"
