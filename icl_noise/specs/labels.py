"""The labels of a subject, a result and a job: the columns of results, and W&B's config.

A label is a value that an id hashes, under its config key such as `recipe.lr`, or else a name.
Names come from classes, so `name_spec` gives them once and they are stored beside the spec. All
else here reads stored JSON, so results open without the code of a user's classes.

A new kind of subject needs a case in `name_spec`, and one in `label_subject`.
"""

from typing import Any

from icl_noise.models import GPT2
from icl_noise.specs.estimators import EstimatorSpec, format_options, is_estimator
from icl_noise.specs.language_models import LanguageModelSpec, is_language_model
from icl_noise.specs.measurements import EvalSpec
from icl_noise.specs.settings import Settings, flatten, flatten_training, section
from icl_noise.specs.subjects import (
    BaselineSpec,
    DefendedSpec,
    ImportedSpec,
    TrainSpec,
    find_spec_class,
    remove_defence,
)
from icl_noise.values import Component, Value

SHORT_NAMES = {
    "dim": "task.dim",
    "train_noise": "noise",
    "train_noise_options": "noise_options",
    **{name: f"eval.{name}" for name in ("prompts", "points", "target")},
    **{name: f"train.{name}" for name in ("steps", "precision")},
    **{name: name.replace("_", ".") for name in ("eval_seed", "train_points", "train_target")},
}
"""Columns that repeat the column of a config key."""
_CELL_RENAMED = {"sigma": "sigma_test", **{k: f"test_{k}" for k in ("task", "inputs", "noise")}}


def name_component(column: str, component: Component | None) -> dict[str, str]:
    """Return a component's name, and its options that are not defaults as `COLUMN_options`."""
    if component is None:
        return {column: "none", f"{column}_options": ""}
    options = {key: value for key, value in component.options().items() if key != "dim"}
    return {column: component.name, f"{column}_options": format_options(options)}


def name_spec(spec: Value, recipe: str = "", scale: str = "") -> dict[str, Any]:
    """Return the names of a subject or a cell. `recipe` and `scale` are a training's choices."""
    match spec:
        case TrainSpec():
            is_gpt2 = type(spec.architecture) is GPT2
            chosen = {"curriculum": spec.curriculum.name, "recipe": recipe, "scale": scale}
            return {
                "predictor": spec.architecture.predictor,
                "predictor_options": "" if is_gpt2 else f"{spec.recipe.read_in} tokens",
                "run_id": spec.id,
                **name_component("task", spec.task),
                **name_component("inputs", spec.inputs),
                "model": spec.model_name,
                **name_component("train_noise", spec.noise),
                "sigma_train": spec.sigma,
                **(dict.fromkeys(chosen, spec.origin) if type(spec) is ImportedSpec else chosen),
            }
        case LanguageModelSpec() | EstimatorSpec():
            return {
                "predictor": spec.short_name,
                "predictor_options": "",
                "model": spec.short_name,
                "run_id": spec.id,
                **name_component("train_noise", None),
                "sigma_train": 0.0,
            }
        case DefendedSpec():
            defence = {"run_id": spec.id, **name_component("defence", spec.defence)}
            return name_spec(spec.model, recipe, scale) | defence
        case BaselineSpec():
            return name_component("predictor", spec.predictor)
        case EvalSpec():
            return {
                "cell_id": spec.id,
                **name_component("task", spec.task),
                **name_component("test_inputs", spec.inputs),
                **name_component("test_noise", spec.noise),
                "infinite_variance": spec.infinite_variance,
            }
    raise TypeError(f"{type(spec).__name__} has no names")


def label_subject(record: Settings, subject_id: str) -> dict[str, Any]:
    """Return a model's or a baseline's labels, from its stored `spec` and `columns`."""
    spec, names = record["spec"], dict(record["columns"])
    if "run_id" not in names:
        prefix = f"baseline.{names['predictor']}."
        options = flatten(spec["predictor"], prefix)
        identity = {"baseline._target_": options.pop(f"{prefix}_target_")}
        identity |= {"baseline.version": spec["version"]}
        return names | {"baseline_id": subject_id} | identity | options
    names |= {"noise": names["train_noise"], "noise_options": names["train_noise_options"]}
    names = name_component("defence", None) | names | flatten(spec.get("defence", {}), "defence.")
    spec = remove_defence(spec)
    if is_language_model(spec):
        return names | flatten({"words": "own", "chat": False} | spec, "model.")
    if is_estimator(spec):
        return names | flatten(spec, "model.")
    unknown = {"seed": None} if find_spec_class(spec) is ImportedSpec else {}
    return {"step": spec["steps"]} | names | flatten_training(spec) | unknown


def label_cell(spec: Settings) -> dict[str, Any]:
    """Return the values that a cell's id hashes, by config key."""
    values = flatten({_CELL_RENAMED.get(key, f"eval.{key}"): value for key, value in spec.items()})
    return {"test_inputs._target_": "icl_noise.data.Standard"} | values


def label_result(subject: Settings, cell: Settings) -> dict[str, Any]:
    """Join a subject's labels with those of a cell's record.

    `task` is the one that a model was trained on, and for any other predictor the test's.
    """
    names = cell["columns"]
    test = names | {"test_task": names["task"], "test_task_options": names["task_options"]}
    if "task._target_" not in subject:
        test |= flatten(cell["spec"]["task"], "task.")
    labels = {**subject, **test, **label_cell(cell["spec"]), **subject}
    return labels | {short: labels[key] for short, key in SHORT_NAMES.items() if key in labels}


_FIRST_IN_A_JOB = (
    *("conventions", "experiment", "imported", "task", "task_options", "task.dim"),
    *("inputs", "inputs_options", "noise", "noise_options", "sigma_train"),
    *("test_task", "test_task_options", "test_inputs", "test_inputs_options"),
    *("test_noise", "test_noise_options", "sigma_test", "train.init_from"),
    *("architecture", "architecture_options", "model", "seed", "scale", "recipe", "curriculum"),
    *("defence", "defence_options"),
)
"""Names come first, since figures use the earliest keys that tell jobs apart."""
_LAST_IN_A_JOB = ("train", "eval", "threshold", "baseline")
_RESULT_ONLY_KEYS = {*SHORT_NAMES, "predictor", "predictor_options", "run_id", "step"}
_RESULT_ONLY_KEYS |= {"train.version", "curriculum_options"}
_UNTRAINED = {
    **dict.fromkeys(("noise", "inputs", "architecture", "model", "recipe", "curriculum"), "none"),
    **dict.fromkeys(("noise_options", "inputs_options", "architecture_options"), ""),
    **name_component("defence", None),
    **{"sigma_train": 0.0, "seed": 0, "train.steps": 0, "train.target": "clean"},
}
"""The labels of every job that trains nothing, so that a language model is one line in a sweep."""


def label_job(model: Any, asked: Settings, recipe: str = "") -> dict[str, Any]:
    """Return the labels of a job's `model`, a spec or None, updated with all that was `asked`.

    `asked` has values by config key: the test, and what a spec drops where it makes no difference,
    as it does the noise at sigma 0. A component also gets its name.
    """
    labels: dict[str, Any] = dict(_UNTRAINED)
    if model:
        record = {"spec": model.as_json(), "columns": name_spec(model, recipe)}
        labels |= label_subject(record, model.id)
    for key, value in asked.items():
        if isinstance(value, Component):
            labels = {name: label for name, label in labels.items() if section(name) != key}
            labels |= name_component(key, value)
        labels |= flatten({key: value.as_json() if isinstance(value, Value) else value})
    if isinstance(model, ImportedSpec):
        labels |= {"imported": model.id.rsplit("-", 1)[-1], "seed": 0, "curriculum": "fixed"}
    last = sorted(labels, key=lambda key: section(key) in _LAST_IN_A_JOB)
    keys = [key for key in (*_FIRST_IN_A_JOB, *last) if key in labels]
    return {key: labels[key] for key in keys if key not in _RESULT_ONLY_KEYS}
