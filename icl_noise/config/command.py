"""What `icl-train` or `icl_noise.run` is asked to do."""

import re
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from icl_noise.config.overrides import get_key, normalise_override
from icl_noise.package import __version__


def _hide_path(override: str) -> str:
    """Replace the path of a user's data by FILE, since a sweep's record may be shared."""
    if get_key(override) in ("task", "test_task"):
        value = r"""('(\\.|[^'\\])*'|"(\\.|[^"\\])*"|(?!null\b)[^,}]+)"""
        return re.sub(rf"(?<=[{{,])\s*path\s*:\s*{value}", "path:FILE", override)
    return re.sub(r"(?s)^(\+*(test_)?task\.path)=(?!null$).*", r"\1=FILE", override)


@dataclass(frozen=True)
class Command:
    overrides: tuple[str, ...]
    multirun: bool
    config_dir: Path | None = None
    prints: str | None = None
    """What to print in place of running the jobs: help, plan or job."""

    @classmethod
    def parse(cls, argv: Sequence[str]) -> Self:
        parser = ArgumentParser("icl-train", add_help=False)
        parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
        parser.add_argument("-m", "--multirun", action="store_true")
        parser.add_argument("-cd", "--config-dir", metavar="DIR")
        parser.add_argument("--plan", dest="prints", action="store_const", const="plan")
        parser.add_argument("-c", "--cfg", dest="prints", choices=["job"])
        parser.add_argument("-h", "--help", dest="prints", action="store_const", const="help")
        parser.add_argument("--version", action="version", version=f"icl-noise {__version__}")
        args = parser.parse_intermixed_args(argv)
        config_dir = Path(args.config_dir).absolute() if args.config_dir else None
        overrides = tuple(map(normalise_override, args.overrides))
        return cls(overrides, args.multirun, config_dir, args.prints)

    @property
    def is_sweep(self) -> bool:
        """Whether it sweeps. An experiment or a launcher of workers does, even without `-m`."""
        implies_sweep = re.compile(r"experiment=|hydra/launcher=(?!auto$|basic$)").match
        return self.multirun or any(map(implies_sweep, self.overrides))

    def list_portable_arguments(self) -> list[str]:
        """Return the arguments without the store and the launcher, which belong to one machine."""
        arguments = ["-m"] if self.is_sweep else []
        if self.config_dir:
            arguments += ["--config-dir", str(self.config_dir)]
        is_local = re.compile(r"[+~]*hydra[/.]|store=").match
        return arguments + [_hide_path(o) for o in self.overrides if not is_local(o)]
