"""Filling in a config's values: tests that follow training."""

from typing import Any

from icl_noise.data import Pool, ScaledWeights
from icl_noise.errors import UserError
from icl_noise.predictors import PoolPosterior
from icl_noise.values import Value

Values = dict[str, Any]


def _section(values: Values, key: str) -> Values:
    found = values.get(key)
    return (
        found.as_json()
        if isinstance(found, Value)
        else dict(found)
        if isinstance(found, dict)
        else {}
    )


def following(values: Values, group: str) -> Values:
    """`test_noise=same` is `noise` with any options of its own, and so for the other groups."""
    test = _section(values, f"test_{group}")
    if test.pop(f"_same_as_{group}_", False) or f"test_{group}" not in values:
        return values | (
            {f"test_{group}": _section(values, group) | test} if group in values else {}
        )
    return values


def with_the_test_task(values: Values) -> Values:
    """It has the training task's inputs. Scaled weights and `pool_posterior` refer to that."""
    values = following(values, "task")
    task, test = _section(values, "task"), _section(values, "test_task")
    test |= {"dim": task["dim"]} if "dim" in task else {}
    for one, scaled in ((task, "linear"), (test, task)):
        if one.get("_target_") == ScaledWeights.import_path() and one.get("of") is None:
            one["of"] = (
                scaled["of"]
                if isinstance(scaled, dict) and scaled["_target_"] == one["_target_"]
                else scaled
            )
    baselines = _section(values, "baseline")
    for key, one in baselines.items():
        if isinstance(one, dict) and one == {"_target_": PoolPosterior.import_path(), "pool": None}:
            if not (pools := [t for t in (task, test) if t.get("_target_") == Pool.import_path()]):
                raise UserError(f"baseline={key}: needs task=pool or test_task=pool")
            baselines[key] = one | {"pool": pools[0]}
    changed = {"task": task, "test_task": test, "baseline": baselines}
    return values | {key: value for key, value in changed.items() if value}
