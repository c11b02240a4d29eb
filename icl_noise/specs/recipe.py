"""How a model is trained: read-in, initial weights, optimiser and schedule."""

import math
from typing import Annotated, Literal

from pydantic import Field

from icl_noise.models import Architecture
from icl_noise.values import Count, Positive, Real, Share, Value, added_later

Momentum = Annotated[Real, Field(ge=0, lt=1)]
_LARGEST_BOOST = 3.0


class Muon(Value):
    """Orthogonalised momentum for the blocks' matrices. Adam keeps all other weights."""

    lr: Positive
    tuned_for_steps: Count | None
    mlp_ratio: Positive
    momentum: Momentum
    iterations: Annotated[Count, Field(le=100)]
    weight_decay: Annotated[Real, Field(ge=0, le=10)] = added_later(0.0)

    def rate(self, steps: int) -> float:
        """The peak rate for a run of `steps`. The best one falls about as 1 / sqrt(steps)."""
        if self.tuned_for_steps is None:
            return self.lr
        return self.lr * min(_LARGEST_BOOST, math.sqrt(self.tuned_for_steps / steps))


class Recipe(Value):
    read_in: Literal["interleaved", "packed", "auto"]
    start: Literal["random", "paired", "auto"] = added_later("random")
    """In a spec neither of these two is `auto`: see `for_architecture`."""
    read_out: Literal["label", "weights"] = added_later("label")
    """The network gives the prediction itself, or weights that the query is then multiplied by."""
    batch_size: Annotated[Count, Field(le=65_536)]
    lr: Positive
    betas: tuple[Momentum, Momentum]
    muon: Muon | None
    warmup: Share
    decay: Share
    clip: Positive | None
    init_std: Positive
    position_std: Positive
    normalise: bool
    focus: Annotated[Share, Field(gt=0)] | None
    target: Literal["label", "given_clean", "given_seen"] = added_later("label")
    """The query's label, or its expectation given the clean or the seen demonstrations."""
    stretch: Annotated[Real, Field(ge=1, le=10)] | None = added_later(None)
    """Training inputs are multiplied by this, and a query's loss is divided by its size."""
    trains: Literal["all", "new_positions"] = added_later("all")
    """Which weights: all, or only the embeddings of the positions that a parent never trained."""

    def for_architecture(self, architecture: Architecture) -> "Recipe":
        """`auto` is the paper's tokens and the paired start, if the architecture has that start."""
        read_in = self.read_in
        if read_in == "auto":
            read_in = "interleaved" if architecture.has_paired_start else "packed"
        can_pair = architecture.has_paired_start and read_in == "interleaved"
        if self.start == "paired" and not can_pair:
            raise ValueError("start=paired needs architecture=gpt2 and recipe.read_in=interleaved")
        start = "paired" if can_pair and self.start != "random" else "random"
        return self.model_copy(update={"read_in": read_in, "start": start})

    def rate_factor(self, step: int, steps: int) -> float:
        """A linear warm-up, a plateau at 1, and a linear decay that ends just above 0."""
        rising = (step + 1) / max(1.0, self.warmup * steps)
        falling = (steps - step) / max(1.0, self.decay * steps)
        return min(rising, 1.0, falling)
