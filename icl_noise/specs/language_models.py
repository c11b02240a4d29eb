"""A pretrained language model, and the way in which prompts are written out for it."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from icl_noise.values import Count, Positive, Value, added_later

CoercedStr = Annotated[str, Field(coerce_numbers_to_str=True)]
Digits = Annotated[Count, Field(le=3)]


class TextFormat(Value):
    """How a prompt is written as text."""

    preamble: CoercedStr
    """The lines before the first demonstration."""
    template: CoercedStr
    """One demonstration. A line break follows it."""
    separator: Annotated[CoercedStr, Field(min_length=1)]
    """The text between the entries of an input."""
    x_digits: Digits
    y_digits: Digits
    span: Positive
    """The digits cover this many standard deviations either side of 0."""
    classes: tuple[CoercedStr, CoercedStr]
    """The texts for the labels -1 and 1."""
    words: Literal["own", "meaningless"] | tuple[CoercedStr, ...] = added_later("own")
    """The words for a text file's classes: their names, letters, or one for each sorted name."""
    chat: bool = added_later(False)
    """Whether each demonstration is a turn of the user and one of the assistant."""

    @field_validator("template")
    @classmethod
    def _check_template(cls, template: str) -> str:
        if re.findall(r"\{[xy]\}", template) != ["{x}", "{y}"]:
            raise ValueError("should hold {x} once, and after it {y} once")
        return template

    @field_validator("classes")
    @classmethod
    def _check_classes(cls, classes: tuple[str, str]) -> tuple[str, str]:
        if classes[0] == classes[1]:
            raise ValueError("should be two different texts")
        return classes


class LanguageModelConfig(TextFormat):
    name: Annotated[CoercedStr, Field(min_length=1)]
    revision: CoercedStr | None


class LanguageModelSpec(TextFormat):
    version: Literal[1, 2] = 1
    """2 if the chat template reads the date or can think. Since 0.3.0 neither has an effect."""
    name: str
    """The name on the hub, or else the last part of the folder's path."""
    revision: str
    """The hub's commit, or a hash of the folder's files."""

    @property
    def short_name(self) -> str:
        return self.name.rsplit("/", 1)[-1]

    @property
    def id(self) -> str:
        return self.id_from("text", self.short_name)


def is_language_model(stored: Mapping[str, Any]) -> bool:
    return "template" in stored
