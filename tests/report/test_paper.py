"""Which sweeps make the report, what its captions say, and how its text is escaped."""

import csv
import shutil

import pandas as pd
import pytest

from icl_noise import UserError
from icl_noise.report import markup
from icl_noise.report.exhibits import Exhibit
from icl_noise.report.grid import Grid, Source
from icl_noise.report.page import Paper, SweepPage, page
from icl_noise.report.paper.departures import departures
from icl_noise.report.whole_store import draw_store
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord
from tests.helpers import job, run

FIG7 = ("experiment=fig7", "task.dim=2", "train.steps=2", "sigma_test=0.5")
FIG4 = ("experiment=fig4", "task.dim=2", "train.steps=2", "train.points=21", "sigma_test=0.5")


def save(store, name, launched, *overrides, scale="smoke"):
    record = job(*overrides).record
    record = record.model_copy(update={"settings": record.settings | {"scale": scale}})
    SweepRecord(id=name, arguments=overrides, jobs=(record,), launched=launched).save(store)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("store")
    run(root, *FIG7)
    return root


@pytest.fixture
def store(trained, tmp_path):
    return Store.open(shutil.copytree(trained, tmp_path / "store"))


def test_the_report_takes_the_last_finished_sweep_at_the_largest_scale(store, capsys, unrendered):
    save(store, "smoke4", "5", *FIG4)
    draw_store(store)
    assert (store.figures / "fig4.png").exists()

    save(store, "earlier", "1", *FIG7, scale="laptop")
    save(store, "chosen", "2", *FIG7, scale="laptop")
    save(store, "unfinished", "3", *FIG7, "seed=1", scale="paper")
    draw_store(store)
    report = (store.figures / "report.html").read_text("utf-8")
    assert "sweep chosen" in report
    assert "Scale smoke" not in report.split('<section class="sweep">')[0]
    assert report.count('<section class="sweep">') == 2
    pictures = {str(path.relative_to(store.figures)) for path in store.figures.rglob("*.png")}
    assert pictures == {"fig7.png", "earlier/fig7.png", "smoke4/fig4.png"}
    advice = capsys.readouterr().err
    assert "unfinished lacks 1 results" in advice
    lacking = "fig1,fig2,fig3,fig4,fig5,fig5_authors,fig6,fig6_wide,fig8,table1"
    assert f"experiment={lacking} scale=lap" in advice
    with pytest.raises(UserError, match="at scale paper; there are: smoke, laptop"):
        draw_store(store, scale="paper")


def test_laptop_stands_in_for_what_overnight_lacks(store, unrendered):
    save(store, "large7", "1", *FIG7, scale="overnight")
    save(store, "small7", "2", *FIG7, scale="laptop")
    save(store, "small4", "3", *FIG4, scale="laptop")
    draw_store(store)
    pictures = {str(path.relative_to(store.figures)) for path in store.figures.rglob("*.png")}
    assert pictures == {"fig7.png", "fig4.png", "small7/fig7.png"}
    assert "at scale overnight and laptop" in (store.figures / "report.html").read_text("utf-8")


def departing(*overrides, seeds=5):
    records = [job("experiment=fig1", *overrides, f"seed={s}").record for s in range(seeds)]
    return departures(Grid.of("", records, Source(None)))


def test_departures_follow_from_the_settings():
    assert departing("scale=paper") == []
    assert departing("scale=paper", "recipe.lr=0.001", "sigma_train=0.5", seeds=2) == [
        "sigma_train 0.5, not 0",
        "recipe=paper, not Garg's as published",
        "2 seeds, not 5",
    ]


def test_names_stay_text():
    name = r"<b>a|b</b> 50% $x$ \input{_y}"
    table = pd.DataFrame({"noise": [name]})
    both = [Exhibit(table, name), Exhibit(b"", name)]
    assert "<b>" not in page(Paper(name, {"fig1": both}, []), [SweepPage(*[name] * 3, both, name)])
    assert r"\<b>a\|b\</b> 50% \$x\$ \\input{\_y}" in markup.markdown(table)
    tex = r"$<$b$>$a$|$b$<$/b$>$ 50\% \$x\$ \textbackslash{}input\{\_y\}"
    assert markup.latex(table, name).count(tex) == 2


@pytest.mark.parametrize("name", ["=1+1", "+SUM(A1)", "-2+3", "@x", " =1", "\t=1"])
def test_a_name_never_reaches_a_csv_as_a_formula(name):
    rows = pd.DataFrame({"noise": [name, "plain"], "mixed": [-1.5, name], "error": [-1.0, 2.0]})
    cells = [cell for row in csv.reader(markup.csv(rows).splitlines()) for cell in row]
    assert cells[3:] == [f"'{name}", "-1.5", "-1.0", "plain", f"'{name}", "2.0"]
