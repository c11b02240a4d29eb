"""`examples/`, as a user runs it: no `PYTHONPATH`, and in other processes."""

import re

import numpy as np
import pytest

from icl_noise import evaluate, load_results, sample_prompts
from tests.helpers import QUIET, ROOT, SPECK, command
from tests.sweep.test_from_python import SMALL

EXAMPLES = ("--config-dir", ROOT / "examples", "task=sparse", "noise=rounding", "sigma_train=0.5")
EXAMPLES += ("architecture=gru",)
BASELINES = ("baseline=[zero,averaging,kaczmarz,lasso,posterior_mean]", "eval.ks=[10]")


@pytest.mark.parametrize(("launcher", "seeds"), [("joblib", 2), ("submitit_local", 1)])
def test_they_run_under_a_launcher(tmp_path, launcher, seeds):
    chosen = (
        *SPECK[:-1],
        *BASELINES,
        "eval.prompts=256",
        f"seed=range({seeds})",
        f"hydra/launcher={launcher}",
    )
    workers = ["hydra.launcher.n_jobs=2"] * (launcher == "joblib")
    result = command(*EXAMPLES, *QUIET, *chosen, *workers, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert re.search("posterior_mean is left out: the prior of the task sparse", result.stdout)
    table = load_results(tmp_path / "outputs")
    assert table.run_id.nunique() == seeds
    assert set(table.predictor[table.run_id.notna()]) == {"recurrent"}
    numbers = re.findall(r"job (\d) of", result.stdout)
    assert launcher != "joblib" or sorted(numbers) == ["1", "2"]
    assert launcher != "joblib" or "job 2:   step 20 of 20, loss" in result.stdout
    assert set(table.train_noise.dropna()) == {"rounding"}
    assert table.excess.isna().all()
    clean, noisy = (table[table.sigma_test == s].groupby("predictor").error for s in (0, 0.5))
    assert clean.last()["kaczmarz"] < 0.01 < noisy.last()["kaczmarz"]
    assert clean.last()["sklearn_lasso"] < noisy.last()["sklearn_lasso"] < 0.2


def test_the_search_minimises_the_models_error_and_resumes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    from optuna_search import search

    settings = {key: value for key, value in SMALL.items() if key != "baseline"}
    assert [len(search(settings, trials, tmp_path).trials) for trials in (1, 2)] == [1, 2]
    study = search(settings, 2, tmp_path)
    errors = load_results(tmp_path).query("k == 10").groupby("recipe.lr").error.mean()
    assert len(errors) == len(study.trials) == 2
    assert study.best_params["recipe.lr"] == pytest.approx(errors.idxmin())
    assert study.best_value == pytest.approx(errors.min())


def test_they_have_their_closed_forms(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    from online_predictor import Kaczmarz
    from rounding_noise import Rounding
    from sparse_task import Sparse

    prompts = sample_prompts(Sparse(dim=2), 4, Rounding(), 0.5, prompts=50_000)
    assert np.mean((prompts.seen - prompts.clean)[:, :-1] ** 2) == pytest.approx(0.25, rel=0.02)
    # Each projection takes away 1 / d of the squared error.
    errors = evaluate(Kaczmarz(), sample_prompts(Sparse(dim=2), 4, prompts=50_000)).error
    np.testing.assert_allclose(errors, [1, 0.5, 0.25, 0.125], rtol=0.1)
