"""`train.init_from`, and the model that ships."""

import hashlib
import shlex
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from icl_noise import UserError, data, evaluate, load_model, load_results, plot, sample_prompts
from icl_noise.cli.runs import main as icl_runs
from icl_noise.models.pretrained import read_shipped
from icl_noise.predictors import RidgeCV
from icl_noise.specs import PretrainedSpec
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from tests.helpers import QUIET, REFERENCE, SPECK, grid, run, sweep

QUICK = ("sigma_test=0", "baseline=[zero]", "recipe.batch_size=4", "train.steps=2")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return run(tmp_path_factory.mktemp("parent"), *SPECK)


@pytest.fixture
def parent(tmp_path, trained):
    shutil.copytree(trained.store.root, tmp_path, dirs_exist_ok=True)
    return Store(tmp_path).run(trained.id)


def test_it_starts_from_the_parents_weights_and_new_positions_from_its_last(tmp_path, parent):
    frozen = ("recipe.lr=1e-12", "recipe.muon.lr=1e-12", "train.points=14")
    record = sweep(tmp_path, *QUICK, *frozen, f"train.init_from={parent.id[-12:-5]}")
    (child,) = record.jobs
    old, new = (load_file(model.weights) for model in (parent, Store(tmp_path).run(child.run_id)))
    for name, weight in old.items():
        np.testing.assert_allclose(new[name][: len(weight)], weight, atol=1e-9)
    # A new pair is the last one, but for its code in the first 4 of the 16 entries.
    last, pairs = old["backbone.wpe.weight"][-2:], new["backbone.wpe.weight"][22:].reshape(3, 2, 16)
    np.testing.assert_allclose(pairs[..., 4:], [last[:, 4:]] * 3)
    np.testing.assert_allclose(pairs[:, 0, :4], pairs[:, 1, :4])
    assert len(np.unique(pairs[:, 0, 0])) == 3
    assert (child.settings["recipe"], child.settings["curriculum"]) == ("finetune", "none")
    assert set(load_results(tmp_path, record.id)["train.init_from"].dropna()) == {parent.id}
    assert f"fine-tuned from {parent.id}" in plot(record.id, tmp_path).get_label()


def test_new_positions_alone_can_be_trained(tmp_path, parent):
    words = ("recipe.trains=new_positions", "recipe.muon=null", f"train.init_from={parent.id}")
    (child,) = sweep(tmp_path, *QUICK, *words, "train.points=14", "eval.at_steps=[0]").jobs
    before, after = (
        load_file(model.weights) for model in child.list_subjects(Store(tmp_path))[1::-1]
    )
    changed = {name: (after[name] != weight) for name, weight in before.items()}
    # Token 21 is the parent's last label, and 27 the child's, which no query sees.
    assert np.flatnonzero(changed.pop("backbone.wpe.weight").any(axis=1)).tolist() == [
        *range(21, 27)
    ]
    assert not any(moved.any() for moved in changed.values())
    counts = [
        read_json(run.done)["parameters"] for run in (parent, Store(tmp_path).run(child.run_id))
    ]
    assert counts[1] == counts[0] + 6 * 16
    with pytest.raises(UserError, match="needs a parent with position embeddings, a longer"):
        sweep(tmp_path, *QUICK, *words)


@pytest.mark.parametrize("change", ["task=polynomial task.dim=2 seed=1", "inputs=scaled"])
def test_at_step_0_a_child_is_its_parent_at_every_position(tmp_path, parent, change):
    words = (*QUICK, *change.split(), "train.points=5", "eval.at_steps=[0]")
    (child,) = sweep(tmp_path, *words, f"train.init_from={parent.id}").jobs
    (grandchild,) = sweep(tmp_path, *words, f"train.init_from={child.snapshots[0][1]}").jobs
    prompts = sample_prompts(data.Linear(dim=2), 11, prompts=4)
    expected, *found = (
        load_model(name, tmp_path, points=11).predict(prompts.xs, prompts.seen)
        for name in (parent.id, child.snapshots[0][1], grandchild.snapshots[0][1])
    )
    np.testing.assert_array_equal(found, [expected] * 2)


def test_the_packed_shipped_model_and_its_children_stay_apart_and_keep_their_ids(capsys):
    parents = load_results(REFERENCE, "finetuning")["train.init_from"]
    packed, paper = grid("-m", "model=pretrained_packed,pretrained").jobs
    assert set(parents.dropna()) == {packed.train.id} != {paper.train.id}
    assert [job.record.settings["model"] for job in (packed, paper)] == [
        "pretrained_packed",
        "pretrained",
    ]
    child = load_sweeps(Store.open(REFERENCE), ["finetuning"])[0].jobs[0].run_id
    icl_runs(["show", child, "--store", str(REFERENCE)])
    again = shlex.split(capsys.readouterr().out.split("command: icl-train ")[1])
    assert grid(*again).jobs[0].train.id == child


def test_the_parent_is_in_the_id_and_is_not_removed_unnoticed(tmp_path, parent, capsys):
    other = run(tmp_path, *SPECK, "seed=1")
    first, second = sweep(tmp_path, *QUICK, f"train.init_from={parent.id},{other.id}").jobs
    assert first.run_id != second.run_id
    with pytest.raises(SystemExit, match=f"{first.run_id} is fine-tuned from {parent.id}"):
        icl_runs(["remove", parent.id, "--store", str(tmp_path)])
    icl_runs(["show", first.run_id, "--store", str(tmp_path)])
    again = shlex.split(capsys.readouterr().out.split("command: icl-train ")[1])
    assert grid(*again).jobs[0].train.id == first.run_id
    icl_runs(["remove", parent.id, first.run_id, "--store", str(tmp_path)])
    assert len(Store.open(tmp_path).runs()) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train.init_from=pretrained model=small", "model=small: with train.init_from, the parent"),
        ("train.init_from=pretrained recipe.read_in=interleaved", "the parent decides"),
        ("train.init_from=pretrained task.dim=5", "task.dim=5: the parent, .* has 20 inputs"),
        ("train.inherit=false", "train.inherit=False: should be true, or with train.init_from"),
        ("train.init_from=abc", "train.init_from: .* holds no results"),
        ("model=pretrained sigma_train=1", "trained already; did you mean sigma_test"),
        ("model=pretrained eval.points=102", "this model has 101 positions"),
        ("model=pretrained experiment=fig8", "compares ways of training"),
    ],
)
def test_what_a_stored_model_cannot_do_is_refused(tmp_path, words, message):
    with pytest.raises(UserError, match=message):
        grid(*QUIET, f"store={tmp_path}", *words.split())


@pytest.mark.parametrize("name", ["pretrained", "pretrained_packed"])
def test_a_shipped_model_is_small_and_is_what_its_record_says(name):
    model = read_shipped()[name]
    spec, weights = PretrainedSpec.model_validate(model.spec), model.weights.read_bytes()
    assert (spec.id, spec.weights_sha256) == (model.id, hashlib.sha256(weights).hexdigest())
    assert len(weights) < 5e6
    assert grid(*shlex.split(model.commands[0])[1:]).jobs[0].train.id in model.commands[1]


def test_the_model_for_tables_is_small_and_its_command_gives_its_spec():
    model = read_shipped()["pretrained_tables"]
    weights, (command,) = model.weights.read_bytes(), model.commands
    trained = grid(*shlex.split(command)[1:]).jobs[0].train
    spec = PretrainedSpec(**dict(trained), weights_sha256=hashlib.sha256(weights).hexdigest())
    assert spec.id == model.id
    assert len(weights) < 2e6


def test_the_model_for_tables_beats_ridge_under_noise_and_gains_from_long_prompts():
    table = data.Table(name="diabetes", dim=20, train_share=0)
    prompts = sample_prompts(table, 101, data.Gaussian(), 1, prompts=64)
    errors = evaluate(load_model("pretrained_tables"), prompts).error
    ridge = evaluate(RidgeCV(ks=tuple(range(10, 21))), prompts).error
    assert errors[10:21].mean() < 0.85 * ridge.mean()
    assert errors[81:].mean() < errors[41:61].mean() < errors[21:41].mean()


def test_the_shipped_model_has_converged_and_has_the_papers_weakness():
    model = load_model("pretrained", store="nowhere")
    clean = evaluate(model, sample_prompts(model.task, 101, prompts=64)).error
    assert clean[40] < 0.0006
    assert max(clean[40:]) < 0.002
    clean = evaluate(model, sample_prompts(model.task, 21, prompts=512))
    assert clean.error[20] < 0.022
    noisy = evaluate(model, sample_prompts(model.task, 21, data.Gaussian(), 1, prompts=256))
    assert noisy.ci_low[20] > noisy.ci_high[12]


def test_a_job_tests_the_shipped_model_without_training(tmp_path):
    words = ("experiment=fig4", "model=pretrained", "test_noise=gaussian", "sigma_test=0.5")
    sweep(tmp_path, *words, "eval.prompts=8", "baseline=[zero]")
    rows = load_results(tmp_path).query("model == 'pretrained'")
    prompts = sample_prompts(data.Linear(dim=20), 101, data.Gaussian(), 0.5, prompts=8)
    np.testing.assert_allclose(
        rows.error, evaluate(load_model("pretrained"), prompts).error, rtol=1e-3
    )
