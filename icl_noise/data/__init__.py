"""Tasks, inputs, noises, curricula and prompts. NumPy arrays out, no I/O and no torch."""

from icl_noise.data.aimed_noises import Positional, WorstCase
from icl_noise.data.curricula import Curriculum, FixedIntervals, NoCurriculum, Proportional
from icl_noise.data.derived_tasks import Pool, ScaledWeights
from icl_noise.data.function_classes import Classification, Relu, Sparse, Tree
from icl_noise.data.heavy_tails import Cauchy, Laplace, StudentT
from icl_noise.data.inputs import Inputs, Orthants, ScaledInputs, Skewed, Standard, Subspace
from icl_noise.data.mixture import Mixture
from icl_noise.data.noises import (
    Exponential,
    Gaussian,
    Multiplicative,
    Noise,
    NoNoise,
    Outliers,
    PlusMinus,
    Poisson,
    SaltPepper,
    Uniform,
)
from icl_noise.data.partial_noises import BatchOutliers, Contamination, InputOutliers, SignFlip
from icl_noise.data.prompts import Prompts
from icl_noise.data.tasks import Linear, Polynomial, Task
from icl_noise.data.uneven_noises import InputDependent, RandomSigma

__all__ = [
    "BatchOutliers",
    "Cauchy",
    "Classification",
    "Contamination",
    "Curriculum",
    "Exponential",
    "FixedIntervals",
    "Gaussian",
    "InputDependent",
    "InputOutliers",
    "Inputs",
    "Laplace",
    "Linear",
    "Mixture",
    "Multiplicative",
    "NoCurriculum",
    "NoNoise",
    "Noise",
    "Orthants",
    "Outliers",
    "PlusMinus",
    "Poisson",
    "Polynomial",
    "Pool",
    "Positional",
    "Prompts",
    "Proportional",
    "RandomSigma",
    "Relu",
    "SaltPepper",
    "ScaledInputs",
    "ScaledWeights",
    "SignFlip",
    "Skewed",
    "Sparse",
    "Standard",
    "StudentT",
    "Subspace",
    "Task",
    "Tree",
    "Uniform",
    "WorstCase",
]
