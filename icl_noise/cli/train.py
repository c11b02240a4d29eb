"""`icl-train`: the command line's way into a sweep."""

import sys

from icl_noise.config.overrides import Command
from icl_noise.config.remake import repeating_a_saved_job
from icl_noise.errors import UserError
from icl_noise.sweep import run
from icl_noise.sweep.compose import describe
from icl_noise.sweep.launch import Stopped, stopping_on_signals


def _obey(command: Command) -> None:
    if command.shows:
        describe(command)
    elif command.only_plan:
        from icl_noise.sweep.forecast import forecast

        print(forecast([grid.jobs for grid in run.checked(repeating_a_saved_job(command))]))
    else:
        run.execute(repeating_a_saved_job(command))


def main() -> None:
    try:
        with stopping_on_signals():
            _obey(Command.parse(sys.argv[1:]))
    except UserError as error:
        print("\n".join(f"error: {line}" for line in str(error).splitlines()), file=sys.stderr)
        sys.exit(1)
    except Stopped as stop:
        print("\ninterrupted: repeat the command to resume", file=sys.stderr)
        sys.exit(stop.exit_code)
