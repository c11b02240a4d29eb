"""Filling in the cells that a predictor's folder lacks."""

from collections.abc import Sequence

import numpy as np

from icl_noise.errors import UserError
from icl_noise.evaluation.errors import prompt_errors
from icl_noise.evaluation.statistics import summarise
from icl_noise.predictors import Predictor
from icl_noise.store.files import remove_partial_files
from icl_noise.store.layout import Folder
from icl_noise.store.records import write_cell
from icl_noise.store.specs import EvalSpec

# Cells share one pass over the prompts until their errors would fill 256 MB.
_ERRORS_AT_ONCE = 2**26


def missing_cells(folder: Folder, cells: Sequence[EvalSpec]) -> list[EvalSpec]:
    return [cell for cell in cells if not folder.summary(cell.id).exists()]


def _evaluate_together(predictor: Predictor, folder: Folder, cells: Sequence[EvalSpec]) -> None:
    errors = prompt_errors(predictor, cells)
    if not np.isfinite(errors).all():
        raise UserError(f"{folder.id} gave errors that are not finite; they were not stored")
    summary = summarise(errors)
    for i, cell in enumerate(cells):
        write_cell(folder, cell, errors[..., i], {name: s[:, i] for name, s in summary.items()})


def evaluate(predictor: Predictor, folder: Folder, cells: Sequence[EvalSpec]) -> None:
    """Compute and store `cells`. The caller holds the folder's lock."""
    remove_partial_files(folder.cells)
    at_once = max(1, _ERRORS_AT_ONCE // (cells[0].prompts * cells[0].points))
    for start in range(0, len(cells), at_once):
        _evaluate_together(predictor, folder, cells[start : start + at_once])
