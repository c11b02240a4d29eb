"""One training step. Nothing in it reads a value back from the device."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor

from icl_noise.data.streams import Part, Split, Streams
from icl_noise.models.network import Network
from icl_noise.specs import TrainSpec
from icl_noise.training.batches import Batch
from icl_noise.training.optimisers import Optimiser

Update = Callable[[Batch, float | Tensor], Tensor]
"""From a batch and a factor of the learning rates to the loss."""


class _Replayed:
    """An update as a CUDA graph. Launching its small kernels takes longer than running them."""

    def __init__(self, update: Update) -> None:
        self._update, self._shape = update, torch.Size()
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Batch, factor: float | Tensor) -> Tensor:
        if batch.xs.shape != self._shape:
            # A first step makes the optimiser's state and loads the kernels, which a graph cannot.
            self._shape, self._graph = batch.xs.shape, None
            self._batch, self._factor = batch, batch.xs.new_zeros(())
            return self._update(batch, self._factor.fill_(factor))
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            # The threads that draw batches go on pinning memory meanwhile.
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._loss = self._update(self._batch, self._factor)
        torch._foreach_copy_(self._batch, batch)
        self._factor.fill_(factor)
        self._graph.replay()
        return self._loss.clone()


class Stepper:
    def __init__(
        self, spec: TrainSpec, model: Network, optimiser: Optimiser, compiled: bool
    ) -> None:
        self._spec, self._model, self._optimiser, self._compiled = spec, model, optimiser, compiled
        self._dtype = torch.bfloat16 if spec.precision == "bfloat16" else torch.float32
        if compiled:
            # A process runs many jobs, and past a few recompilations torch gives up on a function.
            torch.compiler.reset()
            # Blocks share their compiled code, so a deep model compiles as quickly as one block.
            for block in spec.architecture.layers(model.backbone).blocks or [model.backbone]:
                block.compile(dynamic=False)
        # A user's code may wait for the device, which a graph forbids.
        is_ours = spec.architecture.is_ours and spec.task.built_in
        replays = compiled and is_ours and model.device.type == "cuda"
        self._run: Update = _Replayed(self._update) if replays else self._update

    def _update(self, batch: Batch, factor: float | Tensor) -> Tensor:
        # Only whole prompts go through compiled blocks, so those see a single shape.
        is_cut = self._compiled and batch.xs.shape[1] < self._spec.points
        with torch.compiler.set_stance("force_eager") if is_cut else nullcontext():
            outputs = self._model(batch.xs, batch.seen, self._dtype)
        loss = self._spec.task.training_loss
        errors = (loss(outputs, batch.targets) * batch.counted).mean(dim=0)
        (errors * batch.weights).sum().backward()
        self._optimiser.step(factor, self._dtype)
        on_labels: Tensor = loss(outputs.detach(), batch.labels) * batch.scored
        return on_labels.mean(dim=0).mean()

    def __call__(self, step: int, batch: Batch) -> Tensor:
        """Update the weights, and return the mean loss on the labels before that."""
        spec = self._spec
        if not spec.architecture.is_ours:
            # It may draw random numbers, as for dropout, and a resume must draw the same.
            torch.manual_seed(
                int(Streams(spec.seed, Split.TRAIN, step).open(Part.NETWORK).integers(2**32))
            )
        return self._run(batch, spec.recipe.rate_factor(step, spec.steps))
