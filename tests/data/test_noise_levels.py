"""What baselines are told of the noise, against closed forms."""

import math

import numpy as np
import pytest

from icl_noise import UserError, data, evaluate, predict, sample_prompts
from icl_noise.predictors import KernelRidge, LeastSquares, Ridge
from tests.helpers import cell, job

THIRD, LINEAR = data.ScaledInputs(by=1 / 3), data.Linear(dim=5)


class Triple(data.Noise):
    def corrupt(self, clean, sigma, label_std, rng):
        return clean + 3 * sigma * rng.standard_normal(clean.shape)


class TripleUniform(data.Uniform):
    def corrupt(self, clean, sigma, label_std, rng):
        return super().corrupt(clean, 3 * sigma, label_std, rng)


class Says(Triple):
    times: float

    def mean_square(self, sigma, label_std, points):
        return self.times * sigma**2


class ByInput(data.Noise):
    def corrupt_both(self, xs, clean, sigma, label_std, rng):
        return xs, clean + sigma * xs[..., 0] * rng.standard_normal(clean.shape)

    def mean_square(self, sigma, label_std, points):
        return sigma**2


class Heavy(data.Noise):
    df: float

    def corrupt(self, clean, sigma, label_std, rng):
        return clean + sigma * rng.standard_t(self.df, clean.shape)


class HonestlyHeavy(Heavy):
    def mean_square(self, sigma, label_std, points):
        return sigma**2 * self.df / (self.df - 2) if self.df > 2 else math.inf


class Doubled(data.Inputs):
    def shift(self, base, rng):
        return 2 * base, base


@pytest.mark.parametrize(
    ("noise", "changes", "expected"),
    [
        (data.InputDependent(), {"inputs": THIRD}, 1 / 9),
        (data.InputDependent(follows="norm"), {"inputs": THIRD}, 1 / 9),
        (data.InputDependent(), {"inputs": Doubled()}, 4),
        (data.Multiplicative(), {"inputs": Doubled()}, 4 * 5),
        (data.InputOutliers(count=2), {"inputs": THIRD}, 5 * 2 / 10),
        (data.InputOutliers(count=2), {"task": data.Sparse(dim=5), "inputs": THIRD}, 3 * 2 / 10),
        (data.Mixture(kinds=["input_dependent", "gaussian"], spread=0), {"inputs": THIRD}, 5 / 9),
        (data.Positional(count=5, where="last", kind="input_dependent"), {"inputs": THIRD}, 1 / 18),
        (data.WorstCase(count=1, against="a"), {"task": data.Classification(dim=5)}, 4 / 10),
        (Triple(), {}, 9),
        (TripleUniform(), {}, 9),
        (data.Positional(count=5, where="last", kind=Triple()), {}, 9 / 2),
        (ByInput(), {"inputs": THIRD}, 1 / 9),
        (Heavy(df=5), {}, 5 / 3),
    ],
)
def test_it_is_that_of_the_cell_whose_id_moves(noise, changes, expected):
    before = cell(1, noise=noise, **changes)
    assert before.noise_mean_square == pytest.approx(expected, rel=0.03)
    assert before.resolve_version().id != before.id


@pytest.mark.parametrize(
    ("noise", "changes"),
    [
        (data.InputDependent(), {"inputs": data.Skewed()}),
        (data.InputDependent(follows="half_space"), {"inputs": THIRD}),
        (data.InputOutliers(count=2), {}),
        (data.Mixture(), {}),
        (data.WorstCase(count=1, against="a"), {}),
        (Says(times=9), {}),
        (ByInput(), {}),
        *((HonestlyHeavy(df=df), {}) for df in (1, 2.1, 2.5, 3)),
    ],
)
def test_a_formula_that_holds_keeps_its_value_and_its_id(noise, changes):
    before = cell(0.5, noise=noise, **changes)
    assert before.resolve_version() == before


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (Says(times=8), r"Says.mean_square is 8, but .* of (8\.9|9)"),
        (Says(times=10), "Says.mean_square is 10"),
        (Says(times=0), "Says.mean_square is 0"),
        (Says(times=-1), "Says.mean_square is -1"),
        (data.Mixture(kinds=[Says(times=1), "cauchy"]), "Says.mean_square"),
        (Heavy(df=1), "too unsteady"),
        (Heavy(df=1.5), "too unsteady"),
    ],
)
@pytest.mark.parametrize("inputs", [data.Standard(), THIRD])
def test_a_false_one_is_refused(noise, message, inputs):
    with pytest.raises(UserError, match=message):
        sample_prompts(LINEAR, 11, noise, 1, prompts=2, inputs=inputs)


@pytest.mark.parametrize("told", [Ridge(), KernelRidge()])
def test_baselines_get_it(told):
    prompts = sample_prompts(LINEAR, 11, data.InputDependent(), 1, prompts=256, inputs=THIRD)
    np.testing.assert_allclose(
        predict(told, prompts), predict(Ridge(penalty=1 / 9), prompts), atol=1e-7
    )
    assert (evaluate(told, prompts).error <= evaluate(LeastSquares(), prompts).error)[3:].all()


def test_a_job_measures_it():
    asked = ("task.dim=5", "train.points=11", "sigma_test=[0,1]")
    clean, noisy = job(*asked, f"noise._target_={__name__}.Triple").cells
    assert (clean.version, noisy.version) == (1, 2)
    assert Ridge().for_cell(noisy).penalty == pytest.approx(9, rel=0.02)
    with pytest.raises(UserError, match=r"Says\.mean_square is 1,"):
        job(*asked, f"noise._target_={__name__}.Says", "+noise.times=1")
