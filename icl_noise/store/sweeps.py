"""A sweep's record: the runs and cells that one command asked for. Figures draw these alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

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


class JobRecord(Value):
    run_id: str
    cell_ids: tuple[str, ...]
    baseline_ids: tuple[str, ...]
    settings: dict[str, Any]
    """The job's flat config as asked for, so that it names its noise even at sigma 0."""
    floor_cell_ids: tuple[str, ...]
    """The cells where ridge is known to be the best possible predictor."""

    @property
    def key(self) -> str:
        """Equal for jobs that ask for the same results in the same terms."""
        terms = [self.settings[name] for name in _NORMALISED]
        return digest([self.run_id, self.cell_ids, sorted(self.baseline_ids), terms])

    def results(self, store: Store) -> Iterator[tuple[Folder, str]]:
        """Each (predictor, cell id) that this job needs."""
        for folder in [store.run(self.run_id), *map(store.baseline, self.baseline_ids)]:
            for cell_id in self.cell_ids:
                yield folder, cell_id

    def missing(self, store: Store) -> list[tuple[Folder, str]]:
        return [(f, cell) for f, cell in self.results(store) if not f.summary(cell).exists()]


class SweepRecord(Value):
    id: str
    arguments: tuple[str, ...]
    """The command line that runs it, without the program and the store."""
    jobs: tuple[JobRecord, ...]

    def save(self, store: Store) -> None:
        write_json(store.sweeps / f"{self.id}.json", self.as_json())


def _read(path: Path) -> SweepRecord:
    with reading(path):
        return SweepRecord.model_validate(read_json(path))


def load_sweeps(store: Store) -> list[SweepRecord]:
    return [_read(path) for path in sorted(store.sweeps.glob("[!.]*.json"))]
