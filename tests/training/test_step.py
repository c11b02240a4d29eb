import copy

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from icl_noise.models.network import Network
from icl_noise.training.batches import compute_loss_weights, make_batch, prefetch_batches
from icl_noise.training.step import Optimiser, Stepper, orthogonalise
from tests.helpers import CPU, job


def stepper(spec, compiled=False):
    model = Network(spec.make_layout())
    return model, Stepper(spec, model, Optimiser(model, spec), compiled)


def test_the_paper_recipe_is_plain_adam_on_the_plain_mean_squared_error():
    spec = job("recipe=paper", "task.dim=5").train
    model, step = stepper(spec)
    plain = copy.deepcopy(model)
    adam = torch.optim.Adam(plain.parameters(), lr=1e-4)
    for i in range(5):
        batch = make_batch(spec, i)
        assert batch.xs.shape == (64, 11, 5)
        loss = torch.nn.functional.mse_loss(plain(batch.xs, batch.seen), batch.targets)
        adam.zero_grad()
        loss.backward()
        adam.step()
        assert step(i, batch).item() == pytest.approx(loss.item(), rel=1e-5)
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), atol=5e-6, rtol=0)


@pytest.mark.parametrize("shape", [(3, 16, 64), (3, 64, 16)])
def test_orthogonalise_approaches_the_polar_factor(shape):
    matrices = 1e-4 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    core = left.mT @ orthogonalise(matrices, 3) @ right.mT
    diagonal = core.diagonal(dim1=1, dim2=2)
    assert 0.65 < diagonal.min() <= diagonal.max() < 1.25
    assert (core - diagonal.diag_embed()).abs().max() < 1e-3
    assert not orthogonalise(torch.zeros(shape), 3).any()


def test_muon_moves_each_matrix_by_its_rate_and_adam_leaves_them_alone():
    spec = job("task.dim=5", "recipe=fast", "recipe.warmup=0", "recipe.muon.iterations=5").train
    model, step = stepper(spec)
    before = copy.deepcopy(model.state_dict())
    step(0, make_batch(spec, 0))
    lr, ratio = spec.recipe.muon.compute_rate(spec.steps), spec.recipe.muon.mlp_ratio
    expected = {"attn.c_proj": lr, "mlp.c_fc": 2 * ratio * lr, "mlp.c_proj": ratio * lr}
    moved = {name: weight - before[name] for name, weight in model.state_dict().items()}
    for name, rate in expected.items():
        size = torch.linalg.matrix_norm(moved[f"backbone.h.1.{name}.weight"], 2)
        assert 1.0 < size / rate < 1.25
    for part in moved["backbone.h.1.attn.c_attn.weight"].chunk(3, dim=1):
        assert 1.0 < torch.linalg.matrix_norm(part, 2) / lr < 1.25


def test_the_muon_rate_falls_with_the_length_of_the_run():
    muon = job("recipe.muon.lr=0.02", "recipe.muon.tuned_for_steps=1000").train.recipe.muon
    assert [muon.compute_rate(n) for n in (1, 250, 1_000, 4_000)] == pytest.approx(
        [0.06, 0.04, 0.02, 0.01]
    )
    assert muon.model_copy(update={"tuned_for_steps": None}).compute_rate(4_000) == 0.02


def test_schedule():
    recipe = job("recipe.warmup=0.1", "recipe.decay=0.5").train.recipe
    factors = [recipe.schedule_rate(step, 100) for step in (0, 9, 50, 75, 99)]
    assert factors == pytest.approx([0.1, 1, 1, 0.5, 0.02])


def test_focus_starts_mild_and_ends_on_the_points_past_the_unknowns():
    spec = job("task.dim=5", "train.steps=1000", "recipe.focus=0.01").train
    first, last = compute_loss_weights(spec, 0), compute_loss_weights(spec, 999)
    assert [first.sum(), last.sum()] == pytest.approx([1 / 5, 1 / 5])
    assert first[5] / first[0] == pytest.approx(2)
    assert last[5] / last[0] == pytest.approx(101, rel=0.01)
    assert np.ptp(last[5:]) == 0


def test_noise_touches_the_seen_labels_alone_unless_the_target_is_noisy():
    clean = make_batch(job("recipe=fast").train, 3)
    noisy = make_batch(job("recipe=fast", "sigma_train=0.5").train, 3)
    assert noisy.xs.equal(clean.xs)
    assert noisy.targets.equal(clean.seen)
    assert (noisy.seen - clean.seen).std() == pytest.approx(0.5, rel=0.1)
    as_their_code = make_batch(job("recipe=fast", "sigma_train=0.5", "train.target=noisy").train, 3)
    assert as_their_code.targets.equal(noisy.seen)


@pytest.mark.parametrize("start", [0, 17])
def test_batches_drawn_ahead_are_the_same_batches(start):
    spec = job("noise=poisson", "sigma_train=0.5").train
    expected = [make_batch(spec, step) for step in range(start, spec.steps)]
    torch.testing.assert_close(list(prefetch_batches(spec, start, CPU)), expected, rtol=0, atol=0)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen.append((func.__name__.split(".")[0], getattr(args[0], "dtype", None)))
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_step_reads_nothing_back_and_multiplies_in_its_precision(precision):
    spec = job("task.dim=5", f"train.precision={precision}").train
    model, step = stepper(spec)
    with Operations() as operations:
        loss = step(0, make_batch(spec, 0))
    names = {name for name, _ in operations.seen}
    assert not names & {"_local_scalar_dense", "item", "is_nonzero", "nonzero", "equal"}
    assert (("addmm", torch.bfloat16) in operations.seen) == (precision == "bfloat16")
    assert {loss.dtype, *(weight.dtype for weight in model.parameters())} == {torch.float32}

    with Operations() as operations:
        model.predict(np.ones((2, 11, 5)), np.ones((2, 11)))
    assert torch.bfloat16 not in {dtype for _, dtype in operations.seen}


def test_the_compiled_blocks_are_one_graph_and_give_the_same_losses(monkeypatch):
    graphs, compile_ = [], torch.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    # Tracing is ours to get right; generating code for the graph is torch's, and takes a minute.
    monkeypatch.setattr(torch, "compile", lambda f, **kw: compile_(f, backend=backend, **kw))
    spec = job(
        "task.dim=8",
        "model.layers=2",
        "recipe.batch_size=4",
        "curriculum.share=0.5",
        "train.steps=8",
    ).train
    eager, compiled = (
        [step(i, make_batch(spec, i)).item() for i in range(8)]
        for _, step in (stepper(spec), stepper(spec, compiled=True))
    )
    assert compiled == pytest.approx(eager, rel=1e-4)
    assert len(graphs) == 1


def test_attention_is_causal_without_a_mask(monkeypatch):
    """A mask would rule out FlashAttention."""
    calls, attend = [], torch.nn.functional.scaled_dot_product_attention

    def watched(*tensors, **options):
        calls.append((options["attn_mask"], options["is_causal"]))
        return attend(*tensors, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    spec = job("task.dim=5").train
    stepper(spec)[1](0, make_batch(spec, 0))
    assert calls == [(None, True)] * 3


def test_gpt2_scales_its_residual_weights():
    """Some releases of transformers do not, which would give an id another model."""
    block = Network(job("recipe=paper", "model.layers=12").train.make_layout()).backbone.h[0]
    assert block.attn.c_proj.weight.std().item() == pytest.approx(0.02 / 24**0.5, rel=0.05)


def test_weight_decay_shrinks_muons_matrices_by_its_share_of_the_rate():
    weights = []
    for decay in (0, 2):
        spec = job("task.dim=5", "recipe.warmup=0", f"recipe.muon.weight_decay={decay}").train
        model, step = stepper(spec)
        before = model.backbone.h[0].attn.c_proj.weight.detach().clone()
        step(0, make_batch(spec, 0))
        weights.append(model.backbone.h[0].attn.c_proj.weight.detach())
    rate = spec.recipe.muon.compute_rate(spec.steps)
    torch.testing.assert_close(weights[0] - weights[1], 2 * rate * before, atol=1e-7, rtol=1e-4)
