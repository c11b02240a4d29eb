"""From the checked jobs of a command to the record of its sweep."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from icl_noise.specs.settings import with_underscores
from icl_noise.store.sweeps import JobRecord, SweepRecord
from icl_noise.values import digest

# A stored id may not change, so no key can join these. `SweepRecord.name` has the others.
_SPELT_IN_IDS = (
    "imported",
    "task",
    "task.dim",
    "model",
    "noise",
    "sigma_train",
    "test_noise",
    "recipe",
    "seed",
)


def without_store(overrides: Sequence[str]) -> list[str]:
    return [word for word in overrides if not word.startswith("store=")]


def _sweep_id(jobs: Sequence[JobRecord]) -> str:
    """The same for the same jobs in any order."""
    swept = [key for key in _SPELT_IN_IDS if len({job.settings.get(key) for job in jobs}) > 1]
    if all(job.settings["test_noise"] == job.settings["noise"] for job in jobs):
        swept = [key for key in swept if key != "test_noise"]
    scales = sorted({Path(job.settings["scale"]).name for job in jobs})
    experiment = jobs[0].settings.get("experiment")
    named = [*scales, *map(with_underscores, swept)]
    words = [Path(experiment).name, *scales] if experiment else named
    return "-".join([*words, digest(sorted({job.key for job in jobs}))[:8]])


def record_of(arguments: Sequence[str], jobs: Sequence[JobRecord]) -> SweepRecord:
    dated = {"experiment", "study"} & jobs[0].settings.keys()
    launched = datetime.now(UTC).isoformat() if dated else None
    return SweepRecord(
        id=_sweep_id(jobs), arguments=tuple(arguments), jobs=tuple(jobs), launched=launched
    )
