"""What a sweep prints last: a table of errors and the next command."""

import shlex
import sys
from pathlib import Path

from icl_noise.report.table import error_table, threshold_lines
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord
from icl_noise.sweep.tracking import OFFLINE_MARK


def _for_shell(path: Path) -> str:
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def _figures_command(store: Store) -> str:
    path = _for_shell(store.root)
    if Path(sys.argv[0]).stem == "icl-train":
        return "icl-figures" if path == "outputs" else f"icl-figures --store {path}"
    return "make figures" if path == "outputs" else f"make figures STORE={path}"


def close(sweep: SweepRecord, store: Store, logs: Path) -> None:
    finished = [job for job in sweep.jobs if not job.missing(store)]
    if finished and sweep.experiment != "table1":
        print(f"\n{error_table(finished, store)}\n")
    if searched := [job for job in finished if job.threshold_ids]:
        print(f"\n{threshold_lines(searched, store)}\n")
    if any(logs.rglob(OFFLINE_MARK)):
        runs = f"{_for_shell(store.root / 'wandb')}/offline-run-*"
        print(f"W&B ran offline. To upload, run `wandb login` and then: wandb sync {runs}")
    if len(finished) == len(sweep.jobs):
        print(f"Next: {_figures_command(store)}")
