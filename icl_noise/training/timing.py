"""Estimating a training's time on this machine, from a few steps on throw-away weights."""

import time
from dataclasses import dataclass

import numpy as np
import torch

from icl_noise.data import NoCurriculum
from icl_noise.models.network import Network
from icl_noise.specs import TrainSpec
from icl_noise.training.batches import Batch, make_batch
from icl_noise.training.step import Optimiser, Stepper

_SECONDS_TIMED = 0.2
_STEPS_SAMPLED = 200


@dataclass(frozen=True)
class StepTimes:
    """The seconds that a step takes on prompts of two points, and on prompts of full length."""

    hardware: str
    shortest: float
    longest: float

    def seconds_left(self, spec: TrainSpec, done: int) -> float:
        """Estimate the seconds for the steps after `done`, from their lengths and depths."""
        steps = np.linspace(done, spec.steps - 1, _STEPS_SAMPLED).round().astype(int).tolist()
        points = [spec.stage(step).points for step in steps]
        depths = np.array([spec.live_layers(step) for step in steps]) / spec.model.layers
        seconds = np.interp(points, [2, spec.points], [self.shortest, self.longest])
        return float(np.mean(seconds * depths)) * (spec.steps - done)


def time_steps(spec: TrainSpec, device: torch.device) -> StepTimes:
    """Time training steps, without `runtime.compile`, whose first step alone can take minutes."""
    model = Network(spec.layout(spec.points)).to(device)
    stepper = Stepper(spec, model, Optimiser(model, spec), compiled=False)

    def take_step(fixed_length: TrainSpec) -> None:
        stepper(0, Batch(*(part.to(device) for part in make_batch(fixed_length, 0))))
        model.read_out.bias.item()  # waits for the device

    def time_step(points: int) -> float:
        fixed_length = spec.model_copy(update={"points": points, "curriculum": NoCurriculum()})
        take_step(fixed_length)  # to warm up
        start, steps = time.perf_counter(), 0
        while not steps or time.perf_counter() - start < _SECONDS_TIMED:
            take_step(fixed_length)
            steps += 1
        return (time.perf_counter() - start) / steps

    hardware = f"{device} with {torch.get_num_threads()} threads"
    return StepTimes(hardware, time_step(2), time_step(spec.points))
