"""Single jobs, which are stored as sweeps."""

from icl_noise.store.layout import Store
from icl_noise.sweep.compose import compose_job
from icl_noise.sweep.job import make_sweep_record
from icl_noise.sweep.worker import run_job
from tests.helpers import QUIET


def job(*words, root="outputs"):
    """It is not cached, so a user's classes are imported anew."""
    return compose_job(*QUIET, *words, f"store='{root}'")


def sweep(root, *words, on_history=lambda history: None):
    """Run one job, and store it as a sweep."""
    store, composed = Store.create(root), job(*words, root=root)
    (record := make_sweep_record(words, [composed.record])).save(store)
    run_job(composed, store, on_history)
    return record


def run(root, *words, **options):
    """As `sweep`, but gives the model's folder."""
    return sweep(root, *words, **options).jobs[0].model(Store(root))
