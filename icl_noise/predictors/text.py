"""Writing prompts as text, and finding each label among the text's tokens."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_noise.data import Text
from icl_noise.data.streams import Array, Mask
from icl_noise.errors import UserError
from icl_noise.specs import EvalSpec
from icl_noise.specs.language_models import TextFormat

Tokens = tuple[int, ...]
_MEANINGLESS = "JKQVWZXYGHMRTUBLSCDE"
_GAP = "\ue000"
_CHAT_DATE = datetime(2024, 7, 26)
"""What a chat template gets for today. Llama 3's templates fall back on this date."""
_DATE_CODES = {
    f"%{flag}{code}": _CHAT_DATE.strftime(f"%{code}")
    for code in "aAbBdeFHIjmMpSyY"
    for flag in ("", "-")
}
# A template takes no Python function, so this macro hides transformers' clock from it.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f" | replace('{code}', '{text}')" for code, text in _DATE_CODES.items())
    + " }}{% endmacro %}\n"
)


def _render_chat(
    tokenizer: Any, turns: list[dict[str, str]], thinking: bool = False, ask: bool = False
) -> str:
    """Apply the chat template, with the same text on every day. `ask` opens the next answer."""
    switches: dict[str, Any] = {"enable_thinking": thinking, "thinking": thinking}
    if not thinking:
        switches["thinking_budget"] = 0
    text: str = tokenizer.apply_chat_template(
        turns,
        chat_template=_FIXED_CLOCK + tokenizer.get_chat_template(),
        tokenize=False,
        add_generation_prompt=ask,
        **switches,
    )
    return text


def _no_thinking_marker(tokenizer: Any, question: dict[str, str], before_answer: str) -> str:
    """Return what a template adds to an open answer to switch thinking off, if anything.

    Qwen3's adds an empty thought, but leaves it out of the earlier answers, which all labels are.
    """
    off, on = (
        _render_chat(tokenizer, [question], thinking, ask=True) for thinking in (False, True)
    )
    return off.removeprefix(before_answer) if off != on and off.startswith(before_answer) else ""


def _quantise(values: Array, digits: int, reach: float) -> NDArray[np.int64]:
    """Quantise from -reach to reach in `10^digits` steps. Values beyond get the nearest level."""
    count = 10**digits
    return np.asarray(np.floor((values / reach + 1) * count / 2).clip(0, count - 1), dtype=np.int64)


@dataclass(frozen=True)
class PromptWriter:
    """Writes a prompt of numbers as text, with each number as a few digits."""

    format: TextFormat
    input_std: float
    label_std: float
    classifies: bool
    tokenizer: Any = None

    @cached_property
    def words(self) -> list[str]:
        """Every label that can be written."""
        digits = self.format.y_digits
        numbers = [str(level).zfill(digits) for level in range(10**digits)]
        return list(self.format.classes) if self.classifies else numbers

    @cached_property
    def ending(self) -> str:
        """The text that closes each label. It is needed only if one label starts with another."""
        nested = any(later.startswith(word) for word, later in pairwise(sorted(self.words)))
        return self.format.template.split("{y}")[1] + "\n" if nested else ""

    @cached_property
    def values(self) -> Array:
        """What each of `words` stands for: the middle of its step."""
        if self.classifies:
            return np.array([-1.0, 1.0])
        middles = (2 * np.arange(len(self.words)) + 1) / len(self.words) - 1
        return middles * self.format.span * self.label_std

    def labels(self, ys: Array) -> NDArray[np.int64]:
        """Return each label's index into `words`."""
        if self.classifies:
            return (ys > 0).astype(np.int64)
        return _quantise(ys, self.format.y_digits, self.format.span * self.label_std)

    def clipped(self, ys: Array) -> Mask:
        return (np.abs(ys) > self.format.span * self.label_std) & (not self.classifies)

    def entries(self, xs: Array) -> list[str]:
        """Return the text of each input of one prompt."""
        form = self.format
        levels = _quantise(xs, form.x_digits, form.span * self.input_std)
        return [form.separator.join(str(level).zfill(form.x_digits) for level in x) for x in levels]

    def _frame(self, points: int) -> list[str]:
        """Return the text before, between and after a prompt's inputs and labels."""
        form = self.format
        asked, after = form.template.replace("{x}", _GAP).split("{y}")
        preamble = f"{form.preamble}\n" if form.preamble else ""
        if not form.chat:
            return (preamble + f"{asked}{_GAP}{after}\n" * points).split(_GAP)
        if not self.tokenizer.chat_template:
            raise UserError("model.chat=true: this model has no chat template")
        turns = [
            {"role": role, "content": content}
            for start in [preamble, *[""] * (points - 1)]
            for role, content in (("user", start + asked.rstrip()), ("assistant", _GAP + after))
        ]
        frame = _render_chat(self.tokenizer, turns).split(_GAP)
        if len(frame) != 2 * points + 1:
            raise UserError("model.chat=true: this model's chat template does not keep every turn")
        marker = _no_thinking_marker(self.tokenizer, turns[0], _GAP.join(frame[:2]))
        frame[1::2] = [part if part.endswith(marker) else part + marker for part in frame[1::2]]
        return frame

    def write(self, xs: Array, labels: NDArray[np.int64]) -> tuple[str, list[int]]:
        """Return one prompt's text, and where each label ends in it."""
        (text, *frame), ends = self._frame(len(xs)), []
        for i, (entry, label) in enumerate(zip(self.entries(xs), labels, strict=True)):
            text += entry + frame[2 * i] + self.words[label]
            ends.append(len(text) + len(self.ending))
            text += frame[2 * i + 1]
        return text, ends

    def write_open_ended(self, xs: Array, labels: NDArray[np.int64]) -> tuple[str, list[int]]:
        """Call `write` with a dummy demonstration at the end, and leave that out of the ends.

        A tokenizer or a chat template may treat the end of a text differently from its middle.
        """
        text, ends = self.write(np.pad(xs, ((0, 1), (0, 0))), np.pad(labels, (0, 1)))
        return text, ends[:-1]


@dataclass(frozen=True, kw_only=True)
class TextWriter(PromptWriter):
    """Writes the rows of a text file."""

    task: Text

    @cached_property
    def words(self) -> list[str]:
        classes, chosen = self.task.data.classes, self.format.words
        if chosen == "own":
            return list(map(self._escape, classes))
        words = list(_MEANINGLESS[: len(classes)] if chosen == "meaningless" else chosen)
        if len(words) != len(classes) or len(set(words)) < len(classes):
            raise UserError(f"model.words: should be a different word for each of {list(classes)}")
        return words

    @cached_property
    def values(self) -> Array:
        """What each word stands for: a probability of 1 for its class."""
        return np.eye(self.task.classes)

    @cached_property
    def _markers(self) -> re.Pattern[str]:
        added = (*self.tokenizer.all_special_tokens, *self.tokenizer.get_added_vocab())
        marks = [
            f"{re.escape(t[0])}(?={re.escape(t[1:])})" for t in added if re.match(r"[<\[].", t)
        ]
        return re.compile("|".join(marks) or "(?!)")

    def _escape(self, cell: str) -> str:
        """Put a space into markers such as <|im_end|>, so they are not read as special tokens."""
        return self._markers.sub(r"\g<0> ", cell)

    def labels(self, ys: Array) -> NDArray[np.int64]:
        return ys.astype(np.int64)

    def entries(self, xs: Array) -> list[str]:
        return [self._escape(text) for (text,) in self.task.features(xs)]


class Tokenised(NamedTuple):
    tokens: list[int]
    starts: list[int]
    """The first token of each label. No token before it depends on that label."""
    ends: list[int]


@dataclass(frozen=True)
class PromptEncoder:
    """Tokenises a writer's prompts, and knows the tokens of each label."""

    writer: PromptWriter
    dim: int

    def _tokens_and_ends(self, xs: Array, labels: NDArray[np.int64]) -> tuple[list[int], list[int]]:
        text, ends = self.writer.write_open_ended(xs, labels)
        encoded = self.writer.tokenizer(
            text,
            verbose=False,
            return_offsets_mapping=True,
            add_special_tokens=not self.writer.format.chat,
        )
        # One character may be several tokens, and an added token has the offset 0.
        starts = np.maximum.accumulate([start for start, _ in encoded["offset_mapping"]])
        return encoded["input_ids"], np.searchsorted(starts, ends).tolist()

    @cached_property
    def answers(self) -> list[Tokens]:
        """The tokens of each label, from the first in which any two labels differ."""
        spelt = []
        for label in range(len(self.writer.words)):
            tokens, ends = self._tokens_and_ends(np.zeros((2, self.dim)), np.array([0, label]))
            spelt.append(tokens[: ends[-1]])
        shared = len(list(takewhile(lambda alike: len(set(alike)) == 1, zip(*spelt, strict=False))))
        answers = [tuple(tokens[shared:]) for tokens in spelt]
        key = "model.classes" if self.writer.classifies else "model.name"
        key = "model.words" if isinstance(self.writer, TextWriter) else key
        tokenizer = self.writer.tokenizer
        for word, answer in zip(self.writer.words, answers, strict=True):
            if tokenizer.unk_token_id in answer and tokenizer.unk_token not in word:
                raise UserError(f"{key}: the tokenizer has no tokens for {word!r}")
        if any(later[: len(first)] == first for first, later in pairwise(sorted(answers))):
            raise UserError(f"{key}: the tokenizer cannot tell all the labels apart")
        return answers

    @cached_property
    def next_tokens(self) -> dict[Tokens, dict[int, Array]]:
        """For each start of a label: each token that may follow, and the mean label it leads to.

        A file's class is left out from where no other begins alike, so it costs no further pass.
        """
        trie: dict[Tokens, dict[int, list[Array]]] = defaultdict(lambda: defaultdict(list))
        for tokens, value in zip(self.answers, self.writer.values, strict=True):
            for i, token in enumerate(tokens):
                trie[tokens[:i]][token].append(value)
        return {
            start: {token: np.mean(values, axis=0) for token, values in branches.items()}
            for start, branches in trie.items()
            if sum(map(len, branches.values())) > isinstance(self.writer, TextWriter)
        }

    def tokenise(self, xs: Array, ys: Array) -> Tokenised:
        labels = self.writer.labels(ys)
        tokens, ends = self._tokens_and_ends(xs, labels)
        starts = [end - len(self.answers[label]) for end, label in zip(ends, labels, strict=True)]
        for start, end, label in zip(starts, ends, labels, strict=True):
            if start < 1 or tuple(tokens[start:end]) != self.answers[label]:
                raise UserError(
                    "model.template: the tokenizer joins a label with what is beside it; "
                    "set {y} apart, as in '{x} -> {y}'"
                )
        return Tokenised(tokens[: ends[-1]], starts, ends)


def build_encoder(form: TextFormat, tokenizer: Any, cell: EvalSpec) -> PromptEncoder:
    """Build a cell's encoder. Its digits cover the size of the inputs and the clean labels."""
    task, input_std = cell.task, (cell.inputs.variance or 1.0) ** 0.5
    arguments = form, input_std, cell.label_std, task.classifies, tokenizer
    return PromptEncoder(
        TextWriter(*arguments, task=task) if isinstance(task, Text) else PromptWriter(*arguments),
        task.dim,
    )
