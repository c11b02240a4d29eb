import pandas as pd
import pytest

from icl_noise import load_results
from icl_noise.runs.main import main
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from icl_noise.training import batches
from tests.helpers import SPECK, stamps, sweep

JOB = (*SPECK, "train.steps=3", "threshold.criteria=raw", "threshold.low=15")
FILES = ("runs/**/*.*", "baselines/**/*.*")


def icl_runs(store, *words):
    main([*map(str, words), "--store", str(store)])


@pytest.mark.parametrize("theirs", ["store", "export"])
@pytest.mark.parametrize("ours", ["store", "export"])
def test_a_merge_holds_what_one_store_would_and_keeps_its_kind(tmp_path, ours, theirs):
    asked = {"ours": ("seed=0",), "theirs": ("seed=0,1", "sigma_test=[0,0.7]")}
    for name, words in asked.items():
        sweep(tmp_path / "both", *JOB, *words)
        sweep(tmp_path / name / "store", *JOB, *words)
        icl_runs(tmp_path / name / "store", "export", tmp_path / name / "export")
    root, other = tmp_path / "ours" / ours, tmp_path / "theirs" / theirs
    untouched = stamps(other, *FILES)
    icl_runs(root, "merge", other)
    pd.testing.assert_frame_equal(load_results(root), load_results(tmp_path / "both"))
    store = Store.open(root)
    assert [len(one.missing(store)) for one in load_sweeps(store)] == [0, 0]
    assert (store.is_export, stamps(other, *FILES)) == (ours == "export", untouched)
    assert len(list(root.rglob("weights.*"))) == (ours == "store") * (1 + (theirs == "store"))
    if ours == "store":
        before = stamps(root, *FILES)
        sweep(root, *JOB, *asked["theirs"])
        assert stamps(root, *FILES) == before


def test_the_results_of_another_copy_of_a_model_stay_out(tmp_path, monkeypatch, capsys):
    sweep(root := tmp_path / "ours", *JOB)
    before, weights = stamps(root, "runs/**/*.*"), batches.loss_weights
    monkeypatch.setattr(batches, "loss_weights", lambda *given: weights(*given) ** 2)
    sweep(tmp_path / "theirs", *JOB, "sigma_test=0.9")
    icl_runs(root, "merge", tmp_path / "theirs")
    assert "kept this store's copy of linear2" in capsys.readouterr().out
    assert stamps(root, "runs/**/*.*") == before
    assert set(load_results(root).query("sigma_test == 0.9").predictor) == {"zero"}


def test_merged_results_of_the_pretrained_model_stay_when_it_is_tested_again(tmp_path):
    job = ("model=pretrained", "eval.prompts=4", "eval.points=5", "baseline=[zero]")
    sweep(tmp_path / "theirs", *job, "sigma_test=0")
    icl_runs(tmp_path / "theirs", "export", tmp_path / "export")
    icl_runs(root := tmp_path / "ours", "merge", tmp_path / "export")
    sweep(root, *job, "sigma_test=0.5")
    assert set(load_results(root).query("model == 'pretrained'").sigma_test) == {0, 0.5}
    assert not Store.open(root).damaged.exists()
