"""What each named grid asks for. Nothing is trained here."""

import shlex
from functools import cache

import pytest

from icl_noise import UserError, data, load_results
from icl_noise.cli.runs import main as icl_runs
from icl_noise.config.command import Command
from icl_noise.config.experiments import split_command
from icl_noise.config.files import ConfigFiles
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from icl_noise.sweep.compose import compose_grids
from tests import helpers
from tests.forked import Train
from tests.helpers import QUIET, REFERENCE, SPECK, job

SIX = [0, 0.2, 0.4, 0.6, 0.8, 1]
NOISES = ["gaussian", "uniform", "exponential", "poisson", "multiplicative", "salt_pepper"]
POLYNOMIALS = {"sigma_train": [0.1, 0.2, 0.5], "task.degree": [2, 3, 4, 5]}
PAPERS_AXES = {
    "fig1": ({"test_noise": NOISES}, SIX),
    "fig2": ({"sigma_train": SIX}, SIX),
    "fig3": ({"model": ["standard", "small", "tiny"], "sigma_train": SIX}, SIX),
    "fig3_d5": ({"model": ["standard", "small", "tiny"], "sigma_train": [0, 0.4, 1]}, [0, 0.4, 1]),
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


@pytest.mark.parametrize("name", PAPERS_AXES)
def test_every_axis_is_whole(name):
    axes, sigmas = PAPERS_AXES[name]
    rows = [one.record.settings for one in grid(f"experiment={name} seed=0")]
    assert {key: list(dict.fromkeys(row[key] for row in rows)) for key in axes} == axes
    assert sorted({sigma for row in rows for sigma in row["sigma_test"]}) == sigmas


@pytest.mark.parametrize("sweep", load_sweeps(Store.open(REFERENCE)), ids=lambda one: one.id)
def test_a_shipped_results_model_has_a_command_that_makes_it_again(sweep, capsys, tmp_path):
    (texts := tmp_path / "a.csv").write_text(
        "text,label\n" + "".join(f"film {i},{'ab'[i % 2]}\n" for i in range(100))
    )
    run_id = sweep.jobs[-1].run_id
    icl_runs(["show", run_id, "--store", str(REFERENCE)])
    command = capsys.readouterr().out.split("command: icl-train ")[1]
    words = shlex.split(command.replace("YOUR_FILE.csv", str(texts)))
    assert helpers.grid(*words).jobs[0].record.run_id == run_id


@pytest.mark.parametrize("name", NARROW)
def test_scale_paper_is_the_paper_in_full(name):
    jobs, garg = grid(f"experiment={name} scale=paper {NARROW[name]}"), job("scale=paper").train
    assert [one.train.seed for one in jobs] == [0, 1, 2, 3, 4]
    spec, cell = jobs[0].train, jobs[0].cells[0]
    assert (spec.model.name, spec.recipe, spec.steps) == ("standard", garg.recipe, 500_000)
    assert (spec.points, cell.prompts) == (101, 10_000)
    assert cell.points == (41 if name == "fig5_authors" else 101)
    # All that is at d = 20 shares one clean-trained model.
    assert (spec.id == garg.id) == (name not in ("fig6", "fig6_wide", "fig7", "fig8"))


def test_scale_paper_at_d_5_is_the_authors_config():
    (one,) = grid("experiment=fig3_d5 scale=paper model=standard sigma_train=1 seed=0")
    spec, garg = one.train, job("scale=paper").train
    assert (spec.task.dim, spec.points, spec.steps, spec.recipe) == (5, 11, 5001, garg.recipe)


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
        ("experiment=fig7 seed=0 model=none", "claims are about trained networks"),
        ("experiment=fig7 seed=0 model=pretrained", "compares ways of training"),
        ("experiment=fig7 scale.dimensions.steps=5", "set the key itself, such as train.steps"),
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
    each = split_command(Command.parse(["experiment=all", "seed=1"]), ConfigFiles())
    assert [one.overrides for one in each] == [(f"experiment={n}", "seed=1") for n in PAPERS_AXES]


def test_a_bad_value_in_the_last_grid_stops_the_first(tmp_path):
    result = Train(tmp_path, "experiment=fig7,fig5", "scale=smoke", "train.points=11").wait()
    assert (result.code, result.out) == (1, "")
    assert "count=16 outliers do not fit" in result.err
    assert not list(tmp_path.iterdir())


MINE = """
title: Mine
grid:
  - task=linear,sparse sigma_train=0.5
  - task=sparse:
      - task.nonzero=1,2
      - task.nonzero=2: sigma_train=1
measurements: [shrinkage, influence]
budget:
  smoke: train.steps=3
  laptop: train.steps=7
figures:
  mine: {hue: task, col: sigma_test}
"""


def mine(folder, text, *words):
    (folder / "experiment").mkdir(exist_ok=True)
    (folder / "experiment/mine.yaml").write_text(text)
    return ("--config-dir", str(folder), "experiment=mine", *words)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", [(None, 0.5, 7), (1, 0.5, 7), (2, 1, 7)]),
        ("task=sparse task.nonzero=2 scale=smoke,overnight", [(2, 1, 3), (2, 1, 7)]),
        ("task=sparse sigma_train=0.1 train.steps=9", [(1, 0.1, 9), (2, 0.1, 9)]),
    ],
)
def test_conditions_and_budgets_apply_and_what_is_typed_wins(tmp_path, typed, expected):
    specs = [job.train for job in helpers.grid(*mine(tmp_path, MINE, *typed.split())).jobs]
    assert [(getattr(s.task, "nonzero", None), s.sigma, s.steps) for s in specs] == expected


def test_a_budget_may_narrow_an_axis_that_has_conditions(tmp_path):
    text = MINE.replace("smoke: train.steps=3", "smoke: task=linear")
    jobs = helpers.grid(*mine(tmp_path, text, "scale=smoke")).jobs
    assert [job.train.task.name for job in jobs] == ["linear"]


def test_a_file_that_builds_on_another_replaces_its_values_however_it_writes_them(tmp_path):
    text = "# @package _global_\ndefaults: [fig7]\ntrain: {steps: 5}\ngrid: seed=4 task.dim=2"
    composed = helpers.grid(*mine(tmp_path, text))
    assert [(j.train.steps, j.train.seed, j.train.points) for j in composed.jobs] == [(5, 4, 21)]
    assert composed.record.title.startswith("Figure 7")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("titel: Mine", "mine.yaml: titel: should be one of title, grid"),
        ("defaults: [mine]", "not among its own defaults"),
        ("grid: {seed: 1}", "should be overrides as you type them"),
        ("grid: noise=gausian", "mine.yaml: noise='gausian': .*did you mean gaussian"),
        ("grid: sigma_trian=1", "did you mean sigma_train"),
        ("budget: {lapto: seed=1}", "did you mean laptop"),
        ("budget: seed=1", "budget: should be a mapping"),
        ("grid: ['seed=0,1', seed=2: task.dim=3]", "seed=2: no job of the grid has this value"),
        ("grid: hydra/launcher=joblib", "type it in the command"),
        ("grid: model=pretrained train.steps=5", "train.steps=5: .* trained already"),
        ("measurements: [shrink]", "measurements='shrink': should be"),
        ("figures: {mine: {hue: noice}}", "figures.mine: noice: no such setting"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        helpers.grid(*mine(tmp_path, text))


def test_a_users_experiment_runs_and_its_record_holds_its_figures(tmp_path):
    words = mine(tmp_path, MINE, *QUIET, *SPECK, "task=linear")
    assert "steps: 3" in Train(tmp_path, *words, "--cfg", "job").wait().out
    assert (done := Train(tmp_path, *words).wait()).code == 0, done.err
    (record,) = load_sweeps(store := Store.open(tmp_path / "outputs"))
    assert (record.title, list(record.figures)) == ("Mine", ["mine"])
    kinds = [
        path.name.split("-")[0] for _, _, path in record.jobs[0].list_probes(store) if path.exists()
    ]
    assert sorted(kinds) == ["influence"] * 4 + ["shrinkage"] * 4
    assert set(load_results(store.root).steps.dropna()) == {3}
