"""The `config.yaml` beside a checkpoint of Garg et al.'s code, as far as testing depends on it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from icl_noise.data import Gaussian, Linear, NoCurriculum
from icl_noise.errors import UserError
from icl_noise.models import ModelSize
from icl_noise.specs import ImportedSpec
from icl_noise.specs.measurements import Points
from icl_noise.specs.recipe import Recipe
from icl_noise.store.files import reading
from icl_noise.values import Count, Positive, Sigma, Whole

_NOISY = "noisy_linear_regression"


# Keys of Garg's, and then of forks, that say only where a run went and what it wrote down.
_BOOKKEEPING = {
    *("out_dir", "test_run", "wandb", "keep_every_steps", "resume_id", "save_every_steps"),
    *("eval_every_steps", "log_every_steps", "log_dir", "notes", "device", "gpu", "num_workers"),
}


class _Section(BaseModel):
    """A key that Garg's code lacks is a fork's, and may have changed the model or its training."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_bookkeeping(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {key: value for key, value in values.items() if key not in _BOOKKEEPING}


class _Schedule(_Section):
    end: Count
    start: Count | None = None
    inc: Annotated[Whole, Field(ge=0)] = 0
    interval: Count | None = None

    def at(self, step: int) -> int:
        if self.start is None or self.interval is None:
            return self.end
        return min(self.end, self.start + self.inc * (step // self.interval))


class _Curriculum(_Section):
    points: _Schedule
    dims: _Schedule | None = None


class _TaskOptions(BaseModel):
    """Any other option or value would make it a task that is not ours."""

    model_config = ConfigDict(extra="forbid")
    noise_std: Sigma = 0.0
    scale: Annotated[float, Field(ge=1, le=1)] = 1.0
    renormalize_ys: Literal[False] = False


class _Training(_Section):
    task: Literal["linear_regression", "noisy_linear_regression"]
    task_kwargs: _TaskOptions | None = None
    data: Literal["gaussian"] = "gaussian"
    num_tasks: None = None
    num_training_examples: None = None
    data_kwargs: Annotated[dict[str, Any], Field(max_length=0)] | None = None
    curriculum: _Curriculum
    batch_size: Count = 64
    learning_rate: Positive = 1e-4
    train_steps: Any = None
    """The checkpoint's own step counts instead."""

    @property
    def sigma(self) -> float:
        return self.task_kwargs.noise_std if self.task_kwargs else 0.0

    @model_validator(mode="after")
    def _noise_needs_its_task(self) -> Self:
        if self.sigma and self.task != _NOISY:
            raise ValueError(f"noise_std is an option of {_NOISY} alone")
        return self


class _Model(_Section):
    family: Literal["gpt2"]
    n_dims: Count
    n_positions: Points
    n_embd: Count
    n_layer: Count
    n_head: Count


def _explained(path: Path, error: ValidationError) -> UserError:
    def line(one: Any) -> str:
        key = ".".join(map(str, one["loc"])) or "the file"
        if one["type"] == "extra_forbidden" and "task_kwargs" in one["loc"]:
            return f"{key}: not an option of any task here"
        if one["type"] == "extra_forbidden":
            return f"{key}: not a key of Garg's code, so delete it only if it changed no training"
        if one["loc"][-1:] in (("num_tasks",), ("num_training_examples",), ("data_kwargs",)):
            return f"{key}={one['input']!r}: the model saw other prompts than any task here gives"
        if one["type"] == "model_type":
            return f"{key}: should be a mapping"
        given = "" if isinstance(one["input"], dict) else f"={one['input']!r}"
        return f"{key}{given}: {one['msg'].removeprefix('Value error, ').removeprefix('Input ')}"

    return UserError(f"{path}: {'; '.join(map(line, error.errors()))}")


class GargConfig(_Section):
    model: _Model
    training: _Training
    config: Any = None
    inherit: Any = None
    """The files that the other values were read from."""

    @classmethod
    def read(cls, path: Path) -> Self:
        with reading(path, yaml.YAMLError):
            values = yaml.safe_load(path.read_bytes())
        try:
            config = cls.model_validate(values)
            config.spec(0, "")
        except ValidationError as error:
            raise _explained(path, error) from error
        return config

    def spec(self, step: int, tensors_sha256: str) -> ImportedSpec:
        model, training, grows = self.model, self.training, self.training.curriculum
        recipe = Recipe(
            read_in="interleaved",
            batch_size=training.batch_size,
            lr=training.learning_rate,
            betas=(0.9, 0.999),
            muon=None,
            warmup=0,
            decay=0,
            clip=None,
            init_std=0.02,
            position_std=0.02,
            normalise=False,
            focus=None,
        )
        return ImportedSpec(
            task=Linear(dim=model.n_dims),
            points=min(grows.points.at(step), model.n_positions),
            live_dims=min(grows.dims.at(step), model.n_dims) if grows.dims else model.n_dims,
            n_positions=model.n_positions,
            sigma=training.sigma,
            noise=Gaussian(),
            target="noisy",
            seed=0,
            model=ModelSize(layers=model.n_layer, width=model.n_embd, heads=model.n_head),
            recipe=recipe,
            steps=max(1, step),
            precision="float32",
            curriculum=NoCurriculum(),
            tensors_sha256=tensors_sha256,
        )
