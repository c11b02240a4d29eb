"""Convert Python's values and objects to the overrides that one would type for them."""

import inspect
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import PydanticSerializationError

from icl_noise.config.overrides import format_value
from icl_noise.data.files import save_frame
from icl_noise.errors import UserError
from icl_noise.models import Module
from icl_noise.predictors import Sklearn
from icl_noise.predictors.base import ChoosesKs
from icl_noise.values import Component, Value


def _find_import_path(kind: Any) -> str:
    """Return the shortest import path of a class or function, as a config file would have it."""
    parts, name = kind.__module__.split("."), kind.__qualname__
    for module in (".".join(parts[:length]) for length in range(1, len(parts) + 1)):
        if getattr(sys.modules.get(module), name, None) is kind:
            return f"{module}.{name}"
    raise UserError(
        f"{name} cannot be found by its name: define it at the top level of a module, "
        "script or cell, and after defining it again make a new object"
    )


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not inspect.isclass(value)


def _dump_estimator(estimator: Any) -> dict[str, Any]:
    """Return an estimator's `_target_`, and the arguments that differ from their defaults."""
    parameters = inspect.signature(type(estimator)).parameters
    arguments = {
        name: _dump_object(value)
        for name, value in estimator.get_params(deep=False).items()
        if name not in parameters or repr(value) != repr(parameters[name].default)
    }
    return {"_target_": _find_import_path(type(estimator)), **arguments}


def _dump_value(value: Value) -> dict[str, Any]:
    """Return every field of a value, also those that an id leaves out."""
    try:
        stored = value.as_json()
    except PydanticSerializationError as error:
        raise UserError(f"{type(value).__name__} has an option that JSON cannot hold") from error
    if isinstance(value, Component) and not value.built_in:
        _find_import_path(type(value))
    for key, field in value:
        if key not in stored or isinstance(field, Value):
            stored[key] = _dump_object(field)
    return stored


def _dump_object(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, pd.DataFrame):
        return save_frame(value)
    if isinstance(value, Value):
        return _dump_value(value)
    if _is_estimator(value):
        return _dump_estimator(value)
    if isinstance(value, Mapping):
        return {key: _dump_object(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_dump_object, value))
    if inspect.isclass(value):
        raise UserError(f"{value.__name__} is a class; make an object of it: {value.__name__}()")
    raise UserError(f"{value!r} should be a name, a number, a list, or a part such as a noise")


def _wrap_estimator(value: Any) -> Any:
    """Turn an estimator, alone or in a mapping with its name, into `Sklearn`. Leave all else."""
    if _is_estimator(value):
        value = {"estimator": value}
    if isinstance(value, Mapping) and _is_estimator(value.get("estimator")):
        return Sklearn(**_dump_object(value))
    return value


def _dump_with_ks(part: Any) -> Any:
    """Let a baseline or a defence that has no ks of its own follow `eval.ks`, as its file does."""
    follows = isinstance(part, ChoosesKs) and part.ks is None
    return _dump_object(part) | {"ks": "${eval.ks}"} if follows else _dump_object(part)


def _dump_baselines(parts: Any) -> list[Any]:
    """Put each object under its name, as a file does, with a number if the name is taken."""
    parts = list(map(_wrap_estimator, parts if isinstance(parts, list | tuple) else [parts]))
    chosen, names = [], [part for part in parts if isinstance(part, str)]
    for part in parts:
        content = _dump_with_ks(part)
        if isinstance(part, Component):
            key = re.sub(r"\W", "_", part.name, flags=re.ASCII)
            content = {f"{key}_{names.count(key) + 1}" if key in names else key: content}
            names.append(key)
        chosen.append(content)
    return chosen


def _format_setting(key: str, value: Any) -> str:
    group = key.lstrip("+")
    try:
        if group == "baseline":
            return format_value(_dump_baselines(value))
        if group == "model":
            return format_value(_dump_object(_wrap_estimator(value)))
        if group == "architecture" and inspect.isclass(value) and hasattr(value, "forward"):
            value = Module(module=_find_import_path(value))
        return format_value(_dump_with_ks(value))
    except UserError as error:
        raise UserError(f"{key}: {error}") from None


def convert_to_overrides(
    settings: Mapping[str, Any], sweep: Mapping[str, Iterable[Any]]
) -> list[str]:
    for name, given in {"settings": settings, "sweep": sweep}.items():
        if not (isinstance(given, Mapping) and all(isinstance(key, str) for key in given)):
            raise UserError(f"{name} should be a dictionary by config key, such as 'task.dim'")
    overrides = [f"{key}={_format_setting(key, value)}" for key, value in settings.items()]
    for key, values in sweep.items():
        if key in settings:
            raise UserError(f"{key}: is both in the settings and in the sweep")
        is_one_value = isinstance(values, str | Mapping | Value | pd.DataFrame)
        is_listed = isinstance(values, Iterable) and not is_one_value
        if not (is_listed and (typed := [_format_setting(key, value) for value in values])):
            raise UserError(f"sweep[{key!r}] should be a list of one or more values")
        overrides.append(f"{key}={','.join(typed)}")
    return overrides
