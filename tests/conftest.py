import copy
import gc
import os
from functools import cache

import pytest
import yaml
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_wandb_account(tmp_path_factory):
    """No test may see the developer's W&B login or write to their W&B folders."""
    folder = tmp_path_factory.mktemp("wandb")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("NETRC", str(folder / "netrc"))
        for name in ("CONFIG", "CACHE", "DATA"):
            patch.setenv(f"WANDB_{name}_DIR", str(folder))
        yield


@pytest.fixture(scope="session", autouse=True)
def one_core():
    """A sweep then starts no workers, unless its test asks for them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def quicker_compositions():
    """Each of a thousand compositions would parse the same files, and set off collections."""
    gc.freeze()
    gc.set_threshold(50_000)
    load, loaders = yaml.load, {}

    @cache
    def parsed(text, loader_name):
        return load(text, loaders[loader_name])

    def cached(stream, Loader):
        loaders[Loader.__name__] = Loader  # OmegaConf makes its class anew for each file
        text = stream.read() if hasattr(stream, "read") else stream
        return copy.deepcopy(parsed(text, Loader.__name__))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(yaml, "load", cached)
        yield


@pytest.fixture
def unrendered(monkeypatch):
    """Figures are built but not rendered, which takes most of their time and other tests check."""

    def save(figure, caption, png, pdf, stamp):
        png.write_text(stamp)
        pdf.touch()

    monkeypatch.setattr("icl_noise.report.style.save", save)
