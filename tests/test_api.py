import numpy as np
import pandas as pd
import pytest

import icl_noise
from icl_noise import UserError, data, evaluate, load_model, load_prompts, predict, sample_prompts
from icl_noise.predictors import Huber, LeastSquares, PosteriorMean, Ridge
from tests.helpers import REFERENCE, SPECK, run

LINEAR = data.Linear(dim=2)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("user") / "outputs"
    run(root, *SPECK, "test_noise=laplace", "eval=robust", "eval.prompts=300", "eval.ks=[4,10]")
    return root


@pytest.fixture(scope="module")
def model(store):
    return load_model(icl_noise.load_results(store).run_id[0], store)


def test_any_predictor_gets_the_stored_numbers(store, model):
    stored = icl_noise.load_results(store).query("sigma_test == 0.5")
    loaded = load_prompts(stored.cell_id.iloc[0], store)
    assert sample_prompts(LINEAR, 11, data.Laplace(), 0.5, prompts=300).cell == loaded.cell
    ours = {
        "transformer": model,
        "huber": Huber(ks=[4, 10]),
        "posterior_mean": PosteriorMean(ks=[4, 10]),
    }
    for name, predictor in ours.items():
        rows, found = stored[stored.predictor == name], evaluate(predictor, loaded)
        pd.testing.assert_frame_equal(found, rows[found.columns].reset_index(drop=True), rtol=1e-6)
        errors = (predict(predictor, loaded) - loaded.clean) ** 2 / 2
        np.testing.assert_allclose(errors.mean(axis=0)[rows.k], rows.error, rtol=1e-5)


def test_an_export_from_an_earlier_release_gives_its_prompts():
    results = icl_noise.load_results(REFERENCE, "fig7")
    rows = results.query("predictor == 'ridge' and dim == 5 and test_noise == 'gaussian'")
    rows = rows[rows.cell_id == rows.cell_id.iloc[0]]
    np.testing.assert_allclose(
        evaluate(Ridge(), load_prompts(rows.cell_id.iloc[0], REFERENCE)).error,
        rows.error,
        rtol=1e-5,
    )
    with pytest.raises(UserError, match="an export has none"):
        load_model(results.run_id.dropna().iloc[0], REFERENCE)


def test_a_query_is_never_a_moved_input():
    prompts = sample_prompts(LINEAR, 9, data.InputOutliers(count=3), 5, prompts=6)
    expected = [
        [np.linalg.lstsq(xs[:k], ys[:k])[0] @ queries[k] for k in range(1, 9)]
        for xs, ys, queries in zip(prompts.xs, prompts.seen, prompts.queries, strict=True)
    ]
    np.testing.assert_allclose(predict(LeastSquares(), prompts)[:, 1:], expected, atol=1e-8)


def test_the_label_to_be_predicted_may_be_unknown(model):
    prompts = sample_prompts(LINEAR, 5, prompts=3)
    unknown = np.where(np.arange(5) < 4, prompts.seen, np.nan)
    np.testing.assert_array_equal(
        model.predict(prompts.xs.tolist(), unknown), predict(model, prompts)
    )


class Gives:
    def __init__(self, predict):
        self.predict = predict


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, p: evaluate(Gives(lambda xs, ys: ys), p), "Gives is not causal"),
        (
            lambda m, p: evaluate(Gives(lambda xs, ys: ys[:, :1]), p),
            r"shape \(4, 1\), not \(4, 11\)",
        ),
        (lambda m, p: evaluate(Gives(lambda xs, ys: ys * np.nan), p), "not finite"),
        (lambda m, p: evaluate(m, p[:2]), "should come whole"),
        (lambda m, p: m.predict(p.xs[..., :1], p.seen), r"should be \(prompts, points, 2\)"),
        (lambda m, p: predict(m, sample_prompts(LINEAR, 12)), "more than this model's 11"),
        (lambda m, p: sample_prompts(LINEAR, 5, sigma=1), "a sigma above 0 needs a noise"),
        (lambda m, p: sample_prompts(LINEAR, 5, data.SignFlip(), 2), "sign_flip allows at most 1"),
        (lambda m, p: sample_prompts(LINEAR, 4_000, prompts=10**6), "at most 250,000,000"),
    ],
)
def test_what_would_give_a_wrong_number_is_refused(model, call, message):
    with pytest.raises(UserError, match=message):
        call(model, sample_prompts(LINEAR, 11, prompts=8))
