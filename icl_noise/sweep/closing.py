"""Print a finished sweep's errors and the next command, and list its failures."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from icl_noise.report.summary import format_summary, format_thresholds, weak_model_error
from icl_noise.specs.settings import describe
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import JobRecord, SweepRecord
from icl_noise.sweep.tracking import OFFLINE_MARK, UNLOGGED_MARK


def _quote_path(path: Path) -> str:
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def _is_in_a_checkout() -> bool:
    return Path(sys.argv[0]).absolute().parts[-2:] == ("launch", "train.py")


def _format_figures_command(store: Store) -> str:
    path = _quote_path(store.root)
    if not _is_in_a_checkout():
        return "icl-figures" if path == "outputs" else f"icl-figures --store {path}"
    return "make figures" if path == "outputs" else f"make figures STORE={path}"


def list_failures(sweep: SweepRecord, store: Store, outcomes: Mapping[int, str]) -> list[str]:
    """Return a line for each job that failed, or that lacks results and could not say why."""
    lines, keys = [], sweep.swept
    for number, job in enumerate(sweep.jobs, 1):
        if outcomes.get(number):
            lines.append(outcomes[number])
        elif job.missing(store):
            name = describe(job.settings, keys) or job.run_id or "baselines"
            lines.append(f"job {number} of {len(sweep.jobs)}: did not finish [{name}]")
    return lines


def _warn_if_too_weak(jobs: Sequence[JobRecord], store: Store) -> str | None:
    if (error := weak_model_error(jobs, store)) is None:
        return None
    program = "python launch/train.py" if _is_in_a_checkout() else "icl-train"
    return (
        "This model is too weak to show what noise does to a converged one: on clean prompts its "
        f"error at k = d is {error:.2f}, where Garg et al.'s has 0.02.\n"
        f"Try instead: {program} -m sigma_train=0,0.6 train.init_from=pretrained"
    )


def print_summary(sweep: SweepRecord, store: Store, logs: Path) -> None:
    finished = [job for job in sweep.jobs if not job.missing(store)]
    if finished and sweep.experiment != "table1":
        print(f"\n{format_summary(finished, store)}\n")
    if searched := [job for job in finished if job.threshold_ids]:
        print(f"\n{format_thresholds(searched, store)}\n")
    for folder in {mark.read_text("utf-8") for mark in logs.rglob(OFFLINE_MARK)}:
        runs = f"{_quote_path(Path(folder))}/offline-run-*"
        print(f"W&B ran offline. To upload, run `wandb login` and then: wandb sync {runs}")
    if unlogged := len(list(logs.rglob(UNLOGGED_MARK))):
        print(f"W&B did not get {unlogged} of the jobs. To log them, repeat the command.")
    if finished and len(finished) == len(sweep.jobs):
        print(f"Next: {_format_figures_command(store)}")
        if not sweep.experiment and (hint := _warn_if_too_weak(finished, store)):
            print(f"\n{hint}")
