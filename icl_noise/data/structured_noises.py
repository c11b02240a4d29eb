"""Noises that differ by prompt, by input or by position, and the worst case."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field, SerializeAsAny, field_validator

from icl_noise.data.names import format_component, resolve_component
from icl_noise.data.noises import CountedNoise, Noise, PlusMinus, SignFlip
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.values import Count, Share, digest

_ADDITIVE: Any = ("gaussian", "uniform", "exponential", "laplace", "student_t", "cauchy")
_GAUSSIAN: Any = "gaussian"


class Mixture(Noise):
    """Each prompt gets one of `kinds`, at a sigma that is uniform on `sigma (1 +- spread)`."""

    kinds: Annotated[tuple[SerializeAsAny[Noise], ...], Field(min_length=1)] = _ADDITIVE
    spread: Share = 1.0

    @field_validator("kinds", mode="before")
    @classmethod
    def _parse_kinds(cls, kinds: Any) -> Any:
        listed = kinds if isinstance(kinds, list | tuple) else [kinds]
        return [resolve_component(kind, Noise) for kind in listed]

    @field_validator("kinds")
    @classmethod
    def _check_and_sort_kinds(cls, kinds: tuple[Noise, ...]) -> tuple[Noise, ...]:
        if aimed := [kind.name for kind in kinds if kind.is_aimed]:
            raise ValueError(f"{aimed[0]} noise cannot be part of a mixture")
        return tuple(sorted(kinds, key=lambda kind: (kind.name, digest(kind.as_json()))))

    @property
    def max_sigma(self) -> float:  # type: ignore[override]
        return min(kind.max_sigma for kind in self.kinds) / (1 + self.spread)

    @property
    def is_known_to_leave_inputs(self) -> bool:
        return self.built_in and all(kind.is_known_to_leave_inputs for kind in self.kinds)

    def options(self) -> dict[str, Any]:
        options = super().options()
        words = [format_component(kind) for kind in options.pop("kinds")]
        return options if words == sorted(_ADDITIVE) else {"kinds": "+".join(words), **options}

    def among(self, classes: Array) -> Noise:
        return self.model_copy(update={"kinds": tuple(kind.among(classes) for kind in self.kinds)})

    def draw_kinds(self, count: int, sigma: float, rng: Generator) -> Iterator[tuple[Noise, float]]:
        """Draw each prompt's kind and sigma, which come first in the noise's stream."""
        kinds = rng.integers(len(self.kinds), size=count)
        sigmas = sigma * (1 + self.spread * (1 - 2 * rng.random(count)))  # never 0
        return zip([self.kinds[i] for i in kinds], sigmas.tolist(), strict=True)

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return self.corrupt_both(np.zeros((*clean.shape, 0)), clean, sigma, label_std, rng)[1]

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        shown, seen = xs.copy(), clean.copy()
        for i, (kind, level) in enumerate(self.draw_kinds(len(clean), sigma, rng)):
            row = slice(i, i + 1)
            shown[row], seen[row] = kind.corrupt_both(xs[row], clean[row], level, label_std, rng)
        return shown, seen

    def average(self, function: Callable[[Noise, float], float], sigma: float) -> float:
        """Average a function of a prompt's kind and sigma. It is exact for polynomials in sigma."""
        nodes, weights = np.polynomial.legendre.leggauss(8)
        levels = (sigma * (1 + self.spread * nodes)).tolist()
        values = [[function(kind, level) for level in levels] for kind in self.kinds]
        return float((np.array(values) * weights).sum(axis=1).mean() / 2)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return self.average(lambda kind, level: kind.mean_square(level, label_std, points), sigma)

    def check_length(self, points: int) -> None:
        for kind in self.kinds:
            kind.check_length(points)


class RandomSigma(Noise):
    """Gaussian noise whose standard deviation is uniform from `low * sigma` to sigma, by prompt."""

    name: ClassVar[str] = "random_sigma"
    low: Annotated[Share, Field(lt=1)] = 0.0

    def draw_sigmas(self, prompts: int, sigma: float, rng: Generator) -> Array:
        """Draw each prompt's sigma, `(prompts, 1)`, which comes first in the noise's stream."""
        return sigma * (1 - (1 - self.low) * rng.random((prompts, 1)))

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return clean + self.draw_sigmas(len(clean), sigma, rng) * rng.standard_normal(clean.shape)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return sigma**2 * (1 + self.low + self.low**2) / 3


class InputDependent(Noise):
    """Gaussian noise of mean square `sigma^2` on standard inputs, and stronger at some than others.

    Its standard deviation follows `|x_1|`, or the input's norm, or is 0 wherever `x_1 < 0`.
    """

    name: ClassVar[str] = "input_dependent"
    follows: Literal["first_input", "norm", "half_space"] = "first_input"

    def compute_stds(self, xs: Array, sigma: float) -> Array:
        """Return the noise's standard deviation at each input, `(prompts, points)`."""
        if self.follows == "norm":
            live_dims = np.count_nonzero(xs, axis=-1).clip(min=1)
            return np.asarray(sigma * np.sqrt((xs**2).sum(axis=-1) / live_dims))
        first = xs[..., 0]
        return sigma * (np.abs(first) if self.follows == "first_input" else 2**0.5 * (first > 0))

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        return xs, clean + self.compute_stds(xs, sigma) * rng.standard_normal(clean.shape)


@dataclass(frozen=True)
class Placement:
    """Of the demonstrations that a query sees, the `count` of lowest `rank` get `noisy` labels."""

    noisy: Array
    rank: Array
    count: int

    def corrupt_labels(self, clean: Array, k: int) -> Array:
        """Return the labels as query `k` sees them."""
        hit = np.zeros(clean.shape, dtype=bool)
        np.put_along_axis(hit, self.rank[:, :k].argsort(axis=1)[:, : self.count], True, axis=1)
        return np.where(hit, self.noisy, clean)

    def __getitem__(self, rows: slice) -> "Placement":
        return replace(self, noisy=self.noisy[rows], rank=self.rank[rows])


class Positional(CountedNoise):
    """Noise of `kind` on the first, the last or any `count` of the demonstrations a query sees."""

    is_aimed: ClassVar[bool] = True
    where: Literal["first", "last", "random"]
    kind: SerializeAsAny[Noise] = _GAUSSIAN

    @field_validator("kind", mode="before")
    @classmethod
    def _parse_kind(cls, kind: Any) -> Any:
        return resolve_component(kind, Noise)

    @field_validator("kind")
    @classmethod
    def _check_kind(cls, kind: Noise) -> Noise:
        if kind.is_aimed or isinstance(kind, CountedNoise):
            raise ValueError(f"{kind.name} noise chooses its own demonstrations")
        return kind

    @property
    def max_sigma(self) -> float:  # type: ignore[override]
        return self.kind.max_sigma

    def options(self) -> dict[str, Any]:
        return super().options() | {"kind": format_component(self.kind)}

    def among(self, classes: Array) -> Noise:
        return self.model_copy(update={"kind": self.kind.among(classes)})

    def place_noise(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> Placement:
        shown, noisy = self.kind.corrupt_both(xs, clean, sigma, label_std, rng)
        if not np.array_equal(shown, xs):
            raise UserError(f"positional noise is for labels, and {self.kind.name} changes inputs")
        order = np.broadcast_to(np.arange(clean.shape[1], dtype=np.float64), clean.shape)
        rank = {"first": order, "last": -order, "random": rng.random(clean.shape)}[self.where]
        return Placement(noisy, rank, self.count)

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        """Return the inputs and labels as the last query sees them."""
        placement = self.place_noise(xs, clean, sigma, label_std, rng)
        return xs, placement.corrupt_labels(clean, xs.shape[1] - 1)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return self.kind.mean_square(sigma, label_std, points) * self.count / (points - 1)


class WorstCase(CountedNoise):
    """`count` labels move by at most sigma each, so as to hurt one predictor's last query most.

    Classes are flipped instead. `measures.attacks` does the search, in `steps` gradient steps.
    """

    name: ClassVar[str] = "worst_case"
    is_aimed: ClassVar[bool] = True
    against: Annotated[str, Field(coerce_numbers_to_str=True, pattern=r"^[\w.-]+$")]
    """In a config, a word that `sweep.job` looks up. In a cell, the id of that subject."""
    steps: Annotated[Count, Field(le=1_000)] = 8

    @property
    def victim(self) -> str:
        return self.against

    def found_for(self, victim: str) -> Noise:
        return self.model_copy(update={"against": victim})

    def control(self, classifies: bool) -> Noise:
        """Return a noise that changes as many labels by the whole budget, but at random."""
        kind = SignFlip() if classifies else PlusMinus()
        return Positional.model_validate({"count": self.count, "where": "random", "kind": kind})

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        raise UserError("worst_case prompts come from a job: read them with load_prompts")

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return sigma**2 * self.count / (points - 1)
