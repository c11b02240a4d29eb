"""Choose what each `auto` default stands for. These defaults follow a job's other settings."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from icl_noise.config.files import ConfigFiles, Values
from icl_noise.config.stored_models import find_parent
from icl_noise.data import Task
from icl_noise.errors import UserError
from icl_noise.models import GPT2

AUTO = "auto"
GROUPS = ("task", "noise", "curriculum", "recipe", "baseline")
"""The config groups whose default is `auto`."""
TASK_DEFAULTS = "_usual_"
"""Under this key a task's file may name its own `baseline`, `noise` and `sigma_test`."""


def _read_section(draft: DictConfig, key: str) -> Values:
    node = OmegaConf.select(draft, key, throw_on_resolution_failure=False)
    section: Any = OmegaConf.to_container(node) if isinstance(node, DictConfig) else {}
    return dict(section)


def _read_task_defaults(draft: DictConfig, key: str) -> Values:
    """Return the defaults in a task's file. A table has others if its label is a class."""
    task = _read_section(draft, key)
    defaults = task.pop(TASK_DEFAULTS, {})
    if isinstance(defaults, dict) and (for_classes := defaults.pop("classes", None)):
        with suppress(ValueError, OmegaConfBaseException):  # reported with the job's other faults
            if Task.model_validate({name: draft[key][name] for name in task}).classifies:
                defaults |= for_classes
    if not (isinstance(defaults, dict) and defaults.keys() <= {"baseline", "noise", "sigma_test"}):
        raise UserError(f"task.{TASK_DEFAULTS}: may hold baseline, noise and sigma_test")
    return defaults


def find_inherited_task(draft: DictConfig) -> Values | None:
    """Return the parent's task, if the job fine-tunes a model and names no task of its own."""
    parent = OmegaConf.select(draft, "train.init_from")
    if parent is None or "_target_" in _read_section(draft, "task"):
        return None
    task: Values = find_parent(parent, Path(str(draft.store)))[1]["task"]
    return task


def choose_defaults(draft: DictConfig, files: ConfigFiles) -> Values:
    """Return `sigma_test`, and for each of `GROUPS` the name of a file or the values themselves.

    `draft` is the job's config with nothing in the place of each `auto`.
    """
    defaults = _read_section(draft, AUTO)
    finetuning, growing = defaults.pop("finetuning"), defaults.pop("growing")
    is_gpt2 = _read_section(draft, "architecture").get("_target_") == GPT2.import_path()
    model_grows = is_gpt2 and _read_section(draft, "scale").get("grows")
    if OmegaConf.select(draft, "train.init_from") is not None:
        # The usual rates and curriculum would undo much of what a parent has learnt.
        defaults["recipe"] = finetuning["recipe"]
        if not _read_section(draft, "curriculum"):
            defaults["curriculum"] = finetuning["curriculum"]
    elif model_grows and defaults["curriculum"] == "proportional":
        defaults |= growing

    # The test task's defaults win, and both tasks' baselines are kept.
    trained, tested = (_read_task_defaults(draft, key) for key in ("task", "test_task"))
    task_baselines = trained.pop("baseline", {}) | tested.pop("baseline", {})
    task_defaults = trained | tested
    if "_target_" in _read_section(draft, "noise"):
        task_defaults.pop("noise", None)
    baselines: Values = {}
    for name in defaults["baseline"]:
        # To set an option of a usual baseline is to ask for that baseline.
        if not task_baselines or name in _read_section(draft, "baseline"):
            baselines |= files.read(f"baseline/{name}")
    return defaults | task_defaults | {"baseline": baselines | task_baselines}
