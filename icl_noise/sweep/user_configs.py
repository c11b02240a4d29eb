"""The folder given as `--config-dir`. Its files come before the built-in ones of the same name."""

import sys
from pathlib import Path
from typing import ClassVar

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from yaml import YAMLError
from yaml.reader import Reader

from icl_noise.errors import UserError


class UserSource(FileConfigSource):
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
