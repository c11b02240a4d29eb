"""How a predictor treats labels: whether it shrinks all, rejects bad ones or favours the last."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from icl_noise.data import Prompts, RandomSigma
from icl_noise.data.prompts import BLOCK, draw_test_blocks
from icl_noise.data.streams import Array, Part
from icl_noise.errors import UserError
from icl_noise.measures.errors import draw_blocks, predict_at, truncate_prompts
from icl_noise.models.activations import HasActivations
from icl_noise.predictors import Predictor
from icl_noise.predictors.base import bind_to_cell
from icl_noise.predictors.solvers import Spectrum
from icl_noise.specs import EvalSpec, ProbeSpec
from icl_noise.store.batches import assign_batches, compute_batch_sizes, leave_one_out
from icl_noise.store.layout import Folder
from icl_noise.store.lineage import write_result

# Changing either of these needs a new `ProbeSpec.version`.
_LOG_PENALTIES = np.linspace(-4, 10, 14 * 24 + 1)
_SIZES = (0.25, 0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0)
PUSHES = (*(-size for size in reversed(_SIZES)), 0.0, *_SIZES)
"""The changes of one label that `measure_influence` tries, in units of `label_std`."""

Measured = tuple[Sequence[float], dict[str, Array]]
"""The x values, and each measure on all prompts and then without each batch in turn."""


def _jackknife_means(cell: EvalSpec, measure: Callable[[Prompts], Array]) -> Array:
    """Average `measure` over all prompts, and then without each batch, as `leave_one_out` does."""
    sizes = compute_batch_sizes(cell.prompts, cell.folds)
    batches, done = assign_batches(cell.prompts, cell.folds), 0
    sums = np.zeros(())
    for (block,) in draw_blocks([cell]):
        values = measure(block)
        members = batches[done : done + len(values)] == np.arange(len(sizes))[:, None]
        sums = sums + members @ values.reshape(len(values), -1)
        done += len(values)
    return leave_one_out(sums / sizes[:, None], sizes).reshape(-1, *values.shape[1:])


def _decompose_inputs(cell: EvalSpec, xs: Array) -> Spectrum:
    features = cell.task.features(xs.copy())
    return Spectrum.decompose(features[:, :-1], features[:, -1])


def _find_minimum(curves: Array) -> tuple[Array, Array]:
    """Return the place and height of each curve's minimum, from a parabola through three points."""
    best = curves.argmin(axis=-1, keepdims=True)
    middle = best.clip(1, len(_LOG_PENALTIES) - 2)
    left, centre, right = (np.take_along_axis(curves, middle + i, axis=-1) for i in (-1, 0, 1))
    bend = left - 2 * centre + right
    shift = np.divide(
        left - right, 2 * bend, np.zeros(bend.shape), where=(best == middle) & (bend > 0)
    )
    height = curves.min(axis=-1, keepdims=True) - bend * shift**2 / 2
    place = np.interp(best + shift, np.arange(len(_LOG_PENALTIES)), _LOG_PENALTIES)
    return place[..., 0], height[..., 0].clip(min=0)


def measure_shrinkage(predictor: Predictor, cell: EvalSpec) -> Measured:
    """Find the ridge penalty whose predictions are closest to the predictor's in mean square.

    Returns the penalty, and that distance over `E[f(x)^2]`, at a quarter, half and all of the
    demonstrations.
    """
    ks = sorted({-(-(cell.points - 1) // share) for share in (4, 2, 1)})

    def compute_distances(prompts: Prompts) -> Array:
        gaps = []
        for k in ks:
            xs, ys = truncate_prompts(prompts, k)
            ridge = _decompose_inputs(cell, xs).predict_ridge(ys[:, :-1], 10**_LOG_PENALTIES)
            gaps.append(ridge - predict_at(predictor, cell, xs, ys, k)[:, None])
        return (np.stack(gaps, axis=1) / cell.label_std) ** 2

    place, height = _find_minimum(_jackknife_means(cell, compute_distances))
    return ks, {"penalty": 10**place, "distance": height}


def measure_influence(predictor: Predictor, cell: EvalSpec) -> Measured:
    """Measure how the last prediction moves when one label is pushed, in the unit of the push.

    `move` counts as positive the way in which least squares moves; `size` is the absolute value.
    """
    k = cell.points - 1

    def compute_moves(prompts: Prompts) -> Array:
        xs, ys = truncate_prompts(prompts, k)
        # Each position in turn, since a model need not treat them alike.
        pushed = np.arange(k + 1) == np.arange(len(ys))[:, None] % k
        weights = _decompose_inputs(cell, xs).weight_labels(np.zeros(1))[:, 0][pushed[:, :k]]
        labels = (ys + push * cell.label_std * pushed for push in PUSHES)
        moved = np.stack([predict_at(predictor, cell, xs, seen, k) for seen in labels], axis=1)
        moved = (moved - moved[:, [PUSHES.index(0)]]) / cell.label_std
        return np.stack([moved * np.sign(weights)[:, None], np.abs(moved)], axis=1)

    means = _jackknife_means(cell, compute_moves)
    return PUSHES, {"move": means[:, 0], "size": means[:, 1]}


def measure_position(predictor: Predictor, cell: EvalSpec) -> Measured:
    """Measure the last query's error, and its rise, when one demonstration alone gets the noise.

    The x value is how far back that demonstration is: 1 is the one just before the query.
    """
    k = cell.points - 1

    def compute_errors(prompts: Prompts) -> Array:
        if prompts.displaced is not None:
            raise UserError("measurements=position: is for labels, not for a noise on the inputs")
        xs, original = truncate_prompts(prompts, k)[0], prompts.before_noise
        noisy = prompts.placement.noisy if prompts.placement else prompts.seen
        one_noisy = [np.where(np.arange(k + 1) == j, noisy, original) for j in reversed(range(k))]
        predictions = [predict_at(predictor, cell, xs, ys, k) for ys in (original, *one_noisy)]
        squares = cell.task.squared_errors(np.stack(predictions, axis=1), prompts.clean[:, -1:])
        squares = squares / cell.compute_unit()
        return np.stack([squares[:, 1:], squares[:, 1:] - squares[:, :1]], axis=1)

    means = _jackknife_means(cell, compute_errors)
    return range(1, k + 1), {"error": means[:, 0], "rise": means[:, 1]}


def measure_attention(predictor: Predictor, cell: EvalSpec) -> Measured:
    """Measure by layer the last query's attention to a corrupted label, and to a clean one.

    Both are means over heads and over the prompts that have labels of each kind. Uniform attention
    would give 1.
    """
    bound, k = bind_to_cell(predictor, cell), cell.points - 1
    assert isinstance(bound, HasActivations)

    def measure_prompt(prompt: Prompts) -> Array:
        activations = bound.record_activations(*truncate_prompts(prompt, k))
        if activations.attention is None:
            raise UserError("measurements=attention: this model has no attention")
        query = activations.token_of_query[0, k]
        weights = np.abs(activations.attention[0, :, :, query, : query + 1].astype(np.float64))
        shares = (weights / weights.mean(axis=-1, keepdims=True).clip(min=1e-300)).mean(axis=1)
        # A packed query's own token holds the last label, and is attended to for other reasons.
        label_index = activations.label_in[0, :query]
        is_label, is_corrupted = label_index >= 0, prompt.corrupted[0, label_index]
        kinds = (is_label & is_corrupted, is_label & ~is_corrupted)
        if not all(kind.any() for kind in kinds):
            return np.zeros((3, len(shares)))
        by_kind = [shares[:, :query][:, kind].mean(axis=1) for kind in kinds]
        return np.stack([*by_kind, np.ones(len(shares))])

    def measure_each(prompts: Prompts) -> Array:
        return np.array([measure_prompt(prompts[i : i + 1]) for i in range(len(prompts.xs))])

    means = _jackknife_means(cell, measure_each)
    if not means[:, 2].all():
        raise UserError("measurements=attention: too few prompts mix corrupted and clean labels")
    corrupted, clean = means[:, 0] / means[:, 2], means[:, 1] / means[:, 2]
    measures = {"corrupted": corrupted, "clean": clean, "ratio": corrupted / clean}
    return range(1, means.shape[-1] + 1), measures


def measure_mixed_noise(predictor: Predictor, cell: EvalSpec) -> Measured:
    """Measure half the last query's raw squared error, less that of ridge told each sigma.

    That ridge is the target's mean given all that it is told. So the difference has the mean of
    half the squared distance between the two predictions, which varies far less.
    """
    noise, k = cell.noise, cell.points - 1
    assert isinstance(noise, RandomSigma)
    drawn = draw_test_blocks(cell.task, cell.prompts, cell.points, cell.seed)
    sigmas = chain.from_iterable(
        noise.draw_sigmas(BLOCK, cell.sigma, block.streams.open(Part.NOISE))[:count, 0]
        for block, count in drawn
    )

    def compute_loss(prompts: Prompts) -> Array:
        xs, ys = truncate_prompts(prompts, k)
        penalties = np.fromiter(sigmas, float, len(xs)) ** 2
        oracle = _decompose_inputs(cell, xs).predict_ridge(ys[:, :-1], penalties[:, None])[:, 0]
        return np.asarray((predict_at(predictor, cell, xs, ys, k) - oracle)[:, None] ** 2 / 2)

    return [k], {"loss": _jackknife_means(cell, compute_loss)}


PROBES = {
    "shrinkage": measure_shrinkage,
    "influence": measure_influence,
    "position": measure_position,
    "attention": measure_attention,
    "mixed_noise": measure_mixed_noise,
}


def run_probes(predictor: Predictor, folder: Folder, specs: Sequence[ProbeSpec]) -> None:
    """Measure and store each probe. The caller holds the folder's lock."""
    for spec in specs:
        at, measures = PROBES[spec.kind](predictor, spec.cell)
        if not all(np.isfinite(values).all() for values in measures.values()):
            raise UserError(f"{folder.id} gave predictions that are not finite in {spec.id}")
        rounded = {
            name: [[float(f"{value:.7g}") for value in row] for row in rows.tolist()]
            for name, rows in measures.items()
        }
        record = {"at": list(at), "measures": rounded}
        write_result(folder.probe(spec.id), folder, predictor, spec, record)
