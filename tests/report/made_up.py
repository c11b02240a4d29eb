"""Results that follow a formula, in the shape of the paper's grids."""

import zlib
from dataclasses import dataclass
from functools import cache
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd

from icl_noise.report.grid import MODEL, Grid
from icl_noise.report.thresholds import PAPER
from icl_noise.specs.settings import with_underscores
from icl_noise.store.sweeps import JobRecord

SIX = [0, 0.2, 0.4, 0.6, 0.8, 1]
GRIDS = {
    "fig1": (SIX, {"test_noise": PAPER}),
    "fig2": (SIX, {"sigma_train": SIX}),
    "fig3": (SIX, {"model": ["standard", "small", "tiny"], "sigma_train": SIX}),
    "fig4": ([0, 0.2, 0.5, 1], {"test_noise": PAPER}),
    "fig5": ([0, 0.1, 1, 10, 100], {"test_noise": ["outliers"], "test_noise.count": [1, 4, 16]}),
    "fig5_authors": (
        [0, 0.1, 1, 10, 100],
        {"test_noise": ["batch_outliers"], "test_noise.count": [1, 4, 16]},
    ),
    "fig6": (
        [0, 0.1, 0.5],
        {
            "task": ["polynomial"],
            "task.dim": [1],
            "task.degree": [2, 3, 4, 5],
            "sigma_train": [0.1, 0.5],
        },
    ),
    "fig7": (SIX, {"task.dim": [3, 5, 10]}),
    "fig8": (SIX, {"task.dim": [3, 5, 10], "sigma_train": SIX}),
    "table1": ([0], {"conventions": ["ours", "authors"], "test_noise": PAPER}),
}
GRIDS["fig6_wide"] = (GRIDS["fig6"][0], GRIDS["fig6"][1] | {"task.dim": [2]})
SETTINGS = {
    **{
        "task": "linear",
        "task.dim": 20,
        "model": "standard",
        "sigma_train": 0,
        "conventions": "ours",
    },
    **{"noise": "gaussian", "test_noise": "gaussian"},
    **{"eval.target": "clean", "train.target": "clean"},
    **{"eval.points": 41, "eval.prompts": 640, "train.steps": 2_000},
}
K = np.arange(41)


def ideal(d, sigma):
    """Roughly ridge's curve."""
    return np.maximum(1 - K / d, 0) + 0.001 + 0.4 * min(sigma, 1) ** 2 * K / (d + K**2 / 5)


def baseline(s):
    d = s.dim * getattr(s, "task_degree", 1)
    if s.predictor == "least_squares":
        return ideal(d, s.sigma) * (1.1 + 50 * (s.sigma > 0) * (abs(K - d) <= 1))
    return {"ridge": ideal(d, s.sigma), "knn": 0.8, "averaging": 1.2, "zero": 1}[s.predictor]


def spelt(job):
    return {with_underscores(key): value for key, value in job.settings.items()}


@cache
def _wobble(scatter, shape, key):
    return np.exp(scatter * np.random.default_rng(zlib.crc32(key.encode())).standard_normal(shape))


@dataclass
class MadeUp:
    """Stands in for a store. `formula` gets the settings and gives what the experiment stores."""

    formula: object
    scatter: float

    def _wobble(self, shape, *key):
        return _wobble(self.scatter, shape, repr(key))

    def batch_means(self, job, predictor, sigma):
        s = SimpleNamespace(**spelt(job), predictor=predictor, sigma=sigma)
        if predictor is not MODEL:
            return baseline(s) * self._wobble((32, 41), predictor)
        curve = ideal(20, sigma) if s.experiment in ("fig2", "table1") else self.formula(s)
        return curve * self._wobble((32, 41), job.run_id, sigma)

    def history(self, job):
        loss = self.formula(SimpleNamespace(**spelt(job), step=np.arange(2_000)))
        return pd.DataFrame({"error": loss * self._wobble(2_000, job.run_id)})

    def thresholds(self, job):
        found = {}
        for criterion in ("satisfactory", "beats_baselines", "comparable", "raw"):
            sigma = self.formula(SimpleNamespace(**spelt(job), criterion=criterion))
            draws = np.clip(sigma * self._wobble(200, job.run_id), 0.001, 16)
            spec = {"low": 0.001, "high": 16}
            found[criterion] = {"spec": spec, "sigma": np.clip(sigma, 0.001, 16), "draws": draws}
        return found


def made_up(experiment, formula, scatter=0.01, **changes):
    sigmas, axes = GRIDS[experiment]
    axes = {**axes, "seed": [0, 1, 2], **changes}
    jobs = []
    for values in product(*axes.values()):
        settings = {**SETTINGS, "experiment": experiment, "sigma_test": sigmas}
        settings |= dict(zip(axes, values, strict=True))
        ids = {"cell_ids": (), "baseline_ids": (), "floor_cell_ids": ()}
        jobs.append(JobRecord(run_id=repr(values), settings=settings, **ids))
    return Grid("made-up", tuple(jobs), MadeUp(formula, scatter))
