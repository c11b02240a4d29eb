"""One job: skip, resume or train its model, then compute the results that are missing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from threadpoolctl import threadpool_limits

from icl_noise.evaluation.cells import evaluate, missing_cells
from icl_noise.evaluation.probes import missing_probes, run_probes
from icl_noise.evaluation.thresholds import find_thresholds, missing_thresholds
from icl_noise.predictors.base import Baseline, WithKs
from icl_noise.store import columns
from icl_noise.store.files import write_json
from icl_noise.store.health import check_imported, repair_model, repair_results
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import register
from icl_noise.store.specs import BaselineSpec, ImportedSpec
from icl_noise.sweep.job import Job
from icl_noise.training.runtime import OnHistory, Runtime

log = logging.getLogger(__name__)


@contextmanager
def _noting_failure(run: Folder) -> Iterator[None]:
    run.failed.unlink(missing_ok=True)
    try:
        yield
    except Exception as error:
        with suppress(OSError):
            write_json(run.failed, {"error": str(error) or repr(error)})
        raise


def _run_model(job: Job, store: Store, runtime: Runtime, on_history: OnHistory) -> None:
    run = store.run(job.train.id)
    with store.lock(run.id):
        others = [run.threshold(one.id) for one in job.thresholds]
        others += [run.probe(one.id) for one in job.probes_of()]
        repair_results(run, (cell.id for cell in job.cells), others)
        untested = missing_cells(run, job.cells) or not all(path.exists() for path in others)
        if isinstance(job.train, ImportedSpec):
            check_imported(run)
        else:
            repair_model(store, run, needs_weights=bool(untested))
        register(run, job.train, columns.of_run(job.train, job.recipe, job.scale))
        if trained := run.done.exists():
            log.info("  %s is in the store", run.id)
            if not untested:
                return
        with nullcontext() if trained else _noting_failure(run):
            # Imported late: a job that the store can serve never pays for torch.
            from icl_noise.training.checkpoints import load_model
            from icl_noise.training.devices import prepare
            from icl_noise.training.loop import train

            device = prepare(runtime)
            if not trained:
                train(job.train, run, device, runtime, on_history)
        model = load_model(job.train, run, job.config.eval.points).to(device)
        if cells := missing_cells(run, job.cells):
            log.info("  testing it at sigma_test %s", ", ".join(f"{c.sigma:g}" for c in cells))
            evaluate(model, run, cells)
        if thresholds := missing_thresholds(run, job.thresholds):
            log.info("  searching for thresholds: %s", ", ".join(t.criterion for t in thresholds))
            find_thresholds(model, run, thresholds)
        if probes := missing_probes(run, job.probes_of()):
            log.info("  measuring its %s", probes[0].kind)
            run_probes(model, run, probes)


def _run_baseline(baseline: Baseline, job: Job, store: Store) -> None:
    spec = BaselineSpec(predictor=baseline)
    folder, cells, probes = store.baseline(spec.id), job.cells_of(baseline), job.probes_of(baseline)
    with store.lock(folder.id):
        repair_results(folder, (cell.id for cell in cells), (folder.probe(p.id) for p in probes))
        register(folder, spec, columns.of_baseline(spec))
        if cells := missing_cells(folder, cells):
            if isinstance(baseline, WithKs):  # the others take no time to speak of
                log.info("  testing %s", baseline.name)
            evaluate(baseline, folder, cells)
        run_probes(baseline, folder, missing_probes(folder, probes))


def run_job(job: Job, store: Store, runtime: Runtime, on_history: OnHistory) -> None:
    # NumPy's threads; torch's are set with its device.
    with threadpool_limits(runtime.threads, user_api="blas"):
        _run_model(job, store, runtime, on_history)
        for baseline in job.baselines:
            _run_baseline(baseline, job, store)
    for note in dict.fromkeys(one.note for one in job.record().left_out):
        log.info("  %s", note)
