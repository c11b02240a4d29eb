import numpy as np
import pytest
import wandb

from icl_noise.store.layout import Store
from icl_noise.sweep import tracking
from tests.helpers import job


class Started(Exception):
    pass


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
    def init(**arguments):
        raise Started(arguments["mode"])

    monkeypatch.setattr(wandb, "login", lambda prompt, verify: logged_in and not prompt)
    monkeypatch.setattr(wandb, "init", init)
    if environment:
        monkeypatch.setenv("WANDB_MODE", environment)
    one = job(f"wandb.mode={setting}")
    mirror = tracking.mirrored(
        one.record(), "s", Store.create(tmp_path), one.config.wandb, tmp_path
    )
    with pytest.raises(Started, match=f"^{mode}$"):
        mirror.__enter__()


class Recorder(list):
    log = list.append

    def define_metric(self, *args, **kwargs):
        pass


def test_long_histories_are_sent_as_window_means_each_once_however_they_arrive():
    steps = np.arange(1, 1_202)
    history = {"step": steps, "loss": steps * 1.0, "error": steps * 0.5, "dims": steps // 100}
    live, replayed = Recorder(), Recorder()
    mirror = tracking._Mirror(live, len(steps))
    for end in (10, 10, 11, 700, 1_201, 1_201):
        mirror.training({name: values[:end] for name, values in history.items()})
    tracking._Mirror(replayed, len(steps)).training(history)
    assert live == replayed
    assert live[0] == {"step": 3, "train/loss": 2.0, "train/error": 1.0, "train/dims": 0}
    assert [row["step"] for row in live] == [*range(3, 1_201, 3), 1_201]
