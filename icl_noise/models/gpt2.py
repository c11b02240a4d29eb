"""Building and running Hugging Face's GPT-2 on vectors."""

import re

import torch
from torch import Tensor
from transformers import GPT2Config, GPT2Model

from icl_noise.models.architectures import Layout

WORD_EMBEDDING = "backbone.wte.weight"
UNUSED = re.compile(r"backbone\.(wte\.weight|h\.\d+\.attn\.(masked_)?bias)")
"""In a checkpoint from elsewhere: the words, and the causal masks that older releases saved."""


def build(layout: Layout) -> GPT2Model:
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
        use_cache=False,
        # No words are ever looked up.
        vocab_size=1,
        bos_token_id=None,
        eos_token_id=None,
    )
    backbone = GPT2Model(config)
    backbone.wpe.weight.data.normal_(std=layout.position_std)
    backbone.wte.requires_grad_(False)
    return backbone


def run(
    backbone: GPT2Model, tokens: Tensor, dtype: torch.dtype, watched: bool = False, loops: int = 1
) -> Tensor:
    """`GPT2Model.forward` less its mask, which reads from the device and bars FlashAttention.

    Each further loop goes through the blocks again, with the tokens added once more.
    """
    length, mask = tokens.shape[1], None
    # The CPU's fused attention has a backward pass several times slower in bfloat16.
    by_hand = watched or (tokens.device.type == "cpu" and dtype == torch.bfloat16)
    backbone.config._attn_implementation = "eager" if by_hand else "sdpa"
    if by_hand:
        mask = tokens.new_full((1, 1, length, length), -torch.inf, dtype=dtype).triu(1)
    hidden = tokens + backbone.wpe.weight[:length]
    for loop in range(loops):
        hidden = hidden + tokens if loop else hidden
        for block in backbone.h:
            hidden = block(hidden, attention_mask=mask)
    normalised: Tensor = backbone.ln_f(hidden)
    return normalised
