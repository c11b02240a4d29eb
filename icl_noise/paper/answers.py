"""From a claim's readings to an answer in words, and the sections that open the report."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from icl_noise.paper import table1
from icl_noise.paper.claims import CLAIMS, QUESTIONS, SIZES, Claim, Reading
from icl_noise.report import tables
from icl_noise.report.grid import Absent, Grid
from icl_noise.report.options import View
from icl_noise.report.sweeps import Exhibit, Output
from icl_noise.report.whole_store import Additions, Section
from icl_noise.specs.settings import text

_WEAK = 0.05
"""An error on clean prompts at k = d. Garg et al.'s model, which the paper tests, has 0.02."""
_AUTHORS_EXCESS = 1.74 / 1.36
"""The final loss of the authors' own clean training, at d = 5, over the best possible."""
_OUTCOMES = ("true", "false", "open")
_RULES = (
    "The claims are those of Cheng et al. (arXiv 2404.18191), and an answer is about the models "
    "that were run. A reading is an effect, with a range that the claim needs. A part of a claim "
    "is true if the whole 90% interval of each of its readings is in range, false if that of any "
    "is outside, and otherwise open. The deciding number of an outcome is its worst for the claim. "
    "Ranges and parts are our reading of words such as close, and some were chosen after results "
    "were seen. The baselines are the paper's: least squares, 3-NN and averaging. Near k = d, that "
    "is within 1 of d, least squares has no finite mean error, so there the best baseline is "
    "another. Intervals are not widened for the number of readings, and with one seed they cover "
    "prompts alone."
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
    readings: Sequence[Reading] = ()


def _listed(values: Sequence[object]) -> str:
    *first, last = map(text, values)
    return f"{', '.join(first)} and {last}" if first else last


def in_words(readings: Sequence[Reading], levels: str) -> str:
    """Such as "True near k = d. False at k = 100 for σ = 0.5 and 1."."""
    outcomes: dict[str, dict[object, set[str]]] = defaultdict(lambda: defaultdict(set))
    for reading in readings:
        outcomes[reading.where][reading.level].add(reading.outcome)
    parts: dict[str, list[str]] = {outcome: [] for outcome in _OUTCOMES}
    for where, by_level in outcomes.items():
        split = defaultdict(list)
        for level, found in by_level.items():
            split[next(word for word in ("false", "open", "true") if word in found)].append(level)
        for word, own in split.items():
            named = levels.format(_listed(own)) if len(split) > 1 or not where else ""
            parts[word].append(f"{where} {named}".strip(" ,"))
    return " ".join(f"{word.title()} {', and '.join(own)}." for word, own in parts.items() if own)


def _effect(reading: Reading) -> str:
    value, low, high = (f"{x:#.3g}".removesuffix(".") for x in reading.effect)
    return f"{value} [{low}, {high}]"


def _needs(reading: Reading) -> str:
    bounds = {"above": reading.least, "below": reading.most}
    return ", ".join(f"{side} {at:.3g}" for side, at in bounds.items() if math.isfinite(at))


def _deciding(readings: Sequence[Reading]) -> Iterator[str]:
    """For each outcome, the reading that is worst for the claim."""

    def slack(reading: Reading) -> float:
        if reading.most == 0:
            return -reading.effect.value
        value = max(reading.effect.value, 1e-300)
        return min(value / reading.least if reading.least > 0 else math.inf, reading.most / value)

    for outcome in _OUTCOMES:
        if alike := [reading for reading in readings if reading.outcome == outcome]:
            worst = min(alike, key=slack)
            yield f"{outcome.title()}: {worst.what} = {_effect(worst)}, needs {_needs(worst)}."


def _models(grid: Grid) -> str:
    # A shipped model is one training, whatever seeds were asked for.
    seeds = len(grid.values("seed")) if len({job.run_id for job in grid.jobs}) > 1 else 1
    facts = {
        f"{seeds} seed{'s' * (seeds > 1)}": True,
        "fine-tuned from one parent": grid.settings.get("train.init_from"),
        "branches of a clean trunk": grid.settings.get("train.clean_steps"),
        "packed tokens": "packed" in grid.values("recipe.read_in"),
    }
    return ", ".join(fact for fact, holds in facts.items() if holds)


def _why_unsettled(grid: Grid) -> str:
    """A half-trained model is hurt less by noise than the model that it becomes.

    The claims about size expect the smaller models to be weak, so the best size counts.
    """
    rows = grid.rows[grid.rows.is_model & (grid.rows.task == "linear")]
    rows = rows[(rows.sigma_train == 0) & (rows.sigma_test == 0)]
    dim = rows["task.dim"].astype(float)
    start = "Not settled: the models are half-trained, and the best has"
    if (error := rows[(dim == 20) & (rows.k == 20)].groupby("model").error.max().min()) > _WEAK:
        return f"{start} a clean error of {error:.2g} at k = d, where the paper's has 0.02."
    rows = rows.assign(floor=(1 - rows.k / dim).clip(lower=0))[rows.k <= 2 * dim]
    sums = rows.groupby(["model", "task.dim"])[["error", "floor"]].sum()
    if (excess := (sums.error / sums.floor).groupby("model").max().min()) > _AUTHORS_EXCESS:
        authors = f"the authors' own training has {_AUTHORS_EXCESS:.2f}"
        return f"{start} {excess:.2f} times the least possible clean loss, where {authors}."
    return ""


def answer(claim: Claim, whole: Grid) -> Answer:
    try:
        readings = list(claim.readings(grid := whole.where(**claim.setting)))
    except Absent as absent:
        return Answer(f"Not tested: {absent}.")
    words = in_words(readings, claim.levels)
    if why := _why_unsettled(whole):
        words = f"{why} Of these models: {words}"
    return Answer(words, " ".join(_deciding(readings)), _models(grid), readings)


def cost_to_ridge(dim: int, sigma: float) -> float:
    """At k = d, the error on clean prompts of the best predictor for noise of this sigma."""
    xs = np.random.default_rng(0).standard_normal((2_000, dim, dim))
    return float(np.mean((sigma**2 / (np.linalg.eigvalsh(xs.mT @ xs) + sigma**2)) ** 2))


def _in_numbers(grid: Grid) -> str:
    """The errors behind the answer to a question, under the heaviest Gaussian noise."""

    def error(line: Grid, sigma: float, k: int, predictor: str | None = None) -> str:
        return f"{line.errors(sigma, predictor)[:, 0, k].mean():#.2g}"

    clean = grid.where(test_noise="gaussian", sigma_train=0)
    d, last = clean.settings["task.dim"], clean.settings["eval.points"] - 1
    if (sigma := grid.values("sigma_train")[-1]) and len(grid.values("model")) > 1:

        def by_size(tested: float) -> str:
            lines = {m: [grid.where(model=m, sigma_train=s) for s in (0, sigma)] for m in SIZES}
            errors = {m: [error(line, tested, d) for line in own] for m, own in lines.items()}
            return _listed([f"from {old} to {new} ({m})" for m, (old, new) in errors.items()])

        return (
            f"At k = d = {d} and σ = {sigma:g}, noisy training takes the error {by_size(sigma)}. "
            f"On clean prompts the error goes {by_size(0)}."
        )
    if sigma:
        noisy = grid.where(sigma_train=sigma)
        return (
            f"At k = d = {d} and σ = {sigma:g}, noisy training takes the error from "
            f"{error(clean, sigma, d)} to {error(noisy, sigma, d)}; the best possible is "
            f"{error(clean, sigma, d, 'ridge')}. On clean prompts the error goes from "
            f"{error(clean, 0, d)} to {error(noisy, 0, d)}, where the best predictor for that "
            f"noise has {cost_to_ridge(d, sigma):#.2g}."
        )
    sigma = max(clean.settings["sigma_test"])
    return (
        f"Under Gaussian noise of σ = {sigma:g} the error is {error(clean, sigma, d)} at "
        f"k = d = {d} and {error(clean, sigma, last)} at k = {last}; the best possible are "
        f"{error(clean, sigma, d, 'ridge')} and {error(clean, sigma, last, 'ridge')}."
    )


def _reply(question: Claim, grids: Mapping[str, Grid]) -> Iterator[str]:
    if not (names := [name for name in question.experiments if name in grids]):
        yield f"Not tested: it needs experiment={next(iter(question.experiments))}."
    for name in names:
        found, variant = answer(question, grids[name]), question.experiments[name]
        yield f"{variant}: {found.words}" if variant else found.words
        if found.readings:
            with suppress(Absent):
                yield _in_numbers(grids[name].where(**question.setting))
            yield f"({found.models}.)"
    if names:
        yield question.caveat


def _two_answers(grids: Mapping[str, Grid], output: Output) -> Section:
    words = [f"Finding {q.name}: {q.says} {' '.join(_reply(q, grids))}" for q in QUESTIONS]
    shown = [Exhibit(None, paragraph) for paragraph in words]
    if name := next((name for name in ("fig3_finetuned", "fig4") if name in grids), None):
        with suppress(Absent):
            shown += output.view("answers", grids[name], View.of(_OPENING_FIGURE), "Gaussian noise")
    return Section("answers", "The paper's two findings", shown)


def opening(grids: Mapping[str, Grid], output: Output) -> list[Section]:
    """`grids` are finished, and keyed by experiment."""
    lines, numbers, folded, lacking = [], [], [], dict[str, None]()
    for claim in (*QUESTIONS, *CLAIMS):
        for name, variant in claim.experiments.items():
            if name not in grids:
                lacking[name] = None
                continue
            found = answer(claim, grids[name])
            words = " ".join(filter(None, [variant and f"{variant}:", found.words, claim.caveat]))
            lines.append((claim.name, claim.says, words, found.deciding, found.models))
            numbers += [
                (claim.name, name, r.where, r.what, *r.effect, r.least, r.most, r.outcome)
                for r in found.readings
            ]
            if shown := [(r.what, _effect(r), _needs(r), r.outcome) for r in found.readings]:
                readings = pd.DataFrame(shown, columns=["reading", "effect", "needs", "outcome"])
                folded.append(Exhibit(readings, f"The readings of ({claim.name}), from {name}"))
    if not lines:
        return []
    table = pd.DataFrame(lines, columns=["claim", "says", "answer", "deciding numbers", "models"])
    effect = ["effect", "ci_low", "ci_high", "at_least", "at_most", "outcome"]
    checks = pd.DataFrame(numbers, columns=["claim", "experiment", "part", "check", *effect])
    output.text("verdicts.md", tables.markdown(table))
    output.text("verdicts.csv", tables.csv(checks))
    exhibits = [Exhibit(table, _RULES)]
    if lacking:
        exhibits.append(Exhibit(None, f"Other claims need experiment={','.join(lacking)}."))
    claims = Section("claims", "An answer to each claim", exhibits, folded=folded)
    return [_two_answers(grids, output), claims]


ADDITIONS = Additions({"table1": table1.write}, opening)
