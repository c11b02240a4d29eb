import numpy as np
import pytest
import torch
from transformers import GPT2Config, GPT2Model

from icl_noise.models.network import Network, interleave_tokens, pack_tokens
from tests.helpers import job

RNG = np.random.default_rng(0)
XS, YS = RNG.standard_normal((4, 11, 5)), RNG.standard_normal((4, 11))


@pytest.mark.parametrize(("size", "millions"), [("tiny", 0.2), ("small", 1.2), ("standard", 9.5)])
def test_parameter_counts(size, millions):
    model = Network(job(f"model={size}", "recipe=paper").train.make_layout())
    assert isinstance(model.backbone, GPT2Model)
    assert round(sum(weight.numel() for weight in model.parameters()) / 1e6, 1) == millions


def test_tokens():
    xs, ys = torch.tensor([[[1.0, 2], [3, 4]]]), torch.tensor([[5.0, 6]])
    assert interleave_tokens(xs, ys).tolist() == [[[1, 2], [5, 0], [3, 4]]]
    assert pack_tokens(xs, ys).tolist() == [[[1, 2, 0, 0, 0], [3, 4, 1, 2, 5]]]


def test_it_computes_what_a_stock_gpt2_does():
    model = Network(job("task.dim=5", "recipe=paper", "recipe.init_std=0.2").train.make_layout())
    sizes = {"n_layer": 3, "n_head": 2, "n_embd": 64, "n_positions": 22, "vocab_size": 1}
    stock = GPT2Model(GPT2Config(**sizes, attn_implementation="eager")).eval()
    stock.load_state_dict(model.backbone.state_dict())
    xs, ys = torch.tensor(XS).float(), torch.tensor(YS).float()
    tokens = torch.zeros(4, 22, 5)
    tokens[:, ::2], tokens[:, 1::2, 0] = xs, ys
    hidden = stock(inputs_embeds=model.read_in(tokens)).last_hidden_state
    torch.testing.assert_close(model.train()(xs, ys), model.read_out(hidden)[:, ::2, 0])


def test_initial_weights_follow_the_seed_and_not_the_noise():
    def weights(*overrides):
        return torch.nn.utils.parameters_to_vector(
            Network(job(*overrides).train.make_layout()).parameters()
        )

    assert weights().equal(weights("noise=poisson", "sigma_train=0.5"))
    assert not weights().equal(weights("seed=1"))
