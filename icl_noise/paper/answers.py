"""Answering the paper's claims in words, in a table of the report."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from icl_noise.paper.claims import PAPERS_CLAIMS, Claim, HypothesisTest
from icl_noise.paper.size import SIZE_CLAIM
from icl_noise.report import tables
from icl_noise.report.grid import MissingResults, ResultGrid
from icl_noise.report.labels import Caption
from icl_noise.report.sweeps import FigureWriter, PageItem
from icl_noise.report.whole_store import Section
from icl_noise.specs.settings import format_setting

_OUTCOMES = ("true", "false", "open")
_RULES = (
    "The claims are those of Cheng et al. (arXiv 2404.18191), and each answer is about the models "
    "that were run. A test is an effect, with a range that the claim needs. A part of a claim is "
    "true if the whole 90% interval of each of its tests is in range, false if that of any is "
    "outside, and otherwise open. The deciding number is the worst one for the claim. The ranges "
    "are our reading of words such as close, and some were chosen after results were seen. Claim "
    "3 is our own, and its ranges were fixed before its models were trained. The "
    "baselines are the paper's: least squares, 3-NN and averaging. Within 2 of k = d, least "
    "squares has no reliable mean error and is left out. Intervals are not widened for the number "
    "of tests, and with one seed they cover prompts alone."
)
CLAIMS = {claim.name: claim for claim in (*PAPERS_CLAIMS, SIZE_CLAIM)}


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


def format_effect(test: HypothesisTest) -> str:
    value, low, high = (f"{x:#.3g}".removesuffix(".") for x in test.effect)
    return f"{value} [{low}, {high}]"


def _format_bounds(test: HypothesisTest) -> str:
    bounds = {"above": test.least, "below": test.most}
    return ", ".join(f"{side} {at:.3g}" for side, at in bounds.items() if math.isfinite(at))


def _describe_deciding_tests(tests: Sequence[HypothesisTest]) -> Iterator[str]:
    """Describe, for each outcome, the test that is worst for the claim."""

    def slack(test: HypothesisTest) -> float:
        if test.most == 0:
            return -test.effect.value
        value = max(test.effect.value, 1e-300)
        return min(value / test.least if test.least > 0 else math.inf, test.most / value)

    for outcome in _OUTCOMES:
        if alike := [test for test in tests if test.outcome == outcome]:
            worst = min(alike, key=slack)
            effect, bounds = format_effect(worst), _format_bounds(worst)
            yield f"{outcome.title()}: {worst.what} = {effect}, needs {bounds}."


def describe_models(grid: ResultGrid) -> str:
    """Say what limits an answer. A half-trained model is hurt less by noise, so say its error."""
    # A shipped model is one training, whatever seeds were asked for. Sizes count by the fewest.
    is_one_model = len({job.run_id for job in grid.jobs}) == 1
    seeds = 1 if is_one_model else grid.rows.groupby("model").seed.nunique().min()
    rows = grid.rows.query("is_model and task == 'linear' and sigma_train == sigma_test == 0")
    at_d = rows[rows.k == rows["task.dim"]]
    errors = at_d.groupby(["model", "train.steps", "task.dim"]).error.mean()
    span = " to ".join(dict.fromkeys(f"{error:.2g}" for error in (errors.min(), errors.max())))
    facts = {
        f"{seeds} seeds" if seeds > 1 else "1 seed": True,
        "fine-tuned from one parent": grid.settings.get("train.init_from"),
        "branches of a clean trunk": grid.settings.get("train.clean_steps"),
        "packed tokens": "packed" in grid.values("recipe.read_in"),
        f"a clean error of {span} at k = d after clean training": len(errors),
    }
    return ", ".join(fact for fact, holds in facts.items() if holds)


def answer_claim(claim: Claim, grid: ResultGrid) -> Answer:
    try:
        tests = list(claim.tests(grid.where(**claim.setting)))
    except MissingResults as error:
        return Answer(f"Not tested: {error}.")
    words = describe_outcomes(tests, claim.levels)
    return Answer(words, " ".join(_describe_deciding_tests(tests)), describe_models(grid), tests)


def write_answers(grids: Mapping[str, ResultGrid], writer: FigureWriter) -> list[Section]:
    """Write an answer to each claim that `grids` can test. Their keys are experiments."""
    lines, numbers, folded, lacking = [], [], [], dict[str, None]()
    for _, claim in sorted(CLAIMS.items()):
        if not claim.experiments.keys() & grids.keys():
            lacking |= dict.fromkeys(claim.experiments)
        for name, variant in claim.experiments.items():
            if name not in grids:
                continue
            answer = answer_claim(claim, grids[name])
            words = " ".join(filter(None, [variant and f"{variant}:", answer.words, claim.caveat]))
            lines.append((claim.name, claim.statement, words, answer.deciding, answer.models))
            numbers += [
                (claim.name, name, t.where, t.what, *t.effect, t.least, t.most, t.outcome)
                for t in answer.tests
            ]
            rows = [(t.what, format_effect(t), _format_bounds(t), t.outcome) for t in answer.tests]
            if rows:
                tests = pd.DataFrame(rows, columns=["test", "effect", "needs", "outcome"])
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
    return [Section("claims", "An answer to each claim", items, folded=folded)]
