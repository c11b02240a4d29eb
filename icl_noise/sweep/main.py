"""`icl-train`: check a command line, hand its jobs to Hydra's launcher, and report on each grid."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import configure_log, run_job
from hydra.types import HydraContext
from omegaconf import OmegaConf

from icl_noise.config.loader import Callbacks
from icl_noise.config.overrides import Command
from icl_noise.config.remake import repeating_a_saved_job
from icl_noise.errors import UserError
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SEARCH, JobRecord, SweepRecord, find_sweep
from icl_noise.sweep import schedule, search, tracking
from icl_noise.sweep.compose import Composed, compose_grids, describe
from icl_noise.sweep.launch import JOB_FILE, Launch, Stopped, handle_in_main, workers_start_deaf
from icl_noise.sweep.schedule import memory_problems
from icl_noise.values import digest

OmegaConf.register_new_resolver(
    "expanduser", lambda p: str(Path(str(p)).expanduser()), replace=True
)

# Or glibc returns a step's tensors to the system, and faults them in again at the next step.
_WORKERS_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def _search_id(grid: Composed, ends: SweepRecord) -> str:
    """A study in a database keeps its id, and is carried on."""
    sweeper = grid.cfg.hydra.sweeper
    os.environ.setdefault("SQLALCHEMY_SILENCE_UBER_WARNING", "1")  # Optuna would set it off
    if not (search.is_optuna(sweeper) and sweeper.storage):
        return SEARCH + os.urandom(4).hex()
    name = sweeper.study_name or digest([ends.id, search.direction_of(sweeper)])
    search_id = SEARCH + digest([name, sweeper.storage])[:8]
    sweeper.study_name = sweeper.study_name or search_id
    search.resume(sweeper)
    return search_id


def _tried(sweep: SweepRecord, store: Store, logs: Path) -> SweepRecord:
    """The record of a search: this launch's trials, then those that earlier ones finished."""
    started = sorted(map(read_json, logs.rglob(JOB_FILE)), key=lambda one: one["number"])
    jobs = [JobRecord.model_validate(one["job"]) for one in started]
    if (store.sweeps / f"{sweep.id}.json").exists():
        keys, earlier = {job.key for job in jobs}, find_sweep(store, sweep.id).jobs
        jobs += [job for job in earlier if job.key not in keys and not job.missing(store)]
    return sweep.model_copy(update={"jobs": tuple(jobs)})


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


def _launch(grid: Composed) -> list[str]:
    """Run one grid, and return a line for each failure."""
    from icl_noise.sweep.closing import close

    typed = grid.jobs[0].config.store
    sweep = grid.record
    try:
        store = Store.create(Path(typed).expanduser().absolute())
        if not grid.is_search:
            sweep.save(store)
    except OSError as error:
        raise UserError(f"store={typed}: {error}") from error
    if grid.is_search:
        sweep = sweep.model_copy(update={"id": _search_id(grid, sweep)})
    launch, failures = _plan(grid, sweep.id, store), []
    try:
        launch.clear_logs()
    except OSError as error:
        raise UserError(str(error)) from error
    handle_in_main(launch)
    try:
        with workers_start_deaf(launch):
            _hand_over(grid, launch)
    except Exception as error:
        # From outside any job: a worker was killed, Slurm refused, or a log could not be written.
        failures = [f"the launcher stopped: {' '.join(str(error).split()) or repr(error)}"]
    finally:
        if grid.is_search and (sweep := _tried(sweep, store, launch.logs)).jobs:
            sweep.save(store)
    handle_in_main(None)
    failures += close(sweep, store, launch.logs)
    experiment = grid.jobs[0].experiment
    return [f"{line} ({experiment})" if experiment else line for line in failures]


def _check_memory(grids: Sequence[Composed]) -> None:
    """For the jobs that will compute something on this machine."""
    memory = schedule.memory()
    problems = [
        line
        for grid in grids
        for job in ([] if grid.is_on_slurm else grid.jobs)
        for line in memory_problems(job.config, memory)
        if job.record.missing(Store(Path(job.config.store).expanduser()))
    ]
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))


def _run(argv: Sequence[str]) -> None:
    command = Command.parse(argv)
    if command.shows:
        describe(command)
        return
    handle_in_main(None)
    grids = compose_grids(repeating_a_saved_job(command))
    _check_memory(grids)
    if command.only_plan:
        from icl_noise.sweep.forecast import forecast

        print(forecast([grid.jobs for grid in grids]))
        return
    # A grid with a failed job does not stop the next.
    if failures := [line for grid in grids for line in _launch(grid)]:
        raise UserError("\n".join(failures))


def main() -> None:
    try:
        _run(sys.argv[1:])
    except UserError as error:
        print("\n".join(f"error: {line}" for line in str(error).splitlines()), file=sys.stderr)
        tracking.leave(1)
    except Stopped as stop:
        print("\ninterrupted: repeat the command to resume", file=sys.stderr)
        tracking.leave(stop.exit_code)
