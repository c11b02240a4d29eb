"""The further tasks' baselines, against scikit-learn and the values that Garg et al. publish."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.linear_model import LassoLars
from sklearn.neural_network import MLPRegressor

from icl_noise import UserError, evaluate, load_results, predict, sample_prompts
from icl_noise.data import (
    Classification,
    Gaussian,
    Inputs,
    Linear,
    Relu,
    ScaledInputs,
    ScaledWeights,
    SignFlip,
    Sparse,
    Standard,
    Tree,
)
from icl_noise.predictors import (
    Boosting,
    FittedNetwork,
    GreedyTree,
    KernelRidge,
    Lasso,
    Logistic,
    Sklearn,
)
from icl_noise.report.grid import ResultGrid
from icl_noise.store.layout import Store
from tests.helpers import sweep


def fitted(estimator, prompts, inputs=lambda xs: xs):
    each = zip(inputs(prompts.xs), prompts.seen, strict=True)
    return [estimator.fit(x[:-1], y[:-1]).predict(x[-1:]).item() for x, y in each]


def test_lasso_follows_the_noise_that_it_is_told():
    prompts = sample_prompts(Sparse(dim=8), 13, Gaussian(), 0.5, prompts=6)
    expected = fitted(LassoLars(0.5 * np.sqrt(np.log(8) / 12), fit_intercept=False), prompts)
    np.testing.assert_allclose(predict(Lasso(ks=12), prompts)[:, -1], expected, atol=2e-3)


class Tenth(Inputs):
    """It declares no variance."""

    def shift(self, base, rng):
        return (xs := base / 10), xs


@pytest.mark.parametrize("sigma", [0, 0.5])
@pytest.mark.parametrize(
    ("weights", "inputs", "size"),
    [
        (1, ScaledInputs(by=0.1), 0.1),
        (1, ScaledInputs(by=30), 30),
        (0.01, Standard(), 0.01),
        (1, Tenth(), 0.1),
    ],
)
def test_lasso_makes_the_same_fit_at_any_scale(weights, inputs, size, sigma):
    task = ScaledWeights(dim=8, of=Sparse(dim=8), by=weights)
    plain = sample_prompts(task.of, 13, Gaussian(), sigma, prompts=4)
    scaled = sample_prompts(task, 13, Gaussian(), sigma * size, prompts=4, inputs=inputs)
    expected, found = (predict(Lasso(ks=12), prompts)[:, -1] for prompts in (plain, scaled))
    np.testing.assert_allclose(found / size, expected, atol=1e-2)


def test_lasso_has_a_new_id_only_at_another_scale_and_stays_one_line(tmp_path):
    words = ("task=sparse", "task.dim=4", "baseline=[lasso]", "eval.ks=[8]", "eval.prompts=4")
    scales = ("test_inputs=scaled", "test_inputs.by=1,0.1", "sigma_test=0")
    record = sweep(tmp_path, "model=none", *words, *scales)
    assert load_results(tmp_path, record.id)["baseline.version"].tolist() == [1, 2]
    grid = ResultGrid.from_jobs("", record.jobs, Store.open(tmp_path))
    assert grid.rows.predictor_options.nunique() == 1


def test_lasso_gives_the_published_errors():
    found = evaluate(Lasso(ks=[5, 10]), sample_prompts(Sparse(dim=20), 11, prompts=600))
    assert (found.ci_low - 0.02 < [0.62, 0.08]).all()
    assert (found.ci_high + 0.02 > [0.62, 0.08]).all()


def test_a_greedy_tree_and_boosting_give_the_published_errors():
    prompts = sample_prompts(Tree(dim=20), 101, prompts=512, seed=1)
    for baseline, published in ((GreedyTree(ks=100), 0.80), (Boosting(ks=100), 0.62)):
        (found,) = evaluate(baseline, prompts).itertuples()
        assert found.ci_low < published < found.ci_high


@pytest.mark.parametrize("signs", [False, True])
def test_boosting_is_scikit_learns(signs):
    """At a demonstration: between two of them, the two place a split differently."""
    prompts = sample_prompts(Tree(dim=3), 30, Gaussian(), 0.5, prompts=8)
    xs, ys = prompts.xs, prompts.seen
    ours = Boosting(rounds=5, rate=0.3, depth=2, penalty=0, bins=64, signs=signs)
    theirs = GradientBoostingRegressor(n_estimators=5, max_depth=2, learning_rate=0.3, init="zero")
    shown = np.sign(xs) if signs else xs
    expected = [theirs.fit(x, y).predict(x[:1]).item() for x, y in zip(shown, ys, strict=True)]
    np.testing.assert_allclose(ours.fit_and_predict(xs, ys, xs[:, 0]), expected, atol=1e-5)


def test_a_fitted_network_gives_the_published_error():
    (found,) = evaluate(
        FittedNetwork(ks=100), sample_prompts(Relu(dim=20), 101, prompts=256)
    ).itertuples()
    assert found.ci_low < 0.17 < found.ci_high


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_fitted_network_agrees_with_scikit_learns():
    prompts = sample_prompts(Relu(dim=2), 41, prompts=12)
    theirs = fitted(MLPRegressor(solver="lbfgs", max_iter=60, random_state=0), prompts)
    assert np.mean((predict(FittedNetwork(ks=40), prompts)[:, -1] - theirs) ** 2) < 0.01


def test_kernel_ridge_is_a_gaussian_process():
    prompts = sample_prompts(Linear(dim=3), 6, Gaussian(), 0.5, prompts=4)
    theirs = GaussianProcessRegressor(DotProduct(0, "fixed"), alpha=0.25, optimizer=None)
    np.testing.assert_allclose(
        predict(KernelRidge(), prompts)[:, -1], fitted(theirs, prompts), atol=1e-7
    )


@pytest.mark.parametrize("penalty", [1e-2, 1.0])
def test_logistic_regression_is_scikit_learns(penalty):
    prompts = sample_prompts(Classification(dim=3), 17, SignFlip(), 0.1, prompts=10)
    estimator = {"_target_": "sklearn.linear_model.LogisticRegression", "C": 1 / penalty}
    theirs = Sklearn(estimator=estimator | {"fit_intercept": False, "tol": 1e-9}, ks=16)
    ours = predict(Logistic(penalty=penalty, ks=16), prompts)
    np.testing.assert_allclose(ours, predict(theirs, prompts), atol=1e-4)


@pytest.mark.parametrize("name", ["svm.LinearSVC", "naive_bayes.BernoulliNB"])
def test_any_classifier_is_a_baseline_for_classes_alone(name):
    baseline = Sklearn(estimator={"_target_": f"sklearn.{name}"}, ks=[1, 20])
    prompts = sample_prompts(Classification(dim=2), 21, prompts=40)
    np.testing.assert_array_equal(predict(baseline, prompts)[:, 1], prompts.seen[:, 0])
    assert evaluate(baseline, prompts).accuracy.iloc[-1] > 0.7
    with pytest.raises(UserError, match="not classes"):
        predict(baseline, sample_prompts(Linear(dim=2), 21, prompts=2))
