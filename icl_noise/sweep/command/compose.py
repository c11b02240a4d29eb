"""The jobs that a command describes. All of it is checked before its first job starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hydra import compose, initialize_config_dir
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from icl_noise.errors import UserError
from icl_noise.predictors.base import WithKs
from icl_noise.store.experiments import AXES, why_not_one_figure
from icl_noise.sweep.command import overrides
from icl_noise.sweep.command.grid import Asked, Composer, axes_of, combinations, is_search, unread
from icl_noise.sweep.command.hydra_private import use_config_dir
from icl_noise.sweep.command.line import Command
from icl_noise.sweep.jobs import stored_models
from icl_noise.sweep.jobs.config import parse, resolved
from icl_noise.sweep.jobs.job import Job

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel holds conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


class Composed(NamedTuple):
    command: Command
    """As Hydra is to get it: one experiment, with `-m` and all else that it implies."""
    jobs: list[Job]
    """For a search, those at the ends of its intervals."""
    is_search: bool
    is_on_slurm: bool
    idle: dict[str, str]
    """By key, why a typed override changes nothing in this grid."""


def compose_config(*words: str) -> DictConfig:
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose("config", list(words), return_hydra_config=True)


def compose_job(*words: str) -> Job:
    cfg = compose_config(*words)
    return Job.of(parse(resolved(cfg), words), dict(cfg.hydra.runtime.choices))


@contextmanager
def loader_for(command: Command) -> Iterator[ConfigLoader]:
    use_config_dir(command.config_dir)
    # Hydra takes a relative --config-path from the folder of `hydra.main`.
    folder = _PACKAGE / "sweep" / command.config_path if command.config_path else CONF
    with initialize_config_dir(str(folder), version_base="1.3"):
        yield GlobalHydra.instance().config_loader()


def _expanded(
    command: Command, loader: ConfigLoader
) -> tuple[Command, DictConfig, list[Asked], list[DictConfig]]:
    """The command for Hydra, its own config, its jobs, and a config for each shape of job."""
    name, typed = command.config_name or "config", list(command.overrides)
    words = overrides.for_each_swept_choice(typed, loader)
    cfg = loader.load_configuration(name, words, RunMode.MULTIRUN)
    # Outside a sweep Hydra would silently ignore a launcher, a sweeper and a file's axes.
    implied = (
        cfg.hydra.runtime.choices["hydra/launcher"] != "basic" or is_search(cfg) or axes_of(cfg)
    )
    if not (command.multirun or implied or cfg.hydra.mode == RunMode.MULTIRUN):
        if any(overrides.parsed(word, loader).is_sweep_override() for word in typed):
            loader.load_configuration(name, typed, RunMode.RUN)  # raises, and names the override
        return command, cfg, [Asked(resolved(cfg), dict(cfg.hydra.runtime.choices), typed)], [cfg]
    if cfg.hydra.mode == RunMode.RUN:
        raise UserError("hydra.mode=RUN: this command is a sweep")
    if not is_search(cfg):
        keys = {word.partition("=")[0] for word in words}
        axes = [axis for axis in axes_of(cfg) if axis.partition("=")[0] not in keys]
        spelt = [one for axis in axes if (one := overrides.spelt_out(axis, loader)) != axis]
        words = [*spelt, *(overrides.spelt_out(word, loader) for word in words)]
    composer = Composer(cfg, loader, combinations(cfg, words, loader))
    jobs = list(composer.jobs())
    sweep = replace(command, overrides=tuple(words), multirun=True)
    return sweep, cfg, jobs, list(composer.configs.values())


def _idle(jobs: Sequence[Job], unread_keys: set[str]) -> dict[str, str]:
    idle = dict.fromkeys(unread_keys, "no job reads it; did you mean to choose an experiment?")
    if not any(job.thresholds for job in jobs):
        why = "nothing is searched for without threshold.criteria"
        idle |= dict.fromkeys(("threshold.low", "threshold.high"), why)
    if not any(
        isinstance(one, WithKs) and one.ks == job.config.eval.ks
        for job in jobs
        for one in job.baselines.values()
    ):
        idle["eval.ks"] = "is for the costly baselines, and none here takes it; add eval=robust"
    for key in jobs[0].config.architecture.ignores:
        if all(key in job.config.architecture.ignores for job in jobs):
            idle[key] = f"makes no difference to architecture={jobs[0].config.architecture.name}"
    return idle


def _overruled(jobs: Sequence[Job], typed: Sequence[str]) -> Iterator[str]:
    specs = [job.train for job in jobs if job.config.trains]
    if len(specs) < len(jobs) and jobs[0].experiment in AXES:
        yield f"experiment={jobs[0].experiment}: the paper's claims are about trained networks"
    if not specs:
        yield from stored_models.overruled_without_training(typed)
    elif all(spec.origin for spec in specs):
        yield from stored_models.overruled_by_a_stored_model(typed, jobs[0].experiment)
    elif all(spec.init_from for spec in specs):
        yield from stored_models.overruled_by_a_parent(typed)


def _grid(command: Command, loader: ConfigLoader) -> Composed:
    typed, problems = overrides.usable_and_problems(command.overrides, loader)
    words = overrides.with_finetuning_defaults(typed, loader)
    try:
        command, cfg, asked, configs = _expanded(replace(command, overrides=tuple(words)), loader)
        unread_keys = unread(typed, configs, loader)
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        # A choice that was left out may be the cause, as with an option of a misspelt noise.
        raise UserError("\n".join(problems) or overrides.explained(error, loader)) from error
    jobs = []
    for one in asked:
        try:
            jobs.append(Job.of(parse(one.values, one.words), one.choices))
        except UserError as error:
            problems += str(error).splitlines()
    if len(jobs) == len(asked):
        problems += _overruled(jobs, typed)
    if not problems and (why := why_not_one_figure([job.record.settings for job in jobs])):
        problems.append(why)
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))
    is_on_slurm = cfg.hydra.launcher._target_.endswith("SlurmLauncher")
    return Composed(command, jobs, is_search(cfg), is_on_slurm, _idle(jobs, unread_keys))


def compose_grids(command: Command) -> list[Composed]:
    """A grid for each experiment. Raises `UserError` with every bad value of the first bad grid."""
    with loader_for(command) as loader:
        each = overrides.one_experiment_each(command.overrides, loader)
        grids = [_grid(replace(command, overrides=tuple(words)), loader) for words in each]
    keys = dict.fromkeys(map(stored_models.key_of, command.overrides))
    if idle := [key for key in keys if all(key in grid.idle for grid in grids)]:
        raise UserError("\n".join(f"{key}: {grids[0].idle[key]}" for key in idle))
    return grids
