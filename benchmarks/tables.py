"""Print the geometric means that docs/results.md quotes for `experiment=real_data`.

python -m benchmarks.tables STORE
"""

import sys

import numpy as np
import pandas as pd

from icl_noise import load_results
from icl_noise.paper.findings import TABLE_KS, TABLES_TUNED_ON

_CONDITION = ["table", "test_noise", "sigma_test", "k"]


def _name_predictor(row: pd.Series) -> str:
    if row.predictor != "transformer":
        return str(row.predictor)
    if row.model.startswith("pretrained"):
        return str(row.model)
    arm = "noisy" if row.sigma_train else "no added noise"
    if "unexplained=0" in row.task_options:
        arm = "no label noise"
    return f"{arm}, seed {row.seed:g}"


def read_errors(store: str, column: str) -> pd.DataFrame:
    """Return the mean or median errors on the held-out tables, by predictor."""
    rows = load_results(store, "real_data")
    rows = rows.assign(table=rows.test_task_options.str.extract(r"name=(\w+)", expand=False))
    rows = rows[rows.k.isin(TABLE_KS) & ~rows.table.isin(TABLES_TUNED_ON)]
    rows = rows.assign(name=rows.apply(_name_predictor, axis=1))
    return rows.pivot_table(column, _CONDITION, "name")


def summarise_ratios(errors: pd.DataFrame) -> pd.DataFrame:
    """Return each predictor's error over its rivals', as geometric means over tests and ks."""
    over_fits = errors.div(errors[["ridge_cv", "huber"]].min(axis=1), axis=0).apply(np.log)
    over_bayes = errors.div(errors.bayesian_ridge, axis=0).apply(np.log)
    logs = {
        "over ridge_cv or huber": over_fits.mean(),
        "its worst table": over_fits.groupby("table").mean().max(),
        "at k = 40": over_fits.query("k == 40").mean(),
        "over bayesian_ridge": over_bayes.mean(),
        "there at k = 40": over_bayes.query("k == 40").mean(),
        "there without noise": over_bayes.query("sigma_test == 0").mean(),
    }
    return pd.DataFrame(logs).apply(np.exp)


if __name__ == "__main__":
    for column in ("error", "median"):
        ratios = summarise_ratios(read_errors(sys.argv[1], column))
        print(ratios.rename_axis(column).round(2).to_string(), end="\n\n")
