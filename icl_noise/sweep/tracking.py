"""Weights & Biases: a mirror of the store that nothing reads back."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icl_noise.store.columns import TRANSFORMER
from icl_noise.store.files import write_json
from icl_noise.store.layout import Store
from icl_noise.store.results import read_cells, read_history
from icl_noise.store.sweeps import JobRecord
from icl_noise.sweep.config import WandbConfig
from icl_noise.training.runtime import OnHistory
from icl_noise.values import digest

if TYPE_CHECKING:
    import wandb

log = logging.getLogger(__name__)

OFFLINE_MARK = "wandb-offline"
_TRAINING_ROWS = 500


def _word(text: str) -> str:
    """W&B sorts and filters on names of letters, digits and underscores: 0.2 becomes 0p2."""
    return re.sub(r"\W+", "_", text.replace(".", "p"), flags=re.ASCII)


class _Mirror:
    """Sends one job's curves to a W&B run, each point once."""

    def __init__(self, run: "wandb.Run", steps: int) -> None:
        self._run = run
        self._steps = steps
        self._window = -(-steps // _TRAINING_ROWS)
        self._sent = 0
        # Our own axes, because W&B drops any row whose built-in step goes backwards.
        run.define_metric("step")
        run.define_metric("k")
        run.define_metric("train/*", step_metric="step")

    def training(self, history: Mapping[str, NDArray[Any]]) -> None:
        """Log the mean loss of each window of steps that `history` newly completes."""
        while self._sent < (end := min(self._sent + self._window, self._steps)):
            if end > len(history["loss"]):
                return
            row = {f"train/{name}": values[end - 1].item() for name, values in history.items()}
            for name in ("loss", "error"):
                row[f"train/{name}"] = float(np.mean(history[name][self._sent : end]))
            del row["train/step"]
            self._run.log({"step": end, **row})
            self._sent = end

    def results(self, table: pd.DataFrame) -> None:
        sigmas = table.sigma_test.map(lambda sigma: _word(repr(sigma).removesuffix(".0")))
        names = (table.predictor + " " + table.predictor_options).str.strip().map(_word)
        table = table.assign(sigma=sigmas, metric="error_sigma_" + sigmas + "/" + names)
        for metric in table.metric.unique():
            self._run.define_metric(metric, step_metric="k")
        for k, row in table.pivot(index="k", columns="metric", values="error").iterrows():
            self._run.log({"k": k, **{str(metric): error for metric, error in row.items()}})
        last = table[(table.predictor == TRANSFORMER) & (table.k == table.k.max())]
        self._run.summary.update(dict(zip("error_sigma_" + last.sigma, last.error, strict=True)))
        self._run.summary["error_mean"] = float(last.error.mean())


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
        name=f"{settings['model']} {settings['noise']} {settings['sigma_train']:g} "
        f"seed {settings['seed']}",
        config={**settings, "run_id": job.run_id, "sweep": sweep_id},
        settings=wandb.Settings(silent=True, console="off"),
    )


def _ignore(history: Mapping[str, NDArray[Any]]) -> None:
    """Stands in for the mirror in a job that logs nothing."""


@contextmanager
def mirrored(
    job: JobRecord, sweep_id: str, store: Store, config: WandbConfig, log_dir: Path
) -> Iterator[OnHistory]:
    """Wrap a job in its W&B run, unless this sweep has already logged that job in full."""
    mode = os.environ.get("WANDB_MODE", "auto") if config.mode == "auto" else config.mode
    folder = store.run(job.run_id)
    mark = folder.logged(digest([sweep_id, job.key, config.project, config.entity]))
    with store.lock(f"job-{mark.stem}"):
        if mode == "disabled" or mark.exists():
            yield _ignore
            return
        run, exit_code = _start(job, sweep_id, store, config, mode), 1
        # Not `with run`, which prints a traceback even for an error that explains itself.
        try:
            if run.offline:
                (log_dir / OFFLINE_MARK).touch()
            else:
                log.info("  W&B: %s", run.url)
            mirror = _Mirror(run, job.settings["train_steps"])
            yield mirror.training
            history = read_history(folder)
            mirror.training({name: history[name].to_numpy() for name in history.columns})
            mirror.results(read_cells(job.results(store)))
            run_id, exit_code = run.id, 0
        finally:
            run.finish(exit_code)
        write_json(mark, {"wandb_run": run_id})
