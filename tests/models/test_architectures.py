import numpy as np
import pytest
import torch
from torch import nn

from icl_noise import UserError, load_model, look_inside, predict, sample_prompts
from icl_noise.data import Linear
from icl_noise.models.backbones import run_mamba_mixer
from icl_noise.models.network import Network
from icl_noise.store.files import read_json
from icl_noise.store.results import read_history
from icl_noise.training.step import Optimiser
from tests.helpers import ROOT, SPECK, grid, job, run

NAMES = sorted(path.stem for path in (ROOT / "conf" / "architecture").iterdir())
SMALL = (*SPECK, "model.layers=2", "runtime.threads=1")
PROMPTS = sample_prompts(Linear(dim=2), 11, prompts=3)


def own(module):
    target = "architecture._target_=icl_noise.models.Module"
    return target, f"+architecture.module={__name__}.{module}"


class Dropping(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mix, self.drop = nn.Linear(width, width), nn.Dropout(0.5)

    def forward(self, tokens):
        return self.drop(self.mix(tokens)).cumsum(dim=1)


class Peeking(Dropping):
    def forward(self, tokens):
        return self.mix(tokens).roll(-1, dims=1)


def network(name, *more):
    return Network(job(*SMALL, f"architecture={name}", *more).train.make_layout()).eval()


@pytest.mark.parametrize("read_in", ["packed", "interleaved"])
@pytest.mark.parametrize("name", NAMES)
def test_it_is_causal_and_shows_its_inside(name, read_in):
    model = network(name, f"recipe.read_in={read_in}")
    before = model.predict(PROMPTS.xs, PROMPTS.seen)
    xs, ys = PROMPTS.xs + (np.arange(11) > 5)[:, None], PROMPTS.seen + (np.arange(11) >= 5)
    after = model.predict(xs, ys)
    np.testing.assert_allclose(after[:, :6], before[:, :6], atol=1e-6)
    assert (after[:, 6:] != before[:, 6:]).all()
    assert model.explain_bad_backbone() is None

    inside, tokens = (
        model.record_activations(PROMPTS.xs, PROMPTS.seen),
        11 if read_in == "packed" else 21,
    )
    assert inside.hidden.shape == (3, 3, tokens, 16)
    np.testing.assert_allclose(inside.predictions[:, -1], before, atol=1e-5)
    assert np.abs(inside.predictions[:, 0] - before).max() > 1e-5
    pushed = model.record_activations(PROMPTS.xs, PROMPTS.seen + np.eye(11)[4]).hidden[:, 0]
    np.testing.assert_array_equal(
        (pushed != inside.hidden[:, 0]).any(axis=-1), inside.label_in == 4
    )
    assert (inside.attention is not None) == model.layout.architecture.has_attention
    if inside.attention is not None:
        assert inside.attention.shape == (3, 2, 2, tokens, tokens)
        assert not np.triu(inside.attention, 1).any()
        assert name == "linear_attention" or np.allclose(inside.attention.sum(axis=-1), 1)


@pytest.mark.parametrize(
    "words", [*([f"architecture={n}"] for n in NAMES[1:]), own("Dropping")], ids=str
)
def test_it_resumes_bit_for_bit(tmp_path, words):
    def stop(history):
        if len(history["loss"]) > 10:
            raise KeyboardInterrupt

    words = (
        *SMALL,
        *words,
        "train.steps=12",
        "runtime.checkpoint_seconds=0",
        "sigma_test=0",
        "baseline=[]",
    )
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "broken", *words, on_history=stop)
    assert list(tmp_path.glob("broken/runs/*/checkpoint.safetensors"))
    broken, whole = (run(tmp_path / name, *words) for name in ("broken", "whole"))
    assert broken.weights.read_bytes() == whole.weights.read_bytes()
    assert read_history(broken).equals(read_history(whole))


@pytest.mark.parametrize("name", NAMES)
def test_it_learns(tmp_path, name):
    words = (
        "task.dim=1",
        "train.points=5",
        "recipe.batch_size=64",
        f"train.steps={160 if name == 'gpt2' else 80}",  # its first layer only pairs the tokens
        "sigma_test=0",
    )
    folder = run(tmp_path, *SMALL, f"architecture={name}", *words, "eval.prompts=256")
    (cell_id,) = folder.list_cell_ids()
    assert read_json(folder.summary(cell_id))["by_k"]["error"][-1] < 0.45


def test_mamba_on_a_cpu_is_hugging_faces():
    mixer = network("mamba").backbone.layers[0].mixer
    hidden = torch.randn(2, 9, 16, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(run_mamba_mixer(mixer, hidden), type(mixer).forward(mixer, hidden))


def test_looping_adds_no_parameters():
    sizes = {
        n: sum(w.numel() for w in network("looped", f"model.layers={n}").parameters())
        for n in (1, 5)
    }
    assert sizes[1] == sizes[5]


def test_muon_moves_a_linear_layer_as_torchs_does():
    words = ("recipe.clip=null", "recipe.muon.iterations=12", "recipe.muon.tuned_for_steps=null")
    spec = job(*SMALL, "architecture=llama", "recipe=fast", *words).train
    model = Network(spec.make_layout())
    model(torch.randn(8, 11, 2), torch.randn(8, 11)).square().mean().backward()
    weight = model.backbone.layers[0].mlp.up_proj.weight
    weight.grad, before = torch.randn(weight.shape), weight.detach().clone()
    left, _, right = torch.linalg.svd(weight.grad, full_matrices=False)
    Optimiser(model, spec).step(1.0, torch.float32)
    expected = 0.02 * 0.35 * (weight.shape[0] / weight.shape[1]) ** 0.5 * left @ right
    assert (before - weight - expected).norm() < 0.35 * expected.norm()


def test_a_module_that_sees_ahead_is_refused(tmp_path):
    with pytest.raises(UserError, match="peeking: it is not causal"):
        run(tmp_path, *SMALL, *own("Peeking"))


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["architecture=lstm", "model.heads=4"], "makes no difference to architecture=lstm"),
        ([*own("Dropping"), "+architecture.arguments.depth=2"], "unexpected keyword"),
        (own("own"), "subclass of torch.nn.Module"),
        (["architecture=mamba", "measurements=attention", "sigma_test=1"], "mamba has none"),
    ],
)
def test_bad_choices_are_refused(words, why):
    with pytest.raises(UserError, match=why):
        grid(*words)


def test_the_shipped_model_gets_better_layer_by_layer():
    model = load_model("pretrained")
    prompts = sample_prompts(model.task, 41, prompts=8)
    inside = look_inside(model, prompts)
    errors = ((inside.predictions - prompts.clean[:, None]) ** 2)[..., 30:].mean(axis=(0, 2)) / 20
    assert errors[0] > 0.5 > 0.01 > errors[-1]
    np.testing.assert_allclose(inside.predictions[:, -1], predict(model, prompts), atol=1e-3)
    with pytest.raises(UserError, match=r"sample at most 3\d\d prompts"):
        look_inside(model, sample_prompts(model.task, 101, prompts=1_000))
