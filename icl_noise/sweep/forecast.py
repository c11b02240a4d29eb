"""`--plan`: how much of some grids is stored, and the time and disk that the rest should take."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from icl_noise.store.layout import Store
from icl_noise.sweep.job import Job
from icl_noise.sweep.measurements import Threshold
from icl_noise.sweep.subjects import Price, Snapshot, Timings, Trained
from icl_noise.sweep.worker import outdated

_KINDS = ("trainings", "model cells", "baseline cells", "thresholds")


class _Piece(NamedTuple):
    """One stored result."""

    kind: str
    stored: bool
    price: Callable[[Timings], Price]


def _pieces(jobs: Sequence[Job], store: Store) -> Iterator[tuple[tuple[str, str], _Piece]]:
    """Each once, by the ids of its subject and its measurement."""
    seen = set()
    for subject, wanted in (work for job in jobs for work in job.work):
        folder = subject.folder(store)
        stale = outdated(folder, subject, wanted)
        kept = folder.spec not in stale
        if isinstance(subject, Trained) and (key := (subject.id, "")) not in seen:
            seen.add(key)
            price = partial(subject.price_to_make, store)
            kind = "snapshots" if isinstance(subject, Snapshot) else "trainings"
            yield key, _Piece(kind, kept and folder.done.exists(), price)
        for measurement in wanted:
            if (key := (subject.id, f"{type(measurement).__name__} {measurement.id}")) not in seen:
                seen.add(key)
                kind = (
                    "thresholds" if isinstance(measurement, Threshold) else f"{subject.kind} cells"
                )
                mark = measurement.files(folder)[0]
                stored = kept and mark.exists() and mark.with_suffix(".json") not in stale
                yield key, _Piece(kind, stored, partial(subject.price_of, measurement))


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} s"


def _row(pieces: Sequence[_Piece], prices: Sequence[Price]) -> dict[str, str]:
    wanted = Counter(piece.kind for piece in pieces)
    stored = Counter(piece.kind for piece in pieces if piece.stored)
    counts = {kind: f"{stored[kind]:,} / {wanted[kind]:,}" for kind in _KINDS}
    seconds, size = np.sum([(0, 0), *prices], axis=0)
    disk = f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
    return {**counts, "time": _duration(seconds), "disk": disk}


def forecast(grids: Sequence[Sequence[Job]]) -> str:
    """A table with a row a grid. Nothing is written, and a store that is absent stays so."""
    root = Path(grids[0][0].config.store).expanduser()
    store = Store.open(root) if Store.exists(root) else Store(root)
    timings: Timings = {}
    every: dict[tuple[str, str], _Piece] = {}
    rows, prices = {}, list[Price]()
    for jobs in grids:
        pieces = dict(_pieces(jobs, store))
        new = [
            piece.price(timings)
            for key, piece in pieces.items()
            if not (piece.stored or key in every)
        ]
        rows[jobs[0].experiment or "sweep"] = _row(list(pieces.values()), new)
        every, prices = every | pieces, prices + new
    notes = [f"Counts are stored / all, in {store.root}. Time and disk are for the rest."]
    if len(grids) > 1:
        rows["all"] = _row(list(every.values()), prices)
        notes.append("What grids share is charged to the first that needs it.")
    if hardware := {cost.hardware for cost in timings.values() if not isinstance(cost, float)}:
        notes.append(f"Timed one job at a time, on {' and '.join(sorted(hardware))}.")
    return "\n".join([pd.DataFrame(rows).T.to_string(), "", *notes])
