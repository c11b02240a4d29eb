import pytest
import torch

from icl_noise import UserError
from icl_noise.models.network import Network
from icl_noise.store.files import read_json
from icl_noise.training import devices
from icl_noise.training.runtime import Runtime
from tests.helpers import CPU, SPECK, job, run


@pytest.fixture
def old_card(monkeypatch):
    """A card that torch lists, and has no kernels for."""

    def ones(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging consider...")

    answers = {"is_available": True, "device_count": 1, "set_device": None}
    answers |= {"get_device_capability": (6, 1), "get_arch_list": ["sm_75", "sm_90"]}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch, "ones", ones)
    yield
    devices._why_unusable.cache_clear()


def test_a_card_without_kernels_is_not_used_and_the_message_says_what_to_install(old_card, caplog):
    assert devices.prepare(Runtime(threads=1)) == CPU
    assert "The card is sm_61, and this build is for sm_75, sm_90. Install" in caplog.text
    with pytest.raises(UserError, match=r"runtime\.device=cuda: .* no kernel image .* CUDA 12"):
        devices.prepare(Runtime(device="cuda", threads=1))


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
    with devices.products_in("tf32", torch.device("cuda")):
        assert flags() == (True, True)
    assert flags() == usual
    with pytest.raises(UserError, match="needs a CUDA GPU"):
        devices.products_in("tf32", CPU)


def test_mambas_memory_is_linear_in_the_length():
    def kept(points):
        network = Network(job(*SPECK, "architecture=mamba").train.layout(points))
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            network(torch.ones(8, points, 2), torch.ones(8, points))
        return sum(sizes)

    assert kept(200) < 2.05 * kept(100)
