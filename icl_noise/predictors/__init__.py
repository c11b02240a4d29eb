"""The baselines, the floor and the defences: predictors that need no training."""

from icl_noise.predictors.base import Baseline, Predictor
from icl_noise.predictors.baselines import (
    AdaptiveRidge,
    Averaging,
    Huber,
    LeastAbsoluteDeviations,
    LeastSquares,
    Logistic,
    Majority,
    NearestNeighbours,
    Ridge,
    RidgeCV,
    Zero,
)
from icl_noise.predictors.bayesian_ridge import BayesianRidge
from icl_noise.predictors.defences import Average, CountedModel, Defence, Filter
from icl_noise.predictors.posterior import KernelRidge, PoolPosterior, PosteriorMean
from icl_noise.predictors.scikit import NaiveBayes, RandomForest, Sklearn
from icl_noise.predictors.task_baselines import Boosting, FittedNetwork, GreedyTree, Lasso

__all__ = [
    "AdaptiveRidge",
    "Average",
    "Averaging",
    "Baseline",
    "BayesianRidge",
    "Boosting",
    "CountedModel",
    "Defence",
    "Filter",
    "FittedNetwork",
    "GreedyTree",
    "Huber",
    "KernelRidge",
    "Lasso",
    "LeastAbsoluteDeviations",
    "LeastSquares",
    "Logistic",
    "Majority",
    "NaiveBayes",
    "NearestNeighbours",
    "PoolPosterior",
    "PosteriorMean",
    "Predictor",
    "RandomForest",
    "Ridge",
    "RidgeCV",
    "Sklearn",
    "Zero",
]
