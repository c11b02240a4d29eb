"""A search by Optuna: one objective, and a study in a database that a repeat carries on."""

from omegaconf import DictConfig

from icl_noise.errors import UserError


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


def resume(sweeper: DictConfig) -> None:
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
