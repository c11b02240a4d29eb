"""Networks. Importing this package loads no torch: only building a network does."""

from icl_noise.models.architectures import GPT2, Architecture, Layout, Matrices, ModelSize

__all__ = ["GPT2", "Architecture", "Layout", "Matrices", "ModelSize"]
