"""Pinning a language model's name to one revision of its files."""

import hashlib
from functools import cache
from pathlib import Path

from icl_noise.errors import UserError
from icl_noise.specs.language_models import LanguageModelConfig, LanguageModelSpec
from icl_noise.values import digest

_READ = (".json", ".safetensors", ".txt", ".model")


@cache
def _of_a_file(path: Path, changed_at: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def revision_of_a_folder(folder: Path) -> str:
    """A hash of the files that loading reads, so that a copy elsewhere has the same id."""
    files = [path for path in folder.iterdir() if path.suffix in _READ]
    if not any(path.suffix == ".safetensors" for path in files):
        raise UserError(f"model.name={folder}: has no .safetensors weights; pickles are not loaded")
    return digest({path.name: _of_a_file(path, path.stat().st_mtime_ns) for path in files})


@cache
def _commit(name: str, revision: str | None) -> str:
    """Without a network, that of the copy in Hugging Face's cache."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception as error:  # the hub's errors and its HTTP client's share no other base
        said = " ".join(str(error).split())
        raise UserError(f"model.name={name}: is no folder, and the hub said: {said}") from error


def language_model_of(config: LanguageModelConfig) -> tuple[LanguageModelSpec, str]:
    """Its spec, and where its files are to be loaded from."""
    if (folder := Path(config.name).expanduser()).is_dir():
        if config.revision is not None:
            raise UserError("model.revision: is for a model on the hub, not for a folder")
        source = str(folder := folder.resolve())
        name, revision = folder.name, revision_of_a_folder(folder)
    else:
        source, name, revision = config.name, config.name, _commit(config.name, config.revision)
    return LanguageModelSpec(**dict(config, name=name, revision=revision)), source
