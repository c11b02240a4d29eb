import numpy as np
import pytest
import torch

from icl_noise import UserError, sample_prompts
from icl_noise.data import Linear
from icl_noise.models.network import Network
from icl_noise.store.files import read_json
from tests.helpers import job, run


@pytest.mark.parametrize(
    ("words", "dim"),
    [
        *((f"model={size}", 20) for size in ("deep", "standard", "compact")),
        ("model=deep", 40),
        ("model=small model.heads=16", 20),
    ],
)
def test_a_labels_token_starts_with_a_copy_of_its_own_input(words, dim):
    """From `compact` on, they have heads narrower than an input."""
    spec = job(*words.split(), "model.layers=1", f"task.dim={dim}", "train.points=21").train
    prompts = sample_prompts(Linear(dim=dim), 21, prompts=64)
    hidden = (
        Network(spec.make_layout()).record_activations(prompts.xs, prompts.seen).hidden[:, 1, 1::2]
    )
    # Without each position's mean, a linear map of the label's token should give its input.
    tokens, inputs = (
        (part - part.mean(axis=0)).reshape(64 * 20, -1) for part in (hidden, prompts.xs[:, :-1])
    )
    fitted = tokens @ np.linalg.lstsq(tokens, inputs, rcond=None)[0]
    assert ((fitted - inputs) ** 2).mean(axis=0).max() < 0.4


def test_it_knows_nothing_of_the_task_and_every_weight_is_trained():
    tasks = ("linear", "tree", "classification")
    first, *others = (
        Network(job(f"task={t}", "task.dim=4", "train.points=9").train.make_layout()) for t in tasks
    )
    for network in others:
        torch.testing.assert_close(network.state_dict(), first.state_dict(), rtol=0, atol=0)
    ordinary = Network(
        job("task.dim=4", "train.points=9", "recipe.start=random").train.make_layout()
    )
    assert [(w.shape, w.requires_grad) for w in first.parameters()] == [
        (w.shape, w.requires_grad) for w in ordinary.parameters()
    ]


def test_it_learns_where_an_ordinary_start_does_not_yet(tmp_path):
    def error(start):
        words = ("model.layers=2", "model.expansion=1", "task.dim=5", "train.steps=120")
        test = ("sigma_test=0", "baseline=[]", "eval.prompts=256", "runtime.threads=1")
        folder = run(tmp_path, *words, *test, f"recipe.start={start}")
        return read_json(folder.summary(*folder.list_cell_ids()))["by_k"]["error"][-1]

    assert error("paired") < 0.6 * error("random")


@pytest.mark.parametrize(
    ("words", "tokens", "start"),
    [
        ("", "interleaved", "paired"),
        ("train.init_from=pretrained_packed", "packed", "random"),
        ("recipe.read_in=packed", "packed", "random"),
        ("recipe=paper", "interleaved", "random"),
        ("architecture=looped", "packed", "random"),
        ("architecture=lstm recipe.read_in=interleaved", "interleaved", "random"),
    ],
)
def test_the_architecture_decides_what_auto_is(words, tokens, start):
    settings = job(*words.split()).record.settings
    assert (settings["recipe.read_in"], settings["recipe.start"]) == (tokens, start)


@pytest.mark.parametrize("word", ["architecture=mamba", "recipe.read_in=packed"])
def test_a_paired_start_that_cannot_be_had_is_refused(word):
    with pytest.raises(UserError, match="start=paired needs architecture=gpt2"):
        job("recipe.start=paired", word)
