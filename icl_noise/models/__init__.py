"""Networks. Importing this package loads no torch: only building a network does."""

from icl_noise.models.architectures import (
    GPT2,
    Architecture,
    Layers,
    Layout,
    LinearAttention,
    Llama,
    Looped,
    Lstm,
    Mamba,
    Matrices,
    ModelSize,
    Module,
)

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
