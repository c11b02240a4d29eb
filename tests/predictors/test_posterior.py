"""The floor, against numerical integration over the weights with SciPy's densities."""

import math

import numpy as np
import pytest
from scipy import stats

from icl_noise import UserError, data, evaluate, load_prompts, load_results, predict, sample_prompts
from icl_noise.predictors import Huber, PosteriorMean, Ridge
from tests.helpers import sweep

SIGMA = 0.8
DENSITIES = [
    (data.Gaussian(), stats.norm(scale=SIGMA)),
    (data.Uniform(), stats.uniform(-math.sqrt(3) * SIGMA, math.sqrt(12) * SIGMA)),
    (data.Uniform(form="positive"), stats.uniform(0, SIGMA)),
    (data.Exponential(), stats.expon(-SIGMA, SIGMA)),
    (data.Exponential(centred=False), stats.expon(0, SIGMA)),
    (data.Laplace(), stats.laplace(scale=SIGMA / math.sqrt(2))),
    (data.StudentT(), stats.t(3, scale=SIGMA / math.sqrt(3))),
    (data.Cauchy(), stats.cauchy(scale=SIGMA)),
]


def integrated(prompts, density, k):
    dim = prompts.xs.shape[-1]
    axis = np.linspace(-5, 5, {1: 2_001, 2: 251}[dim])
    weights = np.stack(np.meshgrid(*[axis] * dim), axis=-1).reshape(-1, dim)
    prior = np.exp(-(weights**2).sum(axis=1) / 2)
    for xs, ys in zip(prompts.xs, prompts.seen, strict=True):
        mass = prior * density.pdf(ys[:k] - weights @ xs[:k].T).prod(axis=1)
        yield mass @ weights @ xs[k] / mass.sum()


@pytest.mark.parametrize(("dim", "k"), [(2, 1), (2, 5)])
@pytest.mark.parametrize(("noise", "density"), DENSITIES)
def test_it_is_the_integral(noise, density, dim, k):
    prompts = sample_prompts(data.Linear(dim=dim), k + 1, noise, SIGMA, prompts=12)
    ours = predict(PosteriorMean(ks=k, sweeps=600), prompts)[:, k]
    tolerance = 1e-4 if noise == data.Gaussian() else 0.04
    assert np.sqrt(np.mean((ours - list(integrated(prompts, density, k))) ** 2)) < tolerance


@pytest.mark.parametrize(("noise", "density"), [DENSITIES[i] for i in (1, 3, 7)])
def test_its_own_error_is_its_distance_from_the_integral(noise, density):
    prompts = sample_prompts(data.Linear(dim=1), 6, noise, SIGMA, prompts=512)
    floor = PosteriorMean(ks=5)
    distance = np.mean((predict(floor, prompts)[:, 5] - list(integrated(prompts, density, 5))) ** 2)
    ((own, error),) = evaluate(floor, prompts)[["own_error", "error"]].to_numpy()
    assert 0.5 < own / distance < 2
    assert distance < 0.02 * error


@pytest.mark.parametrize(
    "noise", [data.Uniform(), data.Exponential(), data.Laplace(), data.Cauchy()]
)
@pytest.mark.parametrize("sigma", [1e-4, 100])
def test_no_opponent_beats_it_at_extreme_sigmas(noise, sigma):
    prompts = sample_prompts(data.Linear(dim=4), 17, noise, sigma, prompts=512)
    floor, *others = (
        evaluate(predictor, prompts).error.iloc[-1]
        for predictor in (PosteriorMean(ks=16), Huber(ks=16), Ridge(penalty=sigma**2))
    )
    assert floor < 1.02 * min(others)


def test_under_faint_cauchy_noise_it_is_what_chains_from_the_true_weights_give():
    """The true weights are a draw from the posterior, so those chains need no burn-in."""
    dim, k, sigma, rng = 8, 24, 0.01, np.random.default_rng(0)
    prompts = sample_prompts(data.Linear(dim=dim), k + 1, data.Cauchy(), sigma, prompts=128)
    xs, ys, means = prompts.xs[:, :k], prompts.seen[:, :k, None], []
    weights = np.linalg.pinv(prompts.xs) @ prompts.clean[..., None]
    for _ in range(300):
        precisions = rng.chisquare(2, ys.shape) / (sigma**2 + (ys - xs @ weights) ** 2)
        covariance = np.linalg.inv(xs.mT @ (precisions * xs) + np.eye(dim))
        mean = covariance @ xs.mT @ (precisions * ys)
        weights = mean + np.linalg.cholesky(covariance) @ rng.standard_normal(mean.shape)
        means.append((prompts.xs[:, k:] @ mean)[:, 0, 0])
    expected, found = np.mean(means, axis=0), predict(PosteriorMean(ks=k), prompts)[:, k]
    assert np.mean((found - expected) ** 2) < 0.02 * np.mean((expected - prompts.clean[:, k]) ** 2)


def test_where_the_chains_do_not_agree_there_is_no_floor(tmp_path, caplog):
    """With two demonstrations to spare, they stick in different guesses of which are outliers."""
    asked = ("model=none", "task.dim=8", "test_noise=cauchy", "sigma_test=1e-4", "eval.prompts=256")
    floor = ("baseline=[zero,posterior_mean]", "baseline.posterior_mean.sweeps=8", "eval.ks=[1,10]")
    sweep(tmp_path, *asked, *floor)
    rows = load_results(tmp_path)
    assert rows.k[rows.predictor == "posterior_mean"].tolist() == [1]
    assert set(rows.k[rows[["floor", "excess", "median_excess"]].notna().any(axis=1)]) == {1}
    assert "no floor and no excess at sigma 0.0001, k = 10" in caplog.text
    prompts, same = load_prompts(rows.cell_id[0], tmp_path), PosteriorMean(ks=10, sweeps=8)
    assert evaluate(same, prompts).empty
    assert np.isnan(predict(same, prompts)).all()


def test_under_gaussian_noise_it_is_exact_at_every_k():
    prompts = sample_prompts(data.Polynomial(dim=2, degree=2), 9, data.Gaussian(), 0.5, prompts=8)
    np.testing.assert_array_equal(predict(PosteriorMean(), prompts), predict(Ridge(), prompts))
    assert evaluate(PosteriorMean(), prompts).own_error.tolist() == [0] * 9


def test_against_the_noisy_label_it_adds_the_mean_of_the_noise():
    asked = (data.Linear(dim=2), 4, data.Exponential(centred=False), SIGMA)
    clean, noisy = (
        predict(PosteriorMean(), sample_prompts(*asked, prompts=4, target=target))
        for target in ("clean", "noisy")
    )
    np.testing.assert_allclose(noisy, clean + SIGMA)


class Wider(data.Gaussian):
    def corrupt(self, clean, sigma, label_std, rng):
        return super().corrupt(clean, 2 * sigma, label_std, rng)


@pytest.mark.parametrize(
    "noise", [data.Poisson(), data.Multiplicative(), data.SignFlip(), data.Mixture(), Wider()]
)
def test_where_it_is_not_known_nothing_stands_in(noise):
    with pytest.raises(UserError, match=f"the floor is not known under {noise.name} noise"):
        predict(PosteriorMean(), sample_prompts(data.Linear(dim=2), 4, noise, 0.5, prompts=2))
