import os
import socket
import subprocess
from unittest.mock import Mock

import numpy as np
import pytest
import wandb

from icl_noise import load_results
from icl_noise.store.layout import Store
from icl_noise.sweep import tracking
from icl_noise.sweep.mirror import Mirror
from tests.forked import group_is_gone
from tests.helpers import SPECK, TRAIN, job, run


def run_mirrored(root, *overrides):
    one = job(*SPECK, *overrides)
    store = Store.create(root)
    with tracking.mirrored(one.record(), "s", store, one.config.wandb, root) as on_history:
        return run(root, *SPECK, on_history=on_history)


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
def test_the_mode_follows_the_login(tmp_path, monkeypatch, logged_in, setting, environment, mode):
    asked = []
    monkeypatch.setattr(wandb, "login", lambda prompt, verify: logged_in and not prompt)
    monkeypatch.setattr(wandb, "init", lambda **arguments: asked.append(arguments["mode"]))
    if environment:
        monkeypatch.setenv("WANDB_MODE", environment)
    run_mirrored(tmp_path, f"wandb.mode={setting}")
    assert asked == [mode]


@pytest.mark.parametrize("call", ["init", "define_metric", "log", "finish"])
def test_when_wandb_raises_the_job_is_stored_and_left_to_be_logged_later(
    tmp_path, monkeypatch, caplog, call
):
    def broken(*arguments, **options):
        raise ConnectionError(f"no {call}")

    fake = Mock(id="abc")
    monkeypatch.setattr(wandb, "init", broken if call == "init" else lambda **options: fake)
    setattr(fake, call, broken)
    folder = run_mirrored(tmp_path, "wandb.mode=offline")
    assert f"W&B failed, which changes no result: ConnectionError('no {call}')" in caplog.text
    assert load_results(tmp_path).run_id.nunique() == 1
    assert not (folder.path / "logged").exists()


def test_a_server_that_never_answers_holds_up_one_job_for_the_timeout_and_no_more(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        sweep = subprocess.Popen(
            [*TRAIN, "-m", "scale=smoke", *SPECK, "seed=0,1", "wandb.timeout=3"],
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
