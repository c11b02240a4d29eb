"""A user's table: what its columns mean, which rows a prompt gets, and what is kept of it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import add_dummy_feature, scale

from icl_noise import (
    UserError,
    evaluate,
    load_model,
    load_prompts,
    load_results,
    predict,
    predictors,
    run,
    sample_prompts,
)
from icl_noise.config.command import Command
from icl_noise.data import Flip, Gaussian, Split, Stage, Streams, Table
from icl_noise.data.prompts import draw_prompts
from icl_noise.measures.errors import compute_errors
from icl_noise.measures.statistics import resample_means, summarise_errors
from icl_noise.predictors import Averaging, Zero
from icl_noise.store.batches import BatchReader, compute_batch_sizes, leave_one_out
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from icl_noise.sweep.compose import compose_job
from tests.helpers import REFERENCE, ROOT, SPECK, cell, job
from tests.helpers import run as run_one

RELEASED = ROOT / "tests" / "released" / "format3"


def linear(rows, seed=0, columns=2):
    xs = np.random.default_rng(seed).standard_normal((rows, columns + 1))
    return pd.DataFrame(xs[:, 1:]).add_prefix("x").assign(label=xs.sum(axis=1))


def in_order(array):
    return array[np.lexsort(array.T.round(6))]


def test_columns_are_standardised_and_an_empty_cell_gets_the_mean(saved):
    rows = Table(path=saved("a,label\n1,no\n,yes\n3,no\n")).data
    expected = [[-1, -1], [1, -1], [0, 1]]
    np.testing.assert_allclose(in_order(np.c_[rows.inputs, rows.labels]), expected)
    both, rows = np.c_[load_diabetes(return_X_y=True)], Table(name="diabetes").data
    np.testing.assert_allclose(
        in_order(np.c_[rows.inputs, rows.labels]), in_order(scale(both)), atol=1e-9
    )


def test_categories_are_inputs_while_there_is_room():
    frame = linear(60).assign(
        town=["a", "B", "b ", None] * 15, sex=["f", "m", "m"] * 20, who=[f"n{i}" for i in range(60)]
    )
    table, narrow = Table(path=frame), Table(path=frame, dim=5)
    dummies = pd.get_dummies(frame.town.str.strip().str.lower().fillna(""))
    expected = scale(np.c_[frame[["x0", "x1"]], frame.sex == "m", dummies])
    np.testing.assert_allclose(in_order(table.data.inputs), in_order(expected), atol=1e-9)
    assert narrow.describe() == [
        "read 60 rows; the label 'label' is a number",
        "inputs: 'x0', 'x1', 'sex'",
        "left out: 'who' (free text); 'town' (categories with no room among 5 inputs)",
    ]
    xs = sample_prompts(narrow, 5, prompts=4).xs
    np.testing.assert_array_equal(xs[..., :3], sample_prompts(table, 5, prompts=4).xs[..., :3])
    assert not xs[..., 3:].any()
    with pytest.raises(ValueError, match="make 4 inputs, and at most 3 fit"):
        Table(path=frame, dim=3, columns=["x0", "town"])


RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("values", "is_input"),
    [
        (np.arange(200), False),
        (RANDOM.permutation(200) * 10 + 5000, False),
        (RANDOM.permutation(900)[:200], False),
        (np.r_[1000:1100, 200_000:200_100], False),
        (np.r_[1:200, 99_999], False),
        (RANDOM.integers(0, 900, 200), True),
        (RANDOM.integers(0, 5, 200), True),
        (np.sort(RANDOM.integers(0, 10**6, 200)), True),
    ],
)
def test_a_row_counter_is_no_input_unless_it_is_named(values, is_input):
    frame = linear(200).assign(n=values)
    assert Table(path=frame).width == 2 + is_input
    assert Table(path=frame.set_index("n")).width == 2
    assert Table(path=frame.set_index("n"), columns=["x0", "x1", "n"]).width == 3


def test_bins_and_numbered_names_are_categories_and_dates_in_json_are_not(saved):
    frame = linear(60).assign(shop=["Market 10", "Market 11", "Max"] * 20)
    assert Table(path=frame.assign(band=pd.qcut(frame.x0, 4))).width == 2 + 3 + 4
    days = pd.date_range("2020", periods=9).as_unit("ms").astype("int64")
    lines = frame.round(3).assign(sold=np.resize(days, 60)).to_json(orient="records", lines=True)
    assert Table(path=saved(lines, "a.jsonl")).describe()[-1] == "left out: 'sold' (dates)"


def test_a_few_whole_numbers_may_be_classes_or_not():
    frame = linear(30).assign(label=[1, 2, 3] * 10)
    with pytest.raises(ValueError, match=r"3 whole numbers from 1 to 3 .* task\.kind=classes"):
        Table(path=frame)
    with pytest.raises(ValueError, match="3 whole numbers from 0 to 9"):
        Table(path=frame.assign(label=[0, 1, 9] * 10))
    classes, number = (Table(path=frame, kind=kind) for kind in ("classes", "number"))
    assert (classes.classes, number.classes) == (3, 0)
    np.testing.assert_allclose(number.data.labels, scale(classes.data.labels))
    assert Table(path=frame.assign(label=frame.label * 25)).classes == 0
    open_ended = Table(path=frame.assign(label=["1", "2", "3+"] * 10), kind="classes")
    assert open_ended.data.classes == ("1", "2", "3+")


def test_copies_of_a_row_go_and_rows_that_are_equal_by_chance_stay():
    frame = linear(60, columns=1).assign(label=[0, 1] * 30)
    copied = pd.concat([frame] * 8).assign(id=range(480))
    assert Table(path=copied).as_json() == Table(path=frame).as_json()
    coarse = (linear(400, columns=3) > 0).astype(int)
    with pytest.raises(ValueError, match=r"Set task\.repeats=keep"):
        Table(path=coarse)
    kept = Table(path=coarse, repeats="keep")
    assert (kept.rows, kept.training_rows) == (400, pytest.approx(100, abs=30))
    with pytest.raises(ValueError, match=r"Set task\.repeats=keep"):
        Table(path=coarse.assign(id=range(400)))
    told_apart = Table(path=coarse.assign(z=np.arange(400) ** 0.5), columns=["x0", "x1", "x2"])
    assert told_apart.contents == kept.contents
    assert Table(path=coarse, repeats="drop").rows == len(coarse.drop_duplicates())


def training_rows(frame, **options):
    """The ranks of the column x0 that they have."""
    table = Table(path=frame, **options)
    ranks = table.data.inputs[:, 0].argsort().argsort()
    return set(np.sort(frame.x0)[ranks[: table.training_rows]])


def test_a_row_is_on_the_same_side_in_every_file_and_on_every_machine():
    frame = linear(500)
    ours, part = training_rows(frame), frame.sample(300, random_state=0)
    assert training_rows(part) == ours & set(part.x0)
    assert training_rows(frame, label="x1") == ours < training_rows(frame, train_share=0.5)
    wine = Table(name="wine", label="alcohol")
    assert (wine.contents, wine.training_rows) == ("9cfae07d4da2e530", 44)


@pytest.mark.parametrize("rows", [40, 60, 320])
def test_no_accepted_test_has_a_training_row_of_a_longer_or_shorter_copy(rows):
    frame, answers = linear(rows), set()
    stored = Table.model_validate(Table(path=frame, train_share=0.5).as_json())
    assert rows > 300 or stored.training_rows == rows / 2
    for other in (frame[:30], frame[10:], pd.concat([frame, linear(300, seed=1)])):
        tested = Table(path=other, train_share=0.4)
        if why := stored.explain_overlap(tested):
            tested = Table(path=other, train_share=float(why.split()[-3]))
        answers.add(why)
        assert stored.explain_overlap(tested) is None
        for_tests = set(other.x0) - training_rows(other, train_share=tested.train_share)
        assert not for_tests & training_rows(frame, train_share=0.5)
    assert answers != {None}


def test_prompts_have_distinct_rows_and_folds_and_training_share_none(saved):
    table = Table(path=saved(linear(200)), dim=3)
    tested = sample_prompts(table, 12, Gaussian(), 0.5, prompts=300, seed=4)
    trained = draw_prompts(table, 99, Stage(3, 12), Streams(1, Split.TRAIN, 5)).prompts.clean
    assert {len(set(prompt)) for prompt in (*tested.clean, *trained)} == {12}
    folds = table.folds(12)
    parts = [set(trained.flat), *(set(tested.clean[i::folds].flat) for i in range(folds))]
    assert sum(map(len, parts)) == len(set().union(*parts)) == 200
    assert len(parts[0]) == table.training_rows == 50
    assert not tested.xs[..., 2].any()
    assert (tested.seen - tested.clean).std() == pytest.approx(0.5, rel=0.05)
    np.testing.assert_array_equal(sample_prompts(table, 12, prompts=9, seed=4).xs, tested.xs[:9])


def test_intervals_cover_the_population_however_many_prompts_a_small_table_gives(monkeypatch):
    """Where the label is `(x + noise) / sqrt(2)`, averaging has the error `1 / 2 + 5 / (2 k)`."""
    table, k, covered = (
        Table(name="iris", label="sepal_width", columns="petal_width"),
        9,
        [],
    )
    truth = 0.5 + 2.5 / k
    for seed in range(60):
        x, noise = np.random.default_rng(seed).standard_normal((2, table.rows))
        rows = table.data._replace(inputs=x[:, None], labels=(x + noise) / 2**0.5)
        monkeypatch.setattr(Table, "data", rows)
        spec = cell(task=table, points=k + 1, prompts=512)
        errors = compute_errors(Averaging(), [spec])[:, k]
        found = summarise_errors(errors, spec.folds)
        covered.append(found["ci_low"].item() < truth < found["ci_high"].item())
    assert 0.8 <= np.mean(covered) <= 0.97
    ends = np.quantile(resample_means(errors, spec.folds), [0.05, 0.95])
    assert np.diff(ends) == pytest.approx(found["ci_high"] - found["ci_low"], rel=0.1)
    assert found["median_low"] < found["median"] < found["median_high"]


def test_two_values_are_classes_with_defaults_of_their_own():
    words = ("task=table", "task.name=breast_cancer")
    config = job(*words).config
    assert (config.test_noise, config.sigma_test[-1]) == (Flip(), 0.4)
    assert set(config.baseline) == {"logistic", "knn", "majority"}
    scores = evaluate(Zero(), sample_prompts(config.task, 3, Flip(), 0.2, prompts=8))
    np.testing.assert_allclose(scores[["error", "accuracy"]], [[1, 0.5]] * 3)
    with pytest.raises(UserError, match=r"30 inputs, and at most 20 fit; .* task\.columns"):
        job(*words, "model=pretrained")


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("task=table", "needs task.path=FILE, or task.name as one of"),
        ("task=table task.path=nowhere.csv", "nowhere.csv cannot be read"),
        ("task=table task.name=diabetes task.train_share=0", "0 rows for training"),
        ("task=table task.name=diabetes model=none eval.points=200", r"3\d\d rows for tests"),
        ("task=table task.name=diabetes +test_task.train_share=0", "train_share of 0.25 or more"),
        ("task=table task.name=iris model=pretrained", "model=pretrained: .* has 3 classes"),
        ("task=table task.name=iris model=none baseline=[huber]", "huber: gives a number"),
        ("task=table task.name=iris model=none test_noise=sign_flip", "as test_noise=flip does"),
    ],
)
def test_a_job_that_cannot_be_fair_is_refused(words, why):
    with pytest.raises(UserError, match=why):
        job(*words.split())


def test_several_classes_are_fitted_as_scikit_learn_fits_them():
    table = Table(name="wine")
    prompts = sample_prompts(table, 31, Flip(), 0.2, prompts=4)
    xs, ys = add_dummy_feature(prompts.xs[1]), prompts.seen[1, :30]
    assert set(ys) == {0, 1, 2}
    fits = {
        predictors.Logistic(penalty=0.5): LogisticRegression(C=2, fit_intercept=False, tol=1e-10),
        predictors.NearestNeighbours(): KNeighborsClassifier(3),
    }
    for ours, theirs in fits.items():
        expected = theirs.fit(xs[:30], ys).predict_proba(xs[30:])
        np.testing.assert_allclose(predict(ours, prompts)[1, 30:], expected, atol=1e-4)
    for name, predictor in (("huber", predictors.Huber()), ("linear20", load_model("pretrained"))):
        with pytest.raises(UserError, match=f"{name}.* not a chance for 3 classes"):
            predict(predictor, prompts)
    for baseline in (Zero(), predictors.Majority(), predictors.Logistic(ks=0)):
        first = evaluate(baseline, prompts).iloc[0][["error", "accuracy", "log_loss"]]
        np.testing.assert_allclose(first, [1, 1 / 3, np.log(3)], 1e-6)


def test_fits_have_an_intercept_so_a_rare_class_does_not_cripple_them():
    table = Table(path=linear(2000, columns=5).assign(label=["no"] * 1800 + ["yes"] * 200))
    prompts = sample_prompts(table, 41, prompts=256)
    fits = predictors.Logistic, predictors.RidgeCV, predictors.Huber, predictors.Lasso
    for baseline in (predictors.Majority(), *(fit(ks=40) for fit in fits)):
        assert evaluate(baseline, prompts).accuracy.iloc[-1] > 0.83
    xs, ys = add_dummy_feature(prompts.xs[0]), prompts.seen[0, :40]
    expected = Ridge(2, fit_intercept=False).fit(xs[:40], ys).predict(xs[40:])
    np.testing.assert_allclose(predict(predictors.Ridge(penalty=2), prompts)[0, 40:], expected)
    np.testing.assert_allclose(predict(predictors.Majority(), prompts)[0, 40], ys.sum() / 42)


def test_a_test_on_rows_of_the_models_own_training_is_refused(saved):
    frame, other = linear(200), linear(200, seed=1)

    def compose(tested, *words):
        paths = f"task.path='{saved(frame)}'", f"test_task.path='{saved(tested, 'b.csv')}'"
        return compose_job("task=table", "test_task=table", "train.points=6", *paths, *words)

    compose(frame.sort_values("x0"), "test_task.label=x1")
    compose(other, "test_task.train_share=0")
    with pytest.raises(UserError, match="give it a train_share of"):
        compose(pd.concat([other, frame[:50]]), "test_task.train_share=0")
    with pytest.raises(UserError, match="same data with other columns"):
        compose(frame[::-1].assign(x1=other.x1))


def test_a_test_on_rows_of_an_ancestors_training_is_refused(saved, tmp_path, caplog):
    caplog.set_level("INFO")
    frame, root = linear(200), tmp_path / "store"
    small = "train.steps=1", "train.points=6", "eval.prompts=2", "baseline=[]", f"store='{root}'"
    words = "task=table", f"task.path='{saved(frame)}'", "task.train_share=0.5"
    first = run_one(root, *words, *SPECK[1:], *small).id
    assert caplog.text.count("read 200 rows; the label 'label' is a number") == 1
    second = run_one(root, "task=linear", "task.dim=2", f"train.init_from={first}", *small).id
    words = "task=table", f"task.path='{saved(frame[::-1], 'b.csv')}'", f"train.init_from={second}"
    job(*words, *small, "task.train_share=0.5")
    with pytest.raises(UserError, match=r"task\.train_share: to change the parent's table"):
        job(f"train.init_from={first}", *small, "task.train_share=0.6")
    model = load_model(second, root)
    evaluate(model, sample_prompts(Table(path=frame, train_share=0.5), 6, prompts=2))
    with pytest.raises(UserError, match="an ancestor trained on"):
        evaluate(model, sample_prompts(Table(path=frame), 6, prompts=2))
    with pytest.raises(UserError, match=r"an ancestor trained on: .* train_share of 0\.5"):
        job(*words, *small)


def test_prompts_of_stored_results_are_drawn_as_they_were():
    results = load_results(REFERENCE, "real_data").query("test_task == 'table' and k == 30")
    rows = results.query("predictor == 'ridge_cv' and sigma_test == 0").drop_duplicates("cell_id")
    rows = rows[rows.test_task_options.str.contains("diabetes|wine|iris")]
    assert len(rows) == 3
    for row in rows.itertuples():
        scores = evaluate(predictors.RidgeCV(ks=30), load_prompts(row.cell_id, REFERENCE))
        assert scores.error.item() == pytest.approx(row.error, rel=1e-3)


def test_a_table_model_of_the_last_release_keeps_its_prompts_and_takes_no_others():
    store, houses = RELEASED / "store", RELEASED / "houses.csv"
    table = Table(path=houses, label="price")
    results = load_results(store).query("test_task == 'table' and k == 6")
    for row in results.query("run_id.notna()").itertuples():
        scores = evaluate(model := load_model(row.run_id, store), load_prompts(row.cell_id, store))
        assert scores.error.iloc[6] == pytest.approx(row.error, rel=1e-3)
    with pytest.raises(UserError, match=r"release 0\.2\.0 .* train the model again"):
        evaluate(model, sample_prompts(table, 7, prompts=2))


def test_a_data_frame_runs_with_the_ids_of_its_file(saved, tmp_path):
    settings = {"task": "table", "model": "none", "baseline": "zero", "sigma_test": 0}
    settings |= {"eval.prompts": 4, "wandb.mode": "disabled"}
    paths = linear(60), saved(linear(60))
    ours, files = (run(settings | {"task.path": path}, store=tmp_path / "store") for path in paths)
    pd.testing.assert_frame_equal(ours, files)


def test_fine_tuning_pads_a_table_to_its_parents_inputs():
    asked = job("task=table", "task.name=diabetes", "train.init_from=pretrained")
    assert asked.train.task == asked.cells[0].task == Table(name="diabetes", dim=20)


def test_the_shipped_model_runs_and_the_store_has_neither_path_nor_rows(saved, tmp_path):
    path, root = saved(linear(60).assign(who="secret")), tmp_path / "store"
    settings = {"task": Table(path=path), "model": "pretrained", "sigma_test": [0, 1]}
    settings |= {"eval.prompts": 10, "baseline": ["zero"], "wandb.mode": "disabled"}
    run(settings, store=root)
    assert "path:FILE" in load_sweeps(Store(root))[0].arguments[0]
    assert Command.parse([f"task.path='{path}',b.csv"]).list_portable_arguments() == [
        "task.path=FILE"
    ]
    for file in root.rglob("*.json"):
        assert not any(word in file.read_text() for word in ("private name", "secret"))
    model, prompts = (
        load_model("pretrained"),
        sample_prompts(Table(path=path, dim=20), 11, prompts=10),
    )
    scaled = model.predict(prompts.xs, prompts.seen * 2**0.5) / 2**0.5
    stored = load_results(root).query("sigma_test == 0 and run_id.notna()").error
    np.testing.assert_allclose(stored, ((scaled - prompts.clean) ** 2).mean(axis=0), 1e-3, 1e-6)
    np.testing.assert_allclose(stored, evaluate(model, prompts).error, 1e-5)
    row = load_results(root).query("predictor == 'zero' and k == 10").iloc[0]
    means = BatchReader()(Store(root).baseline(row.baseline_id), row.cell_id)
    mean, *others = leave_one_out(means, compute_batch_sizes(10, len(means)))[:, 10]
    assert (len(means), mean) == (4, pytest.approx(row.error))
    assert row.ci_high - mean == pytest.approx(2.353 * np.sqrt(3 * np.var(others)), rel=1e-3)


def test_a_bundled_table_is_not_described_by_a_file_with_the_same_rows():
    bundled = Table(name="diabetes")
    lines = bundled.describe()
    frame = load_diabetes(as_frame=True, scaled=False).frame.add_prefix("my_").assign(ward=1)
    copy = Table(path=frame, label="my_target")
    assert copy.contents == bundled.contents
    assert copy.describe()[-1] == "left out: 'ward' (one value)"
    assert bundled.describe() == lines


@pytest.mark.parametrize(
    ("options", "start"),
    [({}, "Table: needs task.path"), ({"name": "iris", "train_share": 2}, "Table.train_share: ")],
)
def test_an_error_in_python_names_the_class_and_any_bad_option(options, start):
    with pytest.raises(UserError, match=f"^{start}"):
        Table(**options)
