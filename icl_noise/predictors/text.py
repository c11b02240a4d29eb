"""Writing prompts as text, and finding each label among the text's tokens."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise, takewhile
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_noise.data import Text
from icl_noise.data.streams import Array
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


def _render_chat(tokenizer: Any, turns: list[dict[str, str]], thinking: bool = False) -> str:
    """Apply the chat template, with the same text on every day. A last question opens an answer."""
    budget = {} if thinking else {"thinking_budget": 0}
    text: str = tokenizer.apply_chat_template(
        turns,
        chat_template=_FIXED_CLOCK + tokenizer.get_chat_template(),
        tokenize=False,
        add_generation_prompt=turns[-1]["role"] == "user",
        enable_thinking=thinking,
        thinking=thinking,
        **budget,
    )
    return text


def _find_thinking_switch(tokenizer: Any, question: dict[str, str], before_answer: str) -> str:
    """Return what a template adds to an open answer to switch thinking off, if anything.

    Qwen3's adds an empty thought, but leaves it out of the earlier answers, which all labels are.
    """
    off = _render_chat(tokenizer, [question])
    on = _render_chat(tokenizer, [question], thinking=True)
    return off.removeprefix(before_answer) if off != on and off.startswith(before_answer) else ""


def _quantise_values(values: Array, digits: int, reach: float) -> NDArray[np.int64]:
    """Quantise from -reach to reach in `10^digits` steps. Values beyond get the nearest level."""
    count = 10**digits
    return np.asarray(np.floor((values / reach + 1) * count / 2).clip(0, count - 1), dtype=np.int64)


class Tokenised(NamedTuple):
    tokens: list[int]
    """The prompt, up to where its last label would stand."""
    starts: list[int]
    """The first token of each label. No token before it depends on that label."""
    ends: list[int]


@dataclass(frozen=True)
class PromptEncoder:
    """Writes and tokenises a cell's prompts of numbers, with each number as a few digits.

    The digits cover the size of the inputs and of the clean labels.
    """

    format: TextFormat
    tokenizer: Any
    cell: EvalSpec
    reads_file: ClassVar[bool] = False
    """Whether the prompts are a text file's rows, whose labels are the numbers of classes."""

    @cached_property
    def label_reach(self) -> float:
        """The size beyond which a label is clipped."""
        return np.inf if self.cell.task.classifies else self.format.span * self.cell.label_std

    @cached_property
    def words(self) -> list[str]:
        """Every label that can be written."""
        digits = self.format.y_digits
        numbers = [str(level).zfill(digits) for level in range(10**digits)]
        return list(self.format.classes) if self.cell.task.classifies else numbers

    @cached_property
    def ending(self) -> str:
        """The text that closes each label. It is needed only if one label starts with another."""
        nested = any(later.startswith(word) for word, later in pairwise(sorted(self.words)))
        return self.format.template.split("{y}")[1] + "\n" if nested else ""

    @cached_property
    def values(self) -> Array:
        """What each of `words` stands for: a class, its one-hot row, or the middle of a step."""
        task, count = self.cell.task, len(self.words)
        if task.classifies:
            return np.eye(count) if self.reads_file else np.array([-1.0, 1.0])
        return ((2 * np.arange(count) + 1) / count - 1) * self.format.span * self.cell.label_std

    def index_labels(self, ys: Array) -> NDArray[np.int64]:
        """Return each label's index into `words`."""
        if self.cell.task.classifies:
            return (ys if self.reads_file else ys > 0).astype(np.int64)
        return _quantise_values(ys, self.format.y_digits, self.label_reach)

    def format_inputs(self, xs: Array) -> list[str]:
        """Return the text of each input of one prompt."""
        form, input_std = self.format, (self.cell.inputs.variance or 1.0) ** 0.5
        levels = _quantise_values(xs, form.x_digits, form.span * input_std)
        return [form.separator.join(str(level).zfill(form.x_digits) for level in x) for x in levels]

    def _build_frame(self, points: int) -> list[str]:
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
        marker = _find_thinking_switch(self.tokenizer, turns[0], _GAP.join(frame[:2]))
        frame[1::2] = [part if part.endswith(marker) else part + marker for part in frame[1::2]]
        return frame

    def write_prompt(self, xs: Array, labels: NDArray[np.int64]) -> tuple[str, list[int]]:
        """Return one prompt's text, and where each label ends in it.

        The text ends in a dummy demonstration, since a tokenizer or a chat template may treat the
        end of a text differently from its middle.
        """
        entries = self.format_inputs(np.pad(xs, ((0, 1), (0, 0))))
        (text, *frame), ends = self._build_frame(len(entries)), []
        for i, (entry, label) in enumerate(zip(entries, [*labels, 0], strict=True)):
            text += entry + frame[2 * i] + self.words[label]
            ends.append(len(text) + len(self.ending))
            text += frame[2 * i + 1]
        return text, ends[:-1]

    def _tokenise_text(self, xs: Array, labels: NDArray[np.int64]) -> tuple[list[int], list[int]]:
        text, ends = self.write_prompt(xs, labels)
        encoded = self.tokenizer(
            text,
            verbose=False,
            return_offsets_mapping=True,
            add_special_tokens=not self.format.chat,
        )
        # One character may be several tokens, and an added token has the offset 0.
        starts = np.maximum.accumulate([start for start, _ in encoded["offset_mapping"]])
        return encoded["input_ids"], np.searchsorted(starts, ends).tolist()

    @cached_property
    def answers(self) -> list[Tokens]:
        """The tokens of each label, from the first in which any two labels differ."""
        spelt, xs = [], np.zeros((2, self.cell.task.dim))
        for label in range(len(self.words)):
            tokens, ends = self._tokenise_text(xs, np.array([0, label]))
            spelt.append(tokens[: ends[-1]])
        shared = len(list(takewhile(lambda alike: len(set(alike)) == 1, zip(*spelt, strict=False))))
        answers = [tuple(tokens[shared:]) for tokens in spelt]
        key = "model.classes" if self.cell.task.classifies else "model.name"
        key = "model.words" if self.reads_file else key
        for word, answer in zip(self.words, answers, strict=True):
            if self.tokenizer.unk_token_id in answer and self.tokenizer.unk_token not in word:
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
        for tokens, value in zip(self.answers, self.values, strict=True):
            for i, token in enumerate(tokens):
                trie[tokens[:i]][token].append(value)
        return {
            start: {token: np.mean(values, axis=0) for token, values in branches.items()}
            for start, branches in trie.items()
            if sum(map(len, branches.values())) > 1 or not self.reads_file
        }

    def tokenise(self, xs: Array, ys: Array) -> Tokenised:
        labels = self.index_labels(ys)
        tokens, ends = self._tokenise_text(xs, labels)
        starts = [end - len(self.answers[label]) for end, label in zip(ends, labels, strict=True)]
        for start, end, label in zip(starts, ends, labels, strict=True):
            if start < 1 or tuple(tokens[start:end]) != self.answers[label]:
                raise UserError(
                    "model.template: the tokenizer joins a label with what is beside it; "
                    "set {y} apart, as in '{x} -> {y}'"
                )
        return Tokenised(tokens[: starts[-1]], starts, ends)


class TextEncoder(PromptEncoder):
    """Writes and tokenises the rows of a text file."""

    reads_file = True

    @cached_property
    def words(self) -> list[str]:
        assert isinstance(self.cell.task, Text)
        classes, chosen = self.cell.task.data.classes, self.format.words
        if chosen == "own":
            return list(map(self._escape_markers, classes))
        words = list(_MEANINGLESS[: len(classes)] if chosen == "meaningless" else chosen)
        if len(words) != len(classes) or len(set(words)) < len(classes):
            raise UserError(f"model.words: should be a different word for each of {list(classes)}")
        return words

    @cached_property
    def _markers(self) -> re.Pattern[str]:
        added = (*self.tokenizer.all_special_tokens, *self.tokenizer.get_added_vocab())
        marks = [
            f"{re.escape(t[0])}(?={re.escape(t[1:])})" for t in added if re.match(r"[<\[].", t)
        ]
        return re.compile("|".join(marks) or "(?!)")

    def _escape_markers(self, text: str) -> str:
        """Put a space into markers such as <|im_end|>, so they are not read as special tokens."""
        return self._markers.sub(r"\g<0> ", text)

    def format_inputs(self, xs: Array) -> list[str]:
        return [self._escape_markers(text) for (text,) in self.cell.task.features(xs)]


def build_encoder(form: TextFormat, tokenizer: Any, cell: EvalSpec) -> PromptEncoder:
    kind = TextEncoder if isinstance(cell.task, Text) else PromptEncoder
    return kind(form, tokenizer, cell)
