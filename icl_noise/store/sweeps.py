"""A sweep's record: the runs and cells that one command asked for. Figures draw these alone."""

import logging
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from icl_noise.errors import UserError
from icl_noise.package import __version__
from icl_noise.specs.settings import find_distinguishing_keys, replace_dots
from icl_noise.store import migrations
from icl_noise.store.files import guard_read, read_json, write_json
from icl_noise.store.layout import Folder, Store
from icl_noise.values import Value, added_later, digest

log = logging.getLogger(__name__)

# A spec drops these where they make no difference, as at sigma 0. A job's key keeps them.
_NORMALISED = (
    "noise",
    "noise_options",
    "test_noise",
    "test_noise_options",
    "train.target",
    "eval.target",
    "curriculum",
)


class LeftOut(Value):
    """A baseline that does not exist for a cell."""

    baseline_id: str
    cell_id: str
    note: str


class JobRecord(Value):
    run_id: str | None
    """None if the job tests baselines alone."""
    cell_ids: tuple[str, ...]
    baseline_ids: tuple[str, ...]
    settings: dict[str, Any]
    """By config key and as asked for, so that they name the job's noise even at sigma 0."""
    floor_cell_ids: tuple[str, ...]
    """The cells where ridge is known to be the best possible predictor."""
    threshold_ids: tuple[str, ...] = added_later(())
    left_out: tuple[LeftOut, ...] = added_later(())
    median_cell_ids: tuple[str, ...] = added_later(())
    """The cells whose noise has an infinite variance."""
    median_loss: bool = added_later(False)
    """Whether the training target has an infinite variance."""
    probe_ids: tuple[str, ...] = added_later(())
    """For each kind of probe in turn, one for each cell."""
    unprobed: tuple[tuple[str, str], ...] = added_later(())
    """Each (baseline id, probe id) that does not exist."""
    snapshots: tuple[tuple[int, str], ...] = added_later(())
    """Each step at which the model is also tested, with the id of its weights then."""

    @property
    def key(self) -> str:
        """A hash that is equal for jobs that ask for the same results in the same terms."""
        terms = [self.settings[name] for name in _NORMALISED]
        results = [self.run_id, self.cell_ids, sorted(self.baseline_ids)]
        return digest([*results, terms, *self.threshold_ids, *self.probe_ids, *self.snapshots])

    def model(self, store: Store) -> Folder:
        assert self.run_id is not None
        return store.run(self.run_id)

    def list_subjects(self, store: Store) -> list[Folder]:
        """List the folders of the model, of its snapshots and of the baselines."""
        models = filter(None, [self.run_id, *(run_id for _, run_id in self.snapshots)])
        return [*map(store.run, models), *map(store.baseline, self.baseline_ids)]

    def split_by_step(self) -> list["JobRecord"]:
        """Return a job for each snapshot and then for the finished model, each with its `step`."""
        stages = [(n, {"run_id": run, "threshold_ids": ()}) for n, run in self.snapshots]
        return [
            self.model_copy(
                update={"settings": self.settings | {"step": n}, "snapshots": (), **ids}
            )
            for n, ids in [*stages, (self.settings["train.steps"], {})]
        ]

    def list_cells(self, store: Store) -> Iterator[tuple[Folder, str]]:
        """Yield each (predictor, cell id) that this job needs."""
        skipped = {(absent.baseline_id, absent.cell_id) for absent in self.left_out}
        for folder in self.list_subjects(store):
            for cell_id in self.cell_ids:
                if (folder.id, cell_id) not in skipped:
                    yield folder, cell_id

    def list_probes(self, store: Store) -> Iterator[tuple[Folder, str, Path]]:
        """Yield the (predictor, cell id, file) of each probe."""
        for folder, cell_id in self.list_cells(store):
            for probe_id in self.probe_ids[self.cell_ids.index(cell_id) :: len(self.cell_ids)]:
                if (folder.id, probe_id) not in self.unprobed:
                    yield folder, cell_id, folder.probe(probe_id)

    def list_thresholds(self, store: Store) -> list[Path]:
        return [self.model(store).threshold(name) for name in self.threshold_ids]

    def list_records(self, store: Store) -> list[Path]:
        """List the JSON file of each result that this job asks for."""
        summaries = [folder.summary(cell_id) for folder, cell_id in self.list_cells(store)]
        probes = [path for _, _, path in self.list_probes(store)]
        return summaries + self.list_thresholds(store) + probes

    def missing(self, store: Store) -> list[Path]:
        return [path for path in self.list_records(store) if not path.exists()]


class SweepRecord(Value):
    id: str
    arguments: tuple[str, ...]
    """The command line that runs it, without the program and the store."""
    jobs: tuple[JobRecord, ...]
    launched: str | None = added_later(None)
    """When an experiment's command last started, in UTC: the report takes the latest."""
    title: str | None = added_later(None)
    figures: dict[str, Any] = added_later({})
    """The title and figures are the experiment file's, so drawing needs no `--config-dir`."""

    @property
    def experiment(self) -> str | None:
        return self.jobs[0].settings.get("experiment")

    @property
    def is_search(self) -> bool:
        """Whether a sweeper such as Optuna chose its jobs."""
        return self.id.startswith("search-")

    @property
    def swept(self) -> list[str]:
        """The keys that tell its jobs apart."""
        return find_distinguishing_keys([job.settings for job in self.jobs])

    @property
    def name(self) -> str:
        """Its id and, unless it is an experiment's, the swept keys that the id leaves out."""
        swept = [key for key in self.swept if replace_dots(key) not in self.id.split("-")]
        return f"{self.id} ({', '.join(swept)})" if swept and not self.experiment else self.id

    def is_called(self, name: str) -> bool:
        return name in (self.id, *self.id.rsplit("-", 1), self.experiment)

    def missing(self, store: Store) -> set[Path]:
        return {path for job in self.jobs for path in job.missing(store)}

    def save(self, store: Store) -> None:
        record = {migrations.VERSION: __version__, **self.as_json()}
        write_json(store.sweeps / f"{self.id}.json", record)


def load_sweeps(store: Store, only: Sequence[str] = ()) -> list[SweepRecord]:
    """Load all readable sweeps, or those named in `only` by id, hash or experiment."""
    sweeps = []
    for path in sorted(store.sweeps.glob("[!.]*.json")):
        # Every name of a sweep is a part of its id, so most records need not be read.
        if only and not any(Path(name).name in path.stem for name in only):
            continue
        try:
            with guard_read(path, KeyError, TypeError, IndexError, AttributeError):
                sweeps.append(SweepRecord.model_validate(migrations.migrate_sweep(read_json(path))))
        except UserError as error:
            remedy = f"Repeat its command, or run `icl-runs remove --sweep {path.stem}`"
            log.warning("%s. %s", str(error).splitlines()[0], remedy)
    for name in only:
        if not any(sweep.is_called(name) for sweep in sweeps):
            known = ", ".join(sweep.name for sweep in load_sweeps(store)) or "none"
            raise UserError(f"no such sweep in {store.root}: {name}; it has: {known}")
    return [sweep for sweep in sweeps if not only or any(map(sweep.is_called, only))]


def find_sweep(store: Store, name: str) -> SweepRecord:
    if len(sweeps := load_sweeps(store, [name])) > 1:
        raise UserError(f"{name!r} could be {', '.join(sweep.id for sweep in sweeps)}: name one")
    return sweeps[0]


def format_training_command(arguments: Sequence[str], store: Store) -> str:
    if store.is_export:  # nothing can be trained into one
        return shlex.join(["icl-train", *arguments])
    # Quoted for Hydra's grammar first, and then for the shell.
    root = str(store.root)
    if not re.fullmatch(r"[\w./-]+", root, flags=re.ASCII):
        root = "'" + root.replace("'", r"\'") + "'"
    return shlex.join(["icl-train", *arguments, f"store={root}"])
