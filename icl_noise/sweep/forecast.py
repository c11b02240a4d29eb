"""`--plan`: how much of some grids is stored, and the time and disk that the rest should take."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from icl_noise.data.prompts import BLOCK
from icl_noise.evaluation.errors import prompt_errors
from icl_noise.evaluation.predictions import chosen_ks
from icl_noise.evaluation.probes import PROBES, PUSHES
from icl_noise.predictors import Baseline, PosteriorMean
from icl_noise.predictors.base import WithKs
from icl_noise.store.layout import Store
from icl_noise.store.specs import BaselineSpec, EvalSpec, Probe
from icl_noise.sweep.job import Job

if TYPE_CHECKING:
    from icl_noise.training.timing import Cost

_KINDS = ("trainings", "model cells", "baseline cells", "thresholds")
# A search tests the model at about this many sigmas that no other criterion has asked for.
_SIGMAS_A_SEARCH = 12
# Passes of a model over whole prompts.
_PASSES = {None: 1, "shrinkage": 1.75, "influence": len(PUSHES)}
_COSTLY_PROMPTS = 64
_BYTES_A_STEP = 20
_BYTES_A_K = 450
_BYTES_A_THRESHOLD = 10_000


class _Piece(NamedTuple):
    """One stored result."""

    kind: str
    mark: Path
    job: Job
    cell: EvalSpec | None = None
    baseline: Baseline | None = None
    probe: Probe | None = None


def _pieces(job: Job, store: Store) -> Iterator[_Piece]:
    run = store.run(job.train.id)
    yield _Piece("trainings", run.done, job)
    for baseline in (None, *job.baselines):
        folder = run if baseline is None else store.baseline(BaselineSpec(predictor=baseline).id)
        kind = "model cells" if baseline is None else "baseline cells"
        for cell in job.cells if baseline is None else job.cells_of(baseline):
            yield _Piece(kind, folder.summary(cell.id), job, cell, baseline)
        for probe in job.probes_of(baseline):
            yield _Piece(kind, folder.probe(probe.id), job, probe.cell, baseline, probe.kind)
    for threshold in job.thresholds:
        yield _Piece("thresholds", run.threshold(threshold.id), job)


class _Prices:
    """Times each shape of work once. The task and the noise hardly change what a model costs."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._models: dict[Any, Cost] = {}
        self._baselines: dict[Any, float] = {}
        self.hardware: dict[str, None] = {}

    def _model(self, job: Job) -> "Cost":
        import torch

        from icl_noise.training.devices import prepare
        from icl_noise.training.timing import measure

        spec, runtime, points = job.train, job.config.runtime, job.config.eval.points
        shape = (spec.model, spec.recipe, spec.precision, spec.points, points, runtime)
        if shape not in self._models:
            device = prepare(runtime)
            self._models[shape] = measure(spec, points, device)
            self.hardware[f"{device} with {torch.get_num_threads()} threads"] = None
        return self._models[shape]

    def _baseline_prompt(self, baseline: Baseline, cell: EvalSpec, probe: Probe | None) -> float:
        from icl_noise.training.timing import seconds_a_call

        sampled = type(cell.noise) if isinstance(baseline, PosteriorMean) else None
        shape = (baseline, cell.task.unknowns, cell.points, sampled, probe)
        if shape not in self._baselines:
            count = _COSTLY_PROMPTS if probe or isinstance(baseline, WithKs) else BLOCK
            few = cell.model_copy(update={"prompts": count})
            work: Callable[[], object] = partial(prompt_errors, baseline, [few])
            if probe:
                work = partial(PROBES[probe], baseline, few)
            self._baselines[shape] = seconds_a_call(work, at_least=0.0) / count
        return self._baselines[shape]

    def of(self, piece: _Piece) -> dict[str, float]:
        from icl_noise.training.checkpoints import steps_done

        job, test = piece.job, piece.job.config.eval
        cell_bytes = test.points * (4 * test.prompts + _BYTES_A_K)
        if piece.probe:
            cell_bytes = _BYTES_A_THRESHOLD
        elif piece.baseline is not None and piece.cell is not None:
            cell_bytes = cell_bytes * len(chosen_ks(piece.baseline, piece.cell)) // test.points
        if piece.baseline is not None and piece.cell is not None:
            seconds = self._baseline_prompt(piece.baseline, piece.cell, piece.probe) * test.prompts
            return {"seconds": seconds, "bytes": cell_bytes}
        cost = self._model(job)
        if piece.kind == "trainings":
            seconds = cost.training(job.train, steps_done(self._store.run(job.train.id)))
            size = 4 * cost.parameters + _BYTES_A_STEP * job.train.steps
            return {"seconds": seconds, "bytes": size}
        seconds = cost.test_prompt * test.prompts * _PASSES[piece.probe]
        if piece.kind == "thresholds":
            return {"seconds": _SIGMAS_A_SEARCH * seconds, "bytes": _BYTES_A_THRESHOLD}
        return {"seconds": seconds, "bytes": cell_bytes}


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} s"


def _row(pieces: dict[Path, _Piece], left: dict[str, float]) -> dict[str, str]:
    wanted = Counter(piece.kind for piece in pieces.values())
    stored = Counter(piece.kind for mark, piece in pieces.items() if mark.exists())
    counts = {kind: f"{stored[kind]:,} / {wanted[kind]:,}" for kind in _KINDS}
    size = left["bytes"]
    disk = f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
    return {**counts, "time": _duration(left["seconds"]), "disk": disk}


def forecast(grids: Sequence[Sequence[Job]]) -> str:
    """A table with a row a grid. Nothing is written, and a store that is absent stays so."""
    root = Path(grids[0][0].config.store).expanduser()
    store = Store.open(root) if Store.exists(root) else Store(root)
    prices, rows = _Prices(store), {}
    every: dict[Path, _Piece] = {}
    total = {"seconds": 0.0, "bytes": 0.0}
    for jobs in grids:
        pieces = {piece.mark: piece for job in jobs for piece in _pieces(job, store)}
        new = [prices.of(p) for mark, p in pieces.items() if not (mark in every or mark.exists())]
        left = {key: sum(price[key] for price in new) for key in total}
        rows[jobs[0].experiment or "sweep"] = _row(pieces, left)
        every |= pieces
        total = {key: total[key] + left[key] for key in total}
    notes = [f"Counts are stored / all, in {store.root}. Time and disk are for the rest."]
    if len(grids) > 1:
        rows["all"] = _row(every, total)
        notes.append("What grids share is charged to the first that needs it.")
    if prices.hardware:
        notes.append(f"Timed one job at a time, on {' and '.join(prices.hardware)}.")
    return "\n".join([pd.DataFrame(rows).T.to_string(), "", *notes])
