"""Checking safetensors files against their hashes, since most damage keeps a file's length.

A checkpoint holds its hash in its own header. The hash of finished weights is in the model's
records instead, because the file's bytes identify that copy of the model.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, deserialize, safe_open

from icl_noise.errors import UserError
from icl_noise.models.pretrained import shipped
from icl_noise.store.files import read_json
from icl_noise.store.layout import Folder

_HASHED_LAST_ON_IMPORT = "backbone.wte.weight"


def _read_raw_tensors(content: bytes) -> dict[str, dict[str, Any]]:
    """Return each tensor's dtype, shape and bytes, without importing torch."""
    return dict(deserialize(content))  # type: ignore[no-untyped-call]


def checksum_metadata(content: bytes) -> dict[str, str]:
    """Return the header entry that vouches for the tensors in a safetensors file's `content`."""
    sha256 = hashlib.sha256()
    for name, tensor in sorted(_read_raw_tensors(content).items()):
        sha256.update(f"{name} {tensor['dtype']} {tensor['shape']}".encode())
        sha256.update(tensor["data"])
    return {"sha256": sha256.hexdigest()}


def _hash_as_imported(content: bytes) -> str:
    """Hash the tensors in the order in which `icl-runs import` does for a model's id."""
    tensors, sha256 = _read_raw_tensors(content), hashlib.sha256()
    for name in sorted(tensors, key=lambda name: (name == _HASHED_LAST_ON_IMPORT, name)):
        sha256.update(tensors[name]["data"])
    return sha256.hexdigest()


def _matches_its_hash(path: Path) -> bool:
    """A file without a recorded hash passes, such as a checkpoint from before 0.3.0."""
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    content, run = path.read_bytes(), Folder(path.parent)
    for model in shipped().values():
        if path == model.weights:
            return bool(hashlib.sha256(content).hexdigest() == model.provenance["weights_sha256"])
    if path != run.weights:
        return not metadata or metadata == checksum_metadata(content)
    # A record that is itself missing or damaged is dealt with where it is needed.
    with suppress(UserError):
        if expected := read_json(run.done).get("weights_sha256"):
            return bool(hashlib.sha256(content).hexdigest() == expected)
        if expected := read_json(run.spec)["spec"].get("tensors_sha256"):
            return bool(_hash_as_imported(content) == expected)
    return True


def check_tensor_file(path: Path) -> None:
    """Raise a `UserError` that names the file and the remedy, if the file is damaged."""
    is_shipped = any(path == model.weights for model in shipped().values())
    remedy = "Install icl-noise again" if is_shipped else "Repeat the command that made it"
    try:
        if not _matches_its_hash(path):
            raise ValueError("its contents do not match their SHA-256 hash")
    except (SafetensorError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}). {remedy}") from error
