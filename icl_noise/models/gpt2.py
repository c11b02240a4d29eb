"""Hugging Face's GPT-2 on vectors, and the paired start with which it learns quickly."""

import math
import re
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad, scaled_dot_product_attention
from transformers import GPT2Config, GPT2Model

from icl_noise.models.base import NO_VOCABULARY, Layout, ModelSize

WORD_EMBEDDING = "backbone.wte.weight"
IGNORED_KEYS = re.compile(r"backbone\.(wte\.weight|h\.\d+\.attn\.(masked_)?bias)")
"""Keys to ignore in an imported checkpoint: the word embedding, and saved causal masks."""

# In the paired start, root mean squares of a token's entries.
_CODE, _INPUT, _COPY, _ROLE = 0.6, 0.58, 0.64, 0.25
# Attention logits, at a layer norm of 1: of a matching code, and of an input's token. Without the
# second, a label's token would attend to itself and get no copy.
_MATCH, _PREFERENCE = 22.0, 4.2
_QUERY_BIAS = 2.0


def build_backbone(layout: Layout) -> GPT2Model:
    size = layout.size
    config = GPT2Config(
        n_layer=size.layers,
        n_head=size.heads,
        n_embd=size.width,
        n_inner=size.expansion * size.width,
        n_positions=layout.tokens,
        resid_pdrop=0.0,
        embd_pdrop=0.0,
        attn_pdrop=0.0,
        initializer_range=layout.init_std,
        # GPT-2's own gelu_new, in one kernel instead of eight.
        activation_function="gelu_pytorch_tanh",
        **NO_VOCABULARY,
    )
    backbone = GPT2Model(config)
    backbone.wpe.weight.data.normal_(std=layout.position_std)
    backbone.wte.requires_grad_(False)
    return backbone


def run_backbone(
    backbone: Any,
    tokens: Tensor,
    dtype: torch.dtype,
    record_attention: bool = False,
    layers: int | None = None,
) -> Tensor:
    """Run `GPT2Model.forward` without its mask, which waits for the device and bars FlashAttention.

    A backbone with `loops` repeats its blocks that often, and adds the tokens each time.
    """
    length, mask = tokens.shape[1], None
    # The CPU's fused attention has a backward pass several times slower in bfloat16.
    eager = record_attention or (tokens.device.type == "cpu" and dtype == torch.bfloat16)
    backbone.config._attn_implementation = "eager" if eager else "sdpa"
    if eager:
        mask = tokens.new_full((1, 1, length, length), -torch.inf, dtype=dtype).triu(1)
    hidden = tokens + backbone.wpe.weight[:length]
    for loop in range(getattr(backbone, "loops", 1)):
        hidden = hidden + tokens if loop else hidden
        for block in backbone.h[:layers]:
            hidden = block(hidden, attention_mask=mask)
    normalised: Tensor = backbone.ln_f(hidden)
    return normalised


def _run_block(block: Any, hidden: Tensor, stride: int) -> Tensor:
    """Return the block's output at every `stride`-th token."""
    parts = block.attn.c_attn(block.ln_1(hidden)).chunk(3, dim=-1)
    by_head = (part.unflatten(-1, (block.attn.num_heads, -1)).transpose(1, 2) for part in parts)
    query, key, value = by_head
    attended = scaled_dot_product_attention(query, key, value, is_causal=True)
    attended = attended.transpose(1, 2).flatten(2)[:, ::stride].contiguous()
    hidden = hidden[:, ::stride] + block.attn.c_proj(attended)
    output: Tensor = hidden + block.mlp(block.ln_2(hidden))
    return output


def run_to_queries(backbone: Any, tokens: Tensor, layers: int, stride: int) -> Tensor:
    """Return every `stride`-th token of `run_backbone`, more quickly on a CPU in float32.

    The last block leaves out the labels' tokens, since nothing reads them. This rounds differently,
    so only `curriculum=growing` uses it, and other trainings keep the numbers of their ids.
    """
    hidden = tokens + backbone.wpe.weight[: tokens.shape[1]]
    # Attention is up to a third quicker on whole vectors of 16 tokens. No token sees the padding.
    if hidden.shape[1] % 16 == 15:
        hidden = pad(hidden, (0, 0, 0, 1))
    for block in backbone.h[: layers - 1]:
        hidden = _run_block(block, hidden, stride=1)
    queries = _run_block(backbone.h[layers - 1], hidden, stride)
    normalised: Tensor = backbone.ln_f(queries[:, : math.ceil(tokens.shape[1] / stride)])
    return normalised


def count_code_entries(size: ModelSize) -> int:
    """Return how many of a token's first entries hold its code. A head must fit one more."""
    return min(16, size.width // 4, size.width // size.heads - 1)


def _draw_directions(count: int, layout: Layout) -> Tensor:
    """Draw directions outside the code, with entries of mean square 1, orthogonal if they fit."""
    coded = count_code_entries(layout.size)
    room = layout.size.width - coded
    rows = nn.init.orthogonal_(torch.empty(count, room))
    return pad(normalize(rows - rows.mean(1, keepdim=True)) * room**0.5, (coded, 0))


def _draw_positions(layout: Layout, shared: Tensor, role: Tensor) -> Tensor:
    """Draw position embeddings in which an input and its label share a random code."""
    coded = count_code_entries(layout.size)
    codes = torch.randn(layout.points, coded)
    per_point = layout.position_std * torch.randn(layout.points, layout.size.width)
    per_point[:, :coded] = _CODE * coded**0.5 * normalize(codes - codes.mean(1, keepdim=True))
    return (per_point[:, None] + shared + torch.stack([role, -role])).flatten(0, 1)


@torch.no_grad()
def set_paired_start(backbone: Any, read_in: nn.Linear, layout: Layout) -> None:
    """Set initial weights with which each label's token gets a copy of its input.

    An input and its label are two tokens, and the loss hardly moves until the network has learnt to
    bring them together. Here both get the same random code in their position embeddings, and the
    first layer attends by that code, with as many heads as it takes to carry an input. Too narrow a
    model copies part of it. This start knows nothing of the task, and every weight stays trainable.
    """
    width, coded, dim = layout.size.width, count_code_entries(layout.size), layout.dim
    head, copied = width // layout.size.heads, min(dim, width - coded)
    inputs, copies, roles = _draw_directions(dim + copied + 2, layout).split([dim, copied, 2])
    inputs, roles = _INPUT / dim**0.5 * inputs, _ROLE * roles
    backbone.wpe.weight.copy_(_draw_positions(layout, *roles))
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
