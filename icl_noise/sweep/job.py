"""From a checked config to the specs of one job."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from omegaconf import DictConfig

from icl_noise.data import Gaussian
from icl_noise.errors import UserError
from icl_noise.predictors import Baseline, PosteriorMean
from icl_noise.store import columns
from icl_noise.store.specs import BaselineSpec, EvalSpec, ProbeSpec, ThresholdSpec, TrainSpec
from icl_noise.store.sweeps import JobRecord, LeftOut
from icl_noise.sweep.config import Config, parse
from icl_noise.sweep.conflicts import config_problems, highest_threshold, tail_problems

_OF_EXPERIMENTS = ("conventions", "experiment")


def _flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}_")
        elif key != "_target_":
            flat[prefix + key] = value
    return flat


@dataclass(frozen=True)
class Job:
    """One model and the cells it is tested on."""

    config: Config
    train: TrainSpec
    cells: tuple[EvalSpec, ...]
    baselines: tuple[Baseline, ...]
    thresholds: tuple[ThresholdSpec, ...]
    recipe: str
    scale: str
    conventions: str | None
    experiment: str | None

    @classmethod
    def of(cls, config: Config, choices: Mapping[str, Any]) -> Self:
        """`choices` has the name chosen in each config group."""
        train = config.imported or TrainSpec(
            task=config.task,
            noise=config.noise,
            sigma=config.sigma_train,
            seed=config.seed,
            model=config.model,
            recipe=config.recipe,
            curriculum=config.curriculum,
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
        baselines = tuple(dict.fromkeys(b for b in config.baseline.values() if b is not None))
        names = columns.IMPORTED if config.imported else choices["recipe"], choices["scale"]
        conventions, experiment = map(choices.get, _OF_EXPERIMENTS)
        return cls(config, train, cells, baselines, thresholds, *names, conventions, experiment)

    def cells_of(self, baseline: Baseline) -> list[EvalSpec]:
        return [cell for cell in self.cells if baseline.why_left_out(cell) is None]

    def probes_of(self, baseline: Baseline | None = None) -> list[ProbeSpec]:
        """The model's, or a baseline's. A pushed label may be impossible to the posterior mean."""
        kind = self.config.study
        if kind is None or kind == "transfer" or isinstance(baseline, PosteriorMean):
            return []
        cells = self.cells if baseline is None else self.cells_of(baseline)
        return [ProbeSpec(kind=kind, cell=cell) for cell in cells]

    def settings(self) -> dict[str, Any]:
        """The flat config: what W&B filters on, and what tells the lines of a figure apart."""
        config = self.config
        detail = config.model_dump(
            mode="json",
            include={"task", "test_noise", "model", "curriculum", "recipe", "train", "eval"},
            exclude={"task": {"dim"}, "eval": {"extrapolate", "ks"}},
        )
        return {
            **{key: getattr(self, key) for key in _OF_EXPERIMENTS if self.experiment},
            **({"study": config.study} if config.study else {}),
            **({"imported": self.train.id.rsplit("-", 1)[-1]} if config.imported else {}),
            **columns.named("task", config.task),
            "dim": config.task.dim,
            **columns.named("noise", config.noise),
            "sigma_train": config.sigma_train,
            **columns.named("test_noise", config.test_noise),
            "sigma_test": [cell.sigma for cell in self.cells],
            "model": config.model.name,
            "seed": config.seed,
            "scale": self.scale,
            "recipe": self.recipe,
            "curriculum": "fixed" if config.imported else config.curriculum.name,
            **_flatten(detail),
        }

    def record(self) -> JobRecord:
        ids, probes = {b: BaselineSpec(predictor=b).id for b in self.baselines}, self.probes_of()
        return JobRecord(
            run_id=self.train.id,
            cell_ids=tuple(cell.id for cell in self.cells),
            baseline_ids=tuple(ids.values()),
            threshold_ids=tuple(spec.id for spec in self.thresholds),
            settings=self.settings(),
            floor_cell_ids=tuple(
                cell.id
                for cell in self.cells
                if cell.task.gaussian_weights and cell.noise in (None, Gaussian())
            ),
            left_out=tuple(
                LeftOut(baseline_id=ids[b], cell_id=cell.id, note=f"{b.name} is left out: {why}.")
                for b in self.baselines
                for cell in self.cells
                if (why := b.why_left_out(cell))
            ),
            median_cell_ids=tuple(cell.id for cell in self.cells if cell.infinite_variance),
            median_loss=self.train.target == "noisy" and self.train.infinite_variance,
            probe_ids=tuple(probe.id for probe in probes),
            unprobed_ids=tuple(ids[b] for b in self.baselines if probes and not self.probes_of(b)),
        )


def job_of(cfg: DictConfig, choices: DictConfig, store: Path | None = None) -> Job:
    return Job.of(parse(cfg, store), {str(group): name for group, name in choices.items()})
