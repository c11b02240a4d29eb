"""What the measures share: a result row, and a timed training."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from icl_noise.data import Linear
from icl_noise.data.streams import Array
from icl_noise.measures.errors import compute_errors
from icl_noise.models.network import Network
from icl_noise.predictors import Predictor
from icl_noise.specs import EvalSpec
from icl_noise.store.layout import Folder
from icl_noise.sweep.compose import compose_job
from icl_noise.training.checkpoints import load_model
from icl_noise.training.devices import prepare_device
from icl_noise.training.loop import train_model

T = TypeVar("T")
PROMPTS = 5_120
SEEDS = [0, 1, 2]
"""`--seeds` shortens it."""


class Row(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class Trained:
    model: Network
    seconds: float
    steps: int


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def seed_count() -> str:
    return f"{len(SEEDS)} seed{'s' * (len(SEEDS) > 1)}"


def listed(values: list[float], form: str) -> str:
    return ", ".join(format(value, form) for value in values)


def train_timed(*overrides: str) -> Trained:
    """The tool's own training, from building the model to its weights being on disk."""
    job = compose_job("runtime.device=cpu", *overrides)
    spec, runtime = job.train, job.config.runtime
    device = prepare_device(runtime)
    with tempfile.TemporaryDirectory() as folder:
        run = Folder(Path(folder))
        _, seconds = timed(lambda: train_model(spec, run, device, runtime, lambda history: None))
        return Trained(load_model(spec, run.weights, spec.points).to(device), seconds, spec.steps)


def clean_error(predictor: Predictor, dim: int, prompts: int = PROMPTS) -> Array:
    """Mean error by k, up to 2d, on the same clean prompts for every predictor."""
    cell = EvalSpec(
        task=Linear(dim=dim),
        points=2 * dim + 1,
        sigma=0,
        noise=None,
        target="clean",
        seed=0,
        prompts=prompts,
    )
    errors: Array = compute_errors(predictor, [cell])[..., 0].mean(axis=0, dtype=np.float64)
    return errors
