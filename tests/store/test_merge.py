import shutil
from contextlib import contextmanager

import pandas as pd
import pytest

from icl_noise import load_results
from icl_noise.cli.runs import main
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from icl_noise.training import batches
from tests.helpers import SPECK, stamps
from tests.store.helpers import run, sweep

JOB = (*SPECK, "train.steps=3", "threshold.criteria=raw", "threshold.low=15")
FILES = ("runs/**/*.*", "baselines/**/*.*")


def icl_runs(store, *words):
    main([*map(str, words), "--store", str(store)])


THEIRS = [(f"seed={seed}", "sigma_test=[0,0.7]") for seed in (0, 1)]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Ours and theirs in each form, and one store that ran the jobs of both."""
    root = tmp_path_factory.mktemp("stores")
    sweep(root / "ours" / "store", *JOB)
    shutil.copytree(root / "ours" / "store", root / "both")
    for words in THEIRS:
        sweep(root / "both", *JOB, *words)
        sweep(root / "theirs" / "store", *JOB, *words)
    for side in (root / "ours", root / "theirs"):
        icl_runs(side / "store", "export", side / "export")
        icl_runs(side / "store", "export", side / "packed", "--pack")
    return root


@pytest.mark.parametrize(
    "forms", ["store store", "store packed", "export store", "export export", "packed store"]
)
def test_a_merge_holds_what_one_store_would_and_keeps_its_kind(tmp_path, stores, forms):
    ours, theirs = forms.split()
    root = shutil.copytree(stores / "ours" / ours, tmp_path / "ours")
    untouched = stamps(other := stores / "theirs" / theirs, "**/*.*")
    icl_runs(root, "merge", other)
    pd.testing.assert_frame_equal(load_results(root), load_results(stores / "both"))
    store = Store.open(root)
    assert [len(sweep.missing(store)) for sweep in load_sweeps(store)] == [0, 0, 0]
    assert (store.is_export, stamps(other, "**/*.*")) == (ours != "store", untouched)
    assert (root / "runs").exists() == (ours != "packed")
    assert len(list(root.rglob("weights.*"))) == (ours == "store") * (1 + (theirs == "store"))
    if ours == "store":
        before = stamps(root, *FILES)
        for words in THEIRS:
            sweep(root, *JOB, *words)
        assert stamps(root, *FILES) == before


def test_the_results_of_another_copy_of_a_model_stay_out(tmp_path, monkeypatch, capsys):
    sweep(root := tmp_path / "ours", *JOB)
    before, weights = stamps(root, "runs/**/*.*"), batches.compute_loss_weights
    monkeypatch.setattr(batches, "compute_loss_weights", lambda *given: weights(*given) ** 2)
    sweep(tmp_path / "theirs", *JOB, "sigma_test=0.9")
    icl_runs(root, "merge", tmp_path / "theirs")
    assert "kept this store's copy of linear2" in capsys.readouterr().out
    assert stamps(root, "runs/**/*.*") == before
    assert set(load_results(root).query("sigma_test == 0.9").predictor) == {"zero"}


@contextmanager
def other_hardware():
    """Training ends with other weights under the same id."""
    weights = batches.compute_loss_weights
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            batches, "compute_loss_weights", lambda *given: weights(*given) ** 2 / 2 + 0.01
        )
        yield


LONGER = (*SPECK, "train.steps=12", "runtime.checkpoint_seconds=0")


def interrupted(root):
    def stop(history):
        if len(history["loss"]) > 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(root, *LONGER, on_history=stop)
    (folder,) = Store.open(root).runs()
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("finished")
    with other_hardware():
        sweep(root / "store", *LONGER)
    icl_runs(root / "store", "export", root / "export")
    return root


@pytest.mark.parametrize("how", ["merged", "copied"])
def test_an_export_never_costs_an_unfinished_training(tmp_path, finished, caplog, how):
    caplog.set_level("INFO")
    folder = interrupted(root := tmp_path / "ours")
    if how == "merged":
        icl_runs(root, "merge", finished / "export")
    else:
        shutil.copytree(finished / "export" / "runs", root / "runs", dirs_exist_ok=True)
    run(root, *LONGER)
    run(root, *LONGER, "sigma_test=0.7")
    assert "from step 10" in caplog.text
    assert folder.weights.read_bytes() == run(tmp_path / "alone", *LONGER).weights.read_bytes()


def test_a_finished_model_replaces_an_unfinished_one_which_is_kept(tmp_path, finished):
    checkpoint = interrupted(tmp_path).checkpoint.read_bytes()
    icl_runs(tmp_path, "merge", finished / "store")
    pd.testing.assert_frame_equal(load_results(tmp_path), load_results(finished / "store"))
    assert [path.read_bytes() for path in tmp_path.rglob("checkpoint.*")] == [checkpoint]


PARENT = (*SPECK, "train.steps=3")
TESTS = ("sigma_test=0.5", "baseline=[zero,least_squares]", "train.steps=3")


def family(root):
    """A model with a snapshot, an attack, a child and a grandchild. The sweeps of the last two."""
    (job,) = sweep(
        root, *PARENT, *TESTS, "test_noise=worst_case", "test_noise.steps=1", "eval.at_steps=[2]"
    ).jobs
    child = sweep(root, *TESTS, f"train.init_from={job.run_id}")
    return child, sweep(root, *TESTS, f"train.init_from={child.jobs[0].run_id}")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    root = tmp_path_factory.mktemp("theirs")
    with other_hardware():
        child, _ = family(root / "store")
    icl_runs(root / "store", "export", root / "export")
    icl_runs(root / "store", "export", root / "child", "--sweep", child.id)
    return root


@pytest.mark.parametrize("other", ["store", "export", "child"])
def test_all_that_came_from_a_rejected_copy_stays_out(tmp_path, theirs, other):
    own = run(tmp_path, *PARENT)
    icl_runs(tmp_path, "merge", theirs / other)
    assert Store.open(tmp_path).runs() == [own]
    results = load_results(tmp_path)
    assert set(results.test_noise) == {"none", "gaussian"}
    assert "least_squares" in set(results.predictor)


def test_no_export_gets_an_attacks_changes_to_the_labels(tmp_path, theirs):
    assert list(theirs.glob("store/runs/*/attacks/*"))
    icl_runs(
        root := shutil.copytree(theirs / "child", tmp_path / "ours"), "merge", theirs / "store"
    )
    assert "worst_case" in set(load_results(root).test_noise)
    assert not [*root.rglob("attacks"), *theirs.glob("export/**/attacks")]


def test_a_parent_that_is_not_the_one_of_our_child_stays_out(tmp_path, theirs):
    sweep(tmp_path / "other", *PARENT)
    (parent,) = Store.open(tmp_path / "other").runs()
    icl_runs(root := tmp_path / "ours", "merge", theirs / "child")
    icl_runs(root, "merge", tmp_path / "other")
    assert not Store.open(root).run(parent.id).path.exists()
    with pytest.raises(SystemExit, match=f"another training of {parent.id}"):
        icl_runs(tmp_path / "other", "export", shutil.copytree(theirs / "child", tmp_path / "copy"))
    icl_runs(root, "merge", theirs / "store")
    assert len(Store.open(root).runs()) == len(Store.open(theirs / "store").runs()) == 4


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    family(root := tmp_path_factory.mktemp("alone"))
    run(root, *PARENT)
    return root


@pytest.mark.parametrize("how", ["damaged", "deleted"])
def test_what_came_from_an_earlier_copy_is_made_again(tmp_path, theirs, alone, how):
    root = shutil.copytree(theirs / "store", tmp_path / "ours")
    (parent,) = (attack.parents[1] for attack in root.glob("runs/*/attacks/*"))
    if how == "damaged":
        (parent / "weights.safetensors").write_bytes(b"cut")
        run(root, *PARENT)
        assert set(load_results(root).test_noise) == {"none", "gaussian"}
        assert load_results(root)["train.init_from"].isna().all()
    else:
        shutil.rmtree(parent)
        run(root, *PARENT)
    for snapshot in root.glob("runs/*-step2-*"):
        shutil.rmtree(snapshot)
    family(root)
    pd.testing.assert_frame_equal(load_results(root), load_results(alone))


def test_merged_results_of_the_pretrained_model_stay_when_it_is_tested_again(tmp_path):
    job = ("model=pretrained", "eval.prompts=4", "eval.points=5", "baseline=[zero]")
    sweep(tmp_path / "theirs", *job, "sigma_test=0")
    icl_runs(tmp_path / "theirs", "export", tmp_path / "export")
    icl_runs(root := tmp_path / "ours", "merge", tmp_path / "export")
    sweep(root, *job, "sigma_test=0.5")
    assert set(load_results(root).query("model == 'pretrained'").sigma_test) == {0, 0.5}
    assert not Store.open(root).damaged.exists()
