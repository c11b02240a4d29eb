"""Write the overrides that make a stored model again, from its spec."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from icl_noise.config.composer import get_built_in_composer
from icl_noise.config.overrides import format_value
from icl_noise.config.stored_models import NETWORK_KEYS
from icl_noise.models import ModelSize
from icl_noise.package import CONF
from icl_noise.predictors import Sklearn

# For a class from outside the package, start from the choice that has the fewest options.
_PLAINEST = {
    "task": "linear",
    "inputs": "standard",
    "noise": "gaussian",
    "curriculum": "none",
    "architecture": "gpt2",
}
_TRAIN_KEYS = ("points", "target", "precision", "clean_steps")


def _choose_file(group: str, component: dict[str, Any]) -> str:
    name = get_built_in_composer().files.find_by_target(group, component["_target_"])
    return name or _PLAINEST[group]


def _list_differences(wanted: dict[str, Any], given: Any, prefix: str = "") -> Iterator[str]:
    for key, value in wanted.items():
        if key not in given:
            yield f"+{prefix}{key}={format_value(value)}"
        elif isinstance(value, dict) and isinstance(given[key], Mapping):
            yield from _list_differences(value, given[key], f"{prefix}{key}.")
        elif value != given[key]:
            yield f"{prefix}{key}={format_value(value)}"


def overrides_for_a_language_model(spec: dict[str, Any], source: str) -> list[str]:
    wanted = {key: value for key, value in spec.items() if key != "version"} | {"name": source}
    if Path(source).is_absolute():
        del wanted["revision"]
    choice = "model=language_model"
    # Class words need a text, and a store never holds a file's path.
    task = ["task=text", "task.path=YOUR_FILE.csv"] if "words" in wanted else []
    return [
        choice,
        *task,
        *_list_differences({"model": wanted}, get_built_in_composer().compose([choice]).values),
    ]


def overrides_for_an_estimator(spec: dict[str, Any]) -> list[str]:
    model = {"_target_": Sklearn.import_path(), "estimator": spec["estimator"]}
    name = {"name": spec["name"]} if spec["name"] else {}
    return [f"model={format_value(model | name)}", f"eval.ks={format_value(spec['ks'])}"]


def overrides_for(spec: dict[str, Any]) -> list[str]:
    components = {group: spec[group] for group in _PLAINEST if spec.get(group)}
    choices = [f"{group}={_choose_file(group, part)}" for group, part in components.items()]
    size, parent, recipe = ModelSize(**spec["model"]), spec.get("init_from"), dict(spec["recipe"])
    if not parent and (CONF / "model" / f"{size.label}.yaml").exists():
        choices.append(f"model={size.label}")
    # A stored spec leaves out these fields at the values that `fast` and `paper` give them.
    choices.append(f"recipe={'fast' if recipe['muon'] else 'paper'}")
    wanted = {
        **components,
        **{"model": dict(size), "recipe": recipe, "seed": spec["seed"]},
        "sigma_train": spec["sigma"],
        "train": {key: spec[key] for key in _TRAIN_KEYS if key in spec},
    }
    if parent:
        del wanted["model"]
        wanted["recipe"] = {key: recipe[key] for key in recipe if key not in NETWORK_KEYS}
        choices = [word for word in choices if not word.startswith("architecture=")]
        wanted.pop("architecture", None)
        wanted["train"] |= {"init_from": parent, "inherit": "inherit" in spec}
    # The default number of steps depends on the model's width, so it is always given.
    return [
        *choices,
        *_list_differences(wanted, get_built_in_composer().compose(choices).values),
        f"train.steps={spec['steps']}",
        *([f"eval.at_steps=[{spec['step']}]"] if "step" in spec else []),
    ]
