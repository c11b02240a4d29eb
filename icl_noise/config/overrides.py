"""Parse, check and expand overrides, which are written in Hydra's grammar."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache
from importlib.util import find_spec
from itertools import count, islice, takewhile
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Glob, Override, Quote, QuotedString
from hydra.errors import HydraException

from icl_noise.config.files import AUTO, AUTO_GROUPS, ConfigFiles
from icl_noise.errors import UserError

MAX_JOBS = 10_000
REFERENCE_GROUPS = ("scale", "conventions")
"""The groups whose values act only through other keys that refer to them."""
_HYDRAS_LAUNCHERS = ("basic", "joblib", "submitit_local", "submitit_slurm")
# Left out of `glob(*)`, since each would fail, download a model, or run for days.
_NOT_IN_GLOB = (
    *("model=pretrained", "model=none", "model=language_model", "model=smollm2_"),
    *("baseline=pool_posterior", "baseline=majority", "baseline=naive_bayes"),
    "baseline=random_forest",
    *("task=table", "task=text", "test_task=table", "test_task=text"),
)


def get_key(override: str) -> str:
    return re.split(r"[=@]", override.lstrip("+~"))[0]


def format_value(value: Any) -> str:
    """Write a plain value as one would type it in an override."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{format_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(format_value, value))}]"
    if not isinstance(value, str):
        return json.dumps(value).lower().replace("infinity", "inf")
    is_a_name = re.fullmatch(r"[A-Za-z_][\w.]*", value, re.ASCII)
    is_plain = is_a_name and value.lower() not in ("null", "true", "false", "inf", "nan")
    return value if is_plain else QuotedString(value, Quote.single).with_quotes()


def normalise_override(override: str) -> str:
    """Rewrite what people type and Hydra would misread."""
    if re.fullmatch(r"\+*(imported|train\.init_from)=[\w,]+", override):
        # Unquoted, Hydra would read an id such as 12e4 as a number.
        return re.sub(r"(?<=[=,])[0-9a-f]+\b", r"'\g<0>'", override)
    # People add their own such groups with a +, which Hydra refuses once a group exists.
    return re.sub(r"^\+(?=(experiment|conventions|eval)=(?!\{))", "", override)


def suggest_word(typed: str, allowed: Iterable[str]) -> str:
    """Return the end of a message that names the closest allowed word, if one is close."""
    close = get_close_matches(typed.lower().replace("-", "_"), list(allowed), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _expand_range(start: float, stop: float | None = None, step: float = 1) -> ChoiceSweep:
    """Replace Hydra's `range`, which steps in binary fractions and so would change ids."""
    given = (0, start, step) if stop is None else (start, stop, step)
    first, end, by = (Decimal(str(number)) for number in given)
    if not by:
        raise ValueError("a range needs a step")
    kind = int if all(isinstance(number, int) for number in given) else float
    values = takewhile(lambda value: (end - value) * by > 0, (first + n * by for n in count()))
    return ChoiceSweep(list=[kind(value) for value in islice(values, MAX_JOBS + 1)])


_FUNCTIONS = create_functions()
_FUNCTIONS.functions["range"] = _expand_range


@lru_cache(maxsize=1024)
def parse_override(override: str) -> Override:
    try:
        return OverridesParser(_FUNCTIONS).parse_overrides([override])[0]
    except (HydraException, ValueError, ArithmeticError) as error:
        raise UserError(
            f"{override!r}: should be KEY=VALUE with no spaces, such as seed=0,1 or "
            "sigma_test=[0,0.5]; a value with unusual characters needs quotes: \"KEY='VALUE'\""
        ) from error


def chooses_file(override: Override, files: ConfigFiles) -> bool:
    """Return whether an override picks a group's file, or gives a `_target_` in place of one."""
    value = override.value()
    sets_values = override.is_force_add() or (isinstance(value, dict) and "_target_" not in value)
    return not sets_values and files.is_group(override.key_or_group)


def list_choices(group: str, files: ConfigFiles) -> list[str]:
    """Return the names that a config group takes. `test_noise` also takes those of `noise`."""
    if group == "hydra/launcher":
        return [*files.list_choices(group), *_HYDRAS_LAUNCHERS]
    names = {*files.list_choices(group), *files.list_choices(group.removeprefix("test_"))}
    return sorted(names | {AUTO} if group in AUTO_GROUPS else names)


def expand_override(override: str, files: ConfigFiles) -> list[str]:
    """Return an override for each value: `seed=0,1` gives `seed=0` and `seed=1`."""
    parsed = parse_override(override)
    group, value = parsed.key_or_group, parsed.value()
    if not parsed.is_sweep_override():
        return [override]
    if parsed.is_interval_sweep():
        raise UserError(f"{override}: a sweep takes a list or a range, and no interval")
    if isinstance(value, Glob):
        skipped = _NOT_IN_GLOB if value.include == ["*"] else ()
        names = [name for name in list_choices(group, files) if name not in ("same", AUTO)]
        values = value.filter([n for n in names if not f"{group}={n}".startswith(skipped)])
    else:
        values = list(parsed.sweep_string_iterator())
    if not values:
        raise UserError(f"{override}: stands for no value, so there would be no job")
    return [f"{parsed.get_key_element()}={value}" for value in values]


def list_values(override: str, files: ConfigFiles) -> list[Any]:
    return [parse_override(single).value() for single in expand_override(override, files)]


def drop_replaced(overrides: Sequence[str], files: ConfigFiles) -> list[str]:
    """Drop each override that a later one of its key replaces, so that a key is swept only once."""
    kept: dict[str, str] = {}
    for override in overrides:
        parsed = parse_override(override)
        key = parsed.get_key_element()
        if chooses_file(parsed, files):
            key = override if parsed.is_add() else key  # each +baseline=NAME adds one more
        elif isinstance(parsed.value(), dict):
            key = override  # a mapping is merged into the earlier value
        elif not parsed.is_delete():
            key = parsed.key_or_group
            if kept.get(key, "").startswith("+"):
                override = f"++{override.lstrip('+')}"
        kept.pop(key, None)
        kept[key] = override
    return list(kept.values())


def _check_hydra_override(override: Override) -> Iterator[str]:
    key, line = override.key_or_group, override.input_line
    if not key.startswith(("hydra/launcher", "hydra.launcher.")):
        yield f"{line}: of Hydra's own settings, only hydra/launcher and its options can be set"
    elif override.is_sweep_override():
        yield f"{line}: a sweep has one launcher"
    elif line == "hydra.launcher.n_jobs=0":
        yield f"{line}: should be a number of workers, or -1"
    elif key == "hydra/launcher" and str(override.value()).startswith(("slurm", "submitit")):
        if not find_spec("hydra_plugins.hydra_submitit_launcher"):
            yield f"{line}: needs the slurm extra: pip install hydra-submitit-launcher"
        elif "slurm" in str(override.value()) and not shutil.which("sbatch"):
            yield f"{line}: needs Slurm, and sbatch is not on the PATH"


def _check_choice(choice: Override, files: ConfigFiles) -> Iterator[str]:
    group, value = choice.key_or_group, choice.value()
    if isinstance(value, list) and group != "baseline":
        listed = ",".join(map(str, value))
        yield f"{group}=[{listed}]: takes one name; for a sweep type {group}={listed} with -m"
        return
    allowed = list_choices(group, files)
    for name in value if isinstance(value, list) else [value]:
        is_known = str(name).removesuffix(".yaml") in allowed
        if not (is_known or isinstance(name, dict) or "/" in str(name)):
            advice = ", ".join(allowed) + suggest_word(str(name), allowed)
            yield f"{group}={'null' if name is None else repr(name)}: should be one of {advice}"


def check_override(override: str, files: ConfigFiles) -> list[str]:
    """Return a line for each fault that shows without composing a config."""
    try:
        parsed = parse_override(override)
        singles = list(map(parse_override, expand_override(override, files)))
    except UserError as error:
        return [str(error)]
    key = parsed.key_or_group
    group, dot, _ = key.partition(".")
    if dot and group in REFERENCE_GROUPS:
        return [f"{key}: {group}=NAME has no options; set the key itself, such as train.steps"]
    if parsed.package is not None and not files.is_group(key):
        return [f"{override}: {key} is no config group"]
    problems = list(_check_hydra_override(parsed)) if parsed.is_hydra_override() else []
    for single in singles:
        if chooses_file(single, files) and not single.is_delete():
            problems += _check_choice(single, files)
    return problems
