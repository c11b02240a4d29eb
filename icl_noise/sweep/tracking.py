"""Weights & Biases: a mirror of the store that nothing reads back."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.typing import NDArray

from icl_noise.store.files import write_json
from icl_noise.store.layout import Store
from icl_noise.store.results import read_cells, read_history
from icl_noise.store.sweeps import JobRecord
from icl_noise.sweep.config import WandbConfig
from icl_noise.sweep.exiting import skip_earlier_exit_hooks
from icl_noise.sweep.mirror import Mirror
from icl_noise.training.runtime import OnHistory
from icl_noise.values import digest

if TYPE_CHECKING:
    import wandb

log = logging.getLogger(__name__)

OFFLINE_MARK = "wandb-offline"
UNLOGGED_MARK = "wandb-unlogged"
_SECONDS_TO_STOP = 5


def _start(
    job: JobRecord, sweep_id: str, store: Store, config: WandbConfig, mode: Any
) -> "wandb.Run":
    import wandb

    if mode == "auto":
        mode = "online" if wandb.login(prompt=False, verify=False) else "offline"
    settings = job.settings
    return wandb.init(
        project=config.project,
        entity=config.entity,
        mode=mode,
        dir=store.root,
        group=sweep_id,
        job_type="train",
        reinit="create_new",  # or a run that could not be finished would be handed out again
        name=f"{settings['model']} {settings['noise']} {settings['sigma_train']:g} "
        + (settings.get("imported") or f"seed {settings['seed']}"),
        config={**settings, "run_id": job.run_id, "sweep": sweep_id},
        settings=wandb.Settings(silent=True, console="off"),
    )


def _ignore(history: Mapping[str, NDArray[Any]]) -> None:
    """Stands in for the mirror in a job that logs nothing."""


class _Courier:
    """Makes one job's W&B calls on a thread of its own, so that none can stop or stall the job."""

    hung: ClassVar[bool] = False
    """Once W&B has not answered, later jobs of this process do not wait for it again."""

    def __init__(self, start: Callable[[], "wandb.Run"], steps: int, log_dir: Path) -> None:
        self._tasks: SimpleQueue[Callable[[Mirror], None] | int] = SimpleQueue()
        self._outcome: Future[str] = Future()
        Thread(target=self._deliver, args=(start, steps, log_dir), daemon=True).start()

    def _deliver(self, start: Callable[[], "wandb.Run"], steps: int, log_dir: Path) -> None:
        try:
            run, exit_code = start(), 1
            # Not `with run`, which prints a traceback even for an error that explains itself.
            try:
                if run.offline:
                    (log_dir / OFFLINE_MARK).touch()
                else:
                    log.info("  W&B: %s", run.url)
                mirror = Mirror(run, steps)
                while not isinstance(task := self._tasks.get(), int):
                    task(mirror)
                exit_code = task
            finally:
                run.finish(exit_code)
            self._outcome.set_result(run.id)
        except BaseException as error:
            self._outcome.set_exception(RuntimeError(repr(error)))

    def send(self, task: Callable[[Mirror], None]) -> None:
        if not self._outcome.done():
            self._tasks.put(task)

    def finish(self, exit_code: int, seconds: float) -> str | None:
        """The W&B run's id, if all went well."""
        self._tasks.put(exit_code)
        try:
            return self._outcome.result(seconds)
        except TimeoutError:
            log.warning("  W&B did not answer within %g s; going on without it", seconds)
            _Courier.hung = True
            skip_earlier_exit_hooks()
        except RuntimeError as error:
            log.warning("  W&B failed, which changes no result: %s", error)
        return None


@contextmanager
def mirrored(
    job: JobRecord, sweep_id: str, store: Store, config: WandbConfig, log_dir: Path
) -> Iterator[OnHistory]:
    """Wrap a job in its W&B run, unless this sweep has already logged that job in full."""
    mode = os.environ.get("WANDB_MODE", "auto") if config.mode == "auto" else config.mode
    folder = store.run(job.run_id)
    mark = folder.logged(digest([sweep_id, job.key, config.project, config.entity]))
    with store.lock(f"job-{mark.stem}", f"this same job, with {job.run_id}"):
        if mode == "disabled" or mark.exists():
            yield _ignore
            return
        (log_dir / UNLOGGED_MARK).touch()
        if _Courier.hung:
            yield _ignore
            return
        start = partial(_start, job, sweep_id, store, config, mode)
        courier = _Courier(start, job.settings["train_steps"], log_dir)
        try:
            yield lambda history: courier.send(lambda mirror: mirror.training(history))
            steps, table = read_history(folder), read_cells(job.results(store))
        except BaseException as error:
            stopping = not isinstance(error, Exception)
            if courier.finish(1, min(config.timeout, _SECONDS_TO_STOP if stopping else math.inf)):
                (log_dir / UNLOGGED_MARK).unlink()
            raise
        courier.send(
            lambda mirror: mirror.training({c: steps[c].to_numpy() for c in steps.columns})
        )
        courier.send(lambda mirror: mirror.results(table, job.median_cell_ids))
        if run_id := courier.finish(0, config.timeout):
            write_json(mark, {"wandb_run": run_id})
            (log_dir / UNLOGGED_MARK).unlink()
