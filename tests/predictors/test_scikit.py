"""Scikit-learn's estimators as predictors, against the same estimators fitted by hand."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from icl_noise import UserError, data, evaluate, predict, sample_prompts
from icl_noise.predictors import NearestNeighbours, RandomForest, Sklearn
from icl_noise.predictors.scikit import SklearnModel

LINEAR = sample_prompts(data.Linear(dim=2), 8, data.Gaussian(), 0.5, prompts=3)
NEIGHBOURS = {"_target_": "sklearn.neighbors.KNeighborsRegressor"}


class Broken(RegressorMixin, BaseEstimator):
    def __init__(self, at_k=0, with_value_error=False):
        self.at_k, self.with_value_error = at_k, with_value_error

    def fit(self, x, y):
        if len(y) == self.at_k:
            raise (ValueError if self.with_value_error else RuntimeError)("out of\nluck")
        return self

    def predict(self, x):
        return np.zeros(len(x))


def pipeline(*steps):
    return {
        "_target_": "sklearn.pipeline.Pipeline",
        "steps": [[f"step{i}", {"_target_": f"sklearn.{step}"}] for i, step in enumerate(steps)],
    }


def test_the_forest_is_scikit_learns_regressor_and_sees_no_padding():
    table = data.Table(
        name="iris", label="petal_width", columns=["petal_length", "sepal_width"], dim=9
    )
    prompts = sample_prompts(table, 13, data.Gaussian(), 0.3, prompts=2)
    forest = RandomForestRegressor(3, random_state=0)
    by_hand = [
        forest.fit(x[:12], y[:12]).predict(x[12:])[0]
        for x, y in zip(prompts.xs[..., :2], prompts.seen, strict=True)
    ]
    np.testing.assert_array_equal(predict(RandomForest(trees=3, ks=12), prompts)[:, 12], by_hand)


def test_on_two_classes_the_forest_gives_the_expected_class():
    prompts = sample_prompts(data.Classification(dim=2), 13, prompts=3)
    forest = RandomForestClassifier(5, random_state=0)
    by_hand = [
        2 * forest.fit(x[:12], y[:12]).predict_proba(x[12:])[0, 1] - 1
        for x, y in zip(prompts.xs, prompts.seen, strict=True)
    ]
    ours = predict(RandomForest(trees=5, ks=12), prompts)[:, 12]
    np.testing.assert_allclose(ours, by_hand, atol=1e-12)


def test_on_a_table_of_several_classes_the_forest_gives_each_its_chance():
    prompts = sample_prompts(data.Table(name="iris"), 13, data.Flip(to="any"), 0.2, prompts=3)
    chances = predict(RandomForest(trees=5, ks=12), prompts)[:, 12]
    for x, y, ours in zip(prompts.xs, prompts.seen.astype(int), chances, strict=True):
        forest = RandomForestClassifier(5, random_state=0).fit(x[:12], y[:12])
        np.testing.assert_allclose(ours[forest.classes_], forest.predict_proba(x[12:])[0])
    np.testing.assert_allclose(chances.sum(axis=-1), 1)


def test_with_too_few_demonstrations_the_mean_label_stands_in_and_is_counted():
    five = Sklearn(estimator=NEIGHBOURS, ks="all")
    expected = predict(NearestNeighbours(neighbours=5), LINEAR)
    np.testing.assert_allclose(predict(five, LINEAR), expected, atol=1e-12)
    assert evaluate(five, LINEAR).not_fitted.tolist() == [1, 1, 1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("estimator", "k", "message"),
    [
        (NEIGHBOURS | {"n_neighbors": 50}, 3, "at k = 3: ValueError: .*n_neighbors"),
        (NEIGHBOURS | {"weights": "heavy"}, 3, "at k = 3: InvalidParameterError: .*weights"),
        ({"at_k": 3}, 3, "sklearn_broken failed at k = 3: RuntimeError: out of luck"),
        ({"at_k": 7, "with_value_error": True}, 7, "at k = 7: ValueError: out of luck"),
    ],
)
def test_no_other_error_passes_for_too_few_demonstrations(estimator, k, message):
    baseline = Sklearn(estimator={"_target_": f"{__name__}.Broken"} | estimator, ks=k)
    with pytest.raises(UserError, match=message):
        predict(baseline, LINEAR)


@pytest.fixture
def texts(tmp_path):
    rows = [
        (f"a {fruit} number {i}", fruit) for i in range(10) for fruit in ("fig", "lime", "plum")
    ]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(tmp_path / "fruit.csv", index=False)
    return sample_prompts(data.Text(path=tmp_path / "fruit.csv"), 4, prompts=12)


def test_each_of_several_classes_keeps_its_place_when_others_are_unseen(texts):
    steps = pipeline("feature_extraction.text.CountVectorizer", "naive_bayes.MultinomialNB")
    chances = predict(SklearnModel(estimator=steps, ks="all"), texts)
    np.testing.assert_allclose(chances[:, 0], 1 / 3)
    np.testing.assert_array_equal(chances[:, 1], np.eye(3)[texts.seen[:, 0].astype(int)])
    words, labels = texts.cell.task.features(texts.xs)[..., 0], texts.seen.astype(int)
    assert any(set(shown[:3]) in ({0, 2}, {1, 2}) for shown in labels)
    for x, y, ours in zip(words, labels, chances[:, 3], strict=True):
        by_hand = make_pipeline(CountVectorizer(), MultinomialNB()).fit(x[:3], y[:3])
        np.testing.assert_allclose(ours[by_hand.classes_], by_hand.predict_proba(x[3:])[0])
    np.testing.assert_allclose(chances.sum(axis=-1), 1)


def test_a_classifier_without_chances_is_sure_and_a_regressor_is_refused(texts):
    steps = pipeline("feature_extraction.text.CountVectorizer", "linear_model.RidgeClassifier")
    chances = predict(SklearnModel(estimator=steps, ks=3), texts)[:, 3]
    np.testing.assert_array_equal(np.sort(chances), [[0, 0, 1]] * 12)
    with pytest.raises(UserError, match="it is a regressor"):
        predict(SklearnModel(estimator=NEIGHBOURS), texts)


def test_a_baseline_is_told_a_polynomials_powers_and_a_model_is_not():
    prompts = sample_prompts(data.Polynomial(dim=1, degree=2), 7, prompts=4)
    options = {"estimator": {"_target_": "sklearn.linear_model.LinearRegression"}, "ks": 6}
    np.testing.assert_allclose(predict(Sklearn(**options), prompts)[:, 6], prompts.clean[:, 6])
    lines = [
        np.polyval(np.polyfit(x[:6], y[:6], 1), x[6])
        for x, y in zip(prompts.xs[..., 0], prompts.seen, strict=True)
    ]
    np.testing.assert_allclose(predict(SklearnModel(**options), prompts)[:, 6], lines)


def test_names_are_short_and_tell_estimators_apart():
    plain = Sklearn(estimator=NEIGHBOURS | {"n_neighbors": 2})
    assert (plain.name, plain.options()) == ("sklearn_kneighborsregressor", {"n_neighbors": 2})
    first, second = (
        Sklearn(estimator=pipeline(f"preprocessing.{scaler}", "svm.SVR")).options()
        for scaler in ("StandardScaler", "RobustScaler")
    )
    assert first.keys() == {"last_step", "config"} and first["last_step"] == "SVR"
    assert first != second
    named = Sklearn(estimator=plain.estimator, name="two nearest")
    assert (named.name, named.options()) == ("two nearest", {})
    assert Sklearn.model_validate(named.as_json()) == named
    with pytest.raises(UserError, match="name of a built-in baseline"):
        Sklearn(estimator=NEIGHBOURS, name="ridge")
