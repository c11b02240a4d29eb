"""Find a pretrained language model, and pin it to one revision of its files."""

import hashlib
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from safetensors import SafetensorError, safe_open

from icl_noise.errors import UserError
from icl_noise.specs import LanguageModelSpec
from icl_noise.specs.language_models import LanguageModelConfig
from icl_noise.store.files import guard_read
from icl_noise.values import digest

_LOADED_SUFFIXES = (".json", ".safetensors", ".txt", ".model")
_ADAPTER = "adapter_config.json"
_ADAPTERS = re.compile(rf"{_ADAPTER}|(.*[_.-])?(adapters?|lora)([_.-].*)?\.(safetensors|bin|pt)")
_LFS_POINTER = b"version https://git-lfs"
_CHAT_FILES = ("chat_template.jinja", "tokenizer_config.json")
_DATE_OR_THINKING = re.compile(rb"strftime_now|thinking")


@cache
def _hash_file(path: Path, changed_at: int) -> str:
    """Check a model's file and return its SHA-256. `changed_at` only keys the cache."""
    with guard_read(path, SafetensorError), path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise UserError(f"{path} is a Git LFS pointer, and not the file: run `git lfs pull`")
        if path.suffix == ".safetensors":
            safe_open(path, "numpy")
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _make_adapter_error(name: object, file: str) -> UserError:
    """Refuse an adapter, which transformers applies only if peft happens to be installed."""
    return UserError(
        f"model.name={name}: has an adapter ({file}), which is not loaded. Merge it with peft's "
        "merge_and_unload(), and save the model and its tokenizer in a new folder"
    )


def hash_model_folder(folder: Path, chat: bool = False) -> str:
    """Hash the files that loading reads, so that a copy of the folder has the same id."""
    if adapters := sorted(path for path in folder.glob("*") if _ADAPTERS.fullmatch(path.name)):
        raise _make_adapter_error(folder, adapters[0].name)
    suffixes = (*_LOADED_SUFFIXES, ".jinja") if chat else _LOADED_SUFFIXES
    files = [path for path in folder.iterdir() if path.suffix in suffixes]
    if not any(path.suffix == ".safetensors" for path in files):
        raise UserError(f"model.name={folder}: has no .safetensors weights; pickles are not loaded")
    if folder / "config.json" not in files:
        raise UserError(f"model.name={folder}: has no config.json")
    return digest({path.name: _hash_file(path, path.stat().st_mtime_ns) for path in files})


def _is_on_the_hub(name: str, revision: str | None, file: str) -> bool:
    from huggingface_hub import file_exists, try_to_load_from_cache

    with suppress(Exception):  # with no network, the cache alone can tell
        cached = try_to_load_from_cache(name, file, revision=revision)
        return isinstance(cached, str) or file_exists(name, file, revision=revision)
    return False


@cache
def _resolve_commit(name: str, revision: str | None) -> str:
    """Return a revision's commit on the hub, or without a network that of the cached copy."""
    from huggingface_hub import hf_hub_download

    if _is_on_the_hub(name, revision, _ADAPTER):
        raise _make_adapter_error(name, _ADAPTER)
    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception as error:  # the hub's errors and its HTTP client's share no other base
        reason = " ".join(str(error).split())
        raise UserError(f"model.name={name}: is no folder, and the hub said: {reason}") from error


@cache
def _download_chat_files(name: str, commit: str) -> list[Path]:
    from huggingface_hub import hf_hub_download

    files = [file for file in _CHAT_FILES if _is_on_the_hub(name, commit, file)]
    return [Path(hf_hub_download(name, file, revision=commit)) for file in files]


def resolve_language_model(config: LanguageModelConfig) -> tuple[LanguageModelSpec, str]:
    """Return the model's spec, and its folder or its name on the hub."""
    folder = Path(config.name).expanduser().resolve()
    if folder.is_dir():
        if config.revision is not None:
            raise UserError("model.revision: is for a model on the hub, not for a folder")
        source, name, revision = str(folder), folder.name, hash_model_folder(folder, config.chat)
        chat_files = [path for path in folder.iterdir() if config.chat and path.name in _CHAT_FILES]
    else:
        source = name = config.name
        revision = _resolve_commit(name, config.revision)
        chat_files = _download_chat_files(name, revision) if config.chat else []
    # The template's files are searched, since loading the tokenizer would take seconds.
    version = 2 if any(_DATE_OR_THINKING.search(path.read_bytes()) for path in chat_files) else 1
    return LanguageModelSpec(**dict(config, name=name, revision=revision, version=version)), source
