"""An architecture builds the causal blocks between a network's read-in and its read-out."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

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

    @property
    def label(self) -> str:
        """For results. `name` is part of ids, and so cannot change."""
        return {"8x4x64_mlp2": "compact"}.get(self.name, self.name)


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
    paired: bool = False
    """Whether it has the paired start. See `paired_start`."""
    gives_weights: bool = False
    """Whether the read-out gives a weight for each input, by which the query is multiplied."""
    predicted_label: Callable[[Any], Any] = lambda outputs: outputs
    """From the network's outputs to its predictions: the task's method of this name."""

    @property
    def tokens(self) -> int:
        return self.points * self.tokens_a_point

    @property
    def tokens_a_point(self) -> int:
        return 1 if self.packed else 2


class Matrices(NamedTuple):
    """Weights that Muon updates together, each stored as (inputs, outputs)."""

    weights: "list[nn.Parameter]"
    columns: int
    """Each weight is cut into pieces this wide, and each piece is orthogonalised alone."""
    in_mlp: bool
    transposed: bool = False
    """Whether they are stored as (outputs, inputs) instead, as `nn.Linear` stores them."""


class Layers(NamedTuple):
    """The parts of a backbone that a look inside watches."""

    blocks: "list[nn.Module]"
    """Each returns the hidden states after one layer, alone or first in a tuple."""
    attention: "list[nn.Module]"
    """Each returns `(prompts, heads, tokens, tokens)` weights second in a tuple."""
    last_norm: "Callable[[Tensor], Tensor]" = lambda hidden: hidden
    """What lies between the last block and the read-out."""


class Architecture(Component):
    ignores: ClassVar[tuple[str, ...]] = ()
    """Config keys that make no difference to it. A command that sets one is refused."""
    has_attention: ClassVar[bool] = False
    has_paired_start: ClassVar[bool] = False
    """Without it the paper's tokens are slow to learn from, so the default is packed tokens."""

    @property
    def is_ours(self) -> bool:
        """Whether no code of a user's runs in it."""
        return self.built_in

    @property
    def predictor(self) -> str:
        """What results and figures call a model of this architecture."""
        return self.name

    @abstractmethod
    def build(self, layout: Layout) -> "nn.Module":
        """The backbone. Any weight that grows with `layout.points` has a row a token."""

    def start_paired(self, backbone: Any, read_in: "nn.Linear", layout: Layout) -> None:
        """Set the first weights so that each label's token gets a copy of its input."""
        raise NotImplementedError

    def run(self, backbone: Any, tokens: "Tensor", dtype: Any) -> "Tensor":
        """From `(prompts, tokens, width)` to the same, where no token sees a later one."""
        hidden: Tensor = backbone(tokens)
        return hidden

    def matrices(self, backbone: Any) -> list[Matrices]:
        """The weights that Muon takes. Adam keeps all others."""
        return []

    def layers(self, backbone: Any) -> Layers:
        """By default the backbone's `blocks` and `last_norm`, if it has them."""
        found = Layers(list(getattr(backbone, "blocks", [])), [])
        return found._replace(last_norm=getattr(backbone, "last_norm", found.last_norm))

    def run_watched(self, backbone: Any, tokens: "Tensor") -> "Tensor":
        """`run` in float32, in such a way that the attention modules return their weights."""
        return self.run(backbone, tokens, tokens.dtype)


class GPT2(Architecture):
    """Hugging Face's `GPT2Model`, without dropout."""

    has_attention: ClassVar[bool] = True
    has_paired_start: ClassVar[bool] = True

    @property
    def predictor(self) -> str:
        return "transformer"

    def build(self, layout: Layout) -> "nn.Module":
        from icl_noise.models import gpt2

        return gpt2.build(layout)

    def start_paired(self, backbone: Any, read_in: "nn.Linear", layout: Layout) -> None:
        from icl_noise.models.gpt2 import start_paired

        start_paired(backbone, read_in, layout)

    def run(self, backbone: Any, tokens: "Tensor", dtype: Any) -> "Tensor":
        from icl_noise.models import gpt2

        return gpt2.run(backbone, tokens, dtype, loops=self._loops(backbone))

    def run_watched(self, backbone: Any, tokens: "Tensor") -> "Tensor":
        from icl_noise.models import gpt2

        return gpt2.run(backbone, tokens, tokens.dtype, watched=True, loops=self._loops(backbone))

    def _loops(self, backbone: Any) -> int:
        return 1

    def layers(self, backbone: Any) -> Layers:
        return Layers(list(backbone.h), [block.attn for block in backbone.h], backbone.ln_f)

    def matrices(self, backbone: Any) -> list[Matrices]:
        blocks, width = backbone.h, backbone.config.n_embd
        # Query, key and value are stored as one matrix, which is cut into its three parts.
        attention = [w for b in blocks for w in (b.attn.c_attn.weight, b.attn.c_proj.weight)]
        return [
            Matrices(attention, width, in_mlp=False),
            Matrices([b.mlp.c_fc.weight for b in blocks], backbone.config.n_inner, in_mlp=True),
            Matrices([b.mlp.c_proj.weight for b in blocks], width, in_mlp=True),
        ]
