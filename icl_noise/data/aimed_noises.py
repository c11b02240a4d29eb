"""Noises that are placed with a query in mind: by position, or where they hurt it most."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field, SerializeAsAny, field_validator

from icl_noise.data.names import by_name, spelt
from icl_noise.data.noises import CountedNoise, Noise, PlusMinus
from icl_noise.data.partial_noises import SignFlip
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.values import Count

_GAUSSIAN: Any = "gaussian"


@dataclass(frozen=True)
class Placement:
    """Of the demonstrations that a query sees, the `count` of lowest `rank` get their `spoilt`."""

    spoilt: Array
    rank: Array
    count: int

    def labels(self, honest: Array, k: int) -> Array:
        hit = np.zeros(honest.shape, dtype=bool)
        np.put_along_axis(hit, self.rank[:, :k].argsort(axis=1)[:, : self.count], True, axis=1)
        return np.where(hit, self.spoilt, honest)

    def __getitem__(self, rows: slice) -> "Placement":
        return replace(self, spoilt=self.spoilt[rows], rank=self.rank[rows])


class Positional(CountedNoise):
    """Noise of `kind` on the first, the last or any `count` of the demonstrations a query sees."""

    is_aimed: ClassVar[bool] = True
    where: Literal["first", "last", "random"]
    kind: SerializeAsAny[Noise] = _GAUSSIAN

    @field_validator("kind", mode="before")
    @classmethod
    def _from_name(cls, kind: Any) -> Any:
        return by_name(kind, Noise)

    @field_validator("kind")
    @classmethod
    def _is_plain(cls, kind: Noise) -> Noise:
        if kind.is_aimed or isinstance(kind, CountedNoise):
            raise ValueError(f"{kind.name} noise chooses its own demonstrations")
        return kind

    @property
    def max_sigma(self) -> float:  # type: ignore[override]
        return self.kind.max_sigma

    def options(self) -> dict[str, Any]:
        return super().options() | {"kind": spelt(self.kind)}

    def place(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> Placement:
        shown, spoilt = self.kind.corrupt_both(xs, clean, sigma, label_std, rng)
        if not np.array_equal(shown, xs):
            raise UserError(f"positional noise is for labels, and {self.kind.name} changes inputs")
        order = np.broadcast_to(np.arange(clean.shape[1], dtype=np.float64), clean.shape)
        rank = {"first": order, "last": -order, "random": rng.random(clean.shape)}[self.where]
        return Placement(spoilt, rank, self.count)

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        """As the last query sees them."""
        return xs, self.place(xs, clean, sigma, label_std, rng).labels(clean, xs.shape[1] - 1)

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return self.kind.mean_square(sigma, label_std, points) * self.count / (points - 1)


class WorstCase(CountedNoise):
    """`count` labels move by at most sigma each, so as to hurt one predictor's last query most.

    Classes are flipped instead. `evaluation.attacks` does the search, in `steps` gradient steps.
    """

    name: ClassVar[str] = "worst_case"
    is_aimed: ClassVar[bool] = True
    against: Annotated[str, Field(coerce_numbers_to_str=True, pattern=r"^[\w.-]+$")]
    """In a config, a word that `jobs.job` looks up. In a cell, the id of that subject."""
    steps: Annotated[Count, Field(le=1_000)] = 8

    def at_random(self, classifies: bool) -> Positional:
        """The control: as many labels, changed by the whole budget, but chosen blindly."""
        kind = SignFlip() if classifies else PlusMinus()
        return Positional.model_validate({"count": self.count, "where": "random", "kind": kind})

    def corrupt_both(
        self, xs: Array, clean: Array, sigma: float, label_std: float, rng: Generator
    ) -> tuple[Array, Array]:
        raise UserError("worst_case prompts come from a job: read them with load_prompts")

    def mean_square(self, sigma: float, label_std: float, points: int) -> float:
        return sigma**2 * self.count / (points - 1)
