"""Python's values and objects as the overrides that one would type for them."""

import inspect
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import PydanticSerializationError

from icl_noise.config.overrides import as_typed
from icl_noise.data import Inputs, Noise, Task
from icl_noise.data.curricula import Curriculum
from icl_noise.data.files import save_frame
from icl_noise.errors import UserError
from icl_noise.models import Architecture, Module
from icl_noise.predictors import Baseline, Defence, Sklearn
from icl_noise.predictors.base import WithKs
from icl_noise.values import Component, Value

_KINDS: dict[str, type[Component]] = {
    "task": Task,
    "inputs": Inputs,
    "noise": Noise,
    "curriculum": Curriculum,
    "architecture": Architecture,
    "baseline": Baseline,
    "defence": Defence,
}


def _path_of(kind: Any) -> str:
    """The shortest import path of a class or function, as a config file would have it."""
    parts, name = kind.__module__.split("."), kind.__qualname__
    for module in (".".join(parts[:length]) for length in range(1, len(parts) + 1)):
        if getattr(sys.modules.get(module), name, None) is kind:
            return f"{module}.{name}"
    raise UserError(
        f"{name} cannot be found by its name: define it at the top level of a module, "
        "script or cell, and after defining it again make a new object"
    )


def _is_an_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not inspect.isclass(value)


def _of_an_estimator(estimator: Any) -> dict[str, Any]:
    """With the arguments that differ from their defaults."""
    usual = inspect.signature(type(estimator)).parameters
    arguments = {
        name: _plain(value)
        for name, value in estimator.get_params(deep=False).items()
        if name not in usual or repr(value) != repr(usual[name].default)
    }
    return {"_target_": _path_of(type(estimator)), **arguments}


def _of_a_value(value: Value) -> dict[str, Any]:
    """With every field, also those that an id leaves out."""
    try:
        stored = value.as_json()
    except PydanticSerializationError as error:
        raise UserError(f"{type(value).__name__} has an option that JSON cannot hold") from error
    if isinstance(value, Component) and not value.built_in:
        _path_of(type(value))
    return stored | {
        key: _plain(own) for key, own in value if key not in stored or isinstance(own, Value)
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, pd.DataFrame):
        return save_frame(value)
    if isinstance(value, Value):
        return _of_a_value(value)
    if _is_an_estimator(value):
        return _of_an_estimator(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if inspect.isclass(value):
        raise UserError(f"{value.__name__} is a class; make an object of it: {value.__name__}()")
    raise UserError(f"{value!r} should be a name, a number, a list, or a part such as a noise")


def _wrap_estimator(value: Any) -> Any:
    """Turn an estimator, alone or in a mapping with its name, into `Sklearn`. Leave all else."""
    if _is_an_estimator(value):
        value = {"estimator": value}
    if isinstance(value, Mapping) and _is_an_estimator(value.get("estimator")):
        return Sklearn(**_plain(value))
    return value


def _part(group: str, value: Any) -> Any:
    """A name, a mapping, or an object of this group's class."""
    if group == "baseline":
        value = _wrap_estimator(value)
    if group == "architecture" and inspect.isclass(value) and hasattr(value, "forward"):
        return Module(module=_path_of(value))
    if not (isinstance(value, str | Mapping | _KINDS[group]) or inspect.isclass(value)):
        raise UserError(f"should be a name or an object of {_KINDS[group].__name__}, not {value!r}")
    return value


def _baselines(value: Any) -> list[Any]:
    """An object goes under its name, as in a file, and under a number too if that is taken."""
    parts = [_part("baseline", v) for v in (value if isinstance(value, list | tuple) else [value])]
    chosen, names = [], [part for part in parts if isinstance(part, str)]
    for part in parts:
        content = _plain(part)
        if isinstance(part, WithKs) and part.ks is None:
            content["ks"] = "${eval.ks}"
        if isinstance(part, Baseline):
            key = re.sub(r"\W", "_", part.name, flags=re.ASCII)
            content = {f"{key}_{names.count(key) + 1}" if key in names else key: content}
            names.append(key)
        chosen.append(content)
    return chosen


def _typed(key: str, value: Any) -> str:
    try:
        if (group := key.lstrip("+").removeprefix("test_")) == "baseline":
            return as_typed(_baselines(value))
        if group == "model":
            value = _wrap_estimator(value)
        if isinstance(value, Defence) and value.ks is None:
            return as_typed(_plain(value) | {"ks": "${eval.ks}"})
        return as_typed(_plain(_part(group, value) if group in _KINDS else value))
    except UserError as error:
        raise UserError(f"{key}: {error}") from None


def overrides_of(settings: Mapping[str, Any], sweep: Mapping[str, Iterable[Any]]) -> list[str]:
    for name, given in {"settings": settings, "sweep": sweep}.items():
        if not (isinstance(given, Mapping) and all(isinstance(key, str) for key in given)):
            raise UserError(f"{name} should be a dictionary by config key, such as 'task.dim'")
    words = [f"{key}={_typed(key, value)}" for key, value in settings.items()]
    for key, values in sweep.items():
        if key in settings:
            raise UserError(f"{key}: is both in the settings and in the sweep")
        is_one_value = isinstance(values, str | Mapping | Value | pd.DataFrame)
        is_listed = isinstance(values, Iterable) and not is_one_value
        if not (is_listed and (typed := [_typed(key, value) for value in values])):
            raise UserError(f"sweep[{key!r}] should be a list of one or more values")
        words.append(f"{key}={','.join(typed)}")
    return words
