"""Commands that repeat earlier work: from a stored model's spec, or from a job's saved config."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from yaml import YAMLError

from icl_noise.config.loader import compose_config
from icl_noise.config.overrides import Command, as_typed
from icl_noise.config.schema import resolved
from icl_noise.config.stored_models import OF_THE_NETWORK
from icl_noise.errors import UserError
from icl_noise.models import ModelSize
from icl_noise.package import CONF
from icl_noise.predictors import Sklearn
from icl_noise.store.files import reading

# For a class from outside the package, start from the choice that has the fewest options.
_PLAINEST = {
    "task": "linear",
    "inputs": "standard",
    "noise": "gaussian",
    "curriculum": "none",
    "architecture": "gpt2",
}
_OF_TRAIN = ("points", "target", "precision", "clean_steps")


def _choice(group: str, component: dict[str, Any]) -> str:
    for path in sorted((CONF / group).iterdir()):
        if OmegaConf.load(path)["_target_"] == component["_target_"]:  # type: ignore[index]
            return path.stem
    return _PLAINEST[group]


def _differences(wanted: dict[str, Any], given: Any, prefix: str = "") -> Iterator[str]:
    for key, value in wanted.items():
        if key not in given:
            yield f"+{prefix}{key}={as_typed(value)}"
        elif isinstance(value, dict) and isinstance(given[key], Mapping):
            yield from _differences(value, given[key], f"{prefix}{key}.")
        elif value != given[key]:
            yield f"{prefix}{key}={as_typed(value)}"


def overrides_for_a_language_model(spec: dict[str, Any], source: str) -> list[str]:
    wanted = {key: value for key, value in spec.items() if key != "version"} | {"name": source}
    if Path(source).is_absolute():
        del wanted["revision"]
    choice = "model=language_model"
    # Class words need a text, and a store never holds a file's path.
    task = ["task=text", "task.path=YOUR_FILE.csv"] if "words" in wanted else []
    return [choice, *task, *_differences({"model": wanted}, compose_config(choice))]


def overrides_for_an_estimator(spec: dict[str, Any]) -> list[str]:
    model = {"_target_": Sklearn.import_path(), "estimator": spec["estimator"]}
    name = {"name": spec["name"]} if spec["name"] else {}
    return [f"model={as_typed(model | name)}", f"eval.ks={as_typed(spec['ks'])}"]


def overrides_for(spec: dict[str, Any]) -> list[str]:
    components = {group: spec[group] for group in _PLAINEST if spec.get(group)}
    choices = [f"{group}={_choice(group, part)}" for group, part in components.items()]
    size, parent, recipe = ModelSize(**spec["model"]), spec.get("init_from"), dict(spec["recipe"])
    if not parent and (CONF / "model" / f"{size.label}.yaml").exists():
        choices.append(f"model={size.label}")
    # A stored spec leaves out these fields at the values that `fast` and `paper` give them.
    choices.append(f"recipe={'fast' if recipe['muon'] else 'paper'}")
    wanted = {
        **components,
        **{"model": dict(size), "recipe": recipe, "seed": spec["seed"]},
        "sigma_train": spec["sigma"],
        "train": {key: spec[key] for key in _OF_TRAIN if key in spec},
    }
    if parent:
        del wanted["model"]
        wanted["recipe"] = {key: recipe[key] for key in recipe if key not in OF_THE_NETWORK}
        choices = [word for word in choices if not word.startswith("architecture=")]
        wanted.pop("architecture", None)
        wanted["train"] |= {"init_from": parent, "inherit": "inherit" in spec}
    # The default number of steps depends on the model's width, so it is always given.
    return [
        *choices,
        *_differences(wanted, compose_config(*choices)),
        f"train.steps={spec['steps']}",
        *([f"eval.at_steps=[{spec['step']}]"] if "step" in spec else []),
    ]


def repeating_a_saved_job(command: Command) -> Command:
    """The command as it is, unless its `--config-path` or `--config-dir` is a job's `.hydra`.

    Then it is that job's overrides, any value in which the saved config differs, and its own.
    """
    folder = Path(command.config_path or command.config_dir or "")
    if not all((folder / f"{name}.yaml").is_file() for name in ("config", "hydra", "overrides")):
        return command
    with reading(folder, YAMLError):
        saved: Any = OmegaConf.load(folder / "config.yaml")
        hydra: Any = OmegaConf.load(folder / "hydra.yaml")
        words: Any = OmegaConf.to_container(OmegaConf.load(folder / "overrides.yaml"))
    own = [
        source.path for source in hydra.hydra.runtime.config_sources if source.provider == "user"
    ]
    flags = ["--config-dir", own[0]] if own else []
    job = Command.parse([*words, *flags, *["-m"] * command.multirun])
    try:
        now = resolved(job.loader().load_configuration("config", words, RunMode.RUN))
    except HydraException as error:
        raise UserError(f"{folder}: {str(error).splitlines()[0]}") from error
    edits = _differences(resolved(saved), now)
    overrides = (*job.overrides, *edits, *command.overrides)
    return replace(job, overrides=overrides, only_plan=command.only_plan)
