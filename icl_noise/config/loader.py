"""Every use of Hydra's private API. Check this file first when Hydra's version changes."""

import copy
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from hydra import initialize_config_dir
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.default_element import GroupDefault, ResultDefault
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.errors import ConfigCompositionException
from hydra.plugins.config_source import ConfigResult
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError
from yaml.reader import Reader

from icl_noise.config import auto
from icl_noise.errors import UserError
from icl_noise.specs.settings import flat, text

__all__ = ["Callbacks", "get_args_parser"]

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_AN_ID = re.compile(r"(\b(?:init_from|imported): +)([0-9a-f]+)(?=\s*(?:[#}]|,\s|$))", re.MULTILINE)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


class Loader(ConfigLoaderImpl):
    """Resolves `auto` in every composition: a check's, a worker's, and that of `--cfg`.

    It reads each file once, which is quicker, and keeps a later edit from a running sweep.
    """

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self._repo = CachingConfigRepository(self.repository)
        self._choose({})

    def _choose(self, choices: auto.Choices) -> None:
        schema: Any = self._repo.get_schema_source()
        schema.store = ConfigStore.instance()  # it was copied with the repository
        for group in auto.GROUPS:
            choice = choices.get(group, {})
            node = {"defaults": [choice]} if isinstance(choice, str) else choice
            schema.store.store(auto.AUTO, node, group, provider="icl_noise")
            self._repo.cache.pop(f"config_path={group}/{auto.AUTO}", None)

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> tuple[list[Override], CachingConfigRepository]:
        parsed = OverridesParser.create().parse_overrides(overrides)
        self._process_config_searchpath(config_name, parsed, self._repo)
        return parsed, self._repo

    def _load_single_config(self, default: ResultDefault, repo: Any) -> ConfigResult:
        # A composition changes the nodes that it gets. Those put into a package are copies.
        loaded = super()._load_single_config(default, repo)
        return copy.deepcopy(loaded) if loaded is repo.load_config(default.config_path) else loaded

    def _defaults(self, name: str | None, words: Sequence[str], choices: auto.Choices) -> Any:
        self._choose(choices)
        return self.compute_defaults_list(name, list(words), RunMode.MULTIRUN)

    def _given(self, name: str | None, words: Sequence[str], choices: auto.Choices) -> DictConfig:
        """Without Hydra's own section, which takes most of a composition's time."""
        found = self._defaults(name, words, choices)
        ours = [one for one in found.defaults if not one.config_path.startswith("hydra/")]
        cfg = self._compose_config_from_defaults_list(ours, self._repo)
        for one in found.config_overrides:
            if not (one.is_delete() or one.is_hydra_override()):
                try:
                    OmegaConf.update(cfg, one.key_or_group, one.value(), force_add=True)
                except (OmegaConfBaseException, ValueError, TypeError):
                    continue  # the whole composition says what is wrong with it
        return cfg

    def _files(self, path: str) -> dict[str, Any]:
        if self._repo.group_exists(path):
            return {name: self._files(f"{path}/{name}") for name in self.get_group_options(path)}
        if (loaded := self._repo.load_config(path)) is None:
            raise UserError(f"{path}: no such config file")
        values: Any = OmegaConf.to_container(loaded.config)
        return dict(values)

    def _composed(
        self, name: str | None, words: Sequence[str], compose: Callable[[], DictConfig]
    ) -> tuple[DictConfig, auto.Defaults]:
        # Most commands leave every default as it usually is, and need one composition.
        if loaded := self._repo.load_config("config"):
            primary: Any = loaded.config
            self._choose((defaults := auto.resolve(lambda _: primary, self._files)).choices)
            with suppress(ConfigCompositionException):
                if auto.is_usual(cfg := compose(), primary):
                    return cfg, defaults
        self._choose(
            (defaults := auto.resolve(partial(self._given, name, words), self._files)).choices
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

    def written(self, name: str, words: Sequence[str], built_in: Path) -> Iterator[str]:
        """As overrides, what the user's own experiment files and primary config say."""
        if name == "config" and not any(one.provider == "user" for one in self.get_sources()):
            return
        found = self._defaults(name, words, {})
        for one in found.defaults:
            if not (one.primary or one.config_path.startswith("experiment/")):
                continue
            loaded: Any = self._repo.load_config(one.config_path)
            file = built_in / f"{one.config_path.removesuffix('.yaml')}.yaml"
            if loaded.provider != "user" and file.exists():
                continue
            for entry in loaded.defaults_list or ():
                if isinstance(entry, GroupDefault):
                    yield f"{str(entry.group).lstrip('/')}={text(entry.value)}"
            values: Any = OmegaConf.to_container(loaded.config)
            for key, value in flat(values).items():
                yield f"{key.removeprefix('hydra.sweeper.params.')}={text(value)}"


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


class _Finder(SearchPathPlugin):
    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder is not None:
            search_path.prepend("user", f"user://{self.folder}", SearchPathQuery(provider="main"))


def import_from(folder: Path | None) -> None:
    """Let `_target_` name the folder's modules. Last, so that none hides an installed package."""
    if folder is not None and str(folder) not in sys.path:
        sys.path.append(str(folder))


def use_config_dir(folder: Path | None) -> None:
    """For every Hydra that this process starts from now on."""
    if folder is not None and not folder.is_dir():
        raise UserError(f"--config-dir {folder}: no such folder")
    _Finder.folder = folder
    import_from(folder)
    Plugins.instance().register(UserSource)
    Plugins.instance().register(_Finder)


@contextmanager
def loader_of(folder: Path) -> Iterator[Loader]:
    with initialize_config_dir(str(folder), version_base="1.3"):
        yield Loader(GlobalHydra.instance().config_loader().get_search_path())


def compose_config(*words: str) -> DictConfig:
    with loader_of(CONF) as loader:
        return loader.load_configuration("config", list(words), RunMode.RUN)
