"""What determines a result, and the ids that follow from it.

Ids hash values, never differences from defaults. To keep stored ids:
- give a new field `Field(exclude_if=...)` that leaves it out at the value old runs had;
- raise `version` when the code computes something else from the same values.
"""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from icl_noise.data import Curriculum, NoCurriculum, Noise, Task
from icl_noise.data.curricula import Stage
from icl_noise.store.recipe import Recipe
from icl_noise.values import Component, Count, Seed, Sigma, Value, digest

Target = Literal["clean", "noisy"]
Points = Annotated[Count, Field(ge=2, le=4_096)]
Steps = Annotated[Count, Field(le=100_000_000)]
PromptCount = Annotated[Count, Field(ge=2, le=10_000_000)]
Precision = Literal["float32", "bfloat16"]
Criterion = Literal["satisfactory", "beats_baselines", "comparable", "raw"]
Probe = Literal["shrinkage", "influence"]

_PAPER_SIZES = {(3, 2, 64): "tiny", (6, 4, 128): "small", (12, 8, 256): "standard"}


def _named(value: Value, *words: str) -> str:
    """Readable words and a hash. The words come from hashed values alone."""
    safe = (re.sub(r"[^A-Za-z0-9_.]", "_", word) for word in words)
    return "-".join([*safe, digest(value.as_json())])


def _noise_word(noise: Noise | None, sigma: float) -> str:
    return "clean" if noise is None else f"{noise.name}{sigma:g}"


class ModelSize(Value):
    layers: Annotated[Count, Field(le=256)]
    width: Annotated[Count, Field(le=8_192)]
    heads: Count

    @field_validator("heads")
    @classmethod
    def _divides_width(cls, heads: int, info: ValidationInfo) -> int:
        if info.data.get("width", heads) % heads:
            raise ValueError(f"should divide model.width, which is {info.data['width']}")
        return heads

    @property
    def name(self) -> str:
        shape = (self.layers, self.heads, self.width)
        return _PAPER_SIZES.get(shape, "x".join(map(str, shape)))


class _Noisy(Value):
    """Prompts under some noise. At sigma 0 the kind of noise and the target make no difference."""

    task: SerializeAsAny[Task]
    points: Points
    sigma: Sigma
    noise: SerializeAsAny[Noise] | None
    target: Target
    seed: Seed

    @field_validator("noise", "target")
    @classmethod
    def _normalise(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("sigma") == 0:
            return None if info.field_name == "noise" else "clean"
        if value is None:
            raise ValueError("a sigma above 0 needs a noise")
        return value

    @property
    def label_std(self) -> float:
        return math.sqrt(self.task.mean_square(self.task.dim))

    @property
    def noise_mean_square(self) -> float:
        if self.noise is None:
            return 0.0
        return self.noise.mean_square(self.sigma, self.label_std, self.points)

    @property
    def infinite_variance(self) -> bool:
        return math.isinf(self.noise_mean_square)


class TrainSpec(_Noisy):
    """Everything that determines a model's weights."""

    version: Literal[1] = 1
    model: ModelSize
    recipe: Recipe
    steps: Steps
    precision: Precision
    curriculum: SerializeAsAny[Curriculum]

    @field_validator("curriculum")
    @classmethod
    def _drop_if_idle(cls, curriculum: Curriculum, info: ValidationInfo) -> Curriculum:
        if "task" in info.data and "steps" in info.data:
            dim = info.data["task"].dim
            if curriculum.live_dims(0, info.data["steps"], dim) >= dim:
                return NoCurriculum()
        return curriculum

    def stage(self, step: int) -> Stage:
        return self.curriculum.stage(step, self.steps, Stage(self.task.dim, self.points))

    @property
    def positions(self) -> int:
        """The points that its weights have position embeddings for."""
        return self.points

    @property
    def _origin(self) -> str:
        return f"seed{self.seed}"

    @property
    def id(self) -> str:
        task, noise = f"{self.task.name}{self.task.dim}", _noise_word(self.noise, self.sigma)
        return _named(self, task, self.model.name, noise, self._origin)


class ImportedSpec(TrainSpec):
    """A model that Garg's code trained. `points` and `live_dims` are as far as it got."""

    tensors_sha256: str
    n_positions: Points
    live_dims: Count

    def stage(self, step: int) -> Stage:
        return Stage(self.live_dims, self.points)

    @property
    def positions(self) -> int:
        return self.n_positions

    @property
    def _origin(self) -> str:
        return "imported"


def is_imported(spec: Mapping[str, Any]) -> bool:
    """From a run's stored spec, without importing the classes that it names."""
    return "tensors_sha256" in spec


class EvalSpec(_Noisy):
    """One cell: a set of test prompts under one noise, and what they are scored against."""

    version: Literal[1] = 1
    prompts: PromptCount

    @property
    def id(self) -> str:
        return _named(self, f"{self.task.name}{self.task.dim}", _noise_word(self.noise, self.sigma))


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

    def cell(self, sigma: float) -> EvalSpec:
        shared = ("task", "noise", "points", "prompts", "target", "seed")
        return EvalSpec(sigma=sigma, **{key: getattr(self, key) for key in shared})

    @property
    def id(self) -> str:
        return _named(self, self.noise.name, self.criterion)


class ProbeSpec(Value):
    """A measurement of how a predictor behaves, on the prompts of a cell."""

    version: Literal[1] = 1
    kind: Probe
    cell: EvalSpec

    @property
    def id(self) -> str:
        return _named(self, self.kind, _noise_word(self.cell.noise, self.cell.sigma))


class BaselineSpec(Value):
    version: Literal[1] = 1
    predictor: SerializeAsAny[Component]

    @property
    def id(self) -> str:
        return _named(self, self.predictor.name)
