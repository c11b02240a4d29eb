"""Models that a config names: one to test in place of training, or a parent to train on from."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from icl_noise.data import Gaussian, NoCurriculum
from icl_noise.errors import UserError
from icl_noise.models import GPT2
from icl_noise.models.pretrained import shipped
from icl_noise.specs import PretrainedSpec
from icl_noise.specs.language_models import is_language_model
from icl_noise.specs.settings import of_training
from icl_noise.specs.subjects import Inheritance, kind_of
from icl_noise.store.experiments import AXES
from icl_noise.store.layout import Store

_TRAINING_GROUPS = ("task", "seed", "architecture", "model", "curriculum", "recipe")
_TRAINING_KEYS = (*_TRAINING_GROUPS, "inputs", "noise", "sigma_train", "train")
OF_THE_NETWORK = ("read_in", "start", "read_out", "normalise")
"""The keys of a recipe that a parent decides."""
_SHAPED_BY_A_PARENT = ("architecture", "model", *(f"recipe.{key}" for key in OF_THE_NETWORK))
_ONE_MODEL = [name for name, axes in AXES.items() if not {"sigma_train", "task.dim"} & set(axes)]


def key_of(word: str) -> str:
    return re.split(r"[=@]", word.lstrip("+~"))[0]


def stored_model(name: str, root: Path) -> tuple[str, dict[str, Any], Path]:
    """The id, the spec and the weights of a finished model, or of the one inside the package."""
    if model := shipped().get(name):
        return model.id, model.spec, model.weights
    store = Store.open(root)
    run = store.find(name)
    if is_language_model(spec := run.read_spec()["spec"]):
        raise UserError(f"{run.id} is a language model, which is tested and never trained")
    if not (run.done.exists() and run.weights.exists()):
        why = "an export has none" if store.is_export else "repeat the command that makes it"
        raise UserError(f"{run.id} has no finished weights: {why}")
    return run.id, spec, run.weights


def parent_weights(name: str, store: Store) -> Path:
    return stored_model(name, store.root)[2]


def in_place_of_training(name: str, root: Path) -> dict[str, Any]:
    """What to put in a config's values, for it to describe an imported or the pretrained model."""
    try:
        run = None if name in shipped() else Store.open(root).find(name)
        stored = run.read_spec()["spec"] if run else shipped()[name].spec
    except UserError as error:
        raise UserError(f"imported: {error}") from error
    if run and not kind_of(stored).origin:
        raise UserError(f"imported: {run.id} was trained here; `icl-runs show` gives its command")
    if run and not run.done.exists():
        raise UserError(f"imported: {run.id} is incomplete: repeat its `icl-runs import`")
    spec = kind_of(stored).model_validate(stored)
    return {
        **{key: getattr(spec, key) for key in _TRAINING_GROUPS},
        "noise": spec.noise or Gaussian(),
        "sigma_train": spec.sigma,
        "train": {key: getattr(spec, key) for key in ("steps", "points", "target", "precision")},
        "imported": spec,
    }


def parent_of(name: object, root: Path) -> tuple[str, dict[str, Any]]:
    """The id and the spec of the model that `train.init_from` names."""
    try:
        return stored_model(str(name), root)[:2]
    except UserError as error:
        raise UserError(f"train.init_from: {error}") from error


def _inheritance(parent: dict[str, Any]) -> Inheritance:
    # The noise and the curriculum shape no weight, and may be classes that are not at hand.
    plain = parent | {"noise": None, "sigma": 0, "curriculum": NoCurriculum()}
    try:
        layout = kind_of(parent).model_validate(plain).layout()
    except ValidationError as error:
        raise UserError(f"train.init_from: {error.errors()[0]['msg']}") from error
    return Inheritance(label_unit=layout.label_unit, positions=layout.points)


def continuing(values: Mapping[str, Any], root: Path) -> dict[str, Any]:
    """What `train.init_from` puts in a config's values: the parent's network."""
    (parent_id, parent), task = parent_of(values["train"]["init_from"], root), values["task"]
    if task.get("dim") != (dim := parent["task"]["dim"]):
        raise UserError(f"task.dim={task.get('dim')}: the parent, {parent_id}, has {dim} inputs")
    settings = of_training(parent)
    network = {key: settings[f"recipe.{key}"] for key in OF_THE_NETWORK}
    train = values["train"] | {"init_from": parent_id}
    if train.get("inherit") is True:
        train["inherit"] = _inheritance(parent)
    elif train.get("inherit") is False:
        train["inherit"] = None
    return {
        "architecture": parent.get("architecture", GPT2().as_json()),
        "model": parent["model"],
        "recipe": values["recipe"] | network,
        "train": train,
    }


def overruled_by_a_parent(given: Sequence[str]) -> Iterator[str]:
    for word in given:
        if any(f"{key_of(word)}.".startswith(f"{key}.") for key in _SHAPED_BY_A_PARENT):
            yield f"{word}: with train.init_from, the parent decides this"


def _in_vain(word: str, why: str) -> str:
    instead = {"noise": "test_noise", "sigma_train": "sigma_test", "seed": "eval.seed"}
    instead |= {"inputs": "test_inputs", "task": "test_task", "train.points": "eval.points"}
    key = key_of(word) if key_of(word) in instead else key_of(word).partition(".")[0]
    is_offered = key in instead and key_of(word) != "task.dim"
    return f"{word}: {why}" + (f"; did you mean {instead[key]}?" if is_offered else "")


def overruled_by_a_stored_model(given: Sequence[str], experiment: str | None) -> Iterator[str]:
    """What a command asks for in vain, once it trains no model."""
    for word in given:
        key = key_of(word).partition(".")[0]
        if key in _TRAINING_KEYS and not word.startswith(f"model={PretrainedSpec.origin}"):
            yield _in_vain(word, "an imported or pretrained model is trained already")
    if experiment in AXES and experiment not in _ONE_MODEL:
        yield (
            f"experiment={experiment}: compares ways of training; with an imported or pretrained "
            f"model, the paper's experiments are {', '.join(_ONE_MODEL)}"
        )


def overruled_without_training(given: Sequence[str]) -> Iterator[str]:
    """For a command whose every job has a language model, or no model."""
    for word in given:
        key = key_of(word).partition(".")[0]
        is_for_training = key in _TRAINING_KEYS or key_of(word) == "eval.at_steps"
        if is_for_training and key not in ("task", "model"):
            yield _in_vain(word, "no job of this command trains a model")
