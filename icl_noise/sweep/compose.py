"""The jobs that overrides describe: a whole command line is checked before its first job starts."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydra import compose, initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from icl_noise.errors import UserError
from icl_noise.sweep.command import Command
from icl_noise.sweep.imported import typed_problems
from icl_noise.sweep.job import Job, job_of
from icl_noise.sweep.plan import check_one_figure
from icl_noise.sweep.typos import MAX_JOBS, explained, sift, values_of
from icl_noise.sweep.user_configs import use_config_dir

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


class Composed(NamedTuple):
    command: Command
    jobs: list[Job]
    multirun: bool


def compose_config(*overrides: str) -> DictConfig:
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose("config", list(overrides), return_hydra_config=True)


def compose_job(*overrides: str) -> Job:
    cfg = compose_config(*overrides)
    return job_of(cfg, cfg.hydra.runtime.choices)


def _expand(cfg: DictConfig, loader: ConfigLoader) -> list[list[str]]:
    axes = [f"{key}={value}" for key, value in (cfg.hydra.sweeper.get("params") or {}).items()]
    # Read from the config, each would come back with its ${...} already resolved.
    typed: Any = OmegaConf.to_container(cfg.hydra.overrides.task, resolve=False)
    overrides = OverridesParser.create(loader).parse_overrides([*axes, *typed])
    counts = {override.get_key_element(): len(values_of(override)) for override in overrides}
    if counts.get("store", 1) > 1:
        raise UserError("store: a sweep has one store, not a list of them")
    if math.prod(counts.values()) > MAX_JOBS:
        swept = ", ".join(key for key, count in counts.items() if count > 1)
        raise UserError(f"{swept}: a sweep should have at most {MAX_JOBS:,} jobs")
    (grid,) = BasicSweeper.split_arguments(overrides, max_batch_size=None)
    return grid


def _configs(
    command: Command, words: Sequence[str], loader: ConfigLoader
) -> tuple[list[DictConfig], bool]:
    """Each job's config, and whether they are a sweep."""
    name = command.config_name or "config"
    cfg = loader.load_configuration(name, list(words), RunMode.MULTIRUN)
    # Outside a sweep Hydra would silently ignore a launcher.
    launcher = cfg.hydra.runtime.choices["hydra/launcher"] != "basic"
    if command.multirun or launcher or cfg.hydra.mode == RunMode.MULTIRUN:
        return [loader.load_sweep_config(cfg, job) for job in _expand(cfg, loader)], True
    return [loader.load_configuration(name, list(words), RunMode.RUN)], False


def compose_grid(command: Command) -> Composed:
    """Raises `UserError` with every bad value in the grid."""
    use_config_dir(command.config_dir)
    folder = Path(__file__).parent / command.config_path if command.config_path else CONF
    with initialize_config_dir(str(folder), version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()
        words, problems = sift(command.overrides, loader)
        try:
            configs, multirun = _configs(command, words, loader)
        except (HydraException, OmegaConfBaseException) as error:
            # A choice that was left out may be the cause, as with an option of a misspelt noise.
            raise UserError("\n".join(problems) or explained(error, loader)) from error
    jobs = []
    for cfg in configs:
        try:
            jobs.append(job_of(cfg, cfg.hydra.runtime.choices))
        except UserError as error:
            problems += str(error).splitlines()
    if any(job.config.imported for job in jobs):
        problems += typed_problems(words, jobs[0].experiment)
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))
    check_one_figure(jobs)
    return Composed(command, jobs, multirun)
