"""Searching for the label changes, within a budget, that hurt a predictor's last query most.

For a predictor that is linear in the labels the first step finds the true worst case. For any other
the search may miss it, so the error that it finds is a lower bound.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from icl_noise.data import Prompts, WorstCase
from icl_noise.data.streams import Array
from icl_noise.measures.errors import answer_many, draw_blocks, predict_at, truncate_prompts
from icl_noise.predictors import Predictor
from icl_noise.predictors.base import LinearBaseline, bind_to_cell
from icl_noise.predictors.defences import Defended
from icl_noise.specs import EvalSpec
from icl_noise.store.files import write_table
from icl_noise.store.layout import Folder

# Shares of the budget. A defence may let a small change pass where it catches a large one.
_LARGE, _SMALL = [1.0, -1.0, 0.5, -0.5], [0.25, -0.25, 0.125, -0.125]

Gradients = Callable[[Array], tuple[Array, Array]]
"""Maps labels to the last prediction, and to its gradient by each label."""
Tries = Iterator[tuple[Array, Array]]
"""The changes to the labels that a search tries, each with the last prediction after it."""


def _build_gradients(predictor: Predictor, cell: EvalSpec, xs: Array) -> Gradients:
    bound = bind_to_cell(predictor, cell)
    if not isinstance(bound, LinearBaseline):
        return lambda ys: bound.compute_label_gradients(xs, ys)  # type: ignore[attr-defined]
    each_alone = np.tile(np.eye(cell.points), (len(xs), 1, 1))
    weights = answer_many(bound, cell, xs, each_alone)[:, -1]
    return lambda ys: ((weights * ys).sum(axis=1), weights)


def _rank_labels(scores: Array) -> Array:
    """Rank each prompt's labels from the highest score down. The query's own label stays last."""
    ranks = (-scores[:, :-1]).argsort(axis=1, kind="stable").argsort(axis=1)
    return np.pad(ranks.astype(float), ((0, 0), (0, 1)), constant_values=np.inf)


def _ascend_gradient(gradients: Gradients, labels: Array, noise: WorstCase, budget: float) -> Tries:
    """Run projected gradient ascent on the prediction, and then on its negative."""
    for direction in (1.0, -1.0):
        gradient = direction * gradients(labels)[1]
        changes = budget * np.sign(gradient) * (_rank_labels(np.abs(gradient)) < noise.count)
        for step in range(noise.steps):
            prediction, gradient = gradients(labels + changes)
            yield changes, prediction
            steepest = np.abs(gradient).max(axis=1, keepdims=True).clip(1e-300)
            moved = changes + budget * (1 - step / noise.steps) * direction * gradient / steepest
            changes = moved.clip(-budget, budget) * (_rank_labels(np.abs(moved)) < noise.count)


def _flip_greedily(gradients: Gradients, labels: Array, noise: WorstCase, truth: Array) -> Tries:
    """Flip one more label at a time: the one that most supports the true class."""
    gradient, flips = gradients(labels)[1], np.zeros(labels.shape, dtype=bool)
    for _ in range(noise.count):
        flips |= _rank_labels(np.where(flips, -np.inf, truth * gradient * labels)) == 0
        changes = -2 * labels * flips
        prediction, gradient = gradients(labels + changes)
        yield changes, prediction


def _list_candidates(
    model: Predictor, cell: EvalSpec, noise: WorstCase, prompts: Prompts
) -> list[Array]:
    """Return changes to try on `model` behind a defence, which has no gradient.

    They are the model's own worst case, and `steps` sets of the labels that influence it most.
    """
    k = cell.points - 1
    xs, labels = truncate_prompts(prompts, k)
    gradient = _build_gradients(model, cell, xs)(labels)[1]
    if cell.task.classifies:
        ranks, change = _rank_labels(prompts.clean[:, -1:] * gradient * labels), -2 * labels
        large, small = [1.0], []
    else:
        ranks, change = _rank_labels(np.abs(gradient)), cell.sigma * np.sign(gradient)
        large, small = _LARGE, _SMALL
    worst = find_worst_changes(model, cell, prompts)
    candidates = [size * worst for size in (0, *large, *small)]
    top = next((n for n in range(k) if math.comb(n, noise.count) >= noise.steps), k)
    for chosen in islice(combinations(range(top), noise.count), noise.steps):
        candidates += [size * change * np.isin(ranks, chosen) for size in large]
    return candidates


def find_worst_changes(predictor: Predictor, cell: EvalSpec, prompts: Prompts) -> Array:
    """Return what to add to the labels of clean `prompts`: the worst change that was tried."""
    noise, k, truth = cell.noise, cell.points - 1, prompts.clean[:, -1:]
    assert isinstance(noise, WorstCase)
    xs, labels = truncate_prompts(prompts, k)
    if isinstance(predictor, Defended):
        candidates = _list_candidates(predictor.undefended, cell, noise, prompts)
        tried = [(by, predict_at(predictor, cell, xs, labels + by, k)) for by in candidates]
    else:
        gradients = _build_gradients(predictor, cell, xs)
        tried = [(np.zeros(labels.shape), gradients(labels)[0])]
        if cell.task.classifies:
            tried += _flip_greedily(gradients, labels, noise, truth)
        else:
            tried += _ascend_gradient(gradients, labels, noise, cell.sigma)
    changes, predictions = (np.stack(part, axis=1) for part in zip(*tried, strict=True))
    harm = -truth * predictions if cell.task.classifies else np.abs(predictions - truth)
    return np.asarray(changes[np.arange(len(xs)), harm.argmax(axis=1)])


def find_attacks(predictor: Predictor, folder: Folder, cells: Sequence[EvalSpec]) -> None:
    """Store each cell's changes, for every subject to be tested on. The caller holds the lock."""
    for cell in cells:
        clean = draw_blocks([cell.model_copy(update={"noise": None, "sigma": 0.0})])
        changes = np.concatenate([find_worst_changes(predictor, cell, block) for (block,) in clean])
        write_table(folder.attack(cell.id), {f"k{k}": by for k, by in enumerate(changes.T)})
