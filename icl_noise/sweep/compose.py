"""Turn a command into its jobs, and check every job before the first one starts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from icl_noise.config.command import Command
from icl_noise.config.composer import Composer, get_built_in_composer
from icl_noise.config.conflicts import raise_problems
from icl_noise.config.experiments import Experiment, expand_command, list_included, split_command
from icl_noise.config.overrides import check_override, get_key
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
_PARENTS_KEYS = {f"recipe.{key}" for key in NETWORK_KEYS}
_NUMBER_KEYS = {f"model.{key}" for key in ("separator", "x_digits", "y_digits", "span", "classes")}


class Grid(NamedTuple):
    """The checked jobs of a command, or of one of its experiments."""

    command: Command
    experiment: Experiment
    jobs: list[Job]

    @property
    def record(self) -> SweepRecord:
        arguments = self.command.list_portable_arguments()
        return make_sweep_record(arguments, [job.record for job in self.jobs], self.experiment)

    @property
    def launcher_class(self) -> str:
        return str(self.jobs[0].settings.launcher["_target_"]).rpartition(".")[2]


def compose_job(*overrides: str) -> Job:
    """Return one checked job, from the built-in config files."""
    return Job(get_built_in_composer().compose(overrides))


def _explain_unused_training_key(key: str, job: Job) -> str | None:
    """Say why a key of the training changes nothing in this job."""
    section = key.partition(".")[0]
    if section == "task" and is_from_a_file(job.settings.values.get("task")):
        return None  # any model is tested on the file
    test_key = None if key == "task.dim" else _TEST_KEYS.get(key) or _TEST_KEYS.get(section)
    advice = f"; did you mean {test_key}?" if test_key else ""
    if not job.config.trains:
        if section in _TRAINING_KEYS - {"task", "model"} or key == "eval.at_steps":
            return f"no job of this command trains a model{advice}"
    elif job.train.origin:
        names_the_model = key == "model" and job.settings.values.get("imported") is None
        if section in _TRAINING_KEYS and not names_the_model:
            return f"an imported or pretrained model is trained already{advice}"
    elif job.train.init_from and (section in ("architecture", "model") or key in _PARENTS_KEYS):
        return "with train.init_from, the parent decides this"
    return None


def _explain_unused_key(key: str, job: Job) -> str | None:
    """Say why a key changes nothing in this job."""
    config, reads_text = job.config, isinstance(job.config.test_task, Text)
    if key in ("threshold.low", "threshold.high") and not job.thresholds:
        return "nothing is searched for without threshold.criteria"
    if key == "eval.ks" and not config.estimator:
        parts = (*job.baselines.values(), config.defence)
        if not any(isinstance(part, ChoosesKs) and part.ks == config.eval.ks for part in parts):
            return "is for the costly baselines, and none here takes it; add eval=robust"
    if key in _NUMBER_KEYS and reads_text:
        return "is for numbers; task=text has model.words"
    if key == "model.words" and not reads_text:
        return "is for task=text; other tasks have model.classes"
    if key in config.architecture.ignores:
        return f"makes no difference to architecture={config.architecture.name}"
    return _explain_unused_training_key(key, job)


def _check_overrides_act(typed: Sequence[str], jobs: Sequence[Job]) -> Iterator[str]:
    """Yield a line for each override that changes nothing in any of a command's jobs."""
    overrides = list(typed)
    # What an experiment says of a model or a baseline need not suit one that replaces it.
    if not _PREDICTOR_KEYS & set(map(get_key, typed)):
        overrides = [override for job in jobs for override in job.settings.overrides] + overrides
    networks_first = sorted(jobs, key=lambda job: not job.config.trains)
    for key, override in {get_key(o): o.lstrip("+") for o in overrides}.items():
        if all(_explain_unused_key(key, job) for job in jobs):
            yield f"{override}: {_explain_unused_key(key, networks_first[0])}"
        if override.startswith(("test_task.dim=", "test_task={")):
            for job in jobs:
                dim = job.settings.values["test_task"].get("dim")
                if dim not in (None, job.config.task.dim):
                    yield f"test_task.dim={dim}: should be task.dim, {job.config.task.dim}"


def _check_paper_experiment(jobs: Sequence[Job]) -> Iterator[str]:
    name = jobs[0].experiment
    values = Counter(map(get_key, {o for job in jobs for o in job.settings.overrides}))
    sweeps_training = values["sigma_train"] > 1 or values["task.dim"] > 1
    if not all(job.config.trains for job in jobs):
        yield f"experiment={name}: the paper's claims are about trained networks"
    elif any(job.config.defence for job in jobs):
        yield f"experiment={name}: the paper's claims are about models without a defence"
    elif sweeps_training and all(job.train.origin for job in jobs):
        yield f"experiment={name}: compares ways of training, and this model is trained already"


def _compose_grid(command: Command, composer: Composer, problems: list[str]) -> Grid:
    """Return the grid of one experiment at most, unless it adds to the `problems` so far."""
    try:
        experiment, job_overrides = expand_command(command, composer)
        composed = list(map(composer.compose, job_overrides))
    except UserError as error:
        # A bad override that was left out may be the cause, as with an option of a misspelt noise.
        raise UserError("\n".join(problems) or str(error)) from error
    jobs = []
    for settings in composed:
        try:
            jobs.append(Job(settings))
        except UserError as error:
            problems += str(error).splitlines()
    raise_problems(problems)
    if jobs[0].experiment in list_included("all", composer.files):
        raise_problems(_check_paper_experiment(jobs))
    if experiment.figures:
        probes = list(dict.fromkeys(kind for job in jobs for kind in job.config.measurements))
        labels = [job.record.settings for job in jobs]
        raise_problems(find_figure_problems(experiment.figures, labels, probes))
    return Grid(command, experiment, jobs)


def compose_grids(command: Command, composer: Composer | None = None) -> list[Grid]:
    """Return a grid for each experiment, or raise `UserError` with a line for each fault."""
    composer = composer or Composer(command.config_dir)
    faults = {override: check_override(override, composer.files) for override in command.overrides}
    problems = [line for lines in faults.values() for line in lines]
    command = replace(command, overrides=tuple(o for o in command.overrides if not faults[o]))
    grids = [_compose_grid(c, composer, problems) for c in split_command(command, composer.files)]
    raise_problems(_check_overrides_act(command.overrides, [job for g in grids for job in g.jobs]))
    return grids
