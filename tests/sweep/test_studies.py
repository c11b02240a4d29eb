"""Some studies at scale=smoke, from the command to the report, with a few of their noises."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from icl_noise import load_results
from icl_noise.cli import figures
from tests.forked import Train
from tests.helpers import QUIET

GRIDS = (
    "experiment=transfer noise=gaussian,cauchy,mixture test_noise=gaussian,cauchy",
    "experiment=shrinkage noise=mixture sigma_train=1",
    "experiment=influence noise=cauchy,mixture",
    "experiment=mixed_noise sigma_train=3",
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    for grid in GRIDS:
        done = Train(folder, *QUIET, *grid.split()).wait()
        assert done.code == 0, done.err
    with patch("matplotlib.layout_engine.ConstrainedLayoutEngine.execute"):
        figures.main(["--store", str(folder / "outputs")])
    return folder / "outputs"


def test_the_first_three_share_their_models_and_each_has_a_figure(store):
    assert load_results(store).run_id.nunique() == 3 + 1
    drawn = {path.stem for path in store.glob("figures/*.png")}
    assert drawn == {"transfer", "shrinkage", "influence"}
    page = (store / "figures" / "report.html").read_text("utf-8")
    assert page.count('src="data:image/png;base64,') == 3


def test_the_penalty_found_for_ridge_is_its_own(store):
    rows = pd.read_csv(store / "figures" / "shrinkage.csv")
    rows = rows.query("predictor == 'ridge' and measure == 'penalty' and sigma_test > 0")
    assert rows.sigma_test.nunique() == 7
    np.testing.assert_allclose(rows.value, rows.sigma_test**2, rtol=0.01)


def test_the_benchmark_sets_the_model_beside_the_published_figures(store):
    loss = pd.read_csv(store / "figures" / "mixed_noise_table.csv").set_index("row").value
    assert loss["published: adaptive ridge"] == 0.034
    assert loss["our model, trained on that noise"] > 10 * loss["adaptive ridge"] > 0
