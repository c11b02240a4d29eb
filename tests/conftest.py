import gc
import os

import pytest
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
def frozen_imports():
    """After collection, so that the garbage collector leaves all that was imported alone."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def unrendered(monkeypatch):
    """Figures are built but not rendered, which takes most of their time and other tests check."""

    def save(figure, caption, png, pdf, stamp):
        png.write_text(stamp)
        pdf.touch()

    monkeypatch.setattr("icl_noise.report.style.save", save)
