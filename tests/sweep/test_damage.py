"""Files that were cut short or changed, a disk that fills, and stores that are moved or merged."""

import resource
import shutil
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from safetensors.numpy import load, save

from icl_noise import UserError, load_model, load_results
from icl_noise.models.pretrained import read_shipped
from icl_noise.store.layout import Store
from icl_noise.training import batches
from icl_noise.training.checkpoints import count_saved_steps
from tests.forked import Train
from tests.helpers import QUIET, SPECK, job, run, stamps

JOB = (*SPECK, "train.steps=12", "runtime.checkpoint_seconds=0", "runtime.threads=1")
JOB += ("threshold.criteria=raw", "threshold.low=15")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    run(root := tmp_path_factory.mktemp("whole"), *JOB)
    return root


@pytest.fixture
def store(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "outputs")


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


def flip_a_bit(path, at=-3):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


def stop_after_10(history):
    if len(history["loss"]) > 10:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("pattern", "share"),
    [
        ("runs/*/spec.json", 0.9),
        ("runs/*/weights.safetensors", 0),
        ("runs/*/history.parquet", 0.9),
        ("runs/*/cells/*.json", 0),
        ("runs/*/cells/*.parquet", 0),
        ("runs/*/thresholds/*.json", 0.9),
        ("baselines/*/spec.json", 0),
        ("baselines/*/cells/*.json", 0.9),
        ("baselines/*/cells/*.parquet", 0.9),
    ],
)
def test_a_truncated_file_is_named_and_computed_again(store, whole, caplog, pattern, share):
    cut(path := min(store.glob(pattern)), share)
    run(store, *JOB)
    assert f"{path} is damaged" in caplog.text
    assert path.read_bytes() == (whole / path.relative_to(store)).read_bytes()
    pd.testing.assert_frame_equal(load_results(store), load_results(whole))


def test_a_truncated_done_mark_costs_only_the_provenance(store, caplog):
    cut(path := next(store.glob("runs/*/done.json")), 0.5)
    before = stamps(store, "runs/*/weights.*", "runs/*/cells/*")
    run(store, *JOB)
    assert f"{path} is damaged" in caplog.text
    assert stamps(store, "runs/*/weights.*", "runs/*/cells/*") == before


def test_the_results_of_truncated_weights_are_set_aside_and_not_deleted(store):
    cut(next(store.glob("runs/*/weights.*")), 0.5)
    run(store, *JOB)
    assert len(list(store.glob("damaged/*/cells/*.json"))) == 2


def test_a_truncated_result_is_never_skipped_by_a_reader(store):
    cut(path := min(store.glob("runs/*/cells/*.json")), 0.5)
    with pytest.raises(UserError, match=f"cannot read {path}"):
        load_results(store)


def test_a_truncated_checkpoint_is_named_and_training_starts_again(tmp_path, whole, caplog):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, *JOB, on_history=stop_after_10)
    cut(path := next(tmp_path.rglob("checkpoint.safetensors")), 0.99)
    run(tmp_path, *JOB)
    assert f"{path} is damaged" in caplog.text
    pd.testing.assert_frame_equal(load_results(tmp_path), load_results(whole))


def test_changed_weights_are_refused_and_then_trained_again(store, whole, caplog):
    flip_a_bit(path := next(store.glob("runs/*/weights.*")))
    with pytest.raises(UserError, match=f"{path} is damaged.*Repeat the command"):
        load_model(path.parent.name, store)
    child = (f"store={store}", f"train.init_from={path.parent.name}", "task.dim=2", "train.steps=1")
    with pytest.raises(UserError, match=f"{path} is damaged"):
        run(store, *child)
    run(store, *JOB)
    assert f"{path} is damaged" in caplog.text
    assert path.read_bytes() == (whole / path.relative_to(store)).read_bytes()
    assert len(list(store.glob("damaged/*/weights.*"))) == 1


@pytest.mark.parametrize("place", [b"", b"sha256", b"history/loss"])
def test_a_changed_checkpoint_is_named_and_training_starts_again(tmp_path, whole, caplog, place):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, *JOB, on_history=stop_after_10)
    path = next(tmp_path.rglob("checkpoint.safetensors"))
    flip_a_bit(path, path.read_bytes().index(place) if place else -3)
    weights = run(tmp_path, *JOB).weights
    assert f"{path} is damaged" in caplog.text
    assert weights.read_bytes() == (whole / weights.relative_to(tmp_path)).read_bytes()


def test_a_checkpoint_without_a_hash_resumes(tmp_path, whole, caplog):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, *JOB, on_history=stop_after_10)
    path = next(tmp_path.rglob("checkpoint.safetensors"))
    path.write_bytes(save(load(path.read_bytes())))
    caplog.set_level("INFO")
    weights = run(tmp_path, *JOB).weights
    assert "from step 10" in caplog.text
    assert weights.read_bytes() == (whole / weights.relative_to(tmp_path)).read_bytes()


def test_changed_shipped_weights_are_refused(tmp_path, monkeypatch):
    model = read_shipped()["pretrained"]
    flip_a_bit(path := Path(shutil.copy(model.weights, tmp_path)))
    for name in ("pretrained", model.id):
        monkeypatch.setitem(read_shipped(), name, model._replace(weights=path))
    with pytest.raises(UserError, match=f"{path} is damaged.*Install icl-noise again"):
        load_model("pretrained")
    with pytest.raises(UserError, match=f"{path} is damaged"):
        run(tmp_path / "store", "model=pretrained", "sigma_test=0", "baseline=[zero]")


def _limit_files(sizes):
    """Past this size the kernel cuts a write short and then refuses it, as on a full disk."""
    sys.dont_write_bytecode = True  # or an import could leave half a .pyc for later tests
    resource.setrlimit(resource.RLIMIT_FSIZE, sizes)


_room_for = partial(partial, _limit_files)


def test_a_full_disk_keeps_the_last_checkpoint_and_all_finished_work(store, tmp_path):
    longer = (*JOB, "train.steps=30")
    with pytest.raises(KeyboardInterrupt):
        run(store, *longer, on_history=stop_after_10)
    before = stamps(store, "runs/**/*.*", "baselines/**/*.*")
    full = Train(tmp_path, *QUIET, *longer, first=_room_for((10_000, 10_000))).wait()
    assert full.code == 1
    (line,) = full.err.splitlines()
    assert line.startswith("error: job 1 of 1: [Errno 27] File too large")
    assert before.items() <= stamps(store, "**/*.*").items()
    assert not list(store.rglob("*.partial"))
    assert count_saved_steps(Store.open(store).run(job(*longer).train.id)) == 10

    again = Train(tmp_path, *QUIET, *longer).wait()
    assert again.code == 0
    assert "from step 10" in again.out


def test_a_disk_that_is_full_from_the_start_is_named(tmp_path):
    full = Train(tmp_path, *QUIET, *JOB, first=_room_for((200, 200))).wait()
    assert (full.code, full.err) == (1, "error: store=outputs: [Errno 27] File too large\n")
    assert not list(tmp_path.rglob("*.partial"))


def test_a_moved_store_with_another_copied_over_it_computes_nothing(store, tmp_path):
    run(tmp_path / "other", *JOB, "seed=1")
    merged = store.rename(tmp_path / "elsewhere")
    shutil.copytree(tmp_path / "other", merged, dirs_exist_ok=True)
    before = stamps(merged, "runs/**/*.*", "baselines/**/*.*")
    for seed in (0, 1):
        run(merged, *JOB, f"seed={seed}")
    assert stamps(merged, "runs/**/*.*", "baselines/**/*.*") == before
    assert set(load_results(merged).seed.dropna()) == {0, 1}


def test_a_merge_never_mixes_the_results_of_two_copies_of_a_model(store, tmp_path, monkeypatch):
    # Other hardware ends with other weights under the same id.
    weights = batches.compute_loss_weights
    monkeypatch.setattr(batches, "compute_loss_weights", lambda *given: weights(*given) ** 2)
    run(other := tmp_path / "other", *JOB, "sigma_test=0")
    shutil.copytree(other, store, dirs_exist_ok=True)
    with pytest.warns(UserWarning, match=r"gaussian0\.5.* tested another copy"):
        load_results(store)
    for root in (store, other):
        run(root, *JOB)
    pd.testing.assert_frame_equal(load_results(store), load_results(other))
