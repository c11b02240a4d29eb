"""The report: one HTML page that loads nothing else."""

import base64
from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

from icl_noise.report.claims.catalogue import RULES
from icl_noise.report.claims.verdicts import Verdict
from icl_noise.report.exhibits import Exhibit
from icl_noise.report.paper.layouts import TITLES
from icl_noise.report.paper.tables import check_table, verdict_table
from icl_noise.report.studies.lines import TITLES as STUDY_TITLES

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1b1b; background: #fff;
       max-width: 72rem; margin: 0 auto; padding: 1rem; }
p { max-width: 50rem; }
nav a { margin-right: .8rem; white-space: nowrap; }
h2 { margin-top: 2.5rem; }
img { max-width: 100%; height: auto; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .3rem .7rem;
         border-bottom: 1px solid #ddd; }
td:first-child { white-space: nowrap; }
.holds, .fails, .inconclusive { font-weight: 600; }
.holds { color: #00684a; } .fails { color: #b3261e; } .inconclusive { color: #6b5b00; }
details { margin: .5rem 0; } summary { cursor: pointer; }
code { overflow-wrap: anywhere; }
"""
_OUTCOMES = ("holds", "fails", "inconclusive")


def _outcome(words: str) -> str:
    return f'<span class="{words}">{words}</span>' if words in _OUTCOMES else escape(words)


def _table(table: pd.DataFrame) -> str:
    header = "".join(f'<th scope="col">{escape(name)}</th>' for name in table.columns)
    rows = "".join(
        f"<tr>{''.join(f'<td>{_outcome(cell)}</td>' for cell in row)}</tr>\n"
        for row in table.fillna("").to_numpy()
    )
    return f'<div class="wide"><table><thead><tr>{header}</tr></thead>\n{rows}</table></div>'


def _exhibit(exhibit: Exhibit) -> str:
    if isinstance(exhibit.body, bytes):
        source = f"data:image/png;base64,{base64.b64encode(exhibit.body).decode()}"
        return f'<img alt="{escape(exhibit.caption)}" src="{source}">'
    return f"{_table(exhibit.body)}<p>{escape(exhibit.caption)}</p>"


def _details(verdict: Verdict) -> str:
    claim = verdict.claim
    body = _table(check_table(verdict)) if verdict.checks else f"<p>{escape(verdict.note)}</p>"
    return (
        f"<details><summary>({claim.name}) {escape(claim.says)} {_outcome(verdict.outcome)}"
        f"</summary><p>Test: {escape(claim.test)}</p>{body}</details>"
    )


def page(scale: str, exhibits: Mapping[str, Sequence[Exhibit]], verdicts: Sequence[Verdict]) -> str:
    title = f"In-context learning with noisy labels, at scale {escape(scale)}"
    titles = TITLES | STUDY_TITLES
    links = "".join(f'<a href="#{name}">{titles[name].split(".")[0]}</a> ' for name in titles)
    parts = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{_STYLE}</style></head>',
        f"<body><h1>{title}</h1>",
        "<p>A reproduction of Cheng et al., “Exploring the Robustness of In-Context Learning with "
        "Noisy Labels” (arXiv 2404.18191). Each caption says how it departs from the paper. "
        "Transfer, shrinkage and influence go beyond it. "
        "Predicting zero scores an error of 1.</p>",
        f'<nav><a href="#verdicts">Verdicts</a> {links}</nav>',
        f'<h2 id="verdicts">Verdicts</h2><p>{escape(RULES)}</p>{_table(verdict_table(verdicts))}',
    ]
    for name, heading in titles.items():
        absent = (
            f"<p>Not in this report: it needs <code>experiment={name}</code> at this scale.</p>"
        )
        parts += [f'<h2 id="{name}">{escape(heading)}</h2>']
        parts += map(_exhibit, exhibits[name]) if name in exhibits else [absent]
        parts += [_details(verdict) for verdict in verdicts if verdict.claim.experiment == name]
    return "\n".join([*parts, "</body></html>\n"])
