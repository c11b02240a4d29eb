"""The architectures beside GPT-2. Torch is imported only once a network is built."""

import inspect
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, ValidationInfo, field_validator

from icl_noise.errors import UserError
from icl_noise.models.architectures import GPT2, Architecture, Layers, Layout, Matrices
from icl_noise.values import Count

if TYPE_CHECKING:
    from torch import Tensor, nn

_NO_WORDS: Any = {
    "vocab_size": 1,
    "use_cache": False,
    **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id")),
}
_SIZES = ("width", "layers", "heads", "expansion", "tokens")


def _linear(weights: Iterable[Any], columns: int | None = None, in_mlp: bool = False) -> Matrices:
    """Weights of one shape, as `nn.Linear` stores them."""
    listed = list(weights)
    return Matrices(listed, columns or len(listed[0]), in_mlp, transposed=True)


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
            **_NO_WORDS,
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
        return [
            _linear(weight for block in blocks for weight in block.self_attn.parameters()),
            _linear(
                (m.weight for b in blocks for m in (b.mlp.gate_proj, b.mlp.up_proj)), None, True
            ),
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
            **_NO_WORDS,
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
        from torch import nn

        from icl_noise.models.backbones import Stack

        width = layout.size.width
        return Stack(layout, lambda: nn.LSTM(width, width, batch_first=True))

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
        backbone: Any = super().build(
            replace(layout, size=layout.size.model_copy(update={"layers": 1}))
        )
        backbone.loops = layout.size.layers
        return backbone  # type: ignore[no-any-return]

    def _loops(self, backbone: Any) -> int:
        return int(backbone.loops)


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
