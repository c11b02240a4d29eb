"""`examples/`, as a user runs it: no `PYTHONPATH`, and in other processes."""

import re

import numpy as np
import pytest

from icl_noise import load_results
from tests.helpers import QUIET, ROOT, SPECK, command

EXAMPLES = ("--config-dir", ROOT / "examples", "task=sparse", "noise=rounding", "sigma_train=0.5")
BASELINES = ("baseline=[zero,averaging,kaczmarz,lasso,posterior_mean]", "eval.ks=[10]")


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_they_run_under_a_launcher(tmp_path, launcher):
    chosen = (
        *SPECK[:-1],
        *BASELINES,
        "eval.prompts=1024",
        "seed=0,1",
        f"hydra/launcher={launcher}",
    )
    workers = ["hydra.launcher.n_jobs=2"] * (launcher == "joblib")
    result = command(*EXAMPLES, *QUIET, *chosen, *workers, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert re.search("posterior_mean is left out: the prior of the task sparse", result.stdout)
    table = load_results(tmp_path / "outputs")
    assert table.run_id.nunique() == 2
    assert set(table.train_noise.dropna()) == {"rounding"}
    assert table.excess.isna().all()
    clean, noisy = (table[table.sigma_test == s].groupby("predictor").error for s in (0, 0.5))
    assert clean.get_group("zero").mean() == pytest.approx(1, rel=0.15)
    # Each projection takes away 1 / d of the squared error.
    np.testing.assert_allclose(clean.get_group("kaczmarz")[:3], [1, 0.5, 0.25], rtol=0.35)
    assert clean.last()["sklearn_lasso"] < noisy.last()["sklearn_lasso"] < 0.2
