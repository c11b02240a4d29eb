"""Filling in the cells that a predictor's folder lacks."""

import logging
from collections.abc import Sequence

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.evaluation.errors import Scores, blocks_of, score
from icl_noise.evaluation.journal import Journal
from icl_noise.evaluation.predictions import answer_cells, chosen_ks, is_costly
from icl_noise.evaluation.statistics import summarise
from icl_noise.predictors import Predictor
from icl_noise.predictors.base import WithKs
from icl_noise.specs import EvalSpec
from icl_noise.store import columns
from icl_noise.store.layout import Folder
from icl_noise.store.records import write_result, write_table
from icl_noise.store.results import is_a_column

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
    for measure, values in scores.further.items():
        if not measure.isidentifier() or is_a_column(measure):
            raise UserError(f"{measure!r} cannot name a measure: choose another word")
        found = summarise(values)
        summary |= {measure: found["error"]}
        summary |= {f"{measure}_{end}": found[f"ci_{end}"] for end in ("low", "high")}
    summary |= scores.notes
    if (loose := (own := summary.get("own_error", 0)) > _LOOSE_FLOOR * summary["error"]).any():
        share = (np.asarray(own)[loose] / summary["error"][loose]).max()
        advice = "raise baseline.posterior_mean.sweeps for a tighter one"
        log.warning("  sampling makes up to %.0f%% of the floor; %s", 100 * share, advice)
    return [{key: values[:, i] for key, values in summary.items()} for i in range(len(cells))]


def _evaluate_together(predictor: Predictor, folder: Folder, cells: Sequence[EvalSpec]) -> None:
    """Store each cell's errors and their statistics, at each k that has any."""
    journal = Journal(predictor, folder, cells[0]) if is_costly(predictor) else None
    scores = score(predictor, cells, blocks_of(cells, folder.store), journal or answer_cells)
    for i, summary in enumerate(summaries(predictor, folder.id, cells, scores)):
        cell, ks = cells[i], chosen_ks(predictor, cells[i])
        write_table(folder.errors(cell.id), {f"k{k}": scores.errors[:, k, i] for k in ks})
        by_k = {name: values[ks].tolist() for name, values in summary.items()}
        by_k |= {"k": ks} if len(ks) < cell.points else {}
        record = {"columns": columns.of_cell(cell), "by_k": by_k}
        write_result(folder.summary(cell.id), folder, predictor, cell, record)
    if journal:
        journal.discard()


def evaluate(predictor: Predictor, folder: Folder, cells: Sequence[EvalSpec]) -> None:
    """Compute and store `cells`. The caller holds the folder's lock."""
    at_once = max(1, _ERRORS_AT_ONCE // (cells[0].prompts * cells[0].points))
    if isinstance(predictor, WithKs) or is_costly(predictor):
        at_once = 1  # it shares no work among cells, and a kill should lose little
    for start in range(0, len(cells), at_once):
        _evaluate_together(predictor, folder, cells[start : start + at_once])
