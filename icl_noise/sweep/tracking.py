"""Starting and finishing a job's W&B run. A failure of W&B is a warning, and never ends the job."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from icl_noise.config.schema import WandbConfig
from icl_noise.specs.fingerprints import fingerprints
from icl_noise.specs.settings import with_underscores
from icl_noise.store.files import write_json
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import JobRecord
from icl_noise.sweep.wandb_metrics import MetricLogger
from icl_noise.training.runtime import OnHistory
from icl_noise.values import digest

if TYPE_CHECKING:
    import wandb

log = logging.getLogger(__name__)

OFFLINE_MARK = "wandb-offline"
UNLOGGED_MARK = "wandb-unlogged"
_UNREACHABLE_MARK = "wandb-unreachable"
"""Once W&B has failed to answer, the command's later jobs do not wait for it again."""
_SECONDS_TO_START = 15
_DESTINATION_VARIABLES = ("WANDB_BASE_URL", "WANDB_RUN_ID", "WANDB_SWEEP_ID")


class JobContext(NamedTuple):
    """A job's sweep, its folders of logs, and its number, which is None for a single job."""

    sweep_id: str
    launch_logs: Path
    job_logs: Path
    number: int | None


def _automatic_modes() -> list[str]:
    """Return the modes to try in turn for `wandb.mode=auto`."""
    import wandb

    # `wandb.login` returns False while the caller has a run open, so follow that run.
    mode = (wandb.run or wandb.setup()).settings.mode
    if mode in ("offline", "dryrun", "disabled"):
        return [mode]
    return (
        ["online", "offline"]
        if wandb.run or wandb.login(prompt=False, verify=False)
        else ["offline"]
    )


def _init_options(
    job: JobRecord, store: Store, config: WandbConfig, context: JobContext
) -> dict[str, Any]:
    """Return the arguments of `wandb.init`, but for the mode. W&B's variables beat our defaults."""
    settings = job.settings
    words = [settings["model"], settings["noise"], f"{settings['sigma_train']:g}"]
    if settings["defence"] != "none":
        words.append(settings["defence"])
    words.append(settings.get("imported") or f"seed {settings['seed']}")
    run_id = os.environ.get("WANDB_RUN_ID")
    if run_id and context.number:  # each job of a sweep needs an id of its own
        run_id = f"{run_id}-{context.sweep_id[-8:]}-{context.number}"
    return {
        "project": config.project,
        "entity": config.entity,
        "id": run_id,
        "dir": os.environ.get("WANDB_DIR") or store.root,
        "group": os.environ.get("WANDB_RUN_GROUP") or context.sweep_id,
        "job_type": os.environ.get("WANDB_JOB_TYPE") or "train",
        "name": os.environ.get("WANDB_NAME") or " ".join(words),
        "reinit": "create_new",  # leaves the caller's own run open
        "config": {with_underscores(key): value for key, value in settings.items()}
        | {"run_id": job.run_id, "sweep": context.sweep_id},
        "settings": {
            "silent": True,
            "console": "off",
            "init_timeout": min(config.timeout, _SECONDS_TO_START),
            "finish_timeout": config.timeout,
            "finish_timeout_raises": True,
            # The metadata has the command line, and so the path of a user's data.
            "x_disable_meta": "task.contents" in settings or "test_task.contents" in settings,
        },
    }


def _start_run(
    modes: list[str], options: dict[str, Any], context: JobContext
) -> "wandb.Run | None":
    """Start a run in the first mode that works."""
    import wandb

    unreachable = context.launch_logs / _UNREACHABLE_MARK
    for mode in modes:
        if mode == "online" and unreachable.exists():
            continue
        try:
            run = wandb.init(mode=mode, **options)  # type: ignore[arg-type]
        except Exception as error:
            log.warning("  W&B could not start %s, which changes no result: %s", mode, error)
            unreachable.touch()
            continue
        if run.offline:
            (context.job_logs / OFFLINE_MARK).write_text(str(Path(run.dir).parents[1]), "utf-8")
        else:
            log.info("  W&B: %s", run.url)
        return run
    return None


@contextmanager
def _warn_on_error(errors: list[Exception]) -> Iterator[None]:
    """Catch an error of W&B's, add it to `errors`, and log it if it is the first."""
    try:
        yield
    except Exception as error:
        if not errors:
            log.warning("  W&B failed, which changes no result: %r", error)
        errors.append(error)


def _stop_service() -> None:
    """Stop W&B's helper process, and clear what W&B set in this one."""
    import wandb

    with suppress(Exception, SystemExit):  # it exits if that process has crashed
        wandb.teardown()


def ignore_history(history: Mapping[str, NDArray[Any]]) -> None:
    """Log nothing."""


@contextmanager
def log_to_wandb(
    job: JobRecord, store: Store, config: WandbConfig, context: JobContext
) -> Iterator[OnHistory]:
    """Wrap a job in a W&B run, unless this sweep has already logged the job to the same place.

    A run is finished only if it has all of the job's results. Any other is marked as failed, so
    that the dashboard counts an interrupted and repeated job once.
    """
    mode = (os.environ.get("WANDB_MODE") or "auto") if config.mode == "auto" else config.mode
    destination = [config.project, config.entity or os.environ.get("WANDB_ENTITY")]
    destination += filter(None, map(os.environ.get, _DESTINATION_VARIABLES))
    key = digest([context.sweep_id, job.key, *destination, *fingerprints(job.settings).values()])
    folder, unlogged = job.subjects(store)[0], context.job_logs / UNLOGGED_MARK
    with store.lock(f"job-{key}", f"this same job, with {folder.id}"), ExitStack() as cleanup:
        errors: list[Exception] = []
        run = None
        if mode != "disabled" and not folder.logged(key).exists():
            if "WANDB_SERVICE" not in os.environ:  # then the caller is not using W&B
                cleanup.callback(_stop_service)
            unlogged.touch()
            with _warn_on_error(errors):
                modes = _automatic_modes() if mode == "auto" else [mode]
                if modes == ["disabled"]:
                    unlogged.unlink()
                else:
                    run = _start_run(modes, _init_options(job, store, config, context), context)
        if run is None:
            yield ignore_history
            return
        metrics, exit_code = MetricLogger(run, job.settings["train.steps"]), 1

        def on_history(history: Mapping[str, NDArray[Any]]) -> None:
            with _warn_on_error(errors):
                metrics.log_training(history)

        try:
            yield on_history
            with _warn_on_error(errors):
                metrics.log_job(job, store)
            exit_code = 1 if errors else 0
        finally:
            with _warn_on_error(errors):
                run.finish(exit_code)
            if not errors:
                unlogged.unlink()
            elif not run.offline:
                (context.launch_logs / _UNREACHABLE_MARK).touch()
        if not errors:
            write_json(folder.logged(key), {"wandb_run": run.id})
