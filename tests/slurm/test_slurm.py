import re
import signal
import subprocess

import pytest

from icl_noise import load_results
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.results import read_history
from icl_noise.training.checkpoints import count_saved_steps
from tests.forked import wait_until
from tests.helpers import ROOT, SPECK, TRAIN, command, run

pytestmark = pytest.mark.slurm

ON_SLURM = (
    "hydra/launcher=slurm_cpu",
    "hydra.launcher.cpus_per_task=1",
    "scale=smoke",
    "runtime.device=cpu",
    "wandb.mode=disabled",
    *SPECK,
)


def logs(folder):
    return "".join(path.read_text() for path in folder.glob("outputs/logs/*/*/train.log"))


def test_an_array_finishes_trains_each_model_once_and_names_its_failure(slurm, tmp_path):
    result = command(*ON_SLURM, "recipe.lr=0.01,1e30", "noise=gaussian,uniform", cwd=tmp_path)
    assert re.findall(r"^error: job (\d) of 4: training diverged", result.stderr, re.M) == list(
        "34"
    )
    assert result.returncode == 1
    assert len(set(re.findall(r"ArrayJobId=(\d+)", slurm("scontrol", "show", "jobs")))) == 1
    (done,) = tmp_path.glob("outputs/runs/*/done.json")
    assert logs(tmp_path).count(f"  training {done.parent.name}") == 1
    assert read_json(done)["threads"] == 1
    assert set(load_results(tmp_path / "outputs").test_noise) == {"none", "gaussian", "uniform"}


def test_a_users_classes_reach_the_node(slurm, tmp_path):
    mine = ("task=sparse", "noise=rounding", "baseline=[kaczmarz,lasso]", "eval.ks=[10]")
    result = command("--config-dir", ROOT / "examples", *ON_SLURM[:-1], *mine, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "  training sparse2" in logs(tmp_path)
    table = load_results(tmp_path / "outputs").query("test_noise == 'rounding'")
    assert set(table.predictor) == {"transformer", "kaczmarz", "sklearn_lasso"}


def test_a_pre_empted_job_is_requeued_and_ends_as_an_unbroken_one(slurm, tmp_path):
    longer = ("train.steps=3000", "runtime.checkpoint_seconds=1")
    with subprocess.Popen([*TRAIN, *ON_SLURM, *longer], cwd=tmp_path) as sweep:
        wait_until(lambda: list(tmp_path.glob("outputs/runs/*/checkpoint.*")))
        job_id = slurm("squeue", "-h", "-o", "%i")
        slurm("scancel", "--signal=USR2", job_id)
        wait_until(lambda: slurm("squeue", "-h", "-o", "%T") == "PENDING")
        slurm("scontrol", "update", f"job={job_id}", "StartTime=now")  # or it waits two minutes
        assert sweep.wait(300) == 0
    (step,) = re.findall(r"saved at step (\d+)", logs(tmp_path))
    assert 0 < int(step) < 3000
    assert f"from step {step}\n" in logs(tmp_path)
    (resumed,) = Store.open(tmp_path / "outputs").runs()
    whole = run(tmp_path / "whole", *SPECK, *longer, "runtime.threads=1")
    assert resumed.weights.read_bytes() == whole.weights.read_bytes()
    assert read_history(resumed).equals(read_history(whole))


def test_ctrl_c_ends_the_running_and_the_waiting_jobs(slurm, tmp_path):
    endless = ("train.steps=1000000", "runtime.checkpoint_seconds=1", "seed=0,1")
    words = (*ON_SLURM, *endless, "hydra.launcher.array_parallelism=1")
    with subprocess.Popen([*TRAIN, *words], cwd=tmp_path) as sweep:
        wait_until(lambda: list(tmp_path.glob("outputs/runs/*/checkpoint.*")))
        sweep.send_signal(signal.SIGINT)
        assert sweep.wait(100) == 130
    wait_until(lambda: not slurm("squeue", "-h"), 90)
    (folder,) = Store.open(tmp_path / "outputs").runs()
    assert count_saved_steps(folder) > 0
