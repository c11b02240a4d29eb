"""Look up the model that a config names: one to test as it is, or a parent to fine-tune."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from icl_noise.data import Gaussian, Table, Task
from icl_noise.data.real import is_from_a_file
from icl_noise.errors import UserError
from icl_noise.models import GPT2
from icl_noise.models.pretrained import read_shipped
from icl_noise.specs.estimators import is_estimator
from icl_noise.specs.language_models import is_language_model
from icl_noise.specs.settings import flatten_training
from icl_noise.specs.subjects import Inheritance, find_spec_class, select_network_fields
from icl_noise.store.layout import Folder, Store

_TRAINING_GROUPS = ("task", "seed", "architecture", "model", "curriculum", "recipe")
NETWORK_KEYS = ("read_in", "start", "read_out", "normalise")
"""The keys of a recipe that a parent decides."""


def _find_network(name: str, root: Path) -> tuple[str, dict[str, Any], Folder | None]:
    """Return a network's id and spec, and its folder unless it is inside the package."""
    if model := read_shipped().get(name):
        return model.id, model.spec, None
    run = Store.open(root).find(name)
    if is_language_model(spec := run.read_spec()["spec"]):
        raise UserError(f"{run.id} is a language model, which is tested and never trained")
    if is_estimator(spec):
        raise UserError(f"{run.id} is an estimator, which has no weights")
    if "wraps" in spec:
        raise UserError(f"{run.id} is a model behind a defence; the model is {spec['wraps']}")
    return run.id, spec, run


def find_finished_model(name: str, root: Path) -> tuple[str, dict[str, Any], Path]:
    """Return the id, the spec and the weights of a finished model, stored or shipped."""
    run_id, spec, run = _find_network(name, root)
    if run and not (run.done.exists() and run.weights.exists()):
        is_export = Store.open(root).is_export
        why = "an export has none" if is_export else "repeat the command that makes it"
        raise UserError(f"{run_id} has no finished weights: {why}")
    return run_id, spec, (run or read_shipped()[name]).weights


def describe_imported(name: str, root: Path) -> dict[str, Any]:
    """Return the config values that describe an imported or a pretrained model."""
    try:
        _, stored, run = _find_network(name, root)
    except UserError as error:
        raise UserError(f"imported: {error}") from error
    if run and not find_spec_class(stored).origin:
        raise UserError(f"imported: {run.id} was trained here; `icl-runs show` gives its command")
    if run and not run.done.exists():
        raise UserError(f"imported: {run.id} is incomplete: repeat its `icl-runs import`")
    spec = find_spec_class(stored).model_validate(stored)
    return {
        **{key: getattr(spec, key) for key in _TRAINING_GROUPS},
        "noise": spec.noise or Gaussian(),
        "sigma_train": spec.sigma,
        "train": {key: getattr(spec, key) for key in ("steps", "points", "target", "precision")},
        "imported": spec,
    }


def find_parent(name: object, root: Path) -> tuple[str, dict[str, Any]]:
    """Return the id and the spec of the model that `train.init_from` names."""
    try:
        return find_finished_model(str(name), root)[:2]
    except UserError as error:
        raise UserError(f"train.init_from: {error}") from error


def list_training_tables(task: Task, spec: Mapping[str, Any], root: Path) -> Iterator[Table]:
    """Yield each table that a model of this `task` and `spec`, or an ancestor, trained on."""
    if isinstance(task, Table):
        yield task
    while (parent := spec.get("init_from")) and not find_spec_class(spec).origin:
        try:
            spec = _find_network(parent, root)[1]
        except UserError as error:
            raise UserError(
                f"the model descends from {parent}, which is not in the store, so nothing tells "
                "which rows of a table it has trained on"
            ) from error
        if spec["task"]["_target_"] == Table.import_path():
            yield Table.model_validate(spec["task"])


def _make_inheritance(parent: dict[str, Any]) -> Inheritance:
    try:
        layout = find_spec_class(parent).model_validate(select_network_fields(parent)).make_layout()
    except ValidationError as error:
        raise UserError(f"train.init_from: {error.errors()[0]['msg']}") from error
    return Inheritance(label_unit=layout.label_unit, positions=layout.points)


def inherit_network(values: Mapping[str, Any], root: Path) -> dict[str, Any]:
    """Return the config values that the parent of `train.init_from` decides."""
    (parent_id, parent), task = find_parent(values["train"]["init_from"], root), values["task"]
    if "contents" in task and task.get("path") is None:
        changed = [key for key, value in parent["task"].items() if task.get(key, value) != value]
        if changed and task["contents"] == parent["task"].get("contents"):
            raise UserError(
                f"task.{changed[0]}: to change the parent's table, also give task=table and its "
                "task.path or task.name"
            )
    task = task | {"dim": parent["task"]["dim"]} if is_from_a_file(task) else task
    if task.get("dim") != (dim := parent["task"]["dim"]):
        raise UserError(f"task.dim={task.get('dim')}: the parent, {parent_id}, has {dim} inputs")
    settings = flatten_training(parent)
    network = {key: settings[f"recipe.{key}"] for key in NETWORK_KEYS}
    train = values["train"] | {"init_from": parent_id}
    if train.get("inherit") is True:
        train["inherit"] = _make_inheritance(parent)
    elif train.get("inherit") is False:
        train["inherit"] = None
    return {
        "task": task,
        "architecture": parent.get("architecture", GPT2().as_json()),
        "model": parent["model"],
        "recipe": values["recipe"] | network,
        "train": train,
    }
