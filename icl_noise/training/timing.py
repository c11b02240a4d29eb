"""Estimating how long a training takes, for the progress line and for `--plan`."""

import time

import numpy as np
import torch

from icl_noise.data import NoCurriculum
from icl_noise.models.network import Network
from icl_noise.specs import TrainSpec
from icl_noise.training.batches import Batch, make_batch
from icl_noise.training.step import Optimiser, Stepper

_SECONDS_TIMED = 0.2
_STEPS_SAMPLED = 100


def estimate_work(spec: TrainSpec, start: int, stop: int) -> float:
    """Return about how many whole steps these are worth, given their prompts' length and depth."""
    sampled = np.linspace(start, stop, _STEPS_SAMPLED, endpoint=False).astype(int).tolist()
    sizes = [spec.stage(step).points * spec.live_layers(step) for step in sampled]
    return float(np.mean(sizes)) / (spec.points * spec.model.layers) * (stop - start)


def time_step(spec: TrainSpec, device: torch.device) -> tuple[float, str]:
    """Return the seconds of a whole step on throw-away weights, and the hardware that took it.

    It leaves out `runtime.compile`, whose first step alone can take minutes.
    """
    spec = spec.model_copy(update={"curriculum": NoCurriculum()})
    model = Network(spec.make_layout()).to(device)
    stepper = Stepper(spec, model, Optimiser(model, spec), compiled=False)

    def take_step() -> None:
        stepper(0, Batch(*(part.to(device) for part in make_batch(spec, 0))))
        model.read_out.bias.item()  # waits for the device

    take_step()  # to warm up
    start, steps = time.perf_counter(), 0
    while not steps or time.perf_counter() - start < _SECONDS_TIMED:
        take_step()
        steps += 1
    return (time.perf_counter() - start) / steps, f"{device} with {torch.get_num_threads()} threads"
