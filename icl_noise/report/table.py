"""The plain-text table of errors that closes a sweep."""

from collections.abc import Sequence
from itertools import groupby

import pandas as pd

from icl_noise.report.labels import describe, distinguishing, predictor_label, text, unique
from icl_noise.store.columns import TRANSFORMER
from icl_noise.store.layout import Store
from icl_noise.store.results import read_cells
from icl_noise.store.sweeps import JobRecord

# Jobs that agree on these see the same prompts, so they share a block and its baselines.
TEST_SETTINGS = (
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


def _block(jobs: Sequence[JobRecord], keys: Sequence[str], store: Store) -> str:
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
    jobs = unique(jobs)
    tests = [{key: job.settings[key] for key in TEST_SETTINGS} for job in jobs]
    shown = dict.fromkeys(["test_noise", "test_noise_options", *distinguishing(tests)])
    headings = [
        f"Mean error at k = {test['eval_points'] - 1} ({describe(test, shown)})" for test in tests
    ]
    blocks = []
    ordered = sorted(zip(headings, jobs, strict=True), key=lambda pair: headings.index(pair[0]))
    for heading, pairs in groupby(ordered, key=lambda pair: pair[0]):
        members = [job for _, job in pairs]
        keys = distinguishing([job.settings for job in members], ignore=["sigma_test"])
        blocks.append(f"{heading}\n{_block(members, keys or ['sigma_train'], store)}")
    return "\n\n".join(blocks)
