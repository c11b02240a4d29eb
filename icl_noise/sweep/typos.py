"""Naming what is wrong with the words of a command line, and offering what was likely meant."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from importlib.util import find_spec
from itertools import islice
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf

from icl_noise.errors import UserError

MAX_JOBS = 10_000
_LAUNCHER = "hydra/launcher"
# A launcher's name starts with the first word, and it needs that extra and that plugin.
_EXTRAS = (
    ("joblib", "joblib", "joblib"),
    ("submitit", "slurm", "submitit"),
    ("slurm", "slurm", "submitit"),
)


def _offer(typed: str, allowed: Iterable[str]) -> str:
    close = get_close_matches(typed.lower().replace("-", "_"), list(allowed), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def values_of(override: Override) -> list[Any]:
    """Stops just past `MAX_JOBS`, so that a huge range is refused without being listed."""
    if override.is_sweep_override() and override.is_discrete_sweep():
        return list(islice(override.sweep_iterator(), MAX_JOBS + 1))
    return [override.value()]


def _launcher_problem(name: str) -> str | None:
    for start, extra, plugin in _EXTRAS:
        package = f"hydra_plugins.hydra_{plugin}_launcher"
        if name.startswith(start) and not (find_spec("hydra_plugins") and find_spec(package)):
            return f"needs the {extra} extra: pip install hydra-{plugin}-launcher"
    if name in ("slurm_cpu", "slurm_gpu", "submitit_slurm") and not shutil.which("sbatch"):
        return "needs Slurm, and sbatch is not on the PATH"
    return None


def _bad_choices(override: Override, loader: ConfigLoader) -> Iterator[str]:
    key = override.key_or_group
    options = loader.get_group_options(key) if re.fullmatch(r"\w+(/\w+)*", key) else []
    if key == "test_noise":
        # Its file is optional in the defaults list (see conf/config.yaml), so Hydra never objects.
        options += loader.get_group_options("noise")
    for value in values_of(override) if options else ():
        for name in value if isinstance(value, list) else [value]:
            if key == _LAUNCHER and (problem := _launcher_problem(str(name))):
                yield f"{key}={name}: {problem}"
            elif (
                isinstance(name, str)
                and "/" not in name
                and name.removesuffix(".yaml") not in options
            ):
                allowed = ", ".join(options) + _offer(name, options)
                yield f"{key}={name!r}: should be one of {allowed}"


def sift(words: Sequence[str], loader: ConfigLoader) -> tuple[list[str], list[str]]:
    """The overrides that Hydra can compose, and a line for each problem with the others."""
    parser, usable, problems = OverridesParser.create(loader), [], []
    for word in words:
        try:
            found = list(_bad_choices(parser.parse_overrides([word])[0], loader))
        except HydraException:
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


def explained(error: BaseException, loader: ConfigLoader) -> UserError:
    """One of Hydra's errors, on one line and in our terms."""
    said = " ".join(str(error).split("\nConfig search path")[0].split())
    if swept := re.match(r"(?:Ambiguous value for argument|Sweep parameters) '(.*?)' [1r]", said):
        return UserError(f"{swept[1]}: several values make a sweep, which needs -m")
    if unknown := re.match(r"Could not override '(.*?)'\. To append to your config", said):
        defaults: Any = OmegaConf.to_container(loader.load_configuration("config", [], RunMode.RUN))
        del defaults["hydra"]
        offer = _offer(unknown[1], set(_keys(defaults)) - {unknown[1]})
        return UserError(f"{unknown[1]}: no such key with these choices{offer}")
    return explained(error.__cause__, loader) if error.__cause__ and not said else UserError(said)
