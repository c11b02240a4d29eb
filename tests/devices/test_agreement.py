"""Every path on a device gives what it gives on the CPU."""

import numpy as np
import pytest
import torch

from icl_noise import load_model, load_results, look_inside, predict, sample_prompts
from icl_noise.data import Gaussian, Linear, WorstCase
from icl_noise.measures.attacks import find_worst_changes
from icl_noise.models.network import Network
from icl_noise.store.files import read_json
from icl_noise.store.results import read_history
from icl_noise.training.batches import Batch, make_batch
from icl_noise.training.step import Optimiser, Stepper
from tests.helpers import ROOT, cell, job, run
from tests.models.made_up import save_language_model

ARCHITECTURES = sorted(path.stem for path in (ROOT / "conf" / "architecture").iterdir())
# The curriculum changes the prompts' length twice. Low rates keep rounding errors from growing.
SHORT = (
    *("recipe=precise", "recipe.lr=0.001", "recipe.muon.lr=0.001", "recipe.batch_size=8"),
    *("model.layers=2", "model.width=32", "task.dim=3", "train.points=7", "train.steps=8"),
    *("curriculum.start_dims=1", "curriculum.share=0.5", "sigma_train=0.3"),
    *("sigma_test=0.5", "baseline=[]", "eval.prompts=8", "runtime.threads=1"),
)


def trained(root, device, *words, **options):
    """The loss at each step, and the test error at each k."""
    folder = run(root, *SHORT, f"runtime.device={device}", *words, **options)
    assert (read_json(folder.done)["device"] == "cpu") == (device == "cpu")
    return np.concatenate([read_history(folder).loss, load_results(root).error])


@pytest.mark.parametrize(
    "words",
    [
        *([f"architecture={name}"] for name in ARCHITECTURES),
        ["task=classification", "sigma_test=0.2"],
        ["recipe.muon=null", "recipe.read_out=weights", "eval.at_steps=[5]"],
    ],
    ids=" ".join,
)
def test_training(tmp_path, device, words):
    there, here = (trained(tmp_path / name, name, *words) for name in (device, "cpu"))
    np.testing.assert_allclose(there, here, rtol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["real"], indirect=True)
@pytest.mark.parametrize(
    "words",
    [
        *([f"architecture={name}", "train.precision=bfloat16"] for name in ARCHITECTURES),
        *([f"architecture={name}", "runtime.compile=true"] for name in ARCHITECTURES),
        ["train.precision=tf32"],
        ["train.precision=bfloat16", "runtime.compile=true"],
    ],
    ids=" ".join,
)
def test_faster_training_on_cuda(tmp_path, device, words):
    if device != "cuda":
        pytest.skip("these settings are for CUDA")
    here = trained(
        tmp_path / "cpu", "cpu", *words, "train.precision=float32", "runtime.compile=false"
    )
    np.testing.assert_allclose(trained(tmp_path / device, device, *words), here, rtol=0.03)


def test_resume(tmp_path, device):
    def stop(history):
        if len(history["loss"]) == 20:
            raise KeyboardInterrupt

    words = ("train.steps=24", "runtime.checkpoint_seconds=0")
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "broken", device, *words, on_history=stop)
    assert list(tmp_path.glob("broken/runs/*/checkpoint.safetensors"))
    resumed = trained(tmp_path / "broken", device, *words)
    np.testing.assert_allclose(resumed, trained(tmp_path / "whole", "cpu", *words), rtol=1e-3)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_predictions_slopes_and_insides_are_in_float32(device, name):
    """TF32 would be off by about 1e-4."""
    spec = job(*SHORT, f"architecture={name}", "recipe.init_std=0.2", "train.points=5").train
    prompts = sample_prompts(Linear(dim=3), 7, prompts=64)
    found = []
    for network in (Network(spec.make_layout(7)).to(where).eval() for where in (device, "cpu")):
        network.load_weights(Network(spec.make_layout()).state_dict())
        xs, ys = prompts.xs, prompts.seen
        found.append(
            [
                network.predict(xs, ys),
                *network.compute_label_gradients(xs, ys),
                network.record_activations(xs, ys)[0],
            ]
        )
    for there, here in zip(*found, strict=True):
        assert np.linalg.norm(there - here) < 1e-5 * np.linalg.norm(here)


def test_the_shipped_model_and_its_worst_case(device):
    models = [load_model("pretrained", device=name) for name in (device, "cpu")]
    prompts = sample_prompts(models[0].task, 25, prompts=8)
    np.testing.assert_allclose(*(predict(model, prompts) for model in models), atol=2e-3)
    attacked = cell(1.0, task=models[0].task, points=25, noise=WorstCase(count=2, against="model"))
    changes = [find_worst_changes(model._network, attacked, prompts) for model in models]
    harms = [models[1].predict(prompts.xs, prompts.seen + change)[:, -1] for change in changes]
    np.testing.assert_allclose(*harms, atol=0.02)


def test_a_language_model(tmp_path, device):
    words = ("model=language_model", f"model.name={save_language_model(tmp_path / 'model')}")
    models = [job(*words, f"runtime.device={name}").model.load() for name in (device, "cpu")]
    prompts = sample_prompts(Linear(dim=2), 4, Gaussian(), 0.5, prompts=3)
    np.testing.assert_allclose(*(predict(model, prompts) for model in models), atol=1e-3)
    np.testing.assert_allclose(*(look_inside(m, prompts).hidden for m in models), atol=1e-3)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_step_never_waits_for_the_device(stand_in, name):
    spec = job(*SHORT, f"architecture={name}").train
    model = Network(spec.make_layout()).to("mps")
    step = Stepper(spec, model, Optimiser(model, spec), compiled=False)
    loss = step(7, Batch(*(part.to("mps") for part in make_batch(spec, 7))))
    assert stand_in.waits == []
    assert loss.item() > 0
    assert stand_in.waits == ["item"]


def test_the_stand_in_refuses_what_mps_would(stand_in):
    there = torch.ones(2, device="mps")
    with pytest.raises(RuntimeError, match="same device"):
        there + torch.ones(2)
    with pytest.raises(TypeError, match="numpy"):
        (2 * there).numpy()
    with pytest.raises(TypeError, match="float64"):
        there.double()
    assert there.cpu().double().numpy().sum() == 2
