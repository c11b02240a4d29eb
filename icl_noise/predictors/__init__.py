"""The baselines and the floor: predictors that need no training."""

from icl_noise.predictors.base import Baseline, Predictor
from icl_noise.predictors.baselines import (
    Averaging,
    LeastSquares,
    NearestNeighbours,
    Ridge,
    Zero,
)
from icl_noise.predictors.classifiers import Logistic
from icl_noise.predictors.exact import KernelRidge, PoolPosterior
from icl_noise.predictors.for_tasks import Boosting, FittedNetwork, GreedyTree, Lasso
from icl_noise.predictors.posterior import PosteriorMean
from icl_noise.predictors.robust import AdaptiveRidge, Huber, LeastAbsoluteDeviations, RidgeCV
from icl_noise.predictors.scikit import Sklearn

__all__ = [
    "AdaptiveRidge",
    "Averaging",
    "Baseline",
    "Boosting",
    "FittedNetwork",
    "GreedyTree",
    "Huber",
    "KernelRidge",
    "Lasso",
    "LeastAbsoluteDeviations",
    "LeastSquares",
    "Logistic",
    "NearestNeighbours",
    "PoolPosterior",
    "PosteriorMean",
    "Predictor",
    "Ridge",
    "RidgeCV",
    "Sklearn",
    "Zero",
]
