"""A sweep's record: the runs and cells that one command asked for. Figures draw these alone."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from icl_noise.errors import UserError
from icl_noise.store.experiments import exhibit_of
from icl_noise.store.files import read_json, reading, write_json
from icl_noise.store.layout import Folder, Store
from icl_noise.values import Value, digest

# Ids drop these where they make no difference, as at sigma 0. Jobs still go by them.
_NORMALISED = (
    "noise",
    "noise_options",
    "test_noise",
    "test_noise_options",
    "train_target",
    "eval_target",
    "curriculum",
)


def _optional(default: Any) -> Any:
    """Not written at its default, which is also what a record without it means."""
    return Field(default=default, exclude_if=lambda value: value == default)


class LeftOut(Value):
    """A baseline that does not exist for a cell."""

    baseline_id: str
    cell_id: str
    note: str


class JobRecord(Value):
    run_id: str
    cell_ids: tuple[str, ...]
    baseline_ids: tuple[str, ...]
    settings: dict[str, Any]
    """The job's flat config as asked for, so that it names its noise even at sigma 0."""
    floor_cell_ids: tuple[str, ...]
    """The cells where ridge is known to be the best possible predictor."""
    threshold_ids: tuple[str, ...] = _optional(())
    left_out: tuple[LeftOut, ...] = _optional(())
    median_cell_ids: tuple[str, ...] = _optional(())
    """The cells whose noise has an infinite variance."""
    median_loss: bool = _optional(False)
    """Whether the training target has an infinite variance."""
    probe_ids: tuple[str, ...] = _optional(())
    """One for each cell, or none."""
    unprobed_ids: tuple[str, ...] = _optional(())
    """The baselines that get no probes."""

    @property
    def key(self) -> str:
        """Equal for jobs that ask for the same results in the same terms."""
        terms = [self.settings[name] for name in _NORMALISED]
        results = [self.run_id, self.cell_ids, sorted(self.baseline_ids)]
        return digest([*results, terms, *self.threshold_ids, *self.probe_ids])

    def results(self, store: Store) -> Iterator[tuple[Folder, str]]:
        """Each (predictor, cell id) that this job needs."""
        skipped = {(one.baseline_id, one.cell_id) for one in self.left_out}
        for folder in [store.run(self.run_id), *map(store.baseline, self.baseline_ids)]:
            for cell_id in self.cell_ids:
                if (folder.id, cell_id) not in skipped:
                    yield folder, cell_id

    def probes(self, store: Store) -> Iterator[tuple[Folder, str, Path]]:
        """Each (predictor, cell id, file)."""
        for folder, cell_id in self.results(store):
            if self.probe_ids and folder.id not in self.unprobed_ids:
                yield folder, cell_id, folder.probe(self.probe_ids[self.cell_ids.index(cell_id)])

    def thresholds(self, store: Store) -> list[Path]:
        return list(map(store.run(self.run_id).threshold, self.threshold_ids))

    def beside_cells(self, store: Store) -> list[Path]:
        return self.thresholds(store) + [path for _, _, path in self.probes(store)]

    def missing(self, store: Store) -> list[Path]:
        summaries = [folder.summary(cell_id) for folder, cell_id in self.results(store)]
        return [path for path in summaries + self.beside_cells(store) if not path.exists()]


class SweepRecord(Value):
    id: str
    arguments: tuple[str, ...]
    """The command line that runs it, without the program and the store."""
    jobs: tuple[JobRecord, ...]
    launched: str | None = _optional(None)
    """When an experiment's command last started, in UTC: the report takes the latest."""

    @property
    def experiment(self) -> str | None:
        return self.jobs[0].settings.get("experiment")

    @property
    def exhibit(self) -> str | None:
        """The part of the report that it makes, if any."""
        return exhibit_of(self.jobs[0].settings)

    def missing(self, store: Store) -> set[Path]:
        return {path for job in self.jobs for path in job.missing(store)}

    def save(self, store: Store) -> None:
        write_json(store.sweeps / f"{self.id}.json", self.as_json())


def _read(path: Path) -> SweepRecord:
    with reading(path):
        return SweepRecord.model_validate(read_json(path))


def load_sweeps(store: Store, only: Sequence[str] = ()) -> list[SweepRecord]:
    """All of them, or those whose id or experiment is named in `only`."""
    every = [_read(path) for path in sorted(store.sweeps.glob("[!.]*.json"))]
    for name in only:
        if not any(name in (sweep.id, sweep.experiment) for sweep in every):
            ids = ", ".join(sweep.id for sweep in every) or "none"
            raise UserError(f"no such sweep in {store.root}: {name}; it has: {ids}")
    return [sweep for sweep in every if not only or {sweep.id, sweep.experiment} & set(only)]


def training_command(arguments: Sequence[str], store: Store) -> str:
    if store.is_export:  # nothing can be trained into one
        return shlex.join(["icl-train", *arguments])
    # Quoted for Hydra's grammar first, and then for the shell.
    root = str(store.root)
    if not re.fullmatch(r"[\w./-]+", root, flags=re.ASCII):
        root = "'" + root.replace("'", r"\'") + "'"
    return shlex.join(["icl-train", *arguments, f"store={root}"])
