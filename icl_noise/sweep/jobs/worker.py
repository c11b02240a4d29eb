"""One job as Hydra hands it over, in whichever process the launcher chose."""

import logging
import math
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from icl_noise.errors import UserError
from icl_noise.report.summary import final_error
from icl_noise.store.files import write_json
from icl_noise.store.layout import Store
from icl_noise.sweep.jobs.config import parse, resolved
from icl_noise.sweep.jobs.job import Job
from icl_noise.sweep.jobs.launch import FAILURE_FILE, JOB_FILE, Launch, import_from
from icl_noise.sweep.jobs.pipeline import run_job
from icl_noise.sweep.jobs.stopping import Stopped, stoppable_worker
from icl_noise.sweep.jobs.sweep_record import without_store
from icl_noise.sweep.tracking.runs import Place, mirrored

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


def _name_lines(number: int) -> None:
    """Jobs side by side share a terminal. Hydra makes the handlers anew for each job."""

    def named(record: logging.LogRecord) -> bool:
        record.msg, record.args = f"job {number}: {record.getMessage().strip()}", ()
        return True

    for handler in logging.getLogger().handlers:
        if handler.name == "console":
            handler.addFilter(named)


def _attempt(launch: Launch, cfg: DictConfig, slot: int) -> float | None:
    hydra_cfg: Any = HydraConfig.get()
    log_dir, index = Path(hydra_cfg.runtime.output_dir), hydra_cfg.job.get("num", 0)
    number = (launch.order[index] if launch.order else index) + 1
    title = f"job {number} of {launch.jobs}"
    arguments = " ".join(without_store(hydra_cfg.overrides.task)) or "the defaults"
    log.info("%s: %s", title, arguments)
    if launch.workers == "joblib":
        _name_lines(number)
    # Hydra would show one failure, at the end, and put none in its job's log.
    try:
        import_from(launch.config_dir)
        config, store = parse(resolved(cfg), launch.store), Store.open(launch.store)
        config = config.model_copy(update={"runtime": launch.share(config.runtime, slot)})
        job = Job.of(config, dict(hydra_cfg.runtime.choices))
        write_json(log_dir / JOB_FILE, {"number": number, "job": job.record.as_json()})
        place = Place(launch.sweep, launch.logs, log_dir, number if launch.jobs > 1 else None)
        with mirrored(job.record, store, config.wandb, place) as on_history:
            run_job(job, store, on_history)
        return found if math.isfinite(found := final_error(job.record, store)) else None
    except Exception as error:
        _record_failure(error, title, arguments, log_dir / f"{hydra_cfg.job.name}.log")
        return None


def work(launch: Launch, cfg: DictConfig) -> float | None:
    """Returns the model's error, for a search. A trial without one has failed, and cannot win."""
    # Or a full disk would add a traceback to every line of the log.
    logging.raiseExceptions = False
    if launch.workers == "none":
        return _attempt(launch, cfg, slot=0)
    with suppress(Stopped), launch.slot() as slot, stoppable_worker(launch):
        if not launch.stopping:
            return _attempt(launch, cfg, slot)
    return None
