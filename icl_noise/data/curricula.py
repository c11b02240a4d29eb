"""How many input dimensions, points and layers a training uses at each step."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field

from icl_noise.values import Component, Count, Share

_MIN_LAYERS = 4


class Stage(NamedTuple):
    dims: int
    points: int


class Curriculum(Component):
    """Sets the live dimensions. The demonstrations grow in proportion to them."""

    @abstractmethod
    def live_dims(self, step: int, steps: int, dim: int) -> int:
        """Return the live dimensions at `step`, counted from 0. More than `dim` means `dim`."""

    def stage(self, step: int, steps: int, full: Stage) -> Stage:
        # At d = 20 this is Garg's 11 + 2 a dimension for 41 points, and 26 + 5 for 101.
        dims = min(full.dims, self.live_dims(step, steps, full.dims))
        return Stage(dims, 1 + max(1, (full.points - 1) * dims // full.dims))

    def live_layers(self, step: int, steps: int, layers: int) -> int:
        """Return how many of the network's `layers` run at `step`."""
        return layers


class NoCurriculum(Curriculum):
    """Whole prompts from the first step."""

    name: ClassVar[str] = "none"

    def live_dims(self, step: int, steps: int, dim: int) -> int:
        return dim


class FixedIntervals(Curriculum):
    """Garg's: one more dimension every `interval` steps."""

    name: ClassVar[str] = "fixed"
    start_dims: Count
    interval: Count

    def live_dims(self, step: int, steps: int, dim: int) -> int:
        return self.start_dims + step // self.interval


class Proportional(Curriculum):
    """Grows evenly and is complete after `share` of the steps, whatever their number."""

    start_dims: Count
    share: Annotated[Share, Field(gt=0)]

    def live_dims(self, step: int, steps: int, dim: int) -> int:
        end = min(round(self.share * steps), steps - 1)
        if step >= end or self.start_dims >= dim:
            return dim
        return self.start_dims + (dim - self.start_dims) * step // end


class Growing(Proportional):
    """Also starts with a shallow network and short prompts, whose steps cost a fraction as much."""

    double_at: tuple[Annotated[Share, Field(gt=0, lt=1)], ...]
    """The shares of the steps after which the depth doubles, until the network is whole."""
    short_length: Annotated[Share, Field(gt=0)]
    """The share of its demonstrations that a short prompt has."""
    short_until: Annotated[Share, Field(lt=1)]
    """The share of the steps that have short prompts."""

    def live_layers(self, step: int, steps: int, layers: int) -> int:
        doublings_left = sum(step < int(share * steps) for share in self.double_at)
        return max(layers // 2**doublings_left, min(layers, _MIN_LAYERS))

    def stage(self, step: int, steps: int, full: Stage) -> Stage:
        if step < int(self.short_until * steps):
            # Shortening stops where a prompt would have too few demonstrations for its inputs.
            whole = full.points - 1
            short = math.ceil(self.short_length * max(whole, 2 * full.dims))
            full = Stage(full.dims, 1 + min(whole, short))
        return super().stage(step, steps, full)
