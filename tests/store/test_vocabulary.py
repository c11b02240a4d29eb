"""Whatever changes an id can be read in the results, and nothing is pooled but seeds."""

import importlib
import json
import linecache
import re
import shutil
import sys
from functools import cache
from typing import Any

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_noise import UserError, data, load_results, plot, summarise
from icl_noise.cli import runs
from icl_noise.predictors import Baseline, Huber, NearestNeighbours, Ridge, Sklearn
from icl_noise.specs import BaselineSpec, EvalSpec, TrainSpec, labels, settings
from icl_noise.store.layout import Store
from icl_noise.store.results import tabulate_settings
from icl_noise.store.sweeps import find_sweep, load_sweeps
from tests.helpers import ROOT, SPECK, drawn_lines, sweep
from tests.store.helpers import job, run

JOB = (*SPECK, "train.steps=2")


class Loose(data.Gaussian):
    option: Any = None


class LooseBaseline(Baseline):
    option: Any = None

    def predict(self, xs, ys):
        return ys


ANY = st.sampled_from(
    [None, "null", 1, 1.0, True, "1", [1], "[1]", {}, {"a": 1}, {"a": None}, 2**70]
)
NOISES = st.one_of(
    st.builds(Loose, option=ANY),
    st.sampled_from([data.Gaussian(), data.StudentT(df=3), data.StudentT(df=5), data.Mixture()]),
    st.builds(data.Mixture, kinds=st.sampled_from([["cauchy"], ["cauchy", "cauchy"]])),
)
CHANGES = {
    "steps": [5, 6],
    "points": [5, 7],
    "seed": [0, 1],
    "sigma": [0, 0.6, 0.6000000000000001],
    "target": ["clean", "noisy"],
    "precision": ["float32", "tf32"],
    "init_from": [None, "a"],
    "task": [data.Linear(dim=8), data.Polynomial(dim=8, degree=1)],
    "curriculum": [data.NoCurriculum(), data.Proportional(start_dims=2, share=0.5)],
}


def assert_told_apart(specs, rows):
    table = tabulate_settings(rows)
    assert len(table.drop_duplicates()) == len({spec.id for spec in specs})
    table.to_parquet()


def leaves(values, path=()):
    for key, value in values.items():
        yield from leaves(value, (*path, key)) if isinstance(value, dict) else [(*path, key)]


@cache
def plain_models():
    return [job(f"recipe={name}").train for name in ("fast", "paper", "precise")]


@hypothesis.settings(max_examples=12)
@given(st.data())
def test_two_models_with_different_ids_never_share_their_labels(draws):
    plain = plain_models()
    base = dict(draws.draw(st.sampled_from(plain))) | {"sigma": 1, "noise": draws.draw(NOISES)}
    specs = [TrainSpec(**base | {"noise": draws.draw(NOISES)}) for _ in range(4)]
    specs += [TrainSpec(**base | {key: v}) for key, values in CHANGES.items() for v in values]
    specs += [TrainSpec(**base | {"recipe": spec.recipe}) for spec in plain]
    assert_told_apart(specs, [settings.flatten_training(spec.as_json()) for spec in specs])


def test_every_hashed_value_has_a_column():
    noisy = job("recipe=precise", "noise=student_t", "sigma_train=1", "sigma_test=1")
    for spec, label in [
        (noisy.train, settings.flatten_training),
        (noisy.cells[0], labels.label_cell),
    ]:
        for *path, last in leaves(spec.as_json()):
            node = changed = spec.as_json()
            for key in path:
                node = node[key]
            node[last] = "another"
            assert "another" in label(changed).values(), (path, last)


@given(st.lists(st.tuples(NOISES, st.sampled_from([0, 1]), st.integers(2, 3)), min_size=2))
def test_two_cells_with_different_ids_never_share_their_labels(drawn):
    shared = {"task": data.Linear(dim=2), "points": 5, "seed": 0, "target": "noisy"}
    specs = [EvalSpec(noise=n, sigma=sigma, prompts=count, **shared) for n, sigma, count in drawn]
    assert_told_apart(specs, [labels.label_cell(spec.as_json()) for spec in specs])


FOREST = {"_target_": "sklearn.tree.DecisionTreeRegressor"}
FEATURES = [{}, *({"max_features": value} for value in (1, 1.0, None))]
BASELINES = st.one_of(
    st.builds(LooseBaseline, option=ANY),
    st.builds(Huber, ks=st.sampled_from([None, "all", [1], [1, 2]])),
    st.sampled_from([Ridge(), Ridge(penalty=1), NearestNeighbours()]),
    st.sampled_from([Sklearn(estimator=FOREST | more) for more in FEATURES]),
)


@given(st.lists(BASELINES, min_size=2))
def test_two_baselines_with_different_ids_never_share_their_labels(baselines):
    specs = [BaselineSpec(predictor=baseline) for baseline in baselines]
    records = [{"spec": spec.as_json(), "columns": labels.name_spec(spec)} for spec in specs]
    assert_told_apart(specs, [labels.label_subject(record, "") for record in records])


def test_a_sweep_of_learning_rates_says_so_everywhere(tmp_path, capsys):
    run(tmp_path, *JOB, "seed=5")
    record = sweep(tmp_path, *JOB, "recipe.lr=0.001,0.01,0.03")
    results = load_results(tmp_path, sweep=record.id)
    assert results.groupby("recipe.lr").run_id.nunique().to_dict() == {0.001: 1, 0.01: 1, 0.03: 1}
    assert results.groupby("predictor").baseline_id.nunique().to_dict() == {
        "transformer": 0,
        "zero": 1,
    }
    assert record.name == f"{record.id} (recipe.lr)"
    for command in ("list", "sweeps"):
        runs.main([command, "--store", str(tmp_path)])
        assert re.search(r"recipe\.lr[ )]", capsys.readouterr().out)


SPIKE = """
from icl_noise.data import Noise

class Spike(Noise):
    def corrupt(self, clean, sigma, label_std, rng):
        return clean + {size} * sigma
"""


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(name, size):
        (tmp_path / f"{name}.py").write_text(SPIKE.format(size=size))
        sys.modules.pop(name, None)
        importlib.invalidate_caches()
        linecache.clearcache()

    return write


def test_two_noises_of_one_name_are_never_averaged(tmp_path, write_module):
    write_module("lab_a", 1)
    write_module("lab_b", 9)
    words = ("noise._target_=lab_a.Spike,lab_b.Spike", "sigma_train=1", "sigma_test=1", "seed=0,1")
    record = sweep(root := tmp_path / "store", *JOB, *words)
    results = load_results(root).query("predictor == 'transformer'")
    expected = results.groupby(["noise._target_", "k"]).error.mean().unstack().to_numpy()
    np.testing.assert_allclose(summarise(results).error, expected[:, -1])
    format_1 = record.as_json()
    for old in format_1["jobs"]:
        kept = (pair for pair in old["settings"].items() if "_target_" not in pair[0])
        old["settings"] = {settings.replace_dots(key): value for key, value in kept}
    for key in ("trained on", "variant"):
        drawn = drawn_lines(plot(record.id, root).axes[0])
        np.testing.assert_allclose(
            [drawn[name] for name in drawn if name.startswith(key)], expected
        )
        (root / "sweeps" / f"{record.id}.json").write_text(json.dumps(format_1))


def test_a_name_finds_one_sweep_or_lists_those_that_it_could_mean():
    store = Store.open(ROOT / "tests/released/format2/store")
    for name in ("influence", "influence-smoke", "0c3e7b1e"):
        assert find_sweep(store, name).id == "influence-smoke-0c3e7b1e"
    with pytest.raises(UserError, match="could be smoke-2fc9c663, smoke-834d2d50, smoke-fe5216cc"):
        find_sweep(store, "smoke")


def test_a_damaged_sweep_stops_no_other_and_can_be_removed(tmp_path, caplog):
    store = Store.open(shutil.copytree(ROOT / "tests/released/format2/store", tmp_path / "store"))
    whole = load_sweeps(store)
    (store.sweeps / "cut.json").write_text("{")
    assert load_sweeps(store) == whole
    assert "icl-runs remove --sweep cut" in caplog.text
    for name in ("cut", whole[0].id[-8:]):
        runs.main(["remove", "--sweep", name, "--store", str(store.root)])
    assert sorted(path.stem for path in store.sweeps.iterdir()) == [s.id for s in whole[1:]]
