"""The base class of noises, and the noises that treat all prompts, inputs and positions alike.

Every noise scales one base draw by sigma, so cells differ by sigma alone.
"""

import math
from abc import abstractmethod
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field, PrivateAttr

from icl_noise.data.streams import Array, Mask
from icl_noise.values import Component, Count, Real


def _refuse_without_inputs(
    self: "Noise", clean: Array, sigma: float, label_std: float, rng: Generator
) -> Array:
    raise TypeError(f"{self.name} noise needs the inputs: call corrupt_both")


class Noise(Component):
    """A way to corrupt labels, whose strength is `sigma`. It is never called at sigma 0."""

    max_sigma: ClassVar[float] = math.inf
    is_aimed: ClassVar[bool] = False
    """Whether the noise is placed according to the query or to a predictor."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # Either method is enough to make a noise.
        if cls.corrupt is Noise.corrupt and cls.corrupt_both is not Noise.corrupt_both:
            cls.corrupt = _refuse_without_inputs  # type: ignore[method-assign]

    @abstractmethod
    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        """Return the seen labels for `clean`, which is `(prompts, points)` with the query last.

        `label_std` is the root mean square of a clean label over all prompts.
        """

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        """Return the inputs and labels that demonstrations show. Most noises keep the inputs.

        Implement this instead of `corrupt` for noise that depends on the inputs, or changes them.
        """
        return xs, self.corrupt(clean, sigma, label_std, rng)

    @property
    def is_known_to_leave_inputs(self) -> bool:
        return self.built_in and type(self).corrupt_both is Noise.corrupt_both

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        """Return `E[(seen - clean)^2]` for a demonstration, which is the ridge baseline's penalty.

        It is measured on each cell: a class that overrides this with a false value is refused, and
        one that does not gets the measurement. Where it is infinite, ridge is left out and figures
        show medians.
        """
        return sigma**2

    def check_length(self, points: int) -> None:
        """Raise `ValueError` if this noise does not fit in prompts of `points`."""

    def among(self, classes: Array) -> "Noise":
        """Return this noise, set up for a task whose labels are these classes."""
        return self

    @property
    def victim(self) -> str | None:
        """The predictor to attack, if this noise is searched for and cannot be drawn."""
        return None

    def found_for(self, victim: str) -> "Noise":
        """Return this noise with the id of the predictor that it attacks."""
        return self

    def control(self, classifies: bool) -> "Noise":
        """Return a noise of the same size that can be drawn without a predictor."""
        return self


class NoNoise(Noise):
    """Clean labels: a job's sigma is then 0, whatever was asked for."""

    name: ClassVar[str] = "none"

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return 0.0


class Gaussian(Noise):
    """`y + N(0, sigma^2)`."""

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + sigma * rng.standard_normal(clean.shape)


class PlusMinus(Noise):
    """`y + sigma` or `y - sigma`, each half the time."""

    name: ClassVar[str] = "plus_minus"

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + np.where(rng.random(clean.shape) < 0.5, sigma, -sigma)


class Uniform(Noise):
    """`y + U(low, high)`: of standard deviation sigma, as the paper prints it, or as its code."""

    form: Literal["matched", "printed", "positive"] = "matched"

    def compute_bounds(self, sigma: float) -> tuple[float, float]:
        if self.form == "positive":
            return 0.0, sigma
        half_width = math.sqrt(3 * sigma) if self.form == "printed" else math.sqrt(3) * sigma
        return -half_width, half_width

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + rng.uniform(*self.compute_bounds(sigma), clean.shape)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return {"matched": sigma**2, "printed": sigma, "positive": sigma**2 / 3}[self.form]


class Exponential(Noise):
    """`y + Exp(mean sigma)`, minus that mean if centred."""

    centred: bool = True

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + sigma * (rng.standard_exponential(clean.shape) - self.centred)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return sigma**2 if self.centred else 2 * sigma**2


@lru_cache(maxsize=64)
def _tabulate_poisson(rate: float) -> tuple[Array, Array]:
    """Return the counts that hold all but 1e-20 of the mass, and their distribution function."""
    reach = 10 * math.sqrt(rate) + 20
    counts = np.arange(max(0, math.floor(rate - reach)), math.ceil(rate + reach), dtype=np.float64)
    # P(n) / P(n - 1) = rate / n, which needs no factorials of large counts.
    with np.errstate(divide="ignore"):  # a tiny sigma squares to 0
        log_mass = np.concatenate([[0.0], np.cumsum(np.log(rate / counts[1:]))])
    cumulative = np.cumsum(np.exp(log_mass - log_mass.max()))
    return counts, cumulative / cumulative[-1]


class Poisson(Noise):
    """`y + Poisson(sigma^2)`, minus its mean if centred."""

    centred: bool = True

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        counts, cumulative = _tabulate_poisson(sigma**2)
        drawn = counts[np.searchsorted(cumulative, rng.random(clean.shape), side="right")]
        return clean + (drawn - self.centred * sigma**2)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return sigma**2 if self.centred else sigma**2 + sigma**4


class Laplace(Noise):
    """`y + Laplace`, of standard deviation sigma."""

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + sigma * rng.laplace(scale=math.sqrt(0.5), size=clean.shape)


class StudentT(Noise):
    """`y + scale * t(df)`. Sigma is the standard deviation if `matched` and there is one."""

    name: ClassVar[str] = "student_t"
    # Below 1, squared errors overflow float32.
    df: Annotated[Real, Field(ge=1)] = 3.0
    matched: bool = True

    def compute_scale(self, sigma: float) -> float:
        return sigma * math.sqrt(1 - 2 / self.df) if self.matched and self.df > 2 else sigma

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + self.compute_scale(sigma) * rng.standard_t(self.df, clean.shape)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        if self.df <= 2:
            return math.inf
        return sigma**2 if self.matched else sigma**2 / (1 - 2 / self.df)


class Cauchy(Noise):
    """`y + Cauchy`, of scale sigma: half the labels are off by more than that."""

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + sigma * rng.standard_cauchy(clean.shape)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return math.inf


class Multiplicative(Noise):
    """`y (1 + N(0, sigma^2))`."""

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean * (1 + sigma * rng.standard_normal(clean.shape))

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return (sigma * label_std) ** 2


class SaltPepper(Noise):
    """With probability `sigma / sqrt(2)`, add the salt or the pepper value, or replace by it.

    The two values are in standard deviations of the clean label.
    """

    name: ClassVar[str] = "salt_pepper"
    max_sigma: ClassVar[float] = math.sqrt(2)
    salt: Real = 3.0
    pepper: Real = -3.0
    replace: bool = False

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        draw = rng.random(clean.shape)
        hit = np.minimum(draw, 1 - draw) <= sigma / math.sqrt(2) / 2
        value = label_std * np.where(draw < 0.5, self.salt, self.pepper)
        return np.where(hit, value if self.replace else clean + value, clean)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        per_hit = (self.salt**2 + self.pepper**2) / 2 + self.replace
        return sigma / math.sqrt(2) * per_hit * label_std**2


class Contamination(Noise):
    """With probability sigma, replace a label by a draw from `N(0, (spread * label_std)^2)`."""

    max_sigma: ClassVar[float] = 1.0
    spread: Annotated[Real, Field(ge=0, le=10_000)] = 1.0

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        hit = rng.random(clean.shape) < sigma
        return np.where(hit, self.spread * label_std * rng.standard_normal(clean.shape), clean)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return sigma * (1 + self.spread**2) * label_std**2


class SignFlip(Noise):
    """With probability sigma, `-y`."""

    name: ClassVar[str] = "sign_flip"
    max_sigma: ClassVar[float] = 1.0

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return np.where(rng.random(clean.shape) < sigma, -clean, clean)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return 4 * sigma * label_std**2


class Flip(SignFlip):
    """With probability sigma, another class: any, or always the next. A number changes its sign."""

    to: Literal["any", "next"] = "any"
    _classes: tuple[float, ...] = PrivateAttr(())

    def among(self, classes: Array) -> Noise:
        noise = self.model_copy()
        noise._classes = tuple(classes)
        return noise

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        if not self._classes:
            return super().corrupt(clean, sigma, label_std, rng)
        classes, hit = np.array(self._classes), rng.random(clean.shape) < sigma
        steps = rng.integers(1, len(classes), clean.shape) if self.to == "any" else 1
        return np.where(hit, classes[(classes.searchsorted(clean) + steps) % len(classes)], clean)


class CountedNoise(Noise):
    """A noise on `count` demonstrations of each prompt, chosen without replacement.

    A prompt that the curriculum has cut to fewer demonstrations gets it on all of them.
    """

    count: Count

    def _choose_points(self, clean: Array, rng: Generator) -> Mask:
        order = rng.random((len(clean), clean.shape[1] - 1)).argsort(axis=1)
        hit = np.zeros(clean.shape, dtype=bool)
        np.put_along_axis(hit, order[:, : self.count], True, axis=1)
        return hit

    def check_length(self, points: int) -> None:
        if self.count >= points:
            raise ValueError(
                f"count={self.count} outliers do not fit in {points - 1} demonstrations"
            )


class Outliers(CountedNoise, Poisson):
    """Poisson noise on `count` demonstrations of each prompt."""

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        noisy = Poisson.corrupt(self, clean, sigma, label_std, rng)
        return np.where(self._choose_points(clean, rng), noisy, clean)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return super().mean_square(sigma, label_std, points) * self.count / (points - 1)


class InputOutliers(CountedNoise):
    """`count` demonstrations show `x + N(0, sigma^2 I)` beside the label of the true `x`."""

    name: ClassVar[str] = "input_outliers"

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        # Dimensions that the curriculum has zeroed stay so.
        hit = self._choose_points(clean, rng)[..., None] & (xs != 0)
        return xs + sigma * hit * rng.standard_normal(xs.shape), clean

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        """Return the mean squared gap between a linear task's label and that of the input shown."""
        return (sigma * label_std) ** 2 * self.count / (points - 1)


class BatchOutliers(Noise):
    """The authors' code: `count` labels in each `batch` of prompts get sigma times 1 to 10.

    Their code draws that multiplier once a batch. Drawing it once a prompt leaves each prompt's
    distribution, and so every expected error, as it is, and keeps intervals over prompts right.
    """

    name: ClassVar[str] = "batch_outliers"
    count: Count
    batch: Annotated[Count, Field(le=256)] = 64
    multiplier: Literal["prompt", "batch"] = "prompt"

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        batches, points = -(-len(clean) // self.batch), clean.shape[1]
        hit = rng.random((batches, self.batch * points)).argsort(axis=1).argsort(axis=1)
        sizes = rng.integers(1, 11, (batches, self.batch if self.multiplier == "prompt" else 1, 1))
        added = (hit < self.count).reshape(batches, self.batch, points) * sizes
        return np.asarray(clean + sigma * added.reshape(-1, points)[: len(clean)])

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return float(sigma**2 * np.mean(np.arange(1, 11) ** 2) * self.count / (self.batch * points))

    def check_length(self, points: int) -> None:
        if self.count > self.batch * points:
            raise ValueError(f"count={self.count} outliers do not fit in {self.batch} prompts")
