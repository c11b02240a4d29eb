"""The jobs that a command describes. All of it is checked before its first job starts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hydra.errors import ConfigCompositionException, HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from icl_noise.config import overrides, stored_models
from icl_noise.config.grid import (
    Asked,
    Composer,
    axes_of,
    combinations,
    is_search,
    search_space,
    unread,
)
from icl_noise.config.loader import CONF, Loader, compose_config, show
from icl_noise.config.overrides import Command, loader_for
from icl_noise.config.schema import ONLY_REFERRED_TO, parse, resolved
from icl_noise.config.stored_models import key_of
from icl_noise.errors import UserError
from icl_noise.predictors.base import WithKs
from icl_noise.store.experiments import AXES, why_not_one_figure
from icl_noise.sweep import search
from icl_noise.sweep.job import Job

_HYDRAS_ERRORS = (HydraException, OmegaConfBaseException, ValueError)


class Composed(NamedTuple):
    command: Command
    """With one experiment, and with `-m` if that is implied."""
    loader: Loader
    cfg: DictConfig
    """The command's own config, which names its launcher, its sweeper and its log folder."""
    jobs: list[Job]
    """For a search, those at the ends of its intervals."""
    words: list[Sequence[str]]
    """Each job's overrides."""
    search: Sequence[str] | None
    """The overrides for a sweeper that chooses the jobs as it goes, if there is one."""
    idle: dict[str, str]
    """By key, why a value that the user gave changes nothing in this grid."""

    @property
    def is_search(self) -> bool:
        return self.search is not None

    @property
    def is_on_slurm(self) -> bool:
        return bool(self.cfg.hydra.launcher._target_.endswith("SlurmLauncher"))


def compose_job(*words: str) -> Job:
    cfg = compose_config(*words)
    return Job.of(parse(resolved(cfg)), dict(cfg.hydra.runtime.choices))


def describe(command: Command) -> None:
    """Print what `--help`, `--cfg` or the like asks for."""
    assert command.shows
    with loader_for(command) as loader:
        words = list(command.overrides)
        try:
            if not command.shows.shell_completion:
                words = overrides.one_experiment_each(words, loader)[0]
                if problems := overrides.usable_and_problems(words, loader)[1]:
                    raise UserError("\n".join(problems))
            show(command.shows, words, loader)
        except _HYDRAS_ERRORS as error:
            raise overrides.explained(error, loader) from error


def _expanded(
    command: Command, loader: Loader
) -> tuple[DictConfig, list[Asked], list[DictConfig], list[str] | None]:
    """The command's own config, its jobs, a config for each shape of job, and any search."""
    name, typed = command.config_name or "config", list(command.overrides)
    try:
        cfg, is_whole = loader.load_configuration(name, typed, RunMode.MULTIRUN), True
    except ConfigCompositionException:
        # An option may be that of a swept choice. Each job tries it on its own choice.
        kept = [word for word in typed if not _is_an_option(key_of(word), loader)]
        cfg, is_whole = loader.load_configuration(name, kept, RunMode.MULTIRUN), False
    hydra = cfg.hydra
    if hydra.launcher.get("n_jobs") == 0:
        raise UserError("hydra.launcher.n_jobs=0: should be a number of workers, or -1")
    # Outside a sweep a launcher, a sweeper and a file's axes would have no effect.
    launcher = hydra.runtime.choices["hydra/launcher"]
    implied = launcher not in ("auto", "basic") or is_search(cfg) or axes_of(cfg)
    if not (command.multirun or implied or hydra.mode == RunMode.MULTIRUN):
        if not is_whole or any(overrides.parsed(w, loader).is_sweep_override() for w in typed):
            loader.load_configuration(name, typed, RunMode.RUN)  # raises, and names the override
        hydra.mode = RunMode.RUN
        return cfg, [Asked(resolved(cfg), dict(hydra.runtime.choices), typed)], [cfg], None
    if hydra.mode == RunMode.RUN:
        raise UserError("hydra.mode=RUN: this command is a sweep")
    hydra.mode = RunMode.MULTIRUN
    hydra.overrides.hydra.append("hydra.mode=MULTIRUN")
    axes = overrides.last_of_each([*axes_of(cfg), *typed], loader)
    composer = Composer(cfg, loader, combinations(axes, is_search(cfg), loader))
    jobs, space = list(composer.jobs()), None
    if is_search(cfg):
        space, hydra.sweeper.params = search_space(axes, loader), None
    if search.is_optuna(hydra.sweeper):
        search.direction_of(hydra.sweeper)
    return cfg, jobs, list(composer.configs.values()), space


def _is_an_option(key: str, loader: Loader) -> bool:
    group, dot, _ = key.partition(".")
    is_shared = group in ("hydra", "eval", *ONLY_REFERRED_TO)
    return bool(dot and not is_shared and overrides.choices_of(group, loader))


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


def _overruled(jobs: Sequence[Job], asked: Sequence[Asked], given: Sequence[str]) -> Iterator[str]:
    specs = [job.train for job in jobs if job.config.trains]
    if len(specs) < len(jobs) and jobs[0].experiment in AXES:
        yield f"experiment={jobs[0].experiment}: the paper's claims are about trained networks"
    if not specs:
        yield from stored_models.overruled_without_training(given)
    elif all(spec.origin for spec in specs):
        yield from stored_models.overruled_by_a_stored_model(given, jobs[0].experiment)
    elif all(spec.init_from for spec in specs):
        yield from stored_models.overruled_by_a_parent(given)
    if "test_task.dim" in map(key_of, given):
        for job, one in zip(jobs, asked, strict=True):
            if (dim := one.values["test_task"].get("dim")) != job.config.task.dim:
                yield f"test_task.dim={dim}: should be task.dim, {job.config.task.dim}"


def _grid(command: Command, loader: Loader) -> Composed:
    typed, problems = overrides.usable_and_problems(command.overrides, loader)
    command = replace(command, overrides=tuple(typed))
    try:
        cfg, asked, configs, space = _expanded(command, loader)
        unread_keys = unread(typed, configs, loader)
        written = loader.written(command.config_name or "config", typed, CONF)
        given = list({key_of(word): word for word in (*written, *typed)}.values())
    except _HYDRAS_ERRORS as error:
        # A choice that was left out may be the cause, as with an option of a misspelt noise.
        raise UserError("\n".join(problems) or overrides.explained(error, loader)) from error
    jobs = []
    for one in asked:
        try:
            jobs.append(Job.of(parse(one.values), one.choices))
        except UserError as error:
            problems += str(error).splitlines()
    if len(jobs) == len(asked):
        problems += _overruled(jobs, asked, given)
    if not problems and (why := why_not_one_figure([job.record.settings for job in jobs])):
        problems.append(why)
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))
    command = replace(command, multirun=cfg.hydra.mode == RunMode.MULTIRUN)
    keys = set(map(key_of, given))
    idle = {key: why for key, why in _idle(jobs, unread_keys).items() if key in keys}
    return Composed(command, loader, cfg, jobs, [one.words for one in asked], space, idle)


def compose_grids(command: Command) -> list[Composed]:
    """A grid for each experiment. Raises `UserError` with every bad value of the first bad grid."""
    with loader_for(command) as loader:
        each = overrides.one_experiment_each(command.overrides, loader)
        grids = [_grid(replace(command, overrides=tuple(words)), loader) for words in each]
    if idle := [key for key in grids[0].idle if all(key in grid.idle for grid in grids)]:
        raise UserError("\n".join(f"{key}: {grids[0].idle[key]}" for key in idle))
    return grids
