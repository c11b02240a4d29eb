"""The plain-text tables that close a sweep."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from icl_noise.report.grid import Grid, Source
from icl_noise.report.labels import describe, distinguishing, predictor_label, text
from icl_noise.report.thresholds import threshold
from icl_noise.store.columns import TRANSFORMER
from icl_noise.store.layout import Store
from icl_noise.store.results import read_cells
from icl_noise.store.sweeps import JobRecord

# Jobs that agree on these see the same prompts, so they share a block and its baselines.
_TEST_SETTINGS = (
    "task",
    "task_options",
    "dim",
    "test_noise",
    "test_noise_options",
    "eval_points",
    "eval_prompts",
    "eval_seed",
    "eval_target",
)


def _block(jobs: Sequence[JobRecord], store: Store) -> str:
    keys = distinguishing([job.settings for job in jobs], ignore=["sigma_test"]) or ["sigma_train"]
    models: dict[str, dict[float, float]] = {}
    baselines: dict[str, dict[float, float]] = {}
    for job in jobs:
        table = read_cells(job.results(store))
        last = table[table.k == table.k.max()]
        for row in last.to_dict("records"):
            if row["predictor"] == TRANSFORMER:
                rows, label = models, f"transformer, {describe(job.settings, keys)}"
            else:
                rows, label = baselines, predictor_label(row["predictor"], row["predictor_options"])
            rows.setdefault(label, {})[row["sigma_test"]] = row["error"]
    wide = pd.DataFrame.from_dict(models | baselines, orient="index").sort_index(axis=1)
    wide = wide.loc[[*models, *baselines]].rename(columns=text).rename_axis(columns="sigma_test")
    return wide.to_string(float_format="{:.4f}".format, na_rep="")


def error_table(jobs: Sequence[JobRecord], store: Store) -> str:
    """Mean error at the last k: a block a kind of test, a row a predictor, a column a sigma."""
    tests = [{key: job.settings[key] for key in _TEST_SETTINGS} for job in jobs]
    shown = dict.fromkeys(["test_noise", "test_noise_options", *distinguishing(tests)])
    members = defaultdict(list)
    for test, job in zip(tests, jobs, strict=True):
        heading = f"Mean error at k = {test['eval_points'] - 1} ({describe(test, shown)})"
        members[heading].append(job)
    return "\n\n".join(f"{heading}\n{_block(same, store)}" for heading, same in members.items())


def threshold_lines(jobs: Sequence[JobRecord], store: Store) -> str:
    """A row a job that searched, a column a criterion. Seeds are not combined."""
    source, rows = Source(store), {}
    keys = distinguishing([job.settings for job in jobs], ignore=["sigma_test"]) or ["test_noise"]
    for job in jobs:
        line = Grid("", (job,), source)
        found = {name: str(threshold(line, name)) for name in source.thresholds(job)}
        rows[describe(job.settings, keys)] = found
    table = pd.DataFrame(rows.values(), index=list(rows)).to_string(na_rep="")
    return f"The largest sigma_test that meets each criterion [90% interval]\n{table}"
