"""Any scikit-learn regressor or classifier as a baseline."""

import logging
import warnings
from abc import abstractmethod
from typing import Any

import numpy as np
from pydantic import field_validator

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.predictors.base import FittedAtEachK, why_not_classes
from icl_noise.specs import EvalSpec

log = logging.getLogger(__name__)


def _build(config: dict[str, Any]) -> Any:
    from hydra.utils import instantiate

    estimator = instantiate(config, _convert_="all")
    parameters = estimator.get_params()
    # A stored result must be the same when it is computed again.
    unseeded = (k for k, v in parameters.items() if k.endswith("random_state") and v is None)
    return estimator.set_params(**dict.fromkeys(unseeded, 0))


def _fitted_at(estimator: Any, x: Array, y: Array, query: Array, classifies: bool) -> float:
    """A classifier gives its expected class. Most refuse labels that are all alike."""
    if classifies and (y == y[0]).all():
        return float(y[0])
    if hasattr(estimator.fit(x, y), "predict_proba") and classifies:
        return float(estimator.predict_proba(query[None])[0] @ estimator.classes_)
    return float(estimator.predict(query[None]).item())


class FittedByScikit(FittedAtEachK):
    """Fitted one prompt at a time."""

    @abstractmethod
    def unfitted(self, k: int, features: int) -> Any:
        """The estimator for `k` demonstrations."""

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        from sklearn.base import clone, is_classifier

        estimator, where = self.unfitted(*xs.shape[1:]), f"{self.name} at k = {xs.shape[1]}"
        classifies, prompts = is_classifier(estimator), zip(xs, ys, queries, strict=True)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                predictions = [_fitted_at(clone(estimator), *p, classifies) for p in prompts]
            except ValueError as error:
                advice = "if it needs more demonstrations, choose its ks"
                raise UserError(f"{where}: {' '.join(str(error).split())}; {advice}") from error
        if caught:
            first = str(caught[0].message).splitlines()[0]
            log.warning("  %s: %d warnings in %d fits: %s", where, len(caught), len(xs), first)
        return np.array(predictions)


class Sklearn(FittedByScikit):
    """`estimator` is a `_target_` and its arguments, which may be estimators in the same form."""

    estimator: dict[str, Any]

    @field_validator("estimator")
    @classmethod
    def _predicts(cls, config: dict[str, Any]) -> dict[str, Any]:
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
        return "sklearn_" + str(self.estimator["_target_"]).rsplit(".", 1)[-1].lower()

    def options(self) -> dict[str, Any]:
        options = super().options()
        arguments = sorted(options.pop("estimator").items())
        return {key: value for key, value in arguments if key != "_target_"} | options

    def unfitted(self, k: int, features: int) -> Any:
        return _build(self.estimator)

    def why_left_out(self, cell: EvalSpec) -> str | None:
        from sklearn.base import is_classifier

        return why_not_classes(cell) if is_classifier(_build(self.estimator)) else None
