"""Tasks' own defaults, tests that differ from training, and jobs without a model."""

import re
import sys

import numpy as np
import pytest

from icl_noise import UserError, load_model, load_prompts, load_results, plot, summarise
from icl_noise.config.remake import list_network_overrides
from icl_noise.data import Linear, Pool, ScaledWeights, Skewed, Sparse
from icl_noise.report.summary import format_summary
from icl_noise.report.whole_store import draw_store
from icl_noise.store.layout import Store
from icl_noise.store.results import read_history
from icl_noise.sweep.compose import compose_job
from tests.helpers import SPECK, drawn_lines, grid, job, sweep

SMALL = SPECK[:-2]


def test_each_task_of_a_sweep_gets_its_own_defaults():
    jobs = grid("-m", "task=linear,sparse,relu,tree,classification,pool", "sigma_train=0.1").jobs
    assert [set(one.baselines) - {"zero"} for one in jobs] == [
        {"least_squares", "ridge", "knn", "averaging"},
        {"lasso", "least_squares", "averaging"},
        {"fitted_network", "kernel_ridge", "least_squares", "knn"},
        {"greedy_tree", "boosting", "kernel_ridge", "knn"},
        {"logistic", "knn", "posterior_mean"},
        {"pool_posterior", "least_squares", "ridge", "knn"},
    ]
    assert [one.train.points for one in jobs] == [41, 41, 101, 101, 81, 41]
    assert [one.train.noise.name for one in jobs[3:5]] == ["gaussian", "sign_flip"]
    assert [one.cells[-1].sigma for one in jobs[3:5]] == [1, 0.4]


@pytest.mark.parametrize(
    ("words", "baselines"),
    [
        ("baseline=[ridge]", {"ridge"}),
        ("baseline=[auto,huber]", {"lasso", "least_squares", "averaging", "zero", "huber"}),
        (
            "baseline.knn.neighbours=5 ~baseline.zero",
            {"lasso", "least_squares", "averaging", "knn"},
        ),
    ],
)
def test_a_users_choice_wins_over_the_tasks(words, baselines):
    assert set(job("task=sparse", *words.split()).baselines) == baselines


def test_an_option_of_a_tasks_baseline_can_be_set():
    for named in ((), ("+baseline=lasso",)):
        assert job("task=sparse", *named, "baseline.lasso.alpha=2").baselines["lasso"].alpha == 2
    with pytest.raises(UserError, match=r"also type \+baseline=lasso"):
        grid("baseline.lasso.alpha=2")


def test_a_shift_changes_the_cell_and_not_the_model():
    plain = job("task=sparse", "task.dim=4")
    shifted = job("task=sparse", "task.dim=4", "test_task=scaled", "test_inputs=skewed")
    assert shifted.train.id == plain.train.id
    scaled = ScaledWeights(dim=4, by=2, of=Sparse(dim=4))
    assert (shifted.cells[0].task, shifted.cells[0].inputs) == (scaled, Skewed())
    trained = job("task=sparse", "task.dim=4", "inputs=skewed")
    assert (trained.train.id != plain.train.id, trained.cells[0].inputs) == (True, Skewed())
    assert job("model=pretrained", "test_task=sparse").cells[0].task == Sparse(dim=20)


@pytest.mark.parametrize(
    "words",
    [
        "task=pool task.of=relu task.dim=2",
        "inputs=scaled inputs.by=3",
        "task=classification noise=positional noise.where=first noise.kind=sign_flip sigma_train=1",
        "architecture=mamba architecture.state=4 task=scaled",
    ],
)
def test_a_models_command_can_be_made_from_its_spec(words):
    spec = job(*words.split()).train
    assert compose_job(*list_network_overrides(spec.as_json()), "sigma_test=0").train.id == spec.id


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("task=classification noise=gaussian", "test_noise=sign_flip flips them"),
        ("task=classification test_task=linear", "need different models"),
        ("test_task=sparse test_task.dim=5", "should be task.dim"),
        ("task=sparse task.dim=2", "task.nonzero=3: should be at most task.dim"),
        ("inputs=orthants", "use test_inputs"),
        ("test_inputs=orthants eval.target=noisy", "no noisy label"),
        ("test_inputs=skew", "did you mean skewed"),
        ("noise=positional noise.where=last sigma_train=1", "use it as test_noise"),
        ("noise=positional noise.kind=outliers", "count: needs a value|chooses its own"),
        ("baseline=[pool_posterior]", "needs task=pool"),
        ("task=classification test_task=scaled", "classes have no size"),
        ("model=none baseline=[]", "nothing would be tested"),
        ("model=none seed=1", "did you mean eval.seed"),
        ("model=none threshold.criteria=[raw]", "is about a model"),
        ("model=pretrained inputs=skewed", "did you mean test_inputs"),
    ],
)
def test_what_makes_no_sense_is_refused(words, why):
    with pytest.raises(UserError, match=why):
        grid(*words.split())


def test_results_keep_the_training_task_apart_from_the_tests(tmp_path, unrendered):
    words = ("task=pool", "task.size=2,4", "test_task=same,linear", "sigma_test=0.5")
    record = sweep(tmp_path, *SMALL, *words, "baseline=[pool_posterior,ridge]")
    results = load_results(tmp_path).query("k == 10")
    models = results[results.run_id.notna()]
    assert set(models.task) == {"pool"}
    assert sorted(zip(models["task.size"], models.test_task, strict=True)) == [
        (2, "linear"), (2, "pool"), (4, "linear"), (4, "pool"),
    ]  # fmt: skip
    table = summarise(results).set_index(["predictor", "test_task"]).sort_index()
    assert set(table.seeds["transformer"]) == {1}
    assert (
        table.error["pool_posterior", "pool"].max()
        < 0.01
        < 0.1
        < table.error["pool_posterior", "linear"].min()
    )
    assert load_prompts(record.jobs[0].cell_ids[0], tmp_path).cell.task == Pool(dim=2, size=2)
    assert load_prompts(record.jobs[1].cell_ids[0], tmp_path).cell.task == Linear(dim=2)
    draw_store(Store.open(tmp_path))


def test_classes_are_trained_on_cross_entropy_and_shown_by_accuracy(tmp_path, unrendered):
    words = ("task=classification", "task.dim=1", "train.steps=100", "recipe.batch_size=64")
    words += ("recipe=fast",)  # one layer cannot learn from interleaved tokens
    record = sweep(tmp_path, *SMALL, *words, "sigma_test=0", "baseline=[zero]", "eval.prompts=256")
    store, model = Store.open(tmp_path), load_results(tmp_path).query("run_id.notna()")
    assert model.accuracy.iloc[-1] > 0.8
    losses = read_history(record.jobs[0].model(store)).loss
    assert losses[-10:].mean() == pytest.approx(model.log_loss.mean(), abs=0.05)
    assert re.search(
        r"Mean accuracy at k = 10\n.*\ntransformer +0\.\d+ [±[]", format_summary(record.jobs, store)
    )
    lines = drawn_lines(plot(record.id, tmp_path, measure="accuracy").axes[0])
    np.testing.assert_allclose(lines["transformer"], model.accuracy)
    draw_store(store)
    assert (store.figures / record.id / "accuracy_by_k.csv").exists()


def test_baselines_can_be_tested_alone(tmp_path, unrendered):
    record = sweep(
        tmp_path, "model=none", "task.dim=2", "test_noise=gaussian,laplace", "sigma_test=1"
    )
    store = Store.open(tmp_path)
    assert not store.runs()
    assert record.jobs[0].cell_ids == job("task.dim=2", "sigma_test=1").record.cell_ids
    assert "least squares" in format_summary(record.jobs, store)
    draw_store(store)
    assert "nothing trained" in (store.figures / record.id / "compare_error.txt").read_text()


OWN_TASK = """
import numpy as np
from icl_noise.data import Task

class Bent(Task):
    def labels(self, xs, rng):
        return np.abs(super().labels(xs, rng))

    def mean_square(self, live_dims):
        return live_dims

    def further_measures(self, predictions, targets):
        return {"distance": np.abs(predictions - targets)}
"""


def test_a_users_task_has_its_measures_and_its_model_says_which_folder_it_needs(tmp_path, caplog):
    (folder := tmp_path / "mine" / "task").mkdir(parents=True)
    (folder / "bent.yaml").write_text("_target_: bent_task.Bent\ndim: 2\n")
    (folder.parent / "bent_task.py").write_text(OWN_TASK)
    (record,) = sweep(tmp_path, *SPECK, "task=bent", "--config-dir", folder.parent).jobs
    assert "does not say how many demonstrations it needs" in caplog.text
    zero = summarise(load_results(tmp_path), measure="distance").query("predictor == 'zero'")
    truth = load_prompts(record.cell_ids[0], tmp_path).clean[:, -1].mean()
    np.testing.assert_allclose(zero.distance, truth, rtol=1e-6)

    sys.path.remove(str(folder.parent))
    del sys.modules["bent_task"]
    with pytest.raises(UserError, match=f"bent_task.Bent: pass config_dir='{folder.parent}'"):
        load_model(record.run_id, tmp_path)
    assert load_model(record.run_id, tmp_path, config_dir=folder.parent).task.name == "bent"
