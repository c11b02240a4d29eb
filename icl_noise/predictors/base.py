"""The interface that models and baselines share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self

import numpy as np
from pydantic import BeforeValidator

from icl_noise.data.streams import Array
from icl_noise.specs import EvalSpec
from icl_noise.values import Component

_DEFAULT_KS = 8

PREDICTION = "prediction"
Answers = dict[str, Array]
"""The predictions under `PREDICTION`, and any notes on them. Results hold each note's mean."""


def _as_set(ks: Any) -> Any:
    if ks is None or ks == "all":
        return ks
    listed = ks if isinstance(ks, list | tuple) else [ks]
    if not listed or any(type(k) is not int or k < 0 for k in listed):
        raise ValueError("should be all, or numbers of demonstrations such as [10,20,40]")
    return sorted(set(listed))


Ks = Annotated[Literal["all"] | tuple[int, ...] | None, BeforeValidator(_as_set)]


class Predictor(Protocol):
    @abstractmethod
    def predict(self, xs: Array, ys: Array) -> Array:
        """Predict point `k` of each prompt from its input and the `k` points before it.

        `xs` is `(prompts, points, dim)`; the seen labels `ys` and the result are
        `(prompts, points)`.
        """


class ToldTheCell(ABC):
    """A predictor that is set up anew for each cell."""

    @abstractmethod
    def for_cell(self, cell: EvalSpec) -> Predictor:
        """What runs in `cell`."""


class Noting(ABC):
    """A predictor that says something about each prediction, such as its own sampling error."""

    @abstractmethod
    def answer(self, xs: Array, ys: Array) -> Answers:
        """`predict` and the notes, all of one shape."""


class Baseline(Component, ToldTheCell):
    """A `Predictor` that needs no training."""

    takes_features: ClassVar[bool] = True
    """Whether it gets the task's features, or else the inputs themselves."""
    costly: ClassVar[bool] = False
    """If so it is asked once for each prompt, a few at a time, and a stopped cell resumes."""

    @abstractmethod
    def predict(self, xs: Array, ys: Array) -> Array:
        """See `Predictor.predict`."""

    def predict_many(self, xs: Array, ys: Array) -> Array:
        """`predict` for several labellings of the same inputs, stacked on a last axis."""
        each = (self.predict(xs.copy(), ys[..., i].copy()) for i in range(ys.shape[-1]))
        return np.stack([*each], axis=-1)

    def told(self, noise_mean_square: float) -> Self:
        """This baseline once told how strong a cell's noise is. Most ignore it."""
        return self

    def for_cell(self, cell: EvalSpec) -> "Baseline":
        return self.told(cell.noise_mean_square)

    def why_left_out(self, cell: EvalSpec) -> str | None:
        """The reason, if this baseline does not exist for `cell`."""
        return None

    def chosen_ks(self, points: int) -> Sequence[int]:
        """Where it predicts. Elsewhere `predict` gives NaN, and nothing is stored."""
        return range(points)


class LinearBaseline(Baseline):
    """Linear in the labels, so the work on the inputs is done once for all labellings."""

    def predict(self, xs: Array, ys: Array) -> Array:
        return self.predict_many(xs, ys[..., None])[..., 0]

    @abstractmethod
    def predict_many(self, xs: Array, ys: Array) -> Array:
        """See `Baseline.predict_many`."""


class WithKs(Baseline):
    """Too costly to run at every k unless asked: by default at eight, evenly up to the last."""

    ks: Ks = None

    def options(self) -> dict[str, Any]:
        listed = {"ks": f"[{','.join(map(str, self.ks))}]"} if isinstance(self.ks, tuple) else {}
        return super().options() | listed

    def chosen_ks(self, points: int) -> Sequence[int]:
        if self.ks is None:
            steps = range(1, _DEFAULT_KS + 1)
            return sorted({math.ceil((points - 1) * i / _DEFAULT_KS) for i in steps})
        return [k for k in range(points) if self.ks == "all" or k in self.ks]


class FittedAtEachK(WithKs):
    """Fitted afresh for each k."""

    @abstractmethod
    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        """From `(prompts, k, features)`, `(prompts, k)` and `(prompts, features)`, with k > 0."""

    def predict_last(self, xs: Array, ys: Array) -> Array:
        if xs.shape[1] == 1:
            return np.zeros(len(xs))
        return self.fit_and_predict(xs[:, :-1].copy(), ys[:, :-1].copy(), xs[:, -1].copy())

    def predict(self, xs: Array, ys: Array) -> Array:
        predictions = np.full(ys.shape, np.nan)
        for k in self.chosen_ks(xs.shape[1]):
            predictions[:, k] = self.predict_last(xs[:, : k + 1], ys[:, : k + 1])
        return predictions


class Chains(FittedAtEachK, Noting):
    """The mean of independent Markov chains. Their spread gives its `own_error`."""

    cell: EvalSpec
    sweeps: int
    chains: ClassVar[int] = 2
    burn_in: ClassVar[float] = 0.2

    @abstractmethod
    def by_chain(self, xs: Array, ys: Array, queries: Array) -> Array:
        """`(prompts, chains)`: like `fit_and_predict`, but `k` may be 0."""

    def answer_last(self, xs: Array, ys: Array) -> Answers:
        """With an estimate of the squared distance from the exact posterior mean."""
        found = self.by_chain(xs[:, :-1], ys[:, :-1], xs[:, -1])
        variance = found.var(axis=-1, ddof=1) / self.chains
        return {PREDICTION: found.mean(axis=-1), "own_error": variance / self.cell.unit()}

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        return np.asarray(self.by_chain(xs, ys, queries).mean(axis=-1))

    def answer(self, xs: Array, ys: Array) -> Answers:
        answers = {name: np.full(ys.shape, np.nan) for name in (PREDICTION, "own_error")}
        for k in self.chosen_ks(xs.shape[1]):
            for name, values in self.answer_last(xs[:, : k + 1], ys[:, : k + 1]).items():
                answers[name][:, k] = values
        return answers

    def predict(self, xs: Array, ys: Array) -> Array:
        return self.answer(xs, ys)[PREDICTION]
