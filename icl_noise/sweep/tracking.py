"""Starting and finishing a job's W&B run. A failure of W&B is a warning, and never ends the job."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from icl_noise.specs.fingerprints import fingerprint_code
from icl_noise.specs.settings import replace_dots
from icl_noise.store.files import write_json
from icl_noise.store.layout import Store
from icl_noise.sweep.job import Job
from icl_noise.sweep.wandb_metrics import MetricLogger
from icl_noise.training.runtime import OnHistory
from icl_noise.values import digest

if TYPE_CHECKING:
    import wandb

log = logging.getLogger(__name__)

OFFLINE_MARK = "wandb-offline"
UNLOGGED_MARK = "wandb-unlogged"
_UNREACHABLE_MARK = "wandb-unreachable"
"""Marks that W&B did not answer, so that the command's later jobs do not wait for it again."""
_SECONDS_TO_START = 15
_DESTINATION_VARIABLES = ("WANDB_BASE_URL", "WANDB_RUN_ID", "WANDB_SWEEP_ID")


def _choose_modes(mode: str) -> list[str]:
    """Return the modes to try in turn."""
    import wandb

    if mode != "auto":
        return [mode]
    # `wandb.login` returns False while the caller has a run open, so follow that run.
    mode = (wandb.run or wandb.setup()).settings.mode
    if mode in ("offline", "dryrun", "disabled"):
        return [mode]
    is_logged_in = wandb.run or wandb.login(prompt=False, verify=False)
    return ["online", "offline"] if is_logged_in else ["offline"]


def _make_options(job: Job, store: Store, sweep_id: str, number: int | None) -> dict[str, Any]:
    """Return the arguments of `wandb.init`, but for the mode. W&B's variables beat our defaults."""
    settings, config = job.record.settings, job.config.wandb
    words = [settings["model"], settings["noise"], f"{settings['sigma_train']:g}"]
    if settings["defence"] != "none":
        words.append(settings["defence"])
    words.append(settings.get("imported") or f"seed {settings['seed']}")
    run_id = os.environ.get("WANDB_RUN_ID")
    if run_id and number:  # each job of a sweep needs an id of its own
        run_id = f"{run_id}-{sweep_id[-8:]}-{number}"
    return {
        "project": config.project,
        "entity": config.entity,
        "id": run_id,
        "dir": os.environ.get("WANDB_DIR") or store.root,
        "group": os.environ.get("WANDB_RUN_GROUP") or sweep_id,
        "job_type": os.environ.get("WANDB_JOB_TYPE") or "train",
        "name": os.environ.get("WANDB_NAME") or " ".join(words),
        "reinit": "create_new",  # leaves the caller's own run open
        "config": {replace_dots(key): value for key, value in settings.items()}
        | {"run_id": job.record.run_id, "sweep": sweep_id},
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


def _start_run(modes: list[str], options: dict[str, Any], logs: Path) -> "wandb.Run | None":
    """Start a run in the first mode that works."""
    import wandb

    for mode in modes:
        if mode == "disabled":
            return None
        if mode == "online" and (logs.parent / _UNREACHABLE_MARK).exists():
            continue
        try:
            run = wandb.init(mode=mode, **options)  # type: ignore[arg-type]
        except Exception as error:
            log.warning("  W&B could not start %s, which changes no result: %s", mode, error)
            (logs.parent / _UNREACHABLE_MARK).touch()
            continue
        if run.offline:
            (logs / OFFLINE_MARK).write_text(str(Path(run.dir).parents[1]), "utf-8")
        else:
            log.info("  W&B: %s", run.url)
        return run
    (logs / UNLOGGED_MARK).touch()
    return None


@contextmanager
def _warn_on_error(unlogged: Path) -> Iterator[None]:
    """Catch an error of W&B's. At the first, warn and mark the job as not logged."""
    try:
        yield
    except Exception as error:
        if not unlogged.exists():
            log.warning("  W&B failed, which changes no result: %r", error)
            unlogged.touch()


def _stop_service() -> None:
    """Stop W&B's helper process, and clear what W&B set in this one."""
    import wandb

    with suppress(Exception, SystemExit):  # it exits if that process has crashed
        wandb.teardown()


def ignore_history(history: Mapping[str, NDArray[Any]]) -> None:
    """Log nothing."""


@contextmanager
def log_to_wandb(
    job: Job, store: Store, logs: Path, sweep_id: str, number: int | None = None
) -> Iterator[OnHistory]:
    """Wrap a job in a W&B run, unless this sweep has already logged the job to the same place.

    A run is finished only if it has all of the job's results. Any other is marked as failed, so
    that the dashboard counts an interrupted and repeated job once. `logs` is the job's folder
    within its launch's, and `number` is None for a single job.
    """
    config, record = job.config.wandb, job.record
    mode = (os.environ.get("WANDB_MODE") or "auto") if config.mode == "auto" else config.mode
    destination = [config.project, config.entity or os.environ.get("WANDB_ENTITY")]
    destination += filter(None, map(os.environ.get, _DESTINATION_VARIABLES))
    key = digest([sweep_id, record.key, *destination, *fingerprint_code(record.settings).values()])
    folder, unlogged, run = record.list_subjects(store)[0], logs / UNLOGGED_MARK, None
    with store.lock(f"job-{key}", f"this same job, with {folder.id}"), ExitStack() as cleanup:
        if mode != "disabled" and not folder.locate_wandb_mark(key).exists():
            if "WANDB_SERVICE" not in os.environ:  # then the caller is not using W&B
                cleanup.callback(_stop_service)
            with _warn_on_error(unlogged):
                options = _make_options(job, store, sweep_id, number)
                run = _start_run(_choose_modes(mode), options, logs)
        if run is None:
            yield ignore_history
            return
        metrics, exit_code = MetricLogger(run, record.settings["train.steps"]), 1
        try:
            yield _warn_on_error(unlogged)(metrics.log_training)
            with _warn_on_error(unlogged):
                metrics.log_job(record, store)
            exit_code = int(unlogged.exists())
        finally:
            with _warn_on_error(unlogged):
                run.finish(exit_code)
            if unlogged.exists() and not run.offline:
                (logs.parent / _UNREACHABLE_MARK).touch()
        if not unlogged.exists():
            write_json(folder.locate_wandb_mark(key), {"wandb_run": run.id})
