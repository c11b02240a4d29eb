"""`recipe.stretch` changes which prompts count, and not what is best on any of them."""

import numpy as np
import pytest
import torch

from icl_noise import UserError
from icl_noise.models.network import Network
from icl_noise.training.batches import make_batch
from icl_noise.training.step import Optimiser, Stepper
from tests.helpers import job

CUBIC = ("task=polynomial", "task.degree=3", "task.dim=1", "model.layers=1", "model.width=8")


def batches(*words):
    specs = (job(*CUBIC, *words, f"recipe.stretch={by}").train for by in ("null", 2))
    return [make_batch(spec, 0) for spec in specs]


def test_inputs_are_wider_and_a_query_counts_by_the_inverse_of_its_size():
    plain, wide = batches()
    assert wide.xs.equal(2 * plain.xs)
    assert plain.counted.eq(1).all()
    x = wide.xs[..., 0].double()
    np.testing.assert_allclose(wide.counted, 1 / (0.1 + (x**2 + x**4 + x**6) / 19), rtol=1e-5)


def test_noise_keeps_the_size_that_it_has_in_a_test():
    plain, wide = (b.seen - b.labels for b in batches("noise=salt_pepper", "sigma_train=0.5"))
    assert plain.any()
    torch.testing.assert_close(wide, plain, atol=1e-2, rtol=0)


def test_the_weights_are_in_the_objective_and_not_in_the_stored_loss():
    spec = job(*CUBIC, "recipe.stretch=2").train
    batch = make_batch(spec, 0)

    def stepped(given):
        model = Network(spec.make_layout())
        return Stepper(spec, model, Optimiser(model, spec), False)(0, given), model.read_in.weight

    (loss, weights), (same, other) = stepped(batch), stepped(batch._replace(counted=batch.scored))
    assert loss == same
    assert not weights.equal(other)


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("task=tree", "not known to be Gaussian"),
        ("inputs=skewed", "needs inputs=standard"),
        ("noise=input_outliers sigma_train=1", "may depend on the inputs' size"),
    ],
)
def test_it_is_refused_where_it_could_change_the_best_predictor(words, why):
    with pytest.raises(UserError, match=rf"recipe\.stretch=1\.5: .*{why}"):
        job("recipe.stretch=1.5", *words.split())
