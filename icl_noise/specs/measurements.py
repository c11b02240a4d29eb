"""Specs of what is measured: a cell's errors, a threshold or a probe."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from icl_noise.data import STANDARD, Inputs, Noise, ScaledWeights, Task, WorstCase
from icl_noise.data.units import find_mean_square
from icl_noise.values import Count, Seed, Sigma, Value, added_later

Target = Literal["clean", "noisy"]
Points = Annotated[Count, Field(ge=2, le=4_096)]
PromptCount = Annotated[Count, Field(ge=2, le=10_000_000)]
Criterion = Literal["satisfactory", "beats_baselines", "comparable", "raw"]
ProbeKind = Literal["shrinkage", "influence", "position", "attention", "mixed_noise"]
PROBE_AXES = {
    "shrinkage": "k",
    "influence": "push",
    "position": "back",
    "attention": "layer",
    "mixed_noise": "k",
}


class PromptSpec(Value):
    """Prompts under some noise. At sigma 0 the kind of noise and the target make no difference."""

    task: SerializeAsAny[Task]
    points: Points
    sigma: Sigma
    noise: SerializeAsAny[Noise] | None
    target: Target
    seed: Seed
    inputs: SerializeAsAny[Inputs] = added_later(STANDARD)

    @field_validator("inputs")
    @classmethod
    def _normalise_inputs(cls, inputs: Inputs) -> Inputs:
        return inputs.simplified()

    @field_validator("task")
    @classmethod
    def _normalise_task(cls, task: Task) -> Task:
        return task.of if isinstance(task, ScaledWeights) and task.by == 1 else task

    @field_validator("noise", "target")
    @classmethod
    def _normalise_noise(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("sigma") == 0:
            return None if info.field_name == "noise" else "clean"
        if value is None:
            raise ValueError("a sigma above 0 needs a noise")
        return value

    def compute_unit(self, live_dims: int | None = None) -> float:
        """Return `E[f(x)^2]` for its queries, by which squared errors are divided."""
        return self.task.mean_square_under(self.inputs, live_dims or self.task.dim)

    @property
    def label_std(self) -> float:
        return math.sqrt(self.compute_unit())

    @property
    def noise_mean_square(self) -> float:
        """The mean square on these prompts. Raises `UserError` if the noise misstates it."""
        if self.noise is None:
            return 0.0
        return find_mean_square(self.noise, self.sigma, self.task, self.inputs, self.points)

    @property
    def infinite_variance(self) -> bool:
        return math.isinf(self.noise_mean_square)

    @property
    def noise_word(self) -> str:
        return "clean" if self.noise is None else f"{self.noise.name}{self.sigma:g}"


class EvalSpec(PromptSpec):
    """One cell: a set of test prompts under one noise, and what they are scored against."""

    version: Literal[1, 2] = 1
    """2 where `noise_mean_square` is not what the noise's own formula gives."""
    prompts: PromptCount

    def resolve_version(self) -> Self:
        """Measure the noise, and return this cell with the version that follows."""
        stated = (
            self.noise.mean_square(self.sigma, self.label_std, self.points) if self.noise else 0
        )
        is_as_stated = math.isclose(self.noise_mean_square, stated)
        return self.model_copy(update={"version": 1 if is_as_stated else 2})

    @property
    def folds(self) -> int | None:
        """See `Task.folds`."""
        folds = self.task.folds(self.points)
        return folds and min(folds, self.prompts)

    @property
    def victim(self) -> str | None:
        """The id of the subject that its worst case is found for, if its noise is one."""
        return self.noise.victim if self.noise else None

    @property
    def drawn(self) -> Self:
        """This cell, with a random control in the place of a worst case, which needs a search."""
        noise = self.noise and self.noise.control(self.task.classifies)
        return self.model_copy(update={"noise": noise})

    @property
    def ks(self) -> range:
        """The queries that are scored. The worst case is found for the last alone."""
        return range(self.points - 1 if self.victim else 0, self.points)

    @property
    def id(self) -> str:
        return self.id_from(f"{self.task.name}{self.task.dim}", self.noise_word)


def read_victim(stored: Mapping[str, Any]) -> str | None:
    """Return `EvalSpec.victim` of a stored measurement, without importing its classes."""
    noise = stored.get("cell", stored).get("noise") or {}
    return noise["against"] if noise.get("_target_") == WorstCase.import_path() else None


class ThresholdSpec(Value):
    """A search between two sigmas for the largest at which a model meets a criterion."""

    version: Literal[1] = 1
    criterion: Criterion
    low: Sigma
    high: Sigma
    task: SerializeAsAny[Task]
    noise: SerializeAsAny[Noise]
    points: Points
    prompts: PromptCount
    target: Target
    seed: Seed
    inputs: SerializeAsAny[Inputs] = added_later(STANDARD)

    def make_cell(self, sigma: float) -> EvalSpec:
        shared = ("task", "noise", "points", "prompts", "target", "seed", "inputs")
        return EvalSpec(sigma=sigma, **{key: getattr(self, key) for key in shared})

    @property
    def id(self) -> str:
        return self.id_from(self.noise.name, self.criterion)


class ProbeSpec(Value):
    """A measurement of how a predictor behaves, on the prompts of a cell."""

    version: Literal[1] = 1
    kind: ProbeKind
    cell: EvalSpec

    @property
    def id(self) -> str:
        return self.id_from(self.kind, self.cell.noise_word)
