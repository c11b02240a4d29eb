"""The config of every job in a grid, with as few of Hydra's slow compositions as will do."""

import copy
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from hydra.core.override_parser.types import IntervalSweep, Override
from omegaconf import DictConfig, OmegaConf

from icl_noise.config.loader import Loader
from icl_noise.config.overrides import (
    MAX_JOBS,
    choices_of,
    for_hydra,
    key_of,
    overlap,
    parsed,
    spelt_out,
)
from icl_noise.config.schema import resolved
from icl_noise.errors import UserError
from icl_noise.specs.settings import flat


class Asked(NamedTuple):
    """One job as Hydra would hand it over."""

    values: dict[str, Any]
    choices: dict[str, Any]
    words: Sequence[str]


def axes_of(cfg: DictConfig) -> list[str]:
    """The overrides that a config file adds to a sweep."""
    axes = cfg.hydra.sweeper.get("params") or {}
    return [for_hydra(f"{key}={'null' if value is None else value}") for key, value in axes.items()]


def is_search(cfg: DictConfig) -> bool:
    """Whether a sweeper such as Optuna chooses the jobs as it goes."""
    return not cfg.hydra.sweeper._target_.endswith(".BasicSweeper")


def _words(axis: Override, searching: bool, loader: Loader) -> list[str]:
    """An override for each value. A search is checked at the ends of its intervals."""
    if not isinstance(value := axis.value(), IntervalSweep):
        values = spelt_out(axis, loader)
    elif searching:
        values = [str(value.start), str(value.end)]
    else:
        raise UserError(f"{axis.input_line}: an interval needs hydra/sweeper=optuna")
    return [f"{axis.get_key_element()}={value}" for value in values]


def combinations(
    grids: Sequence[Sequence[Override]], searching: bool, loader: Loader
) -> list[list[list[str]]]:
    """For each grid of axes, each job's overrides."""
    words = [[_words(axis, searching, loader) for axis in axes] for axes in grids]
    swept = dict.fromkeys(key_of(axis[0]) for axes in words for axis in axes if len(axis) > 1)
    if "store" in swept:
        raise UserError("store: a sweep has one store, not a list of them")
    if sum(math.prod(map(len, axes)) for axes in words) > MAX_JOBS:
        raise UserError(f"{', '.join(swept)}: a sweep should have at most {MAX_JOBS:,} jobs")
    return [list(map(list, itertools.product(*axes))) for axes in words]


def search_space(axes: Sequence[Override], loader: Loader) -> list[str]:
    """With ranges and globs as the choices that were checked. Optuna would add a range's end."""
    words = []
    for axis in axes:
        key, is_listed = axis.key_or_group, axis.is_sweep_override() and axis.is_discrete_sweep()
        # Optuna puts what is fixed after what it searches for.
        for other in axes if axis.is_sweep_override() else ():
            if isinstance(other.value(), dict | list) and key.startswith(f"{other.key_or_group}."):
                if isinstance(other.value(), list) and choices_of(other.key_or_group, loader):
                    continue
                raise UserError(f"{other.input_line}: in a search for {key}, set each key alone")
        listed = ",".join(spelt_out(axis, loader)) if is_listed else None
        words.append(
            f"{axis.get_key_element()}=choice({listed})" if listed else str(axis.input_line)
        )
    return words


def _references(cfg: DictConfig) -> set[str]:
    """Every word inside a `${...}` of the config."""
    raw: Any = OmegaConf.to_container(cfg, resolve=False)
    texts = (str(value) for value in flat(raw | {"hydra": None}).values())
    return {word for text in texts if "${" in text for word in re.findall(r"\w+", text)}


def _with(node: Any, path: Sequence[str], value: Any) -> Any:
    """A copy of nested dicts and lists, with `value` at `path`."""
    if not path:
        return value
    index, changed = int(path[0]) if isinstance(node, list) else path[0], copy.copy(node)
    changed[index] = _with(node[index], path[1:], value)
    return changed


class Composer:
    """Jobs that differ only in plain values, such as `seed=3`, share one composition."""

    def __init__(self, master: DictConfig, loader: Loader, grid: list[list[str]]) -> None:
        self._master, self._loader, self._grid = master, loader, grid
        self._parsed = cache(lambda word: parsed(word, loader))
        self.configs: dict[tuple[str, ...], DictConfig] = {}
        self._shared: dict[tuple[str, ...], tuple[dict[str, Any], set[str]]] = {}
        self._resolved: dict[tuple[str, ...], dict[str, Any]] = {}
        keys = [self._parsed(word).key_or_group for word in grid[0]]
        values = [key for key in keys if not choices_of(key, loader)]
        train = master.get("train")
        parent_follows = OmegaConf.is_dict(train) and OmegaConf.is_interpolation(train, "init_from")
        self._plain = [
            i
            for i, key in enumerate(keys)
            if key in values
            and not parent_follows
            # Where two overrides touch one key, their order matters.
            and sum(overlap(key, other) for other in values) == 1
            and len(words := {job[i] for job in grid}) > 1
            and all(self._is_plain(word) for word in words)
        ]

    def _is_plain(self, word: str) -> bool:
        is_scalar = isinstance(self._parsed(word).value(), int | float | str)
        moves_a_default = re.search(
            r"^auto\.|^train\.init_from=|\b_usual_\.|=\W?auto\W?$|task\.(path|name|label)=", word
        )
        return is_scalar and not (moves_a_default or re.search(r"^[+~]|^hydra|[$?\\@]", word))

    def _asked(self, words: list[str]) -> Asked:
        shape = tuple(word for i, word in enumerate(words) if i not in self._plain)
        if shape not in self.configs:
            cfg = self.configs[shape] = self._loader.load_sweep_config(self._master, words)
            self._shared[shape] = dict(cfg.hydra.runtime.choices), _references(cfg)
        cfg, (choices, references) = self.configs[shape], self._shared[shape]
        plain = {words[i]: self._parsed(words[i]) for i in self._plain}
        read = [
            w for w, override in plain.items() if references & set(override.key_or_group.split("."))
        ]
        if (key := (*shape, *read)) not in self._resolved:
            for word in read:
                OmegaConf.update(cfg, plain[word].key_or_group, plain[word].value())
            self._resolved[key] = resolved(cfg)
        values = self._resolved[key]
        for override in plain.values():
            values = _with(values, override.key_or_group.split("."), override.value())
        return Asked(values, choices, words)

    def jobs(self) -> Iterator[Asked]:
        return map(self._asked, self._grid)
