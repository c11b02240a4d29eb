"""Running one job: repair each subject's folder, make it exist, and measure what is missing."""

import logging
from collections.abc import Sequence
from itertools import groupby

from threadpoolctl import threadpool_limits

from icl_noise.specs.fingerprints import changed_code, fingerprints
from icl_noise.store.files import read_json
from icl_noise.store.health import repair_results
from icl_noise.store.layout import Folder, Store
from icl_noise.sweep.jobs.job import Job
from icl_noise.sweep.jobs.measurements import Measurement
from icl_noise.sweep.jobs.subjects import Subject
from icl_noise.training.runtime import OnHistory

log = logging.getLogger(__name__)


def _missing(folder: Folder, wanted: Sequence[Measurement]) -> list[Measurement]:
    return [one for one in wanted if not one.files(folder)[0].exists()]


def _stale(folder: Folder, subject: Subject, wanted: Sequence[Measurement]) -> list[str]:
    """Warnings about stored results that a user's class made before its source changed."""
    now = fingerprints(subject.spec, *(one.spec for one in wanted))
    marks = [folder.spec, *(one.files(folder)[0] for one in wanted)] if now else []
    records = (read_json(mark) for mark in marks if mark.suffix == ".json" and mark.exists())
    return [line for record in records for line in changed_code(record.get("code", {}), now)]


def _complete(
    subject: Subject, wanted: Sequence[Measurement], store: Store, on_history: OnHistory
) -> list[str]:
    """Returns warnings."""
    folder = subject.folder(store)
    with store.lock(folder.id):
        repair_results(folder, [one.files(folder) for one in wanted])
        stale = _stale(folder, subject, wanted)
        subject.ensure(store, bool(_missing(folder, wanted)), on_history)
        # Looked for again, since a model that was trained anew has lost its results.
        if missing := _missing(folder, wanted):
            predictor = subject.load(store)
            for kind, alike in groupby(missing, lambda one: type(one)):
                specs = [one.spec for one in alike]
                if subject.announced_as:
                    log.info("  %s: %s", subject.announced_as, kind.doing(specs))
                kind.run(predictor, folder, specs)
    return stale


def run_job(job: Job, store: Store, on_history: OnHistory) -> None:
    # NumPy's threads; torch's are set with its device.
    with threadpool_limits(job.config.runtime.threads, user_api="blas"):
        warnings = list(job.warnings())
        for subject, wanted in job.work:
            # W&B gets the curves of the job's own model, and of no other that the job trains.
            report = on_history if subject.id == job.record.run_id else lambda history: None
            warnings += _complete(subject, wanted, store, report)
    for line in dict.fromkeys(warnings):
        log.warning("  warning: %s", line)
    for note in dict.fromkeys(one.note for one in job.record.left_out):
        log.info("  %s", note)
