"""Everything that predicts a query's label. Only `transformer` imports torch."""

from icl_noise.predictors.base import Baseline, Predictor
from icl_noise.predictors.baselines import (
    Averaging,
    LeastSquares,
    NearestNeighbours,
    Ridge,
    Zero,
)

__all__ = [
    "Averaging",
    "Baseline",
    "LeastSquares",
    "NearestNeighbours",
    "Predictor",
    "Ridge",
    "Zero",
]
