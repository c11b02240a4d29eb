"""Jobs that are composed once, since composing takes longer than a tiny job does."""

from copy import deepcopy
from functools import cache

from icl_noise.config.loader import compose_config
from icl_noise.config.schema import parse, resolved
from icl_noise.store.layout import Store
from icl_noise.sweep.job import Job, record_of
from icl_noise.sweep.worker import run_job
from tests.helpers import QUIET


@cache
def _composed(*words):
    config = compose_config(*QUIET, *words)
    return resolved(config), dict(config.hydra.runtime.choices)


def job(*words, root=None, changes=None):
    """A user's classes are imported anew. `changes` has values by dotted key, and is quick."""
    if any(word.startswith("train.init_from=") for word in words):
        words += (f"store='{root}'",)
    values, choices = deepcopy(_composed(*words))
    for key, value in (changes or {}).items():
        *path, last = key.split(".")
        section = values
        for name in path:
            section = section[name]
        section[last] = value
    return Job.of(parse(values, root), choices)


def sweep(root, *words, on_history=lambda history: None, **changes):
    """Run one job, and store it as a sweep."""
    store, composed = Store.create(root), job(*words, root=root, changes=changes)
    (record := record_of(words, [composed.record])).save(store)
    run_job(composed, store, on_history)
    return record


def run(root, *words, **options):
    """As `sweep`, but gives the model's folder."""
    return sweep(root, *words, **options).jobs[0].model(Store(root))
