import os
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import wandb
from wandb.cli import cli

from icl_noise import load_results
from icl_noise.cli.dashboard import workspace
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.sweep import tracking
from icl_noise.sweep.mirror import Mirror
from icl_noise.sweep.worker import run_job
from tests.forked import group_is_gone
from tests.helpers import SPECK, TRAIN, job, run


def run_mirrored(root, *overrides, number=None):
    one, place = job(*SPECK, *overrides), tracking.Place("s", root, root, number)
    with tracking.mirrored(one.record, Store.create(root), one.config.wandb, place) as on_history:
        return run(root, *SPECK, *overrides, on_history=on_history)


@pytest.fixture(scope="module")
def server():
    """Answers every request, if only with an error."""
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}"
        listening.shutdown()


@pytest.fixture
def fake(monkeypatch, server, tmp_path):
    """W&B, logged in to a server on this machine. `started` has the arguments of each `init`."""
    found = SimpleNamespace(started=[], logged_in=True, base_url=server)
    found.run = MagicMock(id="abc", dir=str(tmp_path / "wandb" / "run" / "files"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(wandb, "login", lambda prompt, verify: found.logged_in and not prompt)
    monkeypatch.setattr(wandb, "setup", lambda: SimpleNamespace(settings=found))
    monkeypatch.setattr(wandb, "init", lambda **given: found.started.append(given) or found.run)
    return found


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
    folder = run_mirrored(tmp_path, f"wandb.mode={setting}")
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
    monkeypatch.setattr("wandb.sdk.wandb_setup._singleton", None)
    for name in commands:
        getattr(cli, name).main([], standalone_mode=False)
    run_mirrored(tmp_path / "store", f"wandb.mode={setting}")
    assert [one["mode"] for one in fake.started] == modes


def test_without_a_network_it_goes_offline_once_and_stays_so(tmp_path, fake, server, caplog):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        fake.base_url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        run_mirrored(tmp_path, "seed=0")
    fake.base_url = server
    run_mirrored(tmp_path, "seed=1")
    assert [one["mode"] for one in fake.started] == ["offline"] * 2
    assert caplog.text.count("does not answer") == 1


def test_wandbs_variables_are_honoured(tmp_path, monkeypatch, fake):
    for _ in range(2):
        run_mirrored(tmp_path)
    monkeypatch.setenv("WANDB_ENTITY", "lab")
    run_mirrored(tmp_path)
    assert [one["id"] for one in fake.started] == [None, None]
    chosen = {"RUN_ID": "mine", "NAME": "n", "RUN_GROUP": "g", "JOB_TYPE": "t", "DIR": "d"}
    for name, value in chosen.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    run_mirrored(tmp_path)
    keys = ("id", "name", "group", "job_type", "dir")
    assert [fake.started[-1][key] for key in keys] == [*chosen.values()]
    for number in (1, 2):
        run_mirrored(tmp_path, f"seed={number}", number=number)
    assert len({one["id"] for one in fake.started[2:]}) == 3


def test_each_folded_panel_of_the_dashboard_is_logged_by_some_job(tmp_path, fake):
    floor = ("baseline=[posterior_mean]", "eval.ks=[10]")
    for words in (
        ("measurements=shrinkage",),
        ("measurements=influence",),
        ("noise=cauchy", *floor),
        floor,
    ):
        run_mirrored(tmp_path, *words)
    rows = [call.args[0] for call in fake.run.log.call_args_list]
    sections = workspace("someone", "somewhere", [0.5])._to_model().spec.section.panel_bank_config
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
    folder = run_mirrored(tmp_path, "wandb.mode=offline")
    assert f"W&B failed, which changes no result: ConnectionError('no {call}')" in caplog.text
    assert load_results(tmp_path).run_id.nunique() == 1
    assert not (folder.path / "logged").exists()


def test_a_server_that_never_answers_holds_up_one_job_for_the_timeout_and_no_more(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        sweep = subprocess.Popen(
            [
                *TRAIN,
                "-m",
                "scale=smoke",
                *SPECK,
                "seed=0,1",
                "wandb.timeout=3",
                "wandb.mode=online",
            ],
            cwd=tmp_path,
            env=os.environ | {"WANDB_BASE_URL": url, "WANDB_API_KEY": "0" * 40},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        said = sweep.communicate(timeout=200)[0]
        assert group_is_gone(sweep.pid)
    assert sweep.returncode == 0
    assert said.count("W&B did not answer within 3 s") == 1
    assert "W&B did not get 2 of the jobs" in said
    assert load_results(tmp_path / "outputs").run_id.nunique() == 2


class Recorder(list):
    log = list.append

    def define_metric(self, *args, **kwargs):
        pass


def test_long_histories_are_sent_as_window_means_each_once_however_they_arrive():
    steps = np.arange(1, 1_202)
    history = {"step": steps, "loss": steps * 1.0, "error": steps * 0.5, "dims": steps // 100}
    live, replayed = Recorder(), Recorder()
    mirror = Mirror(live, len(steps))
    for end in (10, 10, 11, 700, 1_201, 1_201):
        mirror.training({name: values[:end] for name, values in history.items()})
    Mirror(replayed, len(steps)).training(history)
    assert live == replayed
    assert live[0] == {"step": 3, "train/loss": 2.0, "train/error": 1.0, "train/dims": 0}
    assert [row["step"] for row in live] == [*range(3, 1_201, 3), 1_201]


def logged(fake):
    return [call.args[0] for call in fake.run.log.call_args_list]


def test_tests_along_the_way_and_a_tasks_measures_are_logged(tmp_path, fake):
    run_mirrored(tmp_path, "task=classification", "eval.at_steps=[5]", "wandb.mode=offline")
    results = load_results(tmp_path).query("run_id.notna() and sigma_test == 0 and k == 10")
    curve = {
        row["step"]: row[key] for row in logged(fake) if (key := "by_step/error_sigma_0") in row
    }
    assert curve == dict(zip(results.step, results.error, strict=True))
    by_k = [row[key] for row in logged(fake) if (key := "accuracy_sigma_0/transformer") in row]
    assert (len(by_k), by_k[-1]) == (11, results.accuracy[results.step == 20].item())


def test_a_job_without_a_model_is_logged(tmp_path, fake):
    one, store = job("model=none", "task.dim=2", "wandb.mode=offline"), Store.create(tmp_path)
    place = tracking.Place("sweep", tmp_path, tmp_path, None)
    with tracking.mirrored(one.record, store, one.config.wandb, place) as on_history:
        run_job(one, store, on_history)
    assert sum("error_sigma_1/ridge" in row for row in logged(fake)) == 11
    fake.run.finish.assert_called_once_with(0)
