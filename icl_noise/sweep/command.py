"""A command line, read before Hydra reads it: `--plan`, and several experiments at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from hydra._internal.utils import get_args_parser

from icl_noise.errors import UserError
from icl_noise.store.experiments import AXES

_EXPERIMENT = "experiment="
_ALL = "all"


@dataclass(frozen=True)
class Command:
    flags: tuple[str, ...]
    overrides: tuple[str, ...]
    multirun: bool
    config_dir: str | None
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
        if args.plan and (args.config_path or args.config_name):
            raise UserError("--plan works with --config-dir, not --config-path or --config-name")
        overrides = tuple(args.overrides)
        return cls(flags, overrides, args.multirun, args.config_dir, args.plan, not any(shows))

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
