"""Tasks, noises, curricula and prompts. NumPy arrays out, no I/O and no torch."""

from icl_noise.data.curricula import Curriculum, FixedIntervals, NoCurriculum, Proportional
from icl_noise.data.heavy_tails import Cauchy, Laplace, StudentT
from icl_noise.data.mixture import Mixture
from icl_noise.data.noises import (
    Exponential,
    Gaussian,
    Multiplicative,
    Noise,
    NoNoise,
    Outliers,
    Poisson,
    SaltPepper,
    Uniform,
)
from icl_noise.data.partial_noises import Contamination, InputOutliers, SignFlip
from icl_noise.data.prompts import Prompts
from icl_noise.data.tasks import Linear, Polynomial, Task

__all__ = [
    "Cauchy",
    "Contamination",
    "Curriculum",
    "Exponential",
    "FixedIntervals",
    "Gaussian",
    "InputOutliers",
    "Laplace",
    "Linear",
    "Mixture",
    "Multiplicative",
    "NoCurriculum",
    "NoNoise",
    "Noise",
    "Outliers",
    "Poisson",
    "Polynomial",
    "Prompts",
    "Proportional",
    "SaltPepper",
    "SignFlip",
    "StudentT",
    "Task",
    "Uniform",
]
