"""Searches by Optuna."""

import optuna
import pytest
import yaml

from icl_noise import UserError, load_results
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from tests.forked import Train
from tests.helpers import QUIET, SPECK, grid

SEARCH = (*QUIET, *SPECK, "hydra/sweeper=optuna", "hydra.sweeper.sampler.seed=0")
RATES = "recipe.lr=tag(log,interval(1e-4,1e-1))"


def best(folder):
    return yaml.safe_load(max(folder.glob("outputs/logs/*/optimization*")).read_text())


def test_a_stored_search_is_carried_on_and_minimises_the_error(tmp_path):
    storage = f"sqlite:///{tmp_path}/search.db"

    def search(trials):
        stored = (f"hydra.sweeper.storage={storage}", f"hydra.sweeper.n_trials={trials}")
        done = Train(tmp_path, *SEARCH, RATES, *stored).wait()
        assert done.code == 0, done.err
        return done.out.count("  training ")

    assert search(1) == 1
    (summary,) = optuna.get_all_study_summaries(storage)
    study = optuna.load_study(summary.study_name, storage)
    interrupted = study.ask().suggest_float("recipe.lr", 1e-4, 1e-1, log=True)
    assert [search(3), search(3)] == [2, 0]
    (record,) = load_sweeps(Store.open(tmp_path / "outputs"))
    results = load_results(tmp_path / "outputs", record.id)
    errors = results.query("k == 10").groupby("recipe.lr").error.mean()
    assert len(errors) == len(record.jobs) == 3
    assert interrupted in errors.index
    found = best(tmp_path)
    assert (found["best_params"]["recipe.lr"], found["best_value"]) == pytest.approx(
        (errors.idxmin(), errors.min())
    )


def test_a_failed_trial_never_wins(tmp_path):
    rates = ("recipe.lr=0.01", "recipe.lr=0.001,1e30", "hydra.sweeper.n_trials=4")
    done = Train(tmp_path, *SEARCH, *rates, "hydra.sweeper.direction=maximize").wait()
    assert "training diverged" in done.err
    assert "launcher stopped" not in done.err
    assert "max_failure_rate" not in done.out
    assert best(tmp_path)["best_params"] == {"recipe.lr": 0.001}


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("recipe.lr=0.01 recipe.lr=interval(0.001,0.1)", "recipe.lr=interval(0.001,0.1)"),
        ("++recipe.lr=0.01 recipe.lr=interval(0.001,0.1)", "++recipe.lr=interval(0.001,0.1)"),
        ("recipe.lr=interval(0.001,0.1) recipe.lr=0.01", "recipe.lr=0.01"),
        ("sigma_train=sort(range(0.6,0,-0.2))", "sigma_train=choice(0.2,0.4,0.6)"),
    ],
)
def test_the_sweeper_gets_the_last_value_of_a_key(words, wanted):
    assert grid("hydra/sweeper=optuna", *words.split()).search == [wanted]


def test_a_typed_search_replaces_a_files_value(tmp_path):
    (tmp_path / "experiment").mkdir()
    text = "# @package _global_\nhydra: {sweeper: {params: {seed: 1}}}"
    (tmp_path / "experiment/mine.yaml").write_text(text)
    composed = grid("-cd", tmp_path, "experiment=mine", "hydra/sweeper=optuna", "seed=2,3")
    assert composed.search == ["seed=choice(2,3)", "experiment=mine"]
    assert not composed.cfg.hydra.sweeper.params


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("recipe.lr=interval(-1,1)", r"recipe\.lr=-1"),
        ("recipe.muon={lr:0.1} recipe.muon.lr=interval(0.01,0.1)", "set each key alone"),
        ("hydra.sweeper.direction=[minimize,maximize]", "a job returns one error"),
    ],
)
def test_a_senseless_search_is_refused(words, why):
    with pytest.raises(UserError, match=why):
        grid("hydra/sweeper=optuna", *words.split())
