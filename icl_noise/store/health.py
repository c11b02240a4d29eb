"""Finding damaged files, and removing them so that they are computed again.

Most damage to tensors keeps a file's length, so these are checked against a hash. A checkpoint has
its hash in its own header. The hash of finished weights is in the model's records instead, because
the file's bytes identify that copy of the model. Whoever repairs a folder holds its lock.
"""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from safetensors import SafetensorError, deserialize, safe_open

from icl_noise.errors import UserError
from icl_noise.models.pretrained import read_shipped
from icl_noise.store.batches import read_batch_means
from icl_noise.store.files import copy_file, move_path, read_json, remove_partial_files, write_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.lineage import read_weights_hash, tested_other_weights

log = logging.getLogger(__name__)


def _read_raw_tensors(content: bytes) -> dict[str, dict[str, Any]]:
    """Return each tensor's dtype, shape and bytes, without importing torch."""
    return dict(deserialize(content))  # type: ignore[no-untyped-call]


def make_checksum(content: bytes) -> dict[str, str]:
    """Return a header entry with the hash of the tensors in a safetensors file's `content`."""
    sha256 = hashlib.sha256()
    for name, tensor in sorted(_read_raw_tensors(content).items()):
        sha256.update(f"{name} {tensor['dtype']} {tensor['shape']}".encode())
        sha256.update(tensor["data"])
    return {"sha256": sha256.hexdigest()}


def hash_imported(content: bytes) -> str:
    """Hash an imported model's tensors for its id: by name, but with the word embedding last."""
    tensors = _read_raw_tensors(content)
    names = sorted(tensors, key=lambda name: (name == "backbone.wte.weight", name))
    return hashlib.sha256(b"".join(tensors[name]["data"] for name in names)).hexdigest()


def _matches_its_hash(path: Path, shipped_hash: str | None) -> bool:
    """Compare a file with its recorded hash. A file without one, as before 0.3.0, passes."""
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    content, run = path.read_bytes(), Folder(path.parent)
    if path != run.weights and not shipped_hash:
        return not metadata or metadata == make_checksum(content)
    # A record that is itself missing or damaged is dealt with where it is needed.
    with suppress(UserError):
        if expected := shipped_hash or read_weights_hash(run):
            return hashlib.sha256(content).hexdigest() == expected
        if expected := read_json(run.spec)["spec"].get("tensors_sha256"):
            return bool(hash_imported(content) == expected)
    return True


def check_tensor_file(path: Path) -> None:
    """Raise a `UserError` that names the file and the remedy, if the file is damaged."""
    hashes = {m.weights: m.provenance["weights_sha256"] for m in read_shipped().values()}
    remedy = "Install icl-noise again" if path in hashes else "Repeat the command that made it"
    try:
        if not _matches_its_hash(path, hashes.get(path)):
            raise ValueError("its contents do not match their SHA-256 hash")
    except (SafetensorError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}). {remedy}") from error


def _is_intact(path: Path, next_step: str) -> bool:
    """Check a file, and warn if it is missing or cut, or if its tensors have changed."""
    if not path.exists():
        log.warning("  %s is missing; %s", path, next_step)
        return False
    # Raises if permissions forbid reading, which must not be mistaken for damage.
    path.open("rb").close()
    checks = {".json": read_json, ".parquet": pq.read_metadata, ".safetensors": check_tensor_file}
    try:
        checks[path.suffix](path)
    except (UserError, OSError, ValueError) as error:
        log.warning("  %s is damaged (%s); %s", path, error.__cause__ or error, next_step)
        return False
    return True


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
    move_path(run.path, archive)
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
        is_record = mark.suffix == ".json" and mark.exists()
        if is_record and tested_other_weights(folder, read_json(mark)):
            log.warning("  %s tested another copy of this model; computing it again", mark)
            mark.unlink()
