"""Turn a command into its jobs, and check every job before the first one starts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from icl_noise.config.command import Command
from icl_noise.config.composer import Composer, JobSettings, get_built_in_composer
from icl_noise.config.experiments import Experiment, list_included, split_by_experiment
from icl_noise.config.files import ConfigFiles
from icl_noise.config.overrides import check_override, get_key, parse_override
from icl_noise.config.schema import parse_config
from icl_noise.config.stored_models import NETWORK_KEYS
from icl_noise.data import Text
from icl_noise.data.real import is_from_a_file
from icl_noise.errors import UserError
from icl_noise.predictors.base import ChoosesKs
from icl_noise.report.options import find_figure_problems
from icl_noise.store.sweeps import SweepRecord
from icl_noise.sweep.job import Job, make_sweep_record

_TEST_KEYS = {
    "task": "test_task",
    "inputs": "test_inputs",
    "noise": "test_noise",
    "sigma_train": "sigma_test",
    "seed": "eval.seed",
    "train.points": "eval.points",
}
"""For a key of training, the test's counterpart."""
_TRAINING_KEYS = {*_TEST_KEYS, "architecture", "model", "curriculum", "recipe", "train"}
_PREDICTOR_KEYS = {"model", "imported", "train.init_from", "architecture", "baseline"}


class Grid(NamedTuple):
    """The checked jobs of a command, or of one of its experiments."""

    command: Command
    experiment: Experiment
    settings: list[JobSettings]
    jobs: list[Job]

    @property
    def record(self) -> SweepRecord:
        arguments = self.command.list_portable_arguments()
        return make_sweep_record(arguments, [job.record for job in self.jobs], self.experiment)

    @property
    def launcher_class(self) -> str:
        return str(self.settings[0].launcher["_target_"]).rpartition(".")[2]

    def list_given_overrides(self) -> list[str]:
        """Return the overrides that must have an effect, one for each key."""
        overrides = list(self.command.overrides)
        # What an experiment says of a model or a baseline need not suit one that replaces it.
        if not _PREDICTOR_KEYS & set(map(get_key, overrides)):
            overrides = [o for job in self.settings for o in job.overrides] + overrides
        return list({get_key(o): o.lstrip("+") for o in overrides}.values())


def compose_job(*overrides: str) -> Job:
    """Return one checked job, from the built-in config files."""
    settings = get_built_in_composer().compose(overrides)
    return Job.from_config(parse_config(settings.values), settings.choices)


def expand_command(command: Command, composer: Composer) -> tuple[Experiment, list[list[str]]]:
    """Return the experiment of a command that has at most one, and each job's overrides."""
    experiment = Experiment()
    for override in map(parse_override, command.overrides):
        if override.key_or_group == "experiment":
            experiment.add_file(str(override.value()), composer.files)
        elif override.is_sweep_override() and not command.is_sweep:
            raise UserError(f"{override.input_line}: several values make a sweep, which needs -m")
    return experiment, experiment.list_jobs(command.overrides, composer)


def _explain_unused_training_key(override: str, jobs: Sequence[Job]) -> str | None:
    """Say why an override of the training would change nothing in any of these jobs."""
    key, specs = get_key(override), [job.train for job in jobs if job.config.trains]
    section = key.partition(".")[0]
    test_key = None if key == "task.dim" else _TEST_KEYS.get(key) or _TEST_KEYS.get(section)
    advice = f"; did you mean {test_key}?" if test_key else ""
    if not specs:
        if section in _TRAINING_KEYS - {"task", "model"} or key == "eval.at_steps":
            return f"no job of this command trains a model{advice}"
    elif all(spec.origin for spec in specs):
        if section in _TRAINING_KEYS and not override.startswith("model=pretrained"):
            return f"an imported or pretrained model is trained already{advice}"
    elif all(spec.init_from for spec in specs):
        recipe_keys = (f"recipe.{name}" for name in NETWORK_KEYS)
        if section in ("architecture", "model") or key in recipe_keys:
            return "with train.init_from, the parent decides this"
    return None


def _check_training_overrides(grid: Grid) -> Iterator[str]:
    given = grid.list_given_overrides()
    if all(is_from_a_file(job.values.get("task")) for job in grid.settings):
        # Any model is tested on the file, so the task's keys always have an effect.
        given = [override for override in given if get_key(override).split(".")[0] != "task"]
    for override in given:
        if reason := _explain_unused_training_key(override, grid.jobs):
            yield f"{override}: {reason}"
    if any(override.startswith(("test_task.dim=", "test_task={")) for override in given):
        for job, settings in zip(grid.jobs, grid.settings, strict=True):
            dim = settings.values["test_task"].get("dim")
            if dim not in (None, job.config.task.dim):
                yield f"test_task.dim={dim}: should be task.dim, {job.config.task.dim}"


def _check_paper_experiment(grid: Grid) -> Iterator[str]:
    jobs, name = grid.jobs, grid.jobs[0].experiment
    values = Counter(map(get_key, {o for job in grid.settings for o in job.overrides}))
    sweeps_training = values["sigma_train"] > 1 or values["task.dim"] > 1
    if not all(job.config.trains for job in jobs):
        yield f"experiment={name}: the paper's claims are about trained networks"
    elif any(job.config.defence for job in jobs):
        yield f"experiment={name}: the paper's claims are about models without a defence"
    elif sweeps_training and all(job.train.origin for job in jobs):
        yield f"experiment={name}: compares ways of training, and this model is trained already"


def _find_unused_keys(grid: Grid) -> dict[str, str]:
    """Return each given key that changes nothing in this grid, with the reason."""
    jobs, reasons = grid.jobs, {}
    if not any(job.thresholds for job in jobs):
        for key in ("threshold.low", "threshold.high"):
            reasons[key] = "nothing is searched for without threshold.criteria"
    if not any(job.config.estimator for job in jobs) and not any(
        isinstance(part, ChoosesKs) and part.ks == job.config.eval.ks
        for job in jobs
        for part in (*job.baselines.values(), job.config.defence)
    ):
        reasons["eval.ks"] = "is for the costly baselines, and none here takes it; add eval=robust"
    reads_text = [isinstance(job.config.test_task, Text) for job in jobs]
    if all(reads_text):
        for key in ("separator", "x_digits", "y_digits", "span", "classes"):
            reasons[f"model.{key}"] = "is for numbers; task=text has model.words"
    elif not any(reads_text):
        reasons["model.words"] = "is for task=text; other tasks have model.classes"
    architecture = jobs[0].config.architecture
    for key in architecture.ignores:
        if all(key in job.config.architecture.ignores for job in jobs):
            reasons[key] = f"makes no difference to architecture={architecture.name}"
    given = set(map(get_key, grid.list_given_overrides()))
    return {key: reason for key, reason in reasons.items() if key in given}


def _compose_grid(command: Command, composer: Composer) -> Grid:
    """Return the grid of one experiment at most, or raise `UserError` with a line a fault."""
    faults = {override: check_override(override, composer.files) for override in command.overrides}
    problems = [line for lines in faults.values() for line in lines]
    command = replace(command, overrides=tuple(o for o in command.overrides if not faults[o]))
    try:
        experiment, job_overrides = expand_command(command, composer)
        grid = Grid(command, experiment, list(map(composer.compose, job_overrides)), [])
    except UserError as error:
        # A bad override that was left out may be the cause, as with an option of a misspelt noise.
        raise UserError("\n".join(problems) or str(error)) from error
    for settings in grid.settings:
        try:
            grid.jobs.append(Job.from_config(parse_config(settings.values), settings.choices))
        except UserError as error:
            problems += str(error).splitlines()
    if len(grid.jobs) == len(grid.settings):
        problems += _check_training_overrides(grid)
        if grid.jobs[0].experiment in list_included("all", composer.files):
            problems += _check_paper_experiment(grid)
    if experiment.figures and not problems:
        probes = list(dict.fromkeys(kind for job in grid.jobs for kind in job.config.measurements))
        labels = [job.record.settings for job in grid.jobs]
        problems += find_figure_problems(experiment.figures, labels, probes)
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))
    return grid


def compose_grids(command: Command, composer: Composer | None = None) -> list[Grid]:
    """Return a grid for each experiment, or raise `UserError` for the first grid with a fault."""
    composer = composer or Composer(ConfigFiles(command.config_dir))
    grids = [
        _compose_grid(replace(command, overrides=tuple(overrides)), composer)
        for overrides in split_by_experiment(command.overrides, composer.files)
    ]
    first, *others = map(_find_unused_keys, grids)
    if unused := [key for key in first if all(key in other for other in others)]:
        raise UserError("\n".join(f"{key}: {first[key]}" for key in unused))
    return grids
