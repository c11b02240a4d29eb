"""Turn a parsed config into one job: its subjects, their measurements, and its record."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from icl_noise.config.conflicts import check_config, check_tails, get_highest_threshold
from icl_noise.config.experiments import Experiment
from icl_noise.config.schema import Config
from icl_noise.data import Gaussian, Task
from icl_noise.errors import UserError
from icl_noise.predictors import Baseline
from icl_noise.predictors.base import LinearBaseline
from icl_noise.specs import BaselineSpec, EvalSpec, ProbeSpec, ThresholdSpec, TrainSpec, labels
from icl_noise.specs.estimators import EstimatorSpec
from icl_noise.specs.settings import with_underscores
from icl_noise.store.sweeps import JobRecord, LeftOut, SweepRecord
from icl_noise.sweep.estimators import EstimatorSubject, estimator_problems
from icl_noise.sweep.language_models import LanguageModelSubject, resolve_language_model
from icl_noise.sweep.measurements import (
    AttackMeasurement,
    ErrorMeasurement,
    Measurement,
    ProbeMeasurement,
    ThresholdMeasurement,
)
from icl_noise.sweep.subjects import (
    NETWORK_SUBJECTS,
    BaselineSubject,
    DefendedSubject,
    NetworkSubject,
    Subject,
)
from icl_noise.values import digest

_TRAINING_SECTIONS = ("inputs", "noise", "architecture", "curriculum", "recipe", "train")
_TEST_SECTIONS = ("test_task", "test_inputs", "test_noise")


def _label_job(
    config: Config,
    choices: Mapping[str, Any],
    model: Subject | None,
    baselines: Mapping[str, Baseline],
) -> dict[str, Any]:
    """Return the labels of a job's model, and of whatever else the job asks for."""
    trained = _TRAINING_SECTIONS if isinstance(model, NetworkSubject) else ()
    sections = {key: getattr(config, key) for key in ("task", *trained, *_TEST_SECTIONS)}
    sections |= {"scale": str(choices.get("scale")), "sigma_test": sorted(set(config.sigma_test))}
    sections["eval"] = config.eval.model_dump(include={"prompts", "points", "target", "seed"})
    if config.defence:
        sections["defence"] = config.defence
    if config.threshold.criteria:
        sections["threshold"] = config.threshold
    if choices.get("experiment"):
        sections |= {key: choices.get(key) for key in ("conventions", "experiment")}
    sections["baseline"] = sorted(baselines)
    sections |= {f"baseline.{key}": baseline.as_json() for key, baseline in baselines.items()}
    return labels.label_job(model and model.spec, sections, getattr(model, "recipe", ""))


Work = tuple[Subject, list[Measurement]]


def _add_wrapped_models(work: Sequence[Work], cells: tuple[EvalSpec, ...]) -> Iterator[Work]:
    """Put each defended model before its defence, to be made first and not tested alone."""
    for subject, wanted in work:
        if isinstance(subject, DefendedSubject):
            yield from ((subject.model, []), (replace(subject, cells=cells), wanted))
        else:
            yield subject, wanted


def _make_train_spec(config: Config) -> TrainSpec:
    shared = ("task", "inputs", "noise", "seed", "architecture", "model", "recipe", "curriculum")
    values = {key: getattr(config, key) for key in shared}
    return config.imported or TrainSpec(sigma=config.sigma_train, **values, **dict(config.train))


def _make_network_subject(
    config: Config, train: TrainSpec, choices: Mapping[str, Any]
) -> NetworkSubject:
    names = train.origin or str(choices.get("recipe")), str(choices.get("scale"))
    at_steps = tuple(sorted(set(config.eval.at_steps) - {train.steps}))
    kind, shared = NETWORK_SUBJECTS[train.origin], config.train.clean_steps
    return kind(train, config.runtime, config.eval.points, *names, at_steps, shared)


def _apply_defence(config: Config, model: Subject) -> Subject:
    return DefendedSubject.of(model, config.defence) if config.defence else model


def _find_victim(config: Config, model: Subject | None, choices: Mapping[str, Any]) -> Subject:
    """Return the subject that `test_noise=worst_case` is found for."""
    against, baselines = str(config.test_noise.victim), config.baseline
    if against == "model" and isinstance(model, NetworkSubject):
        return _apply_defence(config, model)
    against = f"seed{int(config.seed == 0)}" if against == "another_seed" else against
    if (seed := re.fullmatch(r"seed(\d{1,9})", against)) and type(model) is NetworkSubject:
        other = config.model_copy(update={"seed": int(seed[1])})
        return _apply_defence(
            config,
            replace(_make_network_subject(other, _make_train_spec(other), choices), at_steps=()),
        )
    linear = {
        key: baseline for key, baseline in baselines.items() if isinstance(baseline, LinearBaseline)
    }
    if against in linear:
        return BaselineSubject(BaselineSpec(predictor=linear[against]), linear[against], ())
    models = ["model"] if isinstance(model, NetworkSubject) else []
    if type(model) is NetworkSubject:
        models += ["another_seed", "seedN"]
    allowed = ", ".join([*models, *linear, "nobody"])
    typed = config.test_noise.victim
    raise UserError(f"test_noise.against={typed}: needs a gradient; here it can be {allowed}")


@dataclass(frozen=True)
class Job:
    config: Config
    model: Subject | None
    cells: tuple[EvalSpec, ...]
    thresholds: tuple[ThresholdSpec, ...]
    choices: Mapping[str, Any]
    """The name chosen in each config group."""
    victim: Subject | None = None

    @classmethod
    def from_config(cls, config: Config, choices: Mapping[str, Any]) -> Self:
        """Build the job, or raise `UserError` with a line for each conflict in its config."""
        train = _make_train_spec(config) if config.trains else None
        if problems := check_config(config, train):
            raise UserError("\n".join(problems))
        model: Subject | None = _make_network_subject(config, train, choices) if train else None
        if config.language_model:
            model = LanguageModelSubject(
                *resolve_language_model(config.language_model), config.runtime
            )
        if chosen := config.estimator:
            model = EstimatorSubject(
                EstimatorSpec(estimator=chosen.estimator, name=chosen.given_name, ks=config.eval.ks)
            )
        noise, victim = config.test_noise, None
        if noise.victim == "nobody":
            noise = noise.control(config.test_task.classifies)
        elif noise.victim:
            victim = _find_victim(config, model, choices)
            noise = noise.found_for(victim.id)
        test = {key: getattr(config.eval, key) for key in ("prompts", "points", "target", "seed")}
        test |= {"task": config.test_task, "inputs": config.test_inputs, "noise": noise}
        cells = tuple(EvalSpec(sigma=s, **test).checked() for s in sorted(set(config.sigma_test)))
        low, high = config.threshold.low, get_highest_threshold(config)
        thresholds = tuple(
            ThresholdSpec(criterion=criterion, low=low, high=high, **test)
            for criterion in dict.fromkeys(config.threshold.criteria)
        )
        problems = list(check_tails(config, cells, thresholds))
        if isinstance(model, EstimatorSubject):
            problems += estimator_problems(model, config, cells)
        if problems:
            raise UserError("\n".join(problems))
        return cls(config, model, cells, thresholds, choices, victim)

    @property
    def train(self) -> TrainSpec:
        """The spec of the training, for a job whose config `trains`."""
        assert isinstance(self.model, NetworkSubject)
        return self.model.spec

    @property
    def experiment(self) -> str | None:
        return self.choices.get("experiment")

    def list_warnings(self) -> Iterator[str]:
        task, config = self.config.task, self.config
        is_guessed = type(task).demonstrations_needed is Task.demonstrations_needed
        if (
            is_guessed
            and config.points_are_default
            and not (task.gaussian_weights or task.built_in)
        ):
            yield (
                f"the task {task.name} does not say how many demonstrations it needs, so it gets "
                f"{config.train.points - 1}, as a linear one would. Set train.points, or give its "
                "class the property demonstrations_needed"
            )

    @cached_property
    def baselines(self) -> dict[str, Baseline]:
        """The distinct baselines, by the key under `baseline` that chose each."""
        chosen = {
            baseline: key for key, baseline in self.config.baseline.items() if baseline is not None
        }
        return {key: baseline for baseline, key in chosen.items()}

    @cached_property
    def _errors(self) -> list[Measurement]:
        return [ErrorMeasurement(cell, cell.id) for cell in self.cells]

    @cached_property
    def _probes(self) -> list[ProbeMeasurement]:
        kinds = dict.fromkeys(self.config.measurements)
        specs = [ProbeSpec(kind=kind, cell=cell) for kind in kinds for cell in self.cells]
        return [ProbeMeasurement(spec, spec.id) for spec in specs]

    @cached_property
    def _snapshots(self) -> dict[int, Subject]:
        """The model at earlier steps, latest first: a training up to that passes all the others."""
        model = self.model
        if not isinstance(model, NetworkSubject):
            return {}
        return {n: _apply_defence(self.config, model.at(n)) for n in model.at_steps[::-1]}

    @cached_property
    def _baseline_work(self) -> list[Work]:
        work: list[Work] = []
        for baseline in self.baselines.values():
            wanted = [
                *self._errors,
                *(probe for probe in self._probes if probe.applies_to(baseline)),
            ]
            exists = [
                measurement
                for measurement in wanted
                if baseline.why_left_out(measurement.cell) is None
            ]
            cells = tuple(dict.fromkeys(measurement.cell for measurement in exists))
            spec = BaselineSpec(predictor=baseline, version=baseline.spec_version_in(self.cells[0]))
            work.append((BaselineSubject(spec, baseline, cells), exists))
        return work

    @cached_property
    def work(self) -> list[Work]:
        """The (subject, measurements) pairs, in the order in which they run."""
        attacks: list[Measurement] = [
            AttackMeasurement(cell, cell.id) for cell in self.cells if cell.sigma
        ]
        searches = [ThresholdMeasurement(spec, spec.id) for spec in self.thresholds]
        # Users' baselines come first, with nothing to measure: one that is refused ends the job.
        work: list[Work] = [
            (subject, [])
            for (subject, _), baseline in zip(
                self._baseline_work, self.baselines.values(), strict=True
            )
            if not baseline.built_in
        ]
        work += [(self.victim, attacks)] if self.victim and attacks else []
        if self.model:
            work.append(
                (_apply_defence(self.config, self.model), [*self._errors, *searches, *self._probes])
            )
        work += [
            (snapshot, [*self._errors, *self._probes]) for snapshot in self._snapshots.values()
        ]
        return [*_add_wrapped_models(work, self.cells), *self._baseline_work]

    @cached_property
    def record(self) -> JobRecord:
        """The job's work as ids, which can be read without the code of a user's classes."""
        cells, baselines = {errors.id: errors.cell for errors in self._errors}, self._baseline_work
        trains_on_noise = self.config.trains and self.train.target == "noisy"
        return JobRecord(
            run_id=self.model and _apply_defence(self.config, self.model).id,
            cell_ids=tuple(cells),
            baseline_ids=tuple(subject.id for subject, _ in baselines),
            threshold_ids=tuple(spec.id for spec in self.thresholds),
            settings=_label_job(self.config, self.choices, self.model, self.baselines),
            floor_cell_ids=tuple(
                cell_id
                for cell_id, cell in cells.items()
                if cell.task.gaussian_weights and cell.noise in (None, Gaussian())
            ),
            left_out=tuple(
                LeftOut(
                    baseline_id=subject.id, cell_id=cell_id, note=f"{b.name} is left out: {why}."
                )
                for (subject, _), b in zip(baselines, self.baselines.values(), strict=True)
                for cell_id, cell in cells.items()
                if (why := b.why_left_out(cell))
            ),
            median_cell_ids=tuple(key for key, cell in cells.items() if cell.infinite_variance),
            median_loss=trains_on_noise and self.train.infinite_variance,
            probe_ids=tuple(probe.id for probe in self._probes),
            unprobed=tuple(
                (subject.id, probe.id)
                for subject, measurements in baselines
                for probe in self._probes
                if probe not in measurements
            ),
            snapshots=tuple(
                sorted((step, snapshot.id) for step, snapshot in self._snapshots.items())
            ),
        )


# A stored id may not change, so no key can join these. `SweepRecord.name` has the others.
_KEYS_IN_SWEEP_IDS = (
    "imported",
    "task",
    "task.dim",
    "model",
    "noise",
    "sigma_train",
    "test_noise",
    "recipe",
    "seed",
)


def _make_sweep_id(jobs: Sequence[JobRecord]) -> str:
    """Return an id that is the same for the same jobs in any order."""
    swept = [key for key in _KEYS_IN_SWEEP_IDS if len({job.settings.get(key) for job in jobs}) > 1]
    if all(job.settings["test_noise"] == job.settings["noise"] for job in jobs):
        swept = [key for key in swept if key != "test_noise"]
    scales = sorted({Path(job.settings["scale"]).name for job in jobs})
    experiment = jobs[0].settings.get("experiment")
    named = [*scales, *map(with_underscores, swept)]
    words = [Path(experiment).name, *scales] if experiment else named
    return "-".join([*words, digest(sorted({job.key for job in jobs}))[:8]])


def make_sweep_record(
    arguments: Sequence[str], jobs: Sequence[JobRecord], experiment: Experiment | None = None
) -> SweepRecord:
    return SweepRecord(
        id=_make_sweep_id(jobs),
        arguments=tuple(arguments),
        jobs=tuple(jobs),
        launched=datetime.now(UTC).isoformat() if "experiment" in jobs[0].settings else None,
        title=experiment and experiment.title,
        figures=experiment.figures if experiment else {},
    )
