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
    Predictor,
    WithDiagnostics,
    bind_to_cell,
    prepare_inputs,
    split_off_queries,
)
from icl_noise.specs import EvalSpec
from icl_noise.values import Count, Real, Share


class CountedModel:
    """The model as a defence gets it. It counts the prompts that it reads."""

    def __init__(self, predictor: Predictor, task: Task) -> None:
        self._predictor, self.task = predictor, task
        self.prompts_read = 0

    def predict(self, xs: Array, ys: Array, needed: Mask | None = None) -> Array:
        """Run one pass over whole prompts. See `Predictor.predict`.

        `needed` marks the predictions that will be read, by default all. The others may be NaN,
        which saves a fit each where the model is an estimator.
        """
        self.prompts_read += len(xs)
        inputs = prepare_inputs(self._predictor, self.task, xs)
        needed = np.broadcast_to(True if needed is None else needed, ys.shape)
        if isinstance(self._predictor, FittedAtEachK):
            predictions = np.full(ys.shape + self.task.prediction_shape, np.nan)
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
        """Append each query to its demonstrations, with a dummy label that is never read."""
        blank = self.task.likeliest(np.zeros((len(ys), 1, *self.task.prediction_shape)))
        return np.concatenate([xs, queries[:, None]], axis=1), np.hstack([ys, blank])

    def ask(self, xs: Array, ys: Array, queries: Array) -> Array:
        """Return the prediction for each query, after these demonstrations."""
        is_query = np.arange(ys.shape[1] + 1) == ys.shape[1]
        return self.predict(*self.with_queries(xs, ys, queries), is_query)[:, -1]


class Defence(ChoosesKs):
    """Wraps a job's model. It runs afresh at each k, and is never given a query's label."""

    @abstractmethod
    def predict(self, model: CountedModel, xs: Array, ys: Array, queries: Array) -> Array:
        """Predict each query, from `model` and the `k > 0` demonstrations before the query.

        `xs` is `(prompts, k, dim)`, the seen labels `ys` are `(prompts, k)`, and `queries` is
        `(prompts, dim)`. `model.ask(xs, ys, queries)` is the undefended answer.
        """

    def around(self, model: Predictor) -> "Defended":
        """Return `model` behind this defence, as a predictor."""
        defended = Defended(defence=self, ks=self.ks)
        defended._model = model
        return defended


def _draw_orders(count: int, k: int) -> NDArray[np.int64]:
    """Draw orders of `k` demonstrations. All prompts share them, so batching changes nothing."""
    return np.random.default_rng(k).permuted(np.tile(np.arange(k), (count, 1)), axis=1)


def _predict_in_order(
    keys: NDArray[np.int64], model: CountedModel, xs: Array, ys: Array, needed: Mask
) -> Array:
    """Predict each `needed` point when every prompt is shown sorted by its `keys`."""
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

    def _predict_held_out(self, model: CountedModel, xs: Array, ys: Array, suspect: Mask) -> Array:
        """Predict each demonstration with its fold shown after the others, and suspects last."""
        folds = _draw_orders(1, ys.shape[1])[0] % self.folds
        predictions = np.empty(ys.shape + model.task.prediction_shape)
        for fold in np.unique(folds):
            held_out = folds == fold
            in_order = _predict_in_order(2 * suspect + held_out, model, xs, ys, held_out)
            predictions[:, held_out] = in_order[:, held_out]
        return predictions

    def _find_suspects(self, model: CountedModel, predictions: Array, ys: Array) -> Mask:
        misfit = model.task.squared_errors(predictions, ys)
        worst: Mask = (-misfit).argsort(axis=1).argsort(axis=1) < int(self.share * ys.shape[1])
        if model.task.classifies:
            return np.asarray(worst & (model.task.likeliest(predictions) != ys))
        return np.asarray(worst & (misfit > self.cutoff**2 * np.median(misfit, 1, keepdims=True)))

    def predict(self, model: CountedModel, xs: Array, ys: Array, queries: Array) -> Array:
        suspect, mended = np.zeros(ys.shape, dtype=bool), ys
        for _ in range(self.rounds if self.share * ys.shape[1] >= 1 else 0):
            predictions = self._predict_held_out(model, xs, mended, suspect)
            suspect = self._find_suspects(model, predictions, ys)
            mended = np.where(suspect, model.task.likeliest(predictions), ys)
        if self.action == "mend":
            return model.ask(xs, mended, queries)
        # What follows the query is as good as dropped, and all prompts keep one length.
        keys = np.pad(2 * suspect, ((0, 0), (0, 1)), constant_values=1)
        is_query = keys[0] == 1
        return _predict_in_order(keys, model, *model.with_queries(xs, ys, queries), is_query)[:, -1]


class Average(Defence):
    """Combines the predictions after several random orders, or subsets, of the demonstrations."""

    orders: Annotated[Count, Field(le=10_000)] = 8
    share: Annotated[Share, Field(gt=0)] = 1.0
    """Each order shows this share of the demonstrations, and at least one."""

    def predict(self, model: CountedModel, xs: Array, ys: Array, queries: Array) -> Array:
        k = ys.shape[1]
        subsets = _draw_orders(self.orders, k)[:, : max(1, round(self.share * k))]
        predictions = [model.ask(xs[:, shown], ys[:, shown], queries) for shown in subsets]
        return np.asarray(np.mean(predictions, axis=0))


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
        """Whether it runs no code of a user's, which would have to be checked."""
        return self.defence.built_in and type(self._model).__module__.startswith("icl_noise.")

    @property
    def costly(self) -> bool:  # type: ignore[override]
        return getattr(self._model, "costly", False)

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return self._model.why_left_out(cell) if isinstance(self._model, Baseline) else None

    def answer_last(self, xs: Array, ys: Array) -> Answers:
        """Predict the last point. `passes` counts the prompts that the model read for it."""
        model = CountedModel(bind_to_cell(self._model, self.cell), self.cell.task)
        given = split_off_queries(xs, ys)
        predictions = self.defence.predict(model, *given) if ys.shape[1] > 1 else model.ask(*given)
        shape = (len(xs), *model.task.prediction_shape)
        if np.shape(predictions) != shape:
            raise UserError(
                f"defence={self.defence.name} returned shape {np.shape(predictions)}, not {shape}"
            )
        passes = np.full(len(xs), model.prompts_read / len(xs))
        return {PREDICTION: np.asarray(predictions), "passes": passes}
