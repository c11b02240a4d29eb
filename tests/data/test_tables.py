"""A user's table: how it is read, which rows a prompt gets, and what is kept of it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes

from icl_noise import UserError, evaluate, load_model, load_results, run, sample_prompts
from icl_noise.config.overrides import Command
from icl_noise.data import Flip, Gaussian, Split, Stage, Streams, Table, files, real
from icl_noise.data.prompts import draw
from icl_noise.measures.errors import prompt_errors
from icl_noise.measures.statistics import resampled_means, summarise
from icl_noise.predictors import Averaging, Zero
from icl_noise.store.batches import BatchReader, batch_sizes, leave_one_out
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from tests.helpers import cell, job

PLAIN = "a,b,label\n1,2.5,3\n2,0.5,1\n4,1.5,7\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="private name.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        (path := tmp_path / name).write_bytes(content.encode() if type(content) is str else content)
        return str(path)

    return save


def linear(rows, seed=0, columns=2):
    xs = np.random.default_rng(seed).standard_normal((rows, columns + 1))
    return pd.DataFrame(xs[:, 1:]).add_prefix("x").assign(label=xs.sum(axis=1))


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffA; B ;Label\r\n\r\n1;2.5; 3 \r\n;;\r\n2;0.5;1\r\n  \r\n4;1.5;7.0",
        'a\tb\tlabel\n"1"\t25e-1\t+3\n2\t.5\t1\n4\t1.5\t7\n',
        ",a,who,b,same,label,\n0,1,=x,2.5,1,3,\n1,2,y,0.5,1,1,\n2,4,7,1.5,1,7,\n3,9,z,9,2,NA,\n",
    ],
)
def test_a_file_as_people_save_it_is_the_same_table(saved, content):
    assert Table(path=saved(content, "b.csv")).as_json() == Table(path=saved(PLAIN)).as_json()


def test_parquet_and_decimal_commas_are_too_and_an_edit_is_not(saved, tmp_path):
    plain = Table(path=saved(PLAIN))
    pd.read_csv(plain.path).set_axis([7, 3, 5]).to_parquet(tmp_path / "a.parquet")
    commas = saved(PLAIN.replace(",", ";").replace(".", ","), "b.csv")
    assert Table(path=tmp_path / "a.parquet").as_json() == plain.as_json()
    assert Table(path=commas, decimal="comma").as_json() == plain.as_json()
    assert Table(path=saved(PLAIN.replace("2.5", "2.55"))).contents != plain.contents


@pytest.mark.parametrize(
    ("content", "options", "why"),
    [
        (PLAIN.replace(",", ";").replace(".", ","), {}, "'2,5' in row 1 .* task.decimal=comma"),
        (PLAIN, {"decimal": "comma"}, "'2.5' in row 1"),
        (PLAIN.replace("0.5", "inf"), {}, "'b' has 'inf' in row 2"),
        (
            PLAIN,
            {"label": "price"},
            "no column 'price'; set task.label. Its header names 'a', 'b', 'label'",
        ),
        (PLAIN, {"columns": ["a", "label"]}, "leave that out"),
        (PLAIN, {"dim": 1}, "2 columns .* at most 1 fit; .* task.columns"),
        (PLAIN + "7,4.5,11\n", {}, "sum of the others"),
        ("My data\n" + PLAIN, {}, "first line names the columns"),
        (PLAIN.encode("utf-16"), {}, "UTF-8"),
        ("", {}, "first line names the columns"),
        ("a,A,label\n1,2,3\n", {}, "two columns named 'a'"),
        ("a,label\n1,x\n2,y\n3,z\n", {}, "numbers or of two values, and 'label' has 'x', 'y', 'z'"),
        ("a,label\nx,1\ny,2\n", {}, "numbers that vary, unlike 'a'"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(saved, content, options, why):
    with pytest.raises(ValueError, match=why):
        Table(path=saved(content), **options)


def test_a_file_past_the_size_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", len(PLAIN) - 1)
    with pytest.raises(ValueError, match="save a sample"):
        Table(path=saved(PLAIN))


def test_columns_are_standardised_and_an_empty_cell_gets_the_mean(saved):
    rows = Table(path=saved("a,label\n1,no\n,yes\n3,no\n")).data
    np.testing.assert_allclose(np.c_[rows.inputs, rows.labels], [[-1, -1], [0, 1], [1, -1]])
    xs, ys = load_diabetes(return_X_y=True)
    rows = Table(name="diabetes").data
    np.testing.assert_allclose(rows.inputs, xs / xs.std(axis=0), atol=1e-9)
    np.testing.assert_allclose(rows.labels, (ys - ys.mean()) / ys.std())


def test_prompts_have_distinct_rows_and_folds_and_training_share_none(saved):
    table = Table(path=saved(linear(200)), dim=3)
    tested = sample_prompts(table, 12, Gaussian(), 0.5, prompts=300, seed=4)
    trained = draw(table, 99, Stage(3, 12), Streams(1, Split.TRAIN, 5)).prompts.clean
    assert {len(set(prompt)) for prompt in (*tested.clean, *trained)} == {12}
    parts = [set(trained.flat), *(set(tested.clean[i::12].flat) for i in range(12))]
    assert (len(parts[0]), sum(map(len, parts)), len(set().union(*parts))) == (50, 200, 200)
    assert not tested.xs[..., 2].any()
    assert (tested.seen - tested.clean).std() == pytest.approx(0.5, rel=0.05)
    np.testing.assert_array_equal(sample_prompts(table, 12, prompts=9, seed=4).xs, tested.xs[:9])


def test_intervals_cover_the_population_however_many_prompts_a_small_table_gives(monkeypatch):
    """Where the label is `(x + noise) / sqrt(2)`, averaging has the error `1 / 2 + 3 / (2 k)`."""
    table, k, covered = (
        Table(name="iris", label="sepal_width", columns="petal_width"),
        9,
        [],
    )
    truth = 0.5 + 1.5 / k
    for seed in range(60):
        x, noise = np.random.default_rng(seed).standard_normal((2, table.rows))
        rows = real.Rows(x[:, None], (x + noise) / 2**0.5, (), table.contents)
        monkeypatch.setitem(real._READ, table.contents, rows)
        spec = cell(task=table, points=k + 1, prompts=512)
        errors = prompt_errors(Averaging(), [spec])[:, k]
        found = summarise(errors, spec.folds)
        covered.append(found["ci_low"].item() < truth < found["ci_high"].item())
    assert 0.8 <= np.mean(covered) <= 0.97
    ends = np.quantile(resampled_means(errors, spec.folds), [0.05, 0.95])
    assert np.diff(ends) == pytest.approx(found["ci_high"] - found["ci_low"], rel=0.1)
    assert found["median_low"] < found["median"] < found["median_high"]


def test_two_values_are_classes_with_defaults_of_their_own():
    words = ("task=table", "task.name=breast_cancer")
    config = job(*words).config
    assert (config.test_noise, config.sigma_test[-1]) == (Flip(), 0.4)
    assert set(config.baseline) == {"logistic", "knn", "zero"}
    scores = evaluate(Zero(), sample_prompts(config.task, 3, Flip(), 0.2, prompts=8))
    np.testing.assert_allclose(scores[["error", "accuracy"]], [[1, 0.5]] * 3)
    with pytest.raises(UserError, match=r"30 columns .* at most 20 fit; .* task\.columns"):
        job(*words, "model=pretrained")


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("task=table", "needs task.path=FILE, or task.name as one of"),
        ("task=table task.path=nowhere.csv", "nowhere.csv cannot be read"),
        ("task=table task.name=diabetes task.train_share=0", "0 rows for training"),
        ("task=table task.name=diabetes model=none eval.points=200", "332 rows for tests"),
        ("task=table task.name=diabetes +test_task.train_share=0", "rows that task trains on"),
    ],
)
def test_a_job_that_cannot_be_fair_is_refused(words, why):
    with pytest.raises(UserError, match=why):
        job(*words.split())


def test_fine_tuning_pads_a_table_to_its_parents_inputs():
    asked = job("task=table", "task.name=diabetes", "train.init_from=pretrained")
    assert asked.train.task == asked.cells[0].task == Table(name="diabetes", dim=20)


def test_the_shipped_model_runs_and_the_store_has_neither_path_nor_rows(saved, tmp_path):
    path, root = saved(linear(60).assign(who="secret")), tmp_path / "store"
    settings = {"task": Table(path=path), "model": "pretrained", "sigma_test": [0, 1]}
    settings |= {"eval.prompts": 10, "baseline": ["zero"], "wandb.mode": "disabled"}
    run(settings, store=root)
    assert "path:FILE" in load_sweeps(Store(root))[0].arguments[0]
    assert Command.parse([f"task.path='{path}',b.csv"]).portable == ["task.path=FILE"]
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
    mean, *others = leave_one_out(means, batch_sizes(10, len(means)))[:, 10]
    assert (len(means), mean) == (4, pytest.approx(row.error))
    assert row.ci_high - mean == pytest.approx(2.353 * np.sqrt(3 * np.var(others)), rel=1e-3)
