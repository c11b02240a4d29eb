"""Expected targets leave the objective as it is."""

import numpy as np
import pytest
import torch
from scipy import stats

from icl_noise import UserError, data
from icl_noise.models.network import Network
from icl_noise.predictors import LeastSquares, Ridge
from icl_noise.specs import TrainSpec
from icl_noise.training.batches import Batch, make_batch
from icl_noise.training.targets import check_target
from tests.helpers import NOISES, job, noise_named

SMALL = ("recipe=precise", "task.dim=2", "train.points=6", "model.layers=1", "model.width=8")
TIGHT = ["gaussian", "laplace", "student_t", "cauchy"]
EXACT = [*TIGHT, "random_sigma", "uniform", "exponential", "mixture"]


def spec_of(*overrides, **changes):
    spec = job(*SMALL, *overrides).train
    recipe = spec.recipe.model_copy(update=changes.pop("recipe", {}))
    return TrainSpec(**dict(spec) | changes | {"recipe": recipe})


def arrays(batch):
    return batch.xs.double().numpy(), batch.seen.double().numpy()


@pytest.mark.parametrize("task", ["linear", "polynomial"])
def test_the_targets_are_least_squares_on_clean_labels_or_ridge_on_seen_ones(task):
    spec = spec_of(f"task={task}", "sigma_train=0.5")
    batch = make_batch(spec, 0)
    xs, seen = arrays(batch)
    features = spec.task.features(xs)
    exact = LeastSquares().predict(features, batch.labels.double().numpy())
    np.testing.assert_allclose(batch.targets, exact, atol=2e-3)
    tight = make_batch(
        spec_of(f"task={task}", "sigma_train=0.5", recipe={"target": "given_seen"}), 0
    )
    np.testing.assert_allclose(
        tight.targets, Ridge(penalty=0.25).predict(features, seen), atol=1e-4
    )
    plain = make_batch(spec_of(f"task={task}", "sigma_train=0.5", recipe={"target": "label"}), 0)
    for found in (batch, tight):
        torch.testing.assert_close(found[:3], plain[:3], rtol=0, atol=0)


def largest_bias(spec, steps=1):
    """Of the gradient of a readout of the seen labels, in standard errors.

    The gradient's change is the mean of (label - target) times a function of what the model sees.
    """
    batch = Batch(*map(torch.cat, zip(*(make_batch(spec, i) for i in range(steps)), strict=True)))
    xs, seen = arrays(batch)
    change = ((batch.labels - batch.targets) * batch.scored).double().numpy()
    views = [
        np.tanh(Ridge(penalty=p).predict(xs, seen.clip(-c, c))) for p in (0.1, 3) for c in (1, 50)
    ]
    terms = np.array([(change * view).sum(axis=1) for view in views])
    return np.max(np.abs(terms.mean(axis=1)) / (terms.std(axis=1) / np.sqrt(len(xs))))


@pytest.mark.parametrize(
    ("noise", "target"),
    [*((name, "given_clean") for name in NOISES), *((name, "given_seen") for name in EXACT)],
)
def test_a_valid_target_leaves_the_expected_gradient(noise, target):
    slow = noise == "mixture" or (target == "given_seen" and noise in ("uniform", "exponential"))
    recipe = {"target": target, "batch_size": 2_000 if slow else 20_000}
    noise = noise_named(noise)
    assert largest_bias(spec_of(noise=noise, sigma=0.5, recipe=recipe)) < 4


def test_a_mixture_of_such_noises_may_use_the_tighter_target():
    spec = spec_of(
        noise=data.Mixture(kinds=TIGHT),
        sigma=1,
        recipe={"target": "given_seen", "batch_size": 4_000},
    )
    assert check_target(spec) is None
    assert largest_bias(spec) < 4


EDGED = [
    (data.Uniform(), stats.uniform(-0.5 * 3**0.5, 3**0.5)),
    (data.Uniform(form="positive"), stats.uniform(0, 0.5)),
    (data.Exponential(), stats.expon(-0.5, 0.5)),
    (data.Exponential(centred=False), stats.expon(0, 0.5)),
]


@pytest.mark.parametrize(("noise", "density"), EDGED)
def test_with_one_unknown_candidates_give_the_posterior_mean(noise, density):
    batch = make_batch(
        spec_of("task.dim=1", noise=noise, sigma=0.5, recipe={"target": "given_seen"}), 0
    )
    xs, seen = arrays(batch)
    weights = np.linspace(-5, 5, 4001)
    labels = xs * weights
    mass = np.cumprod(density.pdf(seen[..., None] - labels), axis=1) * stats.norm.pdf(weights)
    exact = (mass[:, :-1] * labels[:, 1:]).sum(axis=-1) / mass[:, :-1].sum(axis=-1)
    targets, clean = batch.targets[:, 1:].numpy(), batch.labels[:, 1:].numpy()
    assert np.mean((targets - exact) ** 2) < 0.01 * np.mean((clean - exact) ** 2)
    assert not batch.targets[:, 0].any()


@pytest.mark.parametrize("noise", [data.Uniform(), data.Exponential()])
def test_few_candidates_leave_the_expected_gradient_too(noise, monkeypatch):
    monkeypatch.setattr("icl_noise.training.targets._CANDIDATES", 3)
    spec = spec_of(noise=noise, sigma=0.5, recipe={"target": "given_seen", "batch_size": 1})
    # A batch shares its candidates, so the batches are independent and their prompts are not.
    assert largest_bias(spec, steps=400) < 4


def test_that_check_catches_ridge_as_the_target_under_other_noise(monkeypatch):
    monkeypatch.setattr(
        "icl_noise.training.targets._draw_variances", lambda n, s, e, rng: 0 * e + s**2
    )
    recipe = {"target": "given_seen", "batch_size": 20_000}
    assert largest_bias(spec_of(noise=data.SignFlip(), sigma=0.3, recipe=recipe)) > 10


def test_a_networks_gradient_has_the_same_mean_and_less_noise():
    def gradients(target):
        spec = spec_of("sigma_train=0.5", recipe={"target": target, "batch_size": 64})
        model = Network(spec.make_layout())
        for step in range(40):
            batch = make_batch(spec, step)
            loss = (model(batch.xs, batch.seen) - batch.targets).square().mean()
            yield torch.autograd.grad(loss, model.read_in.weight)[0].flatten().numpy()

    label, expected = (np.array([*gradients(target)]) for target in ("label", "given_seen"))
    change = label - expected
    assert np.abs(change.mean(axis=0) / change.std(axis=0) * np.sqrt(40)).max() < 4
    assert expected.var(axis=0).sum() < 0.8 * label.var(axis=0).sum()


@pytest.mark.parametrize("noise", sorted(set(NOISES) - set(EXACT)))
def test_the_tighter_target_is_refused_where_it_would_teach_ridge(noise):
    spec = spec_of(noise=noise_named(noise), sigma=0.5, recipe={"target": "given_seen"})
    assert "it would teach ridge" in check_target(spec)


def test_a_job_with_such_a_target_is_refused():
    with pytest.raises(UserError, match=r"recipe\.target=given_seen: it would teach ridge"):
        job(*SMALL, "noise=poisson", "sigma_train=0.5", "recipe.target=given_seen")


class Shuffled(data.Noise):
    def corrupt(self, clean, sigma, label_std, rng):
        return rng.permuted(clean, axis=1)


class Signs(data.Linear):
    def labels(self, xs, rng):
        return np.sign(super().labels(xs, rng))


def test_a_noise_that_shows_later_labels_is_refused_and_another_prior_uses_the_label():
    assert "shows later labels" in check_target(spec_of(noise=Shuffled(), sigma=1))
    batch = make_batch(spec_of(task=Signs(dim=2)), 0)
    assert batch.targets.equal(batch.labels)
