"""A causal language model as a predictor. It predicts the mean of the labels that it may write.

Where the labels differ in their first token, one pass over a prompt gives every k. Otherwise each
k takes a further step for each shared token, on that pass's key-value cache. For the classes of a
text file the steps follow every token. For numbers they follow the likeliest, and each other token
stands for the mean of its labels.
"""

import inspect
import logging
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers.utils.import_utils import is_kernels_available

from icl_noise.data import Prompts
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.models.activations import Activations, stack_layers
from icl_noise.predictors.base import PREDICTION, Answers, PerCell, WithDiagnostics
from icl_noise.predictors.text import PromptEncoder, Tokenised, Tokens, build_encoder
from icl_noise.specs import EvalSpec, LanguageModelSpec

log = logging.getLogger(__name__)

_TOKENS_AT_ONCE = {"cpu": 2_048, "accelerator": 16_384}
_LINES_SHOWN = 4
_LAST_NORMS = ("norm", "ln_f", "norm_f", "final_layer_norm", "final_layernorm", "final_norm")
_CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len", "max_target_positions")
_ADAPTER_KEYS = re.compile(r"lora|adapter|ia3|weight_scale", re.IGNORECASE)
_VOCABULARY = re.compile(r"(tokenizer|tekken)\.json|vocab\.(json|txt)|.*\.(model|tiktoken)")
_NO_TOKENIZER = (
    "has no tokenizer: tokenizer.json is missing, or has no vocabulary. Save the tokenizer beside "
    "the weights, with tokenizer.save_pretrained(FOLDER)"
)


def _check_config(config: Any) -> None:
    """Refuse a model for which transformers would fetch kernels, or open a pickle."""
    if any(getattr(c, "quantization_config", None) for c in (config, config.get_text_config())):
        raise ValueError(
            "config.json has a quantization_config, and quantised models may download code; "
            "use the weights from before quantisation"
        )
    if config.model_type == "rwkv" and torch.cuda.is_available() and is_kernels_available():
        raise ValueError("on a GPU, RWKV downloads a kernel; set CUDA_VISIBLE_DEVICES to nothing")
    if ".safetensors" not in (weights := getattr(config, "transformers_weights", ".safetensors")):
        raise ValueError(f"config.json names the weights {weights}; pickles are not loaded")


def _load_tokenizer(source: str, safe: dict[str, Any]) -> Any:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **safe)
    except Exception as error:  # the tokenizers library raises nothing narrower
        folder = Path(source)
        if folder.is_dir() and not any(_VOCABULARY.fullmatch(f.name) for f in folder.iterdir()):
            raise ValueError(_NO_TOKENIZER) from error
        raise ValueError(f"tokenizer.json is missing or cannot be loaded: {error}") from error
    # Where its files are missing, transformers makes a tokenizer of the special tokens alone.
    if len(set(tokenizer.get_vocab().values()) - set(tokenizer.all_special_ids)) < 10:
        raise ValueError(_NO_TOKENIZER)
    if not tokenizer.is_fast:
        raise ValueError("its tokenizer does not say where each token is")
    return tokenizer


def _load_network(source: str, safe: dict[str, Any]) -> Any:
    loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
        source,
        use_safetensors=True,
        attn_implementation="eager",
        experts_implementation="eager",
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # to be refused by name
        **safe,
    )
    network, report = loaded
    if unused := sorted(filter(_ADAPTER_KEYS.search, report["unexpected_keys"])):
        raise ValueError(f"its files hold an adapter or scales that would be ignored: {unused[0]}")
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"its files lack weights, such as {missing[0]}")
    if mismatched := sorted(name for name, *_ in report["mismatched_keys"]):
        raise ValueError(f"{mismatched[0]} does not have the shape that config.json gives it")
    return network.eval()


def _load_pretrained(spec: LanguageModelSpec, source: str, weights: bool = True) -> tuple[Any, Any]:
    """Load the network, or without `weights` its config, and the tokenizer.

    Only code inside transformers runs: none from the model's files, no pickle, no hub kernel.
    """
    had_progress_bars = transformers.utils.logging.is_progress_bar_enabled()
    transformers.utils.logging.disable_progress_bar()
    revision = spec.revision if source == spec.name else None
    safe: Any = {"trust_remote_code": False, "revision": revision}
    try:
        config = transformers.AutoConfig.from_pretrained(source, **safe)
        _check_config(config)
        tokenizer = _load_tokenizer(source, safe)
        return _load_network(source, safe) if weights else config, tokenizer
    except (OSError, ValueError, ImportError) as error:
        reason = " ".join(str(error).split())
        if "trust_remote_code" in reason:
            reason = "it needs code of its own, and downloaded code is never run"
        raise UserError(f"model.name={source}: {reason}") from error
    finally:
        if had_progress_bars:
            transformers.utils.logging.enable_progress_bar()


def _find_context_length(config: Any, base: Any = None) -> float:
    """Return the most tokens that a model takes. RoBERTa's positions start after its padding id."""
    config = config.get_text_config()
    limits = [limit for key in _CONTEXT_KEYS if (limit := getattr(config, key, None) or 0) > 0]
    table = getattr(getattr(base, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return float(min(limits, default=np.inf) - (0 if padding is None else padding + 1))


def _check_length(tokens: int, limit: float, name: str) -> None:
    if tokens > limit:
        raise UserError(
            f"a prompt is {tokens:,} tokens long, and {name} takes {limit:,.0f}; lower "
            "eval.points, task.dim or model.x_digits, or shorten model.template or a file's texts"
        )


def check_prompts(
    spec: LanguageModelSpec, source: str, blocks: Iterable[tuple[EvalSpec, Prompts]]
) -> None:
    """Write out and tokenise every prompt without loading the weights. None is ever cut."""
    config, tokenizer = _load_pretrained(spec, source, weights=False)
    for cell, prompts in blocks:
        encoder = build_encoder(spec, tokenizer, cell)
        tokenised = map(encoder.tokenise, prompts.xs, prompts.seen)
        longest = max(len(prompt.tokens) for prompt in tokenised)
        further = max(map(len, encoder.next_tokens))
        _check_length(longest + further, _find_context_length(config), spec.short_name)


@dataclass(frozen=True, eq=False)
class LanguageModel(PerCell):
    spec: LanguageModelSpec
    network: Any = field(repr=False)
    tokenizer: Any = field(repr=False)
    shown: set[str] = field(default_factory=set, repr=False)
    """The ids of the cells whose text is in the log."""
    costly = True

    @classmethod
    def load(cls, spec: LanguageModelSpec, source: str, device: Any) -> Self:
        network, tokenizer = _load_pretrained(spec, source)
        with torch.inference_mode():
            pair = torch.tensor([[1, 2, 3], [1, 2, 4]], device=device)
            logits = network.to(device)(input_ids=pair, use_cache=False).logits[:, :2]
        if not torch.allclose(logits[0], logits[1], rtol=1e-3, atol=1e-3):
            raise UserError(f"model.name={source}: is not causal, so it would see each answer")
        return cls(spec, network, tokenizer)

    @property
    def id(self) -> str:
        return self.spec.id

    def for_cell(self, cell: EvalSpec) -> "BoundLanguageModel":
        return BoundLanguageModel(self, build_encoder(self.spec, self.tokenizer, cell))

    def predict(self, xs: Array, ys: Array) -> Array:
        raise UserError("a language model must be told the task: use icl_noise.predict")

    def pad_tokens(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """Check rows of tokens, and pad them on the right, where no earlier token sees padding."""
        longest, name = max(map(len, rows)), self.spec.short_name
        limit = _find_context_length(self.network.config, self.network.base_model)
        _check_length(longest, limit, name)
        if (token := max(map(max, rows))) >= len(self.network.get_input_embeddings().weight):
            raise UserError(f"{name} has no token {token}, so tokenizer.json is another model's")
        filled = [[*row, *[0] * (longest - len(row))] for row in rows]
        return torch.tensor(filled, device=self.network.device)

    @torch.inference_mode()
    def compute_logits(
        self, rows: Sequence[Sequence[int]], places: Sequence[Sequence[int]], cache: Any = None
    ) -> Iterator[Tensor]:
        """Yield for each row the next-token logits at its `places`, as `(places, vocabulary)`.

        With a key-value `cache`, the one row follows the cached tokens, and is added to them.
        """
        parameters = inspect.signature(self.network.forward).parameters
        cache_name = "cache" if "cache" in parameters else "past_key_values"  # by release
        caching = {"use_cache": False} if cache is None else {"use_cache": True, cache_name: cache}
        tokens = self.pad_tokens(rows)
        at_once = _TOKENS_AT_ONCE["cpu" if tokens.is_cpu else "accelerator"] // tokens.shape[1] or 1
        can_skip = "logits_to_keep" in parameters
        for start in range(0, len(rows), at_once):
            chunk = slice(start, start + at_once)
            kept = np.unique(places[chunk]) if can_skip else np.arange(tokens.shape[1])
            skip = {"logits_to_keep": torch.tensor(kept, device=tokens.device)} if can_skip else {}
            batch = tokens[chunk, : max(map(len, rows[chunk]))]
            logits = self.network(input_ids=batch, **caching, **skip).logits
            for row, row_places in zip(logits, places[chunk], strict=True):
                yield row[torch.tensor(np.searchsorted(kept, row_places), device=row.device)].cpu()

    @torch.inference_mode()
    def compute_next_logits(self, tokens: list[int], cache: Any) -> Tensor:
        """Return the next token's logits. Any `cache` is first cut to all `tokens` but the last."""
        if cache is not None:
            self.pad_tokens([tokens])  # refuses more tokens than the model takes
            if surplus := cache.get_seq_length() - (len(tokens) - 1):
                cache.crop(-surplus)
            tokens = tokens[-1:]
        return next(self.compute_logits([tokens], [[len(tokens) - 1]], cache))[0]

    @cached_property
    def can_rewind_cache(self) -> bool:
        """Whether a shortened cache gives the logits of a plain pass. A recurrent state cannot."""
        # Without a config, a cache also keeps the tokens that have left a sliding window.
        expected, cache = self.compute_next_logits([1, 2, 5], None), transformers.DynamicCache()
        try:
            next(self.compute_logits([[1, 2, 3, 4]], [[3]], cache))
            logits = self.compute_next_logits([1, 2, 5], cache)
        except Exception:  # each architecture refuses a foreign cache in its own way
            return False
        is_filled = cache.get_seq_length() == 3
        return is_filled and torch.allclose(logits, expected, rtol=1e-4, atol=1e-3)


@dataclass(frozen=True)
class BoundLanguageModel(WithDiagnostics):
    """A language model, set up to write and read the prompts of one cell."""

    model: LanguageModel
    encoder: PromptEncoder

    def write_texts(self, xs: Array, ys: Array) -> list[str]:
        """Return each prompt's text, up to where the last label would stand."""
        encoder, texts = self.encoder, []
        for x, labels in zip(xs, encoder.index_labels(ys), strict=True):
            text, ends = encoder.write_prompt(x, labels)
            texts.append(text[: ends[-1] - len(encoder.words[labels[-1]] + encoder.ending)])
        return texts

    def _follow_labels(
        self, logits: Tensor, query: list[int], cache: Any, begun: Tokens = ()
    ) -> tuple[Array, bool]:
        """Return the mean of the labels that start with `begun`, given the next token's logits.

        Also return whether a likeliest token on the way was no part of a label.
        """
        trie = self.encoder.next_tokens
        means = dict(trie[begun])
        chances = logits[list(means)].double().softmax(0).numpy()
        no_label = int(logits.argmax()) not in means
        for i, token in enumerate(trie[begun]):
            longer = (*begun, token)
            if longer in trie and (self.encoder.reads_file or i == chances.argmax()):
                further = self.model.compute_next_logits([*query, *longer], cache)
                means[token], strayed = self._follow_labels(further, query, cache, longer)
                no_label |= strayed
        return np.asarray(chances @ np.array(list(means.values()))), no_label

    def _predict_batch(self, prompts: Sequence[Tokenised], cache: Any) -> Iterator[Any]:
        """Yield what `_follow_labels` gives for each query. A `cache` is for a single prompt."""
        rows = [prompt.tokens for prompt in prompts]
        places = [[start - 1 for start in prompt.starts] for prompt in prompts]
        by_prompt = self.model.compute_logits(rows, places, cache)
        for prompt, logits in zip(prompts, by_prompt, strict=True):
            # The last query goes first, so that the cache only has to be shortened.
            backwards = [
                self._follow_labels(logits[k], prompt.tokens[: prompt.starts[k]], cache)
                for k in reversed(range(len(logits)))
            ]
            yield from reversed(backwards)

    def answer(self, xs: Array, ys: Array) -> Answers:
        """Return the predictions with two diagnostics.

        `no_number` says that the likeliest token was no label. `clipped` is the share of the labels
        seen that lay beyond the digits' range.
        """
        if self.encoder.cell.id not in self.model.shown:
            self.model.shown.add(self.encoder.cell.id)
            (text,) = self.write_texts(xs[:1, :_LINES_SHOWN], ys[:1, :_LINES_SHOWN])
            log.info("  its first prompt starts:\n%s", textwrap.indent(text, "    "))
        prompts, answers = list(map(self.encoder.tokenise, xs, ys)), []
        if len(self.encoder.next_tokens) == 1:  # the first token settles the label
            answers = list(self._predict_batch(prompts, None))
        else:
            for prompt in prompts:
                cache = transformers.DynamicCache() if self.model.can_rewind_cache else None
                answers += self._predict_batch([prompt], cache)
        predictions, no_label = map(np.array, zip(*answers, strict=True))
        is_clipped = np.abs(ys) > self.encoder.label_reach
        earlier = is_clipped.cumsum(axis=1) - is_clipped
        return {
            PREDICTION: predictions.reshape(ys.shape + predictions.shape[1:]),
            "no_number": no_label.reshape(ys.shape).astype(np.float64),
            "clipped": earlier / np.arange(ys.shape[1]).clip(min=1),
        }

    def predict(self, xs: Array, ys: Array) -> Array:
        return self.answer(xs, ys)[PREDICTION]

    def _record_prompt(self, prompt: Tokenised) -> Activations:
        network, queries = self.model.network, np.array([prompt.starts]) - 1
        tokens = self.model.pad_tokens([prompt.tokens])
        output = network(
            input_ids=tokens, use_cache=False, output_hidden_states=True, output_attentions=True
        )
        base = network.get_decoder()
        if not (norms := [getattr(base, name) for name in _LAST_NORMS if hasattr(base, name)]):
            raise UserError(f"the last norm of {self.model.spec.short_name} is not known")
        places = torch.tensor(queries[0], device=tokens.device)
        *hidden, _ = (states[0, places] for states in output.hidden_states[1:])
        head, means = network.get_output_embeddings(), self.encoder.next_tokens[()]
        logits = [*(head(norms[0](states)) for states in hidden), output.logits[0, places]]
        chances = torch.stack(logits).cpu()[..., list(means)].double().softmax(-1).numpy()
        label_in = np.full(tokens.shape, -1)
        for index, (start, end) in enumerate(zip(prompt.starts, prompt.ends, strict=True)):
            label_in[0, start:end] = index
        attention = stack_layers(output.attentions) if getattr(output, "attentions", None) else None
        states, predictions = stack_layers(output.hidden_states), chances @ [*means.values()]
        return Activations(states, attention, predictions[None], label_in, queries)

    @torch.inference_mode()
    def record_activations(self, xs: Array, ys: Array) -> Activations:
        """Return the activations. Each layer's prediction is from a label's first token alone."""
        prompts = map(self.encoder.tokenise, xs, ys)
        return Activations.concatenate([self._record_prompt(prompt) for prompt in prompts])
