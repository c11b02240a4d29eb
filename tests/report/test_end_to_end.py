"""From an experiment's file to the report, and the results that ship in `outputs/reference`."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

from icl_noise import UserError, load_results
from icl_noise.cli import figures, runs
from icl_noise.paper.answers import CLAIMS
from icl_noise.paper.findings import FINDINGS
from icl_noise.report.grid import ResultGrid
from icl_noise.report.sweeps import PageItem
from icl_noise.report.whole_store import draw_store
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import find_sweep, load_sweeps
from tests.helpers import REFERENCE, ROOT, SPECK, stamps, sweep

MINE = """
title: My <study>
grid: noise=gaussian,uniform sigma_train=0,0.5 test_noise=gaussian baseline=[ridge,zero]
measurements: [shrinkage]
figures:
  mine: {hue: [noise, sigma_train], baselines: [floor]}
  penalties: {table: true, measure: shrinkage.penalty, hue: [noise, sigma_train]}
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "experiment").mkdir()
    (folder / "experiment" / "mine.yaml").write_text(MINE)
    words = ("--config-dir", folder, "experiment=mine", *SPECK[:-1], "train.steps=2")
    record = sweep(folder / "store", *words)
    shutil.rmtree(folder / "experiment")
    return folder / "store", record


@pytest.fixture
def store(trained, tmp_path):
    return Store.open(shutil.copytree(trained[0], tmp_path / "Ada's $tore"))


def test_a_users_experiment_gets_its_figures_and_so_does_its_export(store, tmp_path):
    figures.main(["--store", str(store.root)])
    expected = {f"mine.{kind}" for kind in ("png", "pdf", "csv", "txt")}
    expected |= {f"penalties.{kind}" for kind in ("md", "tex", "csv")}
    assert {path.name for path in store.figures.glob("[!.]*")} == {*expected, "report.html"}
    page = (store.figures / "report.html").read_text("utf-8")
    assert "My &lt;study&gt;" in page
    assert {url[:5] for url in re.findall(r'(?:src|href)="([^"]+)', page)} == {"data:"}
    # The clean model is one line, whatever noise its jobs name.
    assert (store.figures / "penalties.tex").read_text("utf-8").count("trained on clean") == 1
    penalties = pd.read_csv(store.figures / "penalties.csv").query("predictor == 'ridge'")
    assert penalties.iloc[-1]["shrinkage_penalty"] == pytest.approx(0.5**2, rel=0.01)

    drawn = stamps(store.figures, "*.png")
    figures.main(["--store", str(store.root)])
    assert stamps(store.figures, "*.png") == drawn
    runs.main(["export", str(export := tmp_path / "export"), "--store", str(store.root)])
    figures.main(["--store", str(export)])
    for name in expected:
        assert (export / "figures" / name).read_bytes() == (store.figures / name).read_bytes()


def test_the_report_takes_the_last_finished_sweep_at_the_largest_scale(
    trained, store, capsys, unrendered
):
    def save(name, launched, scale, **changes):
        job = (record := trained[1]).jobs[0]
        job = job.model_copy(update={"settings": job.settings | {"scale": scale}, **changes})
        own = {"id": name, "jobs": (job,), "launched": launched, "figures": {"mine": {}}}
        record.model_copy(update=own).save(store)

    save("earlier", "1", "laptop")
    save("chosen", "2", "laptop")
    save("unfinished", "3", "paper", run_id="absent")
    draw_store(store)
    assert "sweep chosen" in (store.figures / "mine.txt").read_text("utf-8")
    folders = {path.parent.name for path in store.figures.rglob("mine.png")}
    assert folders == {"figures", "earlier", trained[1].id}
    assert re.search(r"unfinished lacks \d+ results.* Run: icl-train ", capsys.readouterr().err)


def test_a_record_that_would_write_outside_the_store_stops_no_other(trained, store, unrendered):
    bad = {"id": "bad", "launched": None, "figures": {"../../mine": {}}}
    trained[1].model_copy(update=bad).save(store)
    with pytest.raises(UserError, match=r"bad cannot be drawn: .*another file name.*--sweep bad"):
        draw_store(store)
    assert [path.parent for path in store.root.parent.rglob("mine.png")] == [store.figures]


def test_probes_get_figures_unasked(trained, store, unrendered):
    trained[1].model_copy(update={"figures": {}, "jobs": trained[1].jobs[:2]}).save(store)
    draw_store(store)
    assert {path.stem for path in store.figures.glob("*/*.png")} >= {"error_by_k", "shrinkage"}


def test_each_shipped_experiment_has_one_pack_and_the_figures_of_its_file():
    files = {
        path.stem: yaml.safe_load(path.read_bytes()) for path in ROOT.glob("conf/experiment/*")
    }
    sweeps = load_sweeps(store := Store.open(REFERENCE))
    assert len({record.experiment for record in sweeps}) == len(sweeps)
    assert set(store.packs()) == {store.pack(record.id) for record in sweeps}
    for record in sweeps:
        own = files[record.experiment]
        assert (record.title, record.figures) == (own["title"], own.get("figures", {}))
        assert not record.missing(store)
    shipped = [*store.packs(), *REFERENCE.glob("sweeps/*")]
    assert sum(path.stat().st_size for path in shipped) < 10e6


def test_the_shipped_results_draw_every_figure_and_answer_every_claim(
    tmp_path, monkeypatch, capsys
):
    def figure(writer, stem, numbers, caption, draw):
        numbers.to_csv(tmp_path / f"{stem}.csv")
        writer.figures[stem] = PageItem(b"", caption)
        return writer.figures[stem]

    monkeypatch.setattr(Store, "figures", tmp_path, raising=False)
    monkeypatch.setattr("icl_noise.report.sweeps.FigureWriter.write_figure", figure)
    figures.main(["--store", str(REFERENCE)])
    assert capsys.readouterr().err == ""
    for record in load_sweeps(Store.open(REFERENCE)):
        assert [stem for stem in record.figures if not (tmp_path / f"{stem}.csv").exists()] == []
    assert set(pd.read_csv(tmp_path / "verdicts.csv").claim) == set(CLAIMS)
    page = (tmp_path / "report.html").read_text("utf-8")
    opened = re.findall(r'<details id="([^"]+)" open>(.*?)</details>', page, re.S)
    assert [(name, part.count("<img")) for name, part in opened] == [(f.stem, 1) for f in FINDINGS]
    assert page.index("<details") == page.index(f'<details id="{FINDINGS[0].stem}"')

    drawn = pd.read_csv(tmp_path / "fig8.csv").query("`task.dim` == 5 and sigma_test == 0.4")
    stored = load_results(REFERENCE, "fig8").query("dim == 5 and sigma_test == 0.4")
    for name, rows in [("transformer", "sigma_train == 0.6"), ("ridge", "predictor == 'ridge'")]:
        values = ["error", "ci_low", "ci_high"]
        np.testing.assert_allclose(
            drawn[drawn.predictor == name][values], stored.query(rows)[values]
        )
    floors = pd.read_csv(tmp_path / "fig4.csv").query("best_possible")
    assert set(floors.test_noise) == {"gaussian"}
    defences = pd.read_csv(tmp_path / "defences.csv").groupby("predictor").defence.agg(set)
    assert defences.to_dict() == {"huber": {"none"}, "transformer": {"none", "filter", "average"}}


@pytest.mark.parametrize("noise", ["gaussian", "uniform", "exponential", "poisson"])
def test_the_shipped_baselines_have_their_closed_forms(noise):
    record = find_sweep(store := Store.open(REFERENCE), "fig4")
    line, k = (
        ResultGrid.from_jobs("", record.jobs, store).where(test_noise=noise),
        np.arange(28, 101),
    )
    for sigma in (0.2, 1):
        exact = {"least_squares": sigma**2 / (k - 21), "averaging": (21 + sigma**2) / k, "zero": 1}
        for name, error in exact.items():
            assert np.mean(line.errors(sigma, name)[0, 0, k] / error) == pytest.approx(1, rel=0.06)
