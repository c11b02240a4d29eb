"""The plain way, which shares no model or solver code with the tool."""

import numpy as np
import torch
from torch import Tensor, nn
from transformers import GPT2Config, GPT2Model

from icl_noise.data.streams import Array

BATCH = 64


class PlainModel(nn.Module):
    """Hugging Face GPT-2 in eager float32 on interleaved tokens, with Adam at 1e-4."""

    def __init__(self, dim: int, points: int, size: tuple[int, int, int]) -> None:
        super().__init__()
        layers, heads, width = size
        self.shape = (BATCH, points, dim)
        self.read_in, self.read_out = nn.Linear(dim, width), nn.Linear(width, 1)
        config = GPT2Config(
            n_layer=layers,
            n_head=heads,
            n_embd=width,
            n_positions=2 * points,
            resid_pdrop=0.0,
            embd_pdrop=0.0,
            attn_pdrop=0.0,
            use_cache=False,
        )
        self.gpt2 = GPT2Model(config)
        self.adam = torch.optim.Adam(self.parameters(), lr=1e-4)

    def forward(self, xs: Tensor, ys: Tensor) -> Tensor:
        tokens = xs.new_zeros(len(xs), 2 * xs.shape[1], xs.shape[2])
        tokens[:, 0::2], tokens[:, 1::2, 0] = xs, ys
        out: Tensor = self.read_out(self.gpt2(inputs_embeds=self.read_in(tokens))[0])
        return out[:, 0::2, 0]

    def step(self) -> float:
        xs = torch.randn(self.shape)
        ys = (xs @ torch.randn(BATCH, xs.shape[2], 1))[..., 0]
        loss = (self(xs, ys) - ys).square().mean()
        self.adam.zero_grad()
        loss.backward()
        self.adam.step()
        return float(loss.item())

    @torch.no_grad()
    def predict(self, xs: Array, ys: Array) -> Array:
        tensors = (torch.tensor(a, dtype=torch.float32) for a in (xs, ys))
        return np.asarray(self(*tensors).cpu(), dtype=np.float64)


def plain_baselines(xs: Array, ys: Array) -> dict[str, Array]:
    """The paper's baselines for one cell: one solve for each k, batched over prompts."""
    x, y = torch.tensor(xs), torch.tensor(ys)
    out = {name: torch.zeros_like(y) for name in ("least_squares", "knn", "averaging", "zero")}
    for k in range(1, x.shape[1]):
        seen, labels, query = x[:, :k], y[:, :k], x[:, k]
        solution = torch.linalg.lstsq(seen, labels[..., None], driver="gelsd").solution
        out["least_squares"][:, k] = (query * solution[..., 0]).sum(-1)
        distances = (seen - query[:, None]).square().sum(-1)
        nearest = distances.topk(min(3, k), largest=False).indices
        out["knn"][:, k] = labels.gather(1, nearest).mean(-1)
        out["averaging"][:, k] = (query * (seen * labels[..., None]).mean(1)).sum(-1)
    return {name: predictions.numpy() for name, predictions in out.items()}
