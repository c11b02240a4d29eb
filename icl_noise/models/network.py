"""A network that reads prompts: a read-in, any architecture's backbone, and a read-out."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from icl_noise.data.streams import Array
from icl_noise.models.architectures import Layout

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


class Network(nn.Module):
    """Its initial weights follow from the layout's seed, whatever the training noise."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, width = layout, layout.size.width
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(layout.seed)
            self.backbone = layout.architecture.build(layout)
            self.read_in = nn.Linear(2 * layout.dim + 1 if layout.packed else layout.dim, width)
            self.read_out = nn.Linear(width, 1)

    @property
    def device(self) -> torch.device:
        return self.read_in.weight.device

    def take(self, weights: dict[str, Tensor], repeat_last: bool = False) -> None:
        """Load weights that may be for prompts of another length.

        Further positions keep their initial values, or else start as copies of the last point's.
        """
        own, a_point = self.state_dict(), self.layout.tokens_a_point
        for name, given in weights.items():
            if (further := len(own[name]) - len(given)) > 0:
                copies = given[-a_point:].repeat(further // a_point, 1)
                given = torch.cat([given, copies if repeat_last else own[name][len(given) :]])
            weights = weights | {name: given[: len(own[name])]}
        self.load_state_dict(weights)

    def forward(self, xs: Tensor, ys: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """The prediction at every point. `dtype` is the backbone's; the rest stays in float32."""
        layout = self.layout
        tokens = self.read_in((pack if layout.packed else interleave)(xs, ys / layout.label_unit))
        with torch.autocast(xs.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            hidden = layout.architecture.run(self.backbone, tokens, dtype)
        predictions: Tensor = self.read_out(hidden[:, :: layout.tokens_a_point].float())
        return predictions[..., 0] * layout.label_unit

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
