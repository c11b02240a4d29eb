"""GPT-2's forward pass, arranged for training on a CPU in float32.

It computes what `gpt2.run` does, but rounds differently. So only `curriculum=growing` uses it, and
other trainings keep the numbers that their ids stand for.
"""

from typing import Any

from torch import Tensor
from torch.nn import functional


def _run_block(block: Any, hidden: Tensor, stride: int) -> Tensor:
    """Return the block's output at every `stride`-th token."""
    parts = block.attn.c_attn(block.ln_1(hidden)).chunk(3, dim=-1)
    query, key, value = (
        part.unflatten(-1, (block.attn.num_heads, -1)).transpose(1, 2) for part in parts
    )
    attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    attended = attended.transpose(1, 2).flatten(2)[:, ::stride].contiguous()
    hidden = hidden[:, ::stride] + block.attn.c_proj(attended)
    output: Tensor = hidden + block.mlp(block.ln_2(hidden))
    return output


def run_to_queries(backbone: Any, tokens: Tensor, layers: int, stride: int) -> Tensor:
    """Run the first `layers` blocks, and return every `stride`-th token, which the read-out takes.

    The last block leaves out the labels' tokens, since nothing reads them.
    """
    hidden = tokens + backbone.wpe.weight[: tokens.shape[1]]
    # Attention is up to a third quicker on whole vectors of 16 tokens. No token sees the padding.
    if hidden.shape[1] % 16 == 15:
        hidden = functional.pad(hidden, (0, 0, 0, 1))
    for block in backbone.h[: layers - 1]:
        hidden = _run_block(block, hidden, stride=1)
    queries = _run_block(backbone.h[layers - 1], hidden, stride)
    normalised: Tensor = backbone.ln_f(queries[:, : -(-tokens.shape[1] // stride)])
    return normalised
