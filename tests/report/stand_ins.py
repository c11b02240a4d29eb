"""Known predictors in the model's place, on the prompts of the shipped grids."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from icl_noise.report.grid import MODEL


@dataclass
class StandIn:
    """A store whose model is one of its baselines."""

    store: object
    baseline: str

    def batch_means(self, job, predictor, sigma):
        return self.store.batch_means(job, predictor or self.baseline, sigma)

    def history(self, job):
        """Its loss on the prompts that the model is trained on, the same at every step."""
        loss = self.batch_means(job, MODEL, job.settings["sigma_train"]).mean()
        return pd.DataFrame({"error": np.full(job.settings["train.steps"], loss)})


def in_the_models_place(baseline, grids):
    return {name: replace(one, source=StandIn(one.source, baseline)) for name, one in grids.items()}


@cache
def _spectra(dim, points):
    """Of X'X, as (batches, k, dim)."""
    xs = np.random.default_rng(0).standard_normal((32, points, dim, 1))
    sums = np.cumsum(xs @ xs.mT, axis=1) - xs @ xs.mT
    return np.linalg.eigvalsh(sums).clip(min=0)


def ridge_error(dim, points, penalty, sigma):
    """In closed form, as (batches, k)."""
    spectra, penalty = _spectra(dim, points), max(penalty, 1e-9)
    return np.mean((penalty**2 + sigma**2 * spectra) / (spectra + penalty) ** 2, axis=-1)


class PerfectLearner:
    """A store whose model is the best predictor for the Gaussian noise that it is trained on."""

    def batch_means(self, job, predictor, sigma):
        dim, points = job.settings["task.dim"], job.settings["eval.points"]
        told = job.settings["sigma_train"] if predictor is MODEL else sigma
        return ridge_error(dim, points, told**2, sigma)

    def history(self, job):
        loss = self.batch_means(job, MODEL, job.settings["sigma_train"]).mean()
        return pd.DataFrame({"error": np.full(job.settings["train.steps"], loss)})
