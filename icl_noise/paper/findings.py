"""The four questions that open the report, each answered from the store's own results."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from icl_noise.paper import size, table1
from icl_noise.paper.answers import answer_claim, describe_models, format_effect, write_answers
from icl_noise.paper.claims import GAUSSIAN
from icl_noise.report.grid import MissingResults, ResultGrid
from icl_noise.report.labels import Caption
from icl_noise.report.options import View
from icl_noise.report.sweeps import FigureWriter, PageItem
from icl_noise.report.whole_store import ReportExtras, Section

TABLES_TUNED_ON = ["diabetes", "wine", "iris"]
"""The table prior was chosen on these, so they are left out of what is said about real tables."""
TABLE_KS = [10, 20, 30, 40]


def _mean_error(jobs: ResultGrid, sigma: float, k: int, predictor: str | None = None) -> float:
    return float(jobs.errors(sigma, predictor)[:, 0, k].mean())


def _describe_clean_training(grid: ResultGrid) -> str:
    jobs = grid.where(task="linear", test_noise="gaussian", sigma_train=0)
    d, sigma = jobs.settings["task.dim"], max(jobs.settings["sigma_test"])
    if jobs.settings["eval.points"] <= 2 * d:
        raise MissingResults("it needs 2d demonstrations")
    return (
        f"Under Gaussian noise of σ = {sigma:g} the error at k = {2 * d} is "
        f"{_mean_error(jobs, sigma, 2 * d):#.2g}. At k = d = {d} it is "
        f"{_mean_error(jobs, sigma, d):#.2g}, where the optimal error is "
        f"{_mean_error(jobs, sigma, d, 'ridge'):#.2g}. The paper asks for at most 0.5."
    )


def _describe_noisy_training(grid: ResultGrid) -> str:
    jobs = grid.where(**GAUSSIAN)
    d, sigma = jobs.settings["task.dim"], jobs.values("sigma_train")[-1]
    clean, noisy = jobs.where(sigma_train=0), jobs.where(sigma_train=sigma)
    (ridge,) = size.compute_ridge_errors(d, d, [sigma**2], sigma=0)
    return (
        f"At k = d = {d} and σ = {sigma:g}, noisy training takes the error from "
        f"{_mean_error(clean, sigma, d):#.2g} to {_mean_error(noisy, sigma, d):#.2g}, and the "
        f"optimal error is {_mean_error(clean, sigma, d, 'ridge'):#.2g}. On clean prompts the "
        f"error goes from {_mean_error(clean, 0, d):#.2g} to {_mean_error(noisy, 0, d):#.2g}, "
        f"where the optimal predictor for that noise has {ridge:#.2g}."
    )


def _describe_size(grid: ResultGrid) -> str:
    answer = answer_claim(size.SIZE_CLAIM, grid)
    matched = [f"{test.what} is {format_effect(test)}." for test in answer.tests if test.level]
    return " ".join([*matched, answer.words])


def _describe_real_tables(grid: ResultGrid) -> str:
    """Compare the models that trained with all the prior's label noise and with none."""
    control = grid.where(**{"task.unexplained": 0})
    noisy = grid.where(sigma_train=1, model=control.settings["model"])

    def log_error(jobs: ResultGrid, predictor: str) -> float:
        rows = jobs.rows[~jobs.rows["test_task.name"].isin(TABLES_TUNED_ON)]
        rows = rows[(rows.predictor == predictor) & rows.k.isin(TABLE_KS)]
        if rows.empty:
            raise MissingResults(f"{predictor} was not run on a held-out table")
        return float(np.log(rows.error).mean())

    network = log_error(noisy, "transformer")
    over_control = np.exp(network - log_error(control, "transformer"))
    over_ridge = np.exp(network - log_error(noisy, "bayesian_ridge"))
    return (
        f"On the held-out tables, training with label noise gives {over_control:.2f} times the "
        f"error of the same training without it, and {over_ridge:.2f} times that of a Bayesian "
        "ridge. These are geometric means over the tables, test noises, seeds and values of k."
    )


class Finding(NamedTuple):
    stem: str
    """The name of its figure."""
    question: str
    experiment: str
    describe: Callable[[ResultGrid], str]
    where: Mapping[str, object] | None = None
    """Selects the results for a figure of its own. Without it, the experiment draws the figure."""


FINDINGS = (
    Finding(
        "clean_training",
        "Is a model that trained on clean labels robust to noisy demonstrations?",
        "fig4",
        _describe_clean_training,
        {"test_noise": "gaussian", "sigma_test": [0.2, 0.5, 1]},
    ),
    Finding(
        "answers",
        "Does training on noisy labels make a model more robust?",
        "fig3_finetuned",
        _describe_noisy_training,
        {"sigma_train": [0, 0.4, 1], "sigma_test": [0, 0.4, 1]},
    ),
    Finding(
        "size_and_length",
        "Does a model's size decide its robustness, or how well it has learned the clean task?",
        "size_and_length",
        _describe_size,
    ),
    Finding(
        "real_data",
        "Does noisy training carry over to real tables?",
        "real_data",
        _describe_real_tables,
    ),
)


def _write_finding(finding: Finding, grid: ResultGrid, writer: FigureWriter) -> Section:
    try:
        words = f"{finding.describe(grid)} The models: {describe_models(grid)}."
        if finding.where:
            options = {"col": "sigma_test", "baselines": "floor", "y_scale": "linear"}
            writer.write_view(finding.stem, grid, View.parse(options | {"where": finding.where}))
    except MissingResults as error:
        words = f"Not answered: {error}."
    items = [PageItem(None, Caption(words))]
    if finding.stem in writer.figures:
        items.append(writer.figures[finding.stem])
    return Section(finding.stem, finding.question, items, is_finding=True)


def _write_opening(grids: Mapping[str, ResultGrid], writer: FigureWriter) -> list[Section]:
    findings = [finding for finding in FINDINGS if finding.experiment in grids]
    sections = [_write_finding(finding, grids[finding.experiment], writer) for finding in findings]
    return sections + write_answers(grids, writer)


PAPER_EXTRAS = ReportExtras(
    {"table1": table1.write_table, "size_and_length": size.write_figure}, _write_opening
)
