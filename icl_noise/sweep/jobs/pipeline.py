"""Running one job: repair each subject's folder, make it exist, and measure what is missing."""

import logging
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from threadpoolctl import threadpool_limits

from icl_noise.specs.fingerprints import fingerprints, remember_sources
from icl_noise.store.health import repair_results
from icl_noise.store.layout import Folder, Store
from icl_noise.store.lineage import Shelf, refuse_if_edited, supersede, why_outdated
from icl_noise.store.records import copy_of, write_result
from icl_noise.sweep.jobs.job import Job
from icl_noise.sweep.jobs.measurements import Attack, Measurement
from icl_noise.sweep.jobs.subjects import Subject
from icl_noise.training.runtime import OnHistory

log = logging.getLogger(__name__)


def _missing(folder: Folder, wanted: Sequence[Measurement]) -> list[Measurement]:
    return [one for one in wanted if not one.files(folder)[0].exists()]


def outdated(folder: Folder, subject: Subject, wanted: Sequence[Measurement]) -> dict[Path, str]:
    """The records of what is stored and may not be reused, each with the reason."""
    marks = {one.files(folder)[0]: one.spec for one in wanted}
    specs = {mark.with_suffix(".json"): spec for mark, spec in marks.items() if mark.exists()}
    if specs or any(path.exists() for path in (folder.spec, folder.done, folder.checkpoint)):
        specs[folder.spec] = subject.spec
    reasons = {path: why_outdated(folder, path, fingerprints(spec)) for path, spec in specs.items()}
    return {path: why for path, why in reasons.items() if why}


def _complete(
    subject: Subject, wanted: Sequence[Measurement], store: Store, on_history: OnHistory
) -> None:
    folder = subject.folder(store)
    with store.lock(folder.id):
        repair_results(folder, [one.files(folder) for one in wanted])
        before = copy_of(folder)
        Shelf(store).take(folder, outdated(folder, subject, wanted))
        subject.ensure(store, bool(_missing(folder, wanted)), on_history)
        # Looked for again, since a model that was trained anew has lost its results.
        if missing := _missing(folder, wanted):
            predictor = subject.load(store)
            for one in missing:
                if isinstance(one, Attack) and fingerprints(one.spec):  # its table cannot say so
                    record = folder.attack(one.id).with_suffix(".json")
                    write_result(record, folder, predictor, one.spec, {})
            for kind, alike in groupby(missing, lambda one: type(one)):
                specs = [one.spec for one in alike]
                if subject.announced_as:
                    log.info("  %s: %s", subject.announced_as, kind.doing(specs))
                kind.run(predictor, folder, specs)
    if before not in (None, copy_of(folder)):
        supersede(store, {}, replaced=[folder.id])


def _follow_edits(job: Job, store: Store) -> None:
    remember_sources()
    for subject, _ in job.work:
        if parent := getattr(subject.spec, "init_from", None):
            refuse_if_edited(store.run(parent))
    specs = [(subject.spec, [one.spec for one in wanted]) for subject, wanted in job.work]
    if code := fingerprints(specs):
        supersede(store, code)


def run_job(job: Job, store: Store, on_history: OnHistory) -> None:
    _follow_edits(job, store)
    # NumPy's threads; torch's are set with its device.
    with threadpool_limits(job.config.runtime.threads, user_api="blas"):
        warnings = list(job.warnings())
        for subject, wanted in job.work:
            # W&B gets the curves of the job's own model, and of no other that the job trains.
            report = on_history if subject.id == job.record.run_id else lambda history: None
            _complete(subject, wanted, store, report)
    for line in dict.fromkeys(warnings):
        log.warning("  warning: %s", line)
    for note in dict.fromkeys(one.note for one in job.record.left_out):
        log.info("  %s", note)
