"""`--plan`: a command's jobs, which of their results are stored, and the training time left."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from icl_noise.store.layout import Store
from icl_noise.sweep.job import THRESHOLD, Job
from icl_noise.sweep.subjects import BaselineSubject, NetworkSubject, SnapshotSubject
from icl_noise.sweep.worker import find_outdated

_COLUMNS = ("trainings", "model cells", "baseline cells", "thresholds")


class TrainingTimer:
    """Estimates training times. Steps that several models share count for the first one only."""

    def __init__(self, store: Store) -> None:
        self.step_times: dict[object, tuple[float, str]] = {}
        self.counted: set[str] = set()
        self._store = store

    def _time_step(self, model: NetworkSubject) -> float:
        """Time each shape of network once. The task, noise and learning rates hardly matter."""
        from icl_noise.training import devices, timing

        spec, recipe = model.spec, model.spec.recipe
        network = (spec.architecture, spec.model, spec.precision, spec.points, recipe.read_in)
        shape = (network, recipe.batch_size, recipe.muon and recipe.muon.iterations, model.runtime)
        if shape not in self.step_times:
            self.step_times[shape] = timing.time_step(spec, devices.prepare_device(model.runtime))
        return self.step_times[shape][0]

    def estimate_seconds(self, model: NetworkSubject) -> float:
        from icl_noise.training.checkpoints import count_saved_steps
        from icl_noise.training.timing import estimate_work

        if model.spec.origin or model.id in self.counted:
            return 0
        self.counted.add(model.id)
        step_seconds, spec = self._time_step(model), model.spec
        if isinstance(model, SnapshotSubject):
            # A finished training is repeated once, and passes all of its missing snapshots.
            if not self._store.run(model.spec.whole.id).done.exists():
                return 0
            previous = max(model.at_steps, default=0)
            return step_seconds * estimate_work(spec, previous, model.spec.step)
        done = count_saved_steps(model.folder(self._store))
        if model.trunk and not done:
            trunk = model.locate_trunk(self._store)
            done = model.clean_steps if trunk.id in self.counted else count_saved_steps(trunk)
            self.counted.add(trunk.id)
        return step_seconds * estimate_work(spec, done, spec.steps)


def _format_duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} s"


def _summarise_jobs(jobs: Sequence[Job], store: Store, timer: TrainingTimer) -> dict[str, object]:
    """Return a row of the plan. What several of these jobs share counts once."""
    timer.counted.clear()
    stored: dict[str, dict[object, bool]] = {column: {} for column in _COLUMNS}
    seconds = 0.0
    for subject, measurements in (work for job in jobs for work in job.work):
        folder = subject.folder(store)
        stale = find_outdated(folder, subject, measurements)
        if isinstance(subject, NetworkSubject):
            is_trained = folder.done.exists() and folder.spec not in stale
            seconds += 0 if is_trained else timer.estimate_seconds(subject)
            if not isinstance(subject, SnapshotSubject):
                stored["trainings"][subject.id] = is_trained
        cells = "baseline cells" if isinstance(subject, BaselineSubject) else "model cells"
        for measurement in measurements:
            path = measurement.list_files(folder)[0]
            is_stale = folder.spec in stale or path.with_suffix(".json") in stale
            column = "thresholds" if measurement.kind is THRESHOLD else cells
            stored[column][path] = path.exists() and not is_stale
    counts = {column: f"{sum(each.values()):,} / {len(each):,}" for column, each in stored.items()}
    return {"jobs": len(jobs), **counts, "training time": _format_duration(seconds)}


def format_plan(grids: Sequence[Sequence[Job]]) -> str:
    """Return the plan as a table with a row for each grid. Nothing is written to the store."""
    root = Path(grids[0][0].config.store).expanduser()
    store = Store.open(root) if Store.exists(root) else Store(root)
    timer = TrainingTimer(store)
    rows = {jobs[0].experiment or "sweep": _summarise_jobs(jobs, store, timer) for jobs in grids}
    notes = [f"Counts are stored / all, in {store.root}. The time leaves out the tests."]
    if len(grids) > 1:
        rows["all"] = _summarise_jobs([job for jobs in grids for job in jobs], store, timer)
        notes.append("What several experiments share counts once in the row for all.")
    if hardware := {name for _, name in timer.step_times.values()}:
        notes.append(f"Timed one job at a time, on {' and '.join(sorted(hardware))}.")
    return "\n".join([pd.DataFrame(rows).T.to_string(), "", *notes])
