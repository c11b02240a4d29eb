"""Run one job, in this process or in a launcher's: make its subjects, and measure them."""

import itertools
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import yaml
from filelock import Timeout
from omegaconf import DictConfig
from threadpoolctl import threadpool_limits

from icl_noise.config.composer import JobSettings
from icl_noise.config.files import add_to_import_path
from icl_noise.config.schema import parse_config
from icl_noise.data import Task
from icl_noise.data.real import FromFile
from icl_noise.errors import UserError
from icl_noise.specs.fingerprints import fingerprint_code, remember_sources
from icl_noise.store import lineage
from icl_noise.store.files import hold_lock
from icl_noise.store.health import repair_results
from icl_noise.store.layout import Folder, Store
from icl_noise.sweep.job import ATTACK, Job, Measurement
from icl_noise.sweep.subjects import DefendedSubject, Subject
from icl_noise.sweep.tracking import ignore_history, log_to_wandb
from icl_noise.training.runtime import OnHistory, Runtime
from icl_noise.values import Value

log = logging.getLogger(__name__)


class Launch(Value):
    """What every job of one launch of a sweep is told."""

    logs: Path
    store: Path
    sweep: str
    jobs: int
    threads: int | None
    """A job's share of this machine, where jobs run on it side by side."""
    config_dir: Path | None = None
    joblib_parent: int | None = None
    """The id of the main process, if it hands the jobs to joblib."""
    has_gpus: bool = False
    """Whether Slurm was asked for GPUs."""

    def save_job(self, number: int, settings: JobSettings) -> None:
        """Write the settings that were checked, so that a later edit to a file changes no job."""
        (folder := self.logs / str(number)).mkdir(parents=True)
        text = yaml.safe_dump(settings._asdict(), sort_keys=False)
        (folder / "job.yaml").write_text(text, "utf-8")

    @contextmanager
    def hold_slot(self) -> Iterator[int]:
        """Hold the lowest number that no running job of this launch has. It picks the job's GPU."""
        for number in itertools.count():
            with suppress(Timeout), hold_lock(self.logs / "slots" / f"{number}.lock", wait=False):
                yield number
                return

    def assign_hardware(self, runtime: Runtime, slot: int | None) -> Runtime:
        """Fill in the threads and the device that the user left open. A worker has a `slot`."""
        threads = runtime.threads or self.threads
        if slot is None:
            return runtime.model_copy(update={"threads": threads})
        allotted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
        threads = threads or (int(allotted) if allotted else None)
        # On a node whose GPU is unusable, `auto` would train on the CPU until its time ran out.
        device = "cuda" if self.has_gpus and runtime.device == "auto" else runtime.device
        return runtime.model_copy(update={"threads": threads, "slot": slot, "device": device})


def _list_missing(folder: Folder, wanted: Sequence[Measurement]) -> list[Measurement]:
    return [measurement for measurement in wanted if not measurement.list_files(folder)[0].exists()]


def find_outdated(folder: Folder, subject: Subject, wanted: list[Measurement]) -> dict[Path, str]:
    """Return the record of each stored result that may not be reused, with the reason."""
    marks = {measurement.list_files(folder)[0]: measurement.spec for measurement in wanted}
    specs = {mark.with_suffix(".json"): spec for mark, spec in marks.items() if mark.exists()}
    if specs or any(path.exists() for path in (folder.spec, folder.done, folder.checkpoint)):
        specs[folder.spec] = subject.spec
    why = {p: lineage.explain_outdated(folder, p, fingerprint_code(s)) for p, s in specs.items()}
    return {path: reason for path, reason in why.items() if reason}


def _measure_subject(subject: Subject, measurements: Sequence[Measurement], store: Store) -> None:
    """Load a subject, and take these measurements of it, those of one kind together."""
    predictor, folder = subject.load(store), subject.folder(store)
    for kind, alike in itertools.groupby(measurements, lambda measurement: measurement.kind):
        specs = [measurement.spec for measurement in alike]
        if subject.log_name:
            details = ", ".join(dict.fromkeys(map(kind.detail.format, specs)))
            log.info("  %s: %s %s", subject.log_name, kind.activity, details)
        if kind is ATTACK:  # its table cannot record the user's code that it depends on
            for cell in filter(fingerprint_code, specs):
                record = folder.attack(cell.id).with_suffix(".json")
                lineage.write_result(record, folder, predictor, cell, {})
        kind.run(predictor, folder, specs)


def _complete_subject(
    subject: Subject, wanted: list[Measurement], store: Store, on_history: OnHistory, wrapped: bool
) -> None:
    """Make a subject and take its missing measurements. A defence will load a `wrapped` one."""
    folder = subject.folder(store)
    with store.lock(folder.id):
        repair_results(folder, [measurement.list_files(folder) for measurement in wanted])
        before = lineage.hash_weights_or_code(folder)
        lineage.archive_stale_results(folder, find_outdated(folder, subject, wanted))
        subject.ensure_stored(store, wrapped or bool(_list_missing(folder, wanted)), on_history)
        # Looked for again, since a model that was trained anew has lost its results.
        if missing := _list_missing(folder, wanted):
            _measure_subject(subject, missing, store)
    if before not in (None, lineage.hash_weights_or_code(folder)):
        lineage.supersede_results(store, {}, replaced=[folder.id])


def _supersede_edited_results(job: Job, store: Store) -> None:
    """Set aside the results of the job's classes whose code has been edited since."""
    remember_sources()
    specs = []
    for subject, wanted in job.work:
        specs += [subject.spec, *(measurement.spec for measurement in wanted)]
        if parent := getattr(subject.spec, "init_from", None):
            lineage.refuse_if_edited(store.run(parent))
    if code := fingerprint_code(specs):
        lineage.supersede_results(store, code)


def _warn_if_length_is_guessed(job: Job) -> None:
    task, given = job.config.task, job.settings.values.get("train", {}).get("points")
    is_guessed = type(task).demonstrations_needed is Task.demonstrations_needed
    if given is None and is_guessed and not (task.gaussian_weights or task.built_in):
        log.warning(
            f"  warning: the task {task.name} does not say how many demonstrations it needs, so it "
            f"gets {job.config.train.points - 1}, as a linear one would. Set train.points, or give "
            "its class the property demonstrations_needed"
        )


def run_job(job: Job, store: Store, on_history: OnHistory) -> None:
    """Compute and store whatever the store lacks of a job."""
    _supersede_edited_results(job, store)
    for task in dict.fromkeys((job.config.task, job.config.test_task)):
        for line in task.describe() if isinstance(task, FromFile) else ():
            log.info("  %s", line)
    wrapped = {
        subject.model.id
        for subject, wanted in job.work
        if isinstance(subject, DefendedSubject) and _list_missing(subject.folder(store), wanted)
    }
    # NumPy's threads; torch's are set with its device.
    with threadpool_limits(job.config.runtime.threads, user_api="blas"):
        for subject, wanted in job.work:
            # W&B gets the curves of the job's own model, and of no other that the job trains.
            report = on_history if job.model and subject.id == job.model.id else ignore_history
            _complete_subject(subject, wanted, store, report, subject.id in wrapped)
    _warn_if_length_is_guessed(job)
    for note in dict.fromkeys(absent.note for absent in job.record.left_out):
        log.info("  %s", note)


@contextmanager
def _log_to(handler: logging.Handler) -> Iterator[None]:
    """Send the package's log to `handler`, and none of it to the handlers of the caller."""
    logger = logging.getLogger("icl_noise")
    level, propagate = logger.level, logger.propagate
    # On a full disk or a closed pipe, every line would otherwise print a traceback.
    handler.handleError = lambda record: None  # type: ignore[method-assign]
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
        with suppress(OSError):
            handler.close()


def attempt_job(launch: Launch, number: int, slot: int | None = None) -> str:
    """Run a saved job with its logs and its W&B run. Return a line if it fails, and else ""."""
    folder = launch.logs / str(number)
    settings = JobSettings(**yaml.safe_load((folder / "job.yaml").read_text("utf-8")))
    title, log_file = f"job {number} of {launch.jobs}", folder / "train.log"
    shown = " ".join(o for o in settings.overrides if not o.startswith(("store=", "hydra")))
    console = logging.StreamHandler(sys.stdout)
    with _log_to(console), _log_to(logging.FileHandler(log_file, encoding="utf-8")):
        log.info("%s: %s", title, shown := shown or "the defaults")
        if launch.joblib_parent:  # jobs side by side share a terminal
            console.setFormatter(logging.Formatter(f"job {number}: %(message)s"))
        try:
            if launch.config_dir:
                add_to_import_path(launch.config_dir)
            config, store = parse_config(settings.values, launch.store), Store.open(launch.store)
            runtime = launch.assign_hardware(config.runtime, slot)
            job = Job(settings, config.model_copy(update={"runtime": runtime}))
            in_sweep = number if launch.jobs > 1 else None
            with log_to_wandb(job, store, folder, launch.sweep, in_sweep) as on_history:
                run_job(job, store, on_history)
        except Exception as error:
            reason = str(error) if isinstance(error, UserError | OSError) else repr(error)
            log.error("  failed: %s", reason)
            with suppress(OSError), log_file.open("a", encoding="utf-8") as file:
                traceback.print_exception(error, file=file)
            return f"{title}: {' '.join(reason.split())} [{shown}; see {log_file}]"
    return ""


@cache
def _exit_with_parent(parent: int) -> None:
    """End this worker if the main process is killed, which gives joblib no chance to end it."""

    def watch_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()


def run_in_worker(launch: Launch, cfg: DictConfig) -> str:
    """The task function that Hydra's launcher calls. `cfg` holds the job's number."""
    if launch.joblib_parent:
        _exit_with_parent(launch.joblib_parent)
    with launch.hold_slot() as slot:
        return attempt_job(launch, cfg.job, slot)
