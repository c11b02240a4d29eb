"""Finding built-in components by name, for options that take one."""

import inspect
from collections.abc import Iterator
from typing import Any

from icl_noise.values import Component


def _list_subclasses(base: type[Component]) -> Iterator[type[Component]]:
    for kind in base.__subclasses__():
        yield from (kind, *_list_subclasses(kind))


def resolve_component(value: Any, base: type[Component]) -> Any:
    """Turn a name into a mapping with that class's `_target_`. Return anything else as it is."""
    if not isinstance(value, str):
        return value
    paths = {
        kind.name: kind.import_path()
        for kind in _list_subclasses(base)
        if kind.__module__.startswith("icl_noise.") and not inspect.isabstract(kind)
    }
    if value not in paths:
        allowed = ", ".join(sorted(paths))
        raise ValueError(f"{value} should be one of {allowed}, or a mapping with a _target_")
    return {"_target_": paths[value]}


def format_component(component: Component) -> str:
    """Format a component as its name and each option that is not the default."""
    options = component.options().items()
    return component.name + "".join(f"({key}={value})" for key, value in options if key != "dim")
