"""Table 1 and the verdicts, as text for readers and as numbers for programs."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from icl_noise.report.claims.checks import Check
from icl_noise.report.claims.verdicts import Judged, Verdict
from icl_noise.report.grid import Grid
from icl_noise.report.thresholds import CRITERIA, PAPER, Threshold, threshold


def _searches(grid: Grid) -> Iterator[tuple[str, str, str, Threshold]]:
    for conventions in grid.values("conventions"):
        for noise in grid.values("test_noise"):
            line = grid.where(conventions=conventions, test_noise=noise)
            for criterion in line.source.thresholds(line.jobs[0]):
                yield conventions, noise, criterion, threshold(line, criterion)


def threshold_numbers(grid: Grid) -> pd.DataFrame:
    columns = ["conventions", "test_noise", "criterion", "paper", "sigma", "ci_low", "ci_high"]
    rows = [
        (conventions, noise, criterion, PAPER.get(noise), *t.sigma, t.low, t.high, str(t))
        for conventions, noise, criterion, t in _searches(grid)
    ]
    return pd.DataFrame(rows, columns=[*columns, "searched_from", "searched_to", "as_text"])


def threshold_table(grid: Grid) -> pd.DataFrame:
    rows = {
        noise: {"noise": noise, "paper": f"{PAPER[noise]:.2f}" if noise in PAPER else ""}
        for noise in grid.values("test_noise")
    }
    for conventions, noise, criterion, found in _searches(grid):
        column = criterion if conventions == "ours" else f"{criterion} ({conventions})"
        rows[noise][column] = str(found)
    return pd.DataFrame(rows.values())


def threshold_note(grid: Grid) -> str:
    used = {criterion for _, _, criterion, _ in _searches(grid)}
    meanings = " ".join(f"{name}: {CRITERIA[name]}." for name in CRITERIA if name in used)
    if "authors" in grid.values("conventions"):
        shown = grid.where(conventions="authors").settings["eval.points"] - 1
        meanings += (
            " (authors): scored against the noisy label, with uniform noise U(0, sigma) and "
            f"{shown} demonstrations."
        )
    return (
        f"{meanings} Brackets are 90% intervals over {grid.covered}. < marks a criterion met "
        "nowhere in the searched range, and > one still met at its top."
    )


def _effect(check: Check) -> str:
    value, low, high = (f"{x:.3g}" for x in check.effect)
    if not math.isfinite(check.effect.value) or check.effect.value == 0:
        return f"out of range [{low}, {high}]"
    return f"{value} [{low}, {high}]"


def _deciding(judged: Judged) -> str:
    check = judged.decisive
    effect = [f"{check.what} = {_effect(check)}, needs {check.needs}"] if check else []
    return "; ".join(filter(None, [*effect, judged.note]))


def _tally(verdict: Verdict) -> str:
    outcomes = [one.outcome for one in verdict.readings if one.outcome != "unfair"]
    held, failed = outcomes.count("holds"), outcomes.count("fails")
    return f"{held} / {failed} / {len(outcomes) - held - failed}"


def verdict_table(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    rows = [
        (
            v.claim.name,
            v.claim.says,
            v.outcome,
            v.note,
            _tally(v),
            str(max(one.trainings for one in v.readings)),
        )
        for v in verdicts
    ]
    header = ["claim", "says", "verdict", "why", "readings: hold / fail / open", "seeds"]
    return pd.DataFrame(rows, columns=header)


def reading_table(verdict: Verdict) -> pd.DataFrame:
    rows = [(one.name or "the only one", one.outcome, _deciding(one)) for one in verdict.readings]
    return pd.DataFrame(rows, columns=["reading", "outcome", "deciding effect [90%]"])


def check_numbers(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    rows = [
        (
            v.claim.name,
            v.outcome,
            c.what,
            *c.effect,
            c.least,
            c.most,
            c.outcome,
            c.note,
            one.name,
            one.outcome,
        )
        for v in verdicts
        for one in v.readings
        for c in one.checks
    ]
    check = ["check", "effect", "ci_low", "ci_high", "at_least", "at_most", "outcome", "note"]
    return pd.DataFrame(rows, columns=["claim", "verdict", *check, "reading", "reading_outcome"])
