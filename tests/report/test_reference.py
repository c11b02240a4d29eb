"""The results that ship in `outputs/reference`."""

import numpy as np
import pytest

from icl_noise.report.claims.measures import lines, score
from icl_noise.report.claims.readings import Length, Summary
from icl_noise.report.claims.strength import clean_error
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from tests.helpers import REFERENCE, SHIPPED
from tests.report.shipped import grids


def test_it_is_one_finished_sweep_an_experiment_and_scale_and_small():
    store = Store.open(REFERENCE)
    sweeps = load_sweeps(store)
    assert sorted((s.experiment, s.jobs[0].settings["scale"]) for s in sweeps) == sorted(SHIPPED)
    assert not any(sweep.missing(store) for sweep in sweeps)
    files = [path for path in REFERENCE.rglob("*.*") if store.figures not in path.parents]
    assert sum(path.stat().st_size for path in files) < 35e6


@pytest.mark.parametrize("name", ["fig1", "fig4", "fig5", "fig5_authors", "table1"])
def test_the_main_model_is_converged(name):
    for line in lines(grids()[name]):
        assert line.settings["task.dim"] == 20
        assert clean_error(line, 20) < 0.03
        assert clean_error(line, 40) < 0.0006  # Garg et al.'s


@pytest.mark.parametrize("noise", ["gaussian", "uniform", "exponential", "poisson"])
@pytest.mark.parametrize("sigma", [0.2, 0.5, 1])
def test_its_baselines_have_their_closed_forms(noise, sigma):
    line, k = grids()["fig4"].where(test_noise=noise), np.arange(28, 101)
    exact = {"least_squares": sigma**2 / (k - 21), "averaging": (21 + sigma**2) / k, "zero": 1}
    for name, error in exact.items():
        assert np.mean(line.errors(sigma, name)[0, 0, k] / error) == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize(("length", "k"), [(Length.TEXT, 100), (Length.CODE, 40)])
def test_the_authors_reading_stops_at_40_demonstrations(length, k):
    line = grids()["fig4"].where(test_noise="gaussian")
    found = score([(line, 1)], "zero", (Summary.LAST, length))
    np.testing.assert_allclose(found, np.log(line.errors(1, "zero")[..., k]))
