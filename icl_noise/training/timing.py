"""What a model costs on this machine, from a few timed steps on throw-away weights."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from icl_noise.data import NoCurriculum
from icl_noise.models.network import Network
from icl_noise.specs import TrainSpec
from icl_noise.training.batches import Batch, make_batch
from icl_noise.training.step import Optimiser, Stepper

_PROMPTS = {"cpu": 32, "accelerator": 256}
_STAGES_SAMPLED = 200


def seconds_a_call(call: Callable[[], object], at_least: float = 0.4) -> float:
    """After one call to warm up, the mean of as many as fill `at_least` seconds."""
    call()
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < at_least:
        call()
        calls += 1
    return (time.perf_counter() - start) / calls


@dataclass(frozen=True)
class Cost:
    hardware: str
    parameters: int
    shortest_step: float
    """Seconds for a step on prompts of two points."""
    longest_step: float
    test_prompt: float

    def training(self, spec: TrainSpec, done: int) -> float:
        """Return the seconds for the steps after `done`, from their lengths and depths."""
        steps = np.linspace(done, spec.steps - 1, _STAGES_SAMPLED).round().astype(int).tolist()
        points = [spec.stage(step).points for step in steps]
        depths = np.array([spec.live_layers(step) for step in steps]) / spec.model.layers
        seconds = np.interp(points, [2, spec.points], [self.shortest_step, self.longest_step])
        return float(np.mean(seconds * depths)) * (spec.steps - done)


def measure(spec: TrainSpec, test_points: int, device: torch.device) -> Cost:
    """Without `runtime.compile`, whose first step alone can take minutes."""
    model = Network(spec.layout(test_points)).to(device)
    take_step = Stepper(spec, model, Optimiser(model, spec), compiled=False)

    def time_step(points: int) -> float:
        whole = spec.model_copy(update={"points": points, "curriculum": NoCurriculum()})

        def step() -> float:
            take_step(0, Batch(*(part.to(device) for part in make_batch(whole, 0))))
            return model.read_out.bias.item()  # waits for the device

        return seconds_a_call(step)

    prompts = _PROMPTS["cpu" if device.type == "cpu" else "accelerator"]
    xs = np.random.default_rng(0).standard_normal((prompts, test_points, spec.task.dim))
    testing = seconds_a_call(lambda: model.predict(xs, xs[..., 0])) / prompts
    hardware = f"{device} with {torch.get_num_threads()} threads"
    return Cost(hardware, model.parameter_count, time_step(2), time_step(spec.points), testing)
