"""`icl-runs import`: a checkpoint of Garg et al.'s code becomes a model in a store."""

import pickle
import re
import textwrap
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import torch
import yaml
from pydantic import Field, ValidationError, model_validator
from safetensors.torch import save

from icl_noise.data import Gaussian, Linear, NoCurriculum
from icl_noise.errors import UserError
from icl_noise.models import ModelSize
from icl_noise.models.gpt2 import IGNORED_KEYS, WORD_EMBEDDING
from icl_noise.models.network import Network
from icl_noise.specs import ImportedSpec, labels
from icl_noise.specs.measurements import Points
from icl_noise.specs.subjects import Recipe
from icl_noise.store.files import guard_read, write_json, write_table
from icl_noise.store.health import hash_imported
from icl_noise.store.layout import Store
from icl_noise.store.lineage import write_spec
from icl_noise.training.checkpoints import History, Tensors, save_tensors
from icl_noise.values import Count, Positive, Sigma, Value, Whole, explain_errors

# Keys of Garg's, and then of forks, that say only where a run went and what it wrote down.
# The checkpoint's own step counts in place of `train_steps`.
_BOOKKEEPING = {
    *("config", "inherit", "train_steps"),
    *("out_dir", "test_run", "wandb", "keep_every_steps", "resume_id", "save_every_steps"),
    *("eval_every_steps", "log_every_steps", "log_dir", "notes", "device", "gpu", "num_workers"),
}
_FIRST_WEIGHT = "_read_in.weight"
# What torch.compile, DataParallel, FSDP and checkpointing put in a name, at any depth.
_WRAPPER = re.compile(r"(?<![^.])(_orig_mod|module|_\w+_wrapped_module)\.")


class _Section(Value):
    """A part of config.yaml. Any other key is a fork's, and may have changed the training."""

    @model_validator(mode="before")
    @classmethod
    def _drop_bookkeeping(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {key: value for key, value in values.items() if key not in _BOOKKEEPING}


class _Schedule(_Section):
    end: Count
    start: Count | None = None
    inc: Annotated[Whole, Field(ge=0)] = 0
    interval: Count | None = None

    def get_size(self, step: int) -> int:
        if self.start is None or self.interval is None:
            return self.end
        return min(self.end, self.start + self.inc * (step // self.interval))


class _Curriculum(_Section):
    points: _Schedule
    dims: _Schedule | None = None


class _TaskOptions(Value):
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

    @model_validator(mode="after")
    def _check_noise(self) -> Self:
        if self.task == "linear_regression" and self.task_kwargs and self.task_kwargs.noise_std:
            raise ValueError("noise_std is an option of noisy_linear_regression alone")
        return self


class _Model(_Section):
    family: Literal["gpt2"]
    n_dims: Count
    n_positions: Points
    n_embd: Count
    n_layer: Count
    n_head: Count


class GargConfig(_Section):
    """The configs of Garg's code that describe a model and a task of ours."""

    model: _Model
    training: _Training

    def make_spec(self, step: int) -> ImportedSpec:
        """Return the spec of the checkpoint at `step`, so far without the hash of its tensors."""
        model, training = self.model, self.training
        points, dims = training.curriculum.points, training.curriculum.dims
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
            points=min(points.get_size(step), model.n_positions),
            live_dims=min(dims.get_size(step), model.n_dims) if dims else model.n_dims,
            n_positions=model.n_positions,
            sigma=training.task_kwargs.noise_std if training.task_kwargs else 0,
            noise=Gaussian(),
            target="noisy",
            seed=0,
            model=ModelSize(layers=model.n_layer, width=model.n_embd, heads=model.n_head),
            recipe=recipe,
            steps=step or 1,
            precision="float32",
            curriculum=NoCurriculum(),
            tensors_sha256="",
        )


def _load_torch_file(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise UserError(f"{path} is damaged, or holds code, which is never loaded") from error
        except Exception as error:  # what a damaged file raises depends on where it is damaged
            raise UserError(f"{path} is damaged: {error!r}") from error


def _read_checkpoint(folder: Path, step: int | None) -> tuple[Path, Any, int]:
    """Return a file, its weights and their step: by default `state.pt`, or else the latest."""
    named = ((re.fullmatch(r"model_(\d+)\.pt", path.name), path) for path in folder.iterdir())
    by_step, state = {int(match[1]): path for match, path in named if match}, folder / "state.pt"
    if step not in by_step and state.exists():
        saved = _load_torch_file(state)
        if not isinstance(saved, dict) or type(saved.get("train_step")) is not int:
            raise UserError(f"{state} should hold model_state_dict and a whole train_step")
        if step in (None, saved["train_step"]):
            return state, saved.get("model_state_dict"), saved["train_step"]
        by_step[saved["train_step"]] = state
    if not by_step:
        raise UserError(f"{folder} has neither state.pt nor a model_STEP.pt")
    step = max(by_step) if step is None else step
    if step not in by_step:
        raise UserError(f"--step {step}: {folder} has steps {', '.join(map(str, sorted(by_step)))}")
    return by_step[step], _load_torch_file(by_step[step]), step


def _convert_weights(path: Path, saved: Any, spec: ImportedSpec) -> Tensors:
    """Give the weights our names, without those of whatever held the model, and check them."""
    if not isinstance(saved, dict) or not all(map(torch.is_tensor, saved.values())):
        raise UserError(f"{path} should hold a model's weights, each under its name")
    firsts = [str(name) for name in saved if str(name).endswith(_FIRST_WEIGHT)]
    if len(firsts) > 1:
        raise UserError(f"{path} holds several models, with {' and '.join(firsts)}: save one alone")
    prefix = _WRAPPER.sub("", "".join(firsts)).removesuffix(_FIRST_WEIGHT) + "_"
    with torch.device("meta"):
        network = Network(spec.make_layout())
    weights = {WORD_EMBEDDING: torch.zeros(network.state_dict()[WORD_EMBEDDING].shape)}
    for saved_name, tensor in saved.items():
        unwrapped = _WRAPPER.sub("", str(saved_name))
        name = unwrapped.removeprefix(prefix)
        if IGNORED_KEYS.fullmatch(name) or name == "n_averaged":  # AveragedModel's count
            continue
        if not unwrapped.startswith(prefix):  # a fork's read_out would replace Garg's _read_out
            raise UserError(f"{path} holds {saved_name}, which is no weight of Garg's model")
        weights[name] = tensor.detach().float().contiguous().clone()
        if not weights[name].isfinite().all():
            raise UserError(f"{path}: {saved_name} is not finite")
    try:
        network.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        misfit = textwrap.shorten(str(error), 300)
        raise UserError(f"{path} does not fit config.yaml. {misfit}") from error
    return weights


def import_model(folder: Path, root: Path, step: int | None = None) -> ImportedSpec:
    """Import a checkpoint. The same weights get one id from any file, and so keep their results."""
    with guard_read(folder / "config.yaml", yaml.YAMLError):
        config = yaml.safe_load((folder / "config.yaml").read_bytes())
    path, saved, step = _read_checkpoint(folder, step)
    try:
        spec = GargConfig.model_validate(config).make_spec(step)
    except ValidationError as error:
        raise UserError(
            f"{folder / 'config.yaml'} describes no model or task of ours. Delete a key that "
            f"Garg's code lacks only if it changed no training.\n{explain_errors(error)}"
        ) from error
    weights = _convert_weights(path, saved, spec)
    spec = spec.model_copy(update={"tensors_sha256": hash_imported(save(weights))})
    store = Store.create(root)
    run = store.run(spec.id)
    with store.lock(run.id):
        save_tensors(run.weights, weights)
        write_table(run.history, History(spec).get_columns())
        run.spec.unlink(missing_ok=True)
        write_spec(run, spec, labels.name_spec(spec))
        write_json(run.done, {"device": "an unknown device", "imported_from": path.name})
    return spec
