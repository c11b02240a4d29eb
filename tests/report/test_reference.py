"""The results that ship in `outputs/reference`."""

import numpy as np
import pytest

from icl_noise import UserError, load_results
from icl_noise.report.claims.measures import lines, score
from icl_noise.report.claims.readings import Length, Summary
from icl_noise.report.claims.strength import clean_error
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import find_sweep, load_sweeps
from tests.helpers import REFERENCE, SHIPPED, grids_in, job
from tests.report.shipped import grids


@pytest.fixture(scope="module")
def laptop():
    return grids_in(REFERENCE, "laptop")


def test_it_is_one_finished_sweep_an_experiment_and_scale_and_small():
    store = Store.open(REFERENCE)
    sweeps = load_sweeps(store)
    assert sorted((s.experiment, s.jobs[0].settings["scale"]) for s in sweeps) == sorted(SHIPPED)
    assert not any(sweep.missing(store) for sweep in sweeps)
    files = [path for path in REFERENCE.rglob("*.*") if store.figures not in path.parents]
    assert sum(path.stat().st_size for path in files) < 40e6


def test_compact_has_its_name_in_old_results_and_in_new_ones():
    assert set(load_results(REFERENCE, "influence-overnight").model.dropna()) == {"compact"}
    assert grids()["influence"].values("model") == ["compact"]
    assert job("model=compact").record.settings["model"] == "compact"


def test_an_experiments_name_gives_the_laptops_results_and_says_so(caplog):
    assert set(load_results(REFERENCE, "influence-overnight").steps.dropna()) == {6000}
    assert not caplog.text
    assert set(load_results(REFERENCE, "influence").steps.dropna()) == {3000}
    assert "influence-overnight" in caplog.text
    with pytest.raises(UserError, match="could be influence-laptop"):
        find_sweep(Store.open(REFERENCE), "influence", exact=True)


@pytest.mark.parametrize("name", ["fig1", "fig4", "fig5", "fig5_authors", "table1"])
def test_the_main_model_is_converged(name):
    for line in lines(grids()[name]):
        assert line.settings["task.dim"] == 20
        assert clean_error(line, 20) < 0.03
        assert clean_error(line, 40) < 0.0006  # Garg et al.'s


@pytest.mark.parametrize("name", ["fig1", "fig2", "fig4", "fig5", "table1"])
def test_the_main_models_of_the_laptop_are_strong_at_the_last_k(laptop, name):
    for line in lines(laptop[name].where(sigma_train=0)):
        assert (line.settings["task.dim"], line.settings["eval.points"]) == (20, 41)
        assert clean_error(line) <= 0.02


@pytest.mark.parametrize("noise", ["gaussian", "uniform", "exponential", "poisson"])
@pytest.mark.parametrize("sigma", [0.2, 0.5, 1])
def test_its_baselines_have_their_closed_forms(laptop, noise, sigma):
    for grid, points, within in ((laptop["fig4"], 41, 0.06), (grids()["fig4"], 101, 0.03)):
        line, k = grid.where(test_noise=noise), np.arange(28, points)
        exact = {"least_squares": sigma**2 / (k - 21), "averaging": (21 + sigma**2) / k, "zero": 1}
        for name, error in exact.items():
            ratios = line.errors(sigma, name)[0, 0, k] / error
            assert np.mean(ratios) == pytest.approx(1, rel=within)


@pytest.mark.parametrize(("length", "k"), [(Length.TEXT, 100), (Length.CODE, 40)])
def test_the_authors_reading_stops_at_40_demonstrations(length, k):
    line = grids()["fig4"].where(test_noise="gaussian")
    found = score([(line, 1)], "zero", (Summary.LAST, length))
    np.testing.assert_allclose(found, np.log(line.errors(1, "zero")[..., k]))
