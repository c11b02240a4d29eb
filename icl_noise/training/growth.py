"""Growing a GPT-2's depth while it trains.

The network always has all its blocks. A block that is not live yet writes zeros, so the weights of
any step are those of a plain GPT-2, and training saves time by skipping that block.
"""

from collections import Counter
from typing import Any

import torch
from torch import Tensor


def _list_output_weights(block: Any) -> list[Tensor]:
    """Return the weights through which a block adds to the residual stream."""
    return [*block.attn.c_proj.parameters(), *block.mlp.c_proj.parameters()]


@torch.no_grad()
def zero_later_blocks(backbone: Any, live: int) -> None:
    """Make each block after the first `live` ones pass its input on unchanged."""
    for block in backbone.h[live:]:
        for weight in _list_output_weights(block):
            weight.zero_()


@torch.no_grad()
def repeat_blocks(backbone: Any, before: int, after: int) -> None:
    """Go from `before` live blocks to `after`, by repeating each block next to itself.

    The copies share their original's output equally, so the network's function hardly changes. The
    first block pairs inputs with labels, which is needed once, and is not repeated.
    """
    sources = {place: 1 + (place - 1) * (before - 1) // (after - 1) for place in range(1, after)}
    copies = Counter(sources.values())
    # From the back, so that no block is overwritten before its copies are made.
    for place, source in reversed(sources.items()):
        backbone.h[place].load_state_dict(backbone.h[source].state_dict())
        for weight in _list_output_weights(backbone.h[place]):
            weight.div_(copies[source])
