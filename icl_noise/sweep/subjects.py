"""What a job tests. A subject has an id, can make sure that it exists, and loads as a predictor.

Torch is imported late throughout: a job that the store can serve never pays for it.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Self

from icl_noise.config.stored_models import parent_weights
from icl_noise.data.prompts import BLOCK
from icl_noise.measures import attacks
from icl_noise.measures.causality import check_causal
from icl_noise.measures.errors import blocks_of
from icl_noise.models.pretrained import shipped
from icl_noise.predictors import Baseline, Defence, PosteriorMean, Predictor
from icl_noise.predictors.base import WithKs
from icl_noise.specs import BaselineSpec, EvalSpec, LanguageModelSpec, TrainSpec, labels
from icl_noise.specs.estimators import EstimatorSpec
from icl_noise.specs.fingerprints import fingerprints
from icl_noise.specs.subjects import DefendedSpec, SnapshotSpec
from icl_noise.store.checksums import check_tensor_file
from icl_noise.store.files import copy_file, read_json, write_json
from icl_noise.store.health import check_imported, repair_model, repair_results
from icl_noise.store.layout import Folder, Store
from icl_noise.store.records import register, write_table
from icl_noise.store.results import read_history
from icl_noise.sweep.measurements import Attack, Errors, Measurement
from icl_noise.training.runtime import OnHistory, Runtime
from icl_noise.values import digest

_PROMPTS_TIMED_IF_COSTLY = 64

Price = tuple[float, float]
"""Seconds and bytes."""
Timings = dict[Any, Any]
"""What `--plan` has timed so far, by the shape of the work."""


class Subject(ABC):
    spec: TrainSpec | LanguageModelSpec | EstimatorSpec | BaselineSpec | DefendedSpec
    kind: ClassVar[str]

    @cached_property
    def id(self) -> str:
        return self.spec.id

    @property
    def announced_as(self) -> str | None:
        """Its name in the log, unless measuring it takes no time to speak of."""
        return None

    @abstractmethod
    def folder(self, store: Store) -> Folder: ...

    @abstractmethod
    def ensure(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        """Make it exist in the store. If `needed`, it must also load. The caller holds its lock."""

    @abstractmethod
    def load(self, store: Store) -> Predictor: ...

    @abstractmethod
    def price_of(self, measurement: Measurement, timings: Timings) -> Price: ...

    def price_to_make(self, store: Store, timings: Timings) -> Price:
        return 0, 0


@dataclass(frozen=True)
class Untrained(Subject):
    """A baseline."""

    spec: BaselineSpec
    baseline: Baseline
    cells: tuple[EvalSpec, ...]
    kind = "baseline"

    @property
    def announced_as(self) -> str | None:
        is_slow = isinstance(self.baseline, WithKs) or self.baseline.costly
        return self.baseline.name if is_slow else None

    def folder(self, store: Store) -> Folder:
        return store.baseline(self.id)

    def ensure(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        """A user's is checked in every cell before anything of it is stored."""
        folder, marks = self.folder(store), []
        for cell in () if self.baseline.built_in else self.cells:
            mark = (
                folder.path
                / "causal"
                / f"{cell.id}-{digest(fingerprints(self.baseline, cell))}.json"
            )
            if not mark.exists():
                (prompts,) = next(blocks_of([cell.drawn]))
                check_causal(self.baseline, cell, prompts)
                marks.append(mark)
        register(folder, self.spec, labels.names_of(self.spec))
        for mark in marks:
            write_json(mark, {})

    def load(self, store: Store) -> Predictor:
        return self.baseline

    def price_of(self, measurement: Measurement, timings: Timings) -> Price:
        from icl_noise.training.timing import seconds_a_call

        baseline, cell = self.baseline, measurement.cell
        sampled = (type(cell.noise), cell.task) if isinstance(baseline, PosteriorMean) else None
        work = getattr(measurement.spec, "kind", None), measurement.passes
        if (
            shape := (self.id, cell.task.dim, cell.task.unknowns, cell.points, sampled, work)
        ) not in timings:
            cheap = isinstance(measurement, Errors) and not isinstance(baseline, WithKs)
            count = min(cell.prompts, BLOCK if cheap else _PROMPTS_TIMED_IF_COSTLY)
            count = 2 if baseline.costly else count
            few = cell.model_copy(update={"prompts": count})
            timings[shape] = seconds_a_call(partial(measurement.rehearse, baseline, few), 0) / count
        return timings[shape] * cell.prompts, measurement.size(baseline)


log = logging.getLogger(__name__)

_BYTES_A_STEP = 20


@dataclass(frozen=True)
class Trained(Subject):
    """A model that the job trains, unless the store has it."""

    spec: TrainSpec
    runtime: Runtime
    test_points: int
    recipe: str
    scale: str
    at_steps: tuple[int, ...] = ()
    """The steps at which its training also keeps the weights."""
    clean_steps: int = 0
    """As asked for. The spec of a clean model leaves them out, but it too can share them."""
    kind = "model"

    @cached_property
    def trunk(self) -> SnapshotSpec | None:
        """The clean steps that it has in common with the models of every noise and sigma.

        Nothing is shared that a parent's weights went into, or that would skip a step to be kept.
        """
        if self.spec.init_from or min(self.at_steps, default=self.clean_steps) < self.clean_steps:
            return None
        return self.spec.without_noise().at(self.clean_steps) if self.clean_steps else None

    @staticmethod
    def _trunk_folder(trunk: SnapshotSpec, store: Store) -> Folder:
        """Named by the code of a user's classes too, which an id leaves out."""
        return Folder(store.trunks / f"{trunk.id}-{digest(fingerprints(trunk))[:8]}")

    def at(self, step: int) -> "Snapshot":
        earlier = tuple(kept for kept in self.at_steps if kept < step)
        return Snapshot(
            self.spec.at(step), self.runtime, self.test_points, self.recipe, self.scale, earlier
        )

    @contextmanager
    def _opened(self, store: Store, step: int) -> Iterator[Folder]:
        """Locks are taken from later steps to earlier ones, so no two jobs wait for each other."""
        snapshot = self.at(step)
        with store.lock(snapshot.id):
            snapshot._register(folder := snapshot.folder(store))
            yield folder

    @property
    def announced_as(self) -> str:
        return "the model"

    def folder(self, store: Store) -> Folder:
        return store.run(self.id)

    def _register(self, run: Folder) -> None:
        register(run, self.spec, labels.names_of(self.spec, self.recipe, self.scale))

    def ensure(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        repair_model(store, run := self.folder(store), needs_weights=needed)
        self._register(run)
        if run.done.exists():
            log.info("  %s is in the store", run.id)
            return
        run.failed.unlink(missing_ok=True)
        try:
            self._make(store, on_history)
        except Exception as error:
            with suppress(OSError):
                write_json(run.failed, {"error": str(error) or repr(error)})
            raise

    def _make(self, store: Store, on_history: OnHistory) -> None:
        from icl_noise.training.checkpoints import steps_done
        from icl_noise.training.devices import prepare
        from icl_noise.training.loop import train

        parent = parent_weights(self.spec.init_from, store) if self.spec.init_from else None
        snapshots = {step: partial(self._opened, store, step) for step in self.at_steps}
        run, device = self.folder(store), prepare(self.runtime)
        if self.trunk and not run.checkpoint.exists():
            with store.lock((shared := self._trunk_folder(self.trunk, store)).id):
                repair_results(shared, [])
                repair_model(store, shared, needs_weights=False)
                if steps_done(shared) < self.clean_steps:
                    train(self.trunk, shared, device, self.runtime, on_history, as_checkpoint=True)
                copy_file(shared.checkpoint, run.checkpoint)
        train(self.spec, run, device, self.runtime, on_history, parent, snapshots)

    def load(self, store: Store) -> Predictor:
        from icl_noise.training.checkpoints import load_model
        from icl_noise.training.devices import prepare

        device = prepare(self.runtime)
        return load_model(self.spec, self.folder(store).weights, self.test_points).to(device)

    def _cost(self, timings: Timings) -> Any:
        """The task, the noise and the learning rates hardly change what a model costs."""
        spec, recipe = self.spec, self.spec.recipe
        network = (spec.architecture, spec.model, spec.precision, spec.points, self.test_points)
        step = (recipe.read_in, recipe.batch_size, recipe.muon and recipe.muon.iterations)
        if (shape := (network, step, self.runtime)) not in timings:
            from icl_noise.training.devices import prepare
            from icl_noise.training.timing import measure

            timings[shape] = measure(spec, self.test_points, prepare(self.runtime))
        return timings[shape]

    def price_of(self, measurement: Measurement, timings: Timings) -> Price:
        prompts = measurement.cell.prompts * measurement.passes
        return self._cost(timings).test_prompt * prompts, measurement.size(None)

    def price_to_make(self, store: Store, timings: Timings) -> Price:
        from icl_noise.training.checkpoints import steps_done

        cost, steps = self._cost(timings), 0 if self.spec.origin else self.spec.steps
        done = steps_done(self.folder(store))
        if self.trunk and not done:
            is_paid_for = self.trunk.id in timings  # by an earlier branch
            shared, timings[self.trunk.id] = self._trunk_folder(self.trunk, store), cost
            done = self.clean_steps if is_paid_for else steps_done(shared)
        seconds = cost.training(self.spec, done) if steps else 0
        return seconds, 4 * cost.parameters + _BYTES_A_STEP * steps


class Snapshot(Trained):
    """A model at an earlier step. Unless its training kept it, that is repeated up to the step."""

    spec: SnapshotSpec

    @property
    def announced_as(self) -> str:
        return f"the model at step {self.spec.step}"

    def _make(self, store: Store, on_history: OnHistory) -> None:
        super()._make(store, on_history)
        whole = read_history(store.run(self.spec.whole.id)).loss[: self.spec.step]
        if not whole.equals(read_history(self.folder(store)).loss):
            log.warning(
                "  warning: training again did not repeat the stored model's losses, as on other "
                "hardware or threads. Its earlier steps will differ from it as another seed would"
            )

    def price_to_make(self, store: Store, timings: Timings) -> Price:
        """One repeat serves all the steps, so each pays for the way from the one before."""
        cost, spec, start = self._cost(timings), self.spec, max(self.at_steps, default=0)
        repeated = store.run(spec.whole.id).done.exists()
        seconds = cost.training(spec, start) - cost.training(spec, spec.step) if repeated else 0
        return seconds, 4 * cost.parameters + _BYTES_A_STEP * spec.step


class Pretrained(Trained):
    """A model inside the package. Making it is copying it."""

    def ensure(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        # The id fixes the weights, so results that came without them, as from an export, stay.
        if needed and (run := self.folder(store)).done.exists() and not run.weights.exists():
            copy_file(shipped()[self.id].weights, run.weights)
        super().ensure(store, needed, on_history)

    def _make(self, store: Store, on_history: OnHistory) -> None:
        from icl_noise.training.checkpoints import History

        run = self.folder(store)
        check_tensor_file(shipped()[self.id].weights)
        copy_file(shipped()[self.id].weights, run.weights)
        write_table(run.history, History(self.spec).columns())
        write_json(run.done, shipped()[self.id].provenance)


class Imported(Trained):
    """A model from `icl-runs import`, which no job can make again."""

    def ensure(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        check_imported(run := self.folder(store))
        self._register(run)
        log.info("  %s is in the store", run.id)


@dataclass(frozen=True)
class Defending(Subject):
    """A model behind a defence. Its folder has its results and the model's record, no weights."""

    spec: DefendedSpec
    model: Subject
    defence: Defence
    cells: tuple[EvalSpec, ...] = ()
    kind = "model"

    @classmethod
    def of(cls, model: Subject, defence: Defence) -> Self:
        return cls(DefendedSpec(model=model.spec, defence=defence), model, defence)

    @property
    def announced_as(self) -> str:
        return f"{self.model.announced_as} behind {self.defence.name}"

    def folder(self, store: Store) -> Folder:
        return store.run(self.id)

    def ensure(self, store: Store, needed: bool, on_history: OnHistory) -> None:
        """A user's defence is checked in every cell before anything of it is stored."""
        if needed and not self.defence.built_in:
            predictor = self.load(store)
            for cell in self.cells:
                check_causal(predictor, cell, next(blocks_of([cell.drawn]))[0])
        run, inner = self.folder(store), self.model.folder(store)
        names = inner.read_spec()["columns"]
        register(
            run, self.spec, labels.names_of(self.spec, names.get("recipe"), names.get("scale"))
        )
        done = read_json(inner.done)
        done["parent_sha256"] = done.pop("weights_sha256", None)
        if not (run.history.exists() and run.done.exists() and read_json(run.done) == done):
            copy_file(inner.history, run.history)
            write_json(run.done, done)

    def load(self, store: Store) -> Predictor:
        return self.defence.around(self.model.load(store))

    def price_of(self, measurement: Measurement, timings: Timings) -> Price:
        seconds, size = self.model.price_of(measurement, timings)
        few = measurement.cell.drawn.model_copy(update={"prompts": 2})
        passes = self.defence.cost(measurement.cell, next(blocks_of([few]))[0])
        if isinstance(measurement, Attack):
            return seconds * (
                1 + attacks.tries(measurement.cell) * passes / measurement.passes
            ), size
        return seconds * passes, size


MODELS = {None: Trained, "pretrained": Pretrained, "imported": Imported}
"""By the origin of their spec."""
