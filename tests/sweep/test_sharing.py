"""Cores and GPUs among jobs that run side by side. The GPUs here are counted, not real."""

from types import SimpleNamespace

import joblib
import pytest
import torch
from threadpoolctl import threadpool_info

from icl_noise import UserError
from icl_noise.store.layout import Store
from icl_noise.sweep import schedule
from icl_noise.sweep.launch import plan_launch
from icl_noise.sweep.worker import Launch
from icl_noise.training.devices import prepare_device
from icl_noise.training.runtime import Runtime
from tests.helpers import SPECK, grid, run, sweep


@pytest.fixture
def plan(monkeypatch, tmp_path):
    """The workers and the threads of each that a command gets on sixteen cores."""

    def planned(words, cuda=0, mps=False, gigabytes=1000, cores=16, card_gb=80):
        card = SimpleNamespace(total_memory=card_gb * 1e9)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
        monkeypatch.setattr(schedule, "count_cores", lambda: cores)
        memory = (gigabytes + 1) * 1e9, gigabytes * 1e9
        monkeypatch.setattr(schedule, "measure_memory", lambda: memory)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cuda))
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        composed = grid("-m", "scale=smoke", *SPECK, *words.split())
        launch, launcher = plan_launch(composed, Store(tmp_path))
        runtime = launch.assign_hardware(composed.jobs[0].config.runtime, 0 if launcher else None)
        return launcher["n_jobs"] if launcher else 1, runtime.threads

    return planned


MANY, JOBLIB = "seed=range(20)", "seed=range(20) hydra/launcher=joblib"


@pytest.mark.parametrize(
    ("words", "here", "workers", "threads"),
    [
        (MANY, {}, 20, 1),
        (MANY, {"cores": 4}, 4, 1),
        (MANY, {"cores": 3}, 3, 1),
        (MANY, {"cores": 1}, 1, 1),
        ("noise=gaussian,uniform sigma_train=0,0.2,0.6", {"cores": 2}, 5, 1),
        ("seed=0,1,2", {}, 3, 1),
        ("noise=gaussian,uniform sigma_train=0,0.2,0.6", {}, 5, 1),
        ("test_noise=gaussian,uniform", {}, 1, None),
        (f"{MANY} hydra/launcher=basic", {}, 1, None),
        (f"{MANY} hydra.launcher.n_jobs=4", {}, 4, 1),
        (f"{MANY} runtime.threads=8", {}, 2, 8),
        (MANY, {"gigabytes": 3}, 3, 1),
        (f"{MANY} model.layers=12 model.width=512 recipe.batch_size=64", {"gigabytes": 3}, 1, None),
        (MANY, {"cuda": 1}, 8, 2),
        (MANY, {"cuda": 1, "card_gb": 8}, 3, 5),
        (f"{MANY} model.layers=12 model.width=1024 recipe.batch_size=512", {"cuda": 4}, 4, 4),
        (MANY, {"cuda": 4}, 16, 1),
        (f"{MANY} runtime.device=cpu", {"cuda": 4}, 20, 1),
        (f"{JOBLIB} hydra.launcher.n_jobs=8", {"cuda": 4}, 8, 2),
        (f"{MANY} runtime.device=cuda:2", {"cuda": 4}, 8, 2),
        (f"{MANY} runtime.device=cuda:1,cuda:2", {"cuda": 4, "card_gb": 2}, 2, 8),
        (JOBLIB, {"mps": True}, 1, 16),
        (f"{JOBLIB} runtime.device=mps", {"mps": True}, 1, 16),
    ],
)
def test_sixteen_cores_are_shared(plan, words, here, workers, threads):
    assert plan(words, **here) == (workers, threads)


def test_stored_jobs_get_no_worker_and_the_rest_keep_their_threads(plan, tmp_path):
    sweep(tmp_path, *SPECK, "seed=0,1")
    assert [plan(f"seed=range({count})") for count in (2, 3, 4)] == [(1, None), (1, 1), (2, 1)]


def test_jobs_that_share_a_model_start_far_apart(tmp_path):
    jobs = grid("-m", "seed=0,1", "test_noise=gaussian,uniform,poisson").jobs
    assert schedule.order_jobs(jobs, Store(tmp_path)) == [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/user/job\n",
            "sys/fs/cgroup/user/cpu.max": "350000 100000\n",
            "sys/fs/cgroup/user/memory.max": "4000\n",
            "sys/fs/cgroup/user/memory.stat": "anon_thp 7\nanon 1000\nfile 2500\n",
            "sys/fs/cgroup/user/job/cpu.max": "max 100000\n",
            "sys/fs/cgroup/user/job/memory.max": "max\n",
        },
        {
            "proc/self/cgroup": "4:memory:/job\n2:cpu,cpuacct:/job\n1:name=systemd:/\n",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
            "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us": "300000\n",
            "sys/fs/cgroup/cpu/job/cpu.cfs_period_us": "100000\n",
            "sys/fs/cgroup/memory/job/memory.limit_in_bytes": "4000\n",
            "sys/fs/cgroup/memory/job/memory.stat": "rss 5\ntotal_rss 1000\n",
        },
    ],
    ids=["v2", "v1"],
)
def test_a_cgroup_limits_cores_and_memory(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(schedule, "_ROOT", tmp_path)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    assert schedule.count_cores() == 3
    assert schedule.measure_memory() == (4000, 3000)


def launch_of(**fields):
    return Launch(logs="logs", store="store", sweep="s", jobs=2, **fields)


def test_threads_come_from_the_user_then_the_share_then_slurm(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "6")
    cases = [(Runtime(threads=2), 3), (Runtime(), 3), (Runtime(), None)]
    assert [launch_of(threads=t).assign_hardware(one, slot=0).threads for one, t in cases] == [
        2,
        3,
        6,
    ]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_job_that_asked_slurm_for_a_gpu_fails_at_once_without_one():
    runtime = launch_of(threads=None, has_gpus=True).assign_hardware(Runtime(), slot=0)
    with pytest.raises(UserError, match="cuda: torch finds no such device"):
        prepare_device(runtime)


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
    monkeypatch.setattr(torch, "ones", lambda *shape, device: torch.zeros(shape))
    launch = Launch(logs=tmp_path, store=tmp_path, sweep="s", jobs=4, threads=1)
    with launch.hold_slot() as first:
        with launch.hold_slot() as second:
            pass
        with launch.hold_slot() as third, launch.hold_slot() as fourth:
            slots = (first, second, third, fourth)
    devices = [prepare_device(Runtime(slot=slot)) for slot in slots]
    assert [device.index for device in devices] == [0, 1, 1, 0]
    assert current == devices
