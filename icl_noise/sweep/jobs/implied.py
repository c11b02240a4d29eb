"""Filling in a config's values: tests that follow training, and the defaults of a task."""

from collections.abc import Sequence
from typing import Any

from icl_noise.data import Gaussian, Pool, ScaledWeights
from icl_noise.errors import UserError
from icl_noise.predictors import (
    Averaging,
    LeastSquares,
    NearestNeighbours,
    PoolPosterior,
    Ridge,
    Zero,
)
from icl_noise.sweep.jobs.stored_models import key_of
from icl_noise.values import Value

Values = dict[str, Any]

_USUAL = "_usual_"
_OF_THE_TASK = "_of_task_"
_USUAL_BASELINES = {
    one.name: one for one in (LeastSquares(), Ridge(), NearestNeighbours(), Averaging(), Zero())
}
_USUAL_SIGMAS = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]


def _section(values: Values, key: str) -> Values:
    found = values.get(key)
    return (
        found.as_json()
        if isinstance(found, Value)
        else dict(found)
        if isinstance(found, dict)
        else {}
    )


def _is_typed(typed: Sequence[str], key: str) -> bool:
    return any(f"{key_of(word)}.".startswith(f"{key}.") for word in typed)


def following(values: Values, group: str) -> Values:
    """`test_noise=same` is `noise` with any options of its own, and so for the other groups."""
    test = _section(values, f"test_{group}")
    if test.pop(f"_same_as_{group}_", False) or f"test_{group}" not in values:
        return values | (
            {f"test_{group}": _section(values, group) | test} if group in values else {}
        )
    return values


def with_the_tasks_defaults(values: Values, typed: Sequence[str]) -> Values:
    """A task's file may hold, under `_usual_`, a `baseline`, a `noise` and a `sigma_test`.

    Each replaces the default of config.yaml, and gives way to a choice of the user's.
    """
    tasks = {key: _section(values, key) for key in ("task", "test_task") if _section(values, key)}
    usual = [task.pop(_USUAL, {}) for task in tasks.values()]
    if not all(
        isinstance(one, dict) and one.keys() <= {"baseline", "noise", "sigma_test"} for one in usual
    ):
        raise UserError(f"task.{_USUAL}: may hold baseline, noise and sigma_test")
    values, own = values | tasks, {key: value for one in usual for key, value in one.items()}
    baselines = _section(values, "baseline")
    if baselines.pop(_OF_THE_TASK, False):
        if of_task := {k: v for one in usual for k, v in one.get("baseline", {}).items()}:
            unwanted = {
                key
                for key, default in _USUAL_BASELINES.items()
                if baselines.get(key) == default.as_json()
                and not _is_typed(typed, f"baseline.{key}")
            }
            removed = {k for k in of_task if f"~baseline.{k}" in typed}
            baselines = {k: v for k, v in baselines.items() if k in of_task or k not in unwanted}
            baselines = {k: v for k, v in of_task.items() if k not in removed} | baselines
        values["baseline"] = baselines
    if (
        "noise" in own
        and values.get("noise") == Gaussian().as_json()
        and not _is_typed(typed, "noise")
    ):
        values["noise"] = own["noise"]
    if values.get("sigma_test") == _USUAL_SIGMAS and not _is_typed(typed, "sigma_test"):
        values["sigma_test"] = own.get("sigma_test", _USUAL_SIGMAS)
    return values


def with_the_test_task(values: Values, typed: Sequence[str]) -> Values:
    """It has the training task's inputs. Scaled weights and `pool_posterior` refer to that."""
    values = following(values, "task")
    task, test = _section(values, "task"), _section(values, "test_task")
    if _is_typed(typed, "test_task.dim") and test.get("dim") != task.get("dim"):
        raise UserError(f"test_task.dim={test.get('dim')}: should be task.dim, {task.get('dim')}")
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
