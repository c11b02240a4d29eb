"""From a checked config to one job: its subjects, and the measurements of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from icl_noise.data import Gaussian
from icl_noise.errors import UserError
from icl_noise.predictors import Baseline, PosteriorMean
from icl_noise.specs import BaselineSpec, EvalSpec, ProbeSpec, ThresholdSpec, TrainSpec
from icl_noise.specs.settings import flat, of_training
from icl_noise.store import columns
from icl_noise.store.sweeps import JobRecord, LeftOut
from icl_noise.sweep.jobs.config import Config
from icl_noise.sweep.jobs.conflicts import config_problems, highest_threshold, tail_problems
from icl_noise.sweep.jobs.measurements import Errors, Measurement, Probe, Threshold
from icl_noise.sweep.jobs.subjects import MODELS, Subject, Untrained

_OF_EXPERIMENTS = ("conventions", "experiment")


@dataclass(frozen=True)
class Job:
    config: Config
    train: TrainSpec
    cells: tuple[EvalSpec, ...]
    thresholds: tuple[ThresholdSpec, ...]
    choices: Mapping[str, Any]
    """The name chosen in each config group."""

    @classmethod
    def of(cls, config: Config, choices: Mapping[str, Any]) -> Self:
        shared = ("task", "noise", "seed", "architecture", "model", "recipe", "curriculum")
        train = config.imported or TrainSpec(
            sigma=config.sigma_train,
            **{key: getattr(config, key) for key in shared},
            **dict(config.train),
        )
        if problems := config_problems(config, train):
            raise UserError("\n".join(problems))
        test = dict(config.eval, task=config.task, noise=config.test_noise)
        del test["extrapolate"], test["ks"]
        cells = tuple(EvalSpec(sigma=sigma, **test) for sigma in sorted(set(config.sigma_test)))
        low, high = config.threshold.low, highest_threshold(config)
        thresholds = tuple(
            ThresholdSpec(criterion=criterion, low=low, high=high, **test)
            for criterion in dict.fromkeys(config.threshold.criteria)
        )
        if problems := list(tail_problems(config, cells, thresholds)):
            raise UserError("\n".join(problems))
        return cls(config, train, cells, thresholds, choices)

    @property
    def experiment(self) -> str | None:
        return self.choices.get("experiment")

    @property
    def _recipe(self) -> str:
        return self.train.origin or str(self.choices.get("recipe"))

    @cached_property
    def baselines(self) -> dict[str, Baseline]:
        """By the key under `baseline` that chose each."""
        chosen = {one: key for key, one in self.config.baseline.items() if one is not None}
        return {key: one for one, key in chosen.items()}

    @cached_property
    def work(self) -> list[tuple[Subject, list[Measurement]]]:
        """The one list that running, repair and `--plan` walk. The model comes first."""
        config, kind = self.config, self.config.study
        errors = [Errors(cell, cell.id) for cell in self.cells]
        probed = [ProbeSpec(kind=kind, cell=c) for c in self.cells if kind and kind != "transfer"]
        probes = [Probe(spec, spec.id) for spec in probed]
        thresholds = [Threshold(spec, spec.id) for spec in self.thresholds]
        names = self._recipe, str(self.choices.get("scale"))
        model = MODELS[self.train.origin](self.train, config.runtime, config.eval.points, *names)
        work: list[tuple[Subject, list[Measurement]]] = [(model, [*errors, *thresholds, *probes])]
        for baseline in self.baselines.values():
            # A probe pushes a label to where the posterior mean may hold it impossible.
            wanted = [*errors, *([] if isinstance(baseline, PosteriorMean) else probes)]
            exists = [one for one in wanted if baseline.why_left_out(one.cell) is None]
            work.append((Untrained(BaselineSpec(predictor=baseline), baseline), exists))
        return work

    def _settings(self) -> dict[str, Any]:
        """Names first, since labels use the earliest keys that tell jobs apart."""
        config, origin = self.config, self.train.origin
        asked = config.model_dump(
            mode="json",
            include={"task", "noise", "test_noise", "model", "curriculum", "recipe", "train"}
            | {"architecture", "eval", *["threshold"] * bool(self.thresholds)},
            exclude={"eval": {"extrapolate", "ks"}},
        )
        training = {key: asked.pop(key) for key in ("model", "recipe")}
        return {
            **{key: self.choices.get(key) for key in _OF_EXPERIMENTS if self.experiment},
            **({"study": config.study} if config.study else {}),
            **({"imported": self.train.id.rsplit("-", 1)[-1]} if origin == "imported" else {}),
            **columns.named("task", config.task),
            "task.dim": config.task.dim,
            **columns.named("noise", config.noise),
            "sigma_train": config.sigma_train,
            **columns.named("test_noise", config.test_noise),
            "sigma_test": [cell.sigma for cell in self.cells],
            "train.init_from": config.train.init_from,
            **columns.named("architecture", config.architecture),
            "model": self.train.model_name,
            "seed": config.seed,
            "scale": str(self.choices.get("scale")),
            "recipe": self._recipe,
            "curriculum": "fixed" if origin == "imported" else config.curriculum.name,
            **flat({key: asked[key] for key in ("task", "noise", "test_noise")}),
            **of_training(training) | {"train.init_from": config.train.init_from},
            **flat(asked),
            "baseline": sorted(self.baselines),
            **flat({key: one.as_json() for key, one in self.baselines.items()}, "baseline."),
        }

    @cached_property
    def record(self) -> JobRecord:
        """Its work as ids, which can be read without the code of a user's classes."""
        (model, wanted), *baselines = self.work
        cells, probes = ([one for one in wanted if type(one) is kind] for kind in (Errors, Probe))
        return JobRecord(
            run_id=model.id,
            cell_ids=tuple(one.id for one in cells),
            baseline_ids=tuple(subject.id for subject, _ in baselines),
            threshold_ids=tuple(one.id for one in wanted if type(one) is Threshold),
            settings=self._settings(),
            floor_cell_ids=tuple(
                one.id
                for one in cells
                if one.cell.task.gaussian_weights and one.cell.noise in (None, Gaussian())
            ),
            left_out=tuple(
                LeftOut(
                    baseline_id=subject.id, cell_id=one.id, note=f"{b.name} is left out: {why}."
                )
                for (subject, _), b in zip(baselines, self.baselines.values(), strict=True)
                for one in cells
                if (why := b.why_left_out(one.cell))
            ),
            median_cell_ids=tuple(one.id for one in cells if one.cell.infinite_variance),
            median_loss=self.train.target == "noisy" and self.train.infinite_variance,
            probe_ids=tuple(one.id for one in probes),
            unprobed_ids=tuple(
                subject.id
                for subject, own in baselines
                if probes and not any(type(one) is Probe for one in own)
            ),
        )
