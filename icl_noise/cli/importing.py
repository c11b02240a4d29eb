"""`icl-runs import`: a checkpoint of Garg et al.'s code becomes a model in a store."""

import hashlib
import pickle
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import torch
import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from icl_noise.data import Gaussian, Linear, NoCurriculum
from icl_noise.errors import UserError
from icl_noise.models import ModelSize
from icl_noise.models.gpt2 import IGNORED_KEYS, WORD_EMBEDDING
from icl_noise.models.network import Network
from icl_noise.specs import ImportedSpec, labels
from icl_noise.specs.measurements import Points
from icl_noise.specs.subjects import Recipe
from icl_noise.store.files import reading, write_json
from icl_noise.store.layout import Store
from icl_noise.store.records import write_spec, write_table
from icl_noise.training.checkpoints import History, Tensors, save_tensors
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
    def line(fault: Any) -> str:
        key = ".".join(map(str, fault["loc"])) or "the file"
        if fault["type"] == "extra_forbidden" and "task_kwargs" in fault["loc"]:
            return f"{key}: not an option of any task here"
        if fault["type"] == "extra_forbidden":
            return f"{key}: not a key of Garg's code, so delete it only if it changed no training"
        if fault["loc"][-1:] in (("num_tasks",), ("num_training_examples",), ("data_kwargs",)):
            return f"{key}={fault['input']!r}: the model saw other prompts than any task here gives"
        if fault["type"] == "model_type":
            return f"{key}: should be a mapping"
        given = "" if isinstance(fault["input"], dict) else f"={fault['input']!r}"
        return f"{key}{given}: {fault['msg'].removeprefix('Value error, ').removeprefix('Input ')}"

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


_LAST_STEP = 100_000_000
_FIRST_WEIGHT = "_read_in.weight"
# What torch.compile, DataParallel, FSDP and checkpointing put in a name, at any depth.
_WRAPPER = re.compile(r"(?<![^.])(_orig_mod|module|_\w+_wrapped_module)\.")


def _load(path: Path) -> Any:
    path.open("rb").close()
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(f"{path} is damaged, or holds code, which is never loaded") from error
    except Exception as error:  # what a damaged file raises depends on where it is damaged
        raise UserError(
            f"{path} is damaged: {str(error).partition('. ')[0] or repr(error)}"
        ) from error


def _checkpoint(folder: Path, step: int | None) -> tuple[Path, Any, int]:
    """The file, its weights and their step: `state.pt`, or else the latest `model_STEP.pt`."""
    named = ((re.fullmatch(r"model_(\d+)\.pt", path.name), path) for path in folder.iterdir())
    bare, state = {int(match[1]): path for match, path in named if match}, folder / "state.pt"
    if step not in bare and state.exists():
        saved = _load(state)
        if not isinstance(saved, dict) or type(saved.get("train_step")) is not int:
            raise UserError(f"{state} should hold model_state_dict and a whole train_step")
        if step in (None, saved["train_step"]):
            return state, saved.get("model_state_dict"), saved["train_step"]
        bare.setdefault(saved["train_step"], state)
    if not bare:
        raise UserError(f"{folder} has neither state.pt nor a model_STEP.pt")
    if (step := max(bare) if step is None else step) not in bare:
        raise UserError(f"--step {step}: {folder} has steps {', '.join(map(str, sorted(bare)))}")
    return bare[step], _load(bare[step]), step


def _unwrapped(path: Path, saved: dict[Any, Any]) -> Tensors:
    """Without the prefix of whatever held the model. Other weights stay, and are then refused."""
    names = {_WRAPPER.sub("", str(name)): tensor for name, tensor in saved.items()}
    firsts = [str(name) for name in saved if str(name).endswith(_FIRST_WEIGHT)]
    if len(firsts) > 1:
        raise UserError(f"{path} holds several models, with {' and '.join(firsts)}: save one alone")
    prefix = _WRAPPER.sub("", "".join(firsts)).removesuffix(_FIRST_WEIGHT)
    names.pop("n_averaged", None)  # AveragedModel's count
    return {name.removeprefix(prefix): tensor for name, tensor in names.items()}


def _converted(path: Path, saved: Any, spec: ImportedSpec) -> Tensors:
    if not isinstance(saved, dict) or not all(map(torch.is_tensor, saved.values())):
        raise UserError(f"{path} should hold a model's weights, each under its name")
    saved = _unwrapped(path, saved)
    with torch.device("meta"):
        ours = Network(spec.layout()).state_dict()
    wanted = {
        f"_{name}": tuple(tensor.shape) for name, tensor in ours.items() if name != WORD_EMBEDDING
    }
    found = {
        name: tuple(t.shape) for name, t in saved.items() if not IGNORED_KEYS.fullmatch(name[1:])
    }
    if unlike := [name for name in wanted | found if wanted.get(name) != found.get(name)]:
        raise UserError(
            f"{path} does not fit config.yaml in {len(unlike)} tensors; {unlike[0]} is "
            f"{found.get(unlike[0], 'absent')} and should be {wanted.get(unlike[0], 'absent')}"
        )
    weights = {name[1:]: saved[name].detach().float().clone() for name in sorted(wanted)}
    if bad := [name for name, tensor in weights.items() if not tensor.isfinite().all()]:
        raise UserError(f"{path}: _{bad[0]} is not finite")
    return weights | {WORD_EMBEDDING: torch.zeros(ours[WORD_EMBEDDING].shape)}


def import_model(folder: Path, root: Path, step: int | None = None) -> ImportedSpec:
    """The same weights get the same id from any file, so importing again keeps their results."""
    if not folder.is_dir():
        raise UserError(f"{folder} should be a folder with config.yaml and a checkpoint")
    config = GargConfig.read(folder / "config.yaml")
    path, saved, step = _checkpoint(folder, step)
    if not 0 <= step <= _LAST_STEP:
        raise UserError(f"{path}: its step, {step}, should be from 0 to {_LAST_STEP:,}")
    weights, sha256 = _converted(path, saved, config.spec(step, "")), hashlib.sha256()
    for tensor in weights.values():
        sha256.update(tensor.numpy().tobytes())
    spec, store = config.spec(step, sha256.hexdigest()), Store.create(root)
    run = store.run(spec.id)
    with store.lock(run.id):
        save_tensors(run.weights, weights)
        write_table(run.history, History(spec).columns())
        run.spec.unlink(missing_ok=True)
        write_spec(run, spec, labels.name_spec(spec))
        write_json(run.done, {"device": "an unknown device", "imported_from": path.name})
    return spec
