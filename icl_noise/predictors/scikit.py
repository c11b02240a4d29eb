"""Any scikit-learn regressor as a baseline."""

import logging
import warnings
from typing import Any

import numpy as np
from pydantic import field_validator

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.predictors.base import FittedAtEachK

log = logging.getLogger(__name__)


def _build(config: dict[str, Any]) -> Any:
    from hydra.utils import instantiate

    estimator = instantiate(config, _convert_="all")
    parameters = estimator.get_params()
    # A stored result must be the same when it is computed again.
    unseeded = (k for k, v in parameters.items() if k.endswith("random_state") and v is None)
    return estimator.set_params(**dict.fromkeys(unseeded, 0))


def _class_name(config: dict[str, Any]) -> str:
    return str(config["_target_"]).rsplit(".", 1)[-1]


class Sklearn(FittedAtEachK):
    """`estimator` is a `_target_` and its arguments, which may be estimators in the same form."""

    estimator: dict[str, Any]

    @field_validator("estimator")
    @classmethod
    def _is_regressor(cls, config: dict[str, Any]) -> dict[str, Any]:
        from hydra.errors import InstantiationException
        from sklearn.base import is_regressor

        try:
            if is_regressor(_build(config)):
                return config
        except InstantiationException as error:
            raise ValueError(" ".join(str(error).split())) from error
        except AttributeError:
            pass
        raise ValueError("should have a scikit-learn regressor as its _target_")

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"sklearn_{_class_name(self.estimator).lower()}"

    def options(self) -> dict[str, Any]:
        options = super().options()
        arguments = sorted(options.pop("estimator").items())
        return {key: value for key, value in arguments if key != "_target_"} | options

    def fit_and_predict(self, xs: Array, ys: Array, queries: Array) -> Array:
        from sklearn.base import clone

        estimator, where = _build(self.estimator), f"{self.name} at k = {xs.shape[1]}"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                predictions = [
                    clone(estimator).fit(x, y).predict(query[None]).item()
                    for x, y, query in zip(xs, ys, queries, strict=True)
                ]
            except ValueError as error:
                advice = "if it needs more demonstrations, choose its ks"
                raise UserError(f"{where}: {' '.join(str(error).split())}; {advice}") from error
        if caught:
            first = str(caught[0].message).splitlines()[0]
            log.warning("  %s: %d warnings in %d fits: %s", where, len(caught), len(xs), first)
        return np.array(predictions)
