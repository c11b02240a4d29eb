from itertools import combinations, product

import numpy as np
import pytest

from icl_noise import UserError, evaluate, load_model, load_prompts, load_results, sample_prompts
from icl_noise.data import Classification, Linear, WorstCase
from icl_noise.measures.attacks import find_worst_changes
from icl_noise.predictors import Averaging, LeastSquares
from tests.helpers import SPECK, cell, job, sweep

TWO = WorstCase(count=2, against="it")


def miss(predictor, prompts, changes):
    return np.abs(predictor.predict(prompts.xs, prompts.seen + changes) - prompts.clean)[:, -1]


@pytest.mark.parametrize(
    "predictor", [LeastSquares(), Averaging()], ids=lambda baseline: baseline.name
)
def test_it_is_the_true_worst_case_of_a_linear_predictor(predictor):
    prompts = sample_prompts(Linear(dim=2), 6, prompts=20)
    found = find_worst_changes(
        predictor, cell(1.5, task=Linear(dim=2), points=6, noise=TWO), prompts
    )
    corners = [
        np.eye(6)[list(places)].T @ sizes
        for places, sizes in product(combinations(range(5), 2), product([-1.5, 1.5], repeat=2))
    ]
    worst = np.max([miss(predictor, prompts, corner) for corner in corners], axis=0)
    np.testing.assert_allclose(miss(predictor, prompts, found), worst)


def test_classes_are_flipped():
    prompts = sample_prompts(task := Classification(dim=2), 6, prompts=20)
    changes = find_worst_changes(Averaging(), cell(1, task=task, points=6, noise=TWO), prompts)
    assert set((prompts.seen + changes).ravel()) == {-1, 1}
    votes = (prompts.xs[:, :5] @ prompts.xs[:, 5, :, None])[..., 0] * prompts.seen[:, :5]
    helpful = np.sort(votes * prompts.clean[:, 5:], axis=1)[:, -2:].clip(min=0).sum(axis=1)
    margins = [
        Averaging().predict(prompts.xs, prompts.seen + c)[:, 5] * prompts.clean[:, 5]
        for c in (0, changes)
    ]
    np.testing.assert_allclose(margins[0] - margins[1], 2 * helpful / 5, atol=1e-12)


def test_a_models_worst_case_keeps_its_budget_and_is_tried_on_the_others(tmp_path):
    model = load_model("pretrained")
    prompts = sample_prompts(model.task, 25, prompts=2)
    slope = model._network.compute_label_gradients(prompts.xs, prompts.seen)[1][:, 3]
    up, down = (model.predict(prompts.xs, prompts.seen + s * np.eye(25)[3]) for s in (0.02, -0.02))
    np.testing.assert_allclose(slope, (up - down)[:, -1] / 0.04, atol=0.01)

    words = (
        "test_noise=worst_case",
        "test_noise.count=2",
        "baseline=[least_squares]",
        "seed=0,1",
        "train.steps=5",
    )
    record = sweep(tmp_path, *SPECK, *words, "test_noise.against=model,another_seed,nobody")
    own, other, _, its_other, blind, _ = sorted(
        record.jobs,
        key=lambda record: (
            record.settings["test_noise.against"] == "nobody",
            record.settings["seed"],
            record.settings["test_noise.against"] != "model",
        ),
    )
    assert its_other.cell_ids == own.cell_ids != other.cell_ids
    results = load_results(tmp_path).query("k == 10").set_index(["run_id", "cell_id"]).error
    rivals = (own.cell_ids[0], other.cell_ids[1], blind.cell_ids[1])
    assert all(
        results[own.run_id, own.cell_ids[1]] > results[own.run_id, rival] for rival in rivals
    )

    attacked = load_prompts(own.cell_ids[1], tmp_path)
    assert attacked.corrupted.sum(axis=1).max() == 2
    assert np.abs(attacked.seen - attacked.clean).max() == pytest.approx(0.5)
    stored = load_results(tmp_path).query(f"cell_id == '{own.cell_ids[1]}' and run_id.isna()")
    assert stored.k.tolist() == [10]
    np.testing.assert_allclose(evaluate(LeastSquares(), attacked).error, stored.error)


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("test_noise=worst_case test_noise.against=huber eval=robust", "needs a gradient"),
        ("test_noise=worst_case eval=robust eval.ks=[3]", "should hold the last k"),
        ("test_noise=worst_case threshold.criteria=[raw]", "a noise that is drawn"),
        ("test_noise=worst_case task=classification", "should be 0 or 1"),
    ],
)
def test_what_it_cannot_do_is_refused(words, why):
    with pytest.raises(UserError, match=why):
        job(*words.split())
