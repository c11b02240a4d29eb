"""Jobs that share their compositions, since composing takes longer than a tiny job does."""

import re
from copy import deepcopy
from functools import cache, reduce
from operator import getitem

from hydra.core.override_parser.overrides_parser import OverridesParser

from icl_noise.config.loader import compose_config
from icl_noise.config.schema import parse, resolved
from icl_noise.store.layout import Store
from icl_noise.sweep.job import Job, record_of
from icl_noise.sweep.worker import run_job
from tests.helpers import QUIET

_PARSER = OverridesParser.create()
_IS_PLAIN = re.compile(r"(seed|sigma_\w+|measurements|(?!train.init_from)\w+\.[\w.]+)=")


@cache
def _composed(*words):
    config = compose_config(*words)
    return resolved(config), dict(config.hydra.runtime.choices)


def job(*words, root=None):
    """Only the choices of files are composed. A user's classes are imported anew."""
    words = (*QUIET, *words)
    chosen = [word for word in words if not _IS_PLAIN.match(word)]
    if any(word.startswith("train.init_from=") for word in chosen):
        chosen.append(f"store='{root}'")
    values, choices = deepcopy(_composed(*chosen))
    for override in _PARSER.parse_overrides(list(filter(_IS_PLAIN.match, words))):
        *sections, key = override.key_or_group.split(".")
        reduce(getitem, sections, values)[key] = override.value()
    return Job.of(parse(values, root), choices)


def sweep(root, *words, on_history=lambda history: None):
    """Run one job, and store it as a sweep."""
    store, composed = Store.create(root), job(*words, root=root)
    (record := record_of(words, [composed.record])).save(store)
    run_job(composed, store, on_history)
    return record


def run(root, *words, **options):
    """As `sweep`, but gives the model's folder."""
    return sweep(root, *words, **options).jobs[0].model(Store(root))
