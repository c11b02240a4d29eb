"""`defence=...` in sweeps."""

import shlex
from itertools import combinations

import numpy as np
import pytest

import icl_noise
from icl_noise import UserError, evaluate, load_model, load_prompts, load_results, summarise
from icl_noise.cli.runs import main as icl_runs
from icl_noise.data import Classification, Linear, WorstCase
from icl_noise.measures.attacks import find_worst_changes
from icl_noise.measures.errors import predict_at
from icl_noise.predictors import Defence, Filter, Ridge
from icl_noise.report.summary import format_summary
from icl_noise.store.export import export_sweeps
from icl_noise.store.files import read_json, write_json
from icl_noise.store.layout import Store
from icl_noise.store.merge import merge_stores
from icl_noise.sweep.forecast import format_plan
from tests.helpers import QUIET, SPECK, cell, grid, job, sweep
from tests.models.made_up import save_language_model
from tests.predictors.test_defences import Remembering

SMALL = (*SPECK, "train.steps=4", "eval.prompts=8")


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    root = tmp_path_factory.mktemp("defences")
    return Store(root), sweep(root, *SMALL, "defence=filter,average,none", "eval.ks=[4,10]")


def test_one_model_is_trained_and_each_defence_is_labelled(swept):
    store, record = swept
    assert record.jobs[2].run_id == job(*SMALL).train.id
    assert [run.id for run in store.runs() if run.weights.exists()] == [record.jobs[2].run_id]
    rows = load_results(store.root).query("k == 10 and sigma_test == 0")
    passes = rows.dropna(subset="run_id").set_index("defence").passes.fillna(1)
    assert passes.to_dict() == {"filter": 9, "average": 8, "none": 1}
    assert "filter runs the model up to 9 times" in format_summary(record.jobs, store)
    table = summarise(load_results(store.root)).query("predictor == 'transformer'")
    assert (len(table), set(table.seeds)) == (6, {1})


def test_a_stored_defence_loads_and_has_a_command(swept, capsys):
    store, record = swept
    run_id, cell_id = record.jobs[0].run_id, record.jobs[0].cell_ids[1]
    found = evaluate(load_model(run_id, store.root), load_prompts(cell_id, store.root))
    stored = load_results(store.root).query("run_id == @run_id and cell_id == @cell_id")
    np.testing.assert_allclose(found.error, stored.error, rtol=1e-5)
    icl_runs(["show", run_id, "--store", str(store.root)])
    again = shlex.split(capsys.readouterr().out.split("command: icl-train ")[1])
    assert grid(*again).jobs[0].record.run_id == run_id
    icl_runs(["list", "--store", str(store.root)])
    assert "filter" in capsys.readouterr().out
    with pytest.raises(UserError, match=f"the model is {record.jobs[2].run_id}"):
        job(f"store={store.root}", f"train.init_from={run_id}")


def test_its_results_share_the_fate_of_the_weights_that_gave_them(swept, tmp_path):
    store, record = swept
    export_sweeps(store, [record], tmp_path / "export", weights=False, pack=False)
    assert len(load_results(tmp_path / "export")) == len(load_results(store.root))
    ours = Store(tmp_path / "ours").run(sweep(tmp_path / "ours", *SMALL).jobs[0].run_id)
    write_json(ours.done, read_json(ours.done) | {"weights_sha256": "another copy"})
    merge_stores(ours.store, store)
    assert ours.store.runs() == [ours]


def test_weights_that_are_gone_come_back_only_when_a_defence_needs_them(tmp_path):
    words = ("model=pretrained", "defence=average", "defence.orders=1", "baseline=[]")
    words += ("eval.points=3", "eval.prompts=2")
    sweep(tmp_path, *words, "sigma_test=0")
    (weights,) = tmp_path.glob("runs/*/weights.safetensors")
    weights.unlink()
    sweep(tmp_path, *words, "sigma_test=0")
    assert not weights.exists()
    sweep(tmp_path, *words, "sigma_test=1")
    assert set(load_results(tmp_path).sigma_test) == {0, 1}


def test_snapshots_probes_and_the_worst_case_are_of_the_defended_model(tmp_path):
    words = (*SMALL, "defence=filter", "sigma_test=1", "eval.ks=10")
    (probed,) = sweep(tmp_path, *words, "eval.at_steps=2", "measurements=shrinkage").jobs
    assert not probed.missing(Store(tmp_path))
    attack = (*words, "test_noise=worst_case", "test_noise.steps=1")
    (attacked,) = sweep(tmp_path, *attack).jobs
    rows = load_results(tmp_path).dropna(subset="run_id")
    assert (set(rows.defence), set(rows.step)) == ({"filter"}, {2, 4})
    assert set(rows["test_noise.against"].dropna()) == {attacked.run_id}
    assert "0 / 1" in format_plan([grid(*QUIET, *attack, "seed=1", f"store={tmp_path}").jobs])


def test_an_attack_on_a_filter_finds_changes_that_are_small_enough_to_pass():
    attacked = cell(8.0, task=Linear(dim=3), points=25, noise=WorstCase(count=1, against="model"))
    prompts = icl_noise.sample_prompts(attacked.task, 25, prompts=64)
    defended = Filter(cutoff=5).around(model := Ridge(penalty=3))

    def errors(victim):
        ys = prompts.seen + find_worst_changes(victim, attacked, prompts)
        return (predict_at(defended, attacked, prompts.xs, ys, 24) - prompts.clean[:, 24]) ** 2

    aimed, borrowed = errors(defended), errors(model)
    assert (aimed >= borrowed).all()
    assert aimed.mean() > 1.3 * borrowed.mean()


@pytest.mark.parametrize(("task", "sigma"), [(Linear(dim=2), 3), (Classification(dim=2), 1)])
def test_with_enough_steps_an_attack_on_a_defence_tries_every_pair_of_labels(task, sigma):
    noise = WorstCase(count=2, steps=28, against="model")
    attacked = cell(sigma, task=task, points=9, noise=noise)
    prompts = icl_noise.sample_prompts(task, 9, prompts=8)
    defended = Filter().around(model := Ridge(penalty=1))
    xs, ys, truth = prompts.xs, prompts.seen, prompts.clean[:, 8]
    weights = model.predict_many(xs, np.tile(np.eye(9), (8, 1, 1)))[:, 8]
    change = -2 * ys if task.classifies else sigma * np.sign(weights)

    def harm(by):
        found = predict_at(defended, attacked, xs, ys + by, 8)
        return -truth * found if task.classifies else np.abs(found - truth)

    each = [harm(change * np.isin(range(9), pair)) for pair in combinations(range(8), 2)]
    changes = find_worst_changes(defended, attacked, prompts)
    assert (harm(changes) >= np.max(each, axis=0) - 1e-12).all()
    assert np.count_nonzero(changes, axis=1).max() == 2
    assert np.abs(changes).max() == np.abs(change).max()


class Halving(Defence):
    def predict(self, model, xs, ys, queries):
        return ys[:, -1] / 2


def test_a_users_defence_is_one_class_and_is_checked(tmp_path):
    settings = dict(word.split("=") for word in QUIET) | {"model": "pretrained", "baseline": []}
    settings |= {"eval.points": 5, "eval.prompts": 4, "sigma_test": 1, "eval.ks": [2, 4]}
    rows = icl_noise.run(settings | {"runtime.threads": 1, "defence": Halving()}, store=tmp_path)
    prompts = load_prompts(rows.cell_id[0], tmp_path)
    expected = (prompts.seen[:, [1, 3]] / 2 - prompts.clean[:, [2, 4]]) ** 2 / 20
    np.testing.assert_allclose(rows.error, expected.mean(axis=0), rtol=1e-5)
    assert (set(rows.defence), set(rows.passes)) == ({"halving"}, {0})
    peeking = f"defence={{_target_:{Remembering.import_path()},ks:[2,4]}}"
    with pytest.raises(UserError, match="remembering is not causal"):
        sweep(tmp_path, "model=pretrained", "eval.points=5", "baseline=[]", peeking)
    assert not list(tmp_path.glob("runs/remembering*"))


@pytest.mark.parametrize(
    "task", ["task.dim=1", "task=table task.name=diabetes task.columns=[bmi]", "task=text"]
)
def test_it_wraps_a_language_model(tmp_path, task):
    rows = "".join(f"w{i},{'abc'[i % 3]}\n" for i in range(60))
    (path := tmp_path / "texts.csv").write_text(f"text,label\n{rows}")
    words = ("model=language_model", f"model.name={save_language_model(tmp_path / 'model')}")
    words += (*task.split(), *[f"task.path={path}"] * (task == "task=text"), "baseline=[]")
    words += ("eval.points=5", "eval.prompts=16", "sigma_test=0.5")
    sweep(root := tmp_path / "store", *words, "defence=none,filter,average", "eval.ks=[1,4]")
    errors = load_results(root).pivot(index="k", columns="defence", values="error")
    # One demonstration has one order, and is never a suspect.
    np.testing.assert_allclose(errors.loc[1], errors.none[1], rtol=1e-4)
    assert errors.average[4] != errors.none[4]


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("model=none", "defence=filter: wraps a model"),
        ("defence.ks=[41]", "defence.ks: 41 is past the last k"),
        ("test_noise=worst_case eval.ks=5", "eval.ks: should hold the last k"),
        ("threshold.criteria=raw", "needs defence.ks=all"),
        ("measurements=attention sigma_test=1", "a defence makes several"),
    ],
)
def test_what_cannot_work_is_refused(words, why):
    with pytest.raises(UserError, match=why):
        job("defence=filter", *words.split())


def test_the_papers_claims_are_not_judged_on_a_defended_model():
    with pytest.raises(UserError, match="about models without a defence"):
        grid("experiment=fig1", "test_noise=gaussian", "seed=0", "defence=filter")
