"""One training step, by Adam alone or beside Muon. Nothing reads a value back from the device."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from icl_noise.data import Growing
from icl_noise.data.streams import Part, Split, Streams
from icl_noise.models import GPT2, Matrices
from icl_noise.models.network import Network
from icl_noise.specs import TrainSpec
from icl_noise.specs.subjects import Muon
from icl_noise.training.batches import Batch
from icl_noise.training.growth import repeat_blocks

Update = Callable[[Batch, float | Tensor, int], Tensor]
"""Maps a batch, a factor of the learning rates and the number of live layers to the loss."""

# The quintic of torch.optim.Muon: steep at 0, at the price of ending near 1 rather than at it.
_A, _B, _C = 3.4445, -4.7750, 2.0315


def orthogonalise(matrices: Tensor, iterations: int) -> Tensor:
    """Push the singular values of each matrix in a stack towards 1, by Newton-Schulz steps."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)
    for i in range(iterations):
        gram = x @ x.mT
        if i == 0:
            # A tighter bound on the largest singular value, for free: it saves about one step.
            bound = gram.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)
            x, gram = x / bound.sqrt(), gram / bound
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C), x, beta=_A)
    return x.mT if tall else x


class _MuonStack:
    """Matrices of one shape, updated in one batch. `torch.optim.Muon` would loop over them."""

    def __init__(self, matrices: Matrices, muon: Muon, steps: int) -> None:
        self.weights, self._columns, self._muon = matrices.weights, matrices.columns, muon
        self._lr = muon.compute_rate(steps) * (muon.mlp_ratio if matrices.in_mlp else 1.0)
        self._transposed = matrices.transposed
        self._pieces = self._split([weight.detach() for weight in self.weights])
        self.momentum = torch.zeros_like(torch.stack(self._pieces))
        # Pieces are (inputs, outputs), the transpose of what Muon's usual scaling assumes.
        self._scale = max(1.0, self._columns / len(self._pieces[0])) ** 0.5

    def _split(self, matrices: list[Tensor]) -> list[Tensor]:
        turned = (matrix.T if self._transposed else matrix for matrix in matrices)
        return [piece for matrix in turned for piece in matrix.split(self._columns, dim=1)]

    def step(self, factor: float | Tensor, dtype: torch.dtype) -> None:
        gradient = torch.stack(self._split([w.grad for w in self.weights if w.grad is not None]))
        # While a network grows, its later blocks have no gradient yet.
        momentum, pieces = self.momentum[: len(gradient)], self._pieces[: len(gradient)]
        momentum.lerp_(gradient, 1 - self._muon.momentum)
        nesterov = gradient.lerp_(momentum, self._muon.momentum)
        update = orthogonalise(nesterov.to(dtype), self._muon.iterations).float()
        if decay := self._muon.weight_decay:
            torch._foreach_mul_(pieces, 1 - factor * self._lr * decay)
        torch._foreach_sub_(pieces, update.mul_(factor * self._lr * self._scale).unbind())


class Optimiser:
    """Muon for the blocks' matrices, if the recipe has it, and Adam for all other weights."""

    def __init__(self, model: Network, spec: TrainSpec) -> None:
        self._recipe = recipe = spec.recipe
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        matrices, muon = spec.architecture.matrices(model.backbone), recipe.muon
        self._stacks = [_MuonStack(alike, muon, spec.steps) for alike in matrices] if muon else []
        taken = {id(weight) for stack in self._stacks for weight in stack.weights}
        self._adam = torch.optim.Adam(
            [weight for weight in self._weights if id(weight) not in taken],
            lr=recipe.lr,
            betas=recipe.betas,
            fused=True,
            capturable=model.device.type == "cuda",
        )

    def step(self, factor: float | Tensor, dtype: torch.dtype) -> None:
        """Apply the gradients at `factor` times the recipe's rates, then clear them.

        In a CUDA graph the factor is a tensor, since a number would be fixed at the capture.
        """
        if self._recipe.clip is not None:
            nn.utils.clip_grad_norm_(self._weights, self._recipe.clip)
        self._adam.param_groups[0]["lr"] = self._recipe.lr * factor
        self._adam.step()
        for stack in self._stacks:
            stack.step(factor, dtype)
        for weight in self._weights:
            weight.grad = None

    def get_state(self) -> dict[str, Tensor]:
        adam = self._adam.state_dict()["state"]
        return {
            **{f"adam/{i}/{name}": value for i in adam for name, value in adam[i].items()},
            **{f"muon/{i}": stack.momentum for i, stack in enumerate(self._stacks)},
        }

    def load_state(self, tensors: dict[str, Tensor]) -> None:
        adam: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            kind, index, *name = key.split("/")
            if kind == "adam":
                adam.setdefault(int(index), {})[name[0]] = value.clone()
            else:
                self._stacks[int(index)].momentum.copy_(value)
        self._adam.load_state_dict({**self._adam.state_dict(), "state": adam})


class _GraphedUpdate:
    """Runs an update as a CUDA graph, since its small kernels take longer to launch than to run."""

    def __init__(self, update: Update) -> None:
        self._update = update
        self._shape: tuple[int, ...] = ()
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Batch, factor: float | Tensor, layers: int) -> Tensor:
        shape = (layers, *batch.xs.shape)
        if shape != self._shape:
            # A first step makes the optimiser's state and loads the kernels, which a graph cannot.
            self._shape, self._graph = shape, None
            self._batch, self._factor = batch, batch.xs.new_zeros(())
            return self._update(batch, self._factor.fill_(factor), layers)
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            # The threads that draw batches go on pinning memory meanwhile.
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._loss = self._update(self._batch, self._factor, layers)
        torch._foreach_copy_(self._batch, batch)
        self._factor.fill_(factor)
        self._graph.replay()
        return self._loss.clone()


class Stepper:
    """Takes one training step at each call."""

    def __init__(
        self, spec: TrainSpec, model: Network, optimiser: Optimiser, compiled: bool
    ) -> None:
        self._spec, self._model, self._optimiser, self._compiled = spec, model, optimiser, compiled
        self._dtype = torch.bfloat16 if spec.precision == "bfloat16" else torch.float32
        is_plain_cpu = model.device.type == "cpu" and spec.precision == "float32" and not compiled
        is_growing_gpt2 = type(spec.architecture) is GPT2 and isinstance(spec.curriculum, Growing)
        self._uses_cpu_pass = is_plain_cpu and is_growing_gpt2
        if compiled:
            # A process runs many jobs, and past a few recompilations torch gives up on a function.
            torch.compiler.reset()
            # Blocks share their compiled code, so a deep model compiles as quickly as one block.
            for block in spec.architecture.layers(model.backbone).blocks or [model.backbone]:
                block.compile(dynamic=False)
        # A user's code may wait for the device, which a graph forbids.
        built_in = spec.task.built_in and not spec.architecture.has_user_code
        replays = compiled and built_in and model.device.type == "cuda"
        self._run: Update = _GraphedUpdate(self._update) if replays else self._update

    def _update(self, batch: Batch, factor: float | Tensor, layers: int) -> Tensor:
        # Only whole prompts go through compiled blocks, so those see a single shape.
        is_cut = self._compiled and batch.xs.shape[1] < self._spec.points
        with torch.compiler.set_stance("force_eager") if is_cut else nullcontext():
            if self._uses_cpu_pass:
                outputs = self._model.forward_on_cpu(batch.xs, batch.seen, layers)
            else:
                outputs = self._model(batch.xs, batch.seen, self._dtype, layers)
        loss = self._spec.task.training_loss
        errors = (loss(outputs, batch.targets) * batch.counted).mean(dim=0)
        (errors * batch.weights).sum().backward()
        self._optimiser.step(factor, self._dtype)
        label_loss: Tensor = loss(outputs.detach(), batch.labels) * batch.scored
        return label_loss.mean(dim=0).mean()

    def __call__(self, step: int, batch: Batch) -> Tensor:
        """Update the weights, and return the mean loss on the labels before that."""
        spec = self._spec
        if spec.architecture.has_user_code:
            # It may draw random numbers, as for dropout, and a resume must draw the same.
            rng = Streams(spec.seed, Split.TRAIN, step).open(Part.NETWORK)
            torch.manual_seed(int(rng.integers(2**32)))
        layers_before, layers = spec.live_layers(max(0, step - 1)), spec.live_layers(step)
        if layers > layers_before:
            repeat_blocks(self._model.backbone, layers_before, layers)
        return self._run(batch, spec.recipe.schedule_rate(step, spec.steps), layers)
