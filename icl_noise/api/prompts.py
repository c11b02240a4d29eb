"""The prompts of a cell, whole and in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from icl_noise.api.checks import checked, refuse_edited_cell, stored_spec, use_folder
from icl_noise.data import Inputs, Noise, Prompts, Task
from icl_noise.data.aimed_noises import Placement
from icl_noise.data.inputs import STANDARD, asks_elsewhere
from icl_noise.data.units import why_wrong_unit
from icl_noise.errors import UserError
from icl_noise.evaluation.errors import blocks_of
from icl_noise.specs import EvalSpec
from icl_noise.specs.measurements import Target
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.sweep.jobs.conflicts import label_problems, noise_problems

# 2 GB of inputs.
MAX_VALUES = 250_000_000


@dataclass(frozen=True, kw_only=True)
class PromptSet(Prompts):
    """The prompts of one cell."""

    cell: EvalSpec


def _joined(parts: Sequence[Any]) -> Any:
    """One field of several blocks of prompts."""
    if isinstance(first := parts[0], Placement):
        return replace(
            first, **{n: _joined([getattr(p, n) for p in parts]) for n in ("spoilt", "rank")}
        )
    array = np.concatenate(parts)
    array.flags.writeable = False  # or one predictor could change the next one's prompts
    return array


def _prompts_of(cell: EvalSpec, store: Store | None = None) -> PromptSet:
    if cell.prompts * cell.points * cell.task.dim > MAX_VALUES:
        raise UserError(f"prompts times points times dim should be at most {MAX_VALUES:,}")
    if noise := cell.noise:
        bad = noise_problems(("noise", "sigma"), noise, cell.sigma, cell.points)
        if bad := bad or label_problems("noise", cell.task, noise, cell.sigma, cell.points):
            raise UserError(bad[0])
        if cell.target == "noisy" and (noise.is_aimed or asks_elsewhere(cell.inputs)):
            raise UserError("target: with this noise and these inputs a query has no noisy label")
    blocks = [block for (block,) in blocks_of([cell], store)]
    # A noise may move inputs in some blocks and in none of the others.
    filled = [
        b.parts()
        | {"queries": b.xs if b.queries is None else b.queries}
        | ({"displaced": np.zeros(b.clean.shape, dtype=bool)} if b.displaced is None else {})
        for b in blocks
    ]
    present = {name for b in blocks for name, part in b.parts().items() if part is not None}
    return PromptSet(**{name: _joined([b[name] for b in filled]) for name in present}, cell=cell)


def sample_prompts(
    task: Task,
    points: int,
    noise: Noise | None = None,
    sigma: float = 0.0,
    *,
    prompts: int = 1_280,
    seed: int = 0,
    target: Target = "clean",
    inputs: Inputs = STANDARD,
) -> PromptSet:
    """The prompts that `icl-train` tests on when its `eval` keys have these values."""
    values = {"task": task, "points": points, "noise": noise, "sigma": sigma, "prompts": prompts}
    cell = checked(EvalSpec, values | {"seed": seed, "target": target, "inputs": inputs})
    if why := why_wrong_unit(cell.task, cell.points):
        raise UserError(why)
    return _prompts_of(cell.checked())


def load_prompts(
    cell_id: str, store: str | Path = "outputs", *, config_dir: str | Path | None = None
) -> PromptSet:
    """The prompts behind the results that have this `cell_id`. An export will do."""
    use_folder(config_dir)
    opened = Store.open(store)
    for folder in opened.subjects():
        if folder.summary(cell_id).exists():
            record = read_json(folder.summary(cell_id))
            refuse_edited_cell(
                record, cell := stored_spec(EvalSpec, record["spec"], opened.root, cell_id)
            )
            return _prompts_of(cell, opened)
    raise UserError(f"{cell_id!r} is no cell_id in {opened.root}")
