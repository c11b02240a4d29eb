"""Built-in components by their names, for options that take one."""

import inspect
from collections.abc import Iterator
from typing import Any

from icl_noise.values import Component


def _descendants(base: type[Component]) -> Iterator[type[Component]]:
    for kind in base.__subclasses__():
        yield from (kind, *_descendants(kind))


def by_name(value: Any, base: type[Component]) -> Any:
    """A name becomes a mapping with that class's `_target_`. Anything else is left as it is."""
    if not isinstance(value, str):
        return value
    paths = {
        kind.name: kind.import_path()
        for kind in _descendants(base)
        if kind.__module__.startswith("icl_noise.") and not inspect.isabstract(kind)
    }
    if value not in paths:
        allowed = ", ".join(sorted(paths))
        raise ValueError(f"{value} should be one of {allowed}, or a mapping with a _target_")
    return {"_target_": paths[value]}


def spelt(component: Component) -> str:
    """Its name, and each option that is not the default."""
    options = component.options().items()
    return component.name + "".join(f"({key}={value})" for key, value in options if key != "dim")
