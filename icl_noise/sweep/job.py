"""From a checked config to the specs of one job."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from omegaconf import DictConfig

from icl_noise.data import Gaussian, Noise
from icl_noise.errors import UserError
from icl_noise.predictors import Baseline
from icl_noise.store import columns
from icl_noise.store.specs import BaselineSpec, EvalSpec, ThresholdSpec, TrainSpec
from icl_noise.store.sweeps import JobRecord
from icl_noise.sweep.config import Config, parse

# One cell's per-prompt errors are held in memory: 2 GB of float32 at this size.
MAX_ERRORS = 500_000_000
_OF_EXPERIMENTS = ("conventions", "experiment")


def _noise_problems(keys: tuple[str, str], noise: Noise, sigma: float, points: int) -> list[str]:
    noise_key, sigma_key = keys
    if sigma > noise.max_sigma:
        return [f"{sigma_key}={sigma:g}: {noise.name} allows at most {noise.max_sigma:.6g}"]
    try:
        if sigma:
            noise.check_length(points)
    except ValueError as error:
        return [f"{noise_key}={noise.name}: {error}"]
    return []


def _highest_threshold(config: Config) -> float:
    return min(config.threshold.high, config.test_noise.max_sigma)


def _problems(config: Config, train: TrainSpec) -> list[str]:
    """What is wrong with values that are each fine alone."""
    test = config.eval
    problems = _noise_problems(("noise", "sigma_train"), config.noise, train.sigma, train.points)
    for sigma in config.sigma_test:
        problems += _noise_problems(
            ("test_noise", "sigma_test"), config.test_noise, sigma, test.points
        )
    if config.threshold.criteria:
        low, high = config.threshold.low, _highest_threshold(config)
        if low >= high:
            problems.append(f"threshold.low={low:g}: should be below the range's top, {high:g}")
        keys = ("test_noise", "threshold.high")
        problems += _noise_problems(keys, config.test_noise, high, test.points)
    if test.prompts * test.points > MAX_ERRORS:
        problems.append(
            f"eval.prompts={test.prompts}: times eval.points it should be at most {MAX_ERRORS:,}"
        )
    reached = train.stage(train.steps - 1)
    if test.extrapolate:
        return problems
    if test.points > train.points:
        problems.append(
            f"eval.points={test.points}: longer than train.points={train.points}; "
            "add eval.extrapolate=true to test past the trained length"
        )
    elif reached.dims < train.task.dim:
        problems.append(
            f"train.steps={train.steps}: curriculum={train.curriculum.name} gets only to "
            f"{reached.dims} of {train.task.dim} dimensions and {reached.points} points; train "
            "longer, use curriculum=proportional, or add eval.extrapolate=true"
        )
    return problems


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
        train = TrainSpec(
            task=config.task,
            noise=config.noise,
            sigma=config.sigma_train,
            seed=config.seed,
            model=config.model,
            recipe=config.recipe,
            curriculum=config.curriculum,
            **dict(config.train),
        )
        if problems := _problems(config, train):
            raise UserError("\n".join(problems))
        test = dict(config.eval, task=config.task, noise=config.test_noise)
        del test["extrapolate"]
        cells = tuple(EvalSpec(sigma=sigma, **test) for sigma in sorted(set(config.sigma_test)))
        low, high = config.threshold.low, _highest_threshold(config)
        thresholds = tuple(
            ThresholdSpec(criterion=criterion, low=low, high=high, **test)
            for criterion in dict.fromkeys(config.threshold.criteria)
        )
        baselines = tuple(dict.fromkeys(b for b in config.baseline.values() if b is not None))
        names = choices["recipe"], choices["scale"]
        conventions, experiment = map(choices.get, _OF_EXPERIMENTS)
        return cls(config, train, cells, baselines, thresholds, *names, conventions, experiment)

    def settings(self) -> dict[str, Any]:
        """The flat config: what W&B filters on, and what tells the lines of a figure apart."""
        config = self.config
        detail = config.model_dump(
            mode="json",
            include={"task", "test_noise", "model", "curriculum", "recipe", "train", "eval"},
            exclude={"task": {"dim"}, "eval": {"extrapolate"}},
        )
        return {
            **{key: getattr(self, key) for key in _OF_EXPERIMENTS if self.experiment},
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
            "curriculum": config.curriculum.name,
            **_flatten(detail),
        }

    def record(self) -> JobRecord:
        return JobRecord(
            run_id=self.train.id,
            cell_ids=tuple(cell.id for cell in self.cells),
            baseline_ids=tuple(BaselineSpec(predictor=b).id for b in self.baselines),
            threshold_ids=tuple(spec.id for spec in self.thresholds),
            settings=self.settings(),
            floor_cell_ids=tuple(
                cell.id
                for cell in self.cells
                if cell.task.gaussian_weights and cell.noise in (None, Gaussian())
            ),
        )


def job_of(cfg: DictConfig, choices: DictConfig) -> Job:
    return Job.of(parse(cfg), {str(group): name for group, name in choices.items()})
