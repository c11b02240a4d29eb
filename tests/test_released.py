"""`recipe=fast model=tiny` keeps its ids and numbers.

`released/` holds what commit 5d9785b gave; never change those files.
"""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

from icl_noise import load_results
from icl_noise.report.exhibits import Output
from icl_noise.report.paper.exhibits import WRITERS, with_verdicts
from icl_noise.report.whole_store import draw_store
from icl_noise.specs.settings import with_underscores
from icl_noise.store.layout import Store
from icl_noise.store.results import read_history
from icl_noise.store.sweeps import load_sweeps
from icl_noise.sweep.job import record_of
from tests.helpers import REFERENCE, ROOT, grid, grids_in, run, stamps, sweep

RELEASED = ROOT / "tests" / "released"
IDS = json.loads((RELEASED / "ids.json").read_text())
UNFINISHED = json.loads((RELEASED / "unfinished.json").read_text())
RESULTS = pd.read_parquet(RELEASED / "results.parquet")


@pytest.fixture
def store(tmp_path):
    return Store.open(shutil.copytree(RELEASED / "store", tmp_path / "store"))


def upgraded(words):
    """With the step that CHANGELOG.md gives. An experiment and `scale=paper` choose a model."""
    if "scale=paper" in words:
        return words
    has_a_model = any(word.startswith(("experiment=", "model=")) for word in words)
    return ["recipe=fast", *["model=tiny"] * (not has_a_model), *words]


@pytest.mark.parametrize("arguments", IDS)
def test_a_command_keeps_its_ids(arguments, monkeypatch):
    monkeypatch.chdir(ROOT)
    jobs = [job.record for job in grid(*upgraded(shlex.split(arguments))).jobs]
    ids = {
        one
        for job in jobs
        for one in (
            job.run_id,
            *job.cell_ids,
            *job.baseline_ids,
            *job.threshold_ids,
            *job.probe_ids,
        )
    }
    expected = IDS[arguments]
    if floors := {one for one in expected["results"] if one.startswith("posterior_mean")}:
        assert set(expected["results"]) - ids == floors  # it has a later version
        return
    assert sorted(ids) == expected["results"]
    assert [job.key for job in jobs] == expected["jobs"]
    assert record_of([], jobs).id == expected["sweep"]


def test_wandb_keeps_its_config_keys():
    (job,) = grid(*upgraded([])).jobs
    settings = {with_underscores(key): value for key, value in job.record.settings.items()}
    assert IDS[""]["wandb_config"].items() <= settings.items()


def test_a_store_opens_whole_and_keeps_its_columns_first(store):
    results = load_results(store.root)
    pd.testing.assert_frame_equal(results.iloc[:, : len(RESULTS.columns)], RESULTS)
    heavy = results.test_noise[results.infinite_variance]
    assert set(heavy) == {"cauchy", "mixture"}


def test_a_store_draws(store, unrendered):
    draw_store(store)
    assert len(list(store.figures.glob("*/summary.csv"))) == 3
    assert (store.figures / "influence.png").exists()


@pytest.mark.parametrize("sweep_id", sorted(path.stem for path in RELEASED.glob("store/sweeps/*")))
def test_a_command_finds_its_results_and_gives_the_same_numbers_afresh(store, tmp_path, sweep_id):
    (old,) = load_sweeps(store, [sweep_id])
    words = upgraded([word for word in old.arguments if word != "-m"])
    before = stamps(store.root, "runs/**/*.*", "baselines/**/*.*")
    new = sweep(store.root, *words)
    after = stamps(store.root, "runs/**/*.*", "baselines/**/*.*")
    assert before.items() <= after.items()
    if "eval=robust" in words:  # the posterior mean has a later version
        added = {path.relative_to(store.root).parts[1] for path in after.keys() - before}
        assert [name.split("-")[0] for name in added] == ["posterior_mean"]
        floors = load_results(store.root).groupby(["cell_id", "k"]).floor.max().dropna()
        again = load_results(store.root, new.id).groupby(["cell_id", "k"]).floor.max().dropna()
        pd.testing.assert_series_equal(floors, again)
        return
    assert (new.id, after) == (old.id, before)
    for was, now in zip(old.jobs, new.jobs, strict=True):
        known = {key: value for key, value in was.settings.items() if value is not None}
        assert known.items() <= now.settings.items()

    sweep(fresh := tmp_path / "fresh", *words)
    stored, again = (
        load_results(root, sweep_id).drop(columns="icl_noise_version")
        for root in (store.root, fresh)
    )
    # Other processors round in other ways.
    pd.testing.assert_frame_equal(again, stored, check_like=True, rtol=2e-3, atol=1e-4)
    for job in old.jobs:
        losses = (read_history(one.run(job.run_id)).loss for one in (store, Store(fresh)))
        np.testing.assert_allclose(*losses, rtol=1e-3)


def test_a_checkpoint_resumes(store, caplog):
    caplog.set_level("INFO")
    folder = run(store.root, *upgraded(UNFINISHED["command"]))
    assert "from step 10" in caplog.text
    np.testing.assert_allclose(read_history(folder).loss, UNFINISHED["losses"], rtol=2e-3)


def test_the_reference_gives_the_same_csvs(tmp_path, monkeypatch, unrendered):
    monkeypatch.setattr("icl_noise.report.style.with_legend", lambda figure, width: None)
    monkeypatch.setattr("icl_noise.report.facets.facets", lambda *given: None)
    released = {path.stem for path in RELEASED.glob("csv/*.csv")}
    grids = {name: one for name, one in grids_in(REFERENCE, "laptop").items() if name in released}
    output = Output(tmp_path)
    with_verdicts(grids, {name: WRITERS[name](one, output) for name, one in grids.items()}, output)
    for path in set(RELEASED.glob("csv/*.csv")) - {RELEASED / "csv" / "verdicts.csv"}:
        was = pd.read_csv(path, index_col="row").rename_axis(None)
        now = pd.read_csv(tmp_path / path.name).loc[was.index]
        if "statistic" in now:  # the release had means there which do not exist
            kept = now.statistic == was.get("statistic", "mean")
            assert path.stem == "fig6" or set(now.predictor[~kept]) <= {
                "least_squares",
                "huber",
                "lad",
            }
            was, now = was[kept], now.loc[kept, was.columns]
        pd.testing.assert_frame_equal(now, was, check_dtype=False, rtol=1e-6, obj=path.name)

    # The released verdicts were unsafe. Their effects stand, as each claim's first reading.
    was, now = (pd.read_csv(one / "verdicts.csv") for one in (RELEASED / "csv", tmp_path))
    assert list(now.columns[: len(was.columns) - 1]) == list(was.columns[1:])
    first = now[now.reading == now.groupby("claim").reading.transform("first")]
    # That of (j) had zero among the baselines, which is now (j+zero).
    both = was.replace({"claim": {"j": "j+zero"}}).merge(first, on=["claim", "check"])
    assert set(both.claim) >= {*"abdeghiklm", "j+zero"}
    for column in ("effect", "ci_low", "ci_high"):
        np.testing.assert_allclose(both[f"{column}_x"], both[f"{column}_y"], rtol=1e-5, atol=1e-9)
