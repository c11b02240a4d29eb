"""Finding damaged files, and clearing the way for them to be computed again.

The caller holds the folder's lock. Every file that is given up on is named in a warning.
"""

import logging
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet as pq

from icl_noise.errors import UserError
from icl_noise.store.batches import read_batch_means
from icl_noise.store.checksums import check_tensor_file
from icl_noise.store.files import copy_file, read_json, reading, remove_partial_files, write_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import tested_other_weights

log = logging.getLogger(__name__)


def _is_intact(path: Path, next_step: str) -> bool:
    """Check a file, and warn if it is missing or cut, or if its tensors have changed."""
    if not path.exists():
        log.warning("  %s is missing; %s", path, next_step)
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
        log.warning("  %s is damaged (%s); %s", path, _root_cause(error), next_step)
        return False
    return True


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.__cause__) if error.__cause__ else error


def _drop_if_damaged(mark: Path, *others: Path, next_step: str = "computing it again") -> None:
    if mark.exists() and not all(_is_intact(path, next_step) for path in (mark, *others)):
        mark.unlink()


def repair_model(store: Store, run: Folder, needs_weights: bool) -> None:
    """Drop a damaged checkpoint, or move a damaged model to damaged/, so that it trains again."""
    if not run.done.exists():
        _drop_if_damaged(run.checkpoint, next_step="training from the start")
        return
    # Weights that were deleted to save space are no fault until something needs them.
    parts = [run.history, run.weights] if needs_weights or run.weights.exists() else [run.history]
    archive = store.damaged / f"{run.id}-{datetime.now(UTC):%Y%m%d%H%M%S%f}"
    if all(_is_intact(path, f"moving the run to {archive} and training again") for path in parts):
        if run.weights.exists():
            run.checkpoint.unlink(missing_ok=True)  # left by a kill just after the done mark
        return
    # Its results go too: on other hardware the new weights would not be the ones they tested.
    archive.parent.mkdir(exist_ok=True)
    run.path.rename(archive)
    if (checkpoint := Folder(archive).checkpoint).exists():
        copy_file(checkpoint, run.checkpoint)
        repair_model(store, run, needs_weights)


def check_imported(run: Folder) -> None:
    """Raise if an imported model is damaged. It cannot be trained again, so nothing is removed."""
    if not all(_is_intact(path, "it cannot be trained") for path in (run.weights, run.history)):
        raise UserError(f"{run.id} is damaged: repeat its `icl-runs import`")


def repair_results(folder: Folder, results: Iterable[Sequence[Path]]) -> None:
    """Drop damaged results. Each is listed as its done mark, and then its other files."""
    remove_partial_files(folder.path)
    _drop_if_damaged(folder.spec, next_step="writing it again")
    if folder.done.exists() and not _is_intact(folder.done, "the run's provenance is lost"):
        write_json(folder.done, {"device": "an unknown device"})
    for mark, *parts in results:
        remove_partial_files(mark.parent)
        # A cell that was merged in from an export has its batch means, and no per-prompt errors.
        merged = parts and not parts[0].exists() and mark.stem in read_batch_means(folder)
        _drop_if_damaged(mark, *([] if merged else parts))
        if (
            mark.suffix == ".json"
            and mark.exists()
            and tested_other_weights(folder, read_json(mark))
        ):
            log.warning("  %s tested another copy of this model; computing it again", mark)
            mark.unlink()
