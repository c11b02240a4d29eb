"""A search by Optuna: one objective, and a study in a database that a repeat carries on."""

import os
from pathlib import Path

from omegaconf import DictConfig

from icl_noise.errors import UserError
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SEARCH, JobRecord, SweepRecord, find_sweep
from icl_noise.sweep.launch import JOB_FILE
from icl_noise.values import digest


def is_optuna(sweeper: DictConfig) -> bool:
    return bool(sweeper._target_.endswith(".OptunaSweeper"))


def direction_of(sweeper: DictConfig) -> str:
    direction = str(getattr(sweeper.direction, "name", sweeper.direction))
    if direction not in ("minimize", "maximize"):
        raise UserError(
            f"hydra.sweeper.direction={direction}: should be minimize or maximize, "
            "since a job returns one error"
        )
    return direction


def _resume(sweeper: DictConfig) -> None:
    """Leave the sweeper those trials to run that its stored study lacks."""
    import optuna
    from optuna.trial import TrialState
    from sqlalchemy.exc import SQLAlchemyError

    name, direction = sweeper.study_name, direction_of(sweeper)
    try:
        study = optuna.create_study(
            sweeper.storage, study_name=name, direction=direction, load_if_exists=True
        )
    except AssertionError as error:
        raise UserError(
            "hydra.sweeper.storage: Optuna needs: pip install 'sqlalchemy<2'"
        ) from error
    except (SQLAlchemyError, ImportError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"hydra.sweeper.storage={sweeper.storage}: {reason}") from error
    if (stored := study.direction.name.lower()) != direction:
        raise UserError(f"hydra.sweeper.direction={direction}: the study {name} is to {stored}")
    trials = study.trials
    finished = [trial.params for trial in trials if trial.state.is_finished()]
    waiting = [t.system_attrs.get("fixed_params") for t in trials if t.state == TrialState.WAITING]
    for trial in trials:
        # An interrupted trial comes first, and its training goes on from its checkpoint.
        if trial.state == TrialState.RUNNING and trial.params not in (*finished, *waiting, {}):
            study.enqueue_trial(trial.params)
            waiting.append(trial.params)
    sweeper.n_trials = max(0, sweeper.n_trials - len(finished))
    # From the same seed the sampler would draw the first trials again.
    if sweeper.sampler.get("seed") is not None:
        sweeper.sampler.seed += len(trials)


def id_of(sweeper: DictConfig, ends: SweepRecord) -> str:
    """A study in a database keeps its id, and is carried on."""
    os.environ.setdefault("SQLALCHEMY_SILENCE_UBER_WARNING", "1")  # Optuna would set it off
    if not (is_optuna(sweeper) and sweeper.storage):
        return SEARCH + os.urandom(4).hex()
    name = sweeper.study_name or digest([ends.id, direction_of(sweeper)])
    search_id = SEARCH + digest([name, sweeper.storage])[:8]
    sweeper.study_name = sweeper.study_name or search_id
    _resume(sweeper)
    return search_id


def tried(sweep: SweepRecord, store: Store, logs: Path) -> SweepRecord:
    """The record of a search: this launch's trials, then those that earlier ones finished."""
    started = sorted(map(read_json, logs.rglob(JOB_FILE)), key=lambda job: job["number"])
    jobs = [JobRecord.model_validate(job["job"]) for job in started]
    if (store.sweeps / f"{sweep.id}.json").exists():
        keys, earlier = {job.key for job in jobs}, find_sweep(store, sweep.id).jobs
        jobs += [job for job in earlier if job.key not in keys and not job.missing(store)]
    return sweep.model_copy(update={"jobs": tuple(jobs)})
