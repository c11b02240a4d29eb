"""What a sweep prints last: a table of errors, the next command and its failures."""

import shlex
import sys
from pathlib import Path

from icl_noise.errors import UserError
from icl_noise.report.labels import describe, distinguishing
from icl_noise.report.table import error_table, threshold_lines
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord
from icl_noise.sweep.launch import FAILURE_FILE
from icl_noise.sweep.tracking import OFFLINE_MARK, UNLOGGED_MARK


def _for_shell(path: Path) -> str:
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def _figures_command(store: Store) -> str:
    path = _for_shell(store.root)
    if Path(sys.argv[0]).stem == "icl-train":
        return "icl-figures" if path == "outputs" else f"icl-figures --store {path}"
    return "make figures" if path == "outputs" else f"make figures STORE={path}"


def _failures(sweep: SweepRecord, store: Store, logs: Path) -> list[str]:
    """A line for each job that failed, or that lacks results and could not say why."""
    said = [" ".join(path.read_text("utf-8").split()) for path in logs.rglob(FAILURE_FILE)]
    keys, lines = distinguishing([job.settings for job in sweep.jobs]), []
    for number, job in enumerate(sweep.jobs, 1):
        title = f"job {number} of {len(sweep.jobs)}:"
        own = [line for line in said if line.startswith(title)]
        if not own and job.missing(store):
            own = [f"{title} did not finish [{describe(job.settings, keys) or job.run_id}]"]
        lines += own
    return lines


def _summarise(sweep: SweepRecord, store: Store, logs: Path) -> None:
    finished = [job for job in sweep.jobs if not job.missing(store)]
    if finished and sweep.experiment != "table1":
        print(f"\n{error_table(finished, store)}\n")
    if searched := [job for job in finished if job.threshold_ids]:
        print(f"\n{threshold_lines(searched, store)}\n")
    if any(logs.rglob(OFFLINE_MARK)):
        runs = f"{_for_shell(store.root / 'wandb')}/offline-run-*"
        print(f"W&B ran offline. To upload, run `wandb login` and then: wandb sync {runs}")
    if unlogged := len(list(logs.rglob(UNLOGGED_MARK))):
        print(f"W&B did not get {unlogged} of the jobs. To log them, repeat the command.")
    if len(finished) == len(sweep.jobs):
        print(f"Next: {_figures_command(store)}")


def close(sweep: SweepRecord, store: Store, logs: Path) -> list[str]:
    """Print the results, and return a line for each failure."""
    failures = _failures(sweep, store, logs)
    try:
        _summarise(sweep, store, logs)
    except UserError as error:
        failures.append(str(error))
    return failures
