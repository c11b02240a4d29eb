"""Evaluating cells and storing their results. A costly predictor resumes within a cell."""

import logging
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save
from tqdm import tqdm

from icl_noise.data import Prompts, Table
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.measures.errors import (
    Scores,
    answer_cells,
    bind_to_cell,
    chosen_ks,
    draw_blocks,
    is_costly,
    score,
)
from icl_noise.measures.statistics import summarise
from icl_noise.predictors import Predictor
from icl_noise.predictors.base import PREDICTION, Answers, WithKs
from icl_noise.predictors.sampled import MONTE_CARLO_ERROR, MCMCPosterior, exceeds_tolerance
from icl_noise.specs import EvalSpec, labels
from icl_noise.specs.fingerprints import fingerprints
from icl_noise.store.batches import Means, compute_batch_means
from icl_noise.store.checksums import check_tensor_file, checksum_metadata
from icl_noise.store.files import atomic, remove_partial_files
from icl_noise.store.layout import Folder
from icl_noise.store.records import write_result, write_table
from icl_noise.store.results import TOLERANCE, is_reserved_column
from icl_noise.store.tails import LABEL_KURTOSIS, UNKNOWNS
from icl_noise.values import digest

log = logging.getLogger(__name__)

# It divides a block, so a resumed cell is cut into the same batches as an unbroken one.
PROMPTS_AT_ONCE = 16
_SECONDS_BETWEEN_SAVES = 15
_ROWS_FOR_A_RANK = 4_096
# Cells share one pass over the prompts until their errors would fill 256 MB.
_ERRORS_AT_ONCE = 2**26


class Journal:
    """Wraps `answer_cells` for one cell, and saves the answers so far, so that it can resume."""

    def __init__(self, predictor: Predictor, folder: Folder, cell: EvalSpec) -> None:
        # Answers from other source code of a user's class must not be continued.
        self._path = folder.journal(f"{cell.id}-{digest(fingerprints(predictor, cell))}")
        self._total, self._asked = cell.prompts, 0
        self._answers: Answers = {}
        remove_partial_files(self._path.parent)
        if self._path.exists():
            try:
                check_tensor_file(self._path)
                self._answers = load_file(self._path)
                log.info("  resuming from prompt %d", self._answered)
            except UserError as error:
                cause = error.__cause__
                log.warning("  %s is damaged (%s); starting the cell again", self._path, cause)
        self._began = self._saved_at = time.monotonic()
        self._answered_at_start = self._answered

    @property
    def _answered(self) -> int:
        return len(self._answers.get(PREDICTION, ()))

    def _save(self) -> None:
        if self._answered > self._answered_at_start:
            with atomic(self._path) as temporary:
                temporary.write_bytes(save(self._answers, checksum_metadata(save(self._answers))))
        self._saved_at = time.monotonic()

    def _add(self, answers: Answers) -> None:
        self._answers = {
            name: np.concatenate([self._answers.get(name, values[:0]), values])
            for name, values in answers.items()
        }
        if time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_SAVES:
            self._save()
            pace = (self._saved_at - self._began) / (self._answered - self._answered_at_start)
            left = tqdm.format_interval(pace * (self._total - self._answered))
            log.info("  prompt %d of %d, %s left", self._answered, self._total, left)

    def __call__(
        self, predictor: Predictor, cells: Sequence[EvalSpec], prompts: Sequence[Prompts]
    ) -> Answers:
        (block,), first = prompts, self._asked
        self._asked += len(block.xs)
        try:
            for start in range(self._answered - first, len(block.xs), PROMPTS_AT_ONCE):
                self._add(answer_cells(predictor, cells, [block[start : start + PROMPTS_AT_ONCE]]))
        finally:
            self._save()
        return {name: values[first : self._asked] for name, values in self._answers.items()}

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)


def published_ks(predictor: Predictor, cell: EvalSpec, scores: Scores, column: int) -> list[int]:
    """Return the chosen ks, without those where a sampled floor's Monte Carlo error is large."""
    ks = chosen_ks(predictor, cell)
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
        if not np.isfinite(scores.errors[..., i])[:, chosen_ks(predictor, cell)].all():
            raise UserError(f"{name} gave errors that are not finite")
    folds = cells[0].folds
    summary = summarise(scores.errors, folds)
    for measure, values in scores.further.items():
        if not measure.isidentifier() or is_reserved_column(measure):
            raise UserError(f"{measure!r} cannot name a measure: choose another word")
        statistics = summarise(values, folds)
        summary |= {measure: statistics["error"]}
        summary |= {f"{measure}_{end}": statistics[f"ci_{end}"] for end in ("low", "high")}
    summary |= {key: values.mean(axis=0) for key, values in scores.diagnostics.items()}
    return [{key: values[:, i] for key, values in summary.items()} for i in range(len(cells))]


def _round_means(means: Means) -> list[list[float | None]]:
    return [[None if np.isnan(mean) else float(f"{mean:.6g}") for mean in row] for row in means]


def _describe_tails(table: Table) -> dict[str, float]:
    """Return what `store.tails` needs to know of a table's rows, which no store keeps."""
    inputs = table.features(table.data.inputs[:_ROWS_FOR_A_RANK])
    # One-hot columns depend on each other, so a fit has fewer unknowns than inputs.
    rank = np.linalg.matrix_rank(inputs - inputs.mean(axis=0))
    kurtosis = 0.0 if table.classifies else float(np.mean(table.data.labels**4))  # standardised
    return {UNKNOWNS: int(rank) + table.needs_intercept, LABEL_KURTOSIS: kurtosis}


def _evaluate_together(predictor: Predictor, folder: Folder, cells: Sequence[EvalSpec]) -> None:
    """Store each cell's errors and their statistics, at each k that has any."""
    journal = Journal(predictor, folder, cells[0]) if is_costly(predictor) else None
    scores = score(predictor, cells, draw_blocks(cells, folder.store), journal or answer_cells)
    for i, summary in enumerate(summarise_cells(predictor, folder.id, cells, scores)):
        cell, ks = cells[i], published_ks(predictor, cells[i], scores, i)
        errors = np.where(np.isin(range(cell.points), ks), scores.errors[..., i], np.nan)
        chosen = chosen_ks(predictor, cell)
        write_table(folder.errors(cell.id), {f"k{k}": errors[:, k] for k in chosen})
        by_k = {name: values[ks].tolist() for name, values in summary.items()}
        by_k |= {"k": ks} if len(ks) < cell.points else {}
        record: dict[str, Any] = {"columns": labels.name_spec(cell), "by_k": by_k}
        if cell.folds:
            means = {
                name: compute_batch_means(values[..., i], cell.folds)
                for name, values in scores.further.items()
            }
            record |= {
                "folds": cell.folds,
                "batch_means": {n: _round_means(m) for n, m in means.items()},
            }
        if isinstance(cell.task, Table):
            record |= _describe_tails(cell.task)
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
