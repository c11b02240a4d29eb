"""The report: one HTML page that loads nothing else."""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from icl_noise.report.claims.catalogue import RULES
from icl_noise.report.claims.verdicts import Verdict
from icl_noise.report.exhibits import Exhibit
from icl_noise.report.labels import one_line
from icl_noise.report.markup import Best
from icl_noise.report.paper.layouts import TITLES
from icl_noise.report.paper.tables import reading_table, verdict_table
from icl_noise.report.studies.lines import TITLES as STUDY_TITLES


class Paper(NamedTuple):
    """The named experiments' part of the page."""

    scales: Sequence[str]
    exhibits: Mapping[str, Sequence[Exhibit]]
    verdicts: Sequence[Verdict]


class SweepPage(NamedTuple):
    id: str
    name: str
    command: str
    exhibits: Sequence[Exhibit]
    note: str = ""


def page(paper: Paper | None, sweeps: Sequence[SweepPage] = ()) -> str:
    loader = PackageLoader("icl_noise.report", "")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters |= {"base64": lambda data: base64.b64encode(data).decode()}
    pages.filters |= {"readings": reading_table, "verdicts": verdict_table, "one_line": one_line}
    pages.tests["table"] = lambda body: isinstance(body, pd.DataFrame)
    pages.tests["best"] = lambda cell: isinstance(cell, Best)
    template = pages.get_template("page.html.jinja")
    return template.render(paper=paper, sweeps=sweeps, titles=TITLES | STUDY_TITLES, rules=RULES)
