"""What a job tests: a baseline, a network, another model, or a model behind a defence.

Torch is imported inside functions, so that a job whose results are stored never loads it.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from icl_noise.config.schema import Config
from icl_noise.config.stored_models import find_finished_model
from icl_noise.measures.causality import check_causal
from icl_noise.measures.errors import draw_blocks
from icl_noise.models.pretrained import read_shipped
from icl_noise.predictors import Baseline, Defence, Predictor
from icl_noise.predictors.base import ChoosesKs
from icl_noise.predictors.scikit import SklearnModel
from icl_noise.specs import BaselineSpec, EvalSpec, LanguageModelSpec, TrainSpec, labels
from icl_noise.specs.estimators import EstimatorSpec
from icl_noise.specs.fingerprints import fingerprint_code
from icl_noise.specs.subjects import DefendedSpec, SnapshotSpec
from icl_noise.store.files import copy_file, read_json, write_json, write_table
from icl_noise.store.health import check_imported, check_tensor_file, repair_model, repair_results
from icl_noise.store.layout import Folder, Store
from icl_noise.store.lineage import write_spec
from icl_noise.store.results import read_history
from icl_noise.sweep.language_models import resolve_language_model
from icl_noise.training.runtime import OnHistory, Runtime
from icl_noise.values import digest

log = logging.getLogger(__name__)


class Subject(ABC):
    """Something to test. It has an id and a folder in the store, and loads as a predictor."""

    spec: TrainSpec | LanguageModelSpec | EstimatorSpec | BaselineSpec | DefendedSpec

    @cached_property
    def id(self) -> str:
        return self.spec.id

    @property
    def log_name(self) -> str | None:
        """Its name in the log, or None if its tests are too quick to mention."""
        return "the model"

    def folder(self, store: Store) -> Folder:
        return store.run(self.id)

    def add_defence(self, defence: Defence | None) -> "Subject":
        """Return this model behind a defence, or with no defence the model itself."""
        if defence is None:
            return self
        return DefendedSubject(DefendedSpec(model=self.spec, defence=defence), self, defence)

    @abstractmethod
    def ensure_stored(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        """Store or train it, with its weights if they are `needed`. The caller holds its lock."""

    @abstractmethod
    def load(self, store: Store) -> Predictor: ...


def _is_stored(run: Folder, done: Mapping[str, Any]) -> bool:
    return run.history.exists() and run.done.exists() and read_json(run.done) == done


@dataclass(frozen=True)
class BaselineSubject(Subject):
    spec: BaselineSpec
    baseline: Baseline
    cells: Sequence[EvalSpec]

    @property
    def log_name(self) -> str | None:
        is_slow = isinstance(self.baseline, ChoosesKs) or self.baseline.costly
        return self.baseline.name if is_slow else None

    def folder(self, store: Store) -> Folder:
        return store.baseline(self.id)

    def ensure_stored(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        """Register the baseline. A user's class must first prove causal in every cell."""
        folder, marks = self.folder(store), []
        for cell in () if self.baseline.built_in else self.cells:
            code_hash = digest(fingerprint_code(self.baseline, cell))
            mark = folder.path / "causal" / f"{cell.id}-{code_hash}.json"
            if not mark.exists():
                check_causal(self.baseline, cell, next(draw_blocks([cell.drawn]))[0])
                marks.append(mark)
        write_spec(folder, self.spec, labels.name_spec(self.spec))
        for mark in marks:
            write_json(mark, {})

    def load(self, store: Store) -> Predictor:
        return self.baseline


@dataclass(frozen=True)
class UntrainedSubject(Subject):
    """A language model or an estimator. Its folder holds its results, and no weights."""

    spec: LanguageModelSpec | EstimatorSpec
    source: str | None
    """A language model's name on the hub, or its folder."""
    runtime: Runtime

    @property
    def log_name(self) -> str:
        return self.spec.short_name

    def ensure_stored(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        """Store it as a finished run with an empty history."""
        run = self.folder(store)
        write_spec(run, self.spec, labels.name_spec(self.spec))
        done = {"device": None, "source": self.source} if self.source else {"device": None}
        if not _is_stored(run, done):
            write_table(run.history, dict.fromkeys(("step", "loss", "error"), np.zeros(0)))
            write_json(run.done, done)

    def load(self, store: Store | None = None) -> Predictor:
        if isinstance(spec := self.spec, EstimatorSpec):
            return SklearnModel(estimator=spec.estimator, name=spec.name, ks=spec.ks)
        from icl_noise.predictors.language_model import LanguageModel
        from icl_noise.training.devices import prepare_device

        return LanguageModel.load(spec, str(self.source), prepare_device(self.runtime))


@dataclass(frozen=True)
class NetworkSubject(Subject):
    """A network that the job trains, unless the store has it."""

    spec: TrainSpec
    runtime: Runtime
    test_points: int
    recipe: str
    scale: str
    at_steps: tuple[int, ...] = ()
    """The steps at which its training also saves a snapshot."""
    clean_steps: int = 0
    """`train.clean_steps`. A clean model's spec omits the key, but the model shares those steps."""

    @cached_property
    def trunk(self) -> SnapshotSpec | None:
        """The first, clean steps, which the models of every noise and sigma share.

        A fine-tuned model has no trunk, nor has one that needs a snapshot within those steps.
        """
        shared = self.clean_steps
        if self.spec.init_from or min(self.at_steps, default=shared) < shared:
            return None
        return self.spec.remove_noise().make_snapshot(shared) if shared else None

    def locate_trunk(self, store: Store) -> Folder:
        """Return the trunk's folder. Unlike an id, its name hashes the code of a user's classes."""
        assert self.trunk
        return Folder(store.trunks / f"{self.trunk.id}-{digest(fingerprint_code(self.trunk))[:8]}")

    def make_snapshot(self, step: int) -> "SnapshotSubject":
        spec = self.spec.make_snapshot(step)
        prior = tuple(kept for kept in self.at_steps if kept < step)
        return SnapshotSubject(spec, self.runtime, self.test_points, self.recipe, self.scale, prior)

    @contextmanager
    def _lock_snapshot(self, store: Store, step: int) -> Iterator[Folder]:
        """Lock a snapshot's folder. Later steps are locked first, so jobs cannot deadlock."""
        snapshot = self.make_snapshot(step)
        with store.lock(snapshot.id):
            snapshot._write_spec(store)
            yield snapshot.folder(store)

    def _write_spec(self, store: Store) -> None:
        names = labels.name_spec(self.spec, self.recipe, self.scale)
        write_spec(self.folder(store), self.spec, names)

    def ensure_stored(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        run = self.folder(store)
        repair_model(store, run, needs_weights=needed)
        self._write_spec(store)
        if run.done.exists():
            log.info("  %s is in the store", run.id)
            return
        run.failed.unlink(missing_ok=True)
        try:
            self._create_weights(store, on_history)
        except Exception as error:
            with suppress(OSError):
                write_json(run.failed, {"error": str(error) or repr(error)})
            raise

    def _create_weights(self, store: Store, on_history: OnHistory) -> None:
        from icl_noise.training.checkpoints import count_saved_steps
        from icl_noise.training.devices import prepare_device
        from icl_noise.training.loop import train_model

        parent_id, runtime = self.spec.init_from, self.runtime
        parent = find_finished_model(parent_id, store.root)[2] if parent_id else None
        snapshots = {step: partial(self._lock_snapshot, store, step) for step in self.at_steps}
        run, device = self.folder(store), prepare_device(self.runtime)
        if self.trunk and not run.checkpoint.exists():
            shared = self.locate_trunk(store)
            with store.lock(shared.id):
                repair_results(shared, [])
                repair_model(store, shared, needs_weights=False)
                if count_saved_steps(shared) < self.clean_steps:
                    train_model(self.trunk, shared, device, runtime, on_history, as_checkpoint=True)
                copy_file(shared.checkpoint, run.checkpoint)
        train_model(self.spec, run, device, runtime, on_history, parent, snapshots)

    def load(self, store: Store) -> Predictor:
        from icl_noise.training.checkpoints import load_model
        from icl_noise.training.devices import prepare_device

        device = prepare_device(self.runtime)
        return load_model(self.spec, self.folder(store).weights, self.test_points).to(device)


class SnapshotSubject(NetworkSubject):
    """A network at an earlier step. If that was not saved, training is repeated up to the step."""

    spec: SnapshotSpec

    @property
    def log_name(self) -> str:
        return f"the model at step {self.spec.step}"

    def _create_weights(self, store: Store, on_history: OnHistory) -> None:
        super()._create_weights(store, on_history)
        whole = read_history(store.run(self.spec.whole.id)).loss[: self.spec.step]
        if not whole.equals(read_history(self.folder(store)).loss):
            log.warning(
                "  warning: training again did not repeat the stored model's losses, as on other "
                "hardware or threads. Its earlier steps will differ from it as another seed would"
            )


class PretrainedSubject(NetworkSubject):
    """A network that ships with the package, and is copied into the store."""

    def ensure_stored(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        # An export has results but no weights. Restoring the weights here keeps those results.
        run = self.folder(store)
        if needed and run.done.exists() and not run.weights.exists():
            copy_file(read_shipped()[self.id].weights, run.weights)
        super().ensure_stored(store, needed, on_history)

    def _create_weights(self, store: Store, on_history: OnHistory) -> None:
        from icl_noise.training.checkpoints import History

        run = self.folder(store)
        check_tensor_file(read_shipped()[self.id].weights)
        copy_file(read_shipped()[self.id].weights, run.weights)
        write_table(run.history, History(self.spec).get_columns())
        write_json(run.done, read_shipped()[self.id].provenance)


class ImportedSubject(NetworkSubject):
    """A network from `icl-runs import`, which no job can train again."""

    def ensure_stored(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        check_imported(self.folder(store))
        self._write_spec(store)
        log.info("  %s is in the store", self.id)


@dataclass(frozen=True)
class DefendedSubject(Subject):
    """A model behind a defence. Its folder has its results and the model's record, no weights."""

    spec: DefendedSpec
    model: Subject
    defence: Defence
    cells: Sequence[EvalSpec] = ()

    @property
    def log_name(self) -> str:
        return f"{self.model.log_name} behind {self.defence.name}"

    def ensure_stored(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        """Register the defended model. A user's defence must first prove causal in every cell."""
        if needed and not self.defence.built_in:
            predictor = self.load(store)
            for cell in self.cells:
                check_causal(predictor, cell, next(draw_blocks([cell.drawn]))[0])
        run, inner = self.folder(store), self.model.folder(store)
        columns = inner.read_spec()["columns"]
        names = labels.name_spec(self.spec, columns.get("recipe"), columns.get("scale"))
        write_spec(run, self.spec, names)
        done = read_json(inner.done)
        done["parent_sha256"] = done.pop("weights_sha256", None)
        if not _is_stored(run, done):
            copy_file(inner.history, run.history)
            write_json(run.done, done)

    def load(self, store: Store) -> Predictor:
        return self.defence.around(self.model.load(store))


def make_model(config: Config, choices: Mapping[str, Any]) -> Subject | None:
    """Return a job's model, without its defence. `choices` has the name chosen in each group."""
    test = config.eval
    if config.language_model:
        return UntrainedSubject(*resolve_language_model(config.language_model), config.runtime)
    if chosen := config.estimator:
        estimator = EstimatorSpec(estimator=chosen.estimator, name=chosen.given_name, ks=test.ks)
        return UntrainedSubject(estimator, None, config.runtime)
    if not config.trains:
        return None
    spec = config.make_train_spec()
    kinds = {None: NetworkSubject, "pretrained": PretrainedSubject, "imported": ImportedSubject}
    names = spec.origin or str(choices.get("recipe")), str(choices.get("scale"))
    steps = tuple(sorted(set(test.at_steps) - {spec.steps})), config.train.clean_steps
    return kinds[spec.origin](spec, config.runtime, test.points, *names, *steps)
