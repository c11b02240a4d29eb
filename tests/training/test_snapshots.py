"""`eval.at_steps`."""

import numpy as np
import pytest

from icl_noise import UserError, load_model, load_results, plot, sample_prompts, summarise
from icl_noise.report.whole_store import draw_store
from icl_noise.store.files import read_json, write_json
from icl_noise.store.layout import Store
from icl_noise.store.merge import merge_stores
from tests.helpers import SPECK, drawn_lines, job, run, stamps, sweep

STEADY = (*SPECK, "recipe.warmup=0", "recipe.decay=0", "recipe.focus=null", "runtime.threads=1")
STEADY += ("recipe.muon.tuned_for_steps=null",)
ALONG = "eval.at_steps=[0,7,13,20]"


def weights(root):
    return {path.parent.name: path.read_bytes() for path in root.glob("runs/*/weights.safetensors")}


def test_they_change_nothing_and_are_the_same_if_asked_for_later(tmp_path, caplog):
    caplog.set_level("INFO")
    late = run(tmp_path / "late", *STEADY)
    before = stamps(late.path, "**/*.*")
    assert run(tmp_path / "early", *STEADY, ALONG).id == late.id
    run(tmp_path / "late", *STEADY, ALONG)
    assert weights(tmp_path / "early") == weights(tmp_path / "late")
    assert len(weights(tmp_path / "late")) == 4
    assert stamps(late.path, "**/*.*") == before
    assert (caplog.text.count("  training "), "warning" in caplog.text) == (3, False)

    short = run(tmp_path / "short", *STEADY, "train.steps=7")
    early = job(*STEADY, ALONG).record.snapshots[1][1]
    assert weights(tmp_path / "early")[early] == short.weights.read_bytes()
    prompts = sample_prompts(job(*STEADY).train.task, 11, prompts=2)
    models = load_model(early, tmp_path / "early"), load_model(short.id, tmp_path / "short")
    np.testing.assert_array_equal(*(model.predict(prompts.xs, prompts.seen) for model in models))


def test_a_repeat_that_goes_another_way_warns(tmp_path, caplog, monkeypatch):
    run(tmp_path, *STEADY)
    monkeypatch.setattr("icl_noise.specs.subjects.Recipe.schedule_rate", lambda *given: 0.5)
    run(tmp_path, *STEADY, "eval.at_steps=5")
    assert "did not repeat the stored model's losses" in caplog.text


def test_steps_are_never_pooled(tmp_path, unrendered):
    record = sweep(tmp_path, *STEADY, ALONG, "seed=0,1")
    results = load_results(tmp_path)
    table = summarise(results).query("predictor == 'transformer' and sigma_test == 0")
    assert (table.step.tolist(), set(table.seeds)) == ([0, 7, 13, 20], {2})
    assert "step" not in summarise(results[results.step.fillna(20) == 20])
    figure = plot(record.id, tmp_path, x="step", where={"sigma_test": 0})
    np.testing.assert_allclose(drawn_lines(figure.axes[0])["transformer"], table.error)
    draw_store(store := Store.open(tmp_path))
    assert (store.figures / record.id / "error_by_step.csv").exists()


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["eval.at_steps=[21]"], "21 is past train.steps=20"),
        (["eval.at_steps=[-1]"], "eval.at_steps=-1"),
        (["eval.at_steps=[1]", "model=pretrained"], "only its final weights"),
    ],
)
def test_bad_steps_are_refused(words, why):
    with pytest.raises(UserError, match=why):
        job(*words)


def test_a_merge_leaves_out_the_snapshots_of_another_copy(tmp_path):
    run(tmp_path / "ours", *STEADY)
    theirs = run(tmp_path / "theirs", *STEADY, "eval.at_steps=5")
    write_json(theirs.done, read_json(theirs.done) | {"weights_sha256": "another copy"})
    merge_stores(Store.create(tmp_path / "ours"), Store.open(tmp_path / "theirs"))
    assert len(Store.open(tmp_path / "ours").runs()) == 1
