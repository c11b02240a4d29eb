"""One training step. Nothing in it reads a value back from the device."""

from collections.abc import Callable

import torch
from torch import Tensor

from icl_noise.data.streams import Part, Split, Streams
from icl_noise.models.network import Network
from icl_noise.specs import TrainSpec
from icl_noise.training.batches import Batch
from icl_noise.training.optimisers import Optimiser


class Stepper:
    def __init__(
        self, spec: TrainSpec, model: Network, optimiser: Optimiser, compiled: bool
    ) -> None:
        self._spec, self._optimiser = spec, optimiser
        self._dtype = torch.bfloat16 if spec.precision == "bfloat16" else torch.float32
        self._model = model
        self._whole: Callable[[Tensor, Tensor, torch.dtype], Tensor] = model
        if compiled:
            # A process runs many jobs, and past a few recompilations torch gives up on a function.
            torch.compiler.reset()
            mode = "reduce-overhead" if model.device.type == "cuda" else None  # CUDA graphs
            self._whole = torch.compile(model, dynamic=False, mode=mode)

    def __call__(self, step: int, batch: Batch) -> Tensor:
        """Update the weights, and return the mean loss on the labels before that."""
        spec = self._spec
        if not spec.architecture.is_ours:
            # It may draw random numbers, as for dropout, and a resume must draw the same.
            torch.manual_seed(
                int(Streams(spec.seed, Split.TRAIN, step).open(Part.NETWORK).integers(2**32))
            )
        # Only whole prompts go through the compiled model, so it sees a single shape.
        forward = self._whole if batch.xs.shape[1] == spec.points else self._model
        outputs, loss = forward(batch.xs, batch.seen, self._dtype), spec.task.training_loss
        errors = (loss(outputs, batch.targets) * batch.counted).mean(dim=0)
        (errors * batch.weights).sum().backward()
        self._optimiser.step(spec.recipe.rate_factor(step, spec.steps), self._dtype)
        on_labels: Tensor = loss(outputs.detach(), batch.labels) * batch.scored
        return on_labels.mean(dim=0).mean()
