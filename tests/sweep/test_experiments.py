"""What each named grid asks for. Nothing is trained here."""

import shlex
from functools import cache

import pytest

from icl_noise import UserError, data
from icl_noise.cli.runs import main as icl_runs
from icl_noise.config.overrides import Command, one_experiment_each
from icl_noise.package import CONF
from icl_noise.store.experiments import AXES, STUDIES
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from icl_noise.sweep.compose import compose_grids, loader_for
from tests import helpers
from tests.forked import Train
from tests.helpers import REFERENCE, job

SIX = [0, 0.2, 0.4, 0.6, 0.8, 1]
NOISES = ["gaussian", "uniform", "exponential", "poisson", "multiplicative", "salt_pepper"]
POLYNOMIALS = {"sigma_train": [0.1, 0.2, 0.5], "task.degree": [2, 3, 4, 5]}
PAPERS_AXES = {
    "fig1": ({"test_noise": NOISES}, SIX),
    "fig2": ({"sigma_train": SIX}, SIX),
    "fig3": ({"model": ["standard", "small", "tiny"], "sigma_train": SIX}, SIX),
    "fig4": ({"test_noise": NOISES}, [0, 0.2, 0.5, 1]),
    "fig5": ({"test_noise.count": [1, 2, 4, 8, 16]}, [0, 0.1, 1, 10, 100]),
    "fig5_authors": ({"test_noise.count": [1, 2, 4, 8, 16]}, [0, 0.1, 1, 10, 100]),
    "fig6": (POLYNOMIALS, [0, 0.1, 0.2, 0.5]),
    "fig6_wide": (POLYNOMIALS, [0, 0.1, 0.2, 0.5]),
    "fig7": ({"task.dim": [3, 5, 10]}, SIX),
    "fig8": ({"sigma_train": SIX, "task.dim": [3, 5, 10]}, SIX),
    "table1": ({"conventions": ["ours", "authors"], "test_noise": NOISES}, [0]),
}
# One value for each axis, which makes a grid quick to compose.
NARROW = {
    "fig1": "test_noise=gaussian",
    "fig2": "sigma_train=0",
    "fig3": "model=standard sigma_train=0",
    "fig4": "test_noise=gaussian",
    "fig5": "test_noise.count=16",
    "fig5_authors": "test_noise.count=16",
    "fig6": "task.degree=5 sigma_train=0.5",
    "fig6_wide": "task.degree=5 sigma_train=0.5",
    "fig7": "task.dim=10",
    "fig8": "task.dim=10 sigma_train=0",
    "table1": "test_noise=gaussian conventions=ours",
}


@cache
def grid(arguments):
    return helpers.grid(*arguments.split()).jobs


def test_every_experiment_file_has_a_figure():
    assert {path.stem for path in (CONF / "experiment").iterdir()} == {*AXES, *STUDIES}
    assert set(AXES) == set(PAPERS_AXES)


@pytest.mark.parametrize("name", AXES)
def test_every_axis_is_whole(name):
    axes, sigmas = PAPERS_AXES[name]
    rows = [one.record.settings for one in grid(f"experiment={name} seed=0")]
    assert {key: list(dict.fromkeys(row[key] for row in rows)) for key in AXES[name]} == axes
    assert sorted({sigma for row in rows for sigma in row["sigma_test"]}) == sigmas


@pytest.mark.parametrize("sweep", load_sweeps(Store.open(REFERENCE)), ids=lambda one: one.id)
def test_a_shipped_results_model_has_a_command_that_makes_it_again(sweep, capsys):
    run_id = sweep.jobs[-1].run_id
    icl_runs(["show", run_id, "--store", str(REFERENCE)])
    words = shlex.split(capsys.readouterr().out.split("command: icl-train ")[1])
    assert helpers.grid(*words).jobs[0].train.id == run_id


@pytest.mark.parametrize("name", AXES)
def test_scale_paper_is_the_paper_in_full(name):
    jobs, garg = grid(f"experiment={name} scale=paper {NARROW[name]}"), job("scale=paper").train
    assert [one.train.seed for one in jobs] == [0, 1, 2, 3, 4]
    spec, cell = jobs[0].train, jobs[0].cells[0]
    assert (spec.model.name, spec.recipe, spec.steps) == ("standard", garg.recipe, 500_000)
    assert (spec.points, cell.prompts) == (101, 10_000)
    assert cell.points == (41 if name == "fig5_authors" else 101)
    # All that is at d = 20 shares one clean-trained model.
    assert (spec.id == garg.id) == (name not in ("fig6", "fig6_wide", "fig7", "fig8"))


def test_the_command_line_overrides_an_experiment():
    (one,) = grid("experiment=fig5 scale=paper recipe=fast seed=7 test_noise.count=3 model=tiny")
    assert (one.train.recipe.read_in, one.train.seed) == ("packed", 7)
    assert (one.train.model.name, one.cells[1].noise) == ("tiny", data.Outliers(count=3))


def test_the_authors_conventions():
    one = job("conventions=authors", "noise=uniform", "sigma_train=1", "sigma_test=1")
    assert one.train.noise == one.cells[0].noise == data.Uniform(form="positive")
    assert one.train.target == one.cells[0].target == "noisy"
    assert job("conventions=authors").train.id == job().train.id


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("experiment=fig7 seed=0 model=tiny,small", "cannot show several values of model"),
        ("experiment=fig7 seed=0 sigma_test=0,1", "cannot show several values of sigma_test"),
        ("experiment=table1 test_noise=uniform threshold.high=2,16", "values of threshold.high"),
        ("experiment=fig9", "experiment='fig9': should be one of .*fig1"),
        ("threshold.criteria=[best]", "threshold.criteria='best': should be 'satisfactory'"),
        ("threshold.criteria=raw threshold.low=2 noise=salt_pepper", "threshold.low=2: should"),
    ],
)
def test_what_cannot_be_run_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        grid(arguments)


@pytest.mark.parametrize(
    "typed", ["fig8,fig7", "choice(fig8,fig7)", "'fig8','fig7'", "glob([fig7*,fig8])"]
)
def test_several_experiments_are_a_whole_grid_each(typed):
    grids = compose_grids(Command.parse(["experiment=fig1", "seed=1", f"experiment={typed}"]))
    assert {one.jobs[0].experiment: len(one.jobs) for one in grids} == {"fig7": 3, "fig8": 18}


def test_all_is_every_experiment_of_the_paper():
    with loader_for(Command.parse([])) as loader:
        each = one_experiment_each(["experiment=all", "seed=1"], loader)
    assert each == [[f"experiment={name}", "seed=1"] for name in PAPERS_AXES]


def test_a_bad_value_in_the_last_grid_stops_the_first(tmp_path):
    result = Train(tmp_path, "experiment=fig7,fig5", "scale=smoke", "train.points=11").wait()
    assert (result.code, result.out) == (1, "")
    assert "count=16 outliers do not fit" in result.err
    assert not list(tmp_path.iterdir())
