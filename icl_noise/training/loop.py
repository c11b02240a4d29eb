"""Training one model to the end, from scratch, from a parent or from its checkpoint."""

import hashlib
import logging
import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.models.network import Network
from icl_noise.specs import TrainSpec
from icl_noise.store.files import write_json, write_table
from icl_noise.store.layout import Folder
from icl_noise.training import checkpoints, devices
from icl_noise.training.batches import stream_batches
from icl_noise.training.checkpoints import History
from icl_noise.training.growth import zero_later_blocks
from icl_noise.training.runtime import OnHistory, Runtime
from icl_noise.training.step import Optimiser, Stepper
from icl_noise.training.timing import estimate_work

log = logging.getLogger(__name__)

# Ctrl-C, a plain kill, and the warning on which submitit requeues a Slurm job.
_DEFERRED = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGUSR2")]
_SECONDS_BETWEEN_LINES = 15
_BAR_FORMAT = "  training: {bar} {n}/{total}{postfix}"
# Losses stay on the device for this many steps, so that a step never waits for it.
_STEPS_PER_REPORT = 10

Snapshots = Mapping[int, Callable[[], AbstractContextManager[Folder]]]
"""For each step that gets a snapshot, a function that locks and opens its folder."""


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Collect the signals that stop a job in a list, and raise them again on leaving."""
    caught: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield caught
        return
    previous = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in _DEFERRED}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        for arrived in dict.fromkeys(caught):
            signal.raise_signal(arrived)


@contextmanager
def show_progress(spec: TrainSpec, start: int) -> Iterator[Callable[[int, float], None]]:
    """Yield a function that takes the steps done and the recent loss."""
    steps = spec.last_step
    began = last_line = time.monotonic()
    # The bars of workers that share a terminal would overwrite each other.
    plain = not sys.stderr.isatty() or multiprocessing.parent_process() is not None

    def update_bar(done: int, loss: float) -> None:
        nonlocal last_line
        now = time.monotonic()
        work_ratio = estimate_work(spec, done, steps) / estimate_work(spec, start, done)
        status = f"loss {loss:.4f}, {tqdm.format_interval((now - began) * work_ratio)} left"
        bar.set_postfix_str(status, refresh=False)
        bar.update(done - bar.n)
        if plain and (done == steps or now - last_line >= _SECONDS_BETWEEN_LINES):
            log.info("  step %d of %d, %s", done, steps, status)
            last_line = now

    with tqdm(total=steps, initial=start, bar_format=_BAR_FORMAT, disable=plain) as bar:
        yield update_bar


def _make_nan_error(what: str, run: Folder) -> UserError:
    kept = "no checkpoint had been written yet"
    if saved := checkpoints.count_saved_steps(run):
        kept = f"the last good checkpoint, from step {saved}, is kept at {run.checkpoint}"
    return UserError(
        f"training diverged: {what}; {kept}. Try lower learning rates (recipe.lr, recipe.muon.lr)"
    )


def _finish_run(run: Folder, model: Network, history: History, parent: Path | None) -> None:
    """Store the weights and the history, and then mark the run as done."""
    checkpoints.save_tensors(run.weights, model.state_dict())
    write_table(run.history, history.get_columns())
    files = {"weights_sha256": run.weights, "parent_sha256": parent}
    hashes = {key: hashlib.sha256(p.read_bytes()).hexdigest() for key, p in files.items() if p}
    environment = devices.describe_environment(model.device)
    write_json(run.done, environment | hashes | {"parameters": model.parameter_count})
    run.checkpoint.unlink(missing_ok=True)


def _build_network(spec: TrainSpec, device: torch.device, parent: Path | None) -> Network:
    model = Network(spec.make_layout()).to(device)
    if spec.architecture.has_user_code and (why := model.explain_bad_backbone()):
        raise UserError(f"architecture={spec.architecture.predictor}: {why}")
    if spec.live_layers(0) < spec.model.layers:
        zero_later_blocks(model.backbone, spec.live_layers(0))
    if parent:
        weights = checkpoints.load_tensors(parent)
        model.load_weights(weights, repeat_last=True)
        if spec.recipe.trains == "new_positions":
            model.freeze_inherited(weights)
    return model


def train_model(
    spec: TrainSpec,
    run: Folder,
    device: torch.device,
    runtime: Runtime,
    on_history: OnHistory,
    parent: Path | None = None,
    snapshots: Snapshots | None = None,
    as_checkpoint: bool = False,
) -> None:
    """Train a model to its last step, resuming from its checkpoint if there is one.

    `parent` has the weights of `spec.init_from`. With `as_checkpoint` the training ends in a
    checkpoint, from which others can go on. The caller holds the run's lock.
    """
    device = devices.choose_training_device(spec, device, runtime)
    model, snapshots, end = _build_network(spec, device, parent), snapshots or {}, spec.last_step
    optimiser, history = Optimiser(model, spec), History(spec)
    if run.checkpoint.exists():
        checkpoints.load_checkpoint(run.checkpoint, model, optimiser, history)
        log.info("  resuming %s from step %d", run.id, history.steps)
    else:
        log.info("  training %s on %s", run.id, device)
    stepper = Stepper(spec, model, optimiser, runtime.compile)
    batch_stream = stream_batches(spec, history.steps, device)

    def save_snapshot() -> None:
        if history.steps in snapshots:
            with snapshots[history.steps]() as folder:
                if not folder.done.exists():
                    _finish_run(folder, model, history, parent)

    def report_losses(losses: Array) -> None:
        for step, loss in enumerate(losses, history.steps + 1):
            if not np.isfinite(loss):
                raise _make_nan_error(f"the loss was {loss} at step {step}", run)
        history.extend(losses)
        show(history.steps, float(losses.mean()))
        on_history(history.get_columns())

    def train_until_save(signals: list[int]) -> None:
        save_at, losses = time.monotonic() + runtime.checkpoint_seconds, []
        for step in range(history.steps, end):
            losses.append(stepper(step, next(batch_stream)))
            if len(losses) == _STEPS_PER_REPORT or step + 1 in (end, *snapshots) or signals:
                report_losses(torch.stack(losses).cpu().numpy())
                losses.clear()
                save_snapshot()
                if signals or time.monotonic() >= save_at:
                    return

    save_snapshot()
    with (
        devices.set_matmul_precision(spec.precision, device),
        devices.flush_denormals(),
        show_progress(spec, history.steps) as show,
    ):
        while True:
            # A signal is raised after the save. If its handler returns, training goes on.
            with defer_signals() as signals:
                train_until_save(signals)
                # A loss comes before its update, so a finite loss says nothing of these weights.
                if not all(weight.isfinite().all() for weight in model.parameters()):
                    raise _make_nan_error(f"weights were not finite at step {history.steps}", run)
                if history.steps < end or as_checkpoint:
                    checkpoints.save_checkpoint(run.checkpoint, model, optimiser, history)
                else:
                    _finish_run(run, model, history, parent)
                if signals:
                    log.info("  saved at step %d", history.steps)
            if history.steps >= end:
                return
