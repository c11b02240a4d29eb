"""A training's history and state, and its finished weights, as safetensors files."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from icl_noise.models.network import Network
from icl_noise.predictors.base import PerCell
from icl_noise.specs import TrainSpec
from icl_noise.store.files import guard_read, write_atomically
from icl_noise.store.health import check_tensor_file, make_checksum
from icl_noise.store.layout import Folder
from icl_noise.training.step import Optimiser

PerCell.register(Network)

Tensors = dict[str, torch.Tensor]
_COLUMNS = {"step": "i8", "loss": "f4", "error": "f4", "dims": "i4", "points": "i4", "lr": "f8"}


class History:
    """A training's record, with one row per step.

    `loss` is the plain mean of the task's loss; `error` is that over the live `E[f(x)^2]`.
    """

    def __init__(self, spec: TrainSpec) -> None:
        self._spec = spec
        self._rows = np.empty(spec.steps, dtype=list(_COLUMNS.items()))
        self.steps = 0

    def extend(self, losses: NDArray[Any]) -> None:
        spec = self._spec
        for step, loss in enumerate(losses, self.steps):
            stage = spec.stage(step)
            error = loss / spec.compute_unit(stage.dims)
            rate = spec.recipe.lr * spec.recipe.schedule_rate(step, spec.steps)
            self._rows[step] = (step + 1, loss, error, *stage, rate)
        self.steps += len(losses)

    def get_columns(self) -> dict[str, NDArray[Any]]:
        return {name: self._rows[name][: self.steps] for name in _COLUMNS}


def save_tensors(path: Path, tensors: Tensors, with_checksum: bool = False) -> None:
    on_cpu = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    metadata = make_checksum(save(on_cpu)) if with_checksum else None
    with write_atomically(path) as temporary:
        # save_file would make a file that only its owner can read, whatever the umask.
        temporary.write_bytes(save(on_cpu, metadata))


def load_tensors(path: Path) -> Tensors:
    """Load weights or a checkpoint, after checking the file against its hash."""
    with guard_read(path, SafetensorError):
        check_tensor_file(path)
        return load_file(path)


def _select_prefix(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def save_checkpoint(path: Path, model: Network, optimiser: Optimiser, history: History) -> None:
    """Save all that resuming needs. Prompts and learning rates follow from the step."""
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    tensors |= {f"optimiser/{name}": tensor for name, tensor in optimiser.get_state().items()}
    tensors["history/loss"] = torch.tensor(history.get_columns()["loss"])
    save_tensors(path, tensors, with_checksum=True)


def load_checkpoint(path: Path, model: Network, optimiser: Optimiser, history: History) -> None:
    tensors = load_tensors(path)
    model.load_state_dict(_select_prefix("model/", tensors))
    optimiser.load_state(_select_prefix("optimiser/", tensors))
    history.extend(np.asarray(tensors["history/loss"]))


def count_saved_steps(run: Folder) -> int:
    """Return the steps that an unfinished run's checkpoint holds."""
    if not run.checkpoint.exists():
        return 0
    with guard_read(run.checkpoint, SafetensorError), safe_open(run.checkpoint, "pt") as file:
        return int(file.get_slice("history/loss").get_shape()[0])


def load_model(spec: TrainSpec, weights: Path, points: int) -> Network:
    """Load a finished model. Positions past the trained length keep their initial embeddings."""
    model = Network(spec.make_layout(points))
    model.load_weights(load_tensors(weights))
    return model.eval()
