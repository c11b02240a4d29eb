import numpy as np
import pytest
import torch

from icl_noise import UserError
from icl_noise.models.network import Network
from icl_noise.store.files import read_json
from icl_noise.training import devices
from icl_noise.training.runtime import Runtime
from tests.helpers import CPU, SPECK, job, run


@pytest.fixture
def failures(monkeypatch):
    """One listed CUDA card. Each use of it raises the next of these errors, if any is left."""
    errors, real_ones = [], torch.ones

    def ones(*shape, device):
        if errors:
            raise RuntimeError(errors.pop(0))
        return real_ones(*shape)

    answers = {"is_available": True, "device_count": 1, "set_device": None}
    answers |= {"get_device_capability": (6, 1), "get_arch_list": ["sm_75", "sm_90"]}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch, "ones", ones)
    return errors


@pytest.mark.parametrize("asked", ["auto", "cuda"])
def test_a_card_without_kernels_is_refused_with_what_to_install(failures, asked):
    failures.append("CUDA error: no kernel image is available\nFor debugging consider...")
    with pytest.raises(UserError, match=r"sm_61, .* sm_75, sm_90\. .* CUDA 12 .*device=cpu"):
        devices.prepare_device(Runtime(device=asked, threads=1))


def test_a_full_card_fails_one_job_and_serves_the_next(failures):
    failures.append("CUDA error: out of memory")
    with pytest.raises(UserError, match=r"out of memory.*runtime\.device=cpu"):
        devices.prepare_device(Runtime(threads=1))
    assert devices.prepare_device(Runtime(threads=1)) == torch.device("cuda:0")


def test_a_driver_that_is_too_old_is_refused(failures, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(UserError, match=r"CUDA 13\.0, .* newer driver.*runtime\.device=cpu"):
        devices.prepare_device(Runtime(threads=1))
    assert devices.prepare_device(Runtime(device="cpu", threads=1)) == CPU


def test_a_cpu_build_beside_a_card_is_refused_unless_the_card_is_hidden(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: NVIDIA H100'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match=r"build for the CPU.*TORCH=cuda.*runtime\.device=cpu"):
        devices.prepare_device(Runtime(threads=1))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.prepare_device(Runtime(threads=1)) == CPU


def test_an_lstm_runs_outside_cudas_autocast(monkeypatch):
    network, casts = Network(job(*SPECK, "architecture=lstm").train.make_layout()), []

    def forward(lstm, hidden, real=torch.nn.LSTM.forward):
        casts.append(torch.is_autocast_enabled("cuda"))
        return real(lstm, hidden)

    monkeypatch.setattr(torch.nn.LSTM, "forward", forward)
    torch.set_autocast_enabled("cuda", True)
    try:
        network(torch.ones(2, 5, 2), torch.ones(2, 5))
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert casts == [False]


def test_slopes_keep_within_the_tokens_that_mps_sums_rightly(stand_in):
    spec = job(*SPECK, "recipe.read_in=interleaved").train
    network, tokens = Network(spec.make_layout()).to("mps"), []
    network.read_in.register_forward_hook(lambda _, x, y: tokens.append(y.shape[:2].numel()))
    network.compute_label_gradients(np.ones((2_000, 11, 2)), np.ones((2_000, 11)))
    assert sum(tokens) == 2_000 * 21
    assert max(tokens) <= 32_768


def test_mps_never_trains_where_its_gradients_are_wrong(tmp_path, stand_in):
    def device_of(batch, asked):
        words = ("recipe.read_in=interleaved", "train.points=4", "train.steps=1", "sigma_test=0")
        more = (f"recipe.batch_size={batch}", f"runtime.device={asked}")
        return read_json(run(tmp_path, *SPECK, *words, *more).done)["device"]

    assert [device_of(batch, "auto") for batch in (4_096, 4_097)] == ["mps", "cpu"]
    with pytest.raises(UserError, match="wrong gradients past 32,768 tokens"):
        device_of(5_000, "mps")


def test_tf32_is_allowed_while_a_model_trains_in_it_and_nowhere_else(tmp_path, monkeypatch):
    def flags():
        return torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32

    seen, usual, forward = set(), flags(), torch.nn.LSTM.forward
    monkeypatch.setattr(torch.nn.LSTM, "forward", lambda *a: seen.add(flags()) or forward(*a))
    run(tmp_path, *SPECK, "architecture=lstm")
    assert seen == {(False, False)}
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    with devices.set_matmul_precision("tf32", torch.device("cuda")):
        assert flags() == (True, True)
    assert flags() == usual
    with pytest.raises(UserError, match="needs a CUDA GPU"):
        devices.set_matmul_precision("tf32", CPU)


def test_mambas_memory_is_linear_in_the_length():
    def kept(points):
        network = Network(job(*SPECK, "architecture=mamba").train.make_layout(points))
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            network(torch.ones(8, points, 2), torch.ones(8, points))
        return sum(sizes)

    assert kept(200) < 2.05 * kept(100)
