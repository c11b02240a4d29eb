"""Where everything lives in a store. docs/architecture.md describes the files."""

import json
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from icl_noise.errors import UserError
from icl_noise.store import migrations
from icl_noise.store.files import hold_lock, read_json, write_json
from icl_noise.store.packs import BATCH_MEANS, unpack_export

FORMAT = 3
PACKED_FORMAT = 4


@dataclass(frozen=True)
class _ChildPath:
    """A path with a fixed name, as an attribute of a `Folder` or a `Store`."""

    name: str

    def __get__(self, owner: "Folder | Store", kind: object = None) -> Path:
        return (owner.path if isinstance(owner, Folder) else owner.root) / self.name


@dataclass(frozen=True)
class Folder:
    """The files of one predictor: a trained model or a baseline."""

    path: Path
    spec = _ChildPath("spec.json")
    checkpoint = _ChildPath("checkpoint.safetensors")
    weights = _ChildPath("weights.safetensors")
    history = _ChildPath("history.parquet")
    done = _ChildPath("done.json")
    failed = _ChildPath("failed.json")
    """Why the last attempt to train it failed."""
    cells = _ChildPath("cells")
    batch_means = _ChildPath(BATCH_MEANS)
    """What an export keeps of all its cells' per-prompt errors."""

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def store(self) -> "Store":
        return Store(self.path.parent.parent)

    def locate_in(self, store: "Store") -> "Folder":
        """Return the same predictor's folder in another store."""
        return Folder(store.contents / self.path.parent.name / self.id)

    def read_spec(self) -> Any:
        """Read the spec, or raise: without it a folder's results have no labels."""
        try:
            return migrations.migrate_subject(read_json(self.spec), self.path)
        except UserError as error:
            remedy = "Repeat the command that made it, or delete the folder"
            raise UserError(f"{error}. {remedy}") from error

    def read_cell(self, cell_id: str) -> Any:
        return migrations.migrate_cell(read_json(self.summary(cell_id)), self.store.root)

    def list_cell_ids(self) -> list[str]:
        return [path.stem for path in sorted(self.cells.glob("[!.]*.json"))]

    def list_records(self) -> list[Path]:
        """List each result's JSON file. An attack has one only if users' code went into it."""
        parts = ("thresholds", "probes", "attacks")
        others = {p.with_suffix(".json") for part in parts for p in self.path.glob(f"{part}/[!.]*")}
        return [*map(self.summary, self.list_cell_ids()), *sorted(others)]

    def errors(self, cell_id: str) -> Path:
        return self.cells / f"{cell_id}.parquet"

    def summary(self, cell_id: str) -> Path:
        """The cell's statistics. They are written last, so this file is the cell's done mark."""
        return self.cells / f"{cell_id}.json"

    def threshold(self, threshold_id: str) -> Path:
        return self.path / "thresholds" / f"{threshold_id}.json"

    def probe(self, probe_id: str) -> Path:
        return self.path / "probes" / f"{probe_id}.json"

    def attack(self, cell_id: str) -> Path:
        """The changes of labels that were found to hurt this predictor most."""
        return self.path / "attacks" / f"{cell_id}.parquet"

    def locate_answers(self, cell_id: str) -> Path:
        """The folder of a costly predictor's answers so far, in a cell that is not finished."""
        return self.path / "unfinished" / cell_id

    def locate_wandb_mark(self, key: str) -> Path:
        """The file that marks a job of this model as logged to W&B."""
        return self.path / "logged" / f"{key}.json"


@cache
def _unpack_once(root: Path, *stamps: object) -> TemporaryDirectory[str]:
    """Unpack an export into a folder that lasts as long as this process."""
    folder = TemporaryDirectory(prefix="icl-noise-")
    unpack_export(root, Store(root).packs(), Path(folder.name))
    return folder


@dataclass(frozen=True)
class Store:
    root: Path
    figures = _ChildPath("figures")
    damaged = _ChildPath("damaged")
    superseded = _ChildPath("superseded")
    trunks = _ChildPath("trunks")
    """Checkpoints that trainings share. Deleting them costs time and changes no result."""
    marker = _ChildPath("store.json")

    @classmethod
    def open(cls, root: str | Path) -> "Store":
        store = cls(Path(root).expanduser())
        if not store.marker.is_file():
            raise UserError(f"{store.root} holds no results: it has no {store.marker.name}")
        version = store._read_marker()["format"]
        if version > PACKED_FORMAT:
            raise UserError(f"{store.root} has format {version}, which needs a later release")
        return store

    @classmethod
    def create(cls, root: Path, export: bool = False) -> "Store":
        """Open the store for writing, making it first if there is none."""
        marker = cls(root).marker
        current = {"format": FORMAT, "export": True} if export else {"format": FORMAT}
        if not marker.exists():
            write_json(marker, current)
        store = cls.open(root)
        if store.is_export != export:
            kind = "a full store, not an export" if export else "an export, to which no job can add"
            raise UserError(f"{root} is {kind}: choose another folder")
        with store.lock("store"):  # also shows, before any work, that locks work here
            if store._read_marker()["format"] < FORMAT:
                write_json(marker, current)
        return store

    @classmethod
    def exists(cls, root: Path) -> bool:
        return cls(root).marker.exists()

    def _read_marker(self) -> dict[str, Any]:
        with suppress(ValueError):
            match json.loads(self.marker.read_bytes()):
                case {"format": int()} as marker:
                    return dict(marker)
        raise UserError(
            f"{self.marker} is damaged. It holds no results, so replace its text with "
            f'{{"format": {FORMAT}}}, or in an export {{"format": {FORMAT}, "export": true}}'
        )

    @property
    def is_export(self) -> bool:
        return self.marker.exists() and bool(self._read_marker().get("export"))

    def pack(self, name: str) -> Path:
        return self.root / "packs" / f"{name}.zip.xz"

    def packs(self) -> list[Path]:
        """List the archives of a packed export. Release 0.2.0 wrote one, results.zip."""
        return [*self.root.glob("results.zip"), *sorted(self.root.glob("packs/*.zip.xz"))]

    @cached_property
    def contents(self) -> Path:
        """The folder with sweeps/, runs/ and baselines/: the root, or a copy of the packs."""
        stamps = [(path.stat().st_ino, path.stat().st_mtime_ns) for path in self.packs()]
        return Path(_unpack_once(self.root.absolute(), *stamps).name) if stamps else self.root

    @property
    def sweeps(self) -> Path:
        return self.contents / "sweeps"

    def run(self, run_id: str) -> Folder:
        return Folder(self.contents / "runs" / run_id)

    def baseline(self, baseline_id: str) -> Folder:
        return Folder(self.contents / "baselines" / baseline_id)

    def subject(self, subject_id: str) -> Folder:
        run = self.run(subject_id)
        return run if run.path.exists() else self.baseline(subject_id)

    def runs(self) -> list[Folder]:
        return self._list_folders("runs")

    def find(self, name: str) -> Folder:
        """Find a model by its whole id, or by the start of the hash that ends it."""
        runs = self.runs()
        matches = [run for run in runs if run.id == name.rstrip("/").rsplit("/", 1)[-1]]
        matches = matches or [r for r in runs if name and r.id.rsplit("-", 1)[-1].startswith(name)]
        if len(matches) != 1:
            several = f"could be {', '.join(run.id for run in matches)}"
            raise UserError(f"{name!r} {several if matches else f'is no model in {self.root}'}")
        return matches[0]

    def list_subjects(self) -> list[Folder]:
        """List the models, then the baselines."""
        return self.runs() + self._list_folders("baselines")

    def _list_folders(self, kind: str) -> list[Folder]:
        """List folders even if they have lost their spec, so that no result vanishes unnoticed."""
        folders = map(Folder, sorted((self.contents / kind).glob("[!.]*/")))
        return [f for f in folders if f.spec.exists() or f.done.exists() or f.list_cell_ids()]

    def lock_file(self, name: str) -> Path:
        return self.root / "locks" / f"{name}.lock"

    def lock(self, name: str, what: str | None = None) -> AbstractContextManager[None]:
        """Hold the lock of this name. A job that has to wait logs `what` it guards."""
        return hold_lock(self.lock_file(name), what=what)
