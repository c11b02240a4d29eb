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
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SEARCH, JobRecord, SweepRecord
from icl_noise.sweep.command.compose import CONF, Composed, compose_grids, loader_for
from icl_noise.sweep.command.hydra_private import skip_second_check
from icl_noise.sweep.command.line import Command
from icl_noise.sweep.command.overrides import one_experiment_each
from icl_noise.sweep.command.remake import repeating_a_saved_job
from icl_noise.sweep.jobs.launch import JOB_FILE, Launch, fit_joblib, log_root
from icl_noise.sweep.jobs.memory import memory_problems
from icl_noise.sweep.jobs.stopping import Stopped, handle_in_main
from icl_noise.sweep.jobs.sweep_record import record_of
from icl_noise.sweep.tracking import exiting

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
        count = config.hydra.sweeper.get("n_trials", len(jobs)) if now.grid.is_search else len(jobs)
        kind, threads = launcher._target_.rsplit(".", 1)[-1], None
        if kind == "JoblibLauncher":
            threads = fit_joblib(launcher, count, jobs[0].config.runtime)
        # With one worker, joblib runs its jobs in this process.
        alone = kind == "BasicLauncher" or (threads and launcher.n_jobs == 1)
        now.launch = Launch(
            logs=log_root(config.hydra),
            store=now.store.root,
            sweep=now.sweep.id,
            jobs=count,
            workers="none" if alone else "joblib" if threads else "others",
            threads=threads,
            config_dir=now.grid.command.config_dir,
            has_gpus=now.grid.is_on_slurm
            and (
                any(launcher.get(key) for key in ("gpus_per_node", "gpus_per_task"))
                or "gpu" in str(launcher.get("gres"))
            ),
        )
        try:
            now.launch.announce()
        except OSError as error:
            # Hydra turns any other exception of a callback into a warning, and carries on.
            sys.exit(f"error: {error}")

    on_multirun_start = on_run_start


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def _hydra(cfg: DictConfig) -> float:
    from icl_noise.sweep.jobs.worker import work

    return work(cfg)


def _tried(sweep: SweepRecord, logs: Path) -> SweepRecord:
    """The record of a search, whose jobs are known only once they have started."""
    started = sorted(map(read_json, logs.rglob(JOB_FILE)), key=lambda one: one["number"])
    jobs = tuple(JobRecord.model_validate(one["job"]) for one in started)
    return sweep.model_copy(update={"jobs": jobs})


def _launch(grid: Composed) -> list[str]:
    """Run one grid, and return a line for each failure."""
    from icl_noise.sweep.jobs.closing import close

    typed = grid.jobs[0].config.store
    sweep = record_of(grid.command.portable, [job.record for job in grid.jobs])
    if grid.is_search:
        sweep = sweep.model_copy(update={"id": SEARCH + os.urandom(4).hex()})
    try:
        store = Store.create(Path(typed).expanduser().absolute())
        if not grid.is_search:
            sweep.save(store)
    except OSError as error:
        raise UserError(f"store={typed}: {error}") from error
    now = SweepCallback.current = _Current(grid, sweep, store)
    sys.argv[1:] = [*grid.command.argv, *["-m"] * grid.command.multirun]
    failures = []
    try:
        _hydra()
    except Exception as error:
        # From outside any job: a worker was killed, Slurm refused, or a log could not be written.
        if now.launch is None:
            raise
        failures = [f"the launcher stopped: {' '.join(str(error).split()) or repr(error)}"]
    finally:
        if grid.is_search and now.launch and (sweep := _tried(sweep, now.launch.logs)).jobs:
            sweep.save(store)
    assert now.launch is not None
    failures += close(sweep, store, now.launch.logs)
    SweepCallback.current = None
    experiment = grid.jobs[0].experiment
    return [f"{line} ({experiment})" if experiment else line for line in failures]


def _check_memory(grids: Sequence[Composed]) -> None:
    """For the jobs that will compute something on this machine."""
    problems = [
        line
        for grid in grids
        for job in ([] if grid.is_on_slurm else grid.jobs)
        for line in memory_problems(job.config)
        if job.record.missing(Store(Path(job.config.store).expanduser()))
    ]
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))


def _run(argv: Sequence[str]) -> None:
    command = Command.parse(argv)
    if not command.launches:
        with loader_for(command) as loader:
            sys.argv[1:] = [*one_experiment_each(command.overrides, loader)[0], *command.flags]
        _hydra()
        return
    handle_in_main(lambda: SweepCallback.current.launch if SweepCallback.current else None)
    grids = compose_grids(repeating_a_saved_job(command))
    _check_memory(grids)
    if command.only_plan:
        from icl_noise.sweep.jobs.forecast import forecast

        print(forecast([grid.jobs for grid in grids]))
        return
    skip_second_check()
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
