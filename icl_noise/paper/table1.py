"""Table 1: the stored searches for a threshold, beside the paper's values."""

import pandas as pd

from icl_noise.report import labels
from icl_noise.report.grid import ResultGrid
from icl_noise.report.sweeps import FigureWriter, PageItem

PAPER = {
    "gaussian": 0.45,
    "uniform": 1.10,
    "exponential": 0.39,
    "poisson": 0.43,
    "multiplicative": 0.23,
    "salt_pepper": 0.22,
}
_CRITERIA = {
    "satisfactory": "error at the last k is at most 0.5",
    "beats_baselines": "error at the last k is below all of least squares, 3-NN, averaging, zero",
    "comparable": "error averaged over k is at most 1.1 times that without noise",
    "raw": "squared error at the last k, not divided by E[f(x)^2], is at most 0.5",
}
_COLUMNS = ["conventions", "test_noise", "criterion", "paper", "sigma", "ci_low", "ci_high"]


def write_table(grid: ResultGrid, writer: FigureWriter, title: str) -> list[PageItem]:
    numbers, lines = [], dict[str, dict[str, str]]()
    for conventions in grid.values("conventions"):
        for noise in grid.values("test_noise"):
            jobs = grid.where(conventions=conventions, test_noise=noise)
            published = f"{PAPER[noise]:.2f}" if noise in PAPER else ""
            cells = lines.setdefault(
                noise, {"noise": labels.format_name(noise), "paper": published}
            )
            for criterion in jobs.read_searches(jobs.jobs[0]):
                estimate = jobs.threshold(criterion)
                column = labels.format_name(criterion)
                cells[column if conventions == "ours" else f"{column} ({conventions})"] = str(
                    estimate
                )
                sigmas = (PAPER.get(noise), *estimate.sigma, estimate.low, estimate.high)
                numbers.append((conventions, noise, criterion, *sigmas, str(estimate)))
    rows = pd.DataFrame(numbers, columns=[*_COLUMNS, "searched_from", "searched_to", "as_text"])
    notes = [f"{labels.format_name(name)}: {_CRITERIA[name]}." for name in rows.criterion.unique()]
    if "authors" in grid.values("conventions"):
        shown = grid.where(conventions="authors").settings["eval.points"] - 1
        notes.append(
            "(authors): scored against the noisy label, with uniform noise U(0, σ) and "
            f"{shown} demonstrations."
        )
    notes.append(
        f"Brackets are 90% intervals over {grid.describe_sampling_units()}. < marks a criterion "
        "met nowhere in the searched range, and > one still met at its top."
    )
    table = PageItem(
        pd.DataFrame(lines.values()).fillna(""), labels.make_caption(grid, [title, *notes])
    )
    writer.write_tables("table1", rows, [table])
    return [table]
