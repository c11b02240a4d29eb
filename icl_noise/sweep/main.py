"""`icl-train`: the Hydra entry point, and the callback that opens and closes a sweep."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from icl_noise.errors import UserError
from icl_noise.store.files import read_json, write_json
from icl_noise.store.layout import Store
from icl_noise.sweep.command import Command
from icl_noise.sweep.compose import CONF, compose_grid
from icl_noise.sweep.plan import PLAN_FILE, job_of, plan, store_root, without_store

log = logging.getLogger(__name__)

FAILURE_FILE = "failure.txt"

OmegaConf.register_new_resolver(
    "expanduser", lambda p: str(Path(str(p)).expanduser()), replace=True
)


def _log_root(hydra_cfg: Any) -> Path:
    """The folder of this one launch, which holds its plan and the logs of its jobs."""
    multirun = hydra_cfg.mode == RunMode.MULTIRUN
    return Path(hydra_cfg.runtime.cwd, hydra_cfg.sweep.dir if multirun else hydra_cfg.run.dir)


def _as_errors(error: UserError) -> str:
    return "\n".join(f"error: {line}" for line in str(error).splitlines())


class SweepCallback(Callback):
    """Checks the whole grid before the first job, and reports after the last.

    Hydra turns a callback's exception into a warning and carries on; only `SystemExit` stops it.
    """

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        try:
            self.sweep = plan(config, multirun=config.hydra.mode == RunMode.MULTIRUN)
            self.store = Store.create(store_root(config))
            self.sweep.save(self.store)
            self.logs = _log_root(config.hydra)
            # Left by an earlier launch, if the user fixed hydra.sweep.dir.
            for stale in self.logs.rglob(FAILURE_FILE):
                stale.unlink()
            launch = {"sweep": self.sweep.id, "jobs": len(self.sweep.jobs)}
            write_json(self.logs / PLAN_FILE, {**launch, "store": str(self.store.root)})
        except UserError as error:
            sys.exit(_as_errors(error))
        except OSError as error:
            sys.exit(f"error: store={config.store}: {error}")
        except Exception:
            log.exception("the sweep could not be planned")
            sys.exit(1)

    def on_run_end(self, config: DictConfig, **kwargs: Any) -> None:
        from icl_noise.sweep.closing import close

        failures = [path.read_text("utf-8") for path in sorted(self.logs.rglob(FAILURE_FILE))]
        try:
            close(self.sweep, self.store, self.logs)
        except UserError as error:
            failures.append(str(error))
        if failures:
            sys.exit("\n".join(f"error: {failure}" for failure in failures))

    on_multirun_start = on_run_start
    on_multirun_end = on_run_end


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def _job(cfg: DictConfig) -> None:
    from icl_noise.sweep.pipeline import run_job
    from icl_noise.sweep.tracking import mirrored

    hydra_cfg: Any = HydraConfig.get()
    launch = read_json(_log_root(hydra_cfg) / PLAN_FILE)
    log_dir = Path(hydra_cfg.runtime.output_dir)
    title = f"job {hydra_cfg.job.get('num', 0) + 1} of {launch['jobs']}"
    log.info("%s: %s", title, " ".join(without_store(hydra_cfg.overrides.task)) or "the defaults")
    # Hydra would show one failure, at the end, and skip the closing report.
    try:
        job, store = job_of(cfg, hydra_cfg.runtime.choices), Store.open(launch["store"])
        with mirrored(
            job.record(), launch["sweep"], store, job.config.wandb, log_dir
        ) as on_history:
            run_job(job, store, job.config.runtime, on_history)
    except Exception as error:
        expected = isinstance(error, UserError)
        reason = str(error) if expected else f"{error!r}; see {log_dir / 'train.log'}"
        log.error("  failed: %s", reason, exc_info=not expected)
        (log_dir / FAILURE_FILE).write_text(f"{title}: {reason}", "utf-8")


def _launch(commands: Sequence[Command]) -> None:
    """One after another. A grid with a failed job does not stop the next."""
    failures = []
    for command in commands:
        sys.argv[1:] = command.argv
        try:
            _job()
        except SystemExit as stop:
            if not isinstance(stop.code, str) or len(commands) == 1:
                raise
            failures += [f"{line} ({command.overrides[0]})" for line in stop.code.splitlines()]
    if failures:
        sys.exit("\n".join(failures))


def main() -> None:
    try:
        command = Command.parse(sys.argv[1:])
        commands = command.split()
        if command.launches and command.only_plan:
            from icl_noise.sweep.forecast import forecast

            print(forecast(list(map(compose_grid, commands))))
            return
        if command.launches and len(commands) > 1:
            for one in commands:  # so that a bad value in the last grid stops the first
                compose_grid(one)
        _launch(commands)
    except UserError as error:
        sys.exit(_as_errors(error))
    except KeyboardInterrupt:
        print("\ninterrupted: repeat the command to resume", file=sys.stderr)
        sys.exit(130)
