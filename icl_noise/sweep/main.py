"""`icl-train`: check a command line, hand its grids to Hydra, and report on each."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import hydra
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from icl_noise.errors import UserError
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord
from icl_noise.sweep import exiting
from icl_noise.sweep.command import Command
from icl_noise.sweep.compose import CONF, Composed, compose_grid
from icl_noise.sweep.launch import Launch, log_root
from icl_noise.sweep.plan import record_of
from icl_noise.sweep.sharing import fit_joblib
from icl_noise.sweep.stopping import Stopped, handle_in_main
from icl_noise.sweep.user_configs import use_config_dir

OmegaConf.register_new_resolver(
    "expanduser", lambda p: str(Path(str(p)).expanduser()), replace=True
)


@dataclass
class _Current:
    grid: Composed
    sweep: SweepRecord
    store: Store
    launch: Launch | None = None


class SweepCallback(Callback):
    """Sets the launch up once Hydra has chosen its log folder, before the launcher is made."""

    current: ClassVar[_Current | None] = None

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        now = self.current
        assert now is not None
        launcher, jobs = config.hydra.launcher, now.grid.jobs
        kind, threads = launcher._target_.rsplit(".", 1)[-1], None
        if kind == "JoblibLauncher":
            threads = fit_joblib(launcher, len(jobs), jobs[0].config.runtime)
        # With one worker, joblib runs its jobs in this process.
        alone = kind == "BasicLauncher" or (threads and launcher.n_jobs == 1)
        now.launch = Launch(
            logs=log_root(config.hydra),
            store=now.store.root,
            sweep=now.sweep.id,
            jobs=len(jobs),
            workers="none" if alone else "joblib" if threads else "others",
            threads=threads,
            config_dir=now.grid.command.config_dir,
        )
        try:
            now.launch.announce()
        except OSError as error:
            # Hydra turns any other exception of a callback into a warning, and carries on.
            sys.exit(f"error: {error}")

    on_multirun_start = on_run_start


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def _hydra(cfg: DictConfig) -> None:
    from icl_noise.sweep.worker import work

    work(cfg)


def _launch(grid: Composed) -> list[str]:
    """Run one grid, and return a line for each failure."""
    from icl_noise.sweep.closing import close

    typed, sweep = grid.jobs[0].config.store, record_of(grid.command, grid.jobs, grid.multirun)
    try:
        store = Store.create(Path(typed).expanduser().absolute())
        sweep.save(store)
    except OSError as error:
        raise UserError(f"store={typed}: {error}") from error
    now = SweepCallback.current = _Current(grid, sweep, store)
    sys.argv[1:] = [*grid.command.argv, *["-m"] * grid.multirun]
    failures = []
    try:
        _hydra()
    except Exception as error:
        # From outside any job: a worker was killed, Slurm refused, or a log could not be written.
        if now.launch is None:
            raise
        failures = [f"the launcher stopped: {' '.join(str(error).split()) or repr(error)}"]
    assert now.launch is not None
    failures += close(sweep, store, now.launch.logs)
    SweepCallback.current = None
    return [f"{line} ({sweep.experiment})" if sweep.experiment else line for line in failures]


def _run(argv: Sequence[str]) -> None:
    command = Command.parse(argv)
    if not command.launches:
        use_config_dir(command.config_dir)
        sys.argv[1:] = command.split()[0].argv
        _hydra()
        return
    handle_in_main(lambda: SweepCallback.current.launch if SweepCallback.current else None)
    grids = list(map(compose_grid, command.split()))
    if command.only_plan:
        from icl_noise.sweep.forecast import forecast

        print(forecast([grid.jobs for grid in grids]))
        return
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises, where it would print and exit
    # A grid with a failed job does not stop the next.
    if failures := [line for grid in grids for line in _launch(grid)]:
        raise UserError("\n".join(failures))


def main() -> None:
    try:
        _run(sys.argv[1:])
    except UserError as error:
        print("\n".join(f"error: {line}" for line in str(error).splitlines()), file=sys.stderr)
        exiting.leave(1)
    except Stopped as stop:
        print("\ninterrupted: repeat the command to resume", file=sys.stderr)
        exiting.leave(stop.exit_code)
