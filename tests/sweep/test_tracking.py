import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import wandb
import yaml
from wandb.cli import cli

import icl_noise
from icl_noise import load_results
from icl_noise.cli.dashboard import build_workspace
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.sweep import tracking
from icl_noise.sweep.wandb_metrics import MetricLogger
from icl_noise.sweep.worker import run_job
from tests.forked import Train, group_is_gone
from tests.helpers import ROOT, SPECK, TRAIN, grid, job, run
from tests.sweep.wandb_server import mock_wandb

SETTINGS = {"scale": "smoke", "task.dim": 2, "sigma_test": 0, "baseline": ["zero"]}


def wrap_in_run(one, root, number=None):
    logs = Path(tempfile.mkdtemp(dir=Store.create(root).root))
    return tracking.log_to_wandb(one, Store(root), logs, "s", number)


def run_logged(root, *overrides, number=None):
    with wrap_in_run(job(*SPECK, *overrides), root, number) as on_history:
        return run(root, *SPECK, *overrides, on_history=on_history)


@pytest.fixture
def fake(monkeypatch, tmp_path):
    """W&B with a login, and with a mock for each run. `started` has each `init`'s arguments."""
    fake = SimpleNamespace(started=[], logged_in=True)
    fake.run = MagicMock(id="abc", dir=str(tmp_path / "wandb" / "run" / "files"))
    session = SimpleNamespace(settings=SimpleNamespace(mode="online"))
    fake.real_setup = wandb.setup
    monkeypatch.setattr(wandb, "setup", lambda: session)
    monkeypatch.setattr(wandb, "login", lambda prompt, verify: fake.logged_in and not prompt)
    monkeypatch.setattr(wandb, "init", lambda **given: fake.started.append(given) or fake.run)
    return fake


@pytest.mark.parametrize(
    ("logged_in", "setting", "environment", "mode"),
    [
        (True, "auto", None, "online"),
        (False, "auto", None, "offline"),
        (True, "offline", None, "offline"),
        (True, "auto", "offline", "offline"),
        (True, "online", "offline", "online"),
    ],
)
def test_the_mode_follows_the_login(
    tmp_path, monkeypatch, fake, logged_in, setting, environment, mode
):
    fake.logged_in = logged_in
    if environment:
        monkeypatch.setenv("WANDB_MODE", environment)
    folder = run_logged(tmp_path, f"wandb.mode={setting}")
    assert [one["mode"] for one in fake.started] == [mode]
    assert [read_json(mark) for mark in folder.path.glob("logged/*")] == [{"wandb_run": "abc"}]
    fake.run.finish.assert_called_once_with(0)


@pytest.mark.parametrize(
    ("commands", "setting", "modes"),
    [
        (["disabled"], "auto", []),
        (["disabled"], "offline", ["offline"]),
        (["offline"], "auto", ["offline"]),
        (["disabled", "enabled"], "auto", ["online"]),
    ],
)
def test_the_mode_that_wandb_was_given_in_the_folder_is_honoured(
    tmp_path, monkeypatch, fake, commands, setting, modes
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(wandb, "setup", fake.real_setup)
    for name in commands:
        getattr(cli, name).main([], standalone_mode=False)
    wandb.teardown()
    run_logged(tmp_path / "store", f"wandb.mode={setting}")
    assert [one["mode"] for one in fake.started] == modes


def test_wandbs_variables_are_honoured(tmp_path, monkeypatch, fake):
    for _ in range(2):
        run_logged(tmp_path)
    monkeypatch.setenv("WANDB_ENTITY", "lab")
    run_logged(tmp_path)
    assert [one["id"] for one in fake.started] == [None, None]
    chosen = {"RUN_ID": "mine", "NAME": "n", "RUN_GROUP": "g", "JOB_TYPE": "t", "DIR": "d"}
    for name, value in chosen.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    run_logged(tmp_path)
    keys = ("id", "name", "group", "job_type", "dir")
    assert [fake.started[-1][key] for key in keys] == [*chosen.values()]
    for number in (1, 2):
        run_logged(tmp_path, f"seed={number}", number=number)
    assert len({one["id"] for one in fake.started[2:]}) == 3


def test_each_folded_panel_of_the_dashboard_is_logged_by_some_job(tmp_path, fake):
    floor = ("baseline=[posterior_mean]", "eval.ks=[10]")
    for words in (
        ("measurements=shrinkage",),
        ("measurements=influence",),
        ("noise=cauchy", *floor),
        floor,
    ):
        run_logged(tmp_path, *words)
    rows = [call.args[0] for call in fake.run.log.call_args_list]
    sections = (
        build_workspace("someone", "somewhere", [0.5])._to_model().spec.section.panel_bank_config
    )
    panels = [panel.config for section in sections.sections[3:] for panel in section.panels]
    assert len(panels) == 4
    for panel in panels:
        assert any({panel.x_axis, *panel.metrics} <= row.keys() for row in rows), panel.metrics
        assert panel.group_by.removesuffix(".value") in fake.started[0]["config"]


@pytest.mark.parametrize("call", ["init", "define_metric", "log", "finish"])
def test_when_wandb_raises_the_job_is_stored_and_left_to_be_logged_later(
    tmp_path, monkeypatch, caplog, fake, call
):
    def broken(*arguments, **options):
        raise ConnectionError(f"no {call}")

    monkeypatch.setattr(wandb if call == "init" else fake.run, call, broken)
    folder = run_logged(tmp_path, "wandb.mode=offline")
    assert caplog.text.count("which changes no result") == caplog.text.count(f"no {call}") == 1
    assert load_results(tmp_path).run_id.nunique() == 1
    assert not (folder.path / "logged").exists()


@pytest.mark.parametrize("mode", ["auto", "online"])
def test_a_server_that_never_answers_holds_up_one_job(tmp_path, monkeypatch, mode):
    with mock_wandb(monkeypatch, hangs_on="upsertBucket"):
        words = ("-m", "scale=smoke", *SPECK, "seed=0,1", "wandb.timeout=1", f"wandb.mode={mode}")
        sweep = Train(tmp_path, *words).wait()
        assert group_is_gone(sweep.process.pid)
    assert (sweep.code, sweep.out.count("W&B could not start online")) == (0, 1)
    assert ("wandb sync" in sweep.out) == (mode == "auto")
    assert ("W&B did not get 2 of the jobs" in sweep.out) == (mode == "online")
    assert load_results(tmp_path / "outputs").run_id.nunique() == 2


def _run_and_exit_with_3():
    icl_noise.run(SETTINGS | {"wandb.timeout": 3})
    assert "WANDB_SERVICE" not in os.environ
    sys.exit(3)


def test_an_upload_that_times_out_leaves_the_callers_exit_code(tmp_path, monkeypatch):
    with mock_wandb(monkeypatch, hangs_on="file_stream"):
        caller = Train(tmp_path, first=_run_and_exit_with_3, program="python").wait()
    assert caller.code == 3, caller.err
    assert "Timed out" in caller.out + caller.err
    assert not list(tmp_path.glob("outputs/runs/*/logged"))


def _run_inside_a_run():
    with wandb.init(name="caller") as run:
        icl_noise.run(SETTINGS)
        assert wandb.run is run
        run.log({"after": 1})


def test_a_job_goes_online_beside_the_callers_open_run(tmp_path, monkeypatch):
    with mock_wandb(monkeypatch) as runs:
        caller = Train(tmp_path, first=_run_inside_a_run, program="python").wait()
    assert caller.code == 0, caller.err
    callers, jobs = runs.values()
    assert (callers["exitcode"], jobs["exitcode"]) == (0, 0)
    assert "after" in callers["summary"] and "error_mean" not in callers["summary"]
    assert "error_mean" in jobs["summary"]


def test_the_sweep_file_gives_the_agent_a_command_that_reports_its_metric(tmp_path, monkeypatch):
    sweep = yaml.safe_load((ROOT / "examples" / "wandb_sweep.yaml").read_text())
    sweep["command"][:2] = [*TRAIN, "scale=smoke", *SPECK]
    with mock_wandb(monkeypatch, sweep=sweep, trial={"sigma_train": 0.25}) as runs:
        Train(tmp_path, "agent", "--count", "1", "me/project/sweep", program="wandb").wait()
    errors = load_results(tmp_path / "outputs").query("sigma_train == 0.25 and k == 10").error
    assert runs["trial"]["summary"][sweep["metric"]["name"]] == pytest.approx(errors.mean())


def test_the_dashboard_counts_an_interrupted_and_repeated_job_once(tmp_path, fake):
    with pytest.raises(KeyboardInterrupt), wrap_in_run(job(*SPECK), tmp_path):
        raise KeyboardInterrupt
    for _ in range(2):
        run_logged(tmp_path)
    states = ["failed" if call.args[0] else "finished" for call in fake.run.finish.call_args_list]
    (run_set,) = build_workspace("someone", "somewhere")._to_model().spec.section.run_sets
    (shown,) = run_set.filters["filters"]
    assert (shown["key"], shown["op"]) == ({"section": "run", "name": "state"}, "IN")
    assert [state in shown["value"] for state in states] == [False, True]


@pytest.mark.parametrize(
    "words",
    [
        ("architecture=lstm",),
        ("defence=average", "defence.orders=2", "eval.ks=[3]"),
        ("--config-dir", str(ROOT / "examples"), "model=neighbours", "eval.ks=[3]"),
    ],
)
def test_the_dashboards_errors_are_logged_for_any_model(tmp_path, fake, words):
    small = ("scale=smoke", "task.dim=2", "sigma_test=0.5", "baseline=[zero]", "eval.prompts=4")
    (one,), store = grid(*words, *small).jobs, Store.create(tmp_path)
    with wrap_in_run(one, tmp_path) as on_history:
        run_job(one, store, on_history)
    error = load_results(tmp_path).dropna(subset="run_id").sort_values("k").error.iloc[-1]
    sections = (
        build_workspace("someone", "somewhere", [0.5])._to_model().spec.section.panel_bank_config
    )
    for section in sections.sections[1:3]:
        (metric,) = section.panels[0].config.metrics
        assert [row[metric] for row in logged(fake) if metric in row][-1] == error


class Recorder(list):
    log = list.append

    def define_metric(self, *args, **kwargs):
        pass


def test_long_histories_are_sent_as_window_means_each_once_however_they_arrive():
    steps = np.arange(1, 1_202)
    history = {"step": steps, "loss": steps * 1.0, "error": steps * 0.5, "dims": steps // 100}
    live, replayed = Recorder(), Recorder()
    metrics = MetricLogger(live, len(steps))
    for end in (10, 10, 11, 700, 1_201, 1_201):
        metrics.log_training({name: values[:end] for name, values in history.items()})
    MetricLogger(replayed, len(steps)).log_training(history)
    assert live == replayed
    assert live[0] == {"step": 3, "train/loss": 2.0, "train/error": 1.0, "train/dims": 0}
    assert [row["step"] for row in live] == [*range(3, 1_201, 3), 1_201]


def logged(fake):
    return [call.args[0] for call in fake.run.log.call_args_list]


def test_tests_along_the_way_and_a_tasks_measures_are_logged(tmp_path, fake):
    run_logged(tmp_path, "task=classification", "eval.at_steps=[5]", "wandb.mode=offline")
    results = load_results(tmp_path).query("run_id.notna() and sigma_test == 0 and k == 10")
    curve = {
        row["step"]: row[key] for row in logged(fake) if (key := "by_step/error_sigma_0") in row
    }
    assert curve == dict(zip(results.step, results.error, strict=True))
    by_k = [row[key] for row in logged(fake) if (key := "accuracy_sigma_0/transformer") in row]
    assert (len(by_k), by_k[-1]) == (11, results.accuracy[results.step == 20].item())


def test_a_job_without_a_model_is_logged(tmp_path, fake):
    one, store = job("model=none", "task.dim=2", "wandb.mode=offline"), Store.create(tmp_path)
    with wrap_in_run(one, tmp_path) as on_history:
        run_job(one, store, on_history)
    assert sum("error_sigma_1/ridge" in row for row in logged(fake)) == 11
    fake.run.finish.assert_called_once_with(0)
