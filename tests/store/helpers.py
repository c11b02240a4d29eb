from icl_noise.store.layout import Store
from icl_noise.sweep.worker import run_job
from tests.helpers import QUIET, grid

_composed = {}


def sweep(root, *words):
    """Run a grid in any store, but compose it once: composing takes longer than its tiny jobs."""
    if words not in _composed:
        _composed[words] = grid("-m", *QUIET, *words, f"store='{root}'")
    composed, store = _composed[words], Store.create(root)
    (record := composed.record).save(store)
    for job in composed.jobs:
        run_job(job, store, lambda history: None)
    return record
