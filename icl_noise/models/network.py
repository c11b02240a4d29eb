"""A network that reads prompts: a read-in, any architecture's backbone, and a read-out."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from icl_noise.data import Table
from icl_noise.data.streams import Array
from icl_noise.models import gpt2
from icl_noise.models.activations import Activations, record_outputs, stack_layers
from icl_noise.models.base import Layout

# A weight's gradient sums over all tokens of a batch. Past this many, torch 2.13 sums them wrongly
# on MPS (pytorch issue 177116).
MAX_TOKENS_ON_MPS = 32_768
# A CPU predicts this many tokens at a time, so that the activations stay in its cache.
_TOKENS_IN_CACHE = 2_048


@contextmanager
def allow_tf32(allowed: bool) -> Iterator[None]:
    """Allow or forbid CUDA to round float32 products to TF32. By default cuDNN's LSTM does."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    backends: tuple[Any, ...] = (matmul, cudnn.conv, cudnn.rnn)  # type: ignore[attr-defined]

    def set_precisions(*precisions: str) -> None:
        # Torch has an old switch and a new one, and raises where it finds that they disagree.
        matmul.allow_tf32, cudnn.allow_tf32 = precisions[0] == "tf32", precisions[1] == "tf32"
        for backend, precision in zip(backends, precisions, strict=True):
            backend.fp32_precision = precision

    before = [backend.fp32_precision for backend in backends]
    set_precisions(*["tf32" if allowed else "ieee"] * len(backends))
    try:
        yield
    finally:
        set_precisions(*before)


def interleave_tokens(xs: Tensor, ys: Tensor) -> Tensor:
    """Return Garg's tokens `x_1, y_1, ..., x_n`, with each label padded to the inputs' width."""
    labels = pad(ys[..., None], (0, xs.shape[-1] - 1))
    return torch.stack([xs, labels], dim=2).flatten(1, 2)[:, :-1]


def pack_tokens(xs: Tensor, ys: Tensor) -> Tensor:
    """Return one token for each point: `(x_t, x_(t-1), y_(t-1))`, with zeros before the first."""
    previous = torch.cat([xs, ys[..., None]], dim=-1)[:, :-1]
    return torch.cat([xs, pad(previous, (0, 0, 1, 0))], dim=-1)


class Network(nn.Module):
    """A read-in, a backbone and a read-out, whose initial weights follow from the layout's seed."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, width = layout, layout.size.width
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(layout.seed)
            self.backbone = layout.architecture.build(layout)
            self.read_in = nn.Linear(2 * layout.dim + 1 if layout.packed else layout.dim, width)
            self.read_out = nn.Linear(width, layout.dim if layout.gives_weights else 1)
            if layout.paired:
                gpt2.set_paired_start(self.backbone, self.read_in, layout)
        # Counted before `freeze_inherited`. The unused word embedding is frozen already.
        self.parameter_count = sum(w.numel() for w in self.parameters() if w.requires_grad)

    @property
    def device(self) -> torch.device:
        return self.read_in.weight.device

    def for_cell(self, cell: Any) -> Self:
        """Scale a table's labels, which have no natural size, to a linear task's of that width."""
        if not (self.layout.trained_on_functions and isinstance(cell.task, Table)):
            return self
        scaled = copy(self)
        scaled.layout = replace(self.layout, label_unit=cell.task.width**-0.5)
        return scaled

    def load_weights(self, weights: dict[str, Tensor], repeat_last: bool = False) -> None:
        """Load weights that may be for prompts of another length.

        Further positions keep their initial values, or else start as copies of the last point's.
        """
        current, per_point = self.state_dict(), self.layout.tokens_per_point
        for name, given in weights.items():
            if current[name].shape == given.shape:
                continue
            if (missing := len(current[name]) - len(given)) > 0:
                copies = given[-per_point:].repeat(missing // per_point, 1)
                initial = current[name][len(given) :].cpu()
                if self.layout.paired:  # each pair needs a code of its own
                    code = slice(gpt2.count_code_entries(self.layout.size))
                    copies[:, code] = initial[:, code]
                given = torch.cat([given, copies if repeat_last else initial])
            weights = weights | {name: given[: len(current[name])]}
        self.load_state_dict(weights)

    def freeze_inherited(self, weights: dict[str, Tensor]) -> None:
        """Freeze all but the embeddings of positions that the parent's `weights` never trained."""
        for name, weight in self.named_parameters():
            if weight.shape == weights[name].shape:
                weight.requires_grad_(False)
            else:
                first = len(weights[name]) - self.layout.tokens_per_point + 1
                weight.register_hook(lambda grad, n=first: pad(grad[n:], (0, 0, n, 0)))

    def _embed_points(self, xs: Tensor, ys: Tensor) -> Tensor:
        arrange = pack_tokens if self.layout.packed else interleave_tokens
        tokens: Tensor = self.read_in(arrange(xs, ys / self.layout.label_unit))
        return tokens

    def _read_outputs(self, hidden: Tensor, xs: Tensor) -> Tensor:
        return self._read_queries(hidden[:, :: self.layout.tokens_per_point], xs)

    def _read_queries(self, queries: Tensor, xs: Tensor) -> Tensor:
        outputs: Tensor = self.read_out(queries.float())
        outputs = (outputs * xs).sum(dim=-1) if self.layout.gives_weights else outputs[..., 0]
        return outputs * self.layout.label_unit

    def forward(
        self, xs: Tensor, ys: Tensor, dtype: torch.dtype = torch.float32, layers: int | None = None
    ) -> Tensor:
        """Return the output at every point.

        `dtype` is the backbone's; the rest stays in float32. A GPT-2 that is still growing runs
        only its first `layers` blocks.
        """
        tokens = self._embed_points(xs, ys)
        with torch.autocast(xs.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            if layers in (None, self.layout.size.layers):
                hidden = self.layout.architecture.run(self.backbone, tokens, dtype)
            else:
                hidden = gpt2.run_backbone(self.backbone, tokens, dtype, layers=layers)
        return self._read_outputs(hidden, xs)

    def forward_on_cpu(self, xs: Tensor, ys: Tensor, layers: int) -> Tensor:
        """Return what `forward` does for a GPT-2 in float32, in less time."""
        tokens, stride = self._embed_points(xs, ys), self.layout.tokens_per_point
        return self._read_queries(gpt2.run_to_queries(self.backbone, tokens, layers, stride), xs)

    def _split_batches(self, xs: Array, ys: Array) -> Iterator[tuple[Tensor, Tensor]]:
        most_tokens = _TOKENS_IN_CACHE if self.device.type == "cpu" else MAX_TOKENS_ON_MPS
        prompts = max(1, most_tokens // (xs.shape[1] * self.layout.tokens_per_point))
        both = (torch.tensor(array, dtype=torch.float32, device=self.device) for array in (xs, ys))
        inputs, labels = (tensor.split(prompts) for tensor in both)
        return zip(inputs, labels, strict=True)

    def _predict_labels(self, outputs: Tensor) -> Array:
        predictions: Array = self.layout.predicted_label(outputs.cpu().double()).numpy()
        return predictions

    @torch.inference_mode()
    @allow_tf32(False)
    def predict(self, xs: Array, ys: Array) -> Array:
        """See `Predictor.predict`. Always in float32, however the model was trained."""
        return self._predict_labels(torch.cat([self(x, y) for x, y in self._split_batches(xs, ys)]))

    @allow_tf32(False)
    def compute_label_gradients(self, xs: Array, ys: Array) -> tuple[Array, Array]:
        """Return the last prediction, and the gradient of its raw output by each label."""
        outputs, gradients = [], []
        # cuDNN's recurrent kernels have no backward pass outside training.
        with torch.backends.cudnn.flags(enabled=False, allow_tf32=False):
            for x, y in self._split_batches(xs, ys):
                y = y.clone().requires_grad_()
                last = self(x, y)[:, -1]
                gradients.append(torch.autograd.grad(last.sum(), y)[0])
                outputs.append(last.detach())
        return self._predict_labels(torch.cat(outputs)), torch.cat(gradients).cpu().double().numpy()

    @torch.inference_mode()
    @allow_tf32(False)
    def record_activations(self, xs: Array, ys: Array) -> Activations:
        """Return each layer's hidden states, attention weights and predictions."""
        batches = self._split_batches(xs, ys)
        return Activations.concatenate([self._record_batch(x, y) for x, y in batches])

    def _record_batch(self, xs: Tensor, ys: Tensor) -> Activations:
        architecture, tokens = self.layout.architecture, self._embed_points(xs, ys)
        layers = architecture.layers(self.backbone)
        with record_outputs(layers.blocks) as blocks, record_outputs(layers.attention, 1) as maps:
            last = architecture.run_watched(self.backbone, tokens)
        read = [layers.last_norm(states) for states in blocks[:-1]] + [last]
        predictions = [self._predict_labels(self._read_outputs(states, xs)) for states in read]
        places = np.tile(np.arange(tokens.shape[1]), (len(xs), 1))
        return Activations(
            hidden=stack_layers([tokens, *(blocks or [last])]),
            attention=stack_layers(maps) if maps else None,
            predictions=np.stack(predictions, axis=1),
            label_in=places - 1 if self.layout.packed else np.where(places % 2, places // 2, -1),
            token_of_query=places[:, :: self.layout.tokens_per_point],
        )

    @allow_tf32(False)
    def explain_bad_backbone(self) -> str | None:
        """Return why a user's backbone is refused: a wrong shape, or a look at later tokens."""
        layout, random = self.layout, torch.Generator().manual_seed(0)
        length = layout.tokens - layout.tokens_per_point + 1
        tokens = torch.randn(2, length, layout.size.width, generator=random).to(self.device)
        was_training = self.training
        with torch.backends.cudnn.flags(enabled=False, allow_tf32=False):
            self.eval()
            hidden = layout.architecture.run(self.backbone, tokens.requires_grad_(), tokens.dtype)
            self.train(was_training)
            if not isinstance(hidden, Tensor) or hidden.shape != tokens.shape:
                return f"it should return one tensor shaped like its tokens, {tuple(tokens.shape)}"
            early = hidden[:, : length // 2]
            weights = torch.randn(early.shape, generator=random).to(self.device)
            sizes = torch.autograd.grad((early * weights).sum(), tokens)[0].abs()
        # Not 0, since a convolution by FFT leaks its rounding errors.
        leaks = sizes[:, length // 2 :].max() > 1e-4 * sizes.max()
        return "it is not causal: a token's output depends on later tokens" if leaks else None
