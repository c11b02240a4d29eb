"""A scikit-learn estimator as a job's model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from icl_noise.config.conflicts import check_ks
from icl_noise.config.schema import Config
from icl_noise.predictors.scikit import SklearnModel
from icl_noise.specs import EvalSpec
from icl_noise.specs.estimators import EstimatorSpec
from icl_noise.store.layout import Store
from icl_noise.sweep.subjects import Subject, register_untrained
from icl_noise.training.runtime import OnHistory


@dataclass(frozen=True)
class EstimatorSubject(Subject):
    """An estimator is fitted to each prompt, so its folder holds results and no weights."""

    spec: EstimatorSpec

    @property
    def log_name(self) -> str:
        return self.spec.short_name

    def ensure(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        register_untrained(self.folder(store), self.spec)

    def load(self, store: Store | None = None) -> SklearnModel:
        return SklearnModel(estimator=self.spec.estimator, name=self.spec.name, ks=self.spec.ks)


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
        yield from check_ks(config, estimator, "eval.ks")
    if "attention" in config.measurements:
        yield "measurements=attention: an estimator does not show its attention"
