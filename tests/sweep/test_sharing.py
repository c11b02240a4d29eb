"""Cores and GPUs among jobs that run side by side. The GPUs here are counted, not real."""

from types import SimpleNamespace

import joblib
import pytest
import torch
from threadpoolctl import threadpool_info

from icl_noise import UserError
from icl_noise.sweep.jobs.launch import Launch, fit_joblib
from icl_noise.training.devices import prepare
from icl_noise.training.runtime import Runtime
from tests.helpers import SPECK, run


@pytest.mark.parametrize(
    ("n_jobs", "jobs", "gpus", "runtime", "workers", "threads"),
    [
        (-1, 100, 0, {}, 16, 1),
        (-1, 3, 0, {}, 3, 5),
        (4, 100, 0, {}, 4, 4),
        (-1, 100, 0, {"threads": 8}, 2, 8),
        (-1, 100, 4, {}, 4, 4),
        (8, 100, 4, {}, 8, 2),
        (-1, 100, 4, {"device": "cuda:2"}, 1, 16),
        (-1, 100, 4, {"device": "cpu"}, 16, 1),
    ],
)
def test_sixteen_cores_are_shared(monkeypatch, n_jobs, jobs, gpus, runtime, workers, threads):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.setattr(joblib, "effective_n_jobs", lambda n: 16 if n == -1 else n)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    launcher = SimpleNamespace(n_jobs=n_jobs, batch_size="auto")
    assert fit_joblib(launcher, jobs, Runtime(**runtime)) == threads
    assert launcher.n_jobs == workers


def launch_of(**fields):
    return Launch(logs="logs", store="store", sweep="s", jobs=2, workers="others", **fields)


def test_threads_come_from_the_user_then_the_share_then_slurm(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "6")
    cases = [(Runtime(threads=2), 3), (Runtime(), 3), (Runtime(), None)]
    assert [launch_of(threads=t).share(one, slot=0).threads for one, t in cases] == [2, 3, 6]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_job_that_asked_slurm_for_a_gpu_fails_at_once_without_one():
    runtime = launch_of(threads=None, has_gpus=True).share(Runtime(), slot=0)
    with pytest.raises(UserError, match="cuda: torch finds no such device"):
        prepare(runtime)


@pytest.mark.parametrize("threads", [2, 1])
def test_each_job_sets_the_threads_of_torch_and_numpy(tmp_path, threads):
    seen = set()

    def look(history):
        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        seen.update([torch.get_num_threads(), *blas])

    run(tmp_path, *SPECK, f"runtime.threads={threads}", on_history=look)
    assert seen == {threads}


def test_a_job_takes_the_gpu_that_the_last_one_freed(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", (current := []).append)
    launch = Launch(logs=tmp_path, store=tmp_path, sweep="s", jobs=4, workers="joblib", threads=1)
    with launch.slot() as first:
        with launch.slot() as second:
            pass
        with launch.slot() as third, launch.slot() as fourth:
            slots = (first, second, third, fourth)
    devices = [prepare(Runtime(slot=slot)) for slot in slots]
    assert [device.index for device in devices] == [0, 1, 1, 0]
    assert current == devices
