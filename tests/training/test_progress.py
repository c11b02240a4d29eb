import sys

import pytest

from icl_noise.training.loop import show_progress
from icl_noise.training.timing import estimate_work
from tests.helpers import job


def test_a_bar_on_a_terminal(capsys, caplog, monkeypatch):
    caplog.set_level("INFO")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with show_progress(job("train.steps=40").train, 10) as show:
        show(40, 0.25)
    shown = capsys.readouterr().err
    assert "10/40" in shown
    assert "40/40" in shown
    assert "loss 0.2500" in shown
    assert not caplog.messages


@pytest.mark.parametrize("in_a_worker", [False, True])
def test_plain_lines_in_a_log_and_on_a_shared_terminal(capsys, caplog, monkeypatch, in_a_worker):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: in_a_worker)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: in_a_worker or None)
    caplog.set_level("INFO")
    with show_progress(job("train.steps=40").train, 10) as show:
        show(40, 0.25)
    assert caplog.messages == ["  step 40 of 40, loss 0.2500, 00:00 left"]
    assert capsys.readouterr().err == ""


def test_the_work_that_is_left_follows_the_depth_and_the_prompts():
    spec = job("model=deeper", "train.steps=1000").train
    exact = sum(spec.stage(step).points * spec.live_layers(step) for step in range(100, 1000))
    assert estimate_work(spec, 100, 1000) == pytest.approx(exact / (41 * 16), rel=0.05)
    assert estimate_work(spec, 900, 1000) == 100
