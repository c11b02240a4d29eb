"""The main job as a user types it, at scale=smoke."""

import os
import re
from types import SimpleNamespace

import pandas as pd
import pytest

from icl_noise import load_results
from icl_noise.cli import dashboard, figures
from icl_noise.store.layout import Store
from icl_noise.store.results import read_history
from tests.forked import Train, wandb_runs
from tests.helpers import command, stamps

SWEEP = ("-m", "noise=gaussian,uniform", "sigma_train=0,0.2,0.6", "scale=smoke")
IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


def imported(result):
    return set(re.findall(r"^import time:.*\| +(\w+)$", result.stderr, re.MULTILINE))


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    result = Train(folder, *SWEEP, program="launch/train.py").wait()
    assert result.code == 0, result.err
    store = folder / "outputs"
    return SimpleNamespace(folder=folder, store=store, out=result.out, runs=wandb_runs(store))


def test_six_jobs_and_five_trainings(sweep):
    assert re.findall(r"^job (\d) of 6", sweep.out, re.MULTILINE) == list("123456")
    assert sweep.out.count("  training ") == sweep.out.count("step 20 of 20, loss") == 5
    assert len(Store.open(sweep.store).runs()) == 5
    assert [path.name for path in sweep.folder.iterdir()] == ["outputs"]


def test_it_ends_with_the_errors_and_the_next_command(sweep):
    rows = load_results(sweep.store).query(
        "sigma_train == 0.6 and train_noise == 'uniform' and k == 40"
    )
    table = sweep.out.split("k = 40 (test_noise=uniform)")[1]
    line = "".join(re.findall(r"sigma_train=0\.6(.*)", table.split("Intervals are")[0]))
    assert re.findall(r"(\S+) [±[]", line) == [
        f"{e:.2f}" for e in rows.sort_values("sigma_test").error
    ]
    assert sweep.out.count("wandb sync") == 1
    following, _, weak, instead = sweep.out.splitlines()[-4:]
    assert following == "Next: make figures"
    assert weak.startswith("This model is too weak")
    assert instead.endswith("launch/train.py -m sigma_train=0,0.6 train.init_from=pretrained")


def test_wandb_has_one_run_a_job_in_one_group_with_a_flat_config(sweep):
    configs = [run["config"] for run in sweep.runs]
    assert sorted((c["noise"], c["sigma_train"], c["model"], c["seed"]) for c in configs) == [
        (noise, sigma, "tiny", 0) for noise in ("gaussian", "uniform") for sigma in (0, 0.2, 0.6)
    ]
    assert not [k for c in configs for k in c if isinstance(c[k], dict) and k != "_wandb"]
    assert len({run["group"] for run in sweep.runs}) == 1
    assert [run["exit_code"] for run in sweep.runs] == [0] * 6


def test_wandb_curves_equal_the_stores_even_for_the_job_that_trained_nothing(sweep):
    table = load_results(sweep.store)
    for run in sweep.runs:
        config = run["config"]
        history = read_history(Store.open(sweep.store).run(config["run_id"]))
        training = [row for row in run["history"] if "train/loss" in row]
        assert [row["step"] for row in training] == history.step.tolist()
        assert [row["train/dims"] for row in training] == history.dims.tolist()
        assert [row["train/loss"] for row in training] == pytest.approx(history.loss.tolist())
        assert run["axes"]["train/*"] == "step"

        mine = table[table.run_id.isna() | (table.run_id == config["run_id"])]
        curves = mine[mine.test_noise.isin(["none", config["noise"]])]
        assert len(curves) == 6 * 6 * 41
        for (predictor, sigma), rows in curves.groupby(["predictor", "sigma_test"]):
            section = f"error_sigma_{sigma:g}".replace(".", "p")
            metric = f"{section}/{predictor}"
            logged = {row["k"]: row[metric] for row in run["history"] if metric in row}
            assert logged == pytest.approx(rows[~rows.heavy_tails].set_index("k").error.to_dict())
            assert run["axes"][metric] == "k"
            if predictor == "transformer":
                assert run["summary"][section] == pytest.approx(logged[40])


def test_a_repeat_computes_and_logs_nothing_and_never_imports_torch(sweep):
    watched = ("runs/**/*.*", "baselines/**/*.*", "wandb/offline-run-*")
    before = stamps(sweep.store, *watched)
    again = command(*SWEEP, cwd=sweep.folder, env=os.environ | IMPORTS)
    assert again.returncode == 0
    assert stamps(sweep.store, *watched) == before
    assert again.stdout.count("is in the store") == 6
    assert "hydra" in imported(again)
    assert not {"torch", "wandb"} & imported(again)


def test_help_never_imports_torch():
    result = command("--help", env=os.environ | IMPORTS)
    assert "salt_pepper" in result.stdout
    assert "hydra" in imported(result)
    assert "torch" not in imported(result)


def test_figures(sweep, monkeypatch, capsys, unrendered):
    monkeypatch.chdir(sweep.folder)
    figures.main([])
    assert capsys.readouterr().err == ""
    kinds = ("error_by_k", "error_by_sigma", "training_curves")
    names = [f"{kind}-noise_{noise}" for kind in kinds for noise in ("gaussian", "uniform")]
    names += ["compare_error", "compare_training", "ratio_by_k"]
    assert {path.name for path in sweep.store.glob("figures/*/*")} == {
        *(f"{name}.{form}" for name in names for form in ("png", "pdf", "csv", "txt")),
        *("summary.csv", "summary.md", "summary.tex", "report.html"),
    }
    (compared,) = map(pd.read_csv, sweep.store.glob("figures/*/compare_error.csv"))
    assert set(compared.noise) == {"gaussian", "uniform"}


def test_the_dashboard_names_only_what_a_run_logs(sweep):
    view = dashboard.build_workspace("someone", "somewhere")._to_model().spec.section
    panels = [p.config for section in view.panel_bank_config.sections[:3] for p in section.panels]
    columns = [name.split(":") for name in view.run_sets[0].run_feed.column_order]
    assert len(panels) == 8
    assert {kind for kind, _ in columns} == {"run", "config", "summary"}
    for run in sweep.runs:
        for panel in panels:
            (metric,) = panel.metrics
            assert sum({panel.x_axis, metric} <= row.keys() for row in run["history"]) >= 6
            assert panel.group_by.removesuffix(".value") in run["config"]
        for kind, name in columns:
            assert kind == "run" or name.removesuffix(".value") in run[kind]


def test_a_dashboard_needs_a_login():
    with pytest.raises(SystemExit, match="run `wandb login` first"):
        dashboard.main([])
