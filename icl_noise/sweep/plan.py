"""Expanding and checking a whole command line before its first job starts."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from icl_noise.errors import UserError
from icl_noise.report.labels import distinguishing
from icl_noise.store.experiments import AXES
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
    return Job.of(parse(cfg), {str(group): name for group, name in choices.items()})


def explained(error: Exception) -> UserError:
    """One of Hydra's errors on one line."""
    return UserError(" ".join(str(error).split("\nConfig search path")[0].split()))


def _expand(cfg: DictConfig) -> list[DictConfig]:
    loader = GlobalHydra.instance().config_loader()
    try:
        axes = [f"{key}={value}" for key, value in (cfg.hydra.sweeper.get("params") or {}).items()]
        arguments = [*axes, *cfg.hydra.overrides.task]
        overrides = OverridesParser.create(loader).parse_overrides(arguments)
        if any(o.key_or_group == "store" and o.is_sweep_override() for o in overrides):
            raise UserError("store: a sweep has one store, not a list of them")
        (grid,) = BasicSweeper.split_arguments(overrides, max_batch_size=None)
        return [loader.load_sweep_config(cfg, job) for job in grid]
    except (HydraException, OmegaConfBaseException) as error:
        raise explained(error) from error


def _check_test_noise(cfg: DictConfig) -> None:
    # Its file is optional in the defaults list (see conf/config.yaml), so Hydra does not object.
    if "test_noise" not in cfg:
        kinds = ", ".join(GlobalHydra.instance().config_loader().get_group_options("noise"))
        chosen = cfg.hydra.runtime.choices.test_noise
        raise UserError(f"test_noise={chosen!r}: should be same or one of {kinds}")


def _sweep_id(jobs: Sequence[JobRecord]) -> str:
    """The same for the same jobs in any order. It names their experiment or swept keys."""
    named = ("task", "dim", "model", "noise", "sigma_train", "test_noise", "recipe", "seed")
    swept = [key for key in named if len({job.settings[key] for job in jobs}) > 1]
    if all(job.settings["test_noise"] == job.settings["noise"] for job in jobs):
        swept = [key for key in swept if key != "test_noise"]
    scales = sorted({Path(job.settings["scale"]).name for job in jobs})
    experiment = jobs[0].settings.get("experiment")
    words = [Path(experiment).name, *scales] if experiment else [*scales, *swept]
    return "-".join([*words, digest(sorted({job.key for job in jobs}))[:8]])


def _check_one_figure(jobs: Sequence[Job]) -> None:
    """One of the paper's figures has room for its own axes and for seeds, and for no others."""
    name = jobs[0].experiment
    if name not in AXES:
        return
    axes, rows = (*AXES[name], "seed"), [job.settings() for job in jobs]
    if absent := [axis for axis in axes if any(axis not in row for row in rows)]:
        raise UserError(f"experiment={name}: its figure needs {absent[0]}, which these jobs lack")
    ordered = [{axis: row[axis] for axis in axes} | row for row in rows]
    if extra := [key for key in distinguishing(ordered) if key not in axes]:
        raise UserError(
            f"experiment={name}: its figure cannot show several values of {', '.join(extra)}; "
            "run it once for each"
        )


def jobs_of(cfg: DictConfig, multirun: bool) -> list[Job]:
    """Raises `UserError` with every bad value in the grid."""
    jobs, problems = [], []
    for job_cfg in _expand(cfg) if multirun else [cfg]:
        try:
            _check_test_noise(job_cfg)
            jobs.append(job_of(job_cfg, job_cfg.hydra.runtime.choices))
        except UserError as error:
            problems += str(error).splitlines()
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))
    _check_one_figure(jobs)
    return jobs


def plan(cfg: DictConfig, multirun: bool) -> SweepRecord:
    jobs = tuple(job.record() for job in jobs_of(cfg, multirun))
    arguments = ["-m"] if multirun else []
    for source in cfg.hydra.runtime.config_sources:
        if source.provider == "command-line":
            arguments += ["--config-dir", source.path]
    arguments += without_store(cfg.hydra.overrides.task)
    launched = datetime.now(UTC).isoformat() if "experiment" in jobs[0].settings else None
    return SweepRecord(id=_sweep_id(jobs), arguments=tuple(arguments), jobs=jobs, launched=launched)
