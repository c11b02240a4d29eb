"""An architecture builds the causal blocks between a network's read-in and its read-out."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import Field, ValidationInfo, field_validator

from icl_noise.values import Component, Count, Value, added_later

if TYPE_CHECKING:
    from torch import Tensor, nn

_SIZE_NAMES = {
    (3, 2, 64, 4): "tiny",
    (6, 4, 128, 4): "small",
    (12, 8, 256, 4): "standard",
    (12, 2, 64, 1): "deep",
}


class ModelSize(Value):
    layers: Annotated[Count, Field(le=256)]
    width: Annotated[Count, Field(le=8_192)]
    heads: Count
    expansion: Annotated[Count, Field(le=16)] = added_later(4)
    """The width of each block's MLP, as a multiple of `width`."""

    @field_validator("heads")
    @classmethod
    def _divides_width(cls, heads: int, info: ValidationInfo) -> int:
        if info.data.get("width", heads) % heads:
            raise ValueError(f"should divide model.width, which is {info.data['width']}")
        return heads

    @property
    def name(self) -> str:
        shape = (self.layers, self.heads, self.width)
        spelt = "x".join(map(str, shape)) + f"_mlp{self.expansion}" * (self.expansion != 4)
        return _SIZE_NAMES.get((*shape, self.expansion), spelt)


@dataclass(frozen=True)
class Layout:
    """All that it takes to build a network with its initial weights."""

    architecture: "Architecture"
    size: ModelSize
    dim: int
    points: int
    packed: bool
    """One token a point, not one for its input and one for its label."""
    label_unit: float
    """Brings any task's labels to the size of a linear one's, which the rates are tuned for."""
    init_std: float
    position_std: float
    seed: int

    @property
    def tokens_a_point(self) -> int:
        return 1 if self.packed else 2


class Matrices(NamedTuple):
    """Weights that Muon updates together, each stored as (inputs, outputs)."""

    weights: "list[nn.Parameter]"
    columns: int
    """Each weight is cut into pieces this wide, and each piece is orthogonalised alone."""
    in_mlp: bool


class Architecture(Component):
    @property
    def predictor(self) -> str:
        """What results and figures call a model of this architecture."""
        return self.name

    @abstractmethod
    def build(self, layout: Layout) -> "nn.Module":
        """The backbone. Any weight that grows with `layout.points` has a row a token."""

    def run(self, backbone: Any, tokens: "Tensor", dtype: Any) -> "Tensor":
        """From `(prompts, tokens, width)` to the same, where no token sees a later one."""
        hidden: Tensor = backbone(tokens)
        return hidden

    def matrices(self, backbone: Any) -> list[Matrices]:
        """The weights that Muon takes. Adam keeps all others."""
        return []


class GPT2(Architecture):
    """Hugging Face's `GPT2Model`, without dropout."""

    @property
    def predictor(self) -> str:
        return "transformer"

    def build(self, layout: Layout) -> "nn.Module":
        from icl_noise.models import gpt2

        return gpt2.build(layout)

    def run(self, backbone: Any, tokens: "Tensor", dtype: Any) -> "Tensor":
        from icl_noise.models import gpt2

        return gpt2.run(backbone, tokens, dtype)

    def matrices(self, backbone: Any) -> list[Matrices]:
        blocks, width = backbone.h, backbone.config.n_embd
        # Query, key and value are stored as one matrix, which is cut into its three parts.
        attention = [w for b in blocks for w in (b.attn.c_attn.weight, b.attn.c_proj.weight)]
        return [
            Matrices(attention, width, in_mlp=False),
            Matrices([b.mlp.c_fc.weight for b in blocks], backbone.config.n_inner, in_mlp=True),
            Matrices([b.mlp.c_proj.weight for b in blocks], width, in_mlp=True),
        ]
