"""Filling in the cells that a predictor's folder lacks."""

import logging
from collections.abc import Sequence

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.evaluation.errors import Scores, blocks_of, score
from icl_noise.evaluation.predictions import chosen_ks
from icl_noise.evaluation.statistics import summarise
from icl_noise.predictors import Predictor
from icl_noise.predictors.base import WithKs
from icl_noise.specs import EvalSpec
from icl_noise.store import columns
from icl_noise.store.layout import Folder
from icl_noise.store.records import write_result, write_table

# Cells share one pass over the prompts until their errors would fill 256 MB.
_ERRORS_AT_ONCE = 2**26
_LOOSE_FLOOR = 0.05

log = logging.getLogger(__name__)


def summaries(
    predictor: Predictor, name: str, cells: Sequence[EvalSpec], scores: Scores
) -> list[dict[str, Array]]:
    """Each cell's statistics by k."""
    for i, cell in enumerate(cells):
        if not np.isfinite(scores.errors[..., i])[:, chosen_ks(predictor, cell)].all():
            raise UserError(f"{name} gave errors that are not finite")
    summary = summarise(scores.errors)
    if scores.own_errors is not None:
        summary["own_error"] = own = scores.own_errors
        if (loose := own > _LOOSE_FLOOR * summary["error"]).any():
            share = (own[loose] / summary["error"][loose]).max()
            advice = "raise baseline.posterior_mean.sweeps for a tighter one"
            log.warning("  sampling makes up to %.0f%% of the floor; %s", 100 * share, advice)
    return [{key: values[:, i] for key, values in summary.items()} for i in range(len(cells))]


def _evaluate_together(predictor: Predictor, folder: Folder, cells: Sequence[EvalSpec]) -> None:
    """Store each cell's errors and their statistics, at each k that has any."""
    scores = score(predictor, cells, blocks_of(cells))
    for i, summary in enumerate(summaries(predictor, folder.id, cells, scores)):
        cell, ks = cells[i], chosen_ks(predictor, cells[i])
        write_table(folder.errors(cell.id), {f"k{k}": scores.errors[:, k, i] for k in ks})
        by_k = {name: values[ks].tolist() for name, values in summary.items()}
        by_k |= {"k": ks} if len(ks) < cell.points else {}
        record = {"columns": columns.of_cell(cell), "by_k": by_k}
        write_result(folder.summary(cell.id), folder, predictor, cell, record)


def evaluate(predictor: Predictor, folder: Folder, cells: Sequence[EvalSpec]) -> None:
    """Compute and store `cells`. The caller holds the folder's lock."""
    at_once = max(1, _ERRORS_AT_ONCE // (cells[0].prompts * cells[0].points))
    if isinstance(predictor, WithKs):
        at_once = 1  # it shares no work among cells, and a kill should lose little
    for start in range(0, len(cells), at_once):
        _evaluate_together(predictor, folder, cells[start : start + at_once])
