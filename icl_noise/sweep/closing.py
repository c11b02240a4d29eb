"""What a sweep prints last: a table of errors, the next command and its failures."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from icl_noise.errors import UserError
from icl_noise.report.summary import format_summary, format_thresholds, weak_model_error
from icl_noise.specs.settings import describe
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import JobRecord, SweepRecord
from icl_noise.sweep.launch import FAILURE_FILE
from icl_noise.sweep.tracking import OFFLINE_MARK, UNLOGGED_MARK

_TITLE = re.compile(r"job (\d+) of")


def _for_shell(path: Path) -> str:
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def _is_in_a_checkout() -> bool:
    return Path(sys.argv[0]).absolute().parts[-2:] == ("launch", "train.py")


def _figures_command(store: Store) -> str:
    path = _for_shell(store.root)
    if not _is_in_a_checkout():
        return "icl-figures" if path == "outputs" else f"icl-figures --store {path}"
    return "make figures" if path == "outputs" else f"make figures STORE={path}"


def _failures(sweep: SweepRecord, store: Store, logs: Path) -> list[str]:
    """A line for each job that failed, or that lacks results and could not say why."""
    said = [" ".join(path.read_text("utf-8").split()) for path in logs.rglob(FAILURE_FILE)]
    keys, lines = (
        sweep.swept,
        {int(title[1]): line for line in said if (title := _TITLE.match(line))},
    )
    for number, job in enumerate(sweep.jobs, 1):
        if number not in lines and job.missing(store):
            what = describe(job.settings, keys) or job.run_id or "baselines"
            lines[number] = f"job {number} of {len(sweep.jobs)}: did not finish [{what}]"
    return [lines[number] for number in sorted(lines)]


def _too_weak(jobs: Sequence[JobRecord], store: Store) -> str | None:
    if (error := weak_model_error(jobs, store)) is None:
        return None
    program = "python launch/train.py" if _is_in_a_checkout() else "icl-train"
    return (
        "This model is too weak to show what noise does to a converged one: on clean prompts its "
        f"error at k = d is {error:.2f}, where Garg et al.'s has 0.02.\n"
        f"Try instead: {program} -m sigma_train=0,0.6 train.init_from=pretrained"
    )


def _summarise(sweep: SweepRecord, store: Store, logs: Path) -> None:
    finished = [job for job in sweep.jobs if not job.missing(store)]
    if finished and sweep.experiment != "table1":
        print(f"\n{format_summary(finished, store)}\n")
    if searched := [job for job in finished if job.threshold_ids]:
        print(f"\n{format_thresholds(searched, store)}\n")
    for folder in {mark.read_text("utf-8") for mark in logs.rglob(OFFLINE_MARK)}:
        runs = f"{_for_shell(Path(folder))}/offline-run-*"
        print(f"W&B ran offline. To upload, run `wandb login` and then: wandb sync {runs}")
    if unlogged := len(list(logs.rglob(UNLOGGED_MARK))):
        print(f"W&B did not get {unlogged} of the jobs. To log them, repeat the command.")
    if finished and len(finished) == len(sweep.jobs):
        print(f"Next: {_figures_command(store)}")
        if not sweep.experiment and (hint := _too_weak(finished, store)):
            print(f"\n{hint}")


def close(sweep: SweepRecord, store: Store, logs: Path) -> list[str]:
    """Print the results, and return a line for each failure."""
    failures = _failures(sweep, store, logs)
    try:
        _summarise(sweep, store, logs)
    except UserError as error:
        failures.append(str(error))
    return failures
