"""The plain-text tables that close a sweep."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from icl_noise.report import shown
from icl_noise.report.grid import Grid, Source
from icl_noise.report.labels import describe, distinguishing, predictor_label, text
from icl_noise.report.thresholds import threshold
from icl_noise.store.columns import TRANSFORMER
from icl_noise.store.layout import Store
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


def _at_last_k(jobs: Sequence[JobRecord], store: Store) -> pd.DataFrame:
    """With each row's `label`, the models first."""
    keys = distinguishing([job.settings for job in jobs], ignore=["sigma_test"]) or ["sigma_train"]
    parts, medians = [], shown.needs_medians(jobs)
    for job in jobs:
        rows = shown.results_of([job], store, medians)
        rows = rows[rows.k == rows.k.max()]
        model = f"transformer, {describe(job.settings, keys)}"
        names = zip(rows.predictor, rows.predictor_options, strict=True)
        labels = [model if name[0] == TRANSFORMER else predictor_label(*name) for name in names]
        parts.append(rows.assign(label=labels))
    return shown.models_first(pd.concat(parts).drop_duplicates(["label", "sigma_test"]))


def _wide(rows: pd.DataFrame) -> str:
    wide = rows.pivot(index="label", columns="sigma_test", values="error").loc[rows.label.unique()]
    wide = wide.rename(columns=text).rename_axis(index=None, columns="sigma_test")
    return str(wide.to_string(float_format="{:.4f}".format, na_rep=""))


def _block(where: str, jobs: Sequence[JobRecord], store: Store) -> str:
    rows, medians = _at_last_k(jobs, store), shown.needs_medians(jobs)
    lines = [f"{'Median' if medians else 'Mean'} error at {where}", _wide(rows)]
    if not (excess := shown.as_excess(rows)).empty:
        lines += ["Excess over the posterior mean", _wide(excess)]
    return "\n".join(lines + shown.notes(jobs))


def error_table(jobs: Sequence[JobRecord], store: Store) -> str:
    """The error at the last k: a block a kind of test, a row a predictor, a column a sigma."""
    tests = [{key: job.settings[key] for key in _TEST_SETTINGS} for job in jobs]
    named = dict.fromkeys(["test_noise", "test_noise_options", *distinguishing(tests)])
    members = defaultdict(list)
    for test, job in zip(tests, jobs, strict=True):
        members[f"k = {test['eval_points'] - 1} ({describe(test, named)})"].append(job)
    return "\n\n".join(_block(where, same, store) for where, same in members.items())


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
