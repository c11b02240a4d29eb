"""A scikit-learn estimator as the model of a sweep."""

import shlex

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler

import icl_noise
from icl_noise import UserError, data, predictors
from icl_noise.cli import runs
from icl_noise.config.objects import convert_to_overrides
from icl_noise.predictors.scikit import SklearnModel
from icl_noise.specs.settings import find_distinguishing_keys
from icl_noise.sweep.forecast import format_plan
from tests.helpers import grid

SMALL = {"scale": "smoke", "wandb.mode": "disabled", "runtime.device": "cpu", "task.dim": 2}
SMALL |= {"eval.prompts": 4, "eval.points": 7, "eval.ks": [3, 6], "sigma_test": 0.5}
RIDGE = Ridge(alpha=2.0, fit_intercept=False)
MODELS = [
    RIDGE,
    Ridge(),
    make_pipeline(StandardScaler(), KNeighborsRegressor()),
    make_pipeline(RobustScaler(), KNeighborsRegressor()),
    {"name": "my fit", "estimator": LinearRegression()},
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("estimators") / "store"


@pytest.fixture(scope="module")
def results(store):
    settings = SMALL | {"baseline": [predictors.Ridge(penalty=2)]}
    return icl_noise.run(settings, {"model": MODELS}, store)


def jobs_of(settings, sweep=None):
    return grid("-m", *convert_to_overrides(SMALL | settings, sweep or {})).jobs


def test_it_is_a_model_with_the_errors_of_the_same_fit_as_a_baseline(results):
    model = results[results.model == "Ridge (alpha=2.0, fit_intercept=False)"]
    baseline = results[results.predictor == "ridge"].set_index("k")
    assert model.k.tolist() == [3, 6] and model.run_id.notna().all()
    np.testing.assert_allclose(model.error, baseline.error[[3, 6]], rtol=1e-5)


def test_each_has_a_short_name_of_its_own_in_tables_and_figures(results):
    table = icl_noise.summarise(results)
    assert table.seeds.tolist() == [1, 1, 1, 1, 1, 0]
    assert table.predictor.nunique() == 6 and {"Ridge", "my fit"} < set(table.predictor)
    (legend,) = icl_noise.plot(results).legends
    names = {text.get_text() for text in legend.get_texts()}
    assert len(names) == 6 and max(map(len, names)) < 60 and "my fit" in names


def test_beside_a_network_the_model_and_the_test_tell_jobs_apart():
    sweep = {"model": ["pretrained", RIDGE], "task.label": ["target", "bmi"]}
    settings = {"task": "table", "task.name": "diabetes", "task.dim": 20}
    jobs = grid("-m", *convert_to_overrides(settings, sweep)).jobs
    assert find_distinguishing_keys([job.record.settings for job in jobs]) == [
        "model",
        "test_task_options",
    ]


def test_a_stored_one_loads_and_gives_its_results_again(results, store):
    row = results[results.predictor.str.startswith("Pipeline")].iloc[-1]
    model = icl_noise.load_model(row.run_id, store)
    again = icl_noise.evaluate(model, icl_noise.load_prompts(row.cell_id, store))
    assert again.error.iloc[-1] == pytest.approx(row.error)
    with pytest.raises(UserError, match="estimator, which has no weights"):
        grid(f"train.init_from={row.run_id}", f"store={store}")


def test_icl_runs_lists_shows_exports_and_removes_it(results, store, tmp_path, capsys):
    def printed(*arguments, store=store):
        runs.main([*map(str, arguments), "--store", str(store)])
        return capsys.readouterr().out

    listing = printed("list")
    assert "5 models" in listing and "'my fit'" in listing and "_target_" not in listing
    for run_id in results.run_id.dropna().unique()[-2:]:
        command = shlex.split(printed("show", run_id).partition("command: ")[2])
        assert grid(*(word for word in command if "=" in word)).jobs[0].model.id == run_id
    printed("export", tmp_path / "copy", "--weights")
    assert len(icl_noise.load_results(tmp_path / "copy")) == len(results)
    printed("remove", run_id, store=tmp_path / "copy")
    assert icl_noise.load_results(tmp_path / "copy").run_id.nunique() == 4


def test_a_file_gives_the_id_that_the_object_gives(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "mine.yaml").write_text(
        "estimator: {_target_: sklearn.linear_model.Ridge, alpha: 2.0, fit_intercept: false}"
    )
    (from_file,) = grid("--config-dir", tmp_path, "model=mine", "eval.ks=[3,6]").jobs
    assert (
        from_file.model.id
        == jobs_of({"model": RIDGE})[0].model.id
        == "estimator-Ridge-17a3053561bd"
    )


@pytest.mark.parametrize("defence", [predictors.Filter(ks=6), predictors.Average(share=0.5, ks=6)])
def test_a_defence_wraps_it_as_it_wraps_the_same_fit(defence):
    prompts = icl_noise.sample_prompts(data.Linear(dim=2), 7, data.Outliers(count=1), 9, prompts=2)
    config = {"_target_": "sklearn.linear_model.Ridge", "alpha": 2, "fit_intercept": False}
    ours = icl_noise.predict(defence.around(SklearnModel(estimator=config, ks=6)), prompts)
    expected = icl_noise.predict(defence.around(predictors.Ridge(penalty=2)), prompts)
    np.testing.assert_allclose(ours, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("defence", "fits"), [(predictors.Filter(ks=8), 2 * 8 + 1), (predictors.Average(ks=8), 8)]
)
def test_a_defence_fits_it_only_for_the_predictions_that_it_reads(defence, fits, monkeypatch):
    fit, sizes = Ridge.fit, []
    monkeypatch.setattr(Ridge, "fit", lambda self, x, y: sizes.append(len(y)) or fit(self, x, y))
    model = SklearnModel(estimator={"_target_": "sklearn.linear_model.Ridge"})
    prompts = icl_noise.sample_prompts(data.Linear(dim=2), 9, prompts=2)
    icl_noise.predict(defence.around(model), prompts)
    assert len(sizes) == 2 * fits


def test_a_defended_classifier_is_planned_and_stored(tmp_path):
    settings = SMALL | {"model": LogisticRegression(), "task": "table", "task.name": "iris"}
    settings |= {"task.dim": 20, "sigma_test": 0.2}
    settings |= {"defence": predictors.Average(orders=2), "baseline": ["majority"]}
    plan = format_plan([jobs_of(settings | {"store": str(tmp_path)})])
    assert "0 / 1" in plan and not any(tmp_path.iterdir())
    rows = icl_noise.run(settings, store=tmp_path)
    last = rows[rows.defence == "average"].iloc[-1]
    assert last.passes == 2 and 0 <= last.accuracy <= 1


@pytest.mark.parametrize(("table", "is_default"), [("diabetes", True), ("iris", False)])
def test_bayesian_ridge_is_a_default_for_a_table_of_numbers(table, is_default):
    (job,) = grid("task=table", f"task.name={table}", "model=none").jobs
    assert ("bayesian_ridge" in job.baselines) == is_default


def test_least_squares_as_a_model_has_no_mean_error_at_its_spike(tmp_path):
    settings = {"model": LinearRegression(fit_intercept=False), "baseline": [], "eval.ks": [2, 6]}
    rows = icl_noise.run(SMALL | settings | {"eval.prompts": 128}, store=tmp_path)
    assert rows.finite_mean.tolist() == [False, True]


def test_a_confident_classifier_has_a_mean_error_however_skewed(tmp_path):
    settings = {"model": LogisticRegression(C=100.0), "task": "classification", "baseline": []}
    settings |= {"sigma_test": 0, "eval.ks": [6], "eval.prompts": 32}
    (row,) = icl_noise.run(SMALL | settings, store=tmp_path).itertuples()
    assert row.error > 10 * row.median > 1e-7 and row.finite_mean


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sigma_train": 1}, "no job of this command trains a model; did you mean sigma_test"),
        ({"seed": 1}, "no job of this command trains a model"),
        ({"train.init_from": "pretrained"}, "trains nothing"),
        ({"model.layers": 2}, "model.layers: no such key"),
        ({"+model.ks": 3}, "set eval.ks"),
        ({"model": LogisticRegression()}, "the labels of linear are not classes"),
        ({"model": StandardScaler()}, "model: .* regressor or classifier"),
        ({"model": {"_target_": "sklearn.svm.SVR"}}, "under the key estimator"),
        ({"eval.ks": [7]}, "7 is past the last k"),
        ({"threshold.criteria": "satisfactory"}, "needs eval.ks=all"),
        ({"measurements": "attention"}, "does not show its attention"),
        ({"test_noise": "worst_case"}, "needs a gradient"),
        (
            {key: {"name": "mine", "estimator": RIDGE} for key in ("model", "baseline")},
            "a baseline has this name too",
        ),
    ],
)
def test_what_cannot_act_on_it_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        jobs_of({"model": RIDGE} | settings)
