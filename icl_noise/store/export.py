"""A compact copy of a store that still draws everything: no weights, no per-prompt errors."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pyarrow.parquet as pq

from icl_noise.errors import UserError
from icl_noise.store.batches import BatchReader, read_exported, write_exported
from icl_noise.store.files import atomic, copy_file, reading
from icl_noise.store.layout import Folder, Store
from icl_noise.store.merge import Clashes
from icl_noise.store.sweeps import SweepRecord


def _destination(path: Path) -> Store:
    if path.exists() and not Store.exists(path) and any(path.iterdir()):
        raise UserError(f"{path} holds other files: choose a new or empty folder")
    return Store.create(path, export=True)


def _shrink(history: Path, copy: Path) -> None:
    with reading(history):
        table = pq.read_table(history)
    with atomic(copy) as beside:
        pq.write_table(
            table, beside, use_dictionary=False, use_byte_stream_split=True, compression="zstd"
        )


def export(source: Store, sweeps: Sequence[SweepRecord], path: Path) -> Store:
    """Copy finished `sweeps` and their results into the export at `path`, adding to what it has."""
    if path.resolve() == source.root.resolve():
        raise UserError(f"{path} is the store itself: choose another folder")
    target = _destination(path)

    def twin(original: Path) -> Path:
        return target.root / original.relative_to(source.root)

    def copy(original: Path) -> None:
        copy_file(original, twin(original))

    jobs = [job for sweep in sweeps for job in sweep.jobs]
    cells: dict[Folder, set[str]] = defaultdict(set)
    for job in jobs:
        for folder, cell_id in job.cells(source):
            cells[folder].add(cell_id)
    with target.lock("export"):
        clashes = Clashes(target, source)
        for folder, cell_ids in cells.items():
            reasons = (clashes.of_result(folder, folder.summary(one)) for one in cell_ids)
            if why := clashes.of_folder(folder) or next(filter(None, reasons), None):
                raise UserError(f"{path} holds results of {why}: choose a new folder")
        for folder, cell_ids in cells.items():
            read, there = BatchReader(), Folder(twin(folder.path))
            means = {cell_id: read(folder, cell_id) for cell_id in cell_ids}
            write_exported(there, read_exported(there) | means)
            if folder.done.exists():
                _shrink(folder.history, there.history)
                copy(folder.done)
            for original in (*map(folder.summary, cell_ids), folder.spec):
                copy(original)
        for original in {path for job in jobs for path in job.beside_cells(source)}:
            copy(original)
        for sweep in sweeps:
            sweep.save(target)
    return target
