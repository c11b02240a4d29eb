"""A pretrained language model as a subject, pinned to one revision of its files."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from icl_noise.data.inputs import STANDARD
from icl_noise.errors import UserError
from icl_noise.measures.errors import blocks_of, prompt_errors
from icl_noise.predictors import Predictor
from icl_noise.specs import EvalSpec, LanguageModelSpec, labels
from icl_noise.specs.language_models import LanguageModelConfig
from icl_noise.store.files import read_json, reading, write_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import register, write_table
from icl_noise.sweep.measurements import Measurement
from icl_noise.sweep.subjects import Price, Subject, Timings
from icl_noise.training.runtime import OnHistory, Runtime
from icl_noise.values import digest

_READ = (".json", ".safetensors", ".txt", ".model")
_ADAPTER = "adapter_config.json"
_ADAPTERS = re.compile(rf"{_ADAPTER}|(.*[_.-])?(adapters?|lora)([_.-].*)?\.(safetensors|bin|pt)")
_LFS_POINTER = b"version https://git-lfs"
_CHAT_FILES = ("chat_template.jinja", "tokenizer_config.json")
_DATE_OR_THINKING = re.compile(rb"strftime_now|thinking")


@cache
def _of_a_file(path: Path, changed_at: int) -> str:
    with reading(path, SafetensorError), path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise UserError(f"{path} is a Git LFS pointer, and not the file: run `git lfs pull`")
        if path.suffix == ".safetensors":
            safe_open(path, "numpy")
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _has_an_adapter(name: object, file: str) -> UserError:
    """Transformers would apply it or ignore it, by whether peft happens to be installed."""
    return UserError(
        f"model.name={name}: has an adapter ({file}), which is not loaded. Merge it with peft's "
        "merge_and_unload(), and save the model and its tokenizer in a new folder"
    )


def revision_of_a_folder(folder: Path, chat: bool = False) -> str:
    """A hash of the files that loading reads, so that a copy elsewhere has the same id."""
    if adapters := sorted(path for path in folder.glob("*") if _ADAPTERS.fullmatch(path.name)):
        raise _has_an_adapter(folder, adapters[0].name)
    files = [path for path in folder.iterdir() if path.suffix in (*_READ, *[".jinja"] * chat)]
    if not any(path.suffix == ".safetensors" for path in files):
        raise UserError(f"model.name={folder}: has no .safetensors weights; pickles are not loaded")
    if folder / "config.json" not in files:
        raise UserError(f"model.name={folder}: has no config.json")
    return digest({path.name: _of_a_file(path, path.stat().st_mtime_ns) for path in files})


def _is_on_the_hub(name: str, revision: str | None, file: str) -> bool:
    from huggingface_hub import file_exists, try_to_load_from_cache

    with suppress(Exception):  # with no network, the cache alone can tell
        cached = try_to_load_from_cache(name, file, revision=revision)
        return isinstance(cached, str) or file_exists(name, file, revision=revision)
    return False


@cache
def _commit(name: str, revision: str | None) -> str:
    """Without a network, that of the copy in Hugging Face's cache."""
    from huggingface_hub import hf_hub_download

    if _is_on_the_hub(name, revision, _ADAPTER):
        raise _has_an_adapter(name, _ADAPTER)
    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception as error:  # the hub's errors and its HTTP client's share no other base
        said = " ".join(str(error).split())
        raise UserError(f"model.name={name}: is no folder, and the hub said: {said}") from error


@cache
def _chat_files_on_the_hub(name: str, commit: str) -> list[Path]:
    from huggingface_hub import hf_hub_download

    files = [file for file in _CHAT_FILES if _is_on_the_hub(name, commit, file)]
    return [Path(hf_hub_download(name, file, revision=commit)) for file in files]


def _chat_reads_date_or_thinks(source: str, revision: str) -> bool:
    """Search the template's files, since loading the tokenizer would take seconds."""
    if Path(source).is_dir():
        files = [path for path in Path(source).iterdir() if path.name in _CHAT_FILES]
    else:
        files = _chat_files_on_the_hub(source, revision)
    return any(_DATE_OR_THINKING.search(path.read_bytes()) for path in files)


def language_model_of(config: LanguageModelConfig) -> tuple[LanguageModelSpec, str]:
    """Its spec, and where its files are to be loaded from."""
    if (folder := Path(config.name).expanduser()).is_dir():
        if config.revision is not None:
            raise UserError("model.revision: is for a model on the hub, not for a folder")
        source = str(folder := folder.resolve())
        name, revision = folder.name, revision_of_a_folder(folder, config.chat)
    else:
        source, name, revision = config.name, config.name, _commit(config.name, config.revision)
    version = 2 if config.chat and _chat_reads_date_or_thinks(source, revision) else 1
    return LanguageModelSpec(**dict(config, name=name, revision=revision, version=version)), source


@dataclass(frozen=True)
class Reading(Subject):
    """A pretrained language model. Its folder holds its results, and its weights stay elsewhere."""

    spec: LanguageModelSpec
    source: str
    """Its name on the hub, or its folder."""
    runtime: Runtime
    kind = "model"

    @property
    def announced_as(self) -> str:
        return self.spec.short_name

    def folder(self, store: Store) -> Folder:
        return store.run(self.id)

    def ensure(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        register(run := self.folder(store), self.spec, labels.names_of(self.spec))
        done = {"device": None, "source": self.source}  # a folder may have moved
        if not (run.history.exists() and run.done.exists() and read_json(run.done) == done):
            write_table(run.history, dict.fromkeys(("step", "loss", "error"), np.zeros(0)))
            write_json(run.done, done)

    def load(self, store: Store | None = None) -> Predictor:
        from icl_noise.predictors.language_model import LanguageModel
        from icl_noise.training.devices import prepare

        return LanguageModel.load(self.spec, self.source, prepare(self.runtime))

    def check(self, cells: Sequence[EvalSpec]) -> None:
        """Raises `UserError` if it could not read some prompt of these cells."""
        from icl_noise.predictors.language_model import check_prompts

        blocks = ((cell, block) for cell in cells for (block,) in blocks_of([cell.drawn]))
        check_prompts(self.spec, self.source, blocks)

    def price_of(self, measurement: Measurement, timings: Timings) -> Price:
        from icl_noise.training.timing import seconds_a_call

        cell = measurement.cell
        if (shape := (self.id, cell.task, cell.points)) not in timings:
            few = EvalSpec(**dict(cell, prompts=2, sigma=0, inputs=STANDARD))
            timings[shape] = seconds_a_call(partial(prompt_errors, self.load(), [few]), 0) / 2
        return timings[shape] * cell.prompts * measurement.passes, measurement.size(None)
