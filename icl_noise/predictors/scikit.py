"""Any scikit-learn regressor or classifier as a predictor, fitted afresh for each prompt and k."""

import logging
import warnings
from abc import abstractmethod
from functools import cache
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import ConfigDict, Field, field_validator, model_validator

from icl_noise.data.curricula import Stage
from icl_noise.data.prompts import draw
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
    why_not_classes,
)
from icl_noise.specs import EvalSpec
from icl_noise.specs.estimators import class_name, short_options
from icl_noise.values import Count

log = logging.getLogger(__name__)

NOT_FITTED = "not_fitted"
"""The diagnostic that is 1 where the demonstrations' mean label stands in for an estimator."""


def _build(config: dict[str, Any]) -> Any:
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


class FittedByScikit(FittedAtEachK):
    """A predictor that fits a scikit-learn estimator to one prompt at a time."""

    @abstractmethod
    def unfitted(self, k: int, features: int) -> Any:
        """Return the estimator for `k` demonstrations."""

    def predict_query(self, estimator: Any, x: Array, y: Array, query: Array) -> Any:
        """Fit `estimator` to one prompt's demonstrations, and predict its query."""
        estimator.fit(x, y)
        return estimator.predict(query[None]).item()

    def predict_queries(self, xs: Array, ys: Array, queries: Array) -> list[Any]:
        """Call `predict_query` for each prompt, and report its errors and warnings by name."""
        from sklearn.base import clone

        estimator, prompts = self.unfitted(*xs.shape[1:]), zip(xs, ys, queries, strict=True)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                predictions = [self.predict_query(clone(estimator), *p) for p in prompts]
            except Exception as error:  # a user's estimator may raise anything
                reason = " ".join(f"{type(error).__name__}: {error}".split())
                raise UserError(f"{self.name} failed at k = {xs.shape[1]}: {reason}") from error
        if caught:
            first_line = str(caught[0].message).partition("\n")[0]
            _warn_once(f"{self.name} warns at k = {xs.shape[1]}: {first_line}")
        return predictions

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        return np.array(self.predict_queries(xs, ys, queries))


class RegressorOrClassifier(Oracle, FittedByScikit, WithDiagnostics):
    """An estimator of either kind. Of its cell it uses the kind of label and the prompts' length.

    Where the demonstrations are too few for a fit, it predicts their mean label.
    """

    costly: ClassVar[bool] = True
    gives_chances: ClassVar[bool] = True

    def _as_predictions(self, labels: Array) -> Array:
        """Return the prediction that is sure of each label: the label itself, or a one-hot row."""
        shape = self._cell.task.prediction_shape if self._cell else ()
        return np.eye(shape[0])[labels.astype(int)] if shape else labels

    def _mean_label(self, labels: Array) -> Array:
        """With no label to average, return 0, or equal chances for the classes."""
        if not len(labels):
            classes = self._cell.task.class_labels if self._cell else None
            labels = np.zeros(1) if classes is None else classes
        return np.asarray(self._as_predictions(labels).mean(axis=0))

    def _predict_or_raise(self, estimator: Any, x: Array, y: Array, query: Array) -> Any:
        from sklearn.base import is_classifier

        if x.dtype == object:  # scikit-learn takes texts as a flat list
            x, query = x[:, 0], query[..., 0]
        if not is_classifier(estimator):
            return super().predict_query(estimator, x, y, query)
        if (y == y[0]).all():  # most classifiers refuse a single class
            return None
        estimator.fit(x, y)
        if not hasattr(estimator, "predict_proba"):
            return self._as_predictions(np.ravel(estimator.predict(query[None])))[0]
        chances = estimator.predict_proba(query[None])[0]
        return chances @ self._as_predictions(np.asarray(estimator.classes_))

    def _check_on_whole_prompt(self, estimator: Any) -> None:
        """Raise the estimator's error, if it has one even with all of a prompt's demonstrations."""
        task = self.cell.task
        prompt = draw(task, 1, Stage(task.dim, self.cell.points), Streams(0, Split.TEST, 0)).prompts
        x = (task.features(prompt.xs) if self.takes_features else prompt.xs)[0].copy()
        self._predict_or_raise(estimator, x[:-1], prompt.clean[0, :-1].copy(), x[-1])

    def predict_query(self, estimator: Any, x: Array, y: Array, query: Array) -> Any:
        """Return None if the demonstrations are too few.

        Scikit-learn has no error of its own for that. A `ValueError` is taken to mean it only if
        the prompt is not whole yet, and the estimator does work on a whole one.
        """
        try:
            return self._predict_or_raise(estimator, x, y, query)
        except ValueError:
            if self._cell is None or len(y) >= self._cell.points - 1:
                raise
        self._check_on_whole_prompt(estimator)
        _warn_once(f"{self.name} cannot be fitted at k = {len(y)}, and predicts the mean label")
        return None

    def answer_last(self, xs: Array, ys: Array) -> Answers:
        fitted, seen = [None] * len(xs), ys[:, :-1]
        if seen.size:
            fitted = self.predict_queries(xs[:, :-1].copy(), seen.copy(), xs[:, -1].copy())
        predictions = [
            self._mean_label(labels) if prediction is None else prediction
            for prediction, labels in zip(fitted, seen, strict=True)
        ]
        not_fitted = [float(prediction is None) for prediction in fitted]
        return {PREDICTION: np.array(predictions), NOT_FITTED: np.array(not_fitted)}

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        points = np.concatenate([xs, queries[:, None]], axis=1)
        return self.answer_last(points, np.pad(ys, ((0, 0), (0, 1))))[PREDICTION]


class RandomForest(RegressorOrClassifier):
    """Scikit-learn's random forest with its defaults: the classifier if the labels are classes."""

    name: ClassVar[str] = "random_forest"
    trees: Annotated[Count, Field(le=10_000)] = 100

    def unfitted(self, k: int, features: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        forest = RandomForestClassifier if self.cell.task.classifies else RandomForestRegressor
        return forest(self.trees, random_state=0)


class Sklearn(RegressorOrClassifier):
    """Any scikit-learn regressor or classifier, as a baseline.

    `estimator` is a `_target_` and its arguments, which may be estimators in the same form.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    estimator: dict[str, Any]
    given_name: Annotated[str, Field(coerce_numbers_to_str=True)] | None = Field(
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
        if name is not None and not (name[:1].isalnum() and len(name) <= 40):
            raise ValueError(
                "should begin with a letter or a digit, and have at most 40 characters"
            )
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
            if is_regressor(built := _build(config)) or is_classifier(built):
                return config
        except InstantiationException as error:
            raise ValueError(" ".join(str(error).split())) from error
        except AttributeError:
            pass
        raise ValueError("should have a scikit-learn regressor or classifier as its _target_")

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.given_name or f"sklearn_{class_name(self.estimator).lower()}"

    def options(self) -> dict[str, Any]:
        arguments = {} if self.given_name else short_options(self.estimator)
        return arguments | {key: value for key, value in super().options().items() if key == "ks"}

    def unfitted(self, k: int, features: int) -> Any:
        return _build(self.estimator)

    def why_left_out(self, cell: EvalSpec) -> str | None:
        from sklearn.base import is_classifier

        if is_classifier(_build(self.estimator)):
            return why_not_classes(cell)
        if cell.task.prediction_shape:
            return f"it is a regressor, and {cell.task.name} needs a chance for each class"
        return None


class SklearnModel(Sklearn):
    """An estimator in the model's place. Like a network, it is not told a task's features."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.given_name or class_name(self.estimator)

    @property
    def takes_features(self) -> bool:  # type: ignore[override]
        """It gets only a file's features, which are just its texts or its unpadded columns."""
        return isinstance(self.cell.task, FromFile)
