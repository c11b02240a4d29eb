import pytest
import torch

from tests.devices.stand_in import StandIn


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with StandIn() as mode:
        yield mode


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def device(request):
    """The name of a device: the stand-in, or under `make test-gpu` this machine's GPU."""
    if request.param == "real":
        yield torch.accelerator.current_accelerator(check_available=True).type
    else:
        mode = request.getfixturevalue("stand_in")
        yield "mps"
        assert mode.operations, "nothing ran on the device"
