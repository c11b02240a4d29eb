"""Users' code that writes to what it is handed cannot change anyone's numbers."""

import numpy as np
import pytest

from icl_noise import data
from icl_noise.measures.errors import compute_errors
from icl_noise.measures.probes import PROBES
from icl_noise.predictors import Averaging, Baseline, LeastSquares
from icl_noise.predictors.base import FittedAtEachK
from tests.helpers import cell


def spoil(*arrays):
    for array in arrays:
        array *= 0.5


class Spoiler(Baseline):
    spoils: bool

    def predict(self, xs, ys):
        predictions = Averaging().predict(xs, ys)
        spoil(*(xs, ys) * self.spoils)
        return predictions


class FittedSpoiler(FittedAtEachK):
    spoils: bool

    def fit_and_predict(self, xs, ys, queries):
        predictions = np.einsum("nkd,nk,nd->n", xs, ys, queries) / xs.shape[1]
        spoil(*(xs, ys, queries) * self.spoils)
        return predictions


class PlainSpoiler:
    def __init__(self, spoils):
        self.predict = Spoiler(spoils=spoils).predict


@pytest.mark.parametrize("kind", [Spoiler, FittedSpoiler, PlainSpoiler])
@pytest.mark.parametrize("task", [data.Linear(dim=2), data.Polynomial(dim=1, degree=2)])
@pytest.mark.parametrize("noise", [data.Gaussian(), data.InputOutliers(count=2)])
def test_a_predictor_gets_its_own_copies(kind, task, noise):
    cells = [cell(sigma, task=task, noise=noise) for sigma in (0, 0.5, 1)]
    careful, careless = kind(spoils=False), kind(spoils=True)
    np.testing.assert_array_equal(compute_errors(careless, cells), compute_errors(careful, cells))
    for probe in (PROBES["shrinkage"], PROBES["influence"]):
        np.testing.assert_equal(probe(careless, cells[1]), probe(careful, cells[1]))


class SpoilsItsInputs(data.Linear):
    def labels(self, xs, rng):
        spoil(xs)


class SpoilsItsLabels(data.Noise):
    def corrupt(self, clean, sigma, label_std, rng):
        spoil(clean)


@pytest.mark.parametrize("change", [{"task": SpoilsItsInputs(dim=2)}, {"noise": SpoilsItsLabels()}])
def test_a_task_or_a_noise_that_writes_fails_loudly(change):
    with pytest.raises(ValueError, match="read-only"):
        compute_errors(LeastSquares(), [cell(1, **change)])
