"""Read an experiment's file, and expand its grid and a command's overrides into jobs."""

import itertools
import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from icl_noise.config.command import Command
from icl_noise.config.composer import Composer
from icl_noise.config.files import ConfigFiles, load_yaml
from icl_noise.config.overrides import (
    MAX_JOBS,
    check_override,
    drop_replaced,
    expand_override,
    format_value,
    get_key,
    list_values,
    normalise_override,
    parse_override,
)
from icl_noise.errors import UserError

_KEYS = ("title", "grid", "budget", "measurements", "figures", "includes")
_DEFAULT_SCALE = "laptop"


class Rule(NamedTuple):
    """An override, for the jobs that have every `KEY=VALUE` in `conditions`."""

    conditions: tuple[str, ...]
    override: str


def _read_rules(entries: Any, conditions: tuple[str, ...] = ()) -> Iterator[Rule]:
    if isinstance(entries, str):
        yield from (Rule(conditions, normalise_override(o)) for o in shlex.split(entries))
    elif isinstance(entries, list):
        for entry in entries:
            yield from _read_rules(entry, conditions)
    elif isinstance(entries, dict) and all("=" in str(key) for key in entries):
        for condition, nested in entries.items():
            yield from _read_rules(nested, (*conditions, condition))
    else:
        raise ValueError(f"{entries!r} should be overrides as you type them, such as seed=0,1")


def _convert_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield overrides for the settings of a file in Hydra's own style, with its sweeper's axes."""
    for key, value in settings.items():
        if prefix == "hydra.sweeper.params.":
            yield normalise_override(f"{key}={'null' if value is None else value}")
        elif isinstance(value, dict) and value:
            yield from _convert_settings(value, f"{prefix}{key}.")
        elif prefix + key != "hydra.mode":  # an experiment is always a sweep
            yield f"++{prefix}{key}={format_value(value)}"


@dataclass
class Experiment:
    title: str | None = None
    figures: dict[str, Any] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    scales: set[str] = field(default_factory=set)
    """The scales that have a budget of their own."""

    def add_file(self, name: str, files: ConfigFiles, within: tuple[str, ...] = ()) -> None:
        """Add the experiments that a file's `defaults` name, and then the file's own values."""
        path = f"experiment/{name}"
        content, package = load_yaml(files.find(path))
        try:
            if name in within or not isinstance(content, dict):
                raise ValueError("should be a mapping, and not among its own defaults")
            settings = []
            for default in content.pop("defaults", []):
                if isinstance(default, dict):
                    for entry, choice in default.items():
                        prefix = "" if entry.startswith("override ") else "+"
                        group = entry.split()[-1].lstrip("/")
                        settings.append(f"{prefix}{group}={format_value(choice)}")
                elif default != "_self_":
                    self.add_file(default.removeprefix("/experiment/"), files, (*within, name))
            others = {key: value for key, value in content.items() if key not in _KEYS}
            if others and package != "_global_":
                raise ValueError(
                    f"{next(iter(others))}: should be one of {', '.join(_KEYS)}. Put settings in "
                    "the grid, or start the file with `# @package _global_`"
                )
            settings += _convert_settings(others)
            self.rules += [Rule((), normalise_override(setting)) for setting in settings]
            self._add_content(content)
            self._check_rules(files)
        except (ValueError, UserError) as error:
            raise UserError(f"{path}.yaml: {error}") from error

    def _add_content(self, content: Mapping[str, Any]) -> None:
        for key, kind in {"title": str, "budget": dict, "figures": dict}.items():
            if not isinstance(content.get(key, kind()), kind):
                raise ValueError(f"{key}: should be {'text' if kind is str else 'a mapping'}")
        self.title = content.get("title", self.title)
        self.figures = content.get("figures", self.figures)
        rules = list(_read_rules(content.get("grid", [])))
        if "measurements" in content:
            rules.append(Rule((), f"measurements={format_value(content['measurements'])}"))
        for scale, budget in content.get("budget", {}).items():
            self.scales.add(scale)
            rules += _read_rules(budget, (f"scale={scale}",))
        for _, override in rules:
            if get_key(override).startswith(("hydra", "experiment")):
                raise ValueError(f"{override}: is no setting of a job; type it in the command")
        self.rules += rules

    def _check_rules(self, files: ConfigFiles) -> None:
        overrides = [rule.override for rule in self.rules]
        conditions = list(dict.fromkeys(each for rule in self.rules for each in rule.conditions))
        for override in (*overrides, *conditions):
            if problems := check_override(override, files):
                raise ValueError(problems[0])
        for condition in conditions:
            key = get_key(condition)
            swept = [v for o in overrides if get_key(o) == key for v in list_values(o, files)]
            is_possible = all(value in swept for value in list_values(condition, files))
            if not (is_possible or files.is_group(key)):
                raise ValueError(f"{condition}: no job of the grid has this value")

    def _meets_condition(self, fixed: str, condition: str, files: ConfigFiles) -> bool:
        """Return whether the jobs that have the override `fixed` meet a condition on its key."""
        value = parse_override(fixed).value()
        if get_key(fixed) == "scale" and value not in self.scales:
            value = _DEFAULT_SCALE
        return value in list_values(condition, files)

    def split_grid(
        self, typed: Sequence[str], composer: Composer, fixed: dict[str, str]
    ) -> Iterator[list[list[str]]]:
        """Yield the axes of each set of jobs that meet the same conditions.

        What is `typed` replaces the file's values. `fixed` has an override for each key that this
        part of the grid is already split by.
        """
        files, overrides, undecided = composer.files, [], []
        for conditions, override in self.rules:
            for condition in conditions:
                if (key := get_key(condition)) not in fixed:
                    undecided.append(key)
                    break
                if not self._meets_condition(fixed[key], condition, files):
                    break
            else:
                overrides.append(override)
        axes = [
            [fixed[get_key(o)]] if get_key(o) in fixed else expand_override(o, files)
            for o in drop_replaced([*overrides, *typed], files)
        ]
        if not undecided:
            yield axes
            return
        key = "scale" if "scale" in undecided else undecided[0]  # a budget may change other axes
        cases = next((axis for axis in axes if get_key(axis[0]) == key), None)
        if cases is None and key == "scale":
            cases = [f"scale={_DEFAULT_SCALE}"]
        elif cases is None:  # a group that is left at its default
            first_job = composer.compose([axis[0] for axis in axes])
            cases = [f"{key}={format_value(first_job.choices.get(key))}"]
        for case in cases:
            yield from self.split_grid(typed, composer, fixed | {key: case})


def expand_command(command: Command, composer: Composer) -> tuple[Experiment, list[list[str]]]:
    """Return the experiment of a command that has at most one, and each job's overrides."""
    experiment = Experiment()
    for override in map(parse_override, command.overrides):
        if override.key_or_group == "experiment":
            experiment.add_file(str(override.value()), composer.files)
        elif override.is_sweep_override() and not command.is_sweep:
            raise UserError(f"{override.input_line}: several values make a sweep, which needs -m")
    parts = list(experiment.split_grid(command.overrides, composer, {}))
    swept = dict.fromkeys(get_key(axis[0]) for axes in parts for axis in axes if len(axis) > 1)
    if "store" in swept:
        raise UserError("store: a sweep has one store, not a list of them")
    if sum(math.prod(map(len, axes)) for axes in parts) > MAX_JOBS:
        raise UserError(f"{', '.join(swept)}: a sweep should have at most {MAX_JOBS:,} jobs")
    return experiment, [list(job) for axes in parts for job in itertools.product(*axes)]


def list_included(name: str, files: ConfigFiles) -> list[str]:
    """Return the experiments that a name such as `all` stands for."""
    content = files.read(f"experiment/{name}")
    included = content.get("includes", name) if isinstance(content, dict) else name
    return list(map(str, included if isinstance(included, list) else [included]))


def split_command(command: Command, files: ConfigFiles) -> list[Command]:
    """Return a command once for each of its experiments, with that experiment first."""
    chosen = [override for override in command.overrides if override.startswith("experiment=")]
    if not chosen:
        return [command]
    others = [override for override in command.overrides if override not in chosen]
    names = [n for typed in list_values(chosen[-1], files) for n in list_included(typed, files)]
    return [replace(command, overrides=(f"experiment={n}", *others)) for n in dict.fromkeys(names)]
