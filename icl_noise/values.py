"""Frozen, validated, hashable values: what specs and pluggable components are made of."""

import hashlib
import inspect
import json
import re
from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    SerializerFunctionWrapHandler,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic.functional_validators import BeforeValidator

from icl_noise.errors import UserError


@cache
def _import_built_in(path: str) -> Any:
    """Import a built-in class. Wrapping `resolve_name` lets a script's subclass be pickled."""
    return resolve_name(path)


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Real = Annotated[float, BeforeValidator(_refuse_bool)]
Whole = Annotated[int, BeforeValidator(_refuse_bool)]
Count = Annotated[Whole, Field(ge=1)]
Positive = Annotated[Real, Field(gt=0)]
Share = Annotated[Real, Field(ge=0, le=1)]
Sigma = Annotated[Real, Field(ge=0, le=10_000)]
# Torch's CPU generator keeps 32 bits of its seed, so larger seeds would collide.
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]


class Value(BaseModel):
    """An immutable record whose fields are coerced by type, so `0`, `0.0` and `-0.0` are equal."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )

    @field_validator("*")
    @classmethod
    def _drop_sign_of_zero(cls, value: Any) -> Any:
        return value + 0.0 if isinstance(value, float) else value

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def id_from(self, *words: str) -> str:
        """Join readable words and this value's hash. The words must follow from hashed fields."""
        safe = (re.sub(r"[^A-Za-z0-9_.]", "_", word) for word in words)
        return "-".join([*safe, digest(self.as_json())])


def added_later(default: Any) -> Any:
    """Declare a field that is neither stored nor hashed at `default`, so that old ids stay."""
    return Field(default=default, exclude_if=lambda value: value == default)


class BadOption(UserError, ValueError):
    """Also a `ValueError`, so that pydantic names the key if a validator raises it."""


def explain_errors(error: ValidationError, *owner: str) -> str:
    """Format a validation error as one line for each bad argument, named after any `owner`."""
    lines = []
    for problem in error.errors():
        key = ".".join(map(str, (*owner, *problem["loc"])))
        lines.append(f"{key}: {problem['msg']}" if key else problem["msg"])
    return "\n".join(lines).replace("Value error, ", "").replace("Field required", "needs a value")


if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass as _ComponentType
else:

    class _ComponentType(type(BaseModel)):
        # Not `__init__`, which pydantic would also call for a config, and lose the bad value's key.
        def __call__(cls, *unnamed: Any, **options: Any) -> Any:
            if unnamed:
                raise BadOption(
                    f"{cls.__name__} takes named options: {', '.join(cls.model_fields)}"
                )
            try:
                return super().__call__(**options)
            except ValidationError as error:
                raise BadOption(explain_errors(error, cls.__name__)) from None


class Component(Value, metaclass=_ComponentType):
    """A value that a config chooses with `_target_`: a task, a noise, a baseline and so on."""

    name: ClassVar[str]
    """How results and figures call it. The class name in lower case unless set."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.name = cls.__dict__.get("name", cls.__name__.lower())

    def __hash__(self) -> int:
        # Pydantic's own hash would fail on a user's option that is a list or a dict.
        return hash(digest(self.as_json()))

    @classmethod
    def import_path(cls) -> str:
        parts = cls.__module__.split(".")
        # Built-ins go by their subpackage, so moving one between files keeps its ids.
        module = parts[:2] if parts[0] == "icl_noise" else parts
        return ".".join([*module, cls.__qualname__])

    @property
    def built_in(self) -> bool:
        return type(self).__module__.startswith("icl_noise.")

    def options(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults."""
        fields = type(self).model_fields
        return {key: value for key, value in self if value != fields[key].default}

    @model_validator(mode="wrap")
    @classmethod
    def _build_target(cls, value: Any, handler: ModelWrapValidatorHandler[Any]) -> Any:
        if not isinstance(value, Mapping) or "_target_" not in value:
            if isinstance(value, Mapping) and inspect.isabstract(cls):
                raise ValueError("needs a value for _target_, which names a class")
            return handler(value)
        fields = dict(value)
        path = str(fields.pop("_target_"))
        try:
            chosen = (_import_built_in if path.startswith("icl_noise.") else resolve_name)(path)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"cannot import _target_ {path}: {error}") from error
        if not (isinstance(chosen, type) and issubclass(chosen, cls)):
            raise ValueError(f"_target_ {path} is not a subclass of {cls.import_path()}")
        return chosen.model_validate(fields)

    @model_serializer(mode="wrap")
    def _record_target(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {"_target_": self.import_path(), **handler(self)}


def digest(value: Any) -> str:
    """Return a short hash of JSON data that ignores the order of keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
