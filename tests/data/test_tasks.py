import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_noise import UserError, evaluate, sample_prompts
from icl_noise.data import (
    Classification,
    Linear,
    Orthants,
    Polynomial,
    Pool,
    Relu,
    ScaledInputs,
    ScaledWeights,
    Skewed,
    Sparse,
    Standard,
    Subspace,
    Task,
    Tree,
)
from icl_noise.data.curricula import Stage
from icl_noise.data.prompts import draw_prompts
from icl_noise.data.streams import Part, Split, Streams
from icl_noise.data.units import explain_wrong_unit
from icl_noise.predictors import LeastSquares, Zero

TASKS = [
    Sparse(dim=6),
    Relu(dim=4, hidden=10),
    Tree(dim=3),
    Classification(dim=3),
    ScaledWeights(dim=4, by=3, of="sparse"),
    Pool(dim=2, size=3),
    Pool(dim=3, size=2, of="tree"),
]


def drawn(task, count, points, live=None, **options):
    return draw_prompts(
        task, count, Stage(live or task.dim, points), Streams(0, Split.TEST, 0), **options
    )


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
@pytest.mark.parametrize("live", [2, None])
def test_labels_have_the_stated_mean_square(task, live):
    labels = drawn(
        task, *(1_000, 48) if isinstance(task, Pool) else (4_000, 12), live
    ).prompts.clean
    assert np.mean(labels**2) == pytest.approx(task.mean_square(live or task.dim), rel=0.06)


@pytest.mark.parametrize("task", [Linear(dim=4), *TASKS[:3], TASKS[4]], ids=lambda task: task.name)
@pytest.mark.parametrize("inputs", [ScaledInputs(by=3), Skewed(), Subspace(), Orthants()], ids=str)
def test_zero_scores_one_under_every_shift(task, inputs):
    block = drawn(task, 6_000, 6, inputs=inputs)
    assert np.mean(block.prompts.clean**2) == pytest.approx(block.label_std**2, rel=0.07)


def test_a_unit_without_a_closed_form_is_estimated():
    prompts = sample_prompts(Polynomial(dim=1, degree=2), 2, inputs=ScaledInputs(by=2), prompts=2)
    assert prompts.cell.compute_unit() == pytest.approx(4 + 3 * 16, rel=0.03)


@given(st.integers(1, 6), st.integers(1, 6))
def test_sparse_weights_lie_in_the_live_dimensions(live, nonzero):
    prompts = drawn(Sparse(dim=6, nonzero=nonzero), 5, 12, live).prompts
    weights = (np.linalg.pinv(prompts.xs) @ prompts.clean[..., None])[..., 0]
    assert ((np.abs(weights) > 1e-9).sum(axis=1) == min(live, nonzero)).all()


def test_a_tree_reads_only_signs_and_has_at_most_its_leaves():
    task, xs = Tree(dim=8, depth=3), np.random.default_rng(0).standard_normal((20, 500, 8))
    labels, of_signs = (task.labels(x, np.random.default_rng(1)) for x in (xs, np.sign(xs)))
    np.testing.assert_array_equal(labels, of_signs)
    assert max(len(set(row)) for row in labels) == 8


@pytest.mark.parametrize(
    "task", [Relu(dim=3, hidden=5), Tree(dim=3, depth=2)], ids=["relu", "tree"]
)
def test_a_covariance_is_that_of_the_labels(task):
    xs = np.random.default_rng(0).standard_normal((1, 4, 3))
    labels = task.labels(xs.repeat(60_000, axis=0), np.random.default_rng(1))
    expected = task.covariance(xs)[0]
    np.testing.assert_allclose(
        labels.T @ labels / len(labels), expected, atol=0.03 * expected.max()
    )


def test_a_pool_has_its_own_few_functions_and_holds_a_smaller_pool():
    def weights(pool):
        prompts = drawn(pool, 200, 4).prompts
        return {
            tuple(w)
            for w in (np.linalg.pinv(prompts.xs) @ prompts.clean[..., None])[..., 0].round(6)
        }

    small, large = weights(Pool(dim=2, size=3)), weights(Pool(dim=2, size=7))
    assert (len(small), len(large)) == (3, 7)
    assert small < large
    assert not small & weights(Pool(dim=2, size=3, seed=1))
    assert Pool(dim=2, size=3).mean_square(2) == pytest.approx(
        np.square([*small]).sum() / 3, rel=1e-5
    )


def test_shifted_inputs_have_their_shapes():
    def spectrum(inputs):
        xs = drawn(Linear(dim=4), 1, 40_000, inputs=inputs).prompts.xs[0]
        return np.linalg.eigvalsh(xs.T @ xs / len(xs))[::-1]

    falling = 1 / np.arange(1, 5) ** 2
    np.testing.assert_allclose(spectrum(Skewed()), 4 * falling / falling.sum(), rtol=0.04)
    np.testing.assert_allclose(spectrum(Subspace()), [2, 2, 0, 0], atol=0.06)


def test_an_orthant_holds_the_demonstrations_and_not_the_queries():
    prompts, plain = (
        sample_prompts(Linear(dim=3), 7, inputs=i, prompts=300) for i in (Orthants(), Standard())
    )
    assert (np.sign(prompts.xs) == np.sign(prompts.xs[:, :1])).all()
    np.testing.assert_array_equal(prompts.queries, plain.xs)
    np.testing.assert_allclose(prompts.clean, plain.clean)
    assert not prompts.corrupted.any()
    assert evaluate(LeastSquares(), prompts).error[3:].max() < 1e-9


def test_a_shift_that_changes_nothing_keeps_the_id():
    plain = sample_prompts(Linear(dim=2), 3, prompts=2).cell
    scaled = sample_prompts(ScaledWeights(dim=2, by=1), 3, inputs=ScaledInputs(by=1), prompts=2)
    assert scaled.cell.id == plain.id


def test_classes_get_accuracy_and_log_loss():
    scores = evaluate(Zero(), sample_prompts(Classification(dim=2), 3, prompts=8))
    np.testing.assert_allclose(scores[["error", "accuracy", "log_loss"]], [[1, 0.5, np.log(2)]] * 3)
    found = Classification(dim=1).further_measures(np.array([0.6, 0.6, -1]), np.array([1, -1, 1]))
    np.testing.assert_allclose(found["accuracy"], [1, 0, 0])
    np.testing.assert_allclose(found["log_loss"], -np.log([0.8, 0.2, 1e-4]))


class Claimed(Task):
    claim: float
    power: int = 1

    def features(self, xs):
        return xs**self.power

    def mean_square(self, live_dims):
        return self.claim


@pytest.mark.parametrize("claim", [0, 1, 2.5, 3.6, 30])
def test_a_wrong_mean_square_is_caught(claim):
    with pytest.raises(UserError, match=r"mean_square\(3\) is .* mean square of (3\.0|2\.9)"):
        sample_prompts(Claimed(dim=3, claim=claim), 4)


@pytest.mark.parametrize(("power", "moment"), [(1, 1), (3, 15), (6, 10_395), (10, 654_729_075)])
def test_a_right_mean_square_passes_however_heavy_the_tails(power, moment):
    assert explain_wrong_unit(Claimed(dim=3, claim=3 * moment, power=power), 8) is None


class Counts(Task):
    """Draws inputs that are not Gaussian, and does not say how large its labels are."""

    def draw(self, count, stage, streams, inputs):
        xs = streams.open(Part.INPUTS).poisson(2.0, (count, stage.points, self.dim)).astype(float)
        return xs, xs[..., 0]


def test_a_task_may_draw_its_own_inputs_and_have_its_unit_measured():
    prompts = sample_prompts(Counts(dim=2), 4, prompts=4_000)
    assert prompts.cell.compute_unit() == pytest.approx(2 + 2**2, rel=0.01)
    np.testing.assert_allclose(evaluate(Zero(), prompts).error, 1, rtol=0.06)
    assert not prompts.cell.task.gaussian_weights
    with pytest.raises(UserError, match="has its own inputs"):
        sample_prompts(Counts(dim=2), 4, inputs=Skewed())
