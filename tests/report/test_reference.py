"""The results that ship in `outputs/reference`, and what the docs say of them."""

import numpy as np
import pytest

from icl_noise.report.claims.catalogue import CLAIMS
from icl_noise.report.claims.measures import worst_clean_error
from icl_noise.report.claims.verdicts import judge
from icl_noise.report.markup import markdown
from icl_noise.report.paper.tables import threshold_table, verdict_table
from icl_noise.store.experiments import AXES, STUDIES
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from tests.helpers import REFERENCE, ROOT, grids_in


@pytest.fixture(scope="module")
def grids():
    return grids_in(REFERENCE)


def test_it_is_one_finished_sweep_an_experiment_and_small():
    store = Store.open(REFERENCE)
    sweeps = load_sweeps(store)
    assert sorted(sweep.experiment for sweep in sweeps) == sorted(AXES | STUDIES)
    assert not any(sweep.missing(store) for sweep in sweeps)
    files = [path for path in REFERENCE.rglob("*.*") if store.figures not in path.parents]
    assert sum(path.stat().st_size for path in files) < 25e6


@pytest.mark.parametrize("name", ["fig1", "fig2", "fig4", "fig5", "table1"])
def test_the_main_models_are_strong(grids, name):
    grid = grids[name]
    assert (grid.settings["task.dim"], grid.settings["eval.points"]) == (20, 41)
    assert worst_clean_error(grid) <= 0.02


@pytest.mark.parametrize("noise", ["gaussian", "uniform", "exponential", "poisson"])
@pytest.mark.parametrize("sigma", [0.2, 0.5, 1])
def test_its_baselines_have_their_closed_forms(grids, noise, sigma):
    line, k = grids["fig4"].where(test_noise=noise), np.arange(28, 41)
    exact = {"least_squares": sigma**2 / (k - 21), "averaging": (21 + sigma**2) / k, "zero": 1}
    for name, error in exact.items():
        assert np.mean(line.errors(sigma, name)[0, 0, k] / error) == pytest.approx(1, rel=0.06)


def test_the_docs_show_its_verdicts_and_its_table(grids):
    docs = (ROOT / "docs" / "results.md").read_text("utf-8")
    verdicts = [judge(claim, grids[claim.experiment]) for claim in CLAIMS]
    assert markdown(verdict_table(verdicts)) in docs
    assert markdown(threshold_table(grids["table1"])) in docs
