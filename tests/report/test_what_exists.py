"""Tables, figures, ratios and W&B show only the means and ratios that exist."""

from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from icl_noise import UserError, load_results, plot, summarise
from icl_noise.cli import figures
from icl_noise.measures import statistics
from icl_noise.report import summary
from icl_noise.store.layout import Store
from icl_noise.sweep.wandb_metrics import MetricLogger
from tests.helpers import REFERENCE, drawn_lines, sweep

UNTRAINED = ("model=none", "task.dim=6", "eval.points=13", "eval.prompts=256")
SOLVER = "baseline=[least_squares]"


@pytest.fixture(scope="module")
def spiking(tmp_path_factory):
    """Its last k is d."""
    store = Store.create(tmp_path_factory.mktemp("store"))
    words = ("eval.points=7", "sigma_test=[0,1]", "baseline=[least_squares,ridge,averaging]")
    return store, sweep(store.root, *UNTRAINED, *words)


@pytest.mark.parametrize(
    ("words", "ks"),
    [
        (f"{SOLVER} sigma_test=1", [5, 6, 7]),
        (f"{SOLVER} sigma_test=0", []),
        (f"{SOLVER} sigma_test=1 test_inputs=subspace", [2, 3, 4]),
        ("task=relu baseline=[ridge] sigma_test=0", [5, 6, 7]),
        ("baseline=[ridge] baseline.ridge.penalty=0 sigma_test=1", [5, 6, 7]),
        ("baseline=[ridge] baseline.ridge.penalty=1e-9 sigma_test=1", [5, 6, 7]),
        ("baseline=[lad] eval.ks=all eval.prompts=8 sigma_test=1", [5, 6, 7]),
        ("baseline=[adaptive_ridge] eval.ks=all sigma_test=1", [5, 6]),
    ],
)
def test_a_fit_without_a_penalty_has_no_mean_near_its_rank(tmp_path, words, ks):
    """The mean of 1 / chi-square is infinite up to two degrees of freedom.

    At three its variance still is, so the ks on either side have heavy tails.
    """
    sweep(tmp_path, *UNTRAINED, *words.split())
    results = load_results(tmp_path)
    assert results.k[~results.finite_mean].tolist() == ks
    heavy = [ks[0] - 1, *ks, ks[-1] + 1] if ks else []
    assert results.k[results.heavy_tails].tolist() == heavy
    table = summarise(results, "k")
    assert table.k[table.statistic == "median"].tolist() == heavy
    np.testing.assert_allclose(
        table.error, results.error.mask(results.k.isin(heavy), results["median"])
    )


def test_a_tables_spike_counts_the_intercept_and_no_redundant_category(tmp_path):
    """Three numbers, two of three categories and an intercept make six unknowns."""
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((300, 4)), columns=[*"abcy"])
    table.assign(kind=[*"uvw"] * 100).to_csv(path := tmp_path / "t.csv", index=False)
    words = (f"task.path='{path}'", "task.label=y", "eval.points=13", "eval.prompts=64")
    sweep(store := tmp_path / "store", "task=table", "model=none", SOLVER, "sigma_test=0", *words)
    heavy = set(load_results(store).query("heavy_tails").k)
    assert {4, 5, 6, 7, 8} <= heavy
    assert not heavy & {0, 1, 11, 12}


def test_very_heavy_noise_gives_medians_at_every_k(tmp_path):
    sweep(tmp_path, *UNTRAINED, SOLVER, "sigma_test=1", "test_noise=student_t", "test_noise.df=2.5")
    assert set(summarise(load_results(tmp_path), "k").statistic) == {"median"}


def test_two_steps_past_d_only_the_medians_interval_covers():
    """At k = d + 2 least squares' error is a chi-square of 1 times a ratio of d to 3."""

    def errors(shape):
        return rng.chisquare(1, shape) * rng.chisquare(20, shape) / rng.chisquare(3, shape)

    rng = np.random.default_rng(0)
    median, found = np.median(errors(10**6)), statistics.summarise_errors(errors((640, 600)))
    assert ((found["ci_low"] < 20) & (found["ci_high"] > 20)).mean() < 0.8
    assert ((found["median_low"] < median) & (median < found["median_high"])).mean() > 0.87


@pytest.mark.parametrize(
    ("label", "is_heavy"),
    [
        (lambda z: np.append(z[1:], 1e4), True),
        (lambda z: np.append(z[3:], [-50] * 3), True),
        (np.exp, True),
        (lambda z: z * (z > 2), True),
        (lambda z: z, False),
        (lambda z: np.exp(z / 4), False),
        (lambda z: 1 * (z > 2), False),
    ],
    ids=["one huge", "three low", "log-normal", "mostly 0", "normal", "skewed", "a rare class"],
)
def test_a_label_whose_variance_a_few_rows_hold_gives_medians(tmp_path, label, is_heavy):
    x, z = np.random.default_rng(0).standard_normal((2, 400))
    pd.DataFrame({"x": x, "label": label(z)}).to_csv(path := tmp_path / "t.csv", index=False)
    words = (f"task.path='{path}'", "eval.points=4", "eval.prompts=32", "sigma_test=0")
    sweep(store := tmp_path / "store", "task=table", "model=none", "baseline=[zero]", *words)
    results = load_results(store)
    assert set(results.heavy_tails) == {is_heavy}
    assert summarise(results).statistic.item() == ("median" if is_heavy else "mean")


def test_the_closing_table_marks_the_median_and_never_stars_it(spiking):
    store, record = spiking
    table = summarise(load_results(store.root)).query("sigma_test == 1").set_index("predictor")
    # At k = d the error is F(1, 1) times sigma squared, whose median is 1.
    assert table.ci_low["least_squares"] < stats.f.median(1, 1) < table.ci_high["least_squares"]
    assert table.best[table.best].index.tolist() == ["ridge"]
    lines = summary.format_summary(record.jobs, store).splitlines()
    assert [line.split("  ")[0] for line in lines if "(median)" in line] == ["least squares"]


def test_wandb_gets_a_median_in_the_place_of_an_infinite_mean(spiking):
    MetricLogger(run := MagicMock(), 1).log_results(load_results(spiking[0].root))
    logged = pd.DataFrame(call.args[0] for call in run.log.call_args_list).set_index("k")
    assert logged["error_sigma_1/least_squares"].dropna().index.tolist() == [0, 1, 2, 3]
    assert logged["median_error_sigma_1/least_squares"].dropna().index.tolist() == [4, 5, 6]


def test_no_ratio_has_a_zero_or_an_infinite_mean_in_it(spiking, unrendered):
    store, record = spiking
    figures.main(["--store", str(store.root), "--sweep", record.id, "--against", "predictor=ridge"])
    drawn, table = (
        pd.read_csv(next(store.figures.glob(f"*/{name}-*.csv")))
        for name in ("ratio", "summary-ratio")
    )
    last = drawn.groupby(["predictor", "sigma_test"]).k.max().to_dict()
    assert list(last.values()) == [5, 6, 5, 3]
    errors = (
        load_results(store.root).query("k == 6 and sigma_test == 1").set_index("predictor").error
    )
    assert table[["predictor", "sigma_test"]].values.tolist() == [["averaging", 1]]
    assert table.ratio.item() == pytest.approx(errors["averaging"] / errors["ridge"], rel=1e-5)
    assert "Error / error of ridge" in next(store.figures.glob("*/summary-ratio-*.md")).read_text()
    with pytest.raises(UserError, match="reliable mean above 0"):
        plot(record.id, store.root, against={"predictor": "ridge"}, where={"sigma_test": 0, "k": 6})


def test_polynomials_are_shown_by_their_medians(tmp_path):
    words = ("task=polynomial", "task.degree=3", "sigma_test=1", "baseline=[zero,ridge]")
    record = sweep(tmp_path, *UNTRAINED, *words)
    results = load_results(tmp_path)
    medians = results.pivot(index="k", columns="predictor", values="median")
    assert summarise(results).error.tolist() == medians.iloc[-1].tolist()
    for against, expected in (
        (None, medians.zero),
        ({"predictor": "ridge"}, medians.zero / medians.ridge),
    ):
        (ax,) = plot(record.id, tmp_path, against=against).axes
        np.testing.assert_allclose(drawn_lines(ax)["zero"], expected)
        assert ax.get_ylabel().startswith("median")


def test_the_interval_of_a_polynomials_median_covers_it():
    def errors(shape):
        xs = rng.standard_normal(shape)
        return sum(rng.standard_normal(shape) * xs**power for power in range(1, 6)) ** 2

    rng = np.random.default_rng(0)
    truth, found = np.median(errors(10**6)), statistics.summarise_errors(errors((640, 600)))
    assert ((found["median_low"] < truth) & (truth < found["median_high"])).mean() > 0.87


def test_worst_cases_are_pooled_over_seeds_and_not_over_victims():
    results = load_results(REFERENCE, "worst_case")
    table = summarise(results).query("sigma_test == 3")
    table = table[table.test_noise_options.str.contains("against=model")]
    models = results[results.run_id == results["test_noise.against"]].query("sigma_test == 3")
    for sigma, own in models.groupby("sigma_train"):
        tested = results[results.cell_id.isin(own.cell_id)]
        rows = table[table.sigma_train == sigma].set_index("predictor")
        assert rows.seeds["transformer"] == 3
        assert rows.error["transformer"] == pytest.approx(own.error.mean())
        assert rows.error["ridge"] == pytest.approx(
            tested.query("predictor == 'ridge'").error.mean()
        )
        assert rows.best["huber"]
    names = [
        block.predictor.tolist() for _, block in summary.tabulate_summary(table, in_words=False)
    ]
    assert "ridge, on the attack for sigma_train=1" in names[0]


@pytest.mark.parametrize(("error", "is_weak"), [(0.06, False), (0.12, False), (0.5, True)])
def test_only_a_weak_model_is_called_weak(monkeypatch, error, is_weak):
    rows = pd.DataFrame({"k": [20], "error": [error], "ci_low": [0.9 * error]})
    monkeypatch.setattr(summary, "read_cells", lambda cells: rows)
    assert (summary.find_weak_model_error([], None) is not None) == is_weak
