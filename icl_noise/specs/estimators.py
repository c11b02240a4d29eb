"""A scikit-learn estimator as a model, and the short names that results give to any estimator."""

from collections.abc import Mapping
from typing import Any, Literal

from icl_noise.values import Value, digest

_LONGEST_OPTIONS = 40


def get_class_name(estimator: Mapping[str, Any]) -> str:
    """Return the class of an estimator's config, without its module."""
    return str(estimator["_target_"]).rsplit(".", 1)[-1]


def shorten_options(estimator: Mapping[str, Any]) -> dict[str, Any]:
    """Return an estimator's arguments, or their hash if they are too long for a legend."""
    arguments = {key: value for key, value in sorted(estimator.items()) if key != "_target_"}
    if len(format_options(arguments)) <= _LONGEST_OPTIONS:
        return arguments
    hashed = {"config": digest(estimator)[:6]}
    match arguments:
        case {"steps": [*_, [_, {"_target_": _} as last_step]]}:
            return {"last_step": get_class_name(last_step)} | hashed
    return hashed


def format_options(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in options.items())


class EstimatorSpec(Value):
    """Everything that determines the predictions of a model that is an estimator."""

    version: Literal[1] = 1
    estimator: dict[str, Any]
    """A `_target_` and its arguments."""
    name: str | None
    """The name that the user gave, if any."""
    ks: Literal["all"] | tuple[int, ...] | None
    """The value of `eval.ks`."""

    @property
    def short_name(self) -> str:
        """Its name in results: the given name, or else the class with its arguments."""
        kind = get_class_name(self.estimator)
        options = format_options(shorten_options(self.estimator))
        return self.name or (f"{kind} ({options})" if options else kind)

    @property
    def id(self) -> str:
        return self.id_from("estimator", get_class_name(self.estimator))


def is_estimator(stored: Mapping[str, Any]) -> bool:
    return "estimator" in stored
