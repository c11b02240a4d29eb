"""Defences against noisy labels. Each changes what a model is shown, and never its weights."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PrivateAttr, SerializeAsAny

from icl_noise.data import Task
from icl_noise.data.streams import Array, Mask
from icl_noise.errors import UserError
from icl_noise.predictors.base import (
    PREDICTION,
    Answers,
    Baseline,
    ChoosesKs,
    FittedAtEachK,
    Oracle,
    PerCell,
    Predictor,
    WithDiagnostics,
)
from icl_noise.values import Count, Real, Share

PASSES = "passes"
"""The diagnostic that counts the prompts that a model reads for one defended prediction."""


class CountedModel:
    """The predictor that a defence is handed. It counts the prompts that it is given."""

    def __init__(self, predictor: Predictor, task: Task) -> None:
        self._predictor, self._task = predictor, task
        self.classifies, self.prompts_read = task.classifies, 0

    def predict(self, xs: Array, ys: Array, needed: Mask | None = None) -> Array:
        """One pass. See `Predictor.predict`.

        `needed` marks the predictions that will be read, by default all. The others may be NaN,
        which saves a fit each where the model is an estimator.
        """
        self.prompts_read += len(xs)
        takes_features = isinstance(self._predictor, Baseline) and self._predictor.takes_features
        inputs = self._task.features(xs.copy()) if takes_features else xs.copy()
        needed = np.broadcast_to(True if needed is None else needed, ys.shape)
        if isinstance(self._predictor, FittedAtEachK):
            predictions = np.full(ys.shape + self._task.prediction_shape, np.nan)
            for k in np.flatnonzero(needed.any(axis=0)):
                rows = needed[:, k]
                answers = self._predictor.answer_last(inputs[rows, : k + 1], ys[rows, : k + 1])
                predictions[rows, k] = answers[PREDICTION]
        else:
            predictions = self._predictor.predict(inputs, ys.copy())
        if not np.isfinite(predictions[needed]).all():
            raise UserError("a defence needs finite predictions at every k")
        return predictions

    def with_queries(self, xs: Array, ys: Array, queries: Array) -> tuple[Array, Array]:
        """Whole prompts: each query follows its demonstrations, with a label that is never read."""
        blank = self.likeliest(np.zeros((len(ys), 1, *self._task.prediction_shape)))
        return np.concatenate([xs, queries[:, None]], axis=1), np.hstack([ys, blank])

    def ask(self, xs: Array, ys: Array, queries: Array) -> Array:
        """The prediction for each query, after these demonstrations."""
        is_query = np.arange(ys.shape[1] + 1) == ys.shape[1]
        return self.predict(*self.with_queries(xs, ys, queries), is_query)[:, -1]

    def misfit(self, predictions: Array, labels: Array) -> Array:
        """How badly each label fits its prediction: a squared error, shaped like `labels`."""
        return self._task.squared_errors(predictions, labels)

    def likeliest(self, predictions: Array) -> Array:
        """The label that each prediction stands for: the number itself, or the likeliest class."""
        return self._task.likeliest(predictions)


class Defence(ChoosesKs):
    """Wraps a job's model. It runs afresh at each k, and is never given a query's label."""

    @abstractmethod
    def predict(self, model: CountedModel, xs: Array, ys: Array, queries: Array) -> Array:
        """A prediction for each query, from `model` and the `k > 0` demonstrations before it.

        `xs` is `(prompts, k, dim)`, the seen labels `ys` are `(prompts, k)`, and `queries` is
        `(prompts, dim)`. `model.ask(xs, ys, queries)` is the undefended answer.
        """

    def around(self, model: Predictor) -> "Defended":
        """`model` behind this defence, as a predictor."""
        defended = Defended(defence=self, ks=self.ks)
        defended._model = model
        return defended


def _orders(count: int, k: int) -> NDArray[np.int64]:
    """Random orders of `k` demonstrations. All prompts share them, so batching changes nothing."""
    return np.random.default_rng(k).permuted(np.tile(np.arange(k), (count, 1)), axis=1)


def _in_order_of(
    keys: NDArray[np.int64], model: CountedModel, xs: Array, ys: Array, needed: Mask
) -> Array:
    """Each `needed` point's prediction when every prompt is shown sorted by its `keys`."""
    rows, order = np.arange(len(xs))[:, None], keys.argsort(axis=1, kind="stable")
    predictions = model.predict(xs[rows, order], ys[rows, order], needed[order])
    return predictions[rows, order.argsort(axis=1)]


class Filter(Defence):
    """Drops or mends the demonstrations that the model finds least likely given the others.

    A causal model predicts whatever is shown last from the rest, so one pass judges a whole fold.
    Each further round judges all demonstrations again, without the previous round's suspects.
    """

    action: Literal["drop", "mend"] = "drop"
    """To mend is to show the model's own prediction in the place of the label."""
    share: Annotated[Share, Field(gt=0, lt=1)] = 0.25
    """At most this share of the demonstrations are suspects."""
    cutoff: Annotated[Real, Field(ge=0)] = 2.5
    """A suspect misses its prediction by over this many median misses, or is of another class."""
    folds: Annotated[Count, Field(ge=2, le=4_096)] = 4
    rounds: Annotated[Count, Field(le=100)] = 2

    def _held_out(self, model: CountedModel, xs: Array, ys: Array, suspect: Mask) -> Array:
        """Each demonstration's prediction, with its fold shown after the others, suspects last."""
        k = ys.shape[1]
        fold = _orders(1, k)[0] % self.folds
        folds = range(min(self.folds, k))
        passes = np.stack(
            [_in_order_of(2 * suspect + (fold == f), model, xs, ys, fold == f) for f in folds], 1
        )
        return passes[:, fold, np.arange(k)]

    def _suspects(self, model: CountedModel, predictions: Array, ys: Array) -> Mask:
        misfit = model.misfit(predictions, ys)
        worst: Mask = (-misfit).argsort(axis=1).argsort(axis=1) < int(self.share * ys.shape[1])
        if model.classifies:
            return np.asarray(worst & (model.likeliest(predictions) != ys))
        return np.asarray(worst & (misfit > self.cutoff**2 * np.median(misfit, 1, keepdims=True)))

    def predict(self, model: CountedModel, xs: Array, ys: Array, queries: Array) -> Array:
        suspect, mended = np.zeros(ys.shape, dtype=bool), ys
        for _ in range(self.rounds if self.share * ys.shape[1] >= 1 else 0):
            predictions = self._held_out(model, xs, mended, suspect)
            suspect = self._suspects(model, predictions, ys)
            mended = np.where(suspect, model.likeliest(predictions), ys)
        if self.action == "mend":
            return model.ask(xs, mended, queries)
        # What follows the query is as good as dropped, and all prompts keep one length.
        keys = np.pad(2 * suspect, ((0, 0), (0, 1)), constant_values=1)
        is_query = keys[0] == 1
        return _in_order_of(keys, model, *model.with_queries(xs, ys, queries), is_query)[:, -1]


class Average(Defence):
    """Combines the predictions after several random orders, or subsets, of the demonstrations."""

    orders: Annotated[Count, Field(le=10_000)] = 8
    share: Annotated[Share, Field(gt=0)] = 1.0
    """Each order shows this share of the demonstrations, and at least one."""

    def predict(self, model: CountedModel, xs: Array, ys: Array, queries: Array) -> Array:
        k = ys.shape[1]
        subsets = _orders(self.orders, k)[:, : max(1, round(self.share * k))]
        each = [model.ask(xs[:, shown], ys[:, shown], queries) for shown in subsets]
        return np.asarray(np.mean(each, axis=0))


class Defended(Oracle, FittedAtEachK, WithDiagnostics):
    """A model behind a defence, as a predictor. The cell is for the model, not the defence."""

    takes_features: ClassVar[bool] = False
    defence: SerializeAsAny[Defence]
    _model: Predictor = PrivateAttr()

    @property
    def undefended(self) -> Predictor:
        return self._model

    @property
    def built_in(self) -> bool:
        """Whether no code of a user's runs in it, which would have to be checked."""
        return self.defence.built_in and type(self._model).__module__.startswith("icl_noise.")

    @property
    def costly(self) -> bool:  # type: ignore[override]
        return getattr(self._model, "costly", False)

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        return self._answer(xs, ys, queries)[PREDICTION]

    def answer_last(self, xs: Array, ys: Array) -> Answers:
        return self._answer(xs[:, :-1].copy(), ys[:, :-1].copy(), xs[:, -1].copy())

    def _answer(self, xs: Array, ys: Array, queries: Array) -> Answers:
        cell, inner = self.cell, self._model
        model = CountedModel(
            inner.for_cell(cell) if isinstance(inner, PerCell) else inner, cell.task
        )
        given = xs, ys, queries
        found = self.defence.predict(model, *given) if ys.shape[1] else model.ask(*given)
        if np.shape(found) != (shape := (len(xs), *cell.task.prediction_shape)):
            raise UserError(
                f"defence={self.defence.name} returned shape {np.shape(found)}, not {shape}"
            )
        return {
            PREDICTION: np.asarray(found),
            PASSES: np.full(len(xs), model.prompts_read / len(xs)),
        }
