"""The torch code of the architectures that transformers lacks, or runs slowly."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from icl_noise.models.base import Layout


class UnnormalisedAttention(nn.Module):
    """Linear attention: the mean of `(query . key) value` over the tokens so far."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.project = heads, nn.Linear(width, 3 * width)

    def forward(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        parts = self.project(hidden).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = parts
        seen = torch.arange(1, hidden.shape[1] + 1, device=hidden.device)[:, None]
        weights = (query @ key.mT).tril() / (seen * query.shape[-1] ** 0.5)
        return (weights @ value).transpose(1, 2).flatten(2), weights


class Float32Lstm(nn.LSTM):
    """An LSTM without CUDA's autocast, in which cuDNN's float16 would lose small gradients."""

    def forward(self, hidden: Tensor) -> Any:  # type: ignore[override]
        with torch.autocast("cuda", enabled=False):
            return super().forward(hidden.float())


class Block(nn.Module):
    """GPT-2's block, with any token `mixer` that returns a tuple in the place of attention."""

    def __init__(self, mixer: nn.Module, width: int, expansion: int) -> None:
        super().__init__()
        self.mixer, self.mixed = mixer, nn.Linear(width, width)
        self.before_mixer, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.up = nn.Linear(width, expansion * width)
        self.down = nn.Linear(expansion * width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        hidden = hidden + self.mixed(self.mixer(self.before_mixer(hidden))[0])
        widened = nn.functional.gelu(self.up(self.before_mlp(hidden)), approximate="tanh")
        return torch.add(hidden, self.down(widened))


class Stack(nn.Module):
    """A stack of `Block`s, with GPT-2's learnt positions and GPT-2's initial linear weights."""

    def __init__(self, layout: Layout, mixer: Callable[[], nn.Module]) -> None:
        super().__init__()
        size = layout.size
        blocks = [Block(mixer(), size.width, size.expansion) for _ in range(size.layers)]
        self.blocks, self.last_norm = nn.ModuleList(blocks), nn.LayerNorm(size.width)
        residual_outputs = {linear for block in blocks for linear in (block.mixed, block.down)}
        for module in self.modules():
            if isinstance(module, nn.Linear):
                divisor = (2 * size.layers) ** 0.5 if module in residual_outputs else 1
                nn.init.normal_(module.weight, std=layout.init_std / divisor)
                nn.init.zeros_(module.bias)
        self.positions = nn.Parameter(layout.position_std * torch.randn(layout.tokens, size.width))

    def forward(self, tokens: Tensor) -> Tensor:
        hidden = tokens + self.positions[: tokens.shape[1]]
        for block in self.blocks:
            hidden = block(hidden)
        normalised: Tensor = self.last_norm(hidden)
        return normalised


def run_mamba_mixer(mixer: Any, hidden: Tensor, **unused: Any) -> Tensor:
    """Run Hugging Face's `MambaMixer` in linear time and memory. Its own fallback is quadratic."""
    inputs, gate = mixer.in_proj(hidden).chunk(2, dim=-1)
    inputs = nn.functional.silu(mixer.conv1d(inputs.mT)[..., : hidden.shape[1]].mT)
    sizes = [mixer.time_step_rank, mixer.ssm_state_size, mixer.ssm_state_size]
    low_rank, writes, reads = mixer.x_proj(inputs).split(sizes, dim=-1)
    steps = nn.functional.softplus(mixer.dt_proj(low_rank))
    rates, state, outputs = -mixer.A_log.exp().T.contiguous(), hidden.new_zeros(()), []
    by_token = (part.unbind(1) for part in (steps, steps * inputs, writes, reads))
    for step, value, write, read in zip(*by_token, strict=True):
        state = ((step[:, None] * rates).exp() * state).addcmul(write[..., None], value[:, None])
        outputs.append((read[..., None] * state).sum(dim=1))
    mixed: Tensor = mixer.out_proj(
        (torch.stack(outputs, dim=1) + inputs * mixer.D) * nn.functional.silu(gate)
    )
    return mixed
