"""The base class of tasks, and the paper's two tasks: linear functions and polynomials."""

import math
from functools import cache
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from icl_noise.data.curricula import Stage
from icl_noise.data.inputs import STANDARD, Inputs
from icl_noise.data.streams import Array, Part, Split, Streams
from icl_noise.values import Component, Count

# A measured unit is the mean square of a million labels: blocks, prompts in each, and points.
_BLOCKS, _PROMPTS, _POINTS = 512, 256, 8


class Task(Component):
    """A distribution over clean prompts.

    By default `x ~ N(0, I_dim)` and `f(x) = w . features(x)` with `w ~ N(0, I)`. Override `labels`
    for another prior, or `draw` to choose the inputs too. Ridge is then no longer the floor.
    """

    dim: Annotated[Count, Field(le=1_000)]
    power_of_variance: ClassVar[int | None] = None
    """For a built-in task: `E[f(x)^2]` goes as this power of the inputs' mean variance."""

    @model_validator(mode="after")
    def _check_subclass(self) -> Self:
        if type(self) is Task:
            raise ValueError("needs a value for _target_, which names a class")
        return self

    @property
    def demonstrations_needed(self) -> int:
        """How many demonstrations determine a function well. A default prompt has this many."""
        return 2 * self.unknowns

    @property
    def classifies(self) -> bool:
        """Whether the labels are classes."""
        return False

    @property
    def class_labels(self) -> Array | None:
        """Every label that a class can have, in rising order."""
        return np.array([-1.0, 1.0]) if self.classifies else None

    @property
    def prediction_shape(self) -> tuple[int, ...]:
        """The shape of one query's prediction: by default a number, the expected label."""
        return ()

    def folds(self, points: int) -> int | None:
        """Return how many folds share no data, if test prompts do. Prompt `i` is in `i % folds`."""
        return None

    @property
    def needs_intercept(self) -> bool:
        """Whether the built-in linear fits get a constant input beside the task's features."""
        return False

    @property
    def std_of_weights(self) -> float:
        return 1.0

    @property
    def has_own_inputs(self) -> bool:
        """Whether it draws its own inputs. If so, they cannot be shifted or labelled anew."""
        return type(self).draw is not Task.draw

    @property
    def gaussian_weights(self) -> bool:
        """Whether its functions are linear in `features`, with Gaussian weights."""
        return type(self).labels is Task.labels and not self.has_own_inputs

    @property
    def has_expected_labels(self) -> bool:
        """Whether training can compute a label's expectation given the clean demonstrations."""
        return self.gaussian_weights

    @property
    def unknowns(self) -> int:
        """The number of features. That many clean demonstrations determine a function."""
        return int(self.features(np.ones((1, 1, self.dim))).shape[-1])

    def features(self, xs: Array) -> Array:
        """Return what the baselines regress on: `(..., dim)` to `(..., features)`."""
        return xs

    def labels(self, xs: Array, rng: np.random.Generator) -> Array:
        """Draw one function for each prompt, and apply it to `xs`, `(prompts, points, dim)`."""
        features = self.features(xs)
        weights = rng.standard_normal((len(xs), features.shape[-1], 1))
        return (features @ weights)[..., 0]

    def draw(
        self, count: int, stage: Stage, streams: Streams, inputs: Inputs
    ) -> tuple[Array, Array]:
        """Draw inputs `(count, stage.points, dim)`, zero past `stage.dims`, and their clean labels.

        Where `inputs` draws the queries apart from the demonstrations, they follow as more points.
        """
        base = streams.open(Part.INPUTS).standard_normal((count, stage.points, stage.dims))
        shown, asked = inputs.shift(base, streams.open(Part.SHIFT))
        both = shown if asked is shown else np.concatenate([shown, asked], axis=1)
        xs = np.pad(both, ((0, 0), (0, 0), (0, self.dim - stage.dims)))
        xs.flags.writeable = False
        return xs, self.labels(xs, streams.open(Part.FUNCTIONS))

    def mean_square(self, live_dims: int) -> float:
        """Return `E[f(x)^2]` with `live_dims` nonzero inputs. The default measures it."""
        return _measure_mean_square(self, STANDARD, live_dims)

    def mean_square_under(self, inputs: Inputs, live_dims: int) -> float:
        """Return `mean_square` under any inputs. Errors are divided by it, so zero scores 1."""
        if inputs == STANDARD:
            return self.mean_square(live_dims)
        if self.built_in and inputs.built_in and self.power_of_variance is not None:
            return (
                self.mean_square(live_dims) * float(inputs.variance or 1) ** self.power_of_variance
            )
        return _measure_mean_square(self, inputs, live_dims)

    def covariance(self, xs: Array) -> Array | None:
        """Return `E[f(x) f(x')]` for each pair of a prompt's points, or None if it is not known."""
        if not self.gaussian_weights:
            return None
        features = self.features(xs)
        return features @ features.mT

    def training_loss(self, outputs: Any, targets: Any) -> Any:
        """Return the loss at each entry of a network's outputs and the labels, as torch tensors."""
        return (outputs - targets).square()

    def predicted_label(self, outputs: Any) -> Any:
        """Map a torch tensor of a network's outputs to the labels that it expects."""
        return outputs

    def likeliest(self, predictions: Array) -> Array:
        """Return the label that each prediction stands for."""
        return np.where(predictions < 0, -1.0, 1.0) if self.classifies else predictions

    def squared_errors(self, predictions: Array, labels: Array) -> Array:
        return (predictions - labels) ** 2

    def further_measures(self, predictions: Array, targets: Array) -> dict[str, Array]:
        """Return other measures than the squared error, by name, each shaped like `targets`."""
        return {}


def sample_label_squares(
    task: Task, inputs: Inputs, blocks: int, count: int, stage: Stage
) -> Array:
    """Return the mean squared label of each prompt's queries, drawn from separate streams."""
    drawn = (task.draw(count, stage, Streams(0, Split.UNITS, i), inputs) for i in range(blocks))
    return np.concatenate([np.mean(ys[:, -stage.points :] ** 2, axis=1) for _, ys in drawn])


@cache
def _measure_mean_square(task: Task, inputs: Inputs, live_dims: int) -> float:
    return float(
        sample_label_squares(task, inputs, _BLOCKS, _PROMPTS, Stage(live_dims, _POINTS)).mean()
    )


class Linear(Task):
    """`f(x) = w . x`."""

    power_of_variance: ClassVar[int | None] = 1

    def mean_square(self, live_dims: int) -> float:
        return float(live_dims)


class Polynomial(Task):
    """`f(x) = sum over j = 1..degree of w_j . x^j`, with powers taken entry by entry."""

    degree: Annotated[Count, Field(le=10)]

    def features(self, xs: Array) -> Array:
        return np.concatenate([xs**power for power in range(1, self.degree + 1)], axis=-1)

    def mean_square(self, live_dims: int) -> float:
        # E[x^(2j)] is the product of the odd numbers below 2j; cross terms vanish with w.
        moments = (math.prod(range(1, 2 * j, 2)) for j in range(1, self.degree + 1))
        return float(live_dims * sum(moments))
