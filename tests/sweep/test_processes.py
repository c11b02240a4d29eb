"""Real processes that fail, that race, and that bring their own classes."""

import os
import re
import sys
from functools import partial

from icl_noise import load_results
from icl_noise.store.layout import Store
from tests.forked import Train, wandb_runs
from tests.helpers import QUIET, SPECK, job


def test_a_job_says_what_it_waits_for_and_a_race_trains_once(tmp_path):
    run_id = job(*SPECK).train.id
    with Store.create(tmp_path / "outputs").lock(run_id):
        # Two different jobs that need the same model.
        racers = [Train(tmp_path, *QUIET, *SPECK, f"noise={n}") for n in ("gaussian", "poisson")]
        for racer in racers:
            racer.wait_to_say(f"waiting for another job, which is working on {run_id}")
    assert [racer.wait().code for racer in racers] == [0, 0]
    assert sum(racer.out.count("  training ") for racer in racers) == 1


def test_the_middle_job_of_three_fails_alone(tmp_path):
    result = Train(tmp_path, "-m", "scale=smoke", *SPECK, "recipe.lr=0.01,1e30,0.001").wait()
    store = tmp_path / "outputs"
    assert result.code == 1
    (line,) = result.err.splitlines()
    assert line.startswith("error: job 2 of 3: training diverged: the loss was")
    assert "Traceback" not in result.out
    logs = sorted(store.glob("logs/*/*/train.log"))
    assert ["Traceback" in log.read_text() for log in logs] == [False, True, False]
    assert str(logs[1]) in line
    assert load_results(store).run_id.nunique() == 2
    exits = {run["config"]["recipe_lr"]: run["exit_code"] for run in wandb_runs(store)}
    assert exits == {0.01: 0, 1e30: 1, 0.001: 0}


def test_every_failure_is_named_and_does_not_stop_the_next_grid(tmp_path):
    grids = ("-m", "experiment=fig1,fig4", "test_noise=gaussian,uniform", "recipe.lr=1e30")
    sweep = Train(tmp_path, *QUIET, *grids).wait()
    assert sweep.code == 1
    assert re.findall(r"^error: job (\d) of 2: training diverged.*\((\w+)\)$", sweep.err, re.M) == [
        (number, name) for name in ("fig1", "fig4") for number in "12"
    ]


def _close_the_output():
    reader, writer = os.pipe()
    os.dup2(writer, 1)
    os.close(reader)


def test_a_command_whose_reader_has_left_stores_its_results_and_ends_quietly(tmp_path):
    words = (*QUIET, "model=none", "task.dim=2", "baseline=[zero]")
    result = Train(tmp_path, *words, first=_close_the_output).wait()
    assert (result.code, result.err) == (141, "")
    assert set(load_results(tmp_path / "outputs").predictor) == {"zero"}


PLUGIN = """
import numpy as np
from icl_noise.data import Noise, Task
from icl_noise.predictors import Baseline

class Shift(Noise):
    times: float
    def corrupt(self, clean, sigma, label_std, rng):
        return clean + self.times * sigma

class Constant(Task):
    def labels(self, xs, rng):
        return np.full(xs.shape[:2], 2.0)
    def mean_square(self, live_dims):
        return 4.0

class Previous(Baseline):
    tags: list[str] = []
    def predict(self, xs, ys):
        return np.pad(ys[:, :-1], ((0, 0), (1, 0)))
"""


def _add_to_path(folder):
    sys.path.append(folder)


def test_a_task_a_noise_and_a_baseline_from_anywhere_on_the_path(tmp_path):
    files = {
        "mine.py": PLUGIN,
        "conf/noise/shift.yaml": "_target_: mine.Shift\ntimes: 2",
        "conf/task/constant.yaml": "_target_: mine.Constant\ndim: 2",
        "conf/baseline/previous.yaml": "previous:\n  _target_: mine.Previous",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    chosen = ("task=constant", "test_noise=shift", "sigma_test=0.5", "+baseline=previous")
    first = partial(_add_to_path, str(tmp_path))
    result = Train(tmp_path, "-cd", "conf", "-m", *QUIET, *chosen, "seed=0,1", first=first).wait()
    assert result.code == 0, result.err
    table = load_results(tmp_path / "outputs")
    assert (table.predictor.nunique(), table.run_id.nunique()) == (7, 2)
    assert table.query("predictor == 'previous'").error.tolist() == [1] + [0.25] * 10
    assert set(table.test_noise_options) == {"times=2.0"}
