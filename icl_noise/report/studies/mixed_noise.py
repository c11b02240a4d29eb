"""An outside check: Table 1 of Vladymyrov et al. (arXiv 2402.14180), beside our measurements."""

from icl_noise.report.exhibits import Exhibit, Output
from icl_noise.report.grid import Grid
from icl_noise.report.intervals import jackknife
from icl_noise.report.studies import comparisons, lines
from icl_noise.report.studies.comparisons import Entry
from icl_noise.specs.settings import text

PUBLISHED = {
    "adaptive ridge": {1: 0.003, 3: 0.034, 5: 0.068, 7: 0.092},
    "adaptive ridge, tuned": {1: 0.002, 3: 0.023, 5: 0.049, 7: 0.068},
    "7-layer linear transformer": {1: 0.002, 3: 0.025, 5: 0.047, 7: 0.057},
}
"""By the largest sigma."""
_THEIR_SETTING = {"task.dim": 10, "eval.points": 21, "test_noise_options": ""}


def write(grid: Grid, output: Output) -> list[Exhibit]:
    rows = lines.probe_rows(grid, "k", loss=jackknife)
    entries = []
    for row in rows.sort_values("sigma_test", kind="stable").to_dict("records"):
        is_matched = row["is_model"] and row["sigma_train"] == row["sigma_test"]
        name = "our model, trained on that noise" if is_matched else lines.label_of(row)
        name = name.partition(" (ks=")[0]
        column = f"sigma up to {text(row['sigma_test'])}"
        entries.append(Entry(name, column, row["value"], row["ci_low"], row["ci_high"]))
    if all(grid.values(key) == [value] for key, value in _THEIR_SETTING.items()):
        entries += [
            Entry(f"published: {name}", f"sigma up to {top}", loss)
            for name, losses in PUBLISHED.items()
            for top, loss in losses.items()
            if top in grid.sigmas
        ]
    words = lines.caption(
        grid,
        "Half the raw squared error at the last k, less that of ridge told each prompt's sigma.",
        "Published rows are from Table 1 of Vladymyrov et al. (arXiv 2402.14180).",
    )
    return [comparisons.table(grid, output, entries, words)]
