"""A predictor that reads what it may not is refused, and nothing is stored."""

import numpy as np
import pytest

from icl_noise import UserError, data, evaluate, sample_prompts
from icl_noise.predictors import Averaging, Baseline
from icl_noise.store.layout import Store
from icl_noise.sweep.worker import run_job
from tests.helpers import SPECK, job, stamps


def honest(xs, ys):
    return Averaging().predict(xs, ys)


class Gives:
    def __init__(self, predict, costly):
        self.predict, self.costly = predict, costly


def jitter(ys, rng=np.random.default_rng(0)):  # noqa: B008
    return rng.standard_normal(ys.shape)


LEAKS = {
    "its own label": lambda xs, ys: ys,
    "a little of it": lambda xs, ys: honest(xs, ys) + 0.01 * ys,
    "at one k": lambda xs, ys: np.where(np.arange(9) == 3, ys, honest(xs, ys)),
    "the next label": lambda xs, ys: np.roll(ys, -1, axis=1),
    "the next input": lambda xs, ys: np.roll(xs[..., 0], -1, axis=1),
    "a fit to all": lambda xs, ys: (xs @ np.linalg.pinv(xs) @ ys[..., None])[..., 0],
    "at random": lambda xs, ys: np.where(jitter(ys) > -1.5, ys, -ys),
    "under jitter": lambda xs, ys: ys + 0.3 * jitter(ys),
}
PROMPTS = [
    sample_prompts(data.Linear(dim=2), 9, data.Gaussian(), 0.5, prompts=8),
    sample_prompts(data.Classification(dim=2), 9, data.SignFlip(), 0.2, prompts=8),
]


@pytest.mark.parametrize("costly", [False, True])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_is_refused(leak, costly):
    for prompts in PROMPTS:
        with pytest.raises(UserError, match="Gives is not causal"):
            evaluate(Gives(LEAKS[leak], costly), prompts)


@pytest.mark.parametrize(
    "predict",
    [
        honest,
        lambda xs, ys: honest(xs, ys) + jitter(ys),
        lambda xs, ys: np.sign(honest(xs, ys) + jitter(ys)),
        lambda xs, ys: honest(xs, ys) + (jitter(ys) > 2.5),
    ],
)
def test_an_honest_one_is_not_even_if_it_is_random(predict):
    for prompts in PROMPTS:
        assert len(evaluate(Gives(predict, False), prompts)) == 9


class LeaksInBulk(Baseline):
    def predict(self, xs, ys):
        return honest(xs, ys)

    def predict_many(self, xs, ys):
        return ys


class LeaksUnderNoise(Baseline):
    leaks: bool = False

    def told(self, noise_mean_square):
        return type(self)(leaks=noise_mean_square > 0)

    def predict(self, xs, ys):
        return ys if self.leaks else honest(xs, ys)


class CostlyLeak(LeaksUnderNoise):
    costly = True


def job_with(kind):
    return job(*SPECK, f"+baseline.mine._target_={__name__}.{kind.__name__}")


@pytest.mark.parametrize("kind", [LeaksInBulk, LeaksUnderNoise, CostlyLeak])
def test_its_job_stores_nothing(kind, tmp_path):
    with pytest.raises(UserError, match="is not causal"):
        run_job(job_with(kind), Store.create(tmp_path), lambda history: None)
    assert not stamps(tmp_path, "runs/*", "baselines/*")


def test_one_that_was_stored_unchecked_is_not_served(tmp_path, monkeypatch):
    asked = job_with(LeaksUnderNoise), Store.create(tmp_path), lambda history: None
    with monkeypatch.context() as patch:
        patch.setattr("icl_noise.sweep.subjects.check_causal", lambda *given: None)
        run_job(*asked)
    for mark in tmp_path.glob("baselines/*/causal/*"):
        mark.unlink()
    with pytest.raises(UserError, match=r"is not causal at sigma 0\.5"):
        run_job(*asked)
