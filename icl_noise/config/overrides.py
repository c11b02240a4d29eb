"""A command line. Each override either does what it says or gets a line that names its fault."""

import json
import re
import shutil
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache
from importlib.util import find_spec
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any, Self

from hydra.core.override_parser.types import ChoiceSweep, Glob, Override, Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf

from icl_noise.config.auto import AUTO
from icl_noise.config.loader import (
    Loader,
    get_args_parser,
    parser_with,
)
from icl_noise.errors import UserError
from icl_noise.package import CONF, __version__


def key_of(word: str) -> str:
    return re.split(r"[=@]", word.lstrip("+~"))[0]


def as_typed(value: Any) -> str:
    """A plain value in Hydra's grammar."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(as_typed, value))}]"
    if not isinstance(value, str):
        return json.dumps(value).lower().replace("infinity", "inf")
    is_a_name = re.fullmatch(r"[A-Za-z_][\w.]*", value, re.ASCII)
    is_plain = is_a_name and value.lower() not in ("null", "true", "false", "inf", "nan")
    return value if is_plain else QuotedString(value, Quote.single).with_quotes()


def without_store(overrides: Sequence[str]) -> list[str]:
    return [word for word in overrides if not word.startswith("store=")]


def _without_paths(word: str) -> str:
    """Where a user keeps their data is no part of a record, which may be shared."""
    if key_of(word) in ("task", "test_task"):
        value = r"""('(\\.|[^'\\])*'|"(\\.|[^"\\])*"|(?!null\b)[^,}]+)"""
        return re.sub(rf"(?<=[{{,])\s*path\s*:\s*{value}", "path:FILE", word)
    return re.sub(r"(?s)^(\+*(test_)?task\.path)=(?!null$).*", r"\1=FILE", word)


def for_hydra(word: str) -> str:
    if re.fullmatch(r"\+*(imported|train\.init_from)=[\w,]+", word):
        # Unquoted, Hydra would read an id such as 12e4 as a number.
        return re.sub(r"(?<=[=,])[0-9a-f]+\b", r"'\g<0>'", word)
    # People add their own such groups with a +, which Hydra refuses once a group exists.
    return re.sub(r"^\+(?=(experiment|conventions|eval)=(?!\{))", "", word)


@dataclass(frozen=True)
class Command:
    overrides: tuple[str, ...]
    multirun: bool
    config_dir: Path | None = None
    config_path: str | None = None
    config_name: str = "config"
    only_plan: bool = False
    shows: Namespace | None = None
    """The parsed line, if it asks for `--help` or the like and runs nothing."""

    @classmethod
    def parse(cls, argv: Sequence[str]) -> Self:
        parser = get_args_parser()
        parser.conflict_handler = parser._optionals.conflict_handler = "resolve"  # Hydra's own
        parser.add_argument("--version", action="version", version=f"icl-noise {__version__}")
        parser.add_argument("--plan", action="store_true")
        args = parser.parse_intermixed_args(argv)
        shows = any((args.help, args.hydra_help, args.cfg, args.info, args.shell_completion))
        if args.experimental_rerun:
            raise UserError("--experimental-rerun: give a job's .hydra folder as --config-path")
        if not shows and (args.resolve or args.package):
            raise UserError("--resolve and --package: are options of --cfg")
        return cls(
            overrides=tuple(map(for_hydra, args.overrides)),
            multirun=args.multirun,
            config_dir=Path(args.config_dir).absolute() if args.config_dir else None,
            config_path=args.config_path,
            config_name=args.config_name or "config",
            only_plan=args.plan,
            shows=args if shows else None,
        )

    def loader(self) -> Loader:
        return Loader(self.config_dir, Path(self.config_path or CONF).absolute())

    @property
    def portable(self) -> list[str]:
        """Without the store and the launcher: whoever repeats it may be on another machine."""
        folder = ["--config-dir", str(self.config_dir)] if self.config_dir else []
        folder += ["--config-name", self.config_name] if self.config_name != "config" else []
        local = re.compile(r"[+~]*hydra[/.](?!sweeper)")
        typed = [
            _without_paths(word) for word in without_store(self.overrides) if not local.match(word)
        ]
        return [*["-m"] * self.multirun, *folder, *typed]


ONLY_REFERRED_TO = ("scale", "conventions")
"""Sections whose values act only through other keys that refer to them."""
MAX_JOBS = 10_000
_FOLLOWING = ("test_task", "test_inputs", "test_noise")
# Each would make a sweep over `glob(*)` fail, download a model, or run for days.
_NOT_IN_ALL = (
    *("model=pretrained", "model=none", "model=language_model", "model=smollm2_"),
    *("baseline=of_task", "baseline=pool_posterior", "baseline=majority", "baseline=naive_bayes"),
    "baseline=random_forest",
    *("task=table", "task=text", "test_task=table", "test_task=text"),
)
_TAKES_A_LIST = ("baseline", "hydra/callbacks")
# A choice that starts with the first words needs that extra, which installs that plugin.
_EXTRAS = (
    ("hydra/launcher=submitit", "slurm", "submitit-launcher"),
    ("hydra/launcher=slurm", "slurm", "submitit-launcher"),
    ("hydra/sweeper=optuna", "optuna", "optuna-sweeper"),
)


def _offer(typed: str, allowed: Iterable[str]) -> str:
    close = get_close_matches(typed.lower().replace("-", "_"), list(allowed), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _range(start: float, stop: float | None = None, step: float = 1) -> ChoiceSweep:
    """The decimals that one would type, and at most one more than a sweep may have.

    Hydra's own range steps in binary fractions, and has other values once it is sorted.
    """
    given = (0, start, step) if stop is None else (start, stop, step)
    first, end, by = (Decimal(str(number)) for number in given)
    if not by:
        raise ValueError("a range needs a step")
    kind = int if all(isinstance(number, int) for number in given) else float
    values = takewhile(lambda value: (end - value) * by > 0, (first + n * by for n in count()))
    return ChoiceSweep(list=[kind(value) for value in islice(values, MAX_JOBS + 1)])


@lru_cache(maxsize=1024)
def parsed(word: str, loader: Loader) -> Override:
    return parser_with(loader, range=_range).parse_overrides([word])[0]


def choices_of(key: str, loader: Loader) -> list[str]:
    """Empty unless `key` is a config group."""
    own = loader.options(key) if re.fullmatch(r"\w+(/\w+)*", key) else []
    # Its file is optional in the defaults list (see conf/config.yaml), so Hydra never objects.
    return own + loader.options(key[5:]) if key in _FOLLOWING else own


def values_of(override: Override, loader: Loader) -> list[Any]:
    if isinstance(value := override.value(), Glob):
        group, unasked = override.key_or_group, _NOT_IN_ALL if value.include == ["*"] else ()
        names = (name for name in choices_of(group, loader) if name not in ("same", AUTO))
        return value.filter([n for n in names if not f"{group}={n}".startswith(unasked)])
    if not (override.is_sweep_override() and override.is_discrete_sweep()):
        return [value]
    return [
        item.text if isinstance(item, QuotedString) else item for item in override.sweep_iterator()
    ]


def spelt_out(override: Override, loader: Loader) -> list[str]:
    """Each value that it stands for, in Hydra's grammar."""
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if isinstance(override.value(), Glob):
        values = values_of(override, loader)
    else:
        values = list(override.sweep_string_iterator())
    if not values:
        raise UserError(f"{override.input_line}: stands for no value, so there would be no job")
    return values


def overlap(key: str, other: str) -> bool:
    """Whether one is the other, or a part of it."""
    return f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.")


def last_of_each(words: Sequence[str], loader: Loader) -> list[Override]:
    """A sweep's overrides, one a key. A key keeps its first place, which orders the jobs."""
    kept: dict[str, Override] = {}
    for override in (parsed(word, loader) for word in words):
        if override.is_hydra_override():
            continue
        key = override.get_key_element()
        if not (override.is_delete() or choices_of(key.lstrip("+").partition("@")[0], loader)):
            key = override.key_or_group
            if key in kept and kept[key].get_key_element().startswith("+"):
                override = parsed(f"++{str(override.input_line).lstrip('+')}", loader)
            # Between two values of a key, its mapping may have been set, or the key deleted.
            values = [k.lstrip("~") for k in kept if k != key and not choices_of(k, loader)]
            if any(overlap(key, other) for other in values):
                kept.pop(key, None)
        elif override.is_add() and override.key_or_group in _TAKES_A_LIST:
            key = str(override.input_line)
        kept[key] = override
    return list(kept.values())


def _not_installed(choice: str) -> str | None:
    for start, extra, plugin in _EXTRAS:
        package = f"hydra_plugins.hydra_{plugin.replace('-', '_')}"
        if choice.startswith(start) and not (find_spec("hydra_plugins") and find_spec(package)):
            return f"needs the {extra} extra: pip install hydra-{plugin}"
    on_slurm = re.fullmatch("hydra/launcher=(slurm_[cg]pu|submitit_slurm)", choice)
    if on_slurm and not shutil.which("sbatch"):
        return "needs Slurm, and sbatch is not on the PATH"
    return None


def _bad_choices(override: Override, loader: Loader) -> Iterator[str]:
    key = override.key_or_group
    options = choices_of(key, loader)
    if "." in key and (group := key.partition(".")[0]) in ONLY_REFERRED_TO:
        yield f"{key}: {group}=NAME has no options; set the key itself, such as train.steps"
    for value in values_of(override, loader) if options and not override.is_delete() else ():
        if isinstance(value, list) and key not in _TAKES_A_LIST:
            listed = ",".join(map(str, value))
            yield f"{key}=[{listed}]: takes one name; for a sweep type {key}={listed} with -m"
            continue
        for name in value if isinstance(value, list) else [value]:
            known = str(name).removesuffix(".yaml") in options
            if problem := _not_installed(f"{key}={name}"):
                yield f"{key}={name}: {problem}"
            elif not (known or isinstance(name, dict) or "/" in str(name)):
                allowed = ", ".join(options) + _offer(str(name), options)
                yield f"{key}={'null' if name is None else repr(name)}: should be one of {allowed}"


def usable_and_problems(words: Sequence[str], loader: Loader) -> tuple[list[str], list[str]]:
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


def _keys(values: dict[Any, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")


def explained(error: BaseException, loader: Loader) -> UserError:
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
