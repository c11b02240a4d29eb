"""Table 1 and the verdicts, as text for readers and as numbers for programs."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from icl_noise.report.claims.verdicts import Check, Verdict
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
        meanings += " (authors): scored against the noisy label, with uniform noise U(0, sigma)."
    return (
        f"{meanings} Brackets are 90% intervals over {grid.covered}. < marks a criterion met "
        "nowhere in the searched range, and > one still met at its top."
    )


def _effect(check: Check) -> str:
    value, low, high = (f"{x:.3g}" for x in check.effect)
    if not math.isfinite(check.effect.value) or check.effect.value == 0:
        return f"out of range [{low}, {high}]"
    return f"{value} [{low}, {high}]"


def _tally(verdict: Verdict) -> str:
    outcomes = [check.outcome for check in verdict.checks]
    return " / ".join(str(outcomes.count(kind)) for kind in ("holds", "fails", "inconclusive"))


def verdict_table(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    rows = []
    for verdict in verdicts:
        check, claim = verdict.decisive, verdict.claim
        effect = [f"{check.what} = {_effect(check)}, needs {check.needs}"] if check else []
        why = "; ".join(filter(None, [*effect, verdict.note]))
        rows.append((claim.name, claim.says, verdict.outcome, _tally(verdict), why))
    header = ["claim", "says", "verdict", "checks: hold / fail / open", "deciding effect [90%]"]
    return pd.DataFrame(rows, columns=header)


def check_table(verdict: Verdict) -> pd.DataFrame:
    rows = [
        (check.what, _effect(check), check.needs, check.outcome, check.doubt)
        for check in (*verdict.checks, *verdict.others)
    ]
    table = pd.DataFrame(rows, columns=["check", "effect [90%]", "needs", "outcome", "note"])
    return table if table.note.any() else table.drop(columns="note")


def check_numbers(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    rows = [
        (v.claim.name, v.outcome, c.what, *c.effect, c.least, c.most, c.outcome, c.doubt)
        for v in verdicts
        for c in (*v.checks, *v.others)
    ]
    effect = ["effect", "ci_low", "ci_high", "at_least", "at_most"]
    return pd.DataFrame(rows, columns=["claim", "verdict", "check", *effect, "outcome", "note"])
