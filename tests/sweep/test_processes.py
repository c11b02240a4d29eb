"""Real processes that are killed, that fail, that race, and that bring their own classes."""

import os
import re
import subprocess
import time

from icl_noise import load_results
from icl_noise.store.layout import Store
from icl_noise.store.results import read_history
from tests.helpers import TRAIN, command, wandb_runs

QUIET = ("scale=smoke", "wandb.mode=disabled", "runtime.device=cpu", "runtime.threads=1")


def start(*arguments, cwd):
    return subprocess.Popen([*TRAIN, *arguments], cwd=cwd, stdout=subprocess.PIPE, text=True)


def test_a_killed_run_ends_as_an_unbroken_one_and_a_race_trains_once(tmp_path):
    arguments = (
        *QUIET,
        "task.dim=8",
        "train.steps=300",
        "recipe.batch_size=4",
        "curriculum.share=0.9",
        "runtime.checkpoint_seconds=0",
    )
    with start(*arguments, "store=broken", cwd=tmp_path) as victim:
        while victim.poll() is None and not list(tmp_path.glob("broken/runs/*/checkpoint.*")):
            time.sleep(0.005)
        victim.kill()
    assert load_results(tmp_path / "broken").empty

    assert "resuming" in command(*arguments, "store=broken", cwd=tmp_path).stdout
    # Two different jobs that need the same model.
    racers = [
        start(*arguments, "store=whole", f"noise={n}", cwd=tmp_path)
        for n in ("gaussian", "poisson")
    ]
    said = "".join(racer.communicate()[0] for racer in racers)
    assert [racer.returncode for racer in racers] == [0, 0]
    assert said.count("  training ") == 1

    (broken,), (whole,) = (Store.open(tmp_path / name).runs() for name in ("broken", "whole"))
    assert broken.weights.read_bytes() == whole.weights.read_bytes()
    assert read_history(broken).equals(read_history(whole))


def test_a_diverging_job_fails_alone(tmp_path):
    result = command("-m", "scale=smoke", "recipe.lr=1e30,0.001", cwd=tmp_path)
    assert result.returncode == 1
    assert "error: job 1 of 2: training diverged: the loss was" in result.stderr
    assert "Traceback" not in result.stdout + result.stderr
    assert load_results(tmp_path / "outputs").run_id.nunique() == 1
    exits = {
        run["config"]["recipe_lr"]: run["exit_code"] for run in wandb_runs(tmp_path / "outputs")
    }
    assert exits == {1e30: 1, 0.001: 0}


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


def test_a_task_a_noise_and_a_baseline_from_outside_the_package(tmp_path):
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
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = command("--config-dir", "conf", *QUIET, *chosen, cwd=tmp_path, env=env)
    assert result.returncode == 0, result.stderr
    table = load_results(tmp_path / "outputs")
    assert table.predictor.nunique() == 7
    assert table.query("predictor == 'previous'").error.tolist() == [1] + [0.25] * 10
    assert set(table.test_noise_options) == {"times=2.0"}


def test_jobs_side_by_side_under_joblib(tmp_path):
    launcher = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    result = command("-m", *launcher, *QUIET, "sigma_train=0,0.5", "task.dim=2", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert sorted(re.findall(r"job (\d) of 2", result.stdout)) == ["1", "2"]
    assert load_results(tmp_path / "outputs").run_id.nunique() == 2
