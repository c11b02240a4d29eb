import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from icl_noise import UserError, load_results
from icl_noise.report import plots
from icl_noise.report.groups import groups_of, over_seeds
from icl_noise.report.main import draw_store
from icl_noise.report.table import error_table
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord
from icl_noise.sweep.compose import compose_job
from tests.helpers import job, run

BASE = ("task.dim=5", "train.steps=4", "sigma_test=[0,0.5]")
SEEDS = [("seed=0",), ("seed=1",)]
OTHERS = [("train.steps=5",), ("test_noise=poisson",), ("sigma_train=0.3",)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("store")
    for overrides in SEEDS + OTHERS:
        run(root, *BASE, *overrides)
    return Store.open(root)


def records(variants):
    return tuple(job(*BASE, *overrides).record() for overrides in variants)


def lines(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}


def test_a_figure_draws_its_own_runs_and_nothing_else_in_the_store(store):
    (group,) = groups_of(records(SEEDS), store)
    figure = plots.error_by_k(group, "the-sweep")
    table = load_results(store.root).query("test_noise == 'gaussian'")
    mine = table[table.run_id.isin([record.run_id for record in records(SEEDS)])]
    drawn = lines(figure.axes[1])
    assert len(drawn) == 6
    model = drawn[r"transformer, $\sigma_\mathrm{train}$ = 0"]
    np.testing.assert_allclose(model, mine.groupby("k").error.mean())
    np.testing.assert_allclose(drawn["3-NN"], table.query("predictor == 'knn'").error)
    assert figure.axes[1].get_ylim()[1] < drawn["least squares"].max()
    caption = figure.get_supxlabel().replace("\n", " ")
    assert all(part in caption for part in ("the-sweep", "scale smoke", "seeds 0,1", "64 prompts"))


def test_error_by_sigma_has_a_line_a_sigma_train(store):
    (group,) = groups_of(records([(), ("sigma_train=0.3",)]), store)
    drawn = lines(plots.error_by_sigma(group, "s").axes[-1])
    rows = load_results(store.root).query("sigma_train == 0.3 and k == 10")
    model = drawn[r"transformer, $\sigma_\mathrm{train}$ = 0.3"]
    np.testing.assert_allclose(model, rows.sort_values("sigma_test").error)
    assert sum(label.startswith("transformer") for label in drawn) == 2


def test_only_seeds_are_averaged_and_ridge_is_the_floor_only_under_gaussian_noise(store):
    groups = groups_of(records(SEEDS + OTHERS[:2]), store)
    assert [(group.label, group.seeds) for group in groups] == [
        ("test_noise=gaussian, train_steps=4", [0, 1]),
        ("test_noise=gaussian, train_steps=5", [0]),
        ("test_noise=poisson, train_steps=4", [0]),
    ]
    floors = ["ridge (best possible)" in lines(plots.error_by_k(g, "s").axes[1]) for g in groups]
    assert floors == [True, True, False]


def test_an_unfinished_group_is_left_out_whole_and_the_others_are_kept(store):
    jobs = records([*SEEDS, ("train.steps=5",), ("train.steps=5", "seed=1")])
    assert [group.label for group in groups_of(jobs, store)] == ["train_steps=4"]


def test_a_model_that_two_jobs_share_is_in_the_figures_of_both(store):
    jobs = records([("train.target=clean",), ("train.target=noisy",)])
    assert len({one.run_id for one in jobs}) == 1
    assert len({one.key for one in jobs}) == len(groups_of(jobs, store)) == 2


def test_the_table_gives_every_job_its_own_row(store):
    table = error_table(records(SEEDS + OTHERS), store)
    assert table.count("transformer") == 5
    assert table.count("least squares") == 2


def test_bands_cover_seeds_and_prompts():
    errors = np.array([1.0, 1.1, 1.3])
    rows = pd.DataFrame({"error": errors, "sigma_train": 0, "sigma_test": 0, "k": 0})
    seeds_alone = over_seeds(rows.assign(ci_low=errors, ci_high=errors)).iloc[0]
    expected = stats.ttest_1samp(errors, 0).confidence_interval(0.9)
    assert (seeds_alone.ci_low, seeds_alone.ci_high) == pytest.approx(expected)
    one_seed = over_seeds(rows[:1].assign(ci_low=0.8, ci_high=1.3)).iloc[0]
    assert (one_seed.ci_low, one_seed.ci_high) == pytest.approx((0.8, 1.3))


def test_missing_cells_get_the_command_that_makes_them(store, tmp_path, capsys):
    copy = Store.open(shutil.copytree(store.root, tmp_path / "Ada's results, $1"))
    arguments = ("scale=smoke", *BASE, "sigma_test=[0,0.9]")
    SweepRecord(id="s", arguments=arguments, jobs=(job(*arguments).record(),)).save(copy)
    with pytest.raises(UserError, match="nothing is finished"):
        draw_store(copy)
    advice, typed = capsys.readouterr().err.split("Run: icl-train ")
    assert "lacks 6 results" in advice
    advised = compose_job(*shlex.split(typed))
    assert (advised.config.store, advised.cells) == (str(copy.root), job(*arguments).cells)
    assert not copy.figures.exists()
