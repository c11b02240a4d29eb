"""Running a predictor on those prompts."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from icl_noise.api.models import Model
from icl_noise.api.prompts import PromptSet
from icl_noise.data import Prompts
from icl_noise.data.prompts import BLOCK
from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.evaluation.causality import check_causal
from icl_noise.evaluation.cells import published_ks, summaries
from icl_noise.evaluation.errors import score
from icl_noise.evaluation.predictions import answer_cells, in_cell, up_to
from icl_noise.models.inside import Inside, Open
from icl_noise.predictors import Baseline, Predictor
from icl_noise.predictors.base import PREDICTION, Answers
from icl_noise.specs import EvalSpec

MAX_BYTES_INSIDE = 2_000_000_000


def _check_whole(prompts: PromptSet) -> None:
    if not isinstance(prompts, PromptSet):
        raise UserError("prompts should come whole from sample_prompts or load_prompts")


def _blocks(predictor: Predictor, prompts: PromptSet) -> Iterator[list[Prompts]]:
    """Cut as `icl-train` cuts them, so that even a sampler gives the stored numbers."""
    _check_whole(prompts)
    if isinstance(predictor, Model) and predictor.task.classifies != prompts.cell.task.classifies:
        raise UserError("classes and numbers need different models")
    if isinstance(predictor, Baseline) and (why := predictor.why_left_out(prompts.cell)):
        raise UserError(f"{predictor.name} does not exist for these prompts: {why}")
    check_causal(predictor, prompts.cell, prompts)
    return ([prompts[start : start + BLOCK]] for start in range(0, len(prompts.xs), BLOCK))


def predict(predictor: Predictor, prompts: PromptSet) -> Array:
    """`(prompts, points)`, with NaN at a k that `evaluate` has no row for."""
    blocks, parts = _blocks(predictor, prompts), []

    def ask(predictor: Predictor, cells: Sequence[EvalSpec], block: Sequence[Prompts]) -> Answers:
        answers = answer_cells(predictor, cells, block)
        parts.append(answers[PREDICTION][..., 0])
        return answers

    ks = published_ks(predictor, prompts.cell, score(predictor, [prompts.cell], blocks, ask), 0)
    return np.where(np.isin(range(prompts.cell.points), ks), np.concatenate(parts), np.nan)


def evaluate(predictor: Predictor, prompts: PromptSet) -> pd.DataFrame:
    """A row a k, with the statistics that `load_results` has under the same names."""
    blocks, cell = _blocks(predictor, prompts), prompts.cell
    scores = score(predictor, [cell], blocks)
    (summary,) = summaries(predictor, type(predictor).__name__, [cell], scores)
    ks = published_ks(predictor, cell, scores, 0)
    return pd.DataFrame(summary).iloc[ks].rename_axis("k").reset_index()


def look_inside(model: Predictor, prompts: PromptSet) -> Inside:
    """Hidden states, attention and each layer's prediction, on prompts as the last query's."""
    _check_whole(prompts)
    if not isinstance(running := in_cell(model, prompts.cell), Open):
        raise UserError("only a model from load_model can be looked into")
    xs, ys = up_to(prompts, prompts.cell.points - 1)
    one = sum(part.nbytes for part in running.inside(xs[:1], ys[:1]) if part is not None)
    if one * len(xs) > MAX_BYTES_INSIDE:
        raise UserError(
            f"that would fill over 2 GB: sample at most {MAX_BYTES_INSIDE // one} prompts"
        )
    return running.inside(xs, ys)


def as_text(model: Predictor, prompts: PromptSet) -> list[str]:
    """What a language model reads of each prompt before its last answer."""
    _check_whole(prompts)
    if not hasattr(running := in_cell(model, prompts.cell), "text"):
        raise UserError("only a language model reads text")
    texts: list[str] = running.text(*up_to(prompts, prompts.cell.points - 1))
    return texts
