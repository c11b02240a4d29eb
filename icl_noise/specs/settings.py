"""Settings: every value that an id hashes, under its config key, such as `recipe.lr`.

These functions read specs as stored JSON, so results open without the code of a user's classes.
"""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

Settings = Mapping[str, Any]

ADDED_LATER = {
    "architecture._target_": "icl_noise.models.GPT2",
    "inputs._target_": "icl_noise.data.Standard",
    "model.expansion": 4,
    "recipe.read_out": "label",
    "recipe.start": "random",
    "recipe.stretch": None,
    "recipe.target": "label",
    "recipe.trains": "all",
    "train.clean_steps": 0,
    "train.init_from": None,
}
"""What a stored spec means by leaving a field out. See `values.added_later`."""

ESTIMATOR_CLASS = "model.estimator._target_"
"""The key that only a model that is an estimator has."""
TEST_SECTIONS = ("test_task", "test_inputs", "test_noise", "sigma_test", "eval")
_TRAINING_RENAMED = {"sigma": "sigma_train", "seed": "seed", "step": "step"}
_TRAINING_GROUPS = ("task", "inputs", "noise", "architecture", "model", "curriculum", "recipe")


def flatten(values: Mapping[str, Any], prefix: str = "", is_users: bool = False) -> dict[str, Any]:
    """Return nested values by dotted key, without the nulls of built-in classes.

    A user's class may gain a field that is null, which changes ids, so there a null becomes text.
    """
    is_users = is_users or not str(values.get("_target_", "icl_noise.")).startswith("icl_noise.")
    flattened: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict) and value:
            flattened |= flatten(value, f"{prefix}{key}.", is_users)
        elif value is not None or is_users:
            flattened[f"{prefix}{key}"] = "null" if value is None else value
    return flattened


def flatten_training(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored `TrainSpec`'s values by config key."""
    names = _TRAINING_RENAMED | {group: group for group in _TRAINING_GROUPS}
    values = flatten({names.get(key, f"train.{key}"): value for key, value in spec.items()})
    if "recipe.muon.lr" in values:
        values.setdefault("recipe.muon.weight_decay", 0.0)
    return values | {key: value for key, value in ADDED_LATER.items() if key not in values}


def section(key: str) -> str:
    """Return a key's section: `noise` for `noise`, `noise.form` and `noise_options`."""
    return key.partition(".")[0].removesuffix("_options")


def is_about_the_test(key: str, keys: Container[str] = ()) -> bool:
    """Say whether a setting affects the test, and so applies to baselines.

    `task` does, unless `test_task` is among the `keys` beside it.
    """
    return section(key) in TEST_SECTIONS or (section(key) == "task" and "test_task" not in keys)


def replace_dots(key: str) -> str:
    """Spell a key for W&B, CSV files and file names. W&B takes a dot to mean nesting."""
    return "dim" if key == "task.dim" else key.replace("._target_", "_class").replace(".", "_")


def format_setting(value: Any) -> str:
    """Format a value as one would type it. Two numbers that differ never read the same."""
    if isinstance(value, list | tuple):
        return ",".join(map(format_setting, value))
    if isinstance(value, dict):
        return json.dumps(value, separators=(",", ":"))
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def _count_distinct(rows: Sequence[Settings], keys: Iterable[str]) -> int:
    return len(set(zip(*([repr(row.get(key)) for row in rows] for key in keys), strict=True))) or 1


def _find_varying_keys(rows: Sequence[Settings]) -> list[str]:
    keys = dict.fromkeys(key for row in rows for key in row)
    return [key for key in keys if _count_distinct(rows, [key]) > 1]


def find_distinguishing_keys(rows: Sequence[Settings], ignore: Iterable[str] = ()) -> list[str]:
    """Return the earliest keys that tell rows apart as well as all keys would.

    So `model` hides the `model.width` that follows from it, and `noise` a `test_noise` that does.
    Sections in `ignore` are skipped.
    """
    chosen: list[str] = []
    keys = [key for key in _find_varying_keys(rows) if section(key) not in ignore]
    if any(ESTIMATOR_CLASS in row for row in rows):
        # Beside an estimator every key of a network's training differs, and explains nothing.
        keys.sort(key=lambda key: (key != "model", section(key) not in TEST_SECTIONS))
    for key in keys:
        if _count_distinct(rows, [*chosen, key]) > _count_distinct(rows, chosen):
            chosen.append(key)
    return chosen


def find_differing_keys(rows: Sequence[Settings]) -> list[str]:
    """Return every key that varies, but for those that follow from earlier keys of their section.

    A `test_task` that is the `task` throughout is left out too.
    """
    chosen: list[str] = []
    for key in _find_varying_keys(rows):
        if section(key) == "test_task" and all(r.get(key) == r.get(key[5:]) for r in rows):
            continue
        names = [name for name in chosen if section(name) == section(key) and "." not in name]
        if _count_distinct(rows, [*names, key]) > _count_distinct(rows, names):
            chosen.append(key)
    return chosen


def describe(settings: Settings, keys: Iterable[str]) -> str:
    """Format settings as in "noise=uniform, form=printed". Options already read as key=value."""
    words = (
        format_setting(settings[key])
        if key.endswith("_options")
        else f"{key}={format_setting(settings[key])}"
        for key in keys
        if key in settings
    )
    return ", ".join(word for word in words if word)
