"""Starting and finishing a job's W&B run, without letting W&B stop or stall the job."""

import atexit
import logging
import math
import os
import ssl
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from configparser import ConfigParser
from configparser import Error as BadSettings
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

import pandas as pd
from numpy.typing import NDArray

from icl_noise.config.schema import WandbConfig
from icl_noise.specs.fingerprints import fingerprints
from icl_noise.specs.settings import with_underscores
from icl_noise.store.files import read_json, write_json
from icl_noise.store.layout import Store
from icl_noise.store.results import read_cells, read_history
from icl_noise.store.sweeps import JobRecord
from icl_noise.sweep.mirror import Mirror
from icl_noise.training.runtime import OnHistory
from icl_noise.values import digest

if TYPE_CHECKING:
    import wandb

log = logging.getLogger(__name__)

OFFLINE_MARK = "wandb-offline"
UNLOGGED_MARK = "wandb-unlogged"
_UNREACHABLE_MARK = "wandb-unreachable"
_SECONDS_TO_STOP = _SECONDS_TO_REACH = 5
# W&B's variables that change where a run goes. After a change, a stored job is logged again.
_DESTINATION = ("WANDB_BASE_URL", "WANDB_RUN_ID", "WANDB_SWEEP_ID")


_exit_code = 0


def leave(code: int) -> NoReturn:
    """Exit, and keep the code for `_end_now`, which Python does not tell it."""
    global _exit_code
    _exit_code = code
    sys.exit(code)


def _end_now() -> None:
    """As the last exit hook registered, it runs before W&B's, which would wait for ever."""
    sys.stdout.flush()
    sys.stderr.flush()
    crashed = hasattr(sys, "last_value")
    os._exit(1 if crashed else _exit_code)


class Place(NamedTuple):
    """Where a job stands in its launch."""

    sweep_id: str
    launch_logs: Path
    job_logs: Path
    number: int | None
    """None for the only job of a command."""


@cache
def _answers(url: str) -> bool:
    """Any answer will do. W&B itself would try for 90 s, in every job."""
    try:
        urlopen(url, timeout=_SECONDS_TO_REACH).close()
    except HTTPError:
        return True
    except OSError as error:
        return isinstance(error, URLError) and isinstance(error.reason, ssl.SSLError)
    return True


def _mode_of_the_folder() -> str:
    """As `wandb disabled` or `wandb offline` left it. Importing W&B to ask would take a second."""
    home = Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb").expanduser()
    roots = (Path(), Path(os.environ.get("WANDB_DIR", "")).expanduser())
    own = (root / (".wandb" if (root / ".wandb").exists() else "wandb") for root in roots)
    settings = ConfigParser(interpolation=None)
    with suppress(BadSettings, UnicodeError):
        settings.read(folder / "settings" for folder in (home, *own))
    # `wandb enabled` writes online, which without a login would wait at a prompt.
    modes = {"disabled": "disabled", "offline": "offline", "dryrun": "offline"}
    return modes.get(settings.get("default", "mode", fallback=""), "auto")


def _automatic_mode(place: Place) -> str:
    import wandb

    mark = place.launch_logs / _UNREACHABLE_MARK
    if mark.exists() or not wandb.login(prompt=False, verify=False):
        return "offline"
    if _answers(url := wandb.setup().settings.base_url):
        return "online"
    log.warning("  W&B does not answer at %s, so this command logs offline", url)
    mark.touch()
    return "offline"


def _start(
    job: JobRecord, store: Store, config: WandbConfig, place: Place, mode: Any
) -> "wandb.Run":
    import wandb

    s, given_id = job.settings, os.environ.get("WANDB_RUN_ID")
    name = f"{s['model']} {s['noise']} {s['sigma_train']:g} "
    reads_a_file = "task.contents" in s or "test_task.contents" in s
    name += f"{s['defence']} " * (s["defence"] != "none")
    defaults = {
        "dir": ("WANDB_DIR", store.root),
        "group": ("WANDB_RUN_GROUP", place.sweep_id),
        "job_type": ("WANDB_JOB_TYPE", "train"),
        "name": ("WANDB_NAME", name + (s.get("imported") or f"seed {s['seed']}")),
    }
    chosen: Any = {
        key: os.environ.get(variable) or ours for key, (variable, ours) in defaults.items()
    }
    # A sweep's jobs are runs of their own, so they cannot all have the one id that was given.
    own_id = f"{given_id}-{place.sweep_id[-8:]}-{place.number}" if place.number else given_id
    return wandb.init(
        project=config.project,
        entity=config.entity,
        mode=_automatic_mode(place) if mode == "auto" else mode,  # type: ignore[arg-type]
        id=given_id and own_id,
        reinit="create_new",  # or a run that could not be finished would be handed out again
        config={with_underscores(key): value for key, value in s.items()}
        | {"run_id": job.run_id, "sweep": place.sweep_id},
        # Its metadata has the command line, and so the path of a user's data.
        settings=wandb.Settings(silent=True, console="off", x_disable_meta=reads_a_file),
        **chosen,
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
                    (log_dir / OFFLINE_MARK).write_text(str(Path(run.dir).parents[1]), "utf-8")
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
            atexit.register(_end_now)
        except RuntimeError as error:
            log.warning("  W&B failed, which changes no result: %s", error)
        return None


@contextmanager
def mirrored(
    job: JobRecord, store: Store, config: WandbConfig, place: Place
) -> Iterator[OnHistory]:
    """Wrap a job in its W&B run, unless this sweep has already logged that job in full."""
    mode: str = config.mode
    if mode == "auto":
        mode = os.environ.get("WANDB_MODE") or _mode_of_the_folder()
    folder, log_dir = job.subjects(store)[0], place.job_logs
    entity = config.entity or os.environ.get("WANDB_ENTITY")
    elsewhere = [os.environ[name] for name in _DESTINATION if os.environ.get(name)]
    asked = [place.sweep_id, job.key, config.project, entity, *elsewhere]
    mark = folder.logged(digest([*asked, *fingerprints(job.settings).values()]))
    with store.lock(f"job-{mark.stem}", f"this same job, with {folder.id}"):
        if mode == "disabled" or mark.exists():
            yield _ignore
            return
        (log_dir / UNLOGGED_MARK).touch()
        if _Courier.hung:
            yield _ignore
            return
        start = partial(_start, job, store, config, place, mode)
        courier = _Courier(start, job.settings["train.steps"], log_dir)
        try:
            yield lambda history: courier.send(lambda mirror: mirror.training(history))
            steps = read_history(folder) if job.run_id else pd.DataFrame({"loss": []})
            table = read_cells(job.cells(store))
            probes = [read_json(path) for own, _, path in job.probes(store) if own == folder]
        except BaseException as error:
            stopping = not isinstance(error, Exception)
            if courier.finish(1, min(config.timeout, _SECONDS_TO_STOP if stopping else math.inf)):
                (log_dir / UNLOGGED_MARK).unlink()
            raise
        courier.send(
            lambda mirror: mirror.training({c: steps[c].to_numpy() for c in steps.columns})
        )
        courier.send(lambda mirror: mirror.results(table))
        courier.send(lambda mirror: mirror.probes(probes))
        if run_id := courier.finish(0, config.timeout):
            write_json(mark, {"wandb_run": run_id})
            (log_dir / UNLOGGED_MARK).unlink()
