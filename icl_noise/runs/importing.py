"""`icl-runs import`: a checkpoint of Garg et al.'s code becomes a model in a store."""

import hashlib
import pickle
import re
from pathlib import Path
from typing import Any

import torch

from icl_noise.errors import UserError
from icl_noise.models.gpt2 import UNUSED, WORD_EMBEDDING
from icl_noise.models.network import Network
from icl_noise.runs.garg_config import GargConfig
from icl_noise.specs import ImportedSpec
from icl_noise.store import columns
from icl_noise.store.files import write_json
from icl_noise.store.layout import Store
from icl_noise.store.records import register, write_table
from icl_noise.training.checkpoints import Tensors, save_tensors
from icl_noise.training.history import History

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
    found = {name: tuple(t.shape) for name, t in saved.items() if not UNUSED.fullmatch(name[1:])}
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
        register(run, spec, columns.of_run(spec, columns.IMPORTED, columns.IMPORTED))
        write_json(run.done, {"device": "an unknown device", "imported_from": path.name})
    return spec
