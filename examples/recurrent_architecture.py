"""An architecture of your own. architecture/gru.yaml chooses it."""

from typing import Any

from icl_noise.models import Architecture, Layout


class Recurrent(Architecture):
    """A GRU of `model.layers` and `model.width`. Adam trains all its weights."""

    def build(self, layout: Layout) -> Any:
        from torch import nn  # here, so that a job which the store can serve never loads torch

        return nn.GRU(layout.size.width, layout.size.width, layout.size.layers, batch_first=True)

    def run(self, backbone: Any, tokens: Any, dtype: Any) -> Any:
        hidden, _ = backbone(tokens)
        return hidden
