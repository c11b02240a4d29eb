"""The command that trains a stored model, worked out from its spec."""

import json
from collections.abc import Iterator
from typing import Any

from omegaconf import OmegaConf

from icl_noise.store.specs import ModelSize
from icl_noise.sweep.compose import CONF, compose_config

# For a class from outside the package, start from the choice that has the fewest options.
_PLAINEST = {"task": "linear", "noise": "gaussian", "curriculum": "none"}


def _typed(value: Any) -> str:
    """In Hydra's grammar."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    plain = isinstance(value, str) and value.replace(".", "_").isidentifier()
    is_word = plain and value.lower() not in ("null", "true", "false", "inf", "nan")
    return value if is_word else json.dumps(value, ensure_ascii=False)


def _choice(group: str, component: dict[str, Any]) -> str:
    for path in sorted((CONF / group).iterdir()):
        if OmegaConf.load(path)["_target_"] == component["_target_"]:  # type: ignore[index]
            return path.stem
    return _PLAINEST[group]


def _differences(wanted: dict[str, Any], given: Any, prefix: str = "") -> Iterator[str]:
    for key, value in wanted.items():
        if key not in given:
            yield f"+{prefix}{key}={_typed(value)}"
        elif isinstance(value, dict):
            yield from _differences(value, given[key], f"{prefix}{key}.")
        elif value != given[key]:
            yield f"{prefix}{key}={_typed(value)}"


def overrides_for(spec: dict[str, Any]) -> list[str]:
    components = {group: spec[group] for group in _PLAINEST if spec[group]}
    choices = [f"{group}={_choice(group, one)}" for group, one in components.items()]
    if (CONF / "model" / f"{(size := ModelSize(**spec['model']).name)}.yaml").exists():
        choices.append(f"model={size}")
    choices.append(f"recipe={'fast' if spec['recipe']['muon'] else 'paper'}")
    wanted = {
        **components,
        **{key: spec[key] for key in ("model", "recipe", "seed")},
        "sigma_train": spec["sigma"],
        "train": {key: spec[key] for key in ("points", "target", "precision")},
    }
    # The default number of steps depends on the model's width, so it is always given.
    return [
        *choices,
        *_differences(wanted, compose_config(*choices)),
        f"train.steps={spec['steps']}",
    ]
