"""Every use of Hydra's private API. Check this file first when Hydra's version changes."""

from pathlib import Path
from pkgutil import resolve_name
from typing import ClassVar

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import get_args_parser
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from yaml import YAMLError
from yaml.reader import Reader

from icl_noise.errors import UserError
from icl_noise.sweep.jobs.launch import import_from

__all__ = ["BasicSweeper", "get_args_parser", "skip_second_check", "use_config_dir"]


def skip_second_check() -> None:
    """Before a sweep's first job Hydra composes every job, silently, as was just done faster."""
    # By name: Hydra's scan for plugins runs the module again, which makes a second class.
    Plugins.instance()
    sweeper = resolve_name(f"{BasicSweeper.__module__}.BasicSweeper")
    sweeper.validate_batch_is_legal = lambda self, batch: None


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
            text = Reader(path.read_bytes()).buffer.strip("\ufeff\0")
            config = OmegaConf.create(text)
        except YAMLError as error:
            reason = " ".join(str(error).split())
            raise UserError(f"{path} should be YAML in UTF-8 or UTF-16: {reason}") from error
        return ConfigResult(
            self.provider, f"user://{self.path}", config, self._get_header_dict(text)
        )


class _Finder(SearchPathPlugin):
    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder is not None:
            search_path.prepend("user", f"user://{self.folder}", SearchPathQuery(provider="main"))


def use_config_dir(folder: Path | None) -> None:
    """For every Hydra that this process starts from now on."""
    if folder is not None and not folder.is_dir():
        raise UserError(f"--config-dir {folder}: no such folder")
    _Finder.folder = folder
    import_from(folder)
    Plugins.instance().register(UserSource)
    Plugins.instance().register(_Finder)
