"""An architecture builds the causal blocks between a network's read-in and its read-out.

Torch is imported only once a network is built, so a job that the store can serve never loads it.
"""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from pydantic import Field, ValidationInfo, field_validator

from icl_noise.errors import UserError
from icl_noise.values import Component, Count, Value, added_later

if TYPE_CHECKING:
    from torch import Tensor, nn

_SIZE_NAMES = {
    (3, 2, 64, 4): "tiny",
    (6, 4, 128, 4): "small",
    (12, 8, 256, 4): "standard",
    (12, 2, 64, 1): "deep",
}
_SIZES = ("width", "layers", "heads", "expansion", "tokens")
NO_WORDS: Any = {"vocab_size": 1, "use_cache": False, "bos_token_id": None, "eos_token_id": None}
"""For a Hugging Face config: no words are ever looked up or generated."""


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
        return {"8x4x64_mlp2": "compact", "16x2x64_mlp1": "deeper"}.get(self.name, self.name)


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
    """Whether it has the paired start. See `gpt2.start_paired`."""
    gives_weights: bool = False
    """Whether the read-out gives a weight for each input, by which the query is multiplied."""
    predicted_label: Callable[[Any], Any] = lambda outputs: outputs
    """From the network's outputs to its predictions: the task's method of this name."""
    of_functions: bool = False
    """Whether it learnt to regress on a prior's functions, and not on classes or on given data."""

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


def _linear(weights: Iterable[Any], columns: int | None = None, in_mlp: bool = False) -> Matrices:
    """Weights of one shape, as `nn.Linear` stores them."""
    listed = list(weights)
    return Matrices(listed, columns or len(listed[0]), in_mlp, transposed=True)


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

    def run(self, backbone: Any, tokens: "Tensor", dtype: Any) -> "Tensor":
        from icl_noise.models import gpt2

        return gpt2.run(backbone, tokens, dtype)

    def run_watched(self, backbone: Any, tokens: "Tensor") -> "Tensor":
        from icl_noise.models import gpt2

        return gpt2.run(backbone, tokens, tokens.dtype, watched=True)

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


class Llama(Architecture):
    """Hugging Face's `LlamaModel`. Its gated MLP has about the parameters of GPT-2's."""

    ignores: ClassVar[tuple[str, ...]] = ("recipe.position_std",)
    has_attention: ClassVar[bool] = True

    def build(self, layout: Layout) -> "nn.Module":
        from transformers import LlamaConfig, LlamaModel

        size = layout.size
        if size.width // size.heads % 2:
            raise UserError("architecture=llama: model.width / model.heads should be even")
        config = LlamaConfig(
            hidden_size=size.width,
            intermediate_size=max(1, round(2 / 3 * size.expansion * size.width)),
            num_hidden_layers=size.layers,
            num_attention_heads=size.heads,
            max_position_embeddings=layout.tokens,
            initializer_range=layout.init_std,
            pad_token_id=None,
            **NO_WORDS,
        )
        backbone = LlamaModel(config)
        backbone.embed_tokens.requires_grad_(False)
        return backbone

    def run(self, backbone: Any, tokens: "Tensor", dtype: Any) -> "Tensor":
        """`LlamaModel.forward` less its mask, whose making waits for the device."""
        import torch

        positions = torch.arange(tokens.shape[1], device=tokens.device)[None]
        rotations, hidden = backbone.rotary_emb(tokens, positions), tokens
        for block in backbone.layers:
            hidden = block(hidden, position_embeddings=rotations)
        normalised: Tensor = backbone.norm(hidden)
        return normalised

    def run_watched(self, backbone: Any, tokens: "Tensor") -> "Tensor":
        usual, backbone.config._attn_implementation = backbone.config._attn_implementation, "eager"
        try:
            hidden: Tensor = backbone(inputs_embeds=tokens).last_hidden_state
            return hidden
        finally:
            backbone.config._attn_implementation = usual

    def layers(self, backbone: Any) -> Layers:
        blocks = list(backbone.layers)
        return Layers(blocks, [block.self_attn for block in blocks], backbone.norm)

    def matrices(self, backbone: Any) -> list[Matrices]:
        blocks = backbone.layers
        widening = (m.weight for b in blocks for m in (b.mlp.gate_proj, b.mlp.up_proj))
        return [
            _linear(weight for block in blocks for weight in block.self_attn.parameters()),
            _linear(widening, in_mlp=True),
            _linear((block.mlp.down_proj.weight for block in blocks), in_mlp=True),
        ]


class Mamba(Architecture):
    """Hugging Face's `MambaModel`: `model.layers` blocks, each twice as wide inside."""

    ignores: ClassVar[tuple[str, ...]] = ("model.heads", "model.expansion", "recipe.position_std")
    state: Annotated[Count, Field(le=256)] = 16

    def build(self, layout: Layout) -> "nn.Module":
        from transformers import MambaConfig, MambaModel

        from icl_noise.models.backbones import mamba_mix

        config = MambaConfig(
            hidden_size=layout.size.width,
            num_hidden_layers=layout.size.layers,
            state_size=self.state,
            initializer_range=layout.init_std,
            pad_token_id=None,
            **NO_WORDS,
        )
        backbone = MambaModel(config)
        backbone.embeddings.requires_grad_(False)
        for block in backbone.layers:
            mixer: Any = block.mixer
            mixer.forward = partial(mamba_mix, mixer)
        return backbone

    def run(self, backbone: Any, tokens: "Tensor", dtype: Any) -> "Tensor":
        hidden: Tensor = backbone(inputs_embeds=tokens).last_hidden_state
        return hidden

    def layers(self, backbone: Any) -> Layers:
        return Layers(list(backbone.layers), [], backbone.norm_f)

    def matrices(self, backbone: Any) -> list[Matrices]:
        mixers = [block.mixer for block in backbone.layers]
        return [
            _linear((mixer.in_proj.weight for mixer in mixers), mixers[0].intermediate_size),
            _linear(mixer.out_proj.weight for mixer in mixers),
        ]


def _of_a_stack(backbone: Any, mixing: Iterable[Any]) -> list[Matrices]:
    blocks = backbone.blocks
    return [
        _linear([*mixing, *(block.mixed.weight for block in blocks)], len(blocks[0].mixed.weight)),
        _linear((block.up.weight for block in blocks), in_mlp=True),
        _linear((block.down.weight for block in blocks), in_mlp=True),
    ]


class Lstm(Architecture):
    """GPT-2's blocks, with torch's `LSTM` in the place of attention."""

    ignores: ClassVar[tuple[str, ...]] = ("model.heads",)

    def build(self, layout: Layout) -> "nn.Module":
        from icl_noise.models.backbones import Float32Lstm, Stack

        width = layout.size.width
        return Stack(layout, lambda: Float32Lstm(width, width, batch_first=True))

    def matrices(self, backbone: Any) -> list[Matrices]:
        mixers = [block.mixer for block in backbone.blocks]
        return _of_a_stack(backbone, (w for m in mixers for w in (m.weight_ih_l0, m.weight_hh_l0)))


class LinearAttention(Architecture):
    """GPT-2's blocks, with no softmax in their attention."""

    name: ClassVar[str] = "linear_attention"
    has_attention: ClassVar[bool] = True

    def build(self, layout: Layout) -> "nn.Module":
        from icl_noise.models.backbones import Stack, UnnormalisedAttention

        return Stack(layout, lambda: UnnormalisedAttention(layout.size.width, layout.size.heads))

    def layers(self, backbone: Any) -> Layers:
        return super().layers(backbone)._replace(attention=[b.mixer for b in backbone.blocks])

    def matrices(self, backbone: Any) -> list[Matrices]:
        return _of_a_stack(backbone, (block.mixer.project.weight for block in backbone.blocks))


class Looped(GPT2):
    """One GPT-2 block, run `model.layers` times, with the tokens added again before each."""

    has_paired_start: ClassVar[bool] = False

    @property
    def predictor(self) -> str:
        return self.name

    def build(self, layout: Layout) -> "nn.Module":
        one_block = layout.size.model_copy(update={"layers": 1})
        backbone = super().build(replace(layout, size=one_block))
        vars(backbone)["loops"] = layout.size.layers
        return backbone


class Module(Architecture):
    """A user's `nn.Module`, from `(prompts, tokens, width)` to the same.

    Beside `arguments`, its constructor gets those of `_SIZES` that it names.
    """

    module: str
    arguments: dict[str, Any] = Field(default_factory=dict)

    @field_validator("module")
    @classmethod
    def _is_a_module(cls, path: str) -> str:
        from torch import nn

        try:
            kind = resolve_name(path)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"cannot import {path}: {error}") from error
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise ValueError("should name a subclass of torch.nn.Module")
        return path

    @field_validator("arguments")
    @classmethod
    def _fit_its_constructor(cls, arguments: dict[str, Any], info: ValidationInfo) -> Any:
        if taken := [name for name in _SIZES if name in arguments]:
            raise ValueError(f"{taken[0]} comes from the model's size")
        if "module" in info.data:
            signature = inspect.signature(resolve_name(info.data["module"]))
            try:
                signature.bind(**{n: 1 for n in _SIZES if n in signature.parameters}, **arguments)
            except TypeError as error:
                raise ValueError(f"{info.data['module']}: {error}") from error
        return arguments

    @property
    def users_class(self) -> type:
        kind: type = resolve_name(self.module)
        return kind

    @property
    def ignores(self) -> tuple[str, ...]:  # type: ignore[override]
        named = inspect.signature(self.users_class).parameters
        sizes = [f"model.{size}" for size in ("layers", "heads", "expansion") if size not in named]
        return (*sizes, "recipe.init_std", "recipe.position_std")

    @property
    def is_ours(self) -> bool:
        return False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.module.replace(":", ".").rsplit(".", 1)[-1].lower()

    def options(self) -> dict[str, Any]:
        return dict(sorted(self.arguments.items()))

    def build(self, layout: Layout) -> "nn.Module":
        sizes, named = dict(layout.size, tokens=layout.tokens), inspect.signature(self.users_class)
        given = {name: size for name, size in sizes.items() if name in named.parameters}
        backbone: nn.Module = self.users_class(**given, **self.arguments)
        return backbone
