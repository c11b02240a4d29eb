"""Compose one job's settings from the config files and the job's overrides.

Hydra merges the files that the overrides choose, such as `noise=uniform`. That takes a tenth of a
second, so jobs that choose the same files share the result. OmegaConf then sets each job's own
values, such as `seed=3`. Some defaults are `auto`, and follow the job's other settings.
"""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from icl_noise.config.files import AUTO, AUTO_GROUPS, ConfigFiles, Values
from icl_noise.config.overrides import REFERENCE_GROUPS, chooses_file, parse_override, suggest_word
from icl_noise.config.stored_models import find_parent
from icl_noise.data import Task
from icl_noise.errors import UserError
from icl_noise.models import GPT2
from icl_noise.values import digest

_TASK_DEFAULTS = "_usual_"
"""Under this key a task's file may name its own `baseline`, `noise` and `sigma_test`."""


class JobSettings(NamedTuple):
    overrides: list[str]
    values: Values
    """Plain values, with every `${...}` resolved."""
    choices: Values
    """The name chosen in each config group."""
    launcher: Values
    """The config of Hydra's launcher."""


def _list_keys(section: Any, prefix: str = "") -> Iterator[str]:
    for key, value in section.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _list_keys(value, f"{prefix}{key}.")


def _resolve_values(cfg: DictConfig) -> Values:
    """Return the settings as plain values, without the sections that only served to compose."""
    values: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    for task in (values.get("task"), values.get("test_task")):
        if isinstance(task, dict):
            task.pop(_TASK_DEFAULTS, None)
    return {key: value for key, value in values.items() if key not in (AUTO, *REFERENCE_GROUPS)}


def _read_section(draft: DictConfig, key: str) -> Values:
    node = OmegaConf.select(draft, key, throw_on_resolution_failure=False)
    section: Any = OmegaConf.to_container(node) if isinstance(node, DictConfig) else {}
    return dict(section)


def _read_task_defaults(draft: DictConfig, key: str) -> Values:
    """Return the defaults in a task's file. A table has others if its label is a class."""
    task = _read_section(draft, key)
    defaults = task.pop(_TASK_DEFAULTS, {})
    if isinstance(defaults, dict) and (for_classes := defaults.pop("classes", None)):
        with suppress(ValueError, OmegaConfBaseException):  # reported with the job's other faults
            if Task.model_validate({name: draft[key][name] for name in task}).classifies:
                defaults |= for_classes
    if not (isinstance(defaults, dict) and defaults.keys() <= {"baseline", "noise", "sigma_test"}):
        raise UserError(f"task.{_TASK_DEFAULTS}: may hold baseline, noise and sigma_test")
    return defaults


def _choose_defaults(draft: DictConfig, files: ConfigFiles) -> Values:
    """Return `sigma_test`, and for each of `AUTO_GROUPS` a file's name or the values themselves.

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


class Composer:
    """Composes jobs from one set of config files, which it takes to stay as they are."""

    def __init__(self, config_dir: Path | None = None) -> None:
        self.files = ConfigFiles(config_dir)
        self._merged: dict[str, bytes] = {}
        """Hydra's results, pickled, since that copies a config far faster than `deepcopy`."""
        self._mappings: dict[tuple[str, str], Values] = {}
        """Each mapping that an override gave in place of a file's name, as a file in memory."""

    def compose(self, overrides: Sequence[str]) -> JobSettings:
        """Return one job's settings. The overrides may not sweep."""
        try:
            return self._compose_twice(overrides)
        except OmegaConfBaseException as error:  # such as a reference to a key that is not there
            raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from error

    def _compose_twice(self, overrides: Sequence[str]) -> JobSettings:
        """Compose twice: a draft tells what each `auto` stands for, and then those are filled in.

        An `auto` keeps its place in Hydra's order, so files and overrides replace it alike.
        """
        choices, values, experiment = [], [], None
        for override in map(parse_override, overrides):
            if override.key_or_group == "experiment":  # its file is in the other overrides by now
                experiment = override.value()
            elif override.is_hydra_override() or chooses_file(override, self.files):
                choices.append(self._name_mappings(override))
            else:
                values.append(override)

        draft, inherited = self._draft(choices, values, {}), None
        parent = OmegaConf.select(draft, "train.init_from")
        if parent is not None and "_target_" not in _read_section(draft, "task"):
            # A job that names no task gets its parent's, with the defaults of that task's file.
            inherited = find_parent(parent, Path(str(draft.store)))[1]["task"]
            if task_file := self.files.find_by_target("task", inherited["_target_"]):
                draft = self._draft(choices, values, {"task": task_file})
        defaults = _choose_defaults(draft, self.files)
        defaults["task"] = inherited or defaults["task"]

        cfg, hydra_cfg = self._merge_files(choices, defaults)
        for override in values:
            self._set_value(cfg, override)
        if not OmegaConf.is_interpolation(cfg, "sigma_test") and cfg.get("sigma_test") == AUTO:
            cfg.sigma_test = defaults["sigma_test"]
        chosen = hydra_cfg["runtime"]["choices"] | {"experiment": experiment}
        for group in AUTO_GROUPS:
            if chosen.get(group) == AUTO and isinstance(defaults[group], str):
                chosen[group] = defaults[group]
        return JobSettings(list(overrides), _resolve_values(cfg), chosen, hydra_cfg["launcher"])

    def _name_mappings(self, override: Override) -> str:
        """Return the override, with each mapping in it replaced by a file that holds it."""
        group, value = override.key_or_group.removeprefix("test_"), override.value()
        entries = value if isinstance(value, list) else [value]
        if override.is_hydra_override() or not any(isinstance(e, dict) for e in entries):
            return str(override.input_line)
        names = []
        for entry in entries:
            names.append(f"_{digest(repr(entry))}" if isinstance(entry, dict) else str(entry))
            if isinstance(entry, dict):
                # A task's file also names its usual baselines and noise.
                base = group == "task" and self.files.find_by_target("task", entry["_target_"])
                defaults = [base, "_self_"] if base else []
                self._mappings[group, names[-1]] = {"defaults": defaults, **entry}
        listed = f"[{','.join(names)}]" if isinstance(value, list) else names[0]
        return f"{override.get_key_element()}={listed}"

    def _draft(self, choices: list[str], values: list[Override], defaults: Values) -> DictConfig:
        draft = self._merge_files(choices, defaults)[0]
        for override in values:
            # A key may belong to a default that is not there yet. `_set_value` reports any fault.
            with suppress(OmegaConfBaseException, ValueError, TypeError):
                if not override.is_delete():
                    OmegaConf.update(draft, override.key_or_group, override.value(), force_add=True)
        return draft

    def _merge_files(self, choices: list[str], defaults: Values) -> tuple[DictConfig, Values]:
        """Return a copy of the merged files, and Hydra's own config."""
        autos = {}
        for group in AUTO_GROUPS:
            default = defaults.get(group, {})
            autos[group, AUTO] = {"defaults": [default]} if isinstance(default, str) else default
        if (key := repr((choices, autos))) not in self._merged:
            self._merged[key] = pickle.dumps(self.files.merge(choices, autos | self._mappings))
        cfg, hydra_cfg = pickle.loads(self._merged[key])
        return cfg, hydra_cfg

    def _set_value(self, cfg: DictConfig, override: Override) -> None:
        key = override.key_or_group
        try:
            if override.is_delete():
                section, _, name = key.rpartition(".")
                with open_dict(cfg):
                    del OmegaConf.select(cfg, section)[name]
            else:
                adds = override.is_add() or override.is_force_add()
                OmegaConf.update(cfg, key, override.value(), force_add=adds)
        except (ConfigAttributeError, ConfigKeyError) as error:
            advice = suggest_word(key, set(_list_keys(OmegaConf.to_container(cfg))) - {key})
            group, name, *_ = f"{key}.".split(".")
            is_a_baseline = group == "baseline" and name in self.files.list_choices(group)
            if is_a_baseline and name not in cfg.get(group, ()):
                advice = f"; to set an option of {name}, also type +baseline={name}"
            raise UserError(f"{key}: no such key with these choices{advice}") from error
        except (OmegaConfBaseException, ValueError, TypeError) as error:
            raise UserError(f"{override.input_line}: {str(error).splitlines()[0]}") from error


@cache
def get_built_in_composer() -> Composer:
    """Return a composer of the built-in files alone, which a process keeps."""
    return Composer()
