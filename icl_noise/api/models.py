"""Stored models, as predictors."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from icl_noise.api.checks import checked, stored_spec, use_folder
from icl_noise.data import NoCurriculum, Task
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.models.inside import Inside
from icl_noise.models.pretrained import shipped
from icl_noise.predictors import Predictor
from icl_noise.specs import LanguageModelSpec
from icl_noise.specs.language_models import is_language_model
from icl_noise.specs.subjects import kind_of
from icl_noise.store.files import read_json
from icl_noise.store.layout import Folder, Store
from icl_noise.store.lineage import refuse_if_edited
from icl_noise.sweep.jobs.language_models import revision_of_a_folder
from icl_noise.sweep.jobs.stored_models import stored_model


@dataclass(frozen=True)
class Model:
    """A stored model, as a `Predictor` for prompts of up to `points`."""

    id: str
    task: Task
    points: int
    _network: Any = field(repr=False)

    def predict(self, xs: Array, ys: Array) -> Array:
        """See `Predictor.predict`."""
        predictions: Array = self._network.predict(*self._checked(xs, ys))
        return predictions

    def inside(self, xs: Array, ys: Array) -> Inside:
        """What it computes on the way to those predictions."""
        inside: Inside = self._network.inside(*self._checked(xs, ys))
        return inside

    def _checked(self, xs: Array, ys: Array) -> tuple[Array, Array]:
        xs, ys = np.ascontiguousarray(xs, dtype=float), np.ascontiguousarray(ys, dtype=float)
        if ys.ndim != 2 or xs.shape != (*ys.shape, self.task.dim) or not ys.size:
            raise UserError(
                f"xs and ys should be (prompts, points, {self.task.dim}) and (prompts, points), "
                f"not {xs.shape} and {ys.shape}"
            )
        if ys.shape[1] > self.points:
            raise UserError(
                f"{ys.shape[1]} points are more than this model's {self.points}; "
                "load_model(..., points=N) goes past the trained length"
            )
        # The last label is never used, so it may be unknown.
        ys = np.pad(ys[:, :-1], ((0, 0), (0, 1)))
        if not (np.isfinite(xs).all() and np.isfinite(ys).all()):
            raise UserError("xs and ys should be finite, but for each prompt's last label")
        return xs, ys


def _language_model(run: Folder, device: str) -> Predictor:
    from icl_noise.predictors.language_model import LanguageModel

    spec, source = LanguageModelSpec(**run.read_spec()["spec"]), read_json(run.done)["source"]
    if source != spec.name and not (
        Path(source).is_dir() and revision_of_a_folder(Path(source)) == spec.revision
    ):
        raise UserError(f"{source} no longer holds the files that {run.id} was read from")
    return LanguageModel.load(spec, source, device)


def load_model(
    name: str,
    store: str | Path = "outputs",
    *,
    points: int | None = None,
    device: str = "cpu",
    config_dir: str | Path | None = None,
) -> Any:
    """By the `run_id` of results, the id that `icl-runs` lists, or "pretrained".

    `points` is the longest prompt that it will take: by default, the trained length.
    `config_dir` is the folder of any classes of yours that it was trained with. The result is a
    `Model`, unless it is a language model: that has no task, and runs through `predict`.
    """
    from icl_noise.training import checkpoints

    use_folder(config_dir)
    if name not in shipped() and is_language_model(
        (run := Store.open(store).find(name)).read_spec()["spec"]
    ):
        if points is not None:
            raise UserError("points: a language model takes any prompt that fits its context")
        return _language_model(run, device)
    run_id, stored, weights = stored_model(name, Path(store))
    # These shape no weight, and may name a user's classes that are not at hand.
    plain = stored | {"noise": None, "sigma": 0, "curriculum": NoCurriculum()}
    spec = stored_spec(kind_of(stored), plain, Path(store).expanduser(), run_id)
    points = (
        spec.points if points is None else checked(type(spec), plain | {"points": points}).points
    )
    if spec.origin:
        if points > spec.positions:
            raise UserError(f"points={points}: this model has {spec.positions} positions")
    else:
        refuse_if_edited(run)
    return Model(
        run_id, spec.task, points, checkpoints.load_model(spec, weights, points).to(device)
    )
