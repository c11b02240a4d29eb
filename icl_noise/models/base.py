"""The base class of architectures, and the values that describe a network."""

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
NO_VOCABULARY: Any = {
    "vocab_size": 1,
    "use_cache": False,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
"""Options of a Hugging Face config for a model that reads vectors and has no vocabulary."""


class ModelSize(Value):
    layers: Annotated[Count, Field(le=256)]
    width: Annotated[Count, Field(le=8_192)]
    heads: Count
    expansion: Annotated[Count, Field(le=16)] = added_later(4)
    """The width of each block's MLP, as a multiple of `width`."""

    @field_validator("heads")
    @classmethod
    def _check_heads(cls, heads: int, info: ValidationInfo) -> int:
        if info.data.get("width", heads) % heads:
            raise ValueError(f"should divide model.width, which is {info.data['width']}")
        return heads

    @property
    def name(self) -> str:
        """The size's name in ids, which must not change."""
        shape = (self.layers, self.heads, self.width)
        suffix = "" if self.expansion == 4 else f"_mlp{self.expansion}"
        return _SIZE_NAMES.get((*shape, self.expansion), "x".join(map(str, shape)) + suffix)

    @property
    def label(self) -> str:
        """The size's name in results."""
        return {"8x4x64_mlp2": "compact", "16x2x64_mlp1": "deeper"}.get(self.name, self.name)


@dataclass(frozen=True)
class Layout:
    """Everything needed to build a network with its initial weights."""

    architecture: "Architecture"
    size: ModelSize
    dim: int
    points: int
    packed: bool
    """Whether a point is one token, and not one for its input and one for its label."""
    label_unit: float
    """Labels are divided by this, which gives them the size that the rates are tuned for."""
    init_std: float
    position_std: float
    seed: int
    paired: bool = False
    """Whether it has the paired start. See `gpt2.set_paired_start`."""
    gives_weights: bool = False
    """Whether the read-out gives a weight for each input, by which the query is multiplied."""
    predicted_label: Callable[[Any], Any] = lambda outputs: outputs
    """Maps the network's outputs to predictions. It is the task's method of this name."""
    trained_on_functions: bool = False
    """Whether the network is trained to regress on synthetic functions, not on classes or data."""

    @property
    def tokens(self) -> int:
        return self.points * self.tokens_per_point

    @property
    def tokens_per_point(self) -> int:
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
    """The parts of a backbone whose outputs `look_inside` records."""

    blocks: "list[nn.Module]"
    """Each returns the hidden states after one layer, alone or first in a tuple."""
    attention: "list[nn.Module]"
    """Each returns `(prompts, heads, tokens, tokens)` weights second in a tuple."""
    last_norm: "Callable[[Tensor], Tensor]" = lambda hidden: hidden
    """The normalisation between the last block and the read-out."""


class Architecture(Component):
    """Builds and runs the causal blocks between a network's read-in and its read-out."""

    ignores: ClassVar[tuple[str, ...]] = ()
    """Config keys that make no difference to it. A command that sets one is refused."""
    has_attention: ClassVar[bool] = False
    has_paired_start: ClassVar[bool] = False
    """Whether it can have `recipe.start=paired`. If not, it defaults to packed tokens."""

    @property
    def has_user_code(self) -> bool:
        """Whether it runs code of a user's, which must then be checked."""
        return not self.built_in

    @property
    def predictor(self) -> str:
        """The name of such a model in results and figures."""
        return self.name

    @abstractmethod
    def build(self, layout: Layout) -> "nn.Module":
        """Build the backbone. A weight that grows with `layout.points` has one row per token."""

    def run(self, backbone: Any, tokens: "Tensor", dtype: Any) -> "Tensor":
        """Map `(prompts, tokens, width)` to the same shape. No token may see a later one."""
        hidden: Tensor = backbone(tokens)
        return hidden

    def matrices(self, backbone: Any) -> list[Matrices]:
        """Return the weights that Muon updates. Adam updates all others."""
        return []

    def layers(self, backbone: Any) -> Layers:
        """Return the parts to record: by default the backbone's `blocks` and `last_norm`."""
        layers = Layers(list(getattr(backbone, "blocks", [])), [])
        return layers._replace(last_norm=getattr(backbone, "last_norm", layers.last_norm))

    def run_watched(self, backbone: Any, tokens: "Tensor") -> "Tensor":
        """Run in float32, so that the attention modules return their weights."""
        return self.run(backbone, tokens, tokens.dtype)
