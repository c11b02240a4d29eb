"""Fingerprints of the source of users' classes. An id hashes a class's options, not its code."""

import ast
import inspect
import textwrap
from contextlib import suppress
from functools import cache

from icl_noise.models import Module
from icl_noise.values import Component, Value, digest


@cache
def _of_class(kind: type) -> str | None:
    """Of the class and its bases from outside the package. Comments and layout do not count."""
    own = (
        base
        for base in kind.__mro__
        if issubclass(base, Component) or not issubclass(kind, Component)
        if not base.__module__.startswith(("icl_noise.", "torch.", "builtins"))
    )
    with suppress(OSError, TypeError):  # typed at a prompt, a class has no source to read
        return digest([ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(c)))) for c in own])
    return None


def fingerprints(*values: object) -> dict[str, str]:
    """By import path, for each user's class among `values` or inside them."""
    found: dict[str, str] = {}
    for value in values:
        if isinstance(value, tuple):
            found |= fingerprints(*value)
        elif isinstance(value, Value):
            found |= fingerprints(*(field for _, field in value))
        if isinstance(value, Component) and not value.built_in and (own := _of_class(type(value))):
            found[value.import_path()] = own
        if isinstance(value, Module) and (own := _of_class(value.users_class)):
            found[value.module] = own
    return found


def changed_code(stored: dict[str, str], now: dict[str, str]) -> list[str]:
    """A warning for each class whose source is not the one that made a stored result."""
    return [
        f"stored results came from other source code of {path}. If the class now computes "
        "something else, add or raise a field such as `version: int = 2` to get new results"
        for path in stored
        if now.get(path, stored[path]) != stored[path]
    ]
