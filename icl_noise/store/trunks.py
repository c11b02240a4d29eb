"""Removing the trunks from which no stored model branches."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from filelock import Timeout

from icl_noise.errors import UserError
from icl_noise.store.files import hold_lock
from icl_noise.store.layout import Store
from icl_noise.values import digest


def _branches_from(spec: Mapping[str, Any], trunk_name: str) -> bool:
    """Whether a stored model's first steps are that trunk's. A clean model shares any number.

    It repeats `remove_noise` and `make_snapshot` on JSON, so that it needs no class of a user's.
    """
    *_, step_word, trunk_hash, _ = trunk_name.split("-")
    step = int(step_word.removeprefix("step"))
    if "recipe" not in spec or (spec["sigma"] and spec.get("clean_steps") != step):
        return False
    trunk = {key: value for key, value in spec.items() if key != "clean_steps"}
    trunk |= {"noise": None, "sigma": 0.0, "target": "clean", "step": step}
    if spec["recipe"].get("target") == "given_seen":
        trunk["recipe"] = spec["recipe"] | {"target": "given_clean"}
    return digest(trunk) == trunk_hash


def remove_unused_trunks(store: Store) -> list[str]:
    """Return the names of the removed trunks. One that a job holds is left."""
    specs, removed = [], []
    for run in store.runs():
        with suppress(UserError):  # deleting a trunk by mistake costs only time
            specs.append(run.read_spec()["spec"])
    for trunk in sorted(store.trunks.glob("*-step[0-9]*-????????????-????????/")):
        if not any(_branches_from(spec, trunk.name) for spec in specs):
            with suppress(Timeout), hold_lock(store.lock_file(trunk.name), wait=False):
                shutil.rmtree(trunk)
                removed.append(trunk.name)
    return removed
