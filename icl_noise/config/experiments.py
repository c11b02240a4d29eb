"""An experiment's file: its title, its grid, its budget at each scale and its figures."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hydra.core.override_parser.types import Override

from icl_noise.config import overrides
from icl_noise.config.loader import EXPERIMENT_KEYS, Loader
from icl_noise.config.overrides import key_of, parsed, spelt_out, values_of
from icl_noise.errors import UserError

_USUAL_SCALE = "laptop"


class Rule(NamedTuple):
    """An override, for the jobs that have every `KEY=VALUE` in `conditions`."""

    conditions: tuple[str, ...]
    word: str


def _rules(entries: Any, conditions: tuple[str, ...] = ()) -> Iterator[Rule]:
    if isinstance(entries, str):
        yield from (Rule(conditions, overrides.for_hydra(word)) for word in shlex.split(entries))
    elif isinstance(entries, list):
        for entry in entries:
            yield from _rules(entry, conditions)
    elif isinstance(entries, dict) and all("=" in str(key) for key in entries):
        for condition, own in entries.items():
            yield from _rules(own, (*conditions, condition))
    else:
        raise ValueError(f"{entries!r} should be overrides as you type them, such as seed=0,1")


@dataclass
class Experiment:
    title: str | None = None
    figures: dict[str, Any] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)
    scales: set[str] = field(default_factory=set)
    """Those that have a budget of their own."""
    settings: list[str] = field(default_factory=list)
    """As overrides, what the user's files set in Hydra's own way, outside a grid or a budget."""

    @classmethod
    def read(cls, loader: Loader, primary: str, typed: Sequence[str]) -> "Experiment":
        """From the chosen file and those in its `defaults`. A later file's value of a key wins."""
        experiment = cls()
        for path, content, settings in loader.experiment_files(primary, typed):
            keys = set(map(key_of, settings))
            experiment.rules = [rule for rule in experiment.rules if key_of(rule.word) not in keys]
            experiment.settings += settings
            try:
                experiment._add(content)
                experiment._check(loader)
            except (ValueError, UserError) as error:
                raise UserError(f"{path}.yaml: {error}") from error
        return experiment

    def _add(self, content: Mapping[str, Any]) -> None:
        if unknown := [key for key in content if key not in EXPERIMENT_KEYS]:
            raise ValueError(
                f"{unknown[0]}: should be one of {', '.join(EXPERIMENT_KEYS)}. Put settings in the "
                "grid, or start the file with `# @package _global_`"
            )
        for key, kind in {"title": str, "budget": dict, "figures": dict}.items():
            if not isinstance(content.get(key, kind()), kind):
                raise ValueError(f"{key}: should be {'text' if kind is str else 'a mapping'}")
        self.title = content.get("title", self.title)
        self.figures = content.get("figures", self.figures)
        self.rules += _rules(content.get("grid", []))
        if "measurements" in content:
            self.rules += [Rule((), f"measurements={overrides.as_typed(content['measurements'])}")]
        for scale, budget in content.get("budget", {}).items():
            self.scales.add(scale)
            self.rules += _rules(budget, (f"scale={scale}",))

    def _check(self, loader: Loader) -> None:
        words = [rule.word for rule in self.rules]
        conditions = list(dict.fromkeys(each for rule in self.rules for each in rule.conditions))
        if launching := [
            word for word in words if key_of(word).startswith(("hydra", "experiment"))
        ]:
            raise ValueError(f"{launching[0]}: is no setting of a job; type it in the command")
        if problems := overrides.usable_and_problems([*words, *conditions], loader)[1]:
            raise ValueError(problems[0])
        for condition in conditions:
            key, wanted = key_of(condition), values_of(parsed(condition, loader), loader)
            axes = (parsed(word, loader) for word in words if key_of(word) == key)
            offered = [value for axis in axes for value in values_of(axis, loader)]
            if not (overrides.choices_of(key, loader) or all(v in offered for v in wanted)):
                raise ValueError(f"{condition}: no job of the grid has this value")

    def grids(
        self, typed: Sequence[str], choices: Mapping[str, Any], loader: Loader
    ) -> Iterator[list[Override]]:
        """The axes of each set of jobs that meet the same conditions. What is `typed` wins.

        `choices` has the name chosen in each config group before any of the file's overrides.
        """

        def split(decided: dict[str, Any], fixed: list[str]) -> Iterator[list[Override]]:
            def holds(condition: str) -> bool:
                key = key_of(condition)
                return key in decided and decided[key] in values_of(
                    parsed(condition, loader), loader
                )

            words = [rule.word for rule in self.rules if all(map(holds, rule.conditions))]
            axes = overrides.last_of_each([*words, *typed, *fixed], loader)
            unmet = (next((c for c in r.conditions if not holds(c)), "") for r in self.rules)
            if not (keys := [k for k in map(key_of, unmet) if k and k not in decided]):
                yield axes
                return
            key = "scale" if "scale" in keys else keys[0]  # a budget may change the other axes
            cases: list[tuple[Any, list[str]]] = [(choices.get(key), [])]
            for axis in (axis for axis in axes if axis.key_or_group == key):
                own = ([f"{axis.get_key_element()}={text}"] for text in spelt_out(axis, loader))
                cases = list(zip(values_of(axis, loader), own, strict=True))
            for value, word in cases:
                has_no_budget = key == "scale" and value not in self.scales
                value = _USUAL_SCALE if has_no_budget else value
                yield from split(decided | {key: value}, fixed + word)

        return split({}, [])


def included_in(name: str, loader: Loader) -> list[str]:
    """The experiments that a name such as `all` stands for."""
    included = loader.read(f"experiment/{name}").get("includes", name)
    return list(map(str, included if isinstance(included, list) else [included]))


def one_experiment_each(words: Sequence[str], loader: Loader) -> list[list[str]]:
    """Hydra would sweep over several experiments, and silently drop the grid of each."""
    chosen = [word for word in words if word.startswith("experiment=")]
    if not chosen or overrides.usable_and_problems(chosen[-1:], loader)[1]:
        return [list(words)]
    if not (typed := values_of(parsed(chosen[-1], loader), loader)):
        raise UserError(f"{chosen[-1]}: stands for no experiment")
    names = dict.fromkeys(name for each in typed for name in included_in(each, loader))
    return [[f"experiment={name}", *(w for w in words if w not in chosen)] for name in names]
