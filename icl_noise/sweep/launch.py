"""Run a command: check its jobs, hand them to a launcher, and report on each grid."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

import hydra
import joblib
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext

from icl_noise.config.command import Command
from icl_noise.config.conflicts import raise_problems
from icl_noise.config.files import Values, initialize_hydra
from icl_noise.config.overrides import format_value
from icl_noise.data import Text
from icl_noise.errors import UserError
from icl_noise.measures.errors import draw_blocks
from icl_noise.report.summary import find_weak_model_error, format_summary, format_thresholds
from icl_noise.specs.settings import describe
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord
from icl_noise.sweep import schedule
from icl_noise.sweep.compose import Grid, compose_grids
from icl_noise.sweep.language_models import resolve_language_model
from icl_noise.sweep.tracking import OFFLINE_MARK, UNLOGGED_MARK
from icl_noise.sweep.worker import Launch, attempt_job, run_in_worker

# Have glibc keep the memory of freed tensors. Otherwise each step would fault it in again.
_WORKERS_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def check_command(command: Command) -> list[Grid]:
    """Return a command's grids, unless a job cannot fit in memory or in its model's context."""
    grids, memory = compose_grids(command), schedule.measure_memory()[0]
    problems: list[str] = []
    for grid in grids:
        for job in grid.jobs:
            if not job.record.missing(Store(Path(job.config.store).expanduser())):
                continue
            if grid.launcher_class != "SlurmLauncher":
                problems += schedule.check_memory(job.config, memory)
            if job.config.language_model and type(job.config.test_task) is Text:
                from icl_noise.predictors.language_model import check_prompts

                blocks = ((cell, b) for cell in job.cells for (b,) in draw_blocks([cell.drawn]))
                check_prompts(*resolve_language_model(job.config.language_model), blocks)
    raise_problems(problems)
    return grids


def plan_launch(grid: Grid, store: Store) -> tuple[Launch, Values | None]:
    """Return the launch, and the launcher's config unless the jobs run in this process."""
    settings, kind, threads = grid.jobs[0].settings, grid.launcher_class, None
    launcher = settings.launcher
    in_turn = kind == "BasicLauncher"
    if kind == "JoblibLauncher":
        is_chosen = settings.choices["hydra/launcher"] != "auto"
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
        cfg.hydra.launcher = None  # drops the basic launcher's schema, which refuses other keys
        cfg.hydra.launcher = launcher
        context = HydraContext(GlobalHydra.instance().config_loader(), Callback())  # type: ignore[arg-type]
        task = partial(run_in_worker, launch)
        plugin = Plugins.instance().instantiate_launcher(context, task, cfg)
        finished = plugin.launch([[f"+job={number}"] for number in numbers], initial_job_idx=0)
    return {number: job.return_value for number, job in zip(numbers, finished, strict=True)}


def _run_jobs(grid: Grid, store: Store, launch: Launch, launcher: Values | None) -> Iterator[str]:
    """Run a grid's jobs, and yield a line for each that failed or could not say why it stopped."""
    outcomes = {}
    try:
        if launcher is None:
            outcomes = {number: attempt_job(launch, number) for number in range(1, launch.jobs + 1)}
        else:
            numbers = [index + 1 for index in schedule.order_jobs(grid.jobs, store)]
            outcomes = _run_launcher(launcher, launch, numbers)
    except KeyboardInterrupt:
        # joblib ends its own workers. The files of submitit begin with the id of Slurm's array.
        arrays = {path.name.split("_")[0] for path in launch.logs.rglob("*_submitted.pkl")}
        if arrays and grid.launcher_class == "SlurmLauncher":
            subprocess.run(["scancel", *arrays], check=False)
        raise
    except Exception as error:  # from outside any job: a worker was killed, or Slurm refused
        yield f"the launcher stopped: {' '.join(str(error).split()) or repr(error)}"
    keys = grid.record.swept
    for number, job in enumerate(grid.jobs, 1):
        if outcomes.get(number):
            yield outcomes[number]
        elif job.record.missing(store):
            name = describe(job.record.settings, keys) or job.record.run_id or "baselines"
            yield f"job {number} of {launch.jobs}: did not finish [{name}]"


def _quote_path(path: Path) -> str:
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


def _print_report(sweep: SweepRecord, store: Store, logs: Path) -> None:
    """Print the errors of a sweep's finished jobs, what W&B still lacks, and the next command."""
    finished = [job for job in sweep.jobs if not job.missing(store)]
    if finished and sweep.experiment != "table1":
        print(f"\n{format_summary(finished, store)}\n")
    if searched := [job for job in finished if job.threshold_ids]:
        print(f"\n{format_thresholds(searched, store)}\n")
    for folder in {mark.read_text("utf-8") for mark in logs.rglob(OFFLINE_MARK)}:
        runs = f"{_quote_path(Path(folder))}/offline-run-*"
        print(f"W&B ran offline. To upload, run `wandb login` and then: wandb sync {runs}")
    if unlogged := len(list(logs.rglob(UNLOGGED_MARK))):
        print(f"W&B did not get {unlogged} of the jobs. To log them, repeat the command.")
    if len(finished) < len(sweep.jobs):
        return
    train, figures, store_option = "icl-train", "icl-figures", " --store "
    if Path(sys.argv[0]).absolute().match("launch/train.py"):  # in a checkout
        train, figures, store_option = "python launch/train.py", "make figures", " STORE="
    path = _quote_path(store.root)
    print(f"Next: {figures}" if path == "outputs" else f"Next: {figures}{store_option}{path}")
    if not sweep.experiment and (error := find_weak_model_error(finished, store)) is not None:
        print(
            "\nThis model is too weak to show what noise does to a converged one: on clean prompts "
            f"its error at k = d is {error:.2f}, where Garg et al.'s has 0.02.\n"
            f"Try instead: {train} -m sigma_train=0,0.6 train.init_from=pretrained"
        )


def _run_grid(grid: Grid) -> list[str]:
    """Save a grid and its jobs' settings, run the jobs, and report. Return a line a failure."""
    sweep, root = grid.record, grid.jobs[0].config.store
    try:
        store = Store.create(Path(root).expanduser().absolute())
        sweep.save(store)
        launch, launcher = plan_launch(grid, store)
        for number, job in enumerate(grid.jobs, 1):
            launch.save_job(number, job.settings)
    except OSError as error:
        raise UserError(f"store={root}: {error}") from error
    failures = list(_run_jobs(grid, store, launch, launcher))
    try:
        _print_report(sweep, store, launch.logs)
    except UserError as error:
        failures.append(str(error))
    return [f"{line} ({sweep.experiment})" if sweep.experiment else line for line in failures]


def run_command(command: Command) -> list[SweepRecord]:
    """Run every grid, also after one with a failed job, and raise `UserError` for the failures."""
    grids = check_command(command)
    raise_problems([line for grid in grids for line in _run_grid(grid)])
    return [grid.record for grid in grids]
