"""Tasks, noises, curricula and prompts. NumPy arrays out, no I/O and no torch."""

from icl_noise.data.curricula import Curriculum, FixedIntervals, NoCurriculum, Proportional
from icl_noise.data.noises import (
    Exponential,
    Gaussian,
    Multiplicative,
    Noise,
    Outliers,
    Poisson,
    SaltPepper,
    Uniform,
)
from icl_noise.data.prompts import Prompts
from icl_noise.data.tasks import Linear, Polynomial, Task

__all__ = [
    "Curriculum",
    "Exponential",
    "FixedIntervals",
    "Gaussian",
    "Linear",
    "Multiplicative",
    "NoCurriculum",
    "Noise",
    "Outliers",
    "Poisson",
    "Polynomial",
    "Prompts",
    "Proportional",
    "SaltPepper",
    "Task",
    "Uniform",
]
