"""Adding the results of another store or export to a store, which loses none of its own."""

from pathlib import Path

from icl_noise.errors import UserError
from icl_noise.store.batches import BatchReader, read_exported, write_exported
from icl_noise.store.files import copy_file
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import weights_of
from icl_noise.store.sweeps import load_sweeps


def are_other_copies(ours: Folder, theirs: Folder) -> bool:
    """Two machines train different weights under one id, and their results must not mix."""
    return ours.done.exists() and theirs.done.exists() and weights_of(ours) != weights_of(theirs)


def _is_a_snapshot_of(folder: Folder, whole: Folder) -> bool:
    spec = folder.read_spec()["spec"] if "-step" in folder.id else {}
    return spec.pop("step", None) is not None and spec == whole.read_spec()["spec"]


def _add(ours: Folder, theirs: Folder, into_export: bool) -> int:
    """Each done mark is copied after what it vouches for. Returns the number of new cells."""
    read, cell_ids = BatchReader(), theirs.cell_ids()
    new = [cell_id for cell_id in cell_ids if not ours.summary(cell_id).exists()]
    in_full = [] if into_export else [one for one in cell_ids if theirs.errors(one).exists()]
    if means := {cell_id: read(theirs, cell_id) for cell_id in new if cell_id not in in_full}:
        write_exported(ours, read_exported(ours) | means)
    unfinished = [] if ours.done.exists() else [theirs.checkpoint]
    large = [] if into_export else [theirs.weights, *unfinished, *map(theirs.errors, in_full)]
    if theirs.done.exists() and not ours.done.exists():
        ours.weights.unlink(missing_ok=True)  # left by a kill just before the done mark
    results = [*map(theirs.summary, new), *theirs.beside_cells()]
    for original in (theirs.spec, *large, theirs.history, theirs.done, *results):
        copy = ours.path / original.relative_to(theirs.path)
        if original.exists() and not copy.exists():
            copy_file(original, copy)
    return len(new)


def merge(root: Path, other: Store) -> list[str]:
    """Returns a line on what was added, and one for each model that was left out."""
    if root.resolve() == other.root.resolve():
        raise UserError(f"{other.root} is the store itself: name another one")
    store = Store.create(root, export=Store.exists(root) and Store.open(root).is_export)
    cells, left_out = 0, []
    apart = [run for run in other.runs() if are_other_copies(store.run(run.id), run)]
    for theirs in other.subjects():
        ours = Folder(store.root / theirs.path.relative_to(other.root))
        with store.lock(ours.id):
            if any(_is_a_snapshot_of(theirs, whole) for whole in apart):
                continue
            if are_other_copies(ours, theirs):
                left_out.append(f"kept this store's copy of {ours.id}, and that copy's results")
            else:
                cells += _add(ours, theirs, store.is_export)
    launched = {sweep.id: sweep.launched or "" for sweep in load_sweeps(store)}
    sweeps = [
        sweep
        for sweep in load_sweeps(other)
        if sweep.id not in launched or launched[sweep.id] < (sweep.launched or "")
    ]
    for sweep in sweeps:
        sweep.save(store)
    return [f"added {cells} cells and {len(sweeps)} sweeps to {store.root}", *left_out]
