"""How many input dimensions and points a training prompt has at each step."""

from abc import abstractmethod
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field

from icl_noise.values import Component, Count, Share


class Stage(NamedTuple):
    dims: int
    points: int


class Curriculum(Component):
    """Sets the live dimensions. The demonstrations grow in proportion to them."""

    @abstractmethod
    def live_dims(self, step: int, steps: int, dim: int) -> int:
        """The live dimensions at `step`, counted from 0. Anything above `dim` means `dim`."""

    def stage(self, step: int, steps: int, full: Stage) -> Stage:
        # At d = 20 this is Garg's 11 + 2 a dimension for 41 points, and 26 + 5 for 101.
        dims = min(full.dims, self.live_dims(step, steps, full.dims))
        return Stage(dims, 1 + max(1, (full.points - 1) * dims // full.dims))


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
