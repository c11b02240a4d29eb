"""Training one model to the end, from scratch, from a parent or from its checkpoint."""

import hashlib
import logging
import time
from pathlib import Path

import numpy as np
import torch

from icl_noise.errors import UserError
from icl_noise.models.network import Network
from icl_noise.specs import TrainSpec
from icl_noise.store.files import write_json
from icl_noise.store.layout import Folder
from icl_noise.store.records import write_table
from icl_noise.training.batches import batches
from icl_noise.training.checkpoints import State, load_tensors, save_tensors
from icl_noise.training.devices import products_in
from icl_noise.training.history import History
from icl_noise.training.optimisers import Optimiser
from icl_noise.training.progress import progress
from icl_noise.training.provenance import provenance
from icl_noise.training.runtime import OnHistory, Runtime
from icl_noise.training.signals import held_back
from icl_noise.training.step import Stepper

log = logging.getLogger(__name__)

# Losses stay on the device for this many steps, so that a step never waits for it.
STEPS_A_REPORT = 10


def _diverged(what: str, run: Folder, saved: int) -> UserError:
    kept = (
        f"the last good checkpoint, from step {saved}, is kept at {run.checkpoint}"
        if saved
        else "no checkpoint had been written yet"
    )
    return UserError(
        f"training diverged: {what}; {kept}. Try lower learning rates (recipe.lr, recipe.muon.lr)"
    )


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _finish(state: State, run: Folder, device: torch.device, parent: Path | None) -> None:
    save_tensors(run.weights, state.model.state_dict())
    write_table(run.history, state.history.columns())
    files = {"weights_sha256": run.weights, "parent_sha256": parent}
    write_json(run.done, provenance(device) | {key: _sha256(f) for key, f in files.items() if f})
    run.checkpoint.unlink(missing_ok=True)


def train(
    spec: TrainSpec,
    run: Folder,
    device: torch.device,
    runtime: Runtime,
    on_history: OnHistory,
    parent: Path | None = None,
) -> None:
    """`parent` has the weights of `spec.init_from`. The caller holds the run's lock."""
    model = Network(spec.layout()).to(device)
    if parent:
        model.take(load_tensors(parent), repeat_last=True)
    state = State(model, Optimiser(model, spec), history := History(spec))
    if run.checkpoint.exists():
        state.restore(run.checkpoint)
        log.info("  resuming %s from step %d", run.id, history.steps)
    else:
        log.info("  training %s on %s", run.id, device)
    saved, saved_at = history.steps, time.monotonic()
    take_step = Stepper(spec, model, state.optimiser, runtime.compile)
    supply = batches(spec, history.steps, device)

    with products_in(spec.precision, device), progress(history.steps, spec.steps) as show:
        while history.steps < spec.steps:
            # A signal takes its course after the save. If that does not end the job, it goes on.
            with held_back() as signals:
                first, taken = history.steps, []
                for step in range(first, min(first + STEPS_A_REPORT, spec.steps)):
                    taken.append(take_step(step, next(supply)))
                    if signals:
                        break
                losses = torch.stack(taken).cpu().numpy()
                if not np.isfinite(losses).all():
                    bad = int(np.isfinite(losses).argmin())
                    what = f"the loss was {losses[bad]} at step {first + bad + 1}"
                    raise _diverged(what, run, saved)
                history.extend(losses)
                show(history.steps, float(losses.mean()))
                on_history(history.columns())

                last = history.steps == spec.steps
                if last or signals or time.monotonic() - saved_at >= runtime.checkpoint_seconds:
                    # A loss is measured before its update, so it cannot vouch for these weights.
                    if not all(weight.isfinite().all() for weight in model.parameters()):
                        what = f"weights were not finite at step {history.steps}"
                        raise _diverged(what, run, saved)
                    if last:
                        _finish(state, run, device, parent)
                    else:
                        state.save(run.checkpoint)
                    saved, saved_at = history.steps, time.monotonic()
                    if signals:
                        log.info("  saved at step %d", saved)
