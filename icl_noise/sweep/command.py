"""A command line, read before Hydra reads it: `--plan`, and several experiments at once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from hydra._internal.utils import get_args_parser

from icl_noise.store.experiments import AXES

_EXPERIMENT = "experiment="
_ALL = "all"


def _for_hydra(word: str) -> str:
    if re.fullmatch(r"imported=[0-9a-f,]+", word):
        # Unquoted, Hydra would read an id such as 12e4 as a number.
        return re.sub(r"(?<=[=,])[0-9a-f]+", r"'\g<0>'", word)
    # People add their own such groups with a +, which Hydra refuses once a group exists.
    return re.sub(r"^\+(?=(experiment|conventions|eval)=(?!\{))", "", word)


@dataclass(frozen=True)
class Command:
    flags: tuple[str, ...]
    overrides: tuple[str, ...]
    multirun: bool
    config_dir: Path | None
    config_path: str | None
    config_name: str | None
    only_plan: bool
    launches: bool
    """False for `--help` and the like."""

    @classmethod
    def parse(cls, argv: Sequence[str]) -> Self:
        parser = get_args_parser()
        parser.add_argument("--plan", action="store_true")
        args = parser.parse_intermixed_args(argv)
        flags = tuple(word for word in argv if word not in (*args.overrides, "--plan"))
        shows = (args.help, args.hydra_help, args.cfg, args.info, args.shell_completion)
        return cls(
            flags=flags,
            overrides=tuple(map(_for_hydra, args.overrides)),
            multirun=args.multirun,
            config_dir=Path(args.config_dir).absolute() if args.config_dir else None,
            config_path=args.config_path,
            config_name=args.config_name,
            only_plan=args.plan,
            launches=not any(shows),
        )

    @property
    def argv(self) -> list[str]:
        # Overrides first and together, which is the one order that Hydra's parser always takes.
        return [*self.overrides, *self.flags]

    def split(self) -> list[Self]:
        """A command an experiment. Hydra would sweep over them and silently drop their grids."""
        chosen = [word for word in self.overrides if word.startswith(_EXPERIMENT)]
        if not chosen:
            return [self]
        others = [word for word in self.overrides if word not in chosen]
        typed = [name.strip() for name in chosen[-1].removeprefix(_EXPERIMENT).split(",")]
        names = [name for word in typed for name in (AXES if word == _ALL else [word])]
        return [
            replace(self, overrides=(_EXPERIMENT + name, *others)) for name in dict.fromkeys(names)
        ]
