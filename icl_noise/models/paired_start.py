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
from torch.nn.functional import normalize

from icl_noise.models.architectures import Layout, ModelSize

# Root mean squares of a token's entries.
_CODE, _INPUT, _COPY, _ROLE = 0.6, 0.58, 0.64, 0.25
# Attention logits, at a layer norm of 1: of a matching code, and of an input's token. Without the
# second, a label's token would attend to itself and get no copy.
_MATCH, _PREFERENCE = 22.0, 4.2
_QUERY_BIAS = 2.0


def code_width(size: ModelSize) -> int:
    """The code is the first so many entries of a token. With one more it must fit in a head."""
    return min(16, size.width // 4, size.width // size.heads - 1)


def _directions(count: int, layout: Layout) -> Tensor:
    """Beside the code, with entries of mean square 1, and orthogonal if there is room."""
    coded = code_width(layout.size)
    rows = nn.init.orthogonal_(torch.empty(count, room := layout.size.width - coded))
    return nn.functional.pad(normalize(rows - rows.mean(1, keepdim=True)) * room**0.5, (coded, 0))


def _positions(layout: Layout, shared: Tensor, role: Tensor) -> Tensor:
    coded = code_width(layout.size)
    codes = torch.randn(layout.points, coded)
    of_points = layout.position_std * torch.randn(layout.points, layout.size.width)
    of_points[:, :coded] = _CODE * coded**0.5 * normalize(codes - codes.mean(1, keepdim=True))
    return (of_points[:, None] + shared + torch.stack([role, -role])).flatten(0, 1)


@torch.no_grad()
def start_paired(backbone: Any, read_in: nn.Linear, layout: Layout) -> None:
    """As many heads copy as it takes to carry an input. Too narrow a model copies part of it."""
    width, coded, dim = layout.size.width, code_width(layout.size), layout.dim
    head, copied = width // layout.size.heads, min(dim, width - coded)
    inputs, copies, roles = _directions(dim + copied + 2, layout).split([dim, copied, 2])
    inputs, roles = _INPUT / dim**0.5 * inputs, _ROLE * roles
    backbone.wpe.weight.copy_(_positions(layout, *roles))
    read_in.weight.copy_(inputs.T)
    read_in.bias.zero_()

    attention, used = backbone.h[0].attn, head * math.ceil(copied / head)
    query, key, value = attention.c_attn.weight.split(width, dim=1)
    write = attention.c_proj.weight
    query[:, :used] = key[:, :used] = value[:, :used] = write[:used] = 0
    # Its columns read a token's input, and last whether it is an input's token (1) or a label's.
    readers = torch.linalg.pinv(torch.cat([inputs, roles]), rtol=0.01)
    match = (torch.eye(coded) - 1 / max(1, coded)) * (_MATCH * head**0.5 / max(1, coded)) ** 0.5
    for first in range(0, used, head):
        query[:coded, first : first + coded] = key[:coded, first : first + coded] = match
        attention.c_attn.bias[first + coded] = _QUERY_BIAS
        key[:, first + coded] = _PREFERENCE * head**0.5 / _QUERY_BIAS * readers[:, -1]
    value[:, :copied] = readers[:, :copied]
    write[:copied] = _COPY / copied**0.5 * copies
