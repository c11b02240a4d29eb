"""Each override of a command line either does what it says or gets a line that names its fault."""

import math
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from importlib.util import find_spec
from itertools import islice
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString, RangeSweep
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf

from icl_noise.errors import UserError
from icl_noise.store.experiments import AXES

MAX_JOBS = 10_000
_FOLLOWING = ("test_task", "test_inputs", "test_noise")
# Each would make a sweep over `glob(*)` fail, download a model, or run for days.
_NOT_IN_ALL: tuple[str, ...] = (
    "model=pretrained",
    "model=none",
    "model=language_model",
    "model=smollm2_",
)
_NOT_IN_ALL += ("baseline=of_task", "baseline=pool_posterior")
_TAKES_A_LIST = ("baseline", "hydra/callbacks")
# A choice that starts with the first words needs that extra, which installs that plugin.
_EXTRAS = (
    ("hydra/launcher=joblib", "joblib", "joblib-launcher"),
    ("hydra/launcher=submitit", "slurm", "submitit-launcher"),
    ("hydra/launcher=slurm", "slurm", "submitit-launcher"),
    ("hydra/sweeper=optuna", "optuna", "optuna-sweeper"),
)


def _offer(typed: str, allowed: Iterable[str]) -> str:
    close = get_close_matches(typed.lower().replace("-", "_"), list(allowed), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def parsed(word: str, loader: ConfigLoader) -> Override:
    return OverridesParser.create(loader).parse_overrides([word])[0]


def choices_of(key: str, loader: ConfigLoader) -> list[str]:
    """Empty unless `key` is a config group."""
    own = loader.get_group_options(key) if re.fullmatch(r"\w+(/\w+)*", key) else []
    # Its file is optional in the defaults list (see conf/config.yaml), so Hydra never objects.
    return own + loader.get_group_options(key[5:]) if key in _FOLLOWING else own


def values_of(override: Override, loader: ConfigLoader) -> list[Any]:
    """Stops just past `MAX_JOBS`, so that a huge range is refused without being listed."""
    if isinstance(value := override.value(), Glob):
        group, unasked = override.key_or_group, _NOT_IN_ALL if value.include == ["*"] else ()
        names = (name for name in choices_of(group, loader) if name != "same")
        return value.filter([n for n in names if not f"{group}={n}".startswith(unasked)])
    if not (override.is_sweep_override() and override.is_discrete_sweep()):
        return [value]
    values = list(islice(override.sweep_iterator(), MAX_JOBS + 1))
    if isinstance(value, RangeSweep) and values and isinstance(values[0], float):
        # Hydra steps in binary fractions, which give 0.6000000000000001 and may reach the end.
        digits = 11 - math.floor(math.log10(abs(value.step)))
        rounded = (round(float(one), digits) + 0.0 for one in values)  # type: ignore[arg-type]
        return [one for one in rounded if one != round(value.stop or 0, digits)]
    return [one.text if isinstance(one, QuotedString) else one for one in values]


def spelt_out(word: str, loader: ConfigLoader) -> str:
    """With a glob or a range of fractions replaced by the values that it stands for."""
    override = parsed(word, loader)
    if not isinstance(override.value(), Glob | RangeSweep):
        return word
    if not (values := values_of(override, loader)):
        raise UserError(f"{word}: stands for no value, so there would be no job")
    if len(values) > MAX_JOBS or isinstance(values[0], int):
        return word
    listed = ",".join(map(str, values))
    return f"{override.get_key_element()}={listed if len(values) > 1 else f'choice({listed})'}"


def _not_installed(choice: str) -> str | None:
    for start, extra, plugin in _EXTRAS:
        package = f"hydra_plugins.hydra_{plugin.replace('-', '_')}"
        if choice.startswith(start) and not (find_spec("hydra_plugins") and find_spec(package)):
            return f"needs the {extra} extra: pip install hydra-{plugin}"
    on_slurm = re.fullmatch("hydra/launcher=(slurm_[cg]pu|submitit_slurm)", choice)
    if on_slurm and not shutil.which("sbatch"):
        return "needs Slurm, and sbatch is not on the PATH"
    return None


def _bad_choices(override: Override, loader: ConfigLoader) -> Iterator[str]:
    key = override.key_or_group
    options = choices_of(key, loader)
    for value in values_of(override, loader) if options and not override.is_delete() else ():
        if isinstance(value, list) and key not in _TAKES_A_LIST:
            listed = ",".join(map(str, value))
            yield f"{key}=[{listed}]: takes one name; for a sweep type {key}={listed} with -m"
            continue
        for name in value if isinstance(value, list) else [value]:
            known = str(name).removesuffix(".yaml") in options or (key, name) == (
                "experiment",
                "all",
            )
            if problem := _not_installed(f"{key}={name}"):
                yield f"{key}={name}: {problem}"
            elif not (known or isinstance(name, dict) or "/" in str(name)):
                allowed = ", ".join(options) + _offer(str(name), options)
                yield f"{key}={'null' if name is None else repr(name)}: should be one of {allowed}"


def usable_and_problems(words: Sequence[str], loader: ConfigLoader) -> tuple[list[str], list[str]]:
    """The overrides that Hydra can compose, and a line for each problem with the others."""
    usable, problems = [], []
    for word in words:
        try:
            found = list(_bad_choices(parsed(word, loader), loader))
        except (HydraException, ValueError, ArithmeticError):
            found = [
                f"{word!r}: should be KEY=VALUE with no spaces, such as seed=0,1 or "
                "sigma_test=[0,0.5]; a value with unusual characters needs quotes: \"KEY='VALUE'\""
            ]
        problems += found
        usable += [] if found else [word]
    return usable, problems


def one_experiment_each(words: Sequence[str], loader: ConfigLoader) -> list[list[str]]:
    """Hydra would sweep over several experiments, and silently drop the grid of each."""
    chosen = [word for word in words if word.startswith("experiment=")]
    if not chosen or usable_and_problems(chosen[-1:], loader)[1]:
        return [list(words)]
    typed = values_of(parsed(spelt_out(chosen[-1], loader), loader), loader)
    names = dict.fromkeys(str(name) for one in typed for name in (AXES if one == "all" else [one]))
    return [[f"experiment={name}", *(w for w in words if w not in chosen)] for name in names]


def for_each_swept_choice(words: Sequence[str], loader: ConfigLoader) -> list[str]:
    """Make an option of a swept group a sweep of one value, which Hydra then tries job by job.

    It would otherwise try the option on the group's default, and refuse it.
    """
    overrides = [parsed(word, loader) for word in words]
    swept = tuple(f"{one.key_or_group}." for one in overrides if one.is_sweep_override())
    return [
        f"{one.get_key_element()}=choice({one.get_value_element_as_str()})"
        if one.key_or_group.startswith(swept) and not (one.is_sweep_override() or one.is_delete())
        else word
        for word, one in zip(words, overrides, strict=True)
    ]


def with_finetuning_defaults(words: Sequence[str], loader: ConfigLoader) -> list[str]:
    """The usual rates and curriculum would undo much of what a parent has learnt."""
    typed = {one.key_or_group: one for one in (parsed(word, loader) for word in words)}
    if "train.init_from" not in typed or None in values_of(typed["train.init_from"], loader):
        return list(words)
    sections = {key.partition(".")[0] for key in typed}
    implied = {"recipe=finetune": "recipe" in typed, "curriculum=none": "curriculum" in sections}
    return [*words, *(word for word, chosen in implied.items() if not chosen)]


def _keys(values: dict[Any, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")


def explained(error: BaseException, loader: ConfigLoader) -> UserError:
    """One of Hydra's errors, on one line and in our terms."""
    said = " ".join(str(error).split("\nConfig search path")[0].split())
    if swept := re.match(r"(?:Ambiguous value for argument|Sweep parameters) '(.*?)' [1r]", said):
        return UserError(f"{swept[1]}: several values make a sweep, which needs -m")
    if unknown := re.match(r"Could not override '(.*?)'\. To append to your config", said):
        defaults: Any = OmegaConf.to_container(loader.load_configuration("config", [], RunMode.RUN))
        del defaults["hydra"]
        offer = _offer(unknown[1], set(_keys(defaults)) - {unknown[1]})
        group, name, *_ = f"{unknown[1]}.".split(".")
        if group == "baseline" and name in set(choices_of(group, loader)) - set(defaults[group]):
            offer = f"; to set an option of {name}, also type +baseline={name}"
        return UserError(f"{unknown[1]}: no such key with these choices{offer}")
    return explained(error.__cause__, loader) if error.__cause__ and not said else UserError(said)
