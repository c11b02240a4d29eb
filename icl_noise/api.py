"""Stored models and test prompts from Python. docs/extending.md shows them in use."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import ValidationError

from icl_noise.data import NoCurriculum, Noise, Prompts, Task
from icl_noise.data.prompts import BLOCK
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.evaluation.cells import summaries
from icl_noise.evaluation.errors import blocks_of, score
from icl_noise.evaluation.predictions import predict_cells, why_not_causal
from icl_noise.predictors import Baseline, Predictor
from icl_noise.specs import EvalSpec
from icl_noise.specs.fingerprints import changed_code, fingerprints
from icl_noise.specs.measurements import Target
from icl_noise.specs.subjects import kind_of
from icl_noise.store.files import read_json
from icl_noise.store.layout import Folder, Store
from icl_noise.sweep.jobs.conflicts import noise_problems
from icl_noise.sweep.jobs.stored_models import stored_model
from icl_noise.values import Value

# 2 GB of inputs.
MAX_VALUES = 250_000_000

V = TypeVar("V", bound=Value)


def _checked(kind: type[V], values: dict[str, Any]) -> V:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        lines = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise UserError("\n".join(lines).replace("Value error, ", "")) from error


def _warn_of_changed_code(record: dict[str, Any], spec: Value) -> None:
    for line in changed_code(record.get("code", {}), fingerprints(spec)):
        warnings.warn(line, stacklevel=3)


@dataclass(frozen=True)
class Model:
    """A stored model, as a `Predictor` for prompts of up to `points`."""

    id: str
    task: Task
    points: int
    _network: Predictor = field(repr=False)

    def predict(self, xs: Array, ys: Array) -> Array:
        """See `Predictor.predict`."""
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
        return self._network.predict(xs, ys)


@dataclass(frozen=True, kw_only=True)
class PromptSet(Prompts):
    """The prompts of one cell."""

    cell: EvalSpec


def load_model(
    name: str, store: str | Path = "outputs", *, points: int | None = None, device: str = "cpu"
) -> Model:
    """By the `run_id` of results, the id that `icl-runs` lists, or "pretrained".

    `points` is the longest prompt that it will take: by default, the trained length.
    """
    from icl_noise.training import checkpoints

    run_id, stored, weights = stored_model(name, Path(store))
    # These shape no weight, and may name a user's classes that are not at hand.
    plain = stored | {"noise": None, "sigma": 0, "curriculum": NoCurriculum()}
    spec = _checked(kind_of(stored), plain)
    points = (
        spec.points if points is None else _checked(type(spec), plain | {"points": points}).points
    )
    if spec.origin:
        if points > spec.positions:
            raise UserError(f"points={points}: this model has {spec.positions} positions")
    else:
        _warn_of_changed_code(read_json(Folder(weights.parent).spec), spec)
    return Model(
        run_id, spec.task, points, checkpoints.load_model(spec, weights, points).to(device)
    )


def _prompts_of(cell: EvalSpec) -> PromptSet:
    if cell.prompts * cell.points * cell.task.dim > MAX_VALUES:
        raise UserError(f"prompts times points times dim should be at most {MAX_VALUES:,}")
    if cell.noise and (
        bad := noise_problems(("noise", "sigma"), cell.noise, cell.sigma, cell.points)
    ):
        raise UserError(bad[0])
    blocks = [block for (block,) in blocks_of([cell])]
    parts = ((b.xs, b.clean, b.seen, b.xs if b.queries is None else b.queries) for b in blocks)
    xs, clean, seen, queries = joined = [np.concatenate(one) for one in zip(*parts, strict=True)]
    for array in joined:
        array.flags.writeable = False  # or one predictor could change the next one's prompts
    return PromptSet(xs, clean, seen, None if np.array_equal(xs, queries) else queries, cell=cell)


def sample_prompts(
    task: Task,
    points: int,
    noise: Noise | None = None,
    sigma: float = 0.0,
    *,
    prompts: int = 1_280,
    seed: int = 0,
    target: Target = "clean",
) -> PromptSet:
    """The prompts that `icl-train` tests on when its `eval` keys have these values."""
    values = {"task": task, "points": points, "noise": noise, "sigma": sigma, "prompts": prompts}
    return _prompts_of(_checked(EvalSpec, values | {"seed": seed, "target": target}))


def load_prompts(cell_id: str, store: str | Path = "outputs") -> PromptSet:
    """The prompts behind the results that have this `cell_id`. An export will do."""
    opened = Store.open(store)
    for folder in opened.subjects():
        if folder.summary(cell_id).exists():
            record = read_json(folder.summary(cell_id))
            _warn_of_changed_code(record, cell := _checked(EvalSpec, record["spec"]))
            return _prompts_of(cell)
    raise UserError(f"{cell_id!r} is no cell_id in {opened.root}")


def _blocks(predictor: Predictor, prompts: PromptSet) -> Iterator[list[Prompts]]:
    """Cut as `icl-train` cuts them, so that even a sampler gives the stored numbers."""
    if not isinstance(prompts, PromptSet):
        raise UserError("prompts should come whole from sample_prompts or load_prompts")
    if isinstance(predictor, Baseline) and (why := predictor.why_left_out(prompts.cell)):
        raise UserError(f"{predictor.name} does not exist for these prompts: {why}")
    if why := why_not_causal(predictor, prompts.cell, prompts):
        raise UserError(why)
    return ([prompts[start : start + BLOCK]] for start in range(0, len(prompts.xs), BLOCK))


def predict(predictor: Predictor, prompts: PromptSet) -> Array:
    """`(prompts, points)`, with NaN at a k that a costly baseline did not choose."""
    blocks = _blocks(predictor, prompts)
    return np.concatenate([predict_cells(predictor, [prompts.cell], b)[..., 0] for b in blocks])


def evaluate(predictor: Predictor, prompts: PromptSet) -> pd.DataFrame:
    """A row a k, with the statistics that `load_results` has under the same names."""
    blocks, cells = _blocks(predictor, prompts), [prompts.cell]
    (summary,) = summaries(
        predictor, type(predictor).__name__, cells, score(predictor, cells, blocks)
    )
    return pd.DataFrame(summary).dropna().rename_axis("k").reset_index()
