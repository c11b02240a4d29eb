"""A noise whose kind and sigma are drawn afresh for each prompt."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator
from pydantic import Field, SerializeAsAny, field_validator

from icl_noise.data.names import by_name, spelt
from icl_noise.data.noises import Noise
from icl_noise.data.streams import Array
from icl_noise.values import Share, digest

_ADDITIVE: Any = ("gaussian", "uniform", "exponential", "laplace", "student_t", "cauchy")


class Mixture(Noise):
    """Each prompt gets one of `kinds`, at a sigma that is uniform on `sigma (1 +- spread)`."""

    kinds: Annotated[tuple[SerializeAsAny[Noise], ...], Field(min_length=1)] = _ADDITIVE
    spread: Share = 1.0

    @field_validator("kinds", mode="before")
    @classmethod
    def _from_names(cls, kinds: Any) -> Any:
        listed = kinds if isinstance(kinds, list | tuple) else [kinds]
        return [by_name(kind, Noise) for kind in listed]

    @field_validator("kinds")
    @classmethod
    def _in_one_order(cls, kinds: tuple[Noise, ...]) -> tuple[Noise, ...]:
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
        words = [spelt(kind) for kind in options.pop("kinds")]
        return options if words == sorted(_ADDITIVE) else {"kinds": "+".join(words), **options}

    def parts(self, prompts: int, sigma: float, rng: Generator) -> Iterator[tuple[Noise, float]]:
        """Each prompt's kind and sigma: the first thing that is drawn from the noise's stream."""
        kinds = rng.integers(len(self.kinds), size=prompts)
        sigmas = sigma * (1 + self.spread * (1 - 2 * rng.random(prompts)))  # never 0
        return zip([self.kinds[i] for i in kinds], sigmas.tolist(), strict=True)

    def corrupt(self, clean: Array, sigma: float, label_std: float, rng: Generator) -> Array:
        return self.corrupt_both(np.zeros((*clean.shape, 0)), clean, sigma, label_std, rng)[1]

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        shown, seen = np.empty(xs.shape), np.empty(clean.shape)
        for i, (kind, level) in enumerate(self.parts(len(clean), sigma, rng)):
            one = slice(i, i + 1)
            shown[one], seen[one] = kind.corrupt_both(xs[one], clean[one], level, label_std, rng)
        return shown, seen

    def average(self, of: Callable[[Noise, float], float], sigma: float) -> float:
        """The mean of a function of a prompt's kind and sigma. Exact for polynomials in sigma."""
        nodes, weights = np.polynomial.legendre.leggauss(8)
        levels = (sigma * (1 + self.spread * nodes)).tolist()
        values = [[of(kind, level) for level in levels] for kind in self.kinds]
        return float((np.array(values) * weights).sum(axis=1).mean() / 2)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return self.average(lambda kind, level: kind.mean_square(level, label_std, points), sigma)

    def check_length(self, points: int) -> None:
        for kind in self.kinds:
            kind.check_length(points)
