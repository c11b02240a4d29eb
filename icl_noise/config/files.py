"""Find and read config files, and have Hydra merge them without touching the caller's Hydra."""

import copy
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf, open_dict
from yaml import YAMLError
from yaml.reader import Reader

from icl_noise.errors import UserError
from icl_noise.package import CONF

Values = dict[str, Any]

AUTO = "auto"
AUTO_GROUPS = ("task", "noise", "curriculum", "recipe", "baseline")
"""The config groups whose default is `auto`."""
# These parts of Hydra's own config are never read, and would take a quarter of the time.
_UNUSED = ("output", "sweeper", "help", "hydra_help", "hydra_logging", "job_logging", "env")
_MODEL_ID = re.compile(r"(\b(?:init_from|imported): +)([0-9a-f]+)(?=\s*(?:[#}]|,\s|$))", re.M)
_PACKAGE_HEADER = re.compile(r"(?:\s*#.*\n)*?\s*#\s*@package +(\S+)")


def add_to_import_path(folder: Path) -> None:
    """Let `_target_` name the folder's modules. It goes last, so that it hides no package."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


@cache
def _parse_yaml(saved: bytes) -> tuple[Any, str | None]:
    # Hydra's own reader takes UTF-8 alone, and misses a header behind a byte order mark.
    text = Reader(saved).buffer.strip("\ufeff\0")
    header = _PACKAGE_HEADER.match(text)
    # Unquoted, YAML would read an id such as 0123 or 12e4 as a number.
    config = OmegaConf.create(_MODEL_ID.sub(r"\1'\2'", text))
    return OmegaConf.to_container(config), header[1] if header else None


def load_yaml(path: Path) -> tuple[Any, str | None]:
    """Return a file's unresolved content, and the package that its `# @package` line names."""
    try:
        return copy.deepcopy(_parse_yaml(path.read_bytes()))
    except YAMLError as error:
        reason = " ".join(str(error).split())
        raise UserError(f"{path} should be YAML in UTF-8 or UTF-16: {reason}") from error


class ConfigFiles:
    """The files of `--config-dir` and of `conf/`. A user's file wins over a built-in one."""

    def __init__(self, config_dir: Path | None = None) -> None:
        self.folders = [config_dir, CONF] if config_dir else [CONF]
        if config_dir:
            add_to_import_path(config_dir)

    def is_group(self, key: str) -> bool:
        is_a_name = re.fullmatch(r"\w+(/\w+)*", key)
        return bool(is_a_name) and any(any((f / key).glob("*.yaml")) for f in self.folders)

    def list_choices(self, group: str) -> list[str]:
        return sorted({path.stem for f in self.folders for path in (f / group).glob("*.yaml")})

    def find(self, name: str) -> Path:
        """Return the path of a file such as `baseline/ridge`."""
        for folder in self.folders:
            if (path := folder / f"{name.removesuffix('.yaml')}.yaml").is_file():
                return path
        raise UserError(f"{name}: no such config file")

    def read(self, name: str) -> Any:
        return load_yaml(self.find(name))[0]

    def find_by_target(self, group: str, target: str) -> str | None:
        """Return the name of a group's first file whose `_target_` is `target`."""
        names = self.list_choices(group)
        return next((n for n in names if self.read(f"{group}/{n}").get("_target_") == target), None)

    def merge(self, choices: list[str], in_memory: dict[Any, Values]) -> tuple[DictConfig, Any]:
        """Return the chosen files merged, and Hydra's own config.

        `in_memory` has the contents of further files, by their group and name.
        """
        folders = [f"{FolderSource.scheme()}://{folder}" for folder in self.folders]
        primary = load_yaml(CONF / "config.yaml")[0] | {"hydra": {"searchpath": folders}}
        overrides = [*choices, *(f"~hydra/{group}" for group in _UNUSED)]
        with initialize_hydra():
            ConfigStore.instance().store("primary", primary)
            for (group, name), content in in_memory.items():
                ConfigStore.instance().store(name, content, group)
            try:
                cfg = hydra.compose("primary", overrides, return_hydra_config=True)
            except (HydraException, ValueError) as error:
                reason = str(error) or str(error.__cause__)
                raise UserError(" ".join(reason.split("\nConfig search")[0].split())) from error
        with open_dict(cfg):
            return cfg, OmegaConf.to_container(cfg.pop("hydra"))


class FolderSource(ConfigSource):
    """A Hydra plugin that serves one folder through `load_yaml`."""

    @staticmethod
    def scheme() -> str:
        return "icl"

    def _locate_file(self, config_path: str) -> Path:
        return Path(self.path, f"{config_path.removesuffix('.yaml')}.yaml")

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._locate_file(config_path).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return sorted(path.stem for path in Path(self.path, config_path).glob("*.yaml"))

    def load_config(self, config_path: str) -> ConfigResult:
        content, package = load_yaml(self._locate_file(config_path))
        config = OmegaConf.create(content)
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})


@contextmanager
def initialize_hydra() -> Iterator[None]:
    """Initialize Hydra, and afterwards restore its global state: the caller may be a Hydra app."""
    Plugins.instance().register(FolderSource)
    app, stored = GlobalHydra.instance().hydra, ConfigStore.instance().repo
    version_base, job_name = VersionBase.instance().version_base, JobRuntime().get("name")
    GlobalHydra.instance().clear()
    # Hydra would check our files against any config of the same name that the caller has stored.
    ConfigStore.instance().repo = {
        name: node for name, node in stored.items() if name == "hydra" or name.startswith("_")
    }
    try:
        hydra.initialize(config_path=None, job_name="train", version_base="1.3")
        yield
    finally:
        GlobalHydra.instance().hydra, ConfigStore.instance().repo = app, stored
        VersionBase.instance().version_base = version_base
        JobRuntime().set("name", job_name)
