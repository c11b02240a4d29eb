"""Asking a costly predictor a few prompts at a time, and keeping its answers as they come."""

import logging
import time
from collections.abc import Sequence

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from tqdm import tqdm

from icl_noise.data import Prompts
from icl_noise.evaluation.predictions import answer_cells
from icl_noise.predictors import Predictor
from icl_noise.predictors.base import PREDICTION, Answers
from icl_noise.specs import EvalSpec
from icl_noise.specs.fingerprints import fingerprints
from icl_noise.store.files import atomic, remove_partial_files
from icl_noise.store.layout import Folder
from icl_noise.values import digest

log = logging.getLogger(__name__)

# It divides a block, so a resumed cell is cut into the same batches as an unbroken one.
PROMPTS_AT_ONCE = 16
_SECONDS_BETWEEN_SAVES = 15


class Journal:
    """Stands in for `answer_cells` in one cell. The caller holds the folder's lock."""

    def __init__(self, predictor: Predictor, folder: Folder, cell: EvalSpec) -> None:
        # Answers from other source code of a user's class must not be continued.
        self._path = folder.journal(f"{cell.id}-{digest(fingerprints(predictor, cell))}")
        self._total, self._asked = cell.prompts, 0
        self._answers: Answers = {}
        remove_partial_files(self._path.parent)
        if self._path.exists():
            try:
                self._answers = load_file(self._path)
                log.info("  resuming from prompt %d", self._known)
            except SafetensorError as error:
                log.warning("  %s is damaged (%s); starting the cell again", self._path, error)
        self._began = self._saved_at = time.monotonic()
        self._known_at_first = self._known

    @property
    def _known(self) -> int:
        return len(self._answers.get(PREDICTION, ()))

    def _save(self) -> None:
        if self._known > self._known_at_first:
            with atomic(self._path) as beside:
                beside.write_bytes(save(self._answers))
        self._saved_at = time.monotonic()

    def _add(self, answers: Answers) -> None:
        self._answers = {
            name: np.concatenate([self._answers.get(name, values[:0]), values])
            for name, values in answers.items()
        }
        if time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_SAVES:
            self._save()
            pace = (self._saved_at - self._began) / (self._known - self._known_at_first)
            left = tqdm.format_interval(pace * (self._total - self._known))
            log.info("  prompt %d of %d, %s left", self._known, self._total, left)

    def __call__(
        self, predictor: Predictor, cells: Sequence[EvalSpec], prompts: Sequence[Prompts]
    ) -> Answers:
        (block,), first = prompts, self._asked
        self._asked += len(block.xs)
        try:
            for start in range(self._known - first, len(block.xs), PROMPTS_AT_ONCE):
                self._add(answer_cells(predictor, cells, [block[start : start + PROMPTS_AT_ONCE]]))
        finally:
            self._save()
        return {name: values[first : self._asked] for name, values in self._answers.items()}

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
