"""The defaults that follow other settings: what `auto` stands for.

They are put where a default stands in Hydra's order, so a value from a file and one from the
command line replace them alike.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from icl_noise.config.stored_models import parent_of
from icl_noise.data import Task
from icl_noise.errors import UserError
from icl_noise.models import GPT2

AUTO = "auto"
USUAL = "_usual_"
"""Under this key a task's file may name its own `baseline`, `noise` and `sigma_test`."""
GROUPS = ("task", "noise", "curriculum", "recipe", "baseline")

Values = dict[str, Any]
Choices = Mapping[str, str | Values]
"""By group: the name of one of its files, or the values themselves."""


class Defaults(NamedTuple):
    choices: Choices
    sigma_test: Any


def _raw(cfg: DictConfig, key: str) -> Values:
    node = OmegaConf.select(cfg, key, throw_on_resolution_failure=False)
    found: Any = OmegaConf.to_container(node) if isinstance(node, DictConfig) else {}
    return dict(found)


def _usual_of(cfg: DictConfig, key: str) -> Any:
    """Only its file tells whether a table has classes, for which other defaults hold."""
    usual = (task := _raw(cfg, key)).pop(USUAL, {})
    if isinstance(usual, dict) and (for_classes := usual.pop("classes", None)):
        with suppress(ValueError, OmegaConfBaseException):  # reported with the job's other faults
            if Task.model_validate({name: cfg[key][name] for name in task}).classifies:
                return usual | for_classes
    return usual


def _of_the_tasks(cfg: DictConfig) -> Values:
    """The test task's defaults win, and both tasks' baselines are kept."""
    usual = [_usual_of(cfg, key) for key in ("task", "test_task")]
    allowed = {"baseline", "noise", "sigma_test"}
    if not all(isinstance(own, dict) and own.keys() <= allowed for own in usual):
        raise UserError(f"task.{USUAL}: may hold baseline, noise and sigma_test")
    baselines = usual[0].get("baseline", {}) | usual[1].get("baseline", {})
    return {**usual[0], **usual[1], "baseline": baselines}


def _grows_by_default(cfg: DictConfig) -> bool:
    """Return whether the model's file asks for `curriculum=growing`, and the network can grow."""
    is_gpt2 = _raw(cfg, "architecture").get("_target_") == GPT2.import_path()
    return is_gpt2 and bool(_raw(cfg, "scale").get("grows"))


def is_usual(cfg: DictConfig, primary: DictConfig) -> bool:
    """Whether nothing in `cfg` makes `auto` stand for something else than it does in `primary`."""
    tasks = _raw(cfg, "task") | _raw(cfg, "test_task")
    has_a_parent = _raw(cfg, "train").get("init_from") is not None
    has_own_defaults = has_a_parent or USUAL in tasks or _grows_by_default(cfg)
    return _raw(cfg, AUTO) == _raw(primary, AUTO) and not has_own_defaults


def resolve(given: Callable[[Choices], DictConfig], files: Callable[[str], Values]) -> Defaults:
    """`given` composes the settings, with nothing for `auto` but the choices that it is passed.

    `files` gives the content of a file, such as `baseline/ridge`, or of a group's files by name.
    """
    cfg = given({})
    if not (usual := _raw(cfg, AUTO)):  # a primary config of the user's own
        return Defaults({}, None)
    choices = {group: usual[group] for group in GROUPS}
    has_a_parent = _raw(cfg, "train").get("init_from") is not None
    if choices["curriculum"] == "proportional" and _grows_by_default(cfg) and not has_a_parent:
        choices |= usual["growing"]
    if (name := OmegaConf.select(cfg, "train.init_from")) is not None:
        # The usual rates and curriculum would undo much of what a parent has learnt.
        choices["recipe"] = usual["finetuning"]["recipe"]
        if not _raw(cfg, "curriculum"):
            choices["curriculum"] = usual["finetuning"]["curriculum"]
        if "_target_" not in _raw(cfg, "task"):
            choices["task"] = task = parent_of(name, Path(str(cfg.store)))[1]["task"]
            named = [
                k for k, file in files("task").items() if file.get("_target_") == task["_target_"]
            ]
            cfg = given({"task": named[0]}) if named else cfg
    own = _of_the_tasks(cfg)
    if "_target_" not in _raw(cfg, "noise"):
        choices["noise"] = own.get("noise", choices["noise"])
    # To set an option of a usual baseline is to ask for that baseline.
    wanted = [
        key for key in usual["baseline"] if not own["baseline"] or key in _raw(cfg, "baseline")
    ]
    baselines = {k: v for key in wanted for k, v in files(f"baseline/{key}").items()}
    choices["baseline"] = baselines | own["baseline"]
    return Defaults(choices, own.get("sigma_test", usual["sigma_test"]))
