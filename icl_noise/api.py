"""The Python interface: sweeps, stored models and test prompts."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import ValidationError

from icl_noise.config.command import Command
from icl_noise.config.composer import Composer
from icl_noise.config.conflicts import can_be_tested_on, check_noise, explain_seen_rows
from icl_noise.config.files import add_to_import_path
from icl_noise.config.objects import convert_to_overrides
from icl_noise.config.overrides import format_value, get_key
from icl_noise.config.schema import parse_config
from icl_noise.config.stored_models import find_finished_model, list_training_tables
from icl_noise.data import Inputs, Noise, Prompts, Table, Task
from icl_noise.data.inputs import STANDARD, has_separate_queries
from icl_noise.data.prompts import BLOCK
from icl_noise.data.streams import Array
from icl_noise.data.structured_noises import Placement
from icl_noise.data.units import explain_wrong_unit
from icl_noise.errors import UserError
from icl_noise.measures import errors
from icl_noise.measures.causality import check_causal
from icl_noise.measures.cells import list_valid_ks, summarise_cells
from icl_noise.models.activations import Activations, HasActivations
from icl_noise.models.pretrained import read_shipped
from icl_noise.predictors import Baseline, Defence, Predictor
from icl_noise.predictors.base import PREDICTION, PerCell, bind_to_cell
from icl_noise.specs import EvalSpec, LanguageModelSpec
from icl_noise.specs.estimators import EstimatorSpec, is_estimator
from icl_noise.specs.fingerprints import find_edits, fingerprint_code, ignore_changes_by
from icl_noise.specs.language_models import is_language_model
from icl_noise.specs.measurements import Target
from icl_noise.specs.subjects import find_spec_class, select_network_fields
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.lineage import refuse_if_edited
from icl_noise.store.results import load_results
from icl_noise.store.sweeps import load_sweeps
from icl_noise.sweep.language_models import hash_model_folder, resolve_language_model
from icl_noise.sweep.subjects import UntrainedSubject
from icl_noise.training.runtime import Runtime
from icl_noise.values import Value, explain_errors

V = TypeVar("V", bound=Value)
MAX_VALUES = 250_000_000  # 2 GB of inputs
MAX_BYTES_INSIDE = 2_000_000_000


def _validate_value(kind: type[V], values: dict[str, Any]) -> V:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise UserError(explain_errors(error)) from error


def _load_spec(kind: type[V], values: dict[str, Any], store: Store, result_id: str) -> V:
    """Validate a stored spec. If a user's class cannot be imported, say where it was."""
    try:
        return _validate_value(kind, values)
    except UserError as error:
        if not (absent := re.search(r"cannot import (?:_target_ )?(\S+): No module", str(error))):
            raise
        used = [
            sweep.arguments[sweep.arguments.index("--config-dir") + 1]
            for sweep in load_sweeps(store)
            if "--config-dir" in sweep.arguments and f'"{result_id}"' in sweep.model_dump_json()
        ]
        folder = repr(used[-1]) if used else "FOLDER, where that module is"
        advice = f"pass config_dir={folder}"
        raise UserError(f"{result_id} needs your class {absent[1]}: {advice}") from None


def _use_config_dir(config_dir: str | Path | None) -> Path | None:
    if config_dir is None:
        return None
    add_to_import_path(folder := Path(config_dir).expanduser().absolute())
    return folder


@contextmanager
def _restore_process() -> Iterator[None]:
    """Give a sweep torch's usual settings, and afterwards restore those and `os.environ`."""
    environment, torch = dict(os.environ), sys.modules.get("torch")
    with ExitStack() as restore:
        if torch:  # a sweep that needs no network never imports it
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            restore.callback(torch.set_default_dtype, torch.get_default_dtype())
            restore.enter_context(torch.enable_grad())
            cards = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
            restore.enter_context(torch.random.fork_rng(devices=cards))
            if cards:
                restore.callback(torch.cuda.set_device, torch.cuda.current_device())
            torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            if not torch and (devices := sys.modules.get("icl_noise.training.devices")):
                devices.prepare_device(Runtime(device="cpu"))  # sets torch's default threads
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)


def run(
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    store: str | Path = "outputs",
    *,
    config_dir: str | Path | None = None,
) -> pd.DataFrame:
    """Run every combination of the values in `sweep`, and return their rows of `load_results`.

    Keys are those of `icl-train`, which gives the same ids. A value is a name, a number, a list
    or an object: a task, a noise, a baseline or an architecture. A scikit-learn estimator can be
    the model or a baseline, and `{"name": NAME, "estimator": ESTIMATOR}` gives it a name.
    """
    from icl_noise.sweep.launch import run_command

    settings = {} if settings is None else settings
    overrides = convert_to_overrides(settings, {} if sweep is None else sweep)
    if "store" in (keys := set(map(get_key, overrides))):
        raise UserError("store: give it as an argument of its own, run(..., store=FOLDER)")
    overrides.append("store=" + format_value(str(store).replace("${", r"\${")))
    script_classes = re.findall(r"__main__\.[\w.]+", " ".join(overrides))
    if script_classes:
        if any(key.startswith(("hydra/launcher", "hydra.launcher")) for key in keys):
            raise UserError(
                "a launcher's workers cannot import a class of this script or notebook: leave out "
                "the launcher, or move the class to a module"
            )
        overrides.append("hydra/launcher=basic")
    with _restore_process(), ignore_changes_by(script_classes):
        records = run_command(Command(tuple(overrides), bool(sweep), _use_config_dir(config_dir)))
    tables = [load_results(store, record.id) for record in records]
    return tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)


@dataclass(frozen=True)
class Model(PerCell):
    """A stored model, as a `Predictor` for prompts of up to `points`."""

    id: str
    task: Task
    points: int
    _network: Any = field(repr=False)
    _list_training_tables: Callable[[], Iterable[Table]] = field(default=tuple, repr=False)

    def for_cell(self, cell: EvalSpec) -> "Model":
        if why := explain_seen_rows(cell.task, self._list_training_tables()):
            raise UserError(f"the prompts' table {why}")
        return replace(self, _network=self._network.for_cell(cell))

    def predict(self, xs: Array, ys: Array) -> Array:
        """See `Predictor.predict`."""
        predictions: Array = self._network.predict(*self._check_arrays(xs, ys))
        return predictions

    def record_activations(self, xs: Array, ys: Array) -> Activations:
        """Return what the network computes on the way to its predictions."""
        activations: Activations = self._network.record_activations(*self._check_arrays(xs, ys))
        return activations

    def _check_arrays(self, xs: Array, ys: Array) -> tuple[Array, Array]:
        xs, ys = np.ascontiguousarray(xs, dtype=float), np.ascontiguousarray(ys, dtype=float)
        if ys.ndim != 2 or xs.shape != (*ys.shape, self.task.dim) or not ys.size:
            raise UserError(
                f"xs and ys should be (prompts, points, {self.task.dim}) and (prompts, points), "
                f"not {xs.shape} and {ys.shape}"
            )
        if ys.shape[1] > self.points:
            raise UserError(
                f"{ys.shape[1]} points are more than this model's {self.points}; "
                "load_model(..., points=N) goes past the trained length"
            )
        # The last label is never used, so it may be unknown.
        ys = np.pad(ys[:, :-1], ((0, 0), (0, 1)))
        if not (np.isfinite(xs).all() and np.isfinite(ys).all()):
            raise UserError("xs and ys should be finite, but for each prompt's last label")
        return xs, ys


def _load_network(name: str, store: Store, points: int | None, device: str) -> Model:
    from icl_noise.training import checkpoints

    run_id, stored, weights = find_finished_model(name, store.root)
    plain = select_network_fields(stored)
    spec = _load_spec(find_spec_class(stored), plain, store, run_id)
    wanted = spec if points is None else _validate_value(type(spec), plain | {"points": points})
    points = wanted.points
    if spec.origin and points > spec.positions:
        raise UserError(f"points={points}: this model has {spec.positions} positions")
    network = checkpoints.load_model(spec, weights, points).to(device)
    tables = partial(list_training_tables, spec.task, stored, store.root.absolute())
    return Model(run_id, spec.task, points, network, tables)


def _load_language_model(
    spec: LanguageModelSpec, source: str, points: int | None, device: str
) -> Predictor:
    from icl_noise.predictors.language_model import LanguageModel

    if points is not None:
        raise UserError("points: a language model takes any prompt that fits its context")
    return LanguageModel.load(spec, source, device)


def load_model(
    name: str,
    store: str | Path = "outputs",
    *,
    points: int | None = None,
    device: str = "cpu",
    config_dir: str | Path | None = None,
) -> Any:
    """Load a model by the `run_id` of results, the id that `icl-runs` lists, or "pretrained".

    A language model also goes by a choice such as "smollm2_360m", its name on the hub or its
    folder. It has no task, and runs through `predict`, as an estimator and a defended model do.
    Any other result is a `Model`.
    `points` is the longest prompt that it will take: by default, the trained length.
    `config_dir` is the folder of any classes of yours that it was trained with.
    """
    name, root = str(name), Path(store).expanduser()
    composer = Composer(_use_config_dir(config_dir))
    if name in read_shipped():
        return _load_network(name, Store(root), points, device)
    is_a_choice = name in composer.files.list_choices("model")
    is_stored = Store(root).run(Path(name).name).spec.exists()
    if is_a_choice or (not is_stored and ("/" in name or Path(name).is_dir())):
        by_path = ["model=language_model", f"model.name={format_value(name)}"]
        settings = composer.compose([f"model={name}"] if is_a_choice else by_path)
        if not (language_model := parse_config(settings.values).language_model):
            raise UserError(f"{name} names no weights: give a stored model's id, or pretrained")
        return _load_language_model(*resolve_language_model(language_model), points, device)
    run = Store.open(root).find(name)
    stored = run.read_spec()["spec"]
    refuse_if_edited(run)
    if "wraps" in stored:
        defence = _load_spec(Defence, stored["defence"], Store(root), run.id)  # type: ignore[type-abstract]
        return defence.around(load_model(stored["wraps"], root, points=points, device=device))
    if is_estimator(stored):
        if points is not None:
            raise UserError("points: an estimator takes prompts of any length")
        return UntrainedSubject(EstimatorSpec(**stored), None, Runtime()).load()
    if not is_language_model(stored):
        return _load_network(name, Store(root), points, device)
    spec, source = LanguageModelSpec(**stored), read_json(run.done)["source"]
    if source != spec.name:  # then it is a folder, and not a name on the hub
        revision = Path(source).is_dir() and hash_model_folder(Path(source), spec.chat)
        if revision != spec.revision:
            raise UserError(f"{source} no longer holds the files that {run.id} was read from")
    return _load_language_model(spec, source, points, device)


@dataclass(frozen=True, kw_only=True)
class PromptSet(Prompts):
    """The prompts of one cell."""

    cell: EvalSpec


def _join_blocks(parts: Sequence[Any]) -> Any:
    """Concatenate one field of several blocks of prompts."""
    if isinstance(first := parts[0], Placement):
        joined = {key: _join_blocks([getattr(p, key) for p in parts]) for key in ("noisy", "rank")}
        return replace(first, **joined)
    array = np.concatenate(parts)
    array.flags.writeable = False  # so that no predictor changes the next one's prompts
    return array


def _draw_prompts(cell: EvalSpec, store: Store | None = None) -> PromptSet:
    if cell.prompts * cell.points * cell.task.dim > MAX_VALUES:
        raise UserError(f"prompts times points times dim should be at most {MAX_VALUES:,}")
    if noise := cell.noise:
        if bad := check_noise("noise", "sigma", noise, cell.sigma, cell.task, cell.points):
            raise UserError(bad[0])
        if cell.target == "noisy" and (noise.is_aimed or has_separate_queries(cell.inputs)):
            raise UserError("target: with this noise and these inputs a query has no noisy label")
    blocks = [block.get_fields() for (block,) in errors.draw_blocks([cell], store)]
    present = {name for block in blocks for name, part in block.items() if part is not None}
    for block in blocks:  # a noise may move inputs in some blocks and in none of the others
        if block["queries"] is None:
            block["queries"] = block["xs"]
        if block["displaced"] is None:
            block["displaced"] = np.zeros(block["clean"].shape, dtype=bool)
    return PromptSet(**{key: _join_blocks([b[key] for b in blocks]) for key in present}, cell=cell)


def sample_prompts(
    task: Task,
    points: int,
    noise: Noise | None = None,
    sigma: float = 0.0,
    *,
    prompts: int = 1_280,
    seed: int = 0,
    target: Target = "clean",
    inputs: Inputs = STANDARD,
) -> PromptSet:
    """Return the prompts that `icl-train` tests on when its `eval` keys have these values."""
    values = {"task": task, "points": points, "noise": noise, "sigma": sigma, "prompts": prompts}
    cell = _validate_value(EvalSpec, values | {"seed": seed, "target": target, "inputs": inputs})
    if why := explain_wrong_unit(cell.task, cell.points):
        raise UserError(why)
    return _draw_prompts(cell.resolve_version())


def load_prompts(
    cell_id: str, store: str | Path = "outputs", *, config_dir: str | Path | None = None
) -> PromptSet:
    """Return the prompts behind the results that have this `cell_id`. An export will do."""
    _use_config_dir(config_dir)
    opened = Store.open(store)
    folder = next((each for each in opened.list_subjects() if each.summary(cell_id).exists()), None)
    if folder is None:
        raise UserError(f"{cell_id!r} is no cell_id in {opened.root}")
    record = folder.read_cell(cell_id)
    cell = _load_spec(EvalSpec, record["spec"], opened, cell_id)
    code = {p: old for p, old in record.get("code", {}).items() if p in fingerprint_code(cell)}
    if paths := find_edits(code):  # these classes would now draw other prompts
        raise UserError(
            f"{cell.id} was drawn before an edit to the code of {paths[0]}. Undo the edit, or "
            "repeat the command that made it, which `icl-runs sweeps` gives"
        )
    return _draw_prompts(cell, opened)


def _get_cell(prompts: PromptSet) -> EvalSpec:
    if not isinstance(prompts, PromptSet):
        raise UserError("prompts should come whole from sample_prompts or load_prompts")
    return prompts.cell


def _check_fit(predictor: Predictor, cell: EvalSpec) -> None:
    """Refuse a model or a baseline that is not made for a cell's prompts."""
    name, shape = None, cell.task.prediction_shape
    if isinstance(predictor, Baseline):
        if why := predictor.why_left_out(cell):
            raise UserError(f"{predictor.name} does not exist for these prompts: {why}")
        name = predictor.name if predictor.built_in and not predictor.gives_chances else None
    elif isinstance(predictor, Model) and not can_be_tested_on(predictor.task, cell.task):
        name = predictor.id
    if name and shape and cell.task.classifies:
        raise UserError(f"{name} gives one number, and not a chance for {shape[0]} classes")
    if name and isinstance(predictor, Model):
        raise UserError("classes and numbers need different models")


def _answer_prompts(predictor: Predictor, prompts: PromptSet) -> Iterator[Any]:
    """Answer in blocks as `icl-train` does, so that even a sampler gives the stored numbers."""
    _check_fit(predictor, cell := _get_cell(prompts))
    check_causal(predictor, cell, prompts)
    blocks = ([prompts[start : start + BLOCK]] for start in range(0, len(prompts.xs), BLOCK))
    return errors.answer_blocks(predictor, [cell], blocks)


def predict(predictor: Predictor, prompts: PromptSet) -> Array:
    """Return predictions `(prompts, points)`, with NaN at a k that `evaluate` has no row for."""
    answered, cell = list(_answer_prompts(predictor, prompts)), prompts.cell
    ks = list_valid_ks(predictor, cell, errors.score_answers([cell], answered), 0)
    predictions = np.concatenate([answers[PREDICTION][..., 0] for _, answers in answered])
    predictions[:, ~np.isin(range(cell.points), ks)] = np.nan
    return predictions


def evaluate(predictor: Predictor, prompts: PromptSet) -> pd.DataFrame:
    """Return a row for each k, with the statistics that `load_results` has under those names."""
    answered, cell = _answer_prompts(predictor, prompts), prompts.cell
    scores = errors.score_answers([cell], answered)
    (summary,) = summarise_cells(predictor, type(predictor).__name__, [cell], scores)
    ks = list_valid_ks(predictor, cell, scores, 0)
    return pd.DataFrame(summary).iloc[ks].rename_axis("k").reset_index()


def look_inside(model: Predictor, prompts: PromptSet) -> Activations:
    """Return each layer's hidden states, attention and predictions, as the last query gets them."""
    if not isinstance(bound := bind_to_cell(model, _get_cell(prompts)), HasActivations):
        raise UserError("only a model from load_model can be looked into")
    xs, ys = errors.truncate_prompts(prompts, prompts.cell.points - 1)
    size = sum(part.nbytes for part in bound.record_activations(xs[:1], ys[:1]) if part is not None)
    if len(xs) > (most := MAX_BYTES_INSIDE // size):
        raise UserError(f"that would fill over 2 GB: sample at most {most} prompts")
    return bound.record_activations(xs, ys)


def as_text(model: Predictor, prompts: PromptSet) -> list[str]:
    """Return what a language model reads of each prompt before its last answer."""
    if not hasattr(bound := bind_to_cell(model, _get_cell(prompts)), "write_texts"):
        raise UserError("only a language model reads text")
    return list(bound.write_texts(*errors.truncate_prompts(prompts, prompts.cell.points - 1)))
