"""The job that a list of overrides describes, without launching it. For tests and benchmarks."""

from pathlib import Path

from hydra import compose, initialize_config_dir

from icl_noise.sweep.job import Job
from icl_noise.sweep.plan import job_of

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds conf/ inside the package; a checkout has it beside.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def compose_job(*overrides: str) -> Job:
    with initialize_config_dir(str(CONF), version_base="1.3"):
        cfg = compose("config", list(overrides), return_hydra_config=True)
    return job_of(cfg, cfg.hydra.runtime.choices)
