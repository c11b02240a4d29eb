"""`train.clean_steps`: noise that begins late, and the trunk that such trainings share."""

import numpy as np
import pytest
import torch

from icl_noise import UserError, load_results
from icl_noise.config.remake import list_network_overrides
from icl_noise.store.layout import Store
from icl_noise.store.results import read_history
from icl_noise.sweep.forecast import TrainingTimer
from icl_noise.training import loop, timing
from icl_noise.training.batches import make_batch
from tests.helpers import CPU, QUIET, SPECK, grid, job, run, sweep

LATE = (*SPECK, "train.steps=12", "train.clean_steps=8")


@pytest.fixture
def steps_taken(monkeypatch):
    taken, step = [], loop.Stepper.__call__
    monkeypatch.setattr(
        loop.Stepper, "__call__", lambda self, n, batch: taken.append(n) or step(self, n, batch)
    )
    return taken


@pytest.mark.parametrize("more", ["recipe.target=given_seen", "train.target=noisy"])
def test_batches_are_the_clean_models_and_then_the_noisy_models(more):
    late = job(*LATE, "sigma_train=1", more).train
    clean, noisy = (job(*LATE[:-1], f"sigma_train={sigma}", more).train for sigma in (0, 1))
    for step, same, other in [(7, clean, noisy), (8, noisy, clean)]:
        batch = make_batch(late, step)
        assert all(map(torch.equal, batch, make_batch(same, step)))
        assert not torch.equal(batch.seen, make_batch(other, step).seen)


def test_it_moves_the_id_of_a_noisy_model_alone_and_is_remade():
    assert job(*LATE).train.id == job(*LATE[:-1]).train.id
    late = job(*LATE, "sigma_train=1").train
    assert late.id != job(*LATE[:-1], "sigma_train=1").train.id
    assert job(*list_network_overrides(late.as_json())).train.id == late.id


def test_branches_share_their_clean_steps_and_equal_unshared_trainings(tmp_path, steps_taken):
    axes = ("sigma_train=0,0.5", "noise=gaussian,laplace")
    record, store = sweep(tmp_path, *LATE, *axes), Store(tmp_path)
    assert steps_taken == [*range(8), *[8, 9, 10, 11] * 3]
    for own in grid("-m", *QUIET, *LATE, *axes).jobs[:3]:
        alone, shared = Store.create(tmp_path / "alone").run(own.train.id), store.run(own.train.id)
        loop.train_model(own.train, alone, CPU, own.config.runtime, lambda history: None)
        assert alone.weights.read_bytes() == shared.weights.read_bytes()
        assert read_history(alone).equals(read_history(shared))
    models = load_results(tmp_path, record.id).dropna(subset="run_id")
    assert set(zip(models.sigma_train, models["train.clean_steps"], strict=True)) == {
        (0, 0),
        (0.5, 8),
    }


def test_a_damaged_trunk_is_trained_again(tmp_path, steps_taken):
    run(tmp_path, *LATE)
    (checkpoint,) = Store(tmp_path).trunks.glob("*/checkpoint.safetensors")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    assert run(tmp_path, *LATE, "sigma_train=1").done.exists()
    assert steps_taken == [*range(12)] * 2


def test_an_early_snapshot_is_kept_on_the_way(tmp_path, steps_taken):
    (own,) = sweep(tmp_path, *LATE, "sigma_train=1", "eval.at_steps=[3]").jobs
    assert Store(tmp_path).run(own.snapshots[0][1]).done.exists()
    assert steps_taken == [*range(12)]


def test_a_plan_charges_for_a_trunk_once(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "time_step", lambda *_: (1, ""))
    jobs, timer = (
        grid("-m", *QUIET, *LATE, "sigma_train=0,0.5,1").jobs,
        TrainingTimer(Store(tmp_path)),
    )
    np.testing.assert_allclose([timer.estimate_seconds(one.model) for one in jobs], [12, 4, 4])


def test_the_noise_needs_a_step():
    with pytest.raises(UserError, match=r"train\.clean_steps=12: leaves none of train\.steps=12"):
        job(*SPECK, "train.steps=12", "train.clean_steps=12")
