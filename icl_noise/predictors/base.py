"""The interface that models and baselines share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self

import numpy as np
from pydantic import BeforeValidator, PrivateAttr

from icl_noise.data import Task
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.specs import EvalSpec
from icl_noise.values import Component

_DEFAULT_KS = 8

PREDICTION = "prediction"
Answers = dict[str, Array]
"""The predictions under `PREDICTION`, and any diagnostics, whose means go into the results."""


def _parse_ks(ks: Any) -> Any:
    if ks is None or ks == "all":
        return ks
    listed = ks if isinstance(ks, list | tuple) else [ks]
    if not listed or any(type(k) is not int or k < 0 for k in listed):
        raise ValueError("should be all, or numbers of demonstrations such as [10,20,40]")
    return sorted(set(listed))


Ks = Annotated[Literal["all"] | tuple[int, ...] | None, BeforeValidator(_parse_ks)]


class Predictor(Protocol):
    @abstractmethod
    def predict(self, xs: Array, ys: Array) -> Array:
        """Predict point `k` of each prompt from its input and the `k` points before it.

        `xs` is `(prompts, points, dim)`; the seen labels `ys` and the result are
        `(prompts, points)`.
        """


class PerCell(ABC):
    """A predictor that is set up anew for each cell."""

    @abstractmethod
    def for_cell(self, cell: EvalSpec) -> Predictor:
        """Return the predictor that runs in `cell`."""


class WithDiagnostics(ABC):
    """A predictor that also reports on each prediction, such as its Monte Carlo error."""

    @abstractmethod
    def answer(self, xs: Array, ys: Array) -> Answers:
        """Return the predictions and the diagnostics, each with an entry for each prediction."""


class Baseline(Component, PerCell):
    """A `Predictor` that needs no training."""

    takes_features: ClassVar[bool] = True
    """Whether it gets the task's features, or else the inputs themselves."""
    costly: ClassVar[bool] = False
    """Whether it is slow. If so, it gets a few prompts at a time, and a stopped cell resumes."""
    gives_chances: ClassVar[bool] = False
    """Whether a built-in baseline can give probabilities for more than two classes."""
    spec_version: ClassVar[int] = 1
    """Part of its id. It is raised when what a built-in baseline computes has changed."""

    @abstractmethod
    def predict(self, xs: Array, ys: Array) -> Array:
        """See `Predictor.predict`."""

    def predict_many(self, xs: Array, ys: Array) -> Array:
        """Run `predict` for several labellings of the same inputs, stacked on the last axis."""
        each = (self.predict(xs.copy(), ys[..., i].copy()) for i in range(ys.shape[-1]))
        return np.stack([*each], axis=-1)

    def told(self, noise_mean_square: float) -> Self:
        """Return this baseline, set up for a noise of this mean square. Most ignore it."""
        return self

    def for_cell(self, cell: EvalSpec) -> "Baseline":
        return self.told(cell.noise_mean_square)

    def spec_version_in(self, cell: EvalSpec) -> int:
        """Return `spec_version`. A baseline that has changed in only some cells overrides this."""
        return self.spec_version

    def why_left_out(self, cell: EvalSpec) -> str | None:
        """Return why this baseline cannot run in `cell`, or None if it can."""
        return None

    def chosen_ks(self, points: int) -> Sequence[int]:
        """Return the ks at which it predicts. Elsewhere it gives NaN, which is not stored."""
        return range(points)


class LabelAwareBaseline(Baseline):
    """A baseline that is told what form the labels have, and whether a fit needs an intercept."""

    _classes: int = PrivateAttr(0)
    """The number of classes that it gives probabilities for, or 0 if it predicts one number."""
    _has_intercept: bool = PrivateAttr(False)

    def for_cell(self, cell: EvalSpec) -> Self:
        told = self.told(cell.noise_mean_square).model_copy()
        told._classes = sum(cell.task.prediction_shape)
        told._has_intercept = cell.task.needs_intercept
        return told

    def add_intercept(self, xs: Array) -> Array:
        """Add a constant input if the task needs one. A penalty treats it like any other."""
        return np.append(xs, np.ones_like(xs[..., :1]), axis=-1) if self._has_intercept else xs

    def encode_labels(self, labels: Array) -> Array:
        """Return the prediction that is sure of each label: a one-hot row, or the label itself."""
        return np.eye(self._classes)[labels.astype(int)] if self._classes else labels

    def predict_prior(self, *shape: int) -> Array:
        """Return the predictions before any demonstration: equal chances, or 0."""
        if self._classes:
            return np.full((*shape[:2], self._classes, *shape[2:]), 1 / self._classes)
        return np.zeros(shape)


class Oracle(LabelAwareBaseline):
    """A baseline that is told the task or the noise, and so runs only as `for_cell` returns it."""

    _cell: EvalSpec | None = PrivateAttr(None)

    @property
    def cell(self) -> EvalSpec:
        if self._cell is None:
            raise UserError(f"{self.name} must be told the task and noise: use icl_noise.predict")
        return self._cell

    def for_cell(self, cell: EvalSpec) -> Self:
        told = super().for_cell(cell)
        told._cell = cell
        return told


class LinearBaseline(LabelAwareBaseline):
    """A baseline that is linear in the labels, so all labellings share the work on the inputs."""

    def predict(self, xs: Array, ys: Array) -> Array:
        return self.predict_many(xs, ys[..., None])[..., 0]

    @abstractmethod
    def predict_many(self, xs: Array, ys: Array) -> Array:
        """See `Baseline.predict_many`."""


class ChoosesKs(Component):
    """A component that runs at some ks only: by default at eight, evenly up to the last."""

    ks: Ks = None

    def options(self) -> dict[str, Any]:
        listed = {"ks": f"[{','.join(map(str, self.ks))}]"} if isinstance(self.ks, tuple) else {}
        return super().options() | listed

    def chosen_ks(self, points: int) -> Sequence[int]:
        if self.ks is None:
            steps = range(1, _DEFAULT_KS + 1)
            return sorted({math.ceil((points - 1) * i / _DEFAULT_KS) for i in steps})
        return [k for k in range(points) if self.ks == "all" or k in self.ks]


class FittedAtEachK(ChoosesKs, LabelAwareBaseline):
    """A baseline that is fitted afresh for each k.

    A subclass writes `fit_and_predict`, or `answer_last` if it has diagnostics.
    """

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        """Fit to each prompt's k > 0 demonstrations, and predict its query.

        The shapes are `(prompts, k, features)`, `(prompts, k)` and `(prompts, features)`.
        """
        raise NotImplementedError

    def answer_last(self, xs: Array, ys: Array) -> Answers:
        """Predict only the last point of each prompt."""
        if xs.shape[1] == 1:
            return {PREDICTION: self.predict_prior(len(xs))}
        return {PREDICTION: self.fit_and_predict(*split_off_queries(xs, ys))}

    def answer(self, xs: Array, ys: Array) -> Answers:
        answers: Answers = {}
        for k in self.chosen_ks(xs.shape[1]):
            for name, values in self.answer_last(xs[:, : k + 1], ys[:, : k + 1]).items():
                blank = np.full(ys.shape + values.shape[1:], np.nan)
                answers.setdefault(name, blank)[:, k] = values
        return answers or {PREDICTION: np.full_like(self.predict_prior(*ys.shape), np.nan)}

    def predict(self, xs: Array, ys: Array) -> Array:
        return self.answer(xs, ys)[PREDICTION]


def bind_to_cell(predictor: Predictor, cell: EvalSpec) -> Predictor:
    """Return the predictor as it runs in `cell`, since some are told the task or the noise."""
    return predictor.for_cell(cell) if isinstance(predictor, PerCell) else predictor


def prepare_inputs(predictor: Predictor, task: Task, xs: Array) -> Array:
    """Return the inputs or features that a predictor takes, as a copy, since cells share them."""
    takes_features = isinstance(predictor, Baseline) and predictor.takes_features
    return task.features(xs.copy()) if takes_features else xs.copy()


def split_off_queries(xs: Array, ys: Array) -> tuple[Array, Array, Array]:
    """Return copies of the demonstrations' inputs, of their labels, and of the last inputs."""
    return xs[:, :-1].copy(), ys[:, :-1].copy(), xs[:, -1].copy()


def explain_no_variance(cell: EvalSpec) -> str | None:
    if cell.noise and cell.infinite_variance:
        return f"it needs the variance of {cell.noise.name} noise, which is infinite"
    return None


def explain_no_classes(cell: EvalSpec) -> str | None:
    return None if cell.task.classifies else f"the labels of {cell.task.name} are not classes"
