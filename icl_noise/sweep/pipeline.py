"""One job: skip, resume or train its model, then compute the results that are missing."""

import logging

from icl_noise.evaluation.cells import evaluate, missing_cells
from icl_noise.evaluation.thresholds import find_thresholds, missing_thresholds
from icl_noise.store import columns
from icl_noise.store.layout import Store
from icl_noise.store.records import register
from icl_noise.store.specs import BaselineSpec
from icl_noise.sweep.job import Job
from icl_noise.training.runtime import OnHistory, Runtime

log = logging.getLogger(__name__)


def _run_model(job: Job, store: Store, runtime: Runtime, on_history: OnHistory) -> None:
    run = store.run(job.train.id)
    with store.lock(run.id):
        trained, cells = run.done.exists(), missing_cells(run, job.cells)
        thresholds = missing_thresholds(run, job.thresholds)
        if trained:
            log.info("  %s is in the store", run.id)
            if not cells and not thresholds:
                return
        # Imported late: a job that the store can serve never pays for torch.
        from icl_noise.training.checkpoints import load_model
        from icl_noise.training.devices import prepare
        from icl_noise.training.loop import train

        device = prepare(runtime)
        if not trained:
            register(run, job.train, columns.of_run(job.train, job.recipe, job.scale))
            train(job.train, run, device, runtime, on_history)
        model = load_model(job.train, run, job.config.eval.points).to(device)
        if cells:
            log.info("  testing it at sigma_test %s", ", ".join(f"{c.sigma:g}" for c in cells))
            evaluate(model, run, cells)
        if thresholds:
            log.info("  searching for thresholds: %s", ", ".join(t.criterion for t in thresholds))
            find_thresholds(model, run, thresholds)


def _run_baselines(job: Job, store: Store) -> None:
    for baseline in job.baselines:
        spec = BaselineSpec(predictor=baseline)
        folder = store.baseline(spec.id)
        with store.lock(folder.id):
            if cells := missing_cells(folder, job.cells):
                register(folder, spec, columns.of_baseline(spec))
                evaluate(baseline, folder, cells)


def run_job(job: Job, store: Store, runtime: Runtime, on_history: OnHistory) -> None:
    _run_model(job, store, runtime, on_history)
    _run_baselines(job, store)
