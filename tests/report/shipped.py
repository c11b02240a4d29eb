"""The numbers of the report that `outputs/reference` gives, without the cost of its drawings."""

from functools import cache

import pandas as pd

from icl_noise.report.claims.catalogue import CLAIMS
from icl_noise.report.claims.verdicts import judge
from icl_noise.report.exhibits import Exhibit
from icl_noise.report.paper.exhibits import WRITERS
from icl_noise.report.paper.tables import check_numbers
from tests.helpers import REFERENCE, grids_in


class _Numbers(dict):
    """Stands in for an `Output`."""

    def figure(self, name, drawing):
        self[name] = drawing.numbers
        return Exhibit(b"", drawing.caption)

    def tables(self, name, numbers, tables):
        self[name] = numbers

    def text(self, name, words):
        pass


@cache
def grids():
    return grids_in(REFERENCE, "laptop") | grids_in(REFERENCE, "overnight")


@cache
def verdicts():
    return [judge(claim, grids()) for claim in CLAIMS]


@cache
def _written(experiment):
    numbers = _Numbers()
    exhibits = WRITERS[experiment](grids()[experiment], numbers)
    return numbers, [one.body for one in exhibits if isinstance(one.body, pd.DataFrame)]


def table(experiment):
    (one,) = _written(experiment)[1]
    return one


@cache
def _numbers(name):
    if name == "verdicts":
        return check_numbers(verdicts())
    experiment = max((one for one in WRITERS if name.startswith(one)), key=len)
    return _written(experiment)[0][name]


def found(name, column="error", **where):
    """One number of the report's file `name`.csv. A list gives a number for each of its items."""
    for key, items in where.items():
        if isinstance(items, list):
            return [x for item in items for x in found(name, column, **where | {key: item})]
    rows = _numbers(name)
    for key, value in where.items():
        rows = rows[rows[key.replace("__", ".")] == value]
    assert len(rows) == 1, (name, where, rows)
    return [rows[one].item() for one in column.split()]


def model(name, column="error", /, **where):
    return found(name, column, predictor="transformer", **where)


def entry(study, row, column, values="value"):
    """From a study's table."""
    pairs = [(r, c) for r in _listed(row) for c in _listed(column)]
    rows = _numbers(f"{study}_table").set_index(["row", "column"])
    return [rows[value][pair] for pair in pairs for value in values.split()]


def _listed(value):
    return value if isinstance(value, list) else [value]
