"""One job: its subjects, the measurements to take of each, and its record in the store."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from icl_noise.config.composer import JobSettings
from icl_noise.config.conflicts import check_cells, check_config, raise_problems
from icl_noise.config.experiments import Experiment
from icl_noise.config.schema import Config, parse_config
from icl_noise.data import Gaussian
from icl_noise.errors import UserError
from icl_noise.measures.attacks import find_attacks
from icl_noise.measures.cells import evaluate_cells
from icl_noise.measures.probes import run_probes
from icl_noise.measures.thresholds import find_thresholds
from icl_noise.predictors import Baseline, PosteriorMean, Predictor
from icl_noise.predictors.base import LinearBaseline
from icl_noise.specs import BaselineSpec, EvalSpec, ProbeSpec, ThresholdSpec, TrainSpec, labels
from icl_noise.specs.settings import replace_dots
from icl_noise.store.layout import Folder
from icl_noise.store.sweeps import JobRecord, LeftOut, SweepRecord
from icl_noise.sweep import subjects
from icl_noise.sweep.subjects import BaselineSubject, DefendedSubject, NetworkSubject, Subject
from icl_noise.values import digest

_TEST_KEYS = {"prompts", "points", "target", "seed"}
_TRAINING_SECTIONS = ("inputs", "noise", "architecture", "curriculum", "recipe", "train")
_TEST_SECTIONS = ("test_task", "test_inputs", "test_noise")


class Kind(NamedTuple):
    """A kind of measurement. Each runs on any predictor."""

    run: Callable[[Predictor, Folder, Sequence[Any]], None]
    """Measures and stores several specs, which may share work."""
    files: list[Callable[[Folder, str], Path]]
    """The files of a spec's id. The first is written last, and marks the measurement as done."""
    activity: str
    detail: str
    """The log says the activity, and then this format of each spec."""


ERRORS = Kind(
    evaluate_cells, [Folder.summary, Folder.errors], "testing at sigma_test", "{.sigma:g}"
)
ATTACK = Kind(find_attacks, [Folder.attack], "finding the worst case at sigma_test", "{.sigma:g}")
THRESHOLD = Kind(find_thresholds, [Folder.threshold], "searching for thresholds:", "{.criterion}")
PROBE = Kind(run_probes, [Folder.probe], "measuring", "{.kind}")


class Measurement(NamedTuple):
    kind: Kind
    spec: Any
    id: str

    def list_files(self, folder: Folder) -> list[Path]:
        return [locate(folder, self.id) for locate in self.kind.files]


Work = tuple[Subject, list[Measurement]]


def _plan_measurements(kind: Kind, specs: Sequence[Any]) -> list[Measurement]:
    return [Measurement(kind, spec, spec.id) for spec in specs]


def _can_probe(baseline: Baseline, probe: ProbeSpec) -> bool:
    if isinstance(baseline, PosteriorMean):  # other probes give labels that it may rule out
        return probe.kind == "mixed_noise"
    return probe.kind != "attention"


def _find_victim(config: Config, model: Subject | None) -> Subject:
    """Return the subject that `test_noise=worst_case` is found for."""
    against, victims = str(config.test_noise.victim), {}
    if isinstance(model, NetworkSubject):
        victims["model"] = model.add_defence(config.defence)
    if type(model) is NetworkSubject:
        seed = re.fullmatch(r"seed(\d{1,9})", against)
        other = config.model_copy(update={"seed": int(seed[1] if seed else config.seed == 0)})
        twin = replace(model, spec=other.make_train_spec(), at_steps=())
        victims[against if seed else "another_seed"] = twin.add_defence(config.defence)
    for key, baseline in config.baseline.items():
        if isinstance(baseline, LinearBaseline):
            victims[key] = BaselineSubject(BaselineSpec(predictor=baseline), baseline, [])
    if against not in victims:
        allowed = ", ".join([*victims, "nobody"])
        raise UserError(f"test_noise.against={against}: needs a gradient; here it can be {allowed}")
    return victims[against]


class Job:
    """A job whose settings are checked: any fault raises `UserError`, with a line for each."""

    def __init__(self, settings: JobSettings, config: Config | None = None) -> None:
        self.settings = settings
        self.config = config = config or parse_config(settings.values)
        self.experiment: str | None = settings.choices.get("experiment")
        self.baselines = config.distinct_baselines
        raise_problems(check_config(config))
        self.model = subjects.make_model(config, settings.choices)

        noise, self.victim = config.test_noise, None
        if noise.victim == "nobody":
            noise = noise.control(config.test_task.classifies)
        elif noise.victim:
            self.victim = _find_victim(config, self.model)
            noise = noise.found_for(self.victim.id)
        test = config.eval.model_dump(include=_TEST_KEYS)
        test |= {"task": config.test_task, "inputs": config.test_inputs, "noise": noise}
        sigmas = sorted(set(config.sigma_test))
        self.cells = [EvalSpec(sigma=sigma, **test).resolve_version() for sigma in sigmas]
        self.thresholds = [
            ThresholdSpec(criterion=name, low=config.threshold.low, high=config.top_sigma, **test)
            for name in dict.fromkeys(config.threshold.criteria)
        ]
        raise_problems(check_cells(config, self.cells, self.thresholds))

        kinds = dict.fromkeys(config.measurements)
        probes = [ProbeSpec(kind=kind, cell=cell) for kind in kinds for cell in self.cells]
        self._errors = _plan_measurements(ERRORS, self.cells)
        self._probes = _plan_measurements(PROBE, probes)
        self._baseline_work = list(map(self._plan_baseline, self.baselines.values()))
        self._snapshots: dict[int, Subject] = {}
        if isinstance(self.model, NetworkSubject):
            # The latest comes first, since a training up to that step passes all the others.
            for step in reversed(self.model.at_steps):
                self._snapshots[step] = self.model.make_snapshot(step).add_defence(config.defence)

    @property
    def train(self) -> TrainSpec:
        """The spec of the training, for a job whose config `trains`."""
        assert isinstance(self.model, NetworkSubject)
        return self.model.spec

    def _plan_baseline(self, baseline: Baseline) -> tuple[BaselineSubject, list[Measurement]]:
        """Return a baseline's subject and measurements, in the cells where it exists."""
        errors = [error for error in self._errors if not baseline.why_left_out(error.spec)]
        cells = [error.spec for error in errors]
        probes = [p for p in self._probes if p.spec.cell in cells and _can_probe(baseline, p.spec)]
        spec = BaselineSpec(predictor=baseline, version=baseline.spec_version_in(self.cells[0]))
        return BaselineSubject(spec, baseline, cells), errors + probes

    @cached_property
    def work(self) -> list[Work]:
        """The (subject, measurements) pairs, in the order in which they run."""
        tests: list[Work] = []
        if self.victim and (noisy_cells := [cell for cell in self.cells if cell.sigma]):
            tests.append((self.victim, _plan_measurements(ATTACK, noisy_cells)))
        if self.model:
            wanted = self._errors + _plan_measurements(THRESHOLD, self.thresholds) + self._probes
            tests.append((self.model.add_defence(self.config.defence), wanted))
        tests += [(snapshot, self._errors + self._probes) for snapshot in self._snapshots.values()]

        # Users' baselines come first, with nothing to measure: one that is refused ends the job.
        work: list[Work] = [(s, []) for s, _ in self._baseline_work if not s.baseline.built_in]
        for subject, wanted in tests:
            if isinstance(subject, DefendedSubject):  # its model is made first, and is not tested
                work += [(subject.model, []), (replace(subject, cells=self.cells), wanted)]
            else:
                work.append((subject, wanted))
        return [*work, *self._baseline_work]

    def _make_labels(self) -> dict[str, Any]:
        """Return the labels of the job's model, and of whatever else the job asks for."""
        config, choices = self.config, self.settings.choices
        trained = _TRAINING_SECTIONS if config.trains else ()
        asked = {key: getattr(config, key) for key in ("task", *trained, *_TEST_SECTIONS)}
        asked |= {"scale": str(choices.get("scale")), "sigma_test": sorted(set(config.sigma_test))}
        asked["eval"] = config.eval.model_dump(include=_TEST_KEYS)
        if config.defence:
            asked["defence"] = config.defence
        if self.thresholds:
            asked["threshold"] = config.threshold
        if self.experiment:
            asked |= {key: choices.get(key) for key in ("conventions", "experiment")}
        asked["baseline"] = sorted(self.baselines)
        asked |= {f"baseline.{key}": value.as_json() for key, value in self.baselines.items()}
        recipe = getattr(self.model, "recipe", "")
        return labels.label_job(self.model and self.model.spec, asked, recipe)

    @cached_property
    def record(self) -> JobRecord:
        """The job's work as ids, which can be read without the code of a user's classes."""
        cells = {error.id: error.spec for error in self._errors}
        left_out, unprobed = [], []
        for subject, measurements in self._baseline_work:
            unprobed += [(subject.id, p.id) for p in self._probes if p not in measurements]
            for cell_id, cell in cells.items():
                if why := subject.baseline.why_left_out(cell):
                    note = f"{subject.baseline.name} is left out: {why}."
                    left_out.append(LeftOut(baseline_id=subject.id, cell_id=cell_id, note=note))
        gaussian = [key for key, cell in cells.items() if cell.noise in (None, Gaussian())]
        trains_on_noise = self.config.trains and self.train.target == "noisy"
        return JobRecord(
            run_id=self.model and self.model.add_defence(self.config.defence).id,
            cell_ids=tuple(cells),
            baseline_ids=tuple(subject.id for subject, _ in self._baseline_work),
            threshold_ids=tuple(spec.id for spec in self.thresholds),
            settings=self._make_labels(),
            floor_cell_ids=tuple(key for key in gaussian if cells[key].task.gaussian_weights),
            left_out=tuple(left_out),
            median_cell_ids=tuple(key for key, cell in cells.items() if cell.infinite_variance),
            median_loss=trains_on_noise and self.train.infinite_variance,
            probe_ids=tuple(probe.id for probe in self._probes),
            unprobed=tuple(unprobed),
            snapshots=tuple(sorted((step, model.id) for step, model in self._snapshots.items())),
        )


# The swept keys that an id names. Adding one would change ids: `SweepRecord.name` has the rest.
_KEYS_IN_SWEEP_IDS = (
    *("imported", "task", "task.dim", "model", "noise"),
    *("sigma_train", "test_noise", "recipe", "seed"),
)


def make_sweep_record(
    arguments: Sequence[str], jobs: Sequence[JobRecord], experiment: Experiment | None = None
) -> SweepRecord:
    """Return a sweep's record. Its id is the same for the same jobs in any order."""
    swept = [key for key in _KEYS_IN_SWEEP_IDS if len({job.settings.get(key) for job in jobs}) > 1]
    if all(job.settings["test_noise"] == job.settings["noise"] for job in jobs):
        swept = [key for key in swept if key != "test_noise"]
    scales = sorted({Path(job.settings["scale"]).name for job in jobs})
    name = jobs[0].settings.get("experiment")
    words = [Path(name).name, *scales] if name else [*scales, *map(replace_dots, swept)]
    return SweepRecord(
        id="-".join([*words, digest(sorted({job.key for job in jobs}))[:8]]),
        arguments=tuple(arguments),
        jobs=tuple(jobs),
        launched=datetime.now(UTC).isoformat() if name else None,
        title=experiment and experiment.title,
        figures=experiment.figures if experiment else {},
    )
