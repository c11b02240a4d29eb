"""Training one model to the end, from scratch, from a parent or from its checkpoint."""

import hashlib
import logging
import math
import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from icl_noise.data.streams import Array
from icl_noise.errors import UserError
from icl_noise.models.network import Network
from icl_noise.specs import TrainSpec
from icl_noise.store.files import write_json
from icl_noise.store.layout import Folder
from icl_noise.store.records import write_table
from icl_noise.training.batches import batches
from icl_noise.training.checkpoints import History, State, load_tensors, save_tensors
from icl_noise.training.devices import (
    flush_denormals,
    matmul_precision,
    provenance,
    training_device,
)
from icl_noise.training.growth import zero_later_blocks
from icl_noise.training.runtime import OnHistory, Runtime
from icl_noise.training.step import Optimiser, Stepper

log = logging.getLogger(__name__)

# Ctrl-C, a plain kill, and the warning on which submitit requeues a Slurm job.
_DEFERRED = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGUSR2")]
_SECONDS_BETWEEN_LINES = 15
_BAR_FORMAT = "  training: {bar} {n}/{total}{postfix}"
_STEPS_SAMPLED = 40
# Losses stay on the device for this many steps, so that a step never waits for it.
STEPS_PER_REPORT = 10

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


def estimate_work(spec: TrainSpec, start: int, stop: int) -> float:
    """Return about the sum of points times layers over these steps, since later steps cost more."""
    sampled = np.linspace(start, stop, _STEPS_SAMPLED, endpoint=False).astype(int).tolist()
    sizes = [spec.stage(step).points * spec.live_layers(step) for step in sampled]
    return float(np.mean(sizes)) * (stop - start)


@contextmanager
def progress(spec: TrainSpec, start: int) -> Iterator[Callable[[int, float], None]]:
    """Yield a function that takes the steps done and the recent loss."""
    steps = spec.last_step
    began = last_line = time.monotonic()
    # The bars of workers that share a terminal would overwrite each other.
    plain = not sys.stderr.isatty() or multiprocessing.parent_process() is not None

    def update(done: int, loss: float) -> None:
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
        yield update


def _divergence_error(what: str, run: Folder, saved: int) -> UserError:
    kept = "no checkpoint had been written yet"
    if saved:
        kept = f"the last good checkpoint, from step {saved}, is kept at {run.checkpoint}"
    return UserError(
        f"training diverged: {what}; {kept}. Try lower learning rates (recipe.lr, recipe.muon.lr)"
    )


def _finish(state: State, parent: Path | None, run: Folder, more: Mapping[str, Any]) -> None:
    save_tensors(run.weights, state.model.state_dict())
    write_table(run.history, state.history.columns())
    files = {"weights_sha256": run.weights, "parent_sha256": parent}
    hashes = {key: hashlib.sha256(p.read_bytes()).hexdigest() for key, p in files.items() if p}
    record = provenance(state.model.device) | hashes | {"parameters": state.model.parameter_count}
    write_json(run.done, {**record, **more})
    run.checkpoint.unlink(missing_ok=True)


def _new_network(spec: TrainSpec, device: torch.device, parent: Path | None) -> Network:
    model = Network(spec.layout()).to(device)
    if spec.architecture.has_user_code and (why := model.why_not_causal()):
        raise UserError(f"architecture={spec.architecture.predictor}: {why}")
    if spec.live_layers(0) < spec.model.layers:
        zero_later_blocks(model.backbone, spec.live_layers(0))
    if parent:
        weights = load_tensors(parent)
        model.load_weights(weights, repeat_last=True)
        if spec.recipe.trains == "new_positions":
            model.freeze(weights)
    return model


def _take_steps(steps: range, take: Callable[[int], torch.Tensor], signals: list[int]) -> Array:
    """Take these steps, or those up to the first signal, and return their losses."""
    taken = []
    for step in steps:
        taken.append(take(step))
        if signals:
            break
    return torch.stack(taken).cpu().numpy()


def train(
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
    device = training_device(spec, device, runtime)
    model, snapshots, end = _new_network(spec, device, parent), snapshots or {}, spec.last_step
    history = History(spec)
    state = State(model, Optimiser(model, spec), history)
    if run.checkpoint.exists():
        state.restore(run.checkpoint)
        log.info("  resuming %s from step %d", run.id, history.steps)
    else:
        log.info("  training %s on %s", run.id, device)
    saved, saved_at = history.steps, time.monotonic()
    stepper = Stepper(spec, model, state.optimiser, runtime.compile)
    batch_stream = batches(spec, history.steps, device)
    finish, fastest = partial(_finish, state, parent), math.inf

    def save_snapshot() -> None:
        if history.steps in snapshots:
            with snapshots[history.steps]() as folder:
                if not folder.done.exists():
                    finish(folder, {})

    def train_until_save(signals: list[int]) -> None:
        nonlocal fastest
        while True:
            first, began = history.steps, time.perf_counter()
            stop = min(first + STEPS_PER_REPORT, end, *(n for n in snapshots if n > first))
            losses = _take_steps(
                range(first, stop), lambda n: stepper(n, next(batch_stream)), signals
            )
            is_whole = spec.live_layers(first) == spec.model.layers
            if is_whole and spec.stage(first).points == spec.points:
                fastest = min(fastest, (time.perf_counter() - began) / len(losses))
            if not np.isfinite(losses).all():
                bad = int(np.isfinite(losses).argmin())
                raise _divergence_error(
                    f"the loss was {losses[bad]} at step {first + bad + 1}", run, saved
                )
            history.extend(losses)
            show(history.steps, float(losses.mean()))
            on_history(history.columns())
            save_snapshot()
            is_due = time.monotonic() - saved_at >= runtime.checkpoint_seconds
            if history.steps == end or signals or is_due:
                return

    save_snapshot()
    with (
        matmul_precision(spec.precision, device),
        flush_denormals(),
        progress(spec, history.steps) as show,
    ):
        while history.steps < end:
            # A signal is raised after the save. If its handler returns, training goes on.
            with defer_signals() as signals:
                train_until_save(signals)
                # A loss comes before its update, so a finite loss says nothing of these weights.
                if not all(weight.isfinite().all() for weight in model.parameters()):
                    raise _divergence_error(
                        f"weights were not finite at step {history.steps}", run, saved
                    )
                if history.steps < end or as_checkpoint:
                    state.save(run.checkpoint)
                else:
                    finish(run, {"step_seconds": fastest} if fastest < math.inf else {})
                saved, saved_at = history.steps, time.monotonic()
                if signals:
                    log.info("  saved at step %d", saved)
    if not end:
        finish(run, {})
