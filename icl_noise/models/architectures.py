"""The built-in architectures, and `Module`, which wraps a user's `nn.Module`.

Torch is imported only once a network is built, so a job whose results are stored never loads it.
"""

import inspect
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field, ValidationInfo, field_validator

from icl_noise.errors import UserError
from icl_noise.models.base import NO_VOCABULARY, Architecture, Layers, Layout, Matrices
from icl_noise.values import Count

if TYPE_CHECKING:
    from torch import Tensor, nn

_SIZES = ("width", "layers", "heads", "expansion", "tokens")


def _group_matrices(
    weights: Iterable[Any], columns: int | None = None, in_mlp: bool = False
) -> Matrices:
    """Group weights of one shape that are stored as `nn.Linear` stores them."""
    listed = list(weights)
    return Matrices(listed, columns or len(listed[0]), in_mlp, transposed=True)


class GPT2(Architecture):
    """Hugging Face's `GPT2Model`, without dropout."""

    has_attention: ClassVar[bool] = True
    has_paired_start: ClassVar[bool] = True

    @property
    def predictor(self) -> str:
        return "transformer"

    def build(self, layout: Layout) -> "nn.Module":
        from icl_noise.models import gpt2

        return gpt2.build_backbone(layout)

    def run(self, backbone: Any, tokens: "Tensor", dtype: Any) -> "Tensor":
        from icl_noise.models import gpt2

        return gpt2.run_backbone(backbone, tokens, dtype)

    def run_watched(self, backbone: Any, tokens: "Tensor") -> "Tensor":
        from icl_noise.models import gpt2

        return gpt2.run_backbone(backbone, tokens, tokens.dtype, record_attention=True)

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
            **NO_VOCABULARY,
        )
        backbone = LlamaModel(config)
        backbone.embed_tokens.requires_grad_(False)
        return backbone

    def run(self, backbone: Any, tokens: "Tensor", dtype: Any) -> "Tensor":
        """Run `LlamaModel.forward` without its mask, since building that waits for the device."""
        import torch

        positions = torch.arange(tokens.shape[1], device=tokens.device)[None]
        rotations, hidden = backbone.rotary_emb(tokens, positions), tokens
        for block in backbone.layers:
            hidden = block(hidden, position_embeddings=rotations)
        normalised: Tensor = backbone.norm(hidden)
        return normalised

    def run_watched(self, backbone: Any, tokens: "Tensor") -> "Tensor":
        previous = backbone.config._attn_implementation
        backbone.config._attn_implementation = "eager"
        try:
            hidden: Tensor = backbone(inputs_embeds=tokens).last_hidden_state
            return hidden
        finally:
            backbone.config._attn_implementation = previous

    def layers(self, backbone: Any) -> Layers:
        blocks = list(backbone.layers)
        return Layers(blocks, [block.self_attn for block in blocks], backbone.norm)

    def matrices(self, backbone: Any) -> list[Matrices]:
        blocks = backbone.layers
        widening = (m.weight for b in blocks for m in (b.mlp.gate_proj, b.mlp.up_proj))
        return [
            _group_matrices(weight for block in blocks for weight in block.self_attn.parameters()),
            _group_matrices(widening, in_mlp=True),
            _group_matrices((block.mlp.down_proj.weight for block in blocks), in_mlp=True),
        ]


class Mamba(Architecture):
    """Hugging Face's `MambaModel`: `model.layers` blocks, each twice as wide inside."""

    ignores: ClassVar[tuple[str, ...]] = ("model.heads", "model.expansion", "recipe.position_std")
    state: Annotated[Count, Field(le=256)] = 16

    def build(self, layout: Layout) -> "nn.Module":
        from transformers import MambaConfig, MambaModel

        from icl_noise.models.backbones import run_mamba_mixer

        config = MambaConfig(
            hidden_size=layout.size.width,
            num_hidden_layers=layout.size.layers,
            state_size=self.state,
            initializer_range=layout.init_std,
            **NO_VOCABULARY,
        )
        backbone = MambaModel(config)
        backbone.embeddings.requires_grad_(False)
        for block in backbone.layers:
            mixer: Any = block.mixer
            mixer.forward = partial(run_mamba_mixer, mixer)
        return backbone

    def run(self, backbone: Any, tokens: "Tensor", dtype: Any) -> "Tensor":
        hidden: Tensor = backbone(inputs_embeds=tokens).last_hidden_state
        return hidden

    def layers(self, backbone: Any) -> Layers:
        return Layers(list(backbone.layers), [], backbone.norm_f)

    def matrices(self, backbone: Any) -> list[Matrices]:
        mixers = [block.mixer for block in backbone.layers]
        inner = mixers[0].intermediate_size
        return [
            _group_matrices((mixer.in_proj.weight for mixer in mixers), inner),
            _group_matrices(mixer.out_proj.weight for mixer in mixers),
        ]


class _Stacked(Architecture):
    """An architecture whose backbone is a `backbones.Stack`."""

    def matrices(self, backbone: Any) -> list[Matrices]:
        blocks = backbone.blocks
        mixing = [w for block in blocks for w in block.mixer.parameters() if w.ndim == 2]
        mixed = [block.mixed.weight for block in blocks]
        return [
            _group_matrices(mixing + mixed, columns=len(mixed[0])),
            _group_matrices((block.up.weight for block in blocks), in_mlp=True),
            _group_matrices((block.down.weight for block in blocks), in_mlp=True),
        ]


class Lstm(_Stacked):
    """GPT-2's blocks, with torch's `LSTM` in the place of attention."""

    ignores: ClassVar[tuple[str, ...]] = ("model.heads",)

    def build(self, layout: Layout) -> "nn.Module":
        from icl_noise.models.backbones import Float32Lstm, Stack

        width = layout.size.width
        return Stack(layout, lambda: Float32Lstm(width, width, batch_first=True))


class LinearAttention(_Stacked):
    """GPT-2's blocks, with no softmax in their attention."""

    name: ClassVar[str] = "linear_attention"
    has_attention: ClassVar[bool] = True

    def build(self, layout: Layout) -> "nn.Module":
        from icl_noise.models.backbones import Stack, UnnormalisedAttention

        return Stack(layout, lambda: UnnormalisedAttention(layout.size.width, layout.size.heads))

    def layers(self, backbone: Any) -> Layers:
        return super().layers(backbone)._replace(attention=[b.mixer for b in backbone.blocks])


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
    """A user's `nn.Module`, which maps `(prompts, tokens, width)` to the same shape.

    Besides `arguments`, its constructor gets those of `_SIZES` that it names.
    """

    module: str
    arguments: dict[str, Any] = Field(default_factory=dict)

    @field_validator("module")
    @classmethod
    def _check_module(cls, path: str) -> str:
        from torch import nn

        try:
            module_class = resolve_name(path)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"cannot import {path}: {error}") from error
        if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
            raise ValueError("should name a subclass of torch.nn.Module")
        return path

    @field_validator("arguments")
    @classmethod
    def _check_arguments(cls, arguments: dict[str, Any], info: ValidationInfo) -> Any:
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
    def ignores(self) -> tuple[str, ...]:  # type: ignore[override]
        named = inspect.signature(resolve_name(self.module)).parameters
        sizes = [f"model.{size}" for size in ("layers", "heads", "expansion") if size not in named]
        return (*sizes, "recipe.init_std", "recipe.position_std")

    @property
    def has_user_code(self) -> bool:
        return True

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.module.replace(":", ".").rsplit(".", 1)[-1].lower()

    def options(self) -> dict[str, Any]:
        return dict(sorted(self.arguments.items()))

    def build(self, layout: Layout) -> "nn.Module":
        module_class = resolve_name(self.module)
        sizes, named = dict(layout.size, tokens=layout.tokens), inspect.signature(module_class)
        given = {name: size for name, size in sizes.items() if name in named.parameters}
        backbone: nn.Module = module_class(**given, **self.arguments)
        return backbone
