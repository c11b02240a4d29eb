"""The usual baselines for sparse functions, ReLU networks and trees."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from icl_noise.data.streams import Array
from icl_noise.predictors.base import FittedAtEachK, Oracle, explain_no_variance
from icl_noise.predictors.scikit import fit_each_prompt
from icl_noise.specs import EvalSpec
from icl_noise.values import Count, Positive, Real

_GARGS_ALPHA = 0.01
_PROMPTS_AT_ONCE = 32  # so that the arrays stay in cache

Depth = Annotated[Count, Field(le=12)]


def _find_input_std(cell: EvalSpec) -> float:
    """Return the root mean square of an input's entries. It is measured if it is not declared."""
    if cell.inputs.variance is not None:
        return math.sqrt(cell.inputs.variance)
    rng = np.random.default_rng(0)
    shown, _ = cell.inputs.shift(rng.standard_normal((256, cell.points, cell.task.dim)), rng)
    return math.sqrt(np.mean(shown**2))


class Lasso(Oracle, FittedAtEachK):
    """The Lasso. Unless set, `alpha` is `sigma sqrt(ln(d) / k)`, and at least 0.01.

    That is for inputs and weights of size 1. At other sizes it makes the same fit, rescaled.
    """

    alpha: Positive | None = None

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return None if self.alpha else explain_no_variance(cell)

    def spec_version_in(self, cell: EvalSpec) -> int:
        """Return 2 for scaled inputs or weights, since version 1 ignored their scale."""
        is_rescaled = _find_input_std(cell) != 1 or cell.task.std_of_weights != 1
        return 2 if is_rescaled and self.alpha is None else 1

    def _choose_alpha(self, k: int, features: int) -> float:
        if self._cell is None:
            return _GARGS_ALPHA
        input_std = _find_input_std(self._cell)
        least = _GARGS_ALPHA * input_std * self._cell.task.std_of_weights
        for_noise = math.sqrt(self._cell.noise_mean_square * math.log(features) / k)
        return input_std * max(least, for_noise)

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        from sklearn.linear_model import Lasso

        alpha = self.alpha or self._choose_alpha(*xs.shape[1:])
        lasso = Lasso(alpha, fit_intercept=self._has_intercept, max_iter=100_000)
        return fit_each_prompt(self.name, lasso, xs, ys, queries)


class GreedyTree(FittedAtEachK):
    """A regression tree. With `signs` it sees only each input's sign, where a tree task splits."""

    name: ClassVar[str] = "greedy_tree"
    depth: Depth = 2
    """The tree's depth. At d = 20 and k = 100 a deeper one is worse, even on trees of depth 4."""
    signs: bool = False

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        from sklearn.tree import DecisionTreeRegressor

        if self.signs:
            xs, queries = np.sign(xs), np.sign(queries)
        tree = DecisionTreeRegressor(max_depth=self.depth, random_state=0)
        return fit_each_prompt(self.name, tree, xs, ys, queries)


class Boosting(FittedAtEachK):
    """Boosted trees as XGBoost grows them, for many prompts at once. `signs` as for one tree.

    Each input may be split at `bins` of its quantiles. `penalty` shrinks the leaves.
    """

    rounds: Annotated[Count, Field(le=10_000)] = 30
    rate: Annotated[Positive, Field(le=1)] = 0.2
    depth: Depth = 4
    penalty: Annotated[Real, Field(ge=0)] = 10.0
    bins: Count = 15
    signs: bool = False

    def _split_sides(self, xs: Array, queries: Array) -> Any:
        """Return `(prompts, k + 1, splits)`: 1 where a point is right of a split."""
        k, edges = xs.shape[1], np.zeros((1, 1, 1))
        if not self.signs:
            ranks = np.unique((np.arange(1, self.bins + 1) * k // (self.bins + 1)).clip(1, k - 1))
            ordered = np.sort(xs, axis=1)
            edges = (ordered[:, ranks - 1] + ordered[:, ranks]) / 2
        points = np.concatenate([xs, queries[:, None]], axis=1)
        return (points[:, :, None] > edges[:, None]).reshape(len(xs), k + 1, -1).astype(np.float32)

    def _fit_tree(self, sides: Any, residuals: Any) -> Any:
        """Fit one tree to the residuals, and return its value at each point and at the query."""
        rows, nodes = np.arange(len(sides))[:, None], np.zeros(sides.shape[:2], dtype=int)
        penalty = self.penalty + 1e-9  # an empty leaf is 0
        for level in range(self.depth + 1):
            members = (nodes[:, None, :-1] == np.arange(2**level)[:, None]).astype(np.float32)
            weighted = members * residuals[:, None]
            count, total = members.sum(axis=2, keepdims=True), weighted.sum(axis=2, keepdims=True)
            if level == self.depth:
                break
            right, on_right = members @ sides[:, :-1], weighted @ sides[:, :-1]
            gain = on_right**2 / (right + penalty)
            gain += (total - on_right) ** 2 / (count - right + penalty)
            gain *= (right > 0) & (right < count)
            splits = gain.max(axis=2) > (total**2 / (count + penalty))[..., 0]
            chosen = gain.argmax(axis=2)[rows, nodes]
            is_right = sides[rows, np.arange(sides.shape[1]), chosen] > 0
            nodes = 2 * nodes + (is_right & splits[rows, nodes])
        return (total / (count + penalty))[rows, nodes, 0]

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        fitted = np.zeros((len(xs), xs.shape[1] + 1))
        for start in range(0, len(xs), _PROMPTS_AT_ONCE):
            batch = slice(start, start + _PROMPTS_AT_ONCE)
            sides = self._split_sides(xs[batch], queries[batch])
            for _ in range(self.rounds):
                residuals = (ys[batch] - fitted[batch, :-1]).astype(np.float32)
                fitted[batch] += self.rate * self._fit_tree(sides, residuals)
        return fitted[:, -1]


class FittedNetwork(FittedAtEachK):
    """A ReLU network without biases, fitted to each prompt by Adam on all its demonstrations."""

    name: ClassVar[str] = "fitted_network"
    hidden: Annotated[Count, Field(le=10_000)] = 100
    steps: Annotated[Count, Field(le=100_000)] = 100
    rate: Positive = 0.02

    def _fit_batch(self, xs: Any, ys: Any, queries: Any) -> Any:
        import torch

        random, dim = torch.Generator().manual_seed(0), xs.shape[2]
        # Small weights, so that what the demonstrations leave open stays near 0.
        first = 0.1 * torch.randn(dim, self.hidden, generator=random) / dim**0.5
        second = torch.randn(self.hidden, 1, generator=random) / self.hidden**0.5
        first, second = (layer.repeat(len(xs), 1, 1) for layer in (first, second))
        adam = torch.optim.Adam([first, second], lr=self.rate, fused=True)
        for _ in range(self.steps):
            active = (xs @ first).relu_()
            residuals = active @ second - ys[..., None]
            second.grad = active.mT @ residuals
            first.grad = ((xs * residuals).mT @ active.sign_()).mul_(second.mT)
            adam.step()
        return ((queries[:, None] @ first).relu() @ second)[:, 0, 0]

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        import torch

        xs, queries = self.add_intercept(xs), self.add_intercept(queries)
        # Scaled to a mean square of 1, so that one rate suits all prompts.
        x_size = np.sqrt((xs**2).mean(axis=(1, 2)))[:, None].clip(min=1e-30)
        y_size = np.sqrt((ys**2).mean(axis=1))[:, None].clip(min=1e-30)
        scaled = (xs / x_size[..., None], ys / y_size, queries / x_size)
        parts = (torch.tensor(a, dtype=torch.float32).split(_PROMPTS_AT_ONCE) for a in scaled)
        predictions = torch.cat([self._fit_batch(*batch) for batch in zip(*parts, strict=True)])
        return np.asarray(predictions.numpy() * y_size[:, 0])
