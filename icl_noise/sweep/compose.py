"""The jobs that a command describes. All of it is checked before its first job starts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hydra.errors import ConfigCompositionException, HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from icl_noise.config import overrides, stored_models
from icl_noise.config.experiments import Experiment, included_in, one_experiment_each
from icl_noise.config.grid import (
    Asked,
    Composer,
    axes_of,
    combinations,
    is_search,
    search_space,
)
from icl_noise.config.loader import Loader, compose_config, show
from icl_noise.config.overrides import Command, key_of
from icl_noise.config.schema import parse, resolved
from icl_noise.data import Text
from icl_noise.data.real import is_from_a_file
from icl_noise.errors import UserError
from icl_noise.predictors.base import ChoosesKs
from icl_noise.report.options import find_figure_problems
from icl_noise.store.sweeps import SweepRecord
from icl_noise.sweep import search
from icl_noise.sweep.job import Job, record_of

_INSTEAD = {
    **{key: f"test_{key}" for key in ("task", "inputs", "noise")},
    **{"sigma_train": "sigma_test", "seed": "eval.seed", "train.points": "eval.points"},
}
"""For a key of training, the test's counterpart."""
_OF_TRAINING = {*_INSTEAD, "architecture", "model", "curriculum", "recipe", "train"}
_REPLACING = {"model", "imported", "train.init_from", "architecture", "baseline"}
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
    experiment: Experiment

    @property
    def record(self) -> SweepRecord:
        return record_of(self.command.portable, [job.record for job in self.jobs], self.experiment)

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
    """Print what `--help`, `--cfg` or the like asks for. An experiment shows its first job."""
    assert command.shows
    loader, words = command.loader(), list(command.overrides)
    try:
        if not command.shows.shell_completion:
            words = one_experiment_each(words, loader)[0]
            if problems := overrides.usable_and_problems(words, loader)[1]:
                raise UserError("\n".join(problems))
            if any(key_of(word) == "experiment" for word in words):
                job = _expanded(replace(command, overrides=tuple(words)), loader).jobs[0]
                words = [*job.words, *(word for word in words if key_of(word).startswith("hydra"))]
        show(command.shows, words, loader)
    except _HYDRAS_ERRORS as error:
        raise overrides.explained(error, loader) from error


class _Expanded(NamedTuple):
    cfg: DictConfig
    experiment: Experiment
    jobs: list[Asked]
    search: list[str] | None = None


def _expanded(command: Command, loader: Loader) -> _Expanded:
    name, typed = command.config_name, list(command.overrides)
    # An option may be that of a swept choice. Each job tries it on its own choice.
    shared = [word for word in typed if not _is_an_option(key_of(word), loader)]
    try:
        cfg, is_whole = loader.load_configuration(name, typed, RunMode.MULTIRUN), True
    except ConfigCompositionException:
        cfg, is_whole = loader.load_configuration(name, shared, RunMode.MULTIRUN), False
    hydra, experiment = cfg.hydra, Experiment.read(loader, name, shared)
    if hydra.launcher.get("n_jobs") == 0:
        raise UserError("hydra.launcher.n_jobs=0: should be a number of workers, or -1")
    # Outside a sweep a launcher, a sweeper and a file's axes would have no effect.
    choices, searching = dict(hydra.runtime.choices), is_search(cfg)
    has_a_launcher = choices["hydra/launcher"] not in ("auto", "basic")
    implied = has_a_launcher or searching or axes_of(cfg) or experiment.rules
    if not (command.multirun or implied or hydra.mode == RunMode.MULTIRUN):
        if not is_whole or any(overrides.parsed(w, loader).is_sweep_override() for w in typed):
            loader.load_configuration(name, typed, RunMode.RUN)  # raises, and names the override
        hydra.mode = RunMode.RUN
        return _Expanded(cfg, experiment, [Asked(resolved(cfg), choices, typed)])
    if hydra.mode == RunMode.RUN:
        raise UserError("hydra.mode=RUN: this command is a sweep")
    hydra.mode = RunMode.MULTIRUN
    hydra.overrides.hydra.append("hydra.mode=MULTIRUN")
    grids = list(experiment.grids([*axes_of(cfg), *typed], choices, loader))
    jobs = [
        job
        for words in combinations(grids, searching, loader)
        for job in Composer(cfg, loader, words).jobs()
    ]
    if not searching:
        return _Expanded(cfg, experiment, jobs)
    if len(grids) > 1:
        raise UserError("a search cannot sweep a key that its experiment has conditions on")
    hydra.sweeper.params = None
    if search.is_optuna(hydra.sweeper):
        search.direction_of(hydra.sweeper)
    return _Expanded(cfg, experiment, jobs, search_space(grids[0], loader))


def _is_an_option(key: str, loader: Loader) -> bool:
    group, dot, _ = key.partition(".")
    is_shared = group in ("hydra", "eval")
    return bool(dot and not is_shared and overrides.choices_of(group, loader))


def _idle(jobs: Sequence[Job]) -> dict[str, str]:
    idle: dict[str, str] = {}
    if not any(job.thresholds for job in jobs):
        why = "nothing is searched for without threshold.criteria"
        idle |= dict.fromkeys(("threshold.low", "threshold.high"), why)
    if not any(job.config.estimator for job in jobs) and not any(
        isinstance(part, ChoosesKs) and part.ks == job.config.eval.ks
        for job in jobs
        for part in (*job.baselines.values(), job.config.defence)
    ):
        idle["eval.ks"] = "is for the costly baselines, and none here takes it; add eval=robust"
    if all(reads_text := [isinstance(job.config.test_task, Text) for job in jobs]):
        of_numbers = ("separator", "x_digits", "y_digits", "span", "classes")
        idle |= {f"model.{key}": "is for numbers; task=text has model.words" for key in of_numbers}
    elif not any(reads_text):
        idle["model.words"] = "is for task=text; other tasks have model.classes"
    for key in jobs[0].config.architecture.ignores:
        if all(key in job.config.architecture.ignores for job in jobs):
            idle[key] = f"makes no difference to architecture={jobs[0].config.architecture.name}"
    return idle


def _why_overruled(word: str, jobs: Sequence[Job]) -> str | None:
    """Why an override of the training would change nothing in any of these jobs."""
    key, specs = key_of(word), [job.train for job in jobs if job.config.trains]
    section = key.partition(".")[0]
    instead = None if key == "task.dim" else _INSTEAD.get(key) or _INSTEAD.get(section)
    offer = f"; did you mean {instead}?" if instead else ""
    if not specs:
        if section in _OF_TRAINING - {"task", "model"} or key == "eval.at_steps":
            return f"no job of this command trains a model{offer}"
    elif all(spec.origin for spec in specs):
        if section in _OF_TRAINING and not word.startswith("model=pretrained"):
            return f"an imported or pretrained model is trained already{offer}"
    elif all(spec.init_from for spec in specs):
        of_the_recipe = (f"recipe.{name}" for name in stored_models.OF_THE_NETWORK)
        if section in ("architecture", "model") or key in of_the_recipe:
            return "with train.init_from, the parent decides this"
    return None


def _overruled(jobs: Sequence[Job], asked: Sequence[Asked], given: Sequence[str]) -> Iterator[str]:
    if all(is_from_a_file(own.values.get("task")) for own in asked):  # any model is tested on it
        given = [word for word in given if key_of(word).partition(".")[0] != "task"]
    yield from (f"{word}: {why}" for word in given if (why := _why_overruled(word, jobs)))
    if any(word.startswith(("test_task.dim=", "test_task={")) for word in given):
        for job, own in zip(jobs, asked, strict=True):
            if (dim := own.values["test_task"].get("dim")) not in (None, job.config.task.dim):
                yield f"test_task.dim={dim}: should be task.dim, {job.config.task.dim}"


def _unfit_for_the_paper(jobs: Sequence[Job], asked: Sequence[Asked]) -> Iterator[str]:
    name, words = jobs[0].experiment, {word for own in asked for word in own.words}
    keys = Counter(map(key_of, words))
    if not all(job.config.trains for job in jobs):
        yield f"experiment={name}: the paper's claims are about trained networks"
    elif any(job.config.defence for job in jobs):
        yield f"experiment={name}: the paper's claims are about models without a defence"
    elif all(job.train.origin for job in jobs) and max(keys["sigma_train"], keys["task.dim"]) > 1:
        yield f"experiment={name}: compares ways of training, and this model is trained already"


def _grid(command: Command, loader: Loader) -> Composed:
    typed, problems = overrides.usable_and_problems(command.overrides, loader)
    command = replace(command, overrides=tuple(typed))
    try:
        cfg, experiment, asked, space = _expanded(command, loader)
    except _HYDRAS_ERRORS as error:
        # A choice that was left out may be the cause, as with an option of a misspelt noise.
        raise UserError("\n".join(problems) or overrides.explained(error, loader)) from error
    # What a grid says of a model or a baseline may well be idle for one that replaces it.
    is_replaced = _REPLACING & set(map(key_of, typed))
    of_the_grid = [] if is_replaced else [word for job in asked for word in job.words]
    given = list({key_of(w): w for w in (*experiment.settings, *of_the_grid, *typed)}.values())
    jobs = []
    for job in asked:
        try:
            jobs.append(Job.of(parse(job.values), job.choices))
        except UserError as error:
            problems += str(error).splitlines()
    if len(jobs) == len(asked):
        problems += _overruled(jobs, asked, given)
        if jobs[0].experiment in included_in("all", loader):
            problems += _unfit_for_the_paper(jobs, asked)
    if experiment.figures and not problems:
        kinds = list(dict.fromkeys(kind for job in jobs for kind in job.config.measurements))
        problems += find_figure_problems(
            experiment.figures, [job.record.settings for job in jobs], kinds
        )
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))
    command = replace(command, multirun=cfg.hydra.mode == RunMode.MULTIRUN)
    idle = {key: why for key, why in _idle(jobs).items() if key in map(key_of, given)}
    words = [job.words for job in asked]
    return Composed(command, loader, cfg, jobs, words, space, idle, experiment)


def compose_grids(command: Command) -> list[Composed]:
    """A grid for each experiment. Raises `UserError` with every bad value of the first bad grid."""
    each = one_experiment_each(command.overrides, loader := command.loader())
    grids = [_grid(replace(command, overrides=tuple(words)), loader) for words in each]
    if idle := [key for key in grids[0].idle if all(key in grid.idle for grid in grids)]:
        raise UserError("\n".join(f"{key}: {grids[0].idle[key]}" for key in idle))
    return grids
