"""One job as Hydra hands it over, in whichever process the launcher chose."""

import logging
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from icl_noise.errors import UserError
from icl_noise.store.layout import Store
from icl_noise.sweep.job import job_of
from icl_noise.sweep.launch import FAILURE_FILE, Launch, log_root
from icl_noise.sweep.pipeline import run_job
from icl_noise.sweep.plan import without_store
from icl_noise.sweep.sharing import share
from icl_noise.sweep.stopping import Stopped, stoppable_worker
from icl_noise.sweep.tracking import mirrored
from icl_noise.sweep.user_configs import import_from

log = logging.getLogger(__name__)


def _record_failure(error: Exception, title: str, arguments: str, log_file: Path) -> None:
    reason = str(error) if isinstance(error, UserError | OSError) else repr(error)
    log.error("  failed: %s", reason)
    # On a full disk the closing report still names the job, by the results that it lacks.
    with suppress(OSError):
        with log_file.open("a", encoding="utf-8") as file:
            traceback.print_exception(error, file=file)
        text = f"{title}: {reason} [{arguments}; see {log_file}]"
        log_file.with_name(FAILURE_FILE).write_text(text, "utf-8")


def _attempt(cfg: DictConfig, hydra_cfg: Any, launch: Launch, slot: int) -> None:
    log_dir = Path(hydra_cfg.runtime.output_dir)
    title = f"job {hydra_cfg.job.get('num', 0) + 1} of {launch.jobs}"
    arguments = " ".join(without_store(hydra_cfg.overrides.task)) or "the defaults"
    log.info("%s: %s", title, arguments)
    # Hydra would show one failure, at the end, and put none in its job's log.
    try:
        import_from(launch.config_dir)
        job, store = job_of(cfg, hydra_cfg.runtime.choices, launch.store), Store.open(launch.store)
        runtime = job.config.runtime
        if launch.workers != "none":
            runtime = share(runtime, launch.threads, slot)
        with mirrored(job.record(), launch.sweep, store, job.config.wandb, log_dir) as on_history:
            run_job(job, store, runtime, on_history)
    except Exception as error:
        _record_failure(error, title, arguments, log_dir / f"{hydra_cfg.job.name}.log")


def work(cfg: DictConfig) -> None:
    # Or a full disk would add a traceback to every line of the log.
    logging.raiseExceptions = False
    hydra_cfg = HydraConfig.get()
    launch = Launch.read(log_root(hydra_cfg))
    if launch.workers == "none":
        _attempt(cfg, hydra_cfg, launch, slot=0)
        return
    with suppress(Stopped), launch.slot() as slot, stoppable_worker(launch):
        if not launch.stopping:
            _attempt(cfg, hydra_cfg, launch, slot)
