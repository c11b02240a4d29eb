"""Running one job, in whichever process the launcher chose: make its subjects, and measure."""

import logging
import math
import traceback
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from threadpoolctl import threadpool_limits

from icl_noise.config.loader import import_from
from icl_noise.config.overrides import without_store
from icl_noise.config.schema import parse, resolved
from icl_noise.data.real import FromFile
from icl_noise.errors import UserError
from icl_noise.report.summary import final_error
from icl_noise.specs.fingerprints import fingerprints, remember_sources
from icl_noise.store.files import write_json
from icl_noise.store.health import repair_results
from icl_noise.store.layout import Folder, Store
from icl_noise.store.lineage import (
    archive_stale_results,
    explain_outdated,
    refuse_if_edited,
    supersede,
)
from icl_noise.store.records import weights_or_code_hash, write_result
from icl_noise.sweep.job import Job
from icl_noise.sweep.launch import (
    FAILURE_FILE,
    JOB_FILE,
    Launch,
    Stopped,
    stoppable_worker,
)
from icl_noise.sweep.measurements import AttackMeasurement, Measurement
from icl_noise.sweep.subjects import DefendedSubject, Subject
from icl_noise.sweep.tracking import JobContext, log_to_wandb
from icl_noise.training.runtime import OnHistory

log = logging.getLogger(__name__)


def _missing(folder: Folder, wanted: Sequence[Measurement]) -> list[Measurement]:
    return [measurement for measurement in wanted if not measurement.files(folder)[0].exists()]


def outdated(folder: Folder, subject: Subject, wanted: Sequence[Measurement]) -> dict[Path, str]:
    """The records of what is stored and may not be reused, each with the reason."""
    marks = {measurement.files(folder)[0]: measurement.spec for measurement in wanted}
    specs = {mark.with_suffix(".json"): spec for mark, spec in marks.items() if mark.exists()}
    if specs or any(path.exists() for path in (folder.spec, folder.done, folder.checkpoint)):
        specs[folder.spec] = subject.spec
    reasons = {
        path: explain_outdated(folder, path, fingerprints(spec)) for path, spec in specs.items()
    }
    return {path: why for path, why in reasons.items() if why}


def _complete(
    subject: Subject,
    wanted: Sequence[Measurement],
    store: Store,
    on_history: OnHistory,
    wrapped: bool,
) -> None:
    """`wrapped`: a defence is about to load this subject."""
    folder = subject.folder(store)
    with store.lock(folder.id):
        repair_results(folder, [measurement.files(folder) for measurement in wanted])
        before = weights_or_code_hash(folder)
        archive_stale_results(folder, outdated(folder, subject, wanted))
        subject.ensure(store, wrapped or bool(_missing(folder, wanted)), on_history)
        # Looked for again, since a model that was trained anew has lost its results.
        if missing := _missing(folder, wanted):
            predictor = subject.load(store)
            for measurement in missing:
                if isinstance(measurement, AttackMeasurement) and fingerprints(
                    measurement.spec
                ):  # its table cannot say so
                    record = folder.attack(measurement.id).with_suffix(".json")
                    write_result(record, folder, predictor, measurement.spec, {})
            for kind, alike in groupby(missing, lambda measurement: type(measurement)):
                specs = [measurement.spec for measurement in alike]
                if subject.log_name:
                    log.info("  %s: %s", subject.log_name, kind.describe(specs))
                kind.run(predictor, folder, specs)
    if before not in (None, weights_or_code_hash(folder)):
        supersede(store, {}, replaced=[folder.id])


def _follow_edits(job: Job, store: Store) -> None:
    remember_sources()
    for subject, _ in job.work:
        if parent := getattr(subject.spec, "init_from", None):
            refuse_if_edited(store.run(parent))
    specs = [
        (subject.spec, [measurement.spec for measurement in wanted]) for subject, wanted in job.work
    ]
    if code := fingerprints(specs):
        supersede(store, code)


def run_job(job: Job, store: Store, on_history: OnHistory) -> None:
    _follow_edits(job, store)
    for task in dict.fromkeys((job.config.task, job.config.test_task)):
        for line in task.describe() if isinstance(task, FromFile) else ():
            log.info("  %s", line)
    # NumPy's threads; torch's are set with its device.
    with threadpool_limits(job.config.runtime.threads, user_api="blas"):
        warnings = list(job.warnings())
        wrapped = {
            subject.model.id
            for subject, wanted in job.work
            if isinstance(subject, DefendedSubject) and _missing(subject.folder(store), wanted)
        }
        for subject, wanted in job.work:
            # W&B gets the curves of the job's own model, and of no other that the job trains.
            report = (
                on_history if job.model and subject.id == job.model.id else lambda history: None
            )
            _complete(subject, wanted, store, report, subject.id in wrapped)
    for line in dict.fromkeys(warnings):
        log.warning("  warning: %s", line)
    for note in dict.fromkeys(absent.note for absent in job.record.left_out):
        log.info("  %s", note)


def _record_failure(error: Exception, title: str, arguments: str, log_file: Path) -> None:
    reason = str(error) if isinstance(error, UserError | OSError) else repr(error)
    log.error("  failed: %s", reason)
    # On a full disk the closing report still names the job, by the results that it lacks.
    with suppress(OSError):
        with log_file.open("a", encoding="utf-8") as file:
            traceback.print_exception(error, file=file)
        text = f"{title}: {reason} [{arguments}; see {log_file}]"
        log_file.with_name(FAILURE_FILE).write_text(text, "utf-8")


def _name_lines(number: int) -> None:
    """Jobs side by side share a terminal. Hydra makes the handlers anew for each job."""

    def named(record: logging.LogRecord) -> bool:
        record.msg, record.args = f"job {number}: {record.getMessage().strip()}", ()
        return True

    for handler in logging.getLogger().handlers:
        if handler.name == "console":
            handler.addFilter(named)


def _attempt(launch: Launch, cfg: DictConfig, slot: int) -> float | None:
    hydra_cfg: Any = HydraConfig.get()
    log_dir, index = Path(hydra_cfg.runtime.output_dir), hydra_cfg.job.get("num", 0)
    number = (launch.order[index] if launch.order else index) + 1
    title = f"job {number} of {launch.jobs}"
    arguments = " ".join(without_store(hydra_cfg.overrides.task)) or "the defaults"
    log.info("%s: %s", title, arguments)
    if launch.workers == "joblib":
        _name_lines(number)
    # Hydra would show one failure, at the end, and put none in its job's log.
    try:
        if launch.config_dir:
            import_from(launch.config_dir)
        config, store = parse(resolved(cfg), launch.store), Store.open(launch.store)
        config = config.model_copy(update={"runtime": launch.share(config.runtime, slot)})
        job = Job.of(config, dict(hydra_cfg.runtime.choices))
        write_json(log_dir / JOB_FILE, {"number": number, "job": job.record.as_json()})
        context = JobContext(
            launch.sweep, launch.logs, log_dir, number if launch.jobs > 1 else None
        )
        with log_to_wandb(job.record, store, config.wandb, context) as on_history:
            run_job(job, store, on_history)
        return found if math.isfinite(found := final_error(job.record, store)) else None
    except Exception as error:
        _record_failure(error, title, arguments, log_dir / f"{hydra_cfg.job.name}.log")
        return None


def work(launch: Launch, cfg: DictConfig) -> float | None:
    """Returns the model's error, for a search. A trial without one has failed, and cannot win."""
    # Or a full disk would add a traceback to every line of the log.
    logging.raiseExceptions = False
    if launch.workers == "none":
        return _attempt(launch, cfg, slot=0)
    with suppress(Stopped), launch.slot() as slot, stoppable_worker(launch):
        if not launch.stopping:
            return _attempt(launch, cfg, slot)
    return None
