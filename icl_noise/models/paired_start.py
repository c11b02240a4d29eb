"""The paired start: first weights with which GPT-2 learns quickly from the paper's tokens."""

from typing import Any

import torch
from torch import Tensor, nn

from icl_noise.models.architectures import Layout, ModelSize


def code_width(size: ModelSize) -> int:
    return min(16, size.width // 4, size.width // size.heads)


@torch.no_grad()
def start_paired(backbone: Any, read_in: nn.Linear, layout: Layout) -> None:
    width, n, d = layout.size.width, code_width(layout.size), layout.dim
    code = torch.randn(layout.points, n)
    code = nn.functional.normalize(code - code.mean(1, keepdim=True), dim=1) * n**0.5 * 0.6
    positions = 0.15 * torch.randn(layout.points, 1, width) + 0.3 * torch.randn(1, 2, width)
    positions[..., :n] = code[:, None]
    backbone.wpe.weight.copy_(positions.flatten(0, 1))
    read_in.weight[:n], read_in.bias[:n] = 0, 0
    attention, head = backbone.h[0].attn, width // layout.size.heads
    q, k, v = attention.c_attn.weight.split(width, 1)
    for m in (q, k):
        m[:, :head] = 0
        m[:n, :n] = 1.5 * (torch.eye(n) - 1 / n)
    v[:, :head] = 0
    v[:, :d] = 0.5 * torch.linalg.pinv(read_in.weight).T
    attention.c_proj.weight[:head] = 0
    attention.c_proj.weight[:d, n:] = 2 * nn.init.orthogonal_(torch.empty(d, width - n))
