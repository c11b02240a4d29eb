"""From the checked jobs of a command to the record of its sweep."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from icl_noise.errors import UserError
from icl_noise.report.labels import distinguishing
from icl_noise.store.experiments import AXES, STUDIES, exhibit_of
from icl_noise.store.sweeps import JobRecord, SweepRecord
from icl_noise.sweep.command import Command
from icl_noise.sweep.job import Job
from icl_noise.values import digest


def without_store(overrides: Sequence[str]) -> list[str]:
    return [word for word in overrides if not word.startswith("store=")]


def _sweep_id(jobs: Sequence[JobRecord]) -> str:
    """The same for the same jobs in any order. It names their experiment or swept keys."""
    named = (
        "imported",
        "task",
        "dim",
        "model",
        "noise",
        "sigma_train",
        "test_noise",
        "recipe",
        "seed",
    )
    swept = [key for key in named if len({job.settings.get(key) for job in jobs}) > 1]
    if all(job.settings["test_noise"] == job.settings["noise"] for job in jobs):
        swept = [key for key in swept if key != "test_noise"]
    scales = sorted({Path(job.settings["scale"]).name for job in jobs})
    experiment = jobs[0].settings.get("experiment")
    words = [Path(experiment).name, *scales] if experiment else [*scales, *swept]
    return "-".join([*words, digest(sorted({job.key for job in jobs}))[:8]])


def check_one_figure(jobs: Sequence[Job]) -> None:
    """A figure of the report has room for its own axes and for seeds, and for no others."""
    rows = [job.settings() for job in jobs]
    if (name := exhibit_of(rows[0])) is None:
        return
    axes = (*(AXES | STUDIES)[name], "seed")
    if absent := [axis for axis in axes if any(axis not in row for row in rows)]:
        raise UserError(f"experiment={name}: its figure needs {absent[0]}, which these jobs lack")
    ordered = [{axis: row[axis] for axis in axes} | row for row in rows]
    if extra := [key for key in distinguishing(ordered) if key not in axes]:
        raise UserError(
            f"experiment={name}: its figure cannot show several values of {', '.join(extra)}; "
            "run it once for each"
        )


def record_of(command: Command, jobs: Sequence[Job], multirun: bool) -> SweepRecord:
    records = tuple(job.record() for job in jobs)
    arguments = ["-m"] if multirun else []
    if command.config_dir:
        arguments += ["--config-dir", str(command.config_dir)]
    # How it was launched is left out: whoever repeats it may be on another machine.
    typed = without_store(command.overrides)
    arguments += [word for word in typed if not word.lstrip("+~").startswith(("hydra/", "hydra."))]
    launched = datetime.now(UTC).isoformat() if jobs[0].experiment or jobs[0].config.study else None
    return SweepRecord(
        id=_sweep_id(records), arguments=tuple(arguments), jobs=records, launched=launched
    )
