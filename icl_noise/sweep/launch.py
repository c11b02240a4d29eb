"""Run a command: check its jobs, hand them to a launcher, and report on each grid."""

import os
import subprocess
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

import hydra
import joblib
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext

from icl_noise.config.auto import Values
from icl_noise.config.command import Command
from icl_noise.config.files import initialize_hydra
from icl_noise.config.overrides import format_value
from icl_noise.data import Text
from icl_noise.errors import UserError
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord
from icl_noise.sweep import schedule
from icl_noise.sweep.closing import list_failures, print_summary
from icl_noise.sweep.compose import Grid, compose_grids
from icl_noise.sweep.language_models import LanguageModelSubject
from icl_noise.sweep.worker import Launch, attempt_job, run_in_worker

# Or glibc returns a step's tensors to the system, and faults them in again at the next step.
_WORKERS_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def check_command(command: Command) -> list[Grid]:
    """Return a command's grids, unless a job cannot fit in memory or in its model's context."""
    grids, memory = compose_grids(command), schedule.get_memory_limit()
    problems: list[str] = []
    for grid in grids:
        for job in grid.jobs:
            if not job.record.missing(Store(Path(job.config.store).expanduser())):
                continue
            if grid.launcher_class != "SlurmLauncher":
                problems += schedule.check_memory(job.config, memory)
            if isinstance(job.model, LanguageModelSubject) and type(job.config.test_task) is Text:
                job.model.check(job.cells)
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))
    return grids


def plan_launch(grid: Grid, store: Store) -> tuple[Launch, Values | None]:
    """Return the launch, and the launcher's config unless the jobs run in this process."""
    launcher, kind, threads = grid.settings[0].launcher, grid.launcher_class, None
    in_turn = kind == "BasicLauncher"
    if kind == "JoblibLauncher":
        is_chosen = grid.settings[0].choices["hydra/launcher"] != "auto"
        workers, threads = schedule.share_machine(grid.jobs, store, launcher["n_jobs"], is_chosen)
        # joblib starts no workers from a daemon process, for example.
        launcher, in_turn = launcher | {"n_jobs": workers}, joblib.effective_n_jobs(workers) == 1
        # After a few stored jobs, joblib would hand one worker a whole batch of long ones.
        if launcher["batch_size"] == "auto":
            launcher["batch_size"] = 1
    gpus = launcher.get("gpus_per_node") or launcher.get("gpus_per_task")
    launch = Launch(
        # With microseconds, so that two launches never share a folder.
        logs=store.root / "logs" / datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f"),
        store=store.root,
        sweep=grid.record.id,
        jobs=len(grid.jobs),
        threads=threads,
        config_dir=grid.command.config_dir,
        joblib_parent=os.getpid() if kind == "JoblibLauncher" and not in_turn else None,
        has_gpus=kind == "SlurmLauncher" and bool(gpus or "gpu" in str(launcher.get("gres"))),
    )
    return launch, None if in_turn else launcher


def _run_launcher(launcher: Values, launch: Launch, numbers: Sequence[int]) -> dict[int, str]:
    """Run these jobs through one of Hydra's launchers, and return each job's failure or "".

    Hydra is told a job's number alone. The worker reads the job's settings from the logs.
    """
    for name, value in _WORKERS_MALLOC.items():
        os.environ.setdefault(name, value)
    overrides = [
        f"hydra.sweep.dir={format_value(str(launch.logs))}",
        "hydra.sweep.subdir=${job}",
        "hydra.output_subdir=null",
        "hydra/hydra_logging=none",
        "hydra/job_logging=none",
    ]
    with initialize_hydra():
        cfg = hydra.compose(overrides=overrides, return_hydra_config=True)
        cfg.hydra.launcher = None  # or the basic launcher's schema would refuse another's keys
        cfg.hydra.launcher = launcher
        context = HydraContext(GlobalHydra.instance().config_loader(), Callback())  # type: ignore[arg-type]
        task = partial(run_in_worker, launch)
        plugin = Plugins.instance().instantiate_launcher(context, task, cfg)
        finished = plugin.launch([[f"+job={number}"] for number in numbers], initial_job_idx=0)
    return {number: job.return_value for number, job in zip(numbers, finished, strict=True)}


def _cancel_slurm_jobs(logs: Path) -> None:
    """Cancel the array that submitit has submitted. Its files begin with the array's id."""
    if arrays := {path.name.split("_")[0] for path in logs.rglob("*_submitted.pkl")}:
        subprocess.run(["scancel", *arrays], check=False)


def _run_grid(grid: Grid) -> tuple[SweepRecord, list[str]]:
    """Run one grid's jobs, print their results, and return its record and a line a failure."""
    sweep, root = grid.record, grid.jobs[0].config.store
    try:
        store = Store.create(Path(root).expanduser().absolute())
        sweep.save(store)
        launch, launcher = plan_launch(grid, store)
        for number, settings in enumerate(grid.settings, 1):
            launch.save_job(number, settings)
    except OSError as error:
        raise UserError(f"store={root}: {error}") from error
    failures, outcomes = [], {}
    try:
        if launcher is None:
            outcomes = {number: attempt_job(launch, number) for number in range(1, launch.jobs + 1)}
        else:
            numbers = [index + 1 for index in schedule.order_jobs(grid.jobs, store)]
            outcomes = _run_launcher(launcher, launch, numbers)
    except KeyboardInterrupt:
        if grid.launcher_class == "SlurmLauncher":  # joblib ends its own workers
            _cancel_slurm_jobs(launch.logs)
        raise
    except Exception as error:  # from outside any job: a worker was killed, or Slurm refused
        failures.append(f"the launcher stopped: {' '.join(str(error).split()) or repr(error)}")
    failures += list_failures(sweep, store, outcomes)
    try:
        print_summary(sweep, store, launch.logs)
    except UserError as error:
        failures.append(str(error))
    experiment = grid.jobs[0].experiment
    return sweep, [f"{line} ({experiment})" if experiment else line for line in failures]


def run_command(command: Command) -> list[SweepRecord]:
    """Run every grid, also after one with a failed job, and raise `UserError` for the failures."""
    finished = [_run_grid(grid) for grid in check_command(command)]
    if failures := [line for _, lines in finished for line in lines]:
        raise UserError("\n".join(failures))
    return [sweep for sweep, _ in finished]
