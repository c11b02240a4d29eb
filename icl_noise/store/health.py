"""Finding damaged files, and clearing the way for them to be computed again.

The caller holds the folder's lock. Every file that is given up on is named in a warning.
"""

import logging
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet as pq

from icl_noise.errors import UserError
from icl_noise.store.batches import read_exported
from icl_noise.store.checksums import check_tensor_file
from icl_noise.store.files import copy_file, read_json, reading, remove_partial_files, write_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import from_other_weights

log = logging.getLogger(__name__)


def _is_whole(path: Path, then: str) -> bool:
    """A cut shows in every format, and in weights and checkpoints so does any other change."""
    if not path.exists():
        log.warning("  %s is missing; %s", path, then)
        return False
    # Raises if permissions forbid reading, which must not be mistaken for damage.
    path.open("rb").close()
    try:
        with reading(path):
            if path.suffix == ".json":
                read_json(path)
            elif path.suffix == ".parquet":
                pq.read_metadata(path)
            else:
                check_tensor_file(path)
    except UserError as error:
        log.warning("  %s is damaged (%s); %s", path, _cause(error), then)
        return False
    return True


def _cause(error: BaseException) -> BaseException:
    return _cause(error.__cause__) if error.__cause__ else error


def _drop_if_damaged(mark: Path, *others: Path, then: str = "computing it again") -> None:
    if mark.exists() and not all(_is_whole(path, then) for path in (mark, *others)):
        mark.unlink()


def repair_model(store: Store, run: Folder, needs_weights: bool) -> None:
    if not run.done.exists():
        _drop_if_damaged(run.checkpoint, then="training from the start")
        return
    # Weights that were deleted to save space are no fault until something needs them.
    parts = [run.history, *[run.weights] * (needs_weights or run.weights.exists())]
    aside = store.damaged / f"{run.id}-{datetime.now(UTC):%Y%m%d%H%M%S%f}"
    if all(_is_whole(path, f"moving the run to {aside} and training again") for path in parts):
        if run.weights.exists():
            run.checkpoint.unlink(missing_ok=True)  # left by a kill just after the done mark
        return
    # Its results go too: on other hardware the new weights would not be the ones they tested.
    aside.parent.mkdir(exist_ok=True)
    run.path.rename(aside)
    if (checkpoint := Folder(aside).checkpoint).exists():
        copy_file(checkpoint, run.checkpoint)
        repair_model(store, run, needs_weights)


def check_imported(run: Folder) -> None:
    """An imported model cannot be trained again, so damage is an error and nothing is removed."""
    if not all(_is_whole(path, "it cannot be trained") for path in (run.weights, run.history)):
        raise UserError(f"{run.id} is damaged: repeat its `icl-runs import`")


def repair_results(folder: Folder, results: Iterable[Sequence[Path]]) -> None:
    """Each result is its done mark, and then any file that the mark vouches for."""
    remove_partial_files(folder.path)
    _drop_if_damaged(folder.spec, then="writing it again")
    if folder.done.exists() and not _is_whole(folder.done, "the run's provenance is lost"):
        write_json(folder.done, {"device": "an unknown device"})
    for mark, *parts in results:
        remove_partial_files(mark.parent)
        # A cell that was merged in from an export has its batch means, and no per-prompt errors.
        merged = parts and not parts[0].exists() and mark.stem in read_exported(folder)
        _drop_if_damaged(mark, *([] if merged else parts))
        if mark.suffix == ".json" and mark.exists() and from_other_weights(folder, read_json(mark)):
            log.warning("  %s tested another copy of this model; computing it again", mark)
            mark.unlink()
