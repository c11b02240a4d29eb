import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from icl_noise import UserError, load_results
from icl_noise.store.layout import Store
from icl_noise.store.results import read_history
from icl_noise.training import batches
from tests.helpers import job, run

# The curriculum rises at steps 8, 16 and 24, so on both sides of the checkpoint at 20.
GROWING = (
    "task.dim=8",
    "train.steps=35",
    "curriculum=fixed",
    "curriculum.interval=8",
    "recipe.batch_size=8",
    "model.layers=2",
    "model.width=16",
    "baseline=[]",
    "sigma_train=0.3",
    "sigma_test=0.5",
    "runtime.checkpoint_seconds=0",
)


class Killed(BaseException):
    pass


def kill_after_20(history):
    if len(history["loss"]) > 20:
        raise Killed


def test_a_short_run_learns_as_well_as_it_did(tmp_path):
    """It gave 0.083. With 30% fewer steps the error is half as large again, which fails."""
    short = ("task.dim=4", "train.steps=200", "eval.prompts=1280", "sigma_test=0")
    run(tmp_path, *short, "recipe=fast")
    error = load_results(tmp_path).pivot(index="k", columns="predictor", values="error")
    assert error.transformer[8] < 1.25 * 0.083 < error.knn[8]
    assert error.transformer[10] < error.transformer[4] < error.transformer[2]
    # Nothing can be known before the first demonstration: less would mean a leak.
    assert error.transformer[0] == pytest.approx(error.zero[0], rel=0.03)


@pytest.mark.parametrize("variant", ["recipe=fast", "recipe=paper", "train.precision=bfloat16"])
def test_resume_across_a_curriculum_change_is_exact(tmp_path, caplog, variant):
    caplog.set_level("INFO")
    whole = run(tmp_path / "whole", *GROWING, variant)
    with pytest.raises(Killed):
        run(tmp_path / "broken", *GROWING, variant, on_history=kill_after_20)
    assert load_results(tmp_path / "broken").empty
    resumed = run(tmp_path / "broken", *GROWING, variant)

    assert f"resuming {whole.id} from step 20" in caplog.text
    assert resumed.weights.read_bytes() == whole.weights.read_bytes()
    assert read_history(resumed).equals(read_history(whole))
    assert read_history(whole).dims.tolist() == [5] * 8 + [6] * 8 + [7] * 8 + [8] * 11
    assert not resumed.checkpoint.exists()
    assert resumed.weights.stat().st_mode == resumed.done.stat().st_mode


def test_a_non_finite_loss_stops_the_job_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    make_batch = batches.make_batch

    def poisoned(spec, step):
        batch = make_batch(spec, step)
        return batch._replace(seen=batch.seen * np.nan) if step == 23 else batch

    monkeypatch.setattr(batches, "make_batch", poisoned)
    with pytest.raises(UserError, match=r"loss was nan at step 24.*from step 20, is kept"):
        run(tmp_path, *GROWING)
    folder = Store.open(tmp_path).run(job(*GROWING).train.id)
    kept = load_file(folder.checkpoint)
    assert len(kept["history/loss"]) == 20
    assert all(tensor.isfinite().all() for tensor in kept.values())
    assert not folder.done.exists()


def test_weights_ruined_by_the_very_last_update_are_not_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "compute_loss_weights", lambda spec, step: np.full(11, np.nan))
    with pytest.raises(UserError, match="weights were not finite at step 1; no checkpoint"):
        run(tmp_path, "task.dim=5", "train.steps=1")
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.skipif(torch.cuda.device_count() > 7, reason="this machine has cuda:7")
def test_a_missing_device_is_named(tmp_path):
    with pytest.raises(UserError, match=r"runtime\.device=cuda:7"):
        run(tmp_path, "runtime.device=cuda:7")
