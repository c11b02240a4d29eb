"""One training step. Nothing in it reads a value back from the device."""

from collections.abc import Callable

import torch
from torch import Tensor

from icl_noise.predictors.transformer import Transformer
from icl_noise.store.specs import TrainSpec
from icl_noise.training.batches import Batch
from icl_noise.training.optimisers import Optimiser
from icl_noise.training.schedule import rate_factor


class Stepper:
    def __init__(
        self, spec: TrainSpec, model: Transformer, optimiser: Optimiser, compiled: bool
    ) -> None:
        self._spec, self._optimiser = spec, optimiser
        self._dtype: torch.dtype = getattr(torch, spec.precision)
        self._model = model
        self._whole: Callable[[Tensor, Tensor, torch.dtype], Tensor] = model
        if model.device.type == "cpu" and self._dtype == torch.bfloat16:
            # The CPU's fused attention has a backward pass several times slower in bfloat16.
            model.backbone.set_attn_implementation("eager")
        if compiled:
            # A process runs many jobs, and past a few recompilations torch gives up on a function.
            torch.compiler.reset()
            mode = "reduce-overhead" if model.device.type == "cuda" else None  # CUDA graphs
            self._whole = torch.compile(model, dynamic=False, mode=mode)

    def __call__(self, step: int, batch: Batch) -> Tensor:
        """Update the weights, and return the plain mean squared error from before the update."""
        spec = self._spec
        # Only whole prompts go through the compiled model, so it sees a single shape.
        forward = self._whole if batch.xs.shape[1] == spec.points else self._model
        squares = (forward(batch.xs, batch.seen, self._dtype) - batch.targets).square()
        errors = (squares * batch.scored).mean(dim=0)
        (errors * batch.weights).sum().backward()
        self._optimiser.step(rate_factor(spec.recipe, step, spec.steps), self._dtype)
        return errors.detach().mean()
