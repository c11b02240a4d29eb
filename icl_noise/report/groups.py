"""Cutting a sweep into groups of jobs that differ only in `sigma_train` and seed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from scipy import stats

from icl_noise.report.labels import Settings, describe, distinguishing, text
from icl_noise.report.shown import needs_medians, results_of
from icl_noise.store.columns import TRANSFORMER
from icl_noise.store.layout import Store
from icl_noise.store.results import read_history
from icl_noise.store.sweeps import JobRecord

# Everything else that a sweep varies gets figures of its own, and is never averaged over.
_WITHIN_A_GROUP = ("sigma_train", "seed", "sigma_test")


@dataclass(frozen=True)
class Group:
    label: str
    """What tells it from the sweep's other groups; empty if there are none."""
    jobs: tuple[JobRecord, ...]
    models: pd.DataFrame
    """A row a `sigma_train`, `sigma_test` and `k`, over all seeds."""
    baselines: pd.DataFrame
    histories: pd.DataFrame
    results: pd.DataFrame
    """A row a predictor, cell and `k`."""

    @property
    def medians(self) -> bool:
        return needs_medians(self.jobs)

    @property
    def settings(self) -> Settings:
        return self.jobs[0].settings

    @property
    def seeds(self) -> list[int]:
        return sorted({job.settings["seed"] for job in self.jobs})

    @property
    def floor_cell_ids(self) -> set[str]:
        return {cell for job in self.jobs for cell in job.floor_cell_ids}


def over_seeds(
    rows: pd.DataFrame, keys: Sequence[str] = ("sigma_train", "sigma_test", "k"), lowest: float = 0
) -> pd.DataFrame:
    """The mean over seeds, with a 90% band that covers both seeds and prompts.

    Seeds share their prompts, so more seeds do not shrink the prompts' part: it is the mean
    bootstrap half-width. The seeds' part is Student's t interval. They add in quadrature.
    """
    by = rows.groupby(list(keys), dropna=False, sort=False)
    mean, count = by[["error", "ci_low", "ci_high"]].mean(), by.size()
    seeds = (by["error"].sem() * stats.t.ppf(0.95, (count - 1).clip(lower=1))).fillna(0.0)
    below = ((mean.error - mean.ci_low) ** 2 + seeds**2) ** 0.5
    above = ((mean.ci_high - mean.error) ** 2 + seeds**2) ** 0.5
    band = mean.assign(ci_low=(mean.error - below).clip(lower=lowest), ci_high=mean.error + above)
    return band.reset_index()


def _group(label: str, jobs: Sequence[JobRecord], store: Store) -> Group:
    table = results_of(jobs, store, needs_medians(jobs))
    is_model = table.predictor == TRANSFORMER
    sigmas = {job.run_id: job.settings["sigma_train"] for job in jobs}
    histories = pd.concat(
        read_history(store.run(run_id))[["step", "error", "dims"]].assign(sigma_train=sigma)
        for run_id, sigma in sigmas.items()
    )
    return Group(
        label, tuple(jobs), over_seeds(table[is_model]), table[~is_model], histories, table
    )


def groups_of(jobs: Sequence[JobRecord], store: Store) -> list[Group]:
    """The groups that are finished. Half a group would give its lines different seeds."""
    keys = distinguishing([job.settings for job in jobs], ignore=_WITHIN_A_GROUP)
    members = defaultdict(list)
    for job in jobs:
        members[tuple(text(job.settings.get(key)) for key in keys)].append(job)
    return [
        _group(describe(same[0].settings, keys), same, store)
        for same in members.values()
        if not any(job.missing(store) for job in same)
    ]
