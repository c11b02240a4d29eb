"""Filling in the cells that a predictor's folder lacks."""

import logging
from collections.abc import Sequence

import numpy as np

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.evaluation.errors import Scores, blocks_of, score
from icl_noise.evaluation.journal import Journal
from icl_noise.evaluation.predictions import answer_cells, chosen_ks, in_cell, is_costly
from icl_noise.evaluation.statistics import summarise
from icl_noise.predictors import Predictor
from icl_noise.predictors.base import WithKs
from icl_noise.predictors.sampled import OWN_ERROR, Chains, too_loose
from icl_noise.specs import EvalSpec
from icl_noise.store import columns
from icl_noise.store.excess import TOLERANCE
from icl_noise.store.layout import Folder
from icl_noise.store.records import write_result, write_table
from icl_noise.store.results import is_a_column

# Cells share one pass over the prompts until their errors would fill 256 MB.
_ERRORS_AT_ONCE = 2**26

log = logging.getLogger(__name__)


def published_ks(predictor: Predictor, cell: EvalSpec, scores: Scores, column: int) -> list[int]:
    """The chosen ks, less those at which a sampled floor cannot be vouched for."""
    ks = chosen_ks(predictor, cell)
    if not isinstance(in_cell(predictor, cell), Chains):
        return ks
    errors = scores.errors[:, ks, column].astype(np.float64)
    loose = too_loose(scores.notes[OWN_ERROR][:, ks, column], errors)
    if withheld := [k for k, is_loose in zip(ks, loose, strict=True) if is_loose]:
        log.warning(
            "  no floor and no excess at sigma %g, k = %s: sampling could move it by over %.0f%%. "
            "A higher baseline.posterior_mean.sweeps may give one",
            *(cell.sigma, ", ".join(map(str, withheld)), 100 * TOLERANCE),
        )
    return [k for k in ks if k not in withheld]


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
    summary |= {note: values.mean(axis=0) for note, values in scores.notes.items()}
    return [{key: values[:, i] for key, values in summary.items()} for i in range(len(cells))]


def _evaluate_together(predictor: Predictor, folder: Folder, cells: Sequence[EvalSpec]) -> None:
    """Store each cell's errors and their statistics, at each k that has any."""
    journal = Journal(predictor, folder, cells[0]) if is_costly(predictor) else None
    scores = score(predictor, cells, blocks_of(cells, folder.store), journal or answer_cells)
    for i, summary in enumerate(summaries(predictor, folder.id, cells, scores)):
        cell, ks = cells[i], published_ks(predictor, cells[i], scores, i)
        errors = np.where(np.isin(range(cell.points), ks), scores.errors[..., i], np.nan)
        chosen = chosen_ks(predictor, cell)
        write_table(folder.errors(cell.id), {f"k{k}": errors[:, k] for k in chosen})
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
