"""Scikit-learn's regressors and classifiers as predictors, fitted afresh for each prompt and k."""

import logging
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import ConfigDict, Field, field_validator, model_validator

from icl_noise.data import Text
from icl_noise.data.curricula import Stage
from icl_noise.data.prompts import draw_prompts
from icl_noise.data.real import FromFile
from icl_noise.data.streams import Array, Split, Streams
from icl_noise.errors import UserError
from icl_noise.package import CONF
from icl_noise.predictors.base import (
    PREDICTION,
    Answers,
    FittedAtEachK,
    Oracle,
    WithDiagnostics,
    explain_no_classes,
)
from icl_noise.specs import EvalSpec
from icl_noise.specs.estimators import get_class_name, shorten_options
from icl_noise.values import Count

log = logging.getLogger(__name__)


def _build_estimator(config: dict[str, Any]) -> Any:
    from hydra.utils import instantiate

    estimator = instantiate(config, _convert_="all")
    parameters = estimator.get_params()
    # A stored result must be the same when it is computed again.
    unseeded = (k for k, v in parameters.items() if k.endswith("random_state") and v is None)
    return estimator.set_params(**dict.fromkeys(unseeded, 0))


@cache
def _warn_once(message: str) -> None:
    """Log a warning once, since thousands of fits would each repeat it."""
    log.warning("  %s", message)


@contextmanager
def _report_problems(name: str, k: int) -> Iterator[None]:
    """Report an estimator's error, or its first warning, under the predictor's name."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            yield
        except Exception as error:  # a user's estimator may raise anything
            reason = " ".join(f"{type(error).__name__}: {error}".split())
            raise UserError(f"{name} failed at k = {k}: {reason}") from error
    if caught:
        first_line = str(caught[0].message).partition("\n")[0]
        _warn_once(f"{name} warns at k = {k}: {first_line}")


def fit_each_prompt(name: str, regressor: Any, xs: Array, ys: Array, queries: Array) -> Array:
    """Fit a built-in baseline's regressor to each prompt, and predict its query."""
    prompts = zip(xs, ys, queries[:, None], strict=True)
    with _report_problems(name, xs.shape[1]):
        return np.concatenate([regressor.fit(x, y).predict(query) for x, y, query in prompts])


class NaiveBayes(FittedAtEachK):
    """Scikit-learn's multinomial naive Bayes, on the words and punctuation marks of the texts.

    A class's prior is its share among the demonstrations, with add-one smoothing.
    """

    name: ClassVar[str] = "naive_bayes"
    gives_chances: ClassVar[bool] = True

    def why_left_out(self, cell: EvalSpec) -> str | None:
        return None if isinstance(cell.task, Text) else "it is for task=text"

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.naive_bayes import MultinomialNB

        priors = (1 + self.encode_labels(ys).sum(axis=1)) / (self._classes + ys.shape[1])
        chances = []
        for texts, labels, query, prior in zip(xs[..., 0], ys, queries, priors, strict=True):
            words = CountVectorizer(token_pattern=r"\w+|[^\w ]")
            model = MultinomialNB(class_prior=prior)
            model.partial_fit(words.fit_transform(texts), labels, np.arange(self._classes))
            chances.append(model.predict_proba(words.transform(query))[0])
        return np.array(chances)


class RegressorOrClassifier(Oracle, FittedAtEachK, WithDiagnostics):
    """An estimator of either kind. Of its cell it uses the kind of label and the prompts' length.

    Where the demonstrations are too few for a fit, it predicts their mean label, and the
    diagnostic `not_fitted` is 1.
    """

    costly: ClassVar[bool] = True
    gives_chances: ClassVar[bool] = True

    @abstractmethod
    def make_estimator(self) -> Any:
        """Return a new estimator."""

    def _predict_query(self, estimator: Any, points: Array, labels: Array) -> Any:
        """Fit to one prompt, and predict its last point. Return None if it shows only one class."""
        from sklearn.base import clone, is_classifier

        if is_classifier(estimator) and (labels == labels[0]).all():  # most would refuse it
            return None
        if points.dtype == object:  # scikit-learn takes texts as a flat list
            points = points[:, 0]
        estimator, query = clone(estimator), points[-1:]
        estimator.fit(points[:-1].copy(), labels.copy())
        if is_classifier(estimator) and hasattr(estimator, "predict_proba"):
            chances = estimator.predict_proba(query)[0]
            return chances @ self.encode_labels(np.asarray(estimator.classes_))
        return self.encode_labels(np.reshape(estimator.predict(query), ()))

    def _predict_if_enough(self, estimator: Any, points: Array, labels: Array) -> Any:
        """Call `_predict_query`, but return None if the demonstrations are too few.

        Scikit-learn has no error of its own for that. A `ValueError` is taken to mean it only if
        the prompt is not whole yet, and the estimator does work on a whole one.
        """
        try:
            return self._predict_query(estimator, points, labels)
        except ValueError:
            if self._cell is None or len(points) >= self._cell.points:
                raise
        task, k = self.cell.task, len(labels)
        stage = Stage(task.dim, self.cell.points)
        whole = draw_prompts(task, 1, stage, Streams(0, Split.TEST, 0)).prompts
        xs = task.features(whole.xs) if self.takes_features else whole.xs
        self._predict_query(estimator, xs[0].copy(), whole.clean[0, :-1])
        _warn_once(f"{self.name} cannot be fitted at k = {k}, and predicts the mean label")
        return None

    def answer_last(self, xs: Array, ys: Array) -> Answers:
        seen, not_fitted = ys[:, :-1], np.ones(len(xs))
        if not seen.size:
            return {PREDICTION: self.predict_prior(len(xs)), "not_fitted": not_fitted}
        estimator, predictions = self.make_estimator(), self.encode_labels(seen).mean(axis=1)
        with _report_problems(self.name, seen.shape[1]):
            for i, points in enumerate(xs.copy()):
                prediction = self._predict_if_enough(estimator, points, seen[i])
                if prediction is not None:
                    predictions[i], not_fitted[i] = prediction, 0
        return {PREDICTION: predictions, "not_fitted": not_fitted}


class RandomForest(RegressorOrClassifier):
    """Scikit-learn's random forest with its defaults: the classifier if the labels are classes."""

    name: ClassVar[str] = "random_forest"
    trees: Annotated[Count, Field(le=10_000)] = 100

    def make_estimator(self) -> Any:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        forest = RandomForestClassifier if self.cell.task.classifies else RandomForestRegressor
        return forest(self.trees, random_state=0)


class Sklearn(RegressorOrClassifier):
    """Any scikit-learn regressor or classifier, as a baseline.

    `estimator` is a `_target_` and its arguments, which may be estimators in the same form.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    estimator: dict[str, Any]
    given_name: Annotated[str, Field(coerce_numbers_to_str=True, max_length=40)] | None = Field(
        None, alias="name", exclude_if=lambda name: name is None
    )
    """What results call it, in place of its class."""

    @model_validator(mode="before")
    @classmethod
    def _accept_field_name(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {"name" if key == "given_name" else key: value for key, value in given.items()}

    @field_validator("given_name")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name is not None and not name[:1].isalnum():
            raise ValueError("should begin with a letter or a digit")
        # Figures know these by name, and would call an estimator named ridge the best possible.
        if name in [path.stem for path in (CONF / "baseline").iterdir()]:
            raise ValueError("is the name of a built-in baseline; choose another")
        return name

    @field_validator("estimator")
    @classmethod
    def _check_estimator(cls, config: dict[str, Any]) -> dict[str, Any]:
        from hydra.errors import InstantiationException
        from sklearn.base import is_classifier, is_regressor

        try:
            if is_regressor(built := _build_estimator(config)) or is_classifier(built):
                return config
        except InstantiationException as error:
            raise ValueError(" ".join(str(error).split())) from error
        except AttributeError:
            pass
        raise ValueError("should have a scikit-learn regressor or classifier as its _target_")

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.given_name or f"sklearn_{get_class_name(self.estimator).lower()}"

    def options(self) -> dict[str, Any]:
        arguments = {} if self.given_name else shorten_options(self.estimator)
        return arguments | {key: value for key, value in super().options().items() if key == "ks"}

    def make_estimator(self) -> Any:
        return _build_estimator(self.estimator)

    def why_left_out(self, cell: EvalSpec) -> str | None:
        from sklearn.base import is_classifier

        if is_classifier(_build_estimator(self.estimator)):
            return explain_no_classes(cell)
        if cell.task.prediction_shape:
            return f"it is a regressor, and {cell.task.name} needs a chance for each class"
        return None


class SklearnModel(Sklearn):
    """An estimator in the model's place. Like a network, it is not told a task's features."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.given_name or get_class_name(self.estimator)

    @property
    def takes_features(self) -> bool:  # type: ignore[override]
        """Whether the task is a file, whose features are just its texts or unpadded columns."""
        return isinstance(self.cell.task, FromFile)
