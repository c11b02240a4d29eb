"""Prompts as text, and where a tokenizer puts each label."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_noise.data.streams import Array, Mask
from icl_noise.errors import UserError
from icl_noise.specs.language_models import TextFormat

Tokens = tuple[int, ...]


def _levels(values: Array, digits: int, reach: float) -> NDArray[np.int64]:
    """From -reach to reach in `10^digits` equal steps. Values beyond get the nearest level."""
    count = 10**digits
    return np.asarray(np.floor((values / reach + 1) * count / 2).clip(0, count - 1), dtype=np.int64)


@dataclass(frozen=True)
class Writer:
    format: TextFormat
    input_std: float
    label_std: float
    classifies: bool

    @cached_property
    def words(self) -> list[str]:
        """Every label that can be written."""
        digits = self.format.y_digits
        numbers = [str(level).zfill(digits) for level in range(10**digits)]
        return list(self.format.classes) if self.classifies else numbers

    @cached_property
    def ending(self) -> str:
        """What counts as part of each label. If one starts another, only its end tells which."""
        nested = any(later.startswith(one) for one, later in pairwise(sorted(self.words)))
        return self.format.template.split("{y}")[1] + "\n" if nested else ""

    @cached_property
    def values(self) -> Array:
        """What each of `words` stands for: the middle of its step."""
        if self.classifies:
            return np.array([-1.0, 1.0])
        middles = (2 * np.arange(len(self.words)) + 1) / len(self.words) - 1
        return middles * self.format.span * self.label_std

    def labels(self, ys: Array) -> NDArray[np.int64]:
        """Indices into `words`."""
        if self.classifies:
            return (ys > 0).astype(np.int64)
        return _levels(ys, self.format.y_digits, self.format.span * self.label_std)

    def clipped(self, ys: Array) -> Mask:
        return (np.abs(ys) > self.format.span * self.label_std) & (not self.classifies)

    def write(self, xs: Array, labels: NDArray[np.int64]) -> tuple[str, list[int]]:
        """One prompt's text, and where each label ends in it."""
        form, ends = self.format, []
        before, after = form.template.split("{y}")
        text = f"{form.preamble}\n" if form.preamble else ""
        inputs = _levels(xs, form.x_digits, form.span * self.input_std)
        for x, label in zip(inputs, labels, strict=True):
            entries = form.separator.join(str(level).zfill(form.x_digits) for level in x)
            text += before.replace("{x}", entries) + self.words[label]
            ends.append(len(text) + len(self.ending))
            text += f"{after}\n"
        return text, ends


class Tokenised(NamedTuple):
    tokens: list[int]
    starts: list[int]
    """The first token of each label. No token before it depends on that label."""
    ends: list[int]


@dataclass(frozen=True)
class Spelling:
    """A writer's text in one tokenizer's tokens."""

    writer: Writer
    tokenizer: Any
    dim: int

    def _tokens_and_ends(self, xs: Array, labels: NDArray[np.int64]) -> tuple[list[int], list[int]]:
        # With one more line, since the end of a text may be cut into other tokens than its middle.
        text, ends = self.writer.write(np.pad(xs, ((0, 1), (0, 0))), np.pad(labels, (0, 1)))
        encoded = self.tokenizer(text, verbose=False, return_offsets_mapping=True)
        # One character may be several tokens, and an added token has the offset 0.
        starts = np.maximum.accumulate([start for start, _ in encoded["offset_mapping"]])
        return encoded["input_ids"], np.searchsorted(starts, ends[:-1]).tolist()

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
        for word, answer in zip(self.writer.words, answers, strict=True):
            if self.tokenizer.unk_token_id in answer and self.tokenizer.unk_token not in word:
                raise UserError(f"{key}: the tokenizer has no tokens for {word!r}")
        if any(later[: len(one)] == one for one, later in pairwise(sorted(answers))):
            raise UserError(f"{key}: the tokenizer cannot tell all the labels apart")
        return answers

    def tokenise(self, xs: Array, ys: Array) -> Tokenised:
        labels = self.writer.labels(ys)
        tokens, ends = self._tokens_and_ends(xs, labels)
        starts = [end - len(self.answers[label]) for end, label in zip(ends, labels, strict=True)]
        for start, end, label in zip(starts, ends, labels, strict=True):
            if start < 1 or tuple(tokens[start:end]) != self.answers[label]:
                raise UserError(
                    "model.template: the tokenizer joins a label with the numbers beside it; "
                    "set {y} apart, as in '{x} -> {y}'"
                )
        return Tokenised(tokens[: ends[-1]], starts, ends)
