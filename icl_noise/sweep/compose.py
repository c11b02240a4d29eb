"""The jobs that overrides describe, without launching them."""

from pathlib import Path

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode

from icl_noise.errors import UserError
from icl_noise.sweep.command import Command
from icl_noise.sweep.job import Job
from icl_noise.sweep.plan import explained, job_of, jobs_of

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def compose_job(*overrides: str) -> Job:
    with initialize_config_dir(str(CONF), version_base="1.3"):
        cfg = compose("config", list(overrides), return_hydra_config=True)
    return job_of(cfg, cfg.hydra.runtime.choices)


def compose_grid(command: Command) -> list[Job]:
    """Raises `UserError` with every bad value in it."""
    overrides = list(command.overrides)
    with initialize_config_dir(str(CONF), version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()
        if command.config_dir:
            folder = Path(command.config_dir).resolve()
            if not folder.is_dir():
                raise UserError(f"--config-dir {command.config_dir}: no such folder")
            search_path = loader.get_search_path()
            search_path.append("command-line", f"file://{folder}")
            loader.repository.initialize_sources(search_path)  # type: ignore[attr-defined]
        try:
            cfg = loader.load_configuration("config", overrides, RunMode.MULTIRUN)
            multirun = command.multirun or cfg.hydra.mode == RunMode.MULTIRUN
            if not multirun:
                cfg = loader.load_configuration("config", overrides, RunMode.RUN)
        except HydraException as error:
            raise explained(error) from error
        return jobs_of(cfg, multirun)
