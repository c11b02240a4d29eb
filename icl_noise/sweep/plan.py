"""Expanding and checking a whole command line before its first job starts."""

from collections.abc import Sequence
from pathlib import Path

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig

from icl_noise.errors import UserError
from icl_noise.store.sweeps import JobRecord, SweepRecord
from icl_noise.sweep.config import parse
from icl_noise.sweep.job import Job
from icl_noise.values import digest

PLAN_FILE = "plan.json"


def store_root(cfg: DictConfig) -> Path:
    return Path(cfg.hydra.runtime.cwd) / Path(str(cfg.store)).expanduser()


def without_store(overrides: Sequence[str]) -> list[str]:
    return [word for word in overrides if not word.startswith("store=")]


def job_of(cfg: DictConfig, choices: DictConfig) -> Job:
    return Job.of(parse(cfg), recipe=choices.recipe, scale=choices.scale)


def _expand(cfg: DictConfig) -> list[DictConfig]:
    loader = GlobalHydra.instance().config_loader()
    axes = cfg.hydra.sweeper.get("params") or {}
    arguments = [f"{key}={value}" for key, value in axes.items()] + list(cfg.hydra.overrides.task)
    try:
        overrides = OverridesParser.create(loader).parse_overrides(arguments)
        if any(o.key_or_group == "store" and o.is_sweep_override() for o in overrides):
            raise UserError("store: a sweep has one store, not a list of them")
        (grid,) = BasicSweeper.split_arguments(overrides, max_batch_size=None)
        return [loader.load_sweep_config(cfg, job) for job in grid]
    except HydraException as error:
        raise UserError(" ".join(str(error).split("\nConfig search path")[0].split())) from error


def _check_test_noise(cfg: DictConfig) -> None:
    # Its file is optional in the defaults list (see conf/config.yaml), so Hydra does not object.
    if "test_noise" not in cfg:
        kinds = ", ".join(GlobalHydra.instance().config_loader().get_group_options("noise"))
        chosen = cfg.hydra.runtime.choices.test_noise
        raise UserError(f"test_noise={chosen!r}: should be same or one of {kinds}")


def _sweep_id(jobs: Sequence[JobRecord]) -> str:
    """The same for the same jobs in any order. It starts with the keys that they sweep."""
    named = ("task", "dim", "model", "noise", "sigma_train", "test_noise", "recipe", "seed")
    swept = [key for key in named if len({job.settings[key] for job in jobs}) > 1]
    if all(job.settings["test_noise"] == job.settings["noise"] for job in jobs):
        swept = [key for key in swept if key != "test_noise"]
    scales = sorted({Path(job.settings["scale"]).name for job in jobs})
    return "-".join([*scales, *swept, digest(sorted({job.key for job in jobs}))[:8]])


def plan(cfg: DictConfig, multirun: bool) -> SweepRecord:
    """Raises `UserError` with every bad value in the grid."""
    jobs, problems = [], []
    for job_cfg in _expand(cfg) if multirun else [cfg]:
        try:
            _check_test_noise(job_cfg)
            jobs.append(job_of(job_cfg, job_cfg.hydra.runtime.choices).record())
        except UserError as error:
            problems += str(error).splitlines()
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))
    arguments = ["-m"] if multirun else []
    for source in cfg.hydra.runtime.config_sources:
        if source.provider == "command-line":
            arguments += ["--config-dir", source.path]
    arguments += without_store(cfg.hydra.overrides.task)
    return SweepRecord(id=_sweep_id(jobs), arguments=tuple(arguments), jobs=tuple(jobs))
