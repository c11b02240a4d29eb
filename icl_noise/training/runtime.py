"""How a job runs, as opposed to what it computes. None of this enters an id."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from numpy.typing import NDArray
from pydantic import Field, field_validator

from icl_noise.values import Count, Real, Value

OnHistory = Callable[[Mapping[str, NDArray[Any]]], None]
"""Called now and then with the history of all steps so far, those before a resume included."""


class Runtime(Value):
    device: str = "auto"
    threads: Annotated[Count, Field(le=1_024)] | None = None
    compile: bool = False
    checkpoint_seconds: Annotated[Real, Field(ge=0)] = 30
    slot: int = 0
    """This job's number among those that run side by side, which picks its GPU."""

    @field_validator("device")
    @classmethod
    def _check_device(cls, device: str) -> str:
        kind, colon, index = device.lower().partition(":")
        if kind not in ("auto", "cpu", "cuda", "mps") or (
            colon and not (kind == "cuda" and index.isdecimal())
        ):
            raise ValueError("should be auto, cpu, mps, cuda or cuda:N")
        return device.lower()
