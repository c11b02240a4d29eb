"""Training one model to the end, from scratch or from its checkpoint."""

import logging
import time

import numpy as np
import torch

from icl_noise.errors import UserError
from icl_noise.predictors.transformer import Transformer
from icl_noise.store.files import remove_partial_files, write_json
from icl_noise.store.layout import Folder
from icl_noise.store.records import write_table
from icl_noise.store.specs import TrainSpec
from icl_noise.training.batches import batches
from icl_noise.training.checkpoints import State, save_tensors
from icl_noise.training.history import History
from icl_noise.training.optimisers import Optimiser
from icl_noise.training.progress import progress
from icl_noise.training.provenance import provenance
from icl_noise.training.runtime import OnHistory, Runtime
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


def train(
    spec: TrainSpec, run: Folder, device: torch.device, runtime: Runtime, on_history: OnHistory
) -> None:
    """The caller holds the run's lock."""
    remove_partial_files(run.path)
    model = Transformer(spec).to(device)
    state = State(model, Optimiser(model, spec), history := History(spec))
    if run.checkpoint.exists():
        state.restore(run.checkpoint)
        log.info("  resuming %s from step %d", run.id, history.steps)
    else:
        log.info("  training %s on %s", run.id, device)
    saved, saved_at = history.steps, time.monotonic()
    take_step = Stepper(spec, model, state.optimiser, runtime.compile)
    supply = batches(spec, history.steps, device)

    with progress(history.steps, spec.steps) as show:
        for first in range(history.steps, spec.steps, STEPS_A_REPORT):
            steps = range(first, min(first + STEPS_A_REPORT, spec.steps))
            losses = torch.stack([take_step(step, next(supply)) for step in steps]).cpu().numpy()
            if not np.isfinite(losses).all():
                bad = int(np.isfinite(losses).argmin())
                raise _diverged(f"the loss was {losses[bad]} at step {first + bad + 1}", run, saved)
            history.extend(losses)
            show(history.steps, float(losses.mean()))
            on_history(history.columns())

            last = history.steps == spec.steps
            if last or time.monotonic() - saved_at >= runtime.checkpoint_seconds:
                # A loss is measured before its update, so it cannot vouch for these weights.
                if not all(weight.isfinite().all() for weight in model.parameters()):
                    raise _diverged(f"weights were not finite at step {history.steps}", run, saved)
                if not last:
                    state.save(run.checkpoint)
                    saved, saved_at = history.steps, time.monotonic()

    save_tensors(run.weights, model.state_dict())
    write_table(run.history, history.columns())
    write_json(run.done, provenance(device))
    run.checkpoint.unlink(missing_ok=True)
