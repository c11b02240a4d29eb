"""`curriculum=growing`: a GPT-2 that gains layers while it trains."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import GPT2Model

from icl_noise import UserError, load_model
from icl_noise.config.remake import list_network_overrides
from icl_noise.data import Growing
from icl_noise.data.curricula import Stage
from icl_noise.models.network import Network, interleave_tokens
from icl_noise.store.layout import Store
from icl_noise.store.results import read_history
from icl_noise.sweep.compose import compose_job
from icl_noise.training import loop
from icl_noise.training.batches import make_batch
from icl_noise.training.growth import repeat_blocks, zero_later_blocks
from icl_noise.training.timing import estimate_work
from tests.helpers import CPU, SPECK, job, run, sweep

# 4 layers until step 10, 8 until step 20, and then 16.
GROWING = (
    *SPECK,
    *("model.layers=16", "curriculum=growing", "curriculum.double_at=[0.4,0.8]", "train.steps=25"),
    *("sigma_train=0.5", "sigma_test=0", "eval.prompts=4", "runtime.checkpoint_seconds=0"),
)
XS, YS = torch.randn(2, 4, 11, 2, generator=torch.Generator().manual_seed(0)).unbind()
YS = YS[..., 0]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run(tmp_path_factory.mktemp("unbroken"), *GROWING, "eval.at_steps=[7]")


def test_the_depth_doubles_twice():
    spec = job(*GROWING).train
    assert [spec.live_layers(step) for step in range(25)] == [4] * 10 + [8] * 10 + [16] * 5


@given(
    steps=st.integers(1, 60),
    layers=st.integers(1, 40),
    full=st.builds(Stage, st.integers(1, 30), st.integers(2, 101)),
    shares=st.lists(st.floats(0.01, 0.99), min_size=3, max_size=5),
)
def test_any_training_ends_with_the_whole_network_and_whole_prompts(steps, layers, full, shares):
    curriculum = Growing(
        start_dims=5, share=0.2, short_length=shares[0], short_until=shares[1], double_at=shares[2:]
    )
    depths = [curriculum.live_layers(step, steps, layers) for step in range(steps)]
    stages = [curriculum.stage(step, steps, full) for step in range(steps)]
    assert depths == sorted(depths)
    assert (depths[-1], stages[-1]) == (layers, full)
    assert depths[0] >= min(4, layers)
    assert all(2 <= stage.points <= full.points for stage in stages)


@pytest.mark.parametrize(("before", "after"), [(4, 8), (8, 16), (4, 5)])
def test_growing_hardly_changes_the_function(before, after):
    network = Network(job(*GROWING, "recipe.init_std=0.15").train.make_layout())
    zero_later_blocks(network.backbone, before)
    first_only, shallow = (network(XS, YS, layers=layers) for layers in (1, before))
    torch.testing.assert_close(network(XS, YS), shallow)
    repeat_blocks(network.backbone, before, after)
    grown = network(XS, YS, layers=after)
    torch.testing.assert_close(network(XS, YS), grown)
    assert (grown - shallow).norm() < 0.1 * (shallow - first_only).norm()
    assert all(block.attn.c_proj.weight.any() for block in network.backbone.h[:after])


@pytest.mark.parametrize("step", [10, 20])
def test_a_resume_across_a_growth_is_exact(tmp_path, unbroken, step):
    def stop(history):
        if len(history["loss"]) > step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, *GROWING, on_history=stop)
    assert list(tmp_path.glob("runs/*/checkpoint.safetensors"))
    resumed = run(tmp_path, *GROWING)
    assert resumed.weights.read_bytes() == unbroken.weights.read_bytes()
    assert read_history(resumed).equals(read_history(unbroken))


def test_a_snapshot_is_the_shallow_network_that_was_training(unbroken):
    spec = job(*GROWING).train
    snapshot, batch = load_model(spec.make_snapshot(7).id, unbroken.store.root), make_batch(spec, 7)
    predictions = snapshot.predict(batch.xs.numpy(), batch.seen.numpy())
    loss = np.mean((predictions - batch.labels.numpy()) ** 2)
    assert loss == pytest.approx(read_history(unbroken).loss[7], rel=1e-4)


def test_the_finished_network_is_plain_gpt2(unbroken):
    network = load_model(unbroken.id, unbroken.store.root)._network
    plain = GPT2Model(network.backbone.config).eval()
    plain.load_state_dict(network.backbone.state_dict())
    hidden = plain(inputs_embeds=network.read_in(interleave_tokens(XS, YS))).last_hidden_state
    torch.testing.assert_close(network.read_out(hidden[:, ::2])[..., 0], network(XS, YS))


@pytest.mark.parametrize("points", [5, 8])
@pytest.mark.parametrize("read_in", ["interleaved", "packed"])
def test_the_cpu_pass_has_the_outputs_and_gradients_of_the_ordinary_pass(read_in, points):
    network = Network(job(*GROWING, f"recipe.read_in={read_in}").train.make_layout())
    xs, ys, results = XS[:, :points], YS[:, :points], []
    for forward in (network.forward, network.forward_on_cpu):
        network.zero_grad()
        outputs = forward(xs, ys, layers=3)
        outputs.square().sum().backward()
        results.append([outputs, *(w.grad for w in network.parameters() if w.grad is not None)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


def test_a_branch_that_grows_after_its_trunk_equals_an_unshared_training(tmp_path):
    late = (*GROWING, "train.clean_steps=14")
    (branch,) = sweep(tmp_path, *late).jobs
    alone, asked = Store.create(tmp_path / "alone").run(branch.run_id), job(*late)
    loop.train_model(asked.train, alone, CPU, asked.config.runtime, lambda history: None)
    assert list(Store(tmp_path).trunks.glob("*/checkpoint.safetensors"))
    assert alone.weights.read_bytes() == Store(tmp_path).run(branch.run_id).weights.read_bytes()


@pytest.mark.parametrize(
    ("words", "curriculum"),
    [
        ("task.dim=5", "growing"),
        ("model=deep", "proportional"),
        ("model=standard", "proportional"),
        ("architecture=lstm", "proportional"),
        ("train.init_from=pretrained", "none"),
        ("scale=paper model=deeper", "fixed"),
    ],
)
def test_only_the_default_gpt2_grows_by_default(words, curriculum):
    spec = compose_job(*words.split()).train
    assert spec.curriculum.name == curriculum
    assert curriculum == "fixed" or spec.recipe.decay == (0.6 if curriculum == "growing" else 0.9)


@pytest.mark.parametrize(
    "words",
    [
        "architecture=lstm model=deeper",
        "architecture=looped model=deeper",
        "train.init_from=pretrained",
    ],
)
def test_a_network_that_cannot_grow_is_refused(words):
    with pytest.raises(UserError, match="curriculum=growing: only a GPT-2"):
        job("curriculum=growing", *words.split())


@pytest.mark.parametrize("architecture", ["lstm", "looped"])
def test_another_architecture_trains_as_itself_on_short_prompts(tmp_path, architecture):
    words = (*SPECK, "model.layers=2", "curriculum=growing", "curriculum.double_at=[]")
    words += (f"architecture={architecture}", "train.steps=2", "eval.prompts=4")
    spec = job(*words).train
    batch = make_batch(spec, 0)
    loss = (Network(spec.make_layout())(batch.xs, batch.seen) - batch.labels).square().mean().item()
    assert read_history(run(tmp_path, *words)).loss[0] == pytest.approx(loss, rel=1e-5)


def test_a_grown_model_is_remade_from_its_spec():
    spec = job(*GROWING).train
    assert compose_job(*list_network_overrides(spec.as_json())).train.id == spec.id


def test_a_plan_charges_for_the_live_layers():
    work = estimate_work(job(*GROWING, "curriculum.short_until=0").train, 0, 25)
    assert work == pytest.approx(10 / 4 + 10 / 2 + 5, rel=0.03)
