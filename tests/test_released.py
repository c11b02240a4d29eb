"""Stores of each released format open whole, resume and draw, and keep their ids and numbers.

In released/, commit 5d9785b wrote format1/, fa69fd9 format2/ and b048e57 format3/. Never change
them.
"""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

from icl_noise import load_model, load_prompts, load_results, summarise
from icl_noise.cli import figures, runs
from icl_noise.package import __version__
from icl_noise.specs.settings import replace_dots
from icl_noise.store import migrations
from icl_noise.store.layout import Store
from icl_noise.store.results import read_history
from icl_noise.store.sweeps import load_sweeps
from icl_noise.sweep.job import make_sweep_record
from icl_noise.sweep.worker import run_job
from tests.helpers import QUIET, ROOT, grid, run, stamps

RELEASED = ROOT / "tests" / "released"
IDS = json.loads((RELEASED / "format1" / "ids.json").read_text())
# A table's prompts have changed since format 3, so its command gives new results under new ids.
SWEEPS = [
    (path.parts[-4], path.stem)
    for path in sorted(RELEASED.glob("*/store/sweeps/*"))
    if "task=table" not in json.loads(path.read_text())["arguments"]
]
FILES = ("runs/**/*.*", "baselines/**/*.*")
of_each_format = pytest.mark.parametrize("name", ["format1", "format2", "format3"])


@pytest.fixture
def store(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(RELEASED / name)
    monkeypatch.chdir(RELEASED / name)
    return Store.open(shutil.copytree(RELEASED / name / "store", tmp_path / "store"))


def upgraded(words, name="format1"):
    """With the steps that CHANGELOG.md gives. An experiment and `scale=paper` choose a model."""
    if name == "format3":
        return ["model=deep", *words]
    words = [word.replace("+study=", "measurements=") for word in words]
    if "scale=paper" in words:
        return words
    has_a_model = any(w.startswith(("experiment=", "model=", "train.init_from=")) for w in words)
    return ["recipe=fast", *["model=tiny"] * (not has_a_model), *words]


def repeat(composed, root):
    composed.record.save(store := Store.create(root))
    for job in composed.jobs:
        run_job(job, store, lambda history: None)
    return composed.record


@pytest.mark.parametrize("arguments", IDS)
def test_a_command_keeps_its_ids(arguments, monkeypatch):
    monkeypatch.chdir(ROOT)
    jobs = [job.record for job in grid(*upgraded(shlex.split(arguments))).jobs]
    ids = {job.run_id for job in jobs}
    for job in jobs:
        ids |= {*job.cell_ids, *job.baseline_ids, *job.threshold_ids, *job.probe_ids}
    expected = IDS[arguments]
    # The posterior mean has a later version, and so another id, as have the jobs that name it.
    outdated = {name for name in expected["results"] if name.startswith("posterior_mean")}
    current = {name for name in ids if name.startswith("posterior_mean")}
    assert (len(current), current & outdated) == (len(outdated), set())
    assert sorted(ids - current | outdated) == expected["results"]
    if outdated:
        jobs = [with_baseline(job, *current, *outdated) for job in jobs]
    assert [job.key for job in jobs] == expected["jobs"]
    assert make_sweep_record([], jobs).id == expected["sweep"]


def with_baseline(job, current_id, old_id):
    ids = tuple(old_id if name == current_id else name for name in job.baseline_ids)
    return job.model_copy(update={"baseline_ids": ids})


def test_wandb_keeps_its_config_keys():
    (job,) = grid(*upgraded([])).jobs
    settings = {replace_dots(key): value for key, value in job.record.settings.items()}
    assert IDS[""]["wandb_config"].items() <= settings.items()


@of_each_format
def test_a_store_opens_whole_and_draws_and_is_not_rewritten(store, name, unrendered):
    before = stamps(store.root, "**/*.*")
    results, released = (
        load_results(store.root),
        pd.read_parquet(RELEASED / name / "results.parquet"),
    )
    as_released = results.assign(heavy_tails=results.heavy_cell)  # 0.2.0 marked only whole cells
    pd.testing.assert_frame_equal(as_released[released.columns], released)
    assert list(results.columns[:31]) == list(released.columns[:31])
    assert set(results.icl_noise_version) == {"0.2.0" if name == "format3" else "0.1.0"}
    heavy = set(results.test_noise[results.infinite_variance])
    assert heavy == ({"cauchy", "mixture"} if name == "format1" else set())
    for run_id in results.run_id.dropna().unique():
        model = load_model(run_id, store.root)
        if run_id.startswith("filter-"):
            assert model.undefended.id == store.run(run_id).read_spec()["spec"]["wraps"]
        else:
            assert model.id == run_id
    # A store does not hold a table's rows.
    for cell_id in results.cell_id[results.task != "table"].unique():
        assert load_prompts(cell_id, store.root).xs.size
    runs.main(["--store", str(store.root)])
    assert stamps(store.root, "**/*.*") == before

    figures.main(["--store", str(store.root)])
    assert len(list(store.figures.glob("*/summary.csv"))) >= 3
    assert list(store.figures.rglob("*.png" if name == "format3" else "influence*.png"))
    assert before.items() <= stamps(store.root, "**/*.*").items()


@pytest.mark.parametrize(("name", "sweep_id"), SWEEPS)
def test_a_command_finds_its_results_and_gives_the_same_numbers_afresh(
    store, name, tmp_path, sweep_id
):
    """If the numbers differ, the code computes something else under an id: raise a version."""
    (old,) = load_sweeps(store, [sweep_id])
    words = upgraded([word for word in old.arguments if word != "-m"], name)
    if old.jobs[0].settings.get("train.init_from"):
        words.append("train.inherit=false")
    before, stored = stamps(store.root, *FILES), load_results(store.root, sweep_id)
    composed = grid("-m", *QUIET, *words, f"store='{store.root}'")
    new = repeat(composed, store.root)
    after = stamps(store.root, *FILES)
    changed = {path.relative_to(store.root).parts[1] for path, _ in after.items() ^ before.items()}
    outdated = {name for name in old.jobs[0].baseline_ids if name.startswith("posterior_mean")}
    if "noise._target_=released_lab.Shift" in words:  # its fingerprint covered the class alone
        assert {path.name for path in store.superseded.glob("*/runs/*")} == {old.jobs[0].run_id}
        assert new.id == old.id
    elif outdated:  # it has a later version, which now gives the optimal error
        assert changed == set(new.jobs[0].baseline_ids) - set(old.jobs[0].baseline_ids)
        assert [name.split("-")[0] for name in changed] == ["posterior_mean"]
        floors = load_results(store.root).groupby(["cell_id", "k"]).floor.max().dropna()
        latest = load_results(store.root, new.id).groupby(["cell_id", "k"]).floor.max().dropna()
        pd.testing.assert_series_equal(floors, latest)
    else:
        assert (new.id, changed) == (old.id, set())
    for was, now in zip(old.jobs, new.jobs, strict=True):
        known = {key: value for key, value in was.settings.items() if value is not None}
        known.pop("study", None)
        known.pop("baseline.posterior_mean.sweeps", None)  # its default changed with its version
        assert known.items() <= now.settings.items()

    fresh = Store(shutil.copytree(store.root, tmp_path / "fresh"))
    for folder in {folder for job in old.jobs for folder in job.list_subjects(fresh)}:
        shutil.rmtree(folder.path)
    shutil.rmtree(fresh.trunks, ignore_errors=True)
    repeat(composed, fresh.root)
    again = load_results(fresh.root, new.id)
    assert set(again.pop("icl_noise_version")) == {__version__}
    if outdated:
        derived = again.filter(regex="floor|excess|^baseline\\.").columns
        again, stored = (
            rows.query("predictor != 'posterior_mean'").drop(columns=derived, errors="ignore")
            for rows in (again, stored)
        )
    # Other processors round in other ways.
    pd.testing.assert_frame_equal(again, stored[again.columns], rtol=2e-3, atol=1e-4)
    for job in old.jobs:
        losses = (read_history(each.run(job.run_id)).loss for each in (store, fresh))
        np.testing.assert_allclose(*losses, rtol=1e-3)


@of_each_format
def test_a_checkpoint_resumes(store, name, caplog):
    caplog.set_level("INFO")
    unfinished = json.loads((RELEASED / name / "unfinished.json").read_text())
    folder = run(store.root, *upgraded(unfinished["command"], name))
    assert "from step 10" in caplog.text
    np.testing.assert_allclose(read_history(folder).loss, unfinished["losses"], rtol=2e-3)


def test_seeds_of_two_releases_are_pooled():
    results = load_results(RELEASED / "format1" / "store", "7bd8a9ca")
    mixed = results.assign(icl_noise_version=np.where(results.seed.fillna(0), "0.2.0", "0.1.0"))
    assert mixed.icl_noise_version.nunique() == 2
    pd.testing.assert_frame_equal(summarise(mixed), summarise(results))


@pytest.mark.parametrize(
    ("settings", "title"),
    [
        ({"experiment": "fig1"}, "fig1"),
        ({"experiment": "mine", "study": "transfer"}, "transfer"),
        ({"experiment": "transfer"}, None),  # a user's own file of that name
        ({"study": "fig3_authors"}, None),
    ],
)
def test_an_older_sweep_gets_its_figures_from_the_built_in_file(
    tmp_path, monkeypatch, settings, title
):
    (tmp_path / "experiment").mkdir()
    for stem in ("fig1", "transfer"):
        (tmp_path / "experiment" / f"{stem}.yaml").write_text(
            f"title: {stem}\nfigures: {{a: {{}}}}"
        )
    monkeypatch.setattr(migrations, "CONF", tmp_path)
    record = migrations.migrate_sweep({"jobs": [{"run_id": None, "settings": settings}]})
    assert (record.get("title"), record.get("figures")) == (title, title and {"a": {}})
