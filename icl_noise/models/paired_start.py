"""The paired start: first weights with which GPT-2 learns quickly from the paper's tokens.

An input and its label are two tokens, and the loss hardly moves until the network has learnt to
bring them together. Here both tokens of a pair get the same random code in their position
embeddings, and the first layer starts out attending by that code and copying the input. It knows
nothing of the task, and every weight stays trainable.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from icl_noise.models.architectures import Layout, ModelSize

_CODE_SIZE, _ROLE_STD = 0.6, 0.3
_SHARPNESS = 6.4
"""A matching code's attention logit, over the mean square of its entries after the layer norm."""
_READ, _WRITE = 0.5, 2.0


def code_width(size: ModelSize) -> int:
    """The code is in the first so many entries of a token, and must fit in one head."""
    return max(1, min(16, size.width // 4, size.width // size.heads))


def _positions(layout: Layout) -> Tensor:
    """The sum of a vector for each point and one for each role, input or label; and the codes."""
    width, coded = layout.size.width, code_width(layout.size)
    codes = torch.randn(layout.points, coded)
    codes = nn.functional.normalize(codes - codes.mean(dim=1, keepdim=True), dim=1)
    of_points = layout.position_std * torch.randn(layout.points, 1, width)
    positions = of_points + _ROLE_STD * torch.randn(1, 2, width)
    positions[..., :coded] = _CODE_SIZE * coded**0.5 * codes[:, None]
    return positions.flatten(0, 1)


@torch.no_grad()
def start_paired(backbone: Any, read_in: nn.Linear, layout: Layout) -> None:
    """As many heads copy as it takes to carry an input. Too narrow a model copies part of it."""
    width, coded = layout.size.width, code_width(layout.size)
    head, copied = width // layout.size.heads, min(layout.dim, width - coded)
    backbone.wpe.weight.copy_(_positions(layout))
    read_in.weight[:coded], read_in.bias[:coded] = 0, 0

    attention, used = backbone.h[0].attn, head * math.ceil(copied / head)
    query, key, value = attention.c_attn.weight.split(width, dim=1)
    write = attention.c_proj.weight
    query[:, :used] = key[:, :used] = value[:, :used] = write[:used] = 0
    # Less the mean, which the layer norm shifts by an amount that depends on the token.
    match = (_SHARPNESS * head**0.5 / coded) ** 0.5 * (torch.eye(coded) - 1 / coded)
    for first in range(0, used, head):
        query[:coded, first : first + coded] = key[:coded, first : first + coded] = match
    value[:, :copied] = _READ * torch.linalg.pinv(read_in.weight)[:copied].T
    write[:copied, coded:] = nn.init.orthogonal_(torch.empty(copied, width - coded), gain=_WRITE)
