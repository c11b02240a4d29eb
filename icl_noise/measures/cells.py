"""Evaluating cells and storing their results. A costly predictor resumes within a cell."""

import logging
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save
from tqdm import tqdm

from icl_noise.data import Table
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.measures.errors import (
    Answered,
    Scores,
    answer_blocks,
    answer_cells,
    draw_blocks,
    is_costly,
    list_scored_ks,
    score_answers,
)
from icl_noise.measures.statistics import summarise_errors
from icl_noise.predictors import PosteriorMean, Predictor
from icl_noise.predictors.base import Answers, ChoosesKs, bind_to_cell
from icl_noise.predictors.sampled import MONTE_CARLO_ERROR, MCMCPosterior, exceeds_tolerance
from icl_noise.specs import EvalSpec, labels
from icl_noise.specs.fingerprints import fingerprint_code
from icl_noise.store.batches import compute_batch_means
from icl_noise.store.files import write_atomically, write_table
from icl_noise.store.health import check_tensor_file, make_checksum
from icl_noise.store.layout import Folder
from icl_noise.store.lineage import write_result
from icl_noise.store.results import TOLERANCE, is_reserved_column
from icl_noise.store.tails import LABEL_KURTOSIS, UNKNOWNS
from icl_noise.values import digest

log = logging.getLogger(__name__)

_PROMPTS_AT_ONCE = 16
_SECONDS_BETWEEN_LINES = 15
_ROWS_FOR_A_RANK = 4_096
# Cells share one pass over the prompts until their errors would fill 256 MB.
_ERRORS_AT_ONCE = 2**26


def _load_answers(path: Path) -> Answers | None:
    """Return the answers that a stopped job saved, unless they are missing or damaged."""
    if not path.exists():
        return None
    try:
        check_tensor_file(path)
    except UserError as error:
        log.warning("  %s is damaged (%s); answering its prompts again", path, error.__cause__)
        return None
    return load_file(path)


def _answer_resumably(predictor: Predictor, folder: Folder, cell: EvalSpec) -> Iterator[Answered]:
    """Answer a few prompts at a time, and save each batch, so that a stopped job can resume."""
    # Answers from other source code of a user's class must not be continued.
    code, done, computed = digest(fingerprint_code(predictor, cell)), 0, 0
    began = last_line = time.monotonic()
    for (block,) in draw_blocks([cell], folder.store):
        for start in range(0, len(block.xs), _PROMPTS_AT_ONCE):
            batch = block[start : start + _PROMPTS_AT_ONCE]
            path = folder.locate_answers(cell.id) / f"{code}-{done}.safetensors"
            answers = _load_answers(path)
            if answers is None:
                answers = answer_cells(predictor, [cell], [batch])
                with write_atomically(path) as temporary:
                    temporary.write_bytes(save(answers, make_checksum(save(answers))))
                computed += len(batch.xs)
            yield [batch], answers
            done += len(batch.xs)
            if computed and time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                left = tqdm.format_interval((last_line - began) / computed * (cell.prompts - done))
                log.info("  prompt %d of %d, %s left", done, cell.prompts, left)


def list_valid_ks(predictor: Predictor, cell: EvalSpec, scores: Scores, column: int) -> list[int]:
    """Return the chosen ks, without those where a sampled floor's Monte Carlo error is large."""
    ks = list_scored_ks(predictor, cell)
    if not isinstance(bind_to_cell(predictor, cell), MCMCPosterior):
        return ks
    errors = scores.errors[:, ks, column].astype(np.float64)
    loose = exceeds_tolerance(scores.diagnostics[MONTE_CARLO_ERROR][:, ks, column], errors)
    if withheld := [k for k, is_loose in zip(ks, loose, strict=True) if is_loose]:
        log.warning(
            "  no floor and no excess at sigma %g, k = %s: sampling could move it by over %.0f%%. "
            "A higher baseline.posterior_mean.sweeps may give one",
            *(cell.sigma, ", ".join(map(str, withheld)), 100 * TOLERANCE),
        )
    return [k for k in ks if k not in withheld]


def summarise_cells(
    predictor: Predictor, name: str, cells: Sequence[EvalSpec], scores: Scores
) -> list[dict[str, Array]]:
    """Return each cell's statistics by k."""
    for i, cell in enumerate(cells):
        if not np.isfinite(scores.errors[..., i])[:, list_scored_ks(predictor, cell)].all():
            raise UserError(f"{name} gave errors that are not finite")
    folds = cells[0].folds
    summary = summarise_errors(scores.errors, folds)
    for measure, values in scores.further.items():
        if not measure.isidentifier() or is_reserved_column(measure):
            raise UserError(f"{measure!r} cannot name a measure: choose another word")
        statistics = summarise_errors(values, folds)
        summary |= {measure: statistics["error"]}
        summary |= {f"{measure}_{end}": statistics[f"ci_{end}"] for end in ("low", "high")}
    summary |= {key: values.mean(axis=0) for key, values in scores.diagnostics.items()}
    if type(predictor) is PosteriorMean:  # where it is exact, it reports no Monte Carlo error
        summary.setdefault(MONTE_CARLO_ERROR, np.zeros(summary["error"].shape))
    return [{key: values[:, i] for key, values in summary.items()} for i in range(len(cells))]


def _describe_folds(scores: Scores, column: int, folds: int) -> dict[str, Any]:
    """Return each fold's mean of the task's own measures, which paired comparisons need."""
    rounded = {}
    for name, values in scores.further.items():
        means = compute_batch_means(values[..., column], folds)
        rounded[name] = [[None if np.isnan(m) else float(f"{m:.6g}") for m in row] for row in means]
    return {"folds": folds, "batch_means": rounded}


def _describe_tails(table: Table) -> dict[str, float]:
    """Return what `store.tails` needs to know of a table's rows, which no store keeps."""
    inputs = table.features(table.data.inputs[:_ROWS_FOR_A_RANK])
    # One-hot columns depend on each other, so a fit has fewer unknowns than inputs.
    rank = np.linalg.matrix_rank(inputs - inputs.mean(axis=0))
    kurtosis = 0.0 if table.classifies else float(np.mean(table.data.labels**4))  # standardised
    return {UNKNOWNS: int(rank) + table.needs_intercept, LABEL_KURTOSIS: kurtosis}


def _store_cells(
    predictor: Predictor, folder: Folder, cells: Sequence[EvalSpec], scores: Scores
) -> None:
    """Store each cell's errors and their statistics, at each k that has any."""
    for i, summary in enumerate(summarise_cells(predictor, folder.id, cells, scores)):
        cell, ks = cells[i], list_valid_ks(predictor, cells[i], scores, i)
        errors = np.where(np.isin(range(cell.points), ks), scores.errors[..., i], np.nan)
        chosen = list_scored_ks(predictor, cell)
        write_table(folder.errors(cell.id), {f"k{k}": errors[:, k] for k in chosen})
        by_k = {name: values[ks].tolist() for name, values in summary.items()}
        by_k |= {"k": ks} if len(ks) < cell.points else {}
        record: dict[str, Any] = {"columns": labels.name_spec(cell), "by_k": by_k}
        if cell.folds:
            record |= _describe_folds(scores, i, cell.folds)
        if isinstance(cell.task, Table):
            record |= _describe_tails(cell.task)
        write_result(folder.summary(cell.id), folder, predictor, cell, record)


def evaluate_cells(predictor: Predictor, folder: Folder, cells: Sequence[EvalSpec]) -> None:
    """Compute and store `cells`. The caller holds the folder's lock."""
    at_once = max(1, _ERRORS_AT_ONCE // (cells[0].prompts * cells[0].points))
    if isinstance(predictor, ChoosesKs) or is_costly(predictor):
        at_once = 1  # it shares no work among cells, and a kill should lose little
    for start in range(0, len(cells), at_once):
        group = cells[start : start + at_once]
        if is_costly(predictor):
            answered = _answer_resumably(predictor, folder, group[0])
        else:
            answered = answer_blocks(predictor, group, draw_blocks(group, folder.store))
        _store_cells(predictor, folder, group, score_answers(group, answered))
        shutil.rmtree(folder.locate_answers(group[0].id), ignore_errors=True)
