"""Write the overrides that make a stored model again, from its spec."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from icl_noise.config.composer import get_built_in_composer
from icl_noise.config.overrides import format_value
from icl_noise.config.stored_models import NETWORK_KEYS
from icl_noise.models import ModelSize
from icl_noise.predictors import Sklearn

_GROUPS = ("task", "inputs", "noise", "curriculum", "architecture")
_TRAIN_KEYS = ("points", "target", "precision", "clean_steps")


def _list_differences(wanted: dict[str, Any], given: Any, prefix: str = "") -> Iterator[str]:
    for key, value in wanted.items():
        if key not in given:
            yield f"+{prefix}{key}={format_value(value)}"
        elif isinstance(value, dict) and isinstance(given[key], Mapping):
            yield from _list_differences(value, given[key], f"{prefix}{key}.")
        elif value != given[key]:
            yield f"{prefix}{key}={format_value(value)}"


def _add_overrides(choices: list[str], wanted: dict[str, Any]) -> list[str]:
    """Return the choices, and an override for each wanted value that they do not give."""
    return [*choices, *_list_differences(wanted, get_built_in_composer().compose(choices).values)]


def list_language_model_overrides(spec: dict[str, Any], source: str) -> list[str]:
    wanted = {key: value for key, value in spec.items() if key != "version"} | {"name": source}
    if Path(source).is_absolute():
        del wanted["revision"]
    # Class words need a text, and a store never holds a file's path.
    task = ["task=text", "task.path=YOUR_FILE.csv"] if "words" in wanted else []
    return _add_overrides(["model=language_model"], {"model": wanted}) + task


def list_estimator_overrides(spec: dict[str, Any]) -> list[str]:
    model = {"_target_": Sklearn.import_path(), "estimator": spec["estimator"]}
    name = {"name": spec["name"]} if spec["name"] else {}
    return [f"model={format_value(model | name)}", f"eval.ks={format_value(spec['ks'])}"]


def list_network_overrides(spec: dict[str, Any]) -> list[str]:
    files, parent = get_built_in_composer().files, spec.get("init_from")
    choices, wanted = [], {}
    for group in _GROUPS:
        if spec.get(group) and not (parent and group == "architecture"):
            # A class from outside the package has no file here, and is given as a mapping.
            name = files.find_by_target(group, spec[group]["_target_"])
            choices.append(f"{group}={name or format_value(spec[group])}")
            wanted[group] = spec[group]
    recipe, train = spec["recipe"], {key: spec[key] for key in _TRAIN_KEYS if key in spec}
    if parent:
        recipe = {key: recipe[key] for key in recipe if key not in NETWORK_KEYS}
        train |= {"init_from": parent, "inherit": "inherit" in spec}
    else:
        size = ModelSize(**spec["model"])
        choices += [f"model={size.label}"] if size.label in files.list_choices("model") else []
        wanted["model"] = dict(size)
    # A stored spec leaves out some fields at the values that `fast` and `paper` give them.
    choices.append(f"recipe={'fast' if recipe['muon'] else 'paper'}")
    wanted |= {"recipe": recipe, "seed": spec["seed"], "sigma_train": spec["sigma"], "train": train}
    snapshot = [f"eval.at_steps=[{spec['step']}]"] if "step" in spec else []
    # The default number of steps depends on the model's width, so it is always given.
    return [*_add_overrides(choices, wanted), f"train.steps={spec['steps']}", *snapshot]
