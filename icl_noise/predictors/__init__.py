"""The baselines and the floor: predictors that need no training and no torch."""

from icl_noise.predictors.base import Baseline, Predictor
from icl_noise.predictors.baselines import (
    Averaging,
    LeastSquares,
    NearestNeighbours,
    Ridge,
    Zero,
)
from icl_noise.predictors.posterior import PosteriorMean
from icl_noise.predictors.robust import Huber, LeastAbsoluteDeviations, RidgeCV
from icl_noise.predictors.scikit import Sklearn

__all__ = [
    "Averaging",
    "Baseline",
    "Huber",
    "LeastAbsoluteDeviations",
    "LeastSquares",
    "NearestNeighbours",
    "PosteriorMean",
    "Predictor",
    "Ridge",
    "RidgeCV",
    "Sklearn",
    "Zero",
]
