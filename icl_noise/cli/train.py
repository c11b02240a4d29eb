"""`icl-train`: run a job or a sweep from the command line."""

import os
import signal
import sys
from types import FrameType

import yaml

from icl_noise.config.command import Command
from icl_noise.config.composer import Composer
from icl_noise.config.experiments import expand_command, split_command
from icl_noise.config.files import ConfigFiles
from icl_noise.config.overrides import check_override, list_choices
from icl_noise.errors import UserError
from icl_noise.package import CONF

_HELP = """\
Train GPT-2 models on in-context regression, test them under label noise, and store the results.

  icl-train noise=poisson sigma_train=0.4 model=small          one job
  icl-train -m noise=gaussian,uniform sigma_train=0,0.2,0.6    every combination
  icl-train -m sigma_train=0,0.6 train.init_from=pretrained    fine-tune the converged model
  icl-train experiment=fig4 model=pretrained                   test that model; trains nothing
  icl-train -m model=pretrained defence=none,filter,average    test it behind each defence
  icl-train experiment=fig3                                    one of the paper's grids
  icl-train noise=student_t sigma_train=1 eval=robust          against robust fits and the floor
  icl-train experiment=transfer,shrinkage,influence            three studies beyond the paper

  -m, --multirun      values with commas make a sweep
  --config-dir DIR    a folder of your own config files and classes
  --plan              print the jobs and the training time, and run nothing
  --cfg job           print every key of the first job, and run nothing

Repeating a command resumes it. These groups take a name, as in noise=uniform:
"""


class Interrupted(KeyboardInterrupt):
    """Raised for SIGINT or SIGTERM, with the signal's number."""


def _raise_interrupted(number: int, frame: FrameType | None) -> None:
    raise Interrupted(number)


def _print_help(files: ConfigFiles) -> None:
    print(_HELP)
    for group in sorted(path.name for path in CONF.iterdir() if files.is_group(path.name)):
        print(f"{group}: {', '.join(list_choices(group, files))}")
    print(f"hydra/launcher: {', '.join(list_choices('hydra/launcher', files))}")


def _print_first_job(command: Command) -> None:
    composer = Composer(command.config_dir)
    if problems := [line for o in command.overrides for line in check_override(o, composer.files)]:
        raise UserError("\n".join(problems))
    _, jobs = expand_command(split_command(command, composer.files)[0], composer)
    print(yaml.safe_dump(composer.compose(jobs[0]).values, sort_keys=False, allow_unicode=True))


def _dispatch_command(command: Command) -> None:
    if command.prints == "help":
        _print_help(ConfigFiles(command.config_dir))
    elif command.prints == "job":
        _print_first_job(command)
    elif command.prints == "plan":
        from icl_noise.sweep.forecast import format_plan
        from icl_noise.sweep.launch import check_command

        print(format_plan([grid.jobs for grid in check_command(command)]))
    else:
        from icl_noise.sweep.launch import run_command

        run_command(command)


def main() -> None:
    handlers = {n: signal.signal(n, _raise_interrupted) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        _dispatch_command(Command.parse(sys.argv[1:]))
        sys.stdout.flush()
    except BrokenPipeError:  # the output's reader has left, as `head` does
        # Python flushes the output again as it exits, and would report that failure too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except UserError as error:
        print("\n".join(f"error: {line}" for line in str(error).splitlines()), file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt as stop:
        print("\ninterrupted: repeat the command to resume", file=sys.stderr)
        sys.exit(128 + (stop.args[0] if isinstance(stop, Interrupted) else signal.SIGINT))
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
