"""A command line, as Hydra's own parser reads it."""

import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from icl_noise.errors import UserError
from icl_noise.sweep.command.hydra_private import get_args_parser
from icl_noise.sweep.jobs.sweep_record import without_store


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
    config_dir: Path | None
    config_path: str | None
    config_name: str | None
    only_plan: bool
    shows: Namespace | None
    """The parsed line, if it asks for `--help` or the like and runs nothing."""

    @classmethod
    def parse(cls, argv: Sequence[str]) -> Self:
        parser = get_args_parser()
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
            config_name=args.config_name,
            only_plan=args.plan,
            shows=args if shows else None,
        )

    @property
    def portable(self) -> list[str]:
        """Without the store and the launcher: whoever repeats it may be on another machine."""
        folder = ["--config-dir", str(self.config_dir)] if self.config_dir else []
        folder += ["--config-name", self.config_name] if self.config_name else []
        local = re.compile(r"[+~]*hydra[/.](?!sweeper)")
        typed = [word for word in without_store(self.overrides) if not local.match(word)]
        return [*["-m"] * self.multirun, *folder, *typed]
