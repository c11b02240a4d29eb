"""Composing configs. Every use of Hydra's private API is here: check it when Hydra changes."""

import copy
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.default_element import GroupDefault, ResultDefault
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import ConfigCompositionException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError
from yaml.reader import Reader

from icl_noise.config import auto
from icl_noise.errors import UserError
from icl_noise.package import CONF
from icl_noise.specs.settings import flat, text
from icl_noise.values import digest

__all__ = ["Callbacks", "get_args_parser"]

EXPERIMENT_KEYS = ("title", "grid", "budget", "measurements", "figures", "includes")
_AN_ID = re.compile(r"(\b(?:init_from|imported): +)([0-9a-f]+)(?=\s*(?:[#}]|,\s|$))", re.MULTILINE)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def _expanded(path: object) -> str:
    return str(Path(str(path)).expanduser())


def _content(loaded: ConfigResult) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(loaded.config)
    return dict(values)


def import_from(folder: Path) -> None:
    """Let `_target_` name the folder's modules. Last, so that none hides an installed package."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


class Loader(ConfigLoaderImpl):
    """Resolves `auto` in every composition: a check's, a worker's, and that of `--cfg`.

    It reads each file once, which is quicker, and keeps a later edit from a running sweep.
    """

    def __init__(self, config_dir: Path | None = None, primary_dir: Path = CONF) -> None:
        version.setbase("1.3")
        setup_globals()
        OmegaConf.register_new_resolver("expanduser", _expanded, replace=True)
        search_path = create_config_search_path(str(primary_dir))
        if config_dir is not None:
            import_from(config_dir)
            Plugins.instance().register(UserSource)
            search_path.prepend("user", f"user://{config_dir}", SearchPathQuery(provider="main"))
        super().__init__(search_path)
        self._repo = CachingConfigRepository(self.repository)
        self._choose({})

    def _store(self, group: str, name: str, content: auto.Values) -> str:
        """Make a file in memory, and return its name."""
        schema: Any = self._repo.get_schema_source()
        schema.store = ConfigStore.instance()  # it was copied with the repository
        schema.store.store(name, content, group, provider="icl_noise")
        self._repo.cache.pop(f"config_path={group}/{name}", None)
        return name

    def _choose(self, choices: auto.Choices) -> None:
        for group in auto.GROUPS:
            choice = choices.get(group, {})
            self._store(
                group, auto.AUTO, {"defaults": [choice]} if isinstance(choice, str) else choice
            )

    def _as_a_file(self, group: str, choice: Any) -> str:
        if not isinstance(choice, dict):
            return str(choice)
        group, name = group.removeprefix("test_"), f"_{digest(choice)}"
        # A task's file also names its usual baselines and noise.
        files = self.read(group).items() if group == "task" else ()
        alike = [key for key, file in files if file.get("_target_") == choice["_target_"]]
        return self._store(group, name, {"defaults": [*alike[:1], "_self_"], **choice})

    def _with_files(self, word: str) -> str:
        """As a group's choice, a mapping with a `_target_` stands for a file that holds it."""
        group, _, choice = word.partition("=")
        if not (re.search(r"\{.*_target_", choice) and self._repo.group_exists(group)):
            return word
        if (override := parser_with(self).parse_overrides([word])[0]).is_sweep_override():
            return f"{group}={','.join(self._chosen(group, override.sweep_string_iterator()))}"
        if isinstance(value := override.value(), list):
            return f"{group}=[{','.join(self._as_a_file(group, entry) for entry in value)}]"
        is_a_class = isinstance(value, dict) and "_target_" in value
        return f"{group}={self._as_a_file(group, value)}" if is_a_class else word

    def _chosen(self, group: str, choices: Iterator[str]) -> Iterator[str]:
        return (self._with_files(f"{group}={choice}").partition("=")[2] for choice in choices)

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> tuple[list[Override], CachingConfigRepository]:
        parsed = OverridesParser.create().parse_overrides(list(map(self._with_files, overrides)))
        self._process_config_searchpath(config_name, parsed, self._repo)
        return parsed, self._repo

    def _load_single_config(self, default: ResultDefault, repo: Any) -> ConfigResult:
        # A composition changes the nodes that it gets. Those put into a package are copies.
        loaded = super()._load_single_config(default, repo)
        if default.config_path and default.config_path.startswith("experiment/"):
            own = _content(loaded) if default.package == "" else {}
            settings = {key: value for key, value in own.items() if key not in EXPERIMENT_KEYS}
            return replace(loaded, config=OmegaConf.create(settings))
        return copy.deepcopy(loaded) if loaded is repo.load_config(default.config_path) else loaded

    def _defaults(self, name: str | None, words: Sequence[str], choices: auto.Choices) -> Any:
        self._choose(choices)
        return self.compute_defaults_list(name, list(words), RunMode.MULTIRUN)

    def _given(self, name: str | None, words: Sequence[str], choices: auto.Choices) -> DictConfig:
        """Without Hydra's own section, which takes most of a composition's time."""
        found = self._defaults(name, words, choices)
        ours = [
            default for default in found.defaults if not default.config_path.startswith("hydra/")
        ]
        cfg = self._compose_config_from_defaults_list(ours, self._repo)
        for override in found.config_overrides:
            if not (override.is_delete() or override.is_hydra_override()):
                try:
                    OmegaConf.update(cfg, override.key_or_group, override.value(), force_add=True)
                except (OmegaConfBaseException, ValueError, TypeError):
                    continue  # the whole composition says what is wrong with it
        return cfg

    def read(self, path: str) -> dict[str, Any]:
        """The content of a file, such as `baseline/ridge`, or of a group's files by name."""
        if self._repo.group_exists(path):
            return {name: self.read(f"{path}/{name}") for name in self.options(path)}
        if (loaded := self._repo.load_config(path)) is None:
            raise UserError(f"{path}: no such config file")
        return _content(loaded)

    def options(self, group: str) -> list[str]:
        """A group's choices, without those that stand for mappings."""
        return [name for name in self.get_group_options(group) if not name.startswith("_")]

    def _composed(
        self, name: str | None, words: Sequence[str], compose: Callable[[], DictConfig]
    ) -> tuple[DictConfig, auto.Defaults]:
        # Most commands leave every default as it usually is, and need one composition.
        if loaded := self._repo.load_config("config"):
            primary: Any = loaded.config
            self._choose((defaults := auto.resolve(lambda _: primary, self.read)).choices)
            with suppress(ConfigCompositionException):
                if auto.is_usual(cfg := compose(), primary):
                    return cfg, defaults
        self._choose(
            (defaults := auto.resolve(partial(self._given, name, words), self.read)).choices
        )
        return compose(), defaults

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *args: Any, **kwargs: Any
    ) -> DictConfig:
        self.ensure_main_config_source_available()
        compose = partial(super().load_configuration, config_name, overrides, *args, **kwargs)
        try:
            cfg, defaults = self._composed(config_name, overrides, compose)
        except YAMLError as error:
            raise UserError(f"a config file should be YAML: {_one_line(error)}") from error
        chosen = cfg.hydra.runtime.choices
        for group, choice in defaults.choices.items():
            if isinstance(choice, str) and chosen.get(group) == auto.AUTO:
                chosen[group] = choice
        if dict(cfg.items_ex(resolve=False)).get("sigma_test") == auto.AUTO:
            cfg.sigma_test = defaults.sigma_test
        with open_dict(cfg):
            cfg.pop(auto.AUTO, None)
            for key, task in cfg.items_ex(resolve=False, keys=["task", "test_task"]):
                if isinstance(task, DictConfig) and auto.USUAL in task:
                    del cfg[key][auto.USUAL]
        return cfg

    def experiment_files(
        self, primary: str, words: Sequence[str]
    ) -> Iterator[tuple[str, dict[str, Any], list[str]]]:
        """Each file's path, the keys that describe an experiment, and as overrides its other keys.

        A primary config of the user's own has other keys alone.
        """
        for default in self._defaults(primary, words, {}).defaults:
            path = default.config_path.removesuffix(".yaml")
            if not (path != "config" if default.primary else path.startswith("experiment/")):
                continue
            loaded: Any = self._repo.load_config(default.config_path)
            content, is_global = _content(loaded), default.package == ""
            own = {
                key: content.pop(key)
                for key in list(content)
                if not default.primary and (key in EXPERIMENT_KEYS or not is_global)
            }
            groups = (
                entry for entry in loaded.defaults_list or () if isinstance(entry, GroupDefault)
            )
            settings = {str(entry.group).lstrip("/"): entry.value for entry in groups} | flat(
                content
            )
            axes = "hydra.sweeper.params."
            yield path, own, [f"{k.removeprefix(axes)}={text(v)}" for k, v in settings.items()]


def parser_with(loader: Loader, **functions: Callable[..., Any]) -> OverridesParser:
    """Hydra's parser of overrides, with these in place of its functions of the same names."""
    known = create_functions()
    known.functions |= functions
    return OverridesParser(known, loader)


def show(args: Namespace, words: list[str], loader: Loader) -> None:
    """Print what `--help`, `--cfg` or the like asks for."""
    hydra, name = Hydra("train", loader), args.config_name or "config"
    args = Namespace(**vars(args) | {"overrides": words})
    if args.help or args.hydra_help:
        (hydra.app_help if args.help else hydra.hydra_help)(name, get_args_parser(), args)
    elif args.cfg:
        hydra.show_cfg(name, words, args.cfg, args.package, args.resolve)
    elif args.info:
        hydra.show_info(args.info, name, words, RunMode.RUN)
    else:
        hydra.shell_completion(name, words)


class UserSource(FileConfigSource):
    """The folder given as `--config-dir`, whose files win over built-in ones of their name."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def is_config(self, config_path: str) -> bool:
        # Any project may have a config.yaml, and it is not meant to replace ours.
        is_primary = self._normalize_file_name(config_path) == "config.yaml"
        return not is_primary and super().is_config(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        try:
            # Hydra reads UTF-8 alone, and misses a "# @package" line behind a byte order mark.
            content = Reader(path.read_bytes()).buffer.strip("\ufeff\0")
            # Unquoted, YAML would read an id such as 0123 or 12e4 as a number.
            config = OmegaConf.create(_AN_ID.sub(r"\1'\2'", content))
        except YAMLError as error:
            reason = _one_line(error)
            raise UserError(f"{path} should be YAML in UTF-8 or UTF-16: {reason}") from error
        return ConfigResult(
            self.provider, f"user://{self.path}", config, self._get_header_dict(content)
        )


def compose_config(*words: str) -> DictConfig:
    return Loader().load_configuration("config", list(words), RunMode.RUN)
