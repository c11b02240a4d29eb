"""Answering the paper's claims in words, in the sections that open the report."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from icl_noise.paper import table1
from icl_noise.paper.claims import CLAIMS, FINDINGS, Claim, HypothesisTest
from icl_noise.report import tables
from icl_noise.report.grid import MissingResults, ResultGrid
from icl_noise.report.labels import Caption
from icl_noise.report.options import View
from icl_noise.report.sweeps import FigureWriter, PageItem
from icl_noise.report.whole_store import ReportExtras, Section
from icl_noise.specs.settings import format_setting

_CONVERGED_BELOW = 0.05
"""An error on clean prompts at k = d. Garg et al.'s model, which the paper tests, has 0.02."""
_OUTCOMES = ("true", "false", "open")
_RULES = (
    "The claims are those of Cheng et al. (arXiv 2404.18191), and each answer is about the models "
    "that were run. A test is an effect, with a range that the claim needs. A part of a claim is "
    "true if the whole 90% interval of each of its tests is in range, false if that of any is "
    "outside, and otherwise open. The deciding number is the worst one for the claim. The ranges "
    "are our reading of words such as close, and some were chosen after results were seen. The "
    "baselines are the paper's: least squares, 3-NN and averaging. Within 2 of k = d, least "
    "squares has no reliable mean error and is left out. Intervals are not widened for the number "
    "of tests, and with one seed they cover prompts alone."
)
_OPENING_FIGURE = {
    "col": "sigma_test",
    "where": {"test_noise": "gaussian", "sigma_train": [0, 0.4, 1], "sigma_test": [0, 0.4, 1]},
    "baselines": "floor",
    "y_scale": "linear",
}


class Answer(NamedTuple):
    words: str
    deciding: str = ""
    models: str = ""
    tests: Sequence[HypothesisTest] = ()


def _join_with_and(values: Sequence[object]) -> str:
    *first, last = map(format_setting, values)
    return f"{', '.join(first)} and {last}" if first else last


def describe_outcomes(tests: Sequence[HypothesisTest], levels: str) -> str:
    """Say where a claim holds: "True near k = d. False at k = 100 for σ = 0.5 and 1"."""
    outcomes: dict[str, dict[object, set[str]]] = defaultdict(lambda: defaultdict(set))
    for test in tests:
        outcomes[test.where][test.level].add(test.outcome)
    parts: dict[str, list[str]] = {outcome: [] for outcome in _OUTCOMES}
    for where, by_level in outcomes.items():
        split = defaultdict(list)
        for level, at_level in by_level.items():
            split[next(word for word in ("false", "open", "true") if word in at_level)].append(
                level
            )
        for word, group in split.items():
            named = levels.format(_join_with_and(group)) if len(split) > 1 or not where else ""
            parts[word].append(f"{where} {named}".strip(" ,"))
    return " ".join(
        f"{word.title()} {', and '.join(group)}." for word, group in parts.items() if group
    )


def _format_effect(test: HypothesisTest) -> str:
    value, low, high = (f"{x:#.3g}".removesuffix(".") for x in test.effect)
    return f"{value} [{low}, {high}]"


def _format_bounds(test: HypothesisTest) -> str:
    bounds = {"above": test.least, "below": test.most}
    return ", ".join(f"{side} {at:.3g}" for side, at in bounds.items() if math.isfinite(at))


def _deciding_tests(tests: Sequence[HypothesisTest]) -> Iterator[str]:
    """Describe, for each outcome, the test that is worst for the claim."""

    def slack(test: HypothesisTest) -> float:
        if test.most == 0:
            return -test.effect.value
        value = max(test.effect.value, 1e-300)
        return min(value / test.least if test.least > 0 else math.inf, test.most / value)

    for outcome in _OUTCOMES:
        if alike := [test for test in tests if test.outcome == outcome]:
            worst = min(alike, key=slack)
            effect, bounds = _format_effect(worst), _format_bounds(worst)
            yield f"{outcome.title()}: {worst.what} = {effect}, needs {bounds}."


def _describe_models(grid: ResultGrid) -> str:
    # A shipped model is one training, whatever seeds were asked for.
    seeds = len(grid.values("seed")) if len({job.run_id for job in grid.jobs}) > 1 else 1
    facts = {
        f"{seeds} seeds" if seeds > 1 else "1 seed": True,
        "fine-tuned from one parent": grid.settings.get("train.init_from"),
        "branches of a clean trunk": grid.settings.get("train.clean_steps"),
        "packed tokens": "packed" in grid.values("recipe.read_in"),
    }
    return ", ".join(fact for fact, holds in facts.items() if holds)


def _explain_unsettled(grid: ResultGrid) -> str:
    """Say so if no model has converged. Noise hurts a half-trained model less than a trained one.

    The claims about size expect the smaller models to be weak, so the best size counts.
    """
    rows = grid.rows.query("is_model and task == 'linear' and sigma_train == sigma_test == 0")
    error = rows[rows.k == rows["task.dim"]].groupby("model").error.mean().min()
    if error > _CONVERGED_BELOW:
        return (
            f"Not settled: the best model has a clean error of {error:.2g} at k = d, where the "
            "paper's has 0.02 at d = 20."
        )
    return ""


def answer_claim(claim: Claim, whole: ResultGrid) -> Answer:
    try:
        grid = whole.where(**claim.setting)
        tests = list(claim.tests(grid))
    except MissingResults as missing_results:
        return Answer(f"Not tested: {missing_results}.")
    words = describe_outcomes(tests, claim.levels)
    if reason := _explain_unsettled(whole):
        words = f"{reason} Of these models: {words}"
    return Answer(words, " ".join(_deciding_tests(tests)), _describe_models(grid), tests)


def clean_error_of_ridge(dim: int, sigma: float) -> float:
    """Return the clean error at k = d of the optimal predictor for Gaussian noise of `sigma`."""
    xs = np.random.default_rng(0).standard_normal((2_000, dim, dim))
    return float(np.mean((sigma**2 / (np.linalg.eigvalsh(xs.mT @ xs) + sigma**2)) ** 2))


def _quote_errors(grid: ResultGrid) -> str:
    """Quote the errors behind the answer to a finding, under the heaviest Gaussian noise."""

    def error(line: ResultGrid, sigma: float, k: int, predictor: str | None = None) -> str:
        return f"{line.errors(sigma, predictor)[:, 0, k].mean():#.2g}"

    clean = grid.where(test_noise="gaussian", sigma_train=0)
    d, last = clean.settings["task.dim"], clean.settings["eval.points"] - 1
    sigma = grid.values("sigma_train")[-1]
    if sigma and len(grid.values("model")) > 1:
        raise MissingResults("these errors differ by size")
    if sigma:
        noisy = grid.where(sigma_train=sigma)
        return (
            f"At k = d = {d} and σ = {sigma:g}, noisy training takes the error from "
            f"{error(clean, sigma, d)} to {error(noisy, sigma, d)}; the best possible is "
            f"{error(clean, sigma, d, 'ridge')}. On clean prompts the error goes from "
            f"{error(clean, 0, d)} to {error(noisy, 0, d)}, where the best predictor for that "
            f"noise has {clean_error_of_ridge(d, sigma):#.2g}."
        )
    sigma = max(clean.settings["sigma_test"])
    return (
        f"Under Gaussian noise of σ = {sigma:g} the error is {error(clean, sigma, d)} at "
        f"k = d = {d} and {error(clean, sigma, last)} at k = {last}; the best possible are "
        f"{error(clean, sigma, d, 'ridge')} and {error(clean, sigma, last, 'ridge')}."
    )


def _answer_finding(finding: Claim, grids: Mapping[str, ResultGrid]) -> Iterator[str]:
    if not (names := [name for name in finding.experiments if name in grids]):
        yield f"Not tested: it needs experiment={next(iter(finding.experiments))}."
        return
    for name in names:
        answer, variant = answer_claim(finding, grids[name]), finding.experiments[name]
        yield f"{variant}: {answer.words}" if variant else answer.words
        if answer.tests:
            with suppress(MissingResults):
                yield _quote_errors(grids[name].where(**finding.setting))
            yield f"({answer.models}.)"
    yield finding.caveat


def _write_findings(grids: Mapping[str, ResultGrid], writer: FigureWriter) -> Section:
    words = [
        f"Finding {q.name}: {q.statement} {' '.join(_answer_finding(q, grids))}" for q in FINDINGS
    ]
    items = [PageItem(None, Caption(paragraph)) for paragraph in words]
    if name := next((name for name in ("fig3_finetuned", "fig4") if name in grids), None):
        with suppress(MissingResults):
            items += writer.write_view(
                "answers", grids[name], View.parse(_OPENING_FIGURE), "Gaussian noise"
            )
    return Section("answers", "The paper's two findings", items)


def write_opening(grids: Mapping[str, ResultGrid], writer: FigureWriter) -> list[Section]:
    """Write the findings and the claims. `grids` are finished, and keyed by experiment."""
    lines, numbers, folded, lacking = [], [], [], dict[str, None]()
    for claim in (*FINDINGS, *CLAIMS):
        if not claim.experiments.keys() & grids.keys():
            lacking |= dict.fromkeys(claim.experiments)
        for name, variant in claim.experiments.items():
            if name not in grids:
                continue
            answer = answer_claim(claim, grids[name])
            words = " ".join(filter(None, [variant and f"{variant}:", answer.words, claim.caveat]))
            lines.append((claim.name, claim.statement, words, answer.deciding, answer.models))
            numbers += [
                (claim.name, name, r.where, r.what, *r.effect, r.least, r.most, r.outcome)
                for r in answer.tests
            ]
            if test_rows := [
                (r.what, _format_effect(r), _format_bounds(r), r.outcome) for r in answer.tests
            ]:
                tests = pd.DataFrame(test_rows, columns=["test", "effect", "needs", "outcome"])
                folded.append(PageItem(tests, Caption(f"The tests of ({claim.name}), from {name}")))
    if not lines:
        return []
    table = pd.DataFrame(lines, columns=["claim", "says", "answer", "deciding numbers", "models"])
    effect = ["effect", "ci_low", "ci_high", "at_least", "at_most", "outcome"]
    checks = pd.DataFrame(numbers, columns=["claim", "experiment", "part", "check", *effect])
    writer.write_text("verdicts.md", tables.format_markdown(table))
    writer.write_text("verdicts.csv", tables.format_csv(checks))
    items = [PageItem(table, Caption(_RULES))]
    if lacking:
        items.append(PageItem(None, Caption(f"Other claims need experiment={','.join(lacking)}.")))
    claims = Section("claims", "An answer to each claim", items, folded=folded)
    return [_write_findings(grids, writer), claims]


PAPER_EXTRAS = ReportExtras({"table1": table1.write_table}, write_opening)
