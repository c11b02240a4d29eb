"""GPT-2 fed with vectors."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import GPT2Config, GPT2Model

from icl_noise.data.streams import Array
from icl_noise.store.specs import TrainSpec

# Prediction runs on this many tokens at a time: little memory, and activations stay in cache.
_TOKENS_AT_ONCE = {"cpu": 2_048, "accelerator": 65_536}


def interleave(xs: Tensor, ys: Tensor) -> Tensor:
    """Garg's tokens `x_1, y_1, ..., x_n`, each label padded with zeros to the inputs' width."""
    labels = pad(ys[..., None], (0, xs.shape[-1] - 1))
    return torch.stack([xs, labels], dim=2).flatten(1, 2)[:, :-1]


def pack(xs: Tensor, ys: Tensor) -> Tensor:
    """One token a point: `(x_t, x_(t-1), y_(t-1))`, with zeros before the first point."""
    previous = torch.cat([xs, ys[..., None]], dim=-1)[:, :-1]
    return torch.cat([xs, pad(previous, (0, 0, 1, 0))], dim=-1)


class Transformer(nn.Module):
    """A linear read-in, Hugging Face's `GPT2Model` without dropout, and a linear read-out.

    Its initial weights follow from the spec's seed, whatever the noise.
    """

    def __init__(self, spec: TrainSpec, points: int | None = None) -> None:
        super().__init__()
        recipe, size, dim = spec.recipe, spec.model, spec.task.dim
        self.packed = recipe.read_in == "packed"
        # Brings any task's labels to the size of a linear one's, which the rates are tuned for.
        self.label_unit = (spec.task.mean_square(dim) / dim) ** 0.5 if recipe.normalise else 1.0
        config = GPT2Config(
            n_layer=size.layers,
            n_head=size.heads,
            n_embd=size.width,
            n_positions=(points or spec.points) * (1 if self.packed else 2),
            resid_pdrop=0.0,
            embd_pdrop=0.0,
            attn_pdrop=0.0,
            initializer_range=recipe.init_std,
            # GPT-2's own gelu_new, in one kernel instead of eight.
            activation_function="gelu_pytorch_tanh",
            use_cache=False,
            # No words are ever looked up.
            vocab_size=1,
            bos_token_id=None,
            eos_token_id=None,
        )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(spec.seed)
            self.backbone = GPT2Model(config)
            self.backbone.wpe.weight.data.normal_(std=recipe.position_std)
            self.read_in = nn.Linear(2 * dim + 1 if self.packed else dim, size.width)
            self.read_out = nn.Linear(size.width, 1)
        self.backbone.wte.requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return self.read_in.weight.device

    def forward(self, xs: Tensor, ys: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """The prediction at every point. `dtype` is the blocks'; the rest stays in float32."""
        embedded = self.read_in((pack if self.packed else interleave)(xs, ys / self.label_unit))
        # Left to build this mask itself, GPT2Model reads a value back from the device.
        length = embedded.shape[1]
        causal = embedded.new_full((1, 1, length, length), -torch.inf, dtype=dtype).triu(1)
        with torch.autocast(xs.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            hidden = self.backbone(inputs_embeds=embedded, attention_mask=causal).last_hidden_state
        predictions: Tensor = self.read_out((hidden if self.packed else hidden[:, ::2]).float())
        return predictions[..., 0] * self.label_unit

    @torch.inference_mode()
    def predict(self, xs: Array, ys: Array) -> Array:
        """See `Predictor.predict`. Always in float32, however the model was trained."""
        tokens = _TOKENS_AT_ONCE["cpu" if self.device.type == "cpu" else "accelerator"]
        inputs, labels = (
            torch.tensor(array, dtype=torch.float32, device=self.device).split(
                max(1, tokens // xs.shape[1])
            )
            for array in (xs, ys)
        )
        predictions = torch.cat([self(x, y) for x, y in zip(inputs, labels, strict=True)])
        return predictions.cpu().numpy().astype(np.float64)
