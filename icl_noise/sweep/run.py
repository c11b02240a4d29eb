"""Running a command: check it, hand its jobs to Hydra's launcher, and report on each grid."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import configure_log, run_job
from hydra.types import HydraContext
from omegaconf import OmegaConf

from icl_noise.config.loader import Callbacks
from icl_noise.config.overrides import Command
from icl_noise.data import Text
from icl_noise.errors import UserError
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord
from icl_noise.sweep import schedule, search
from icl_noise.sweep.compose import Composed, compose_grids
from icl_noise.sweep.language_models import LanguageModelSubject
from icl_noise.sweep.launch import (
    Launch,
    stopping_on_signals,
    workers_start_deaf,
)

# Or glibc returns a step's tensors to the system, and faults them in again at the next step.
_WORKERS_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def _plan(grid: Composed, sweep_id: str, store: Store) -> Launch:
    """Also settles the number of workers in the launcher's config."""
    hydra, is_sweep = grid.cfg.hydra, grid.command.multirun
    launcher, share = hydra.launcher, schedule.IN_TURN
    kind = launcher._target_.rsplit(".", 1)[-1] if is_sweep else "BasicLauncher"
    if kind == "JoblibLauncher":
        asked = hydra.runtime.choices["hydra/launcher"] != "auto"
        share = schedule.share(grid.jobs, None if grid.is_search else store, launcher.n_jobs, asked)
        # A sweeper may hand over fewer jobs at a time.
        share = share._replace(
            workers=min(share.workers, hydra.sweeper.get("n_jobs", share.workers))
        )
        launcher.n_jobs = share.workers
        # After a few stored jobs, joblib would hand one worker a whole batch of long ones.
        if launcher.batch_size == "auto":
            launcher.batch_size = "1"
    # With one worker, joblib runs its jobs in this process.
    alone = kind in ("BasicLauncher", "JoblibLauncher") and share.workers == 1
    return Launch(
        logs=Path(hydra.sweep.dir if is_sweep else hydra.run.dir).absolute(),
        store=store.root,
        sweep=sweep_id,
        jobs=hydra.sweeper.get("n_trials", len(grid.jobs)),
        order=() if alone or grid.is_search else tuple(schedule.order(grid.jobs, store)),
        workers="none" if alone else "joblib" if kind == "JoblibLauncher" else "others",
        threads=share.threads,
        config_dir=grid.command.config_dir,
        has_gpus=grid.is_on_slurm
        and (
            any(launcher.get(key) for key in ("gpus_per_node", "gpus_per_task"))
            or "gpu" in str(launcher.get("gres"))
        ),
    )


@contextmanager
def _own_logging() -> Iterator[None]:
    """Hydra replaces the root logger's handlers, which a script or a notebook gets back."""
    root, raises = logging.getLogger(), logging.raiseExceptions
    handlers, level = root.handlers[:], root.level
    try:
        yield
    finally:
        root.handlers, logging.raiseExceptions = handlers, raises
        root.setLevel(level)


def _hand_over(grid: Composed, launch: Launch) -> None:
    """What `hydra.main` does after composing, but with the jobs that were checked."""
    from icl_noise.sweep.worker import work

    cfg, task, plugins = grid.cfg, partial(work, launch), Plugins.instance()
    configure_log(cfg.hydra.hydra_logging, cfg.hydra.verbose)
    callbacks, name = Callbacks(cfg), cfg.hydra.job.config_name
    context = HydraContext(config_loader=grid.loader, callbacks=callbacks)
    if not grid.command.multirun:
        callbacks.on_run_start(config=cfg, config_name=name)
        returned = run_job(task, cfg, "hydra.run.dir", None, context)
        callbacks.on_run_end(config=cfg, config_name=name, job_return=returned)
        _ = returned.return_value  # raises what the job raised
        return
    if launch.workers != "none":
        os.environ.update(_WORKERS_MALLOC | dict(os.environ))
    callbacks.on_multirun_start(config=cfg, config_name=name)
    OmegaConf.save(cfg, launch.logs / "multirun.yaml")
    HydraConfig.instance().set_config(cfg)
    if grid.search is not None:
        sweeper = plugins.instantiate_sweeper(hydra_context=context, task_function=task, config=cfg)
        sweeper.sweep(list(grid.search))
    else:
        launcher = plugins.instantiate_launcher(context, task, cfg)
        jobs = [grid.words[index] for index in launch.order] or grid.words
        size = max(cfg.hydra.sweeper.max_batch_size or 0, 0) or len(jobs)
        for first in range(0, len(jobs), size):
            for returned in launcher.launch(jobs[first : first + size], first):
                _ = returned.return_value
    callbacks.on_multirun_end(config=cfg, config_name=name)


def _launch(grid: Composed) -> tuple[SweepRecord, list[str]]:
    """Run one grid, and return its record and a line for each failure."""
    from icl_noise.sweep.closing import close

    typed, sweep, failures = grid.jobs[0].config.store, grid.record, []
    try:
        store = Store.create(Path(typed).expanduser().absolute())
        if grid.is_search:
            sweep = sweep.model_copy(update={"id": search.id_of(grid.cfg.hydra.sweeper, sweep)})
        else:
            sweep.save(store)
        (launch := _plan(grid, sweep.id, store)).clear_logs()
    except OSError as error:
        raise UserError(f"store={typed}: {error}") from error
    try:
        with stopping_on_signals(launch), workers_start_deaf(launch), _own_logging():
            _hand_over(grid, launch)
    except Exception as error:
        # From outside any job: a worker was killed, Slurm refused, or a log could not be written.
        failures = [f"the launcher stopped: {' '.join(str(error).split()) or repr(error)}"]
    finally:
        if grid.is_search and (sweep := search.tried(sweep, store, launch.logs)).jobs:
            sweep.save(store)
    failures += close(sweep, store, launch.logs)
    experiment = grid.jobs[0].experiment
    return sweep, [f"{line} ({experiment})" if experiment else line for line in failures]


def checked(command: Command) -> list[Composed]:
    """Its grids, unless a job that will compute something on this machine cannot fit.

    Nor may a prompt from a text file be too long for its model.
    """
    grids, memory = compose_grids(command), schedule.memory()
    problems = [
        line
        for grid in grids
        for job in ([] if grid.is_on_slurm else grid.jobs)
        for line in schedule.memory_problems(job.config, memory)
        if job.record.missing(Store(Path(job.config.store).expanduser()))
    ]
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))
    for job in (job for grid in grids for job in grid.jobs):
        store, is_text = (
            Store(Path(job.config.store).expanduser()),
            type(job.config.test_task) is Text,
        )
        if is_text and isinstance(job.model, LanguageModelSubject) and job.record.missing(store):
            job.model.check(job.cells)
    return grids


def execute(command: Command) -> list[SweepRecord]:
    """Run every grid, also after one with a failed job, and raise `UserError` for the failures."""
    launched = [_launch(grid) for grid in checked(command)]
    if failures := [line for _, lines in launched for line in lines]:
        raise UserError("\n".join(failures))
    return [sweep for sweep, _ in launched]
