"""How a model is trained: read-in, initial weights, optimiser and schedule."""

from typing import Annotated, Literal

from pydantic import Field

from icl_noise.values import Count, Positive, Real, Share, Value

Momentum = Annotated[Real, Field(ge=0, lt=1)]


class Muon(Value):
    """Orthogonalised momentum for the blocks' matrices. Adam keeps all other weights."""

    lr: Positive
    mlp_lr: Positive
    momentum: Momentum
    iterations: Annotated[Count, Field(le=100)]


class Recipe(Value):
    read_in: Literal["interleaved", "packed"]
    batch_size: Annotated[Count, Field(le=65_536)]
    lr: Positive
    betas: tuple[Momentum, Momentum]
    muon: Muon | None
    warmup: Share
    decay: Share
    clip: Positive | None
    init_std: Positive
    normalise: bool
    focus: Annotated[Share, Field(gt=0)] | None
