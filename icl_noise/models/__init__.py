"""Networks. Importing this package loads no torch: only building a network does."""

from icl_noise.models.architectures import (
    GPT2,
    LinearAttention,
    Llama,
    Looped,
    Lstm,
    Mamba,
    Module,
)
from icl_noise.models.base import Architecture, Layers, Layout, Matrices, ModelSize

__all__ = [
    "GPT2",
    "Architecture",
    "Layers",
    "Layout",
    "LinearAttention",
    "Llama",
    "Looped",
    "Lstm",
    "Mamba",
    "Matrices",
    "ModelSize",
    "Module",
]
