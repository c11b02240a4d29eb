"""Every override does what it says, or is refused before any work."""

import tracemalloc

import hydra
import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from icl_noise import UserError, data, load_results, sample_prompts
from icl_noise.config.composer import get_built_in_composer
from icl_noise.config.files import ConfigFiles
from icl_noise.config.overrides import list_values
from icl_noise.data.prompts import draw_test_blocks
from icl_noise.package import CONF
from icl_noise.sweep import schedule
from icl_noise.sweep.compose import compose_job
from tests.forked import Train
from tests.helpers import NOISES, QUIET, SPECK, grid, noise_named

GROUPS = sorted({path.name for path in CONF.iterdir() if path.is_dir()} - {"hydra", "baseline"})


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("form", ["[{0},{0}]", "null", "3", "glob(no_such*)"])
def test_a_group_takes_names_and_nothing_else(group, form):
    value = form.format(next((CONF / group).iterdir()).stem)
    with pytest.raises(UserError, match=f"^{group}="):
        grid("-m", f"{group}={value}")


@pytest.mark.parametrize("group", ["task", "noise", "model", "recipe", "scale", "curriculum"])
def test_a_group_that_is_deleted_is_named(group):
    with pytest.raises(UserError, match=r"needs a value|not found|Missing mandatory"):
        grid(f"~{group}")


def test_a_glob_of_test_noises_is_every_noise():
    every = list_values("test_noise=glob(*,exclude=none)", ConfigFiles())
    assert sorted(every) == [*NOISES, "worst_case"]
    jobs = grid("-m", "test_noise=glob(g*)").jobs
    assert [job.cells[1].noise.name for job in jobs] == ["gaussian"]


def test_a_glob_of_everything_trains():
    sizes = [one.train.model.name for one in grid("-m", "model=glob(*)").jobs]
    assert sizes == ["8x4x64_mlp2", "deep", "16x2x64_mlp1", "small", "standard", "tiny"]


@pytest.mark.parametrize(
    ("words", "key"),
    [
        ("conventions.uniform=printed", "conventions=NAME has no options"),
        ("+scale.mine=1", "scale=NAME has no options"),
        ("eval.ks=banana", "eval.ks='banana': should be all"),
        ("eval.ks=[3]", r"eval.ks=\[3\]: is for the costly baselines"),
        ("threshold.high=2", "threshold.high=2: nothing is searched"),
        ("-m noise=outliers,gaussian noise.count=2", "noise.count: no such key"),
        ("hydra/sweeper=optuna", "only hydra/launcher and its options"),
        ("hydra.job.chdir=true", "only hydra/launcher and its options"),
        ("-m hydra.launcher.n_jobs=1,2", "a sweep has one launcher"),
        ("-m recipe.lr=interval(0.1,0.2)", "no interval"),
        ("seed@train=1", "no config group"),
        ("~train.stepz", "did you mean train.steps"),
        ("baseline.huber.epsilon=2", "also type .baseline=huber"),
        ("-m seed=range(3,0)", "stands for no value"),
        ("train.precision=tf32 runtime.device=cpu", "train.precision=tf32: needs CUDA"),
    ],
)
def test_what_would_change_nothing_is_refused(words, key):
    with pytest.raises(UserError, match=key):
        grid(*words.split())


def test_an_override_needs_to_act_on_only_one_job():
    untrained, shipped = grid("-m", "model=none,pretrained").jobs
    assert (untrained.model, shipped.train.origin) == (None, "pretrained")


def test_an_option_reaches_every_choice_of_a_swept_group(tmp_path):
    words = ("-m", *QUIET, *SPECK, "noise=outliers,input_outliers", "noise.count=2")
    assert Train(tmp_path, *words).wait().code == 0
    results = load_results(tmp_path / "outputs").query("sigma_test > 0")
    assert set(zip(results.test_noise, results["test_noise.count"], strict=True)) == {
        ("outliers", 2),
        ("input_outliers", 2),
    }


@given(st.integers(0, 9), st.integers(1, 4), st.integers(1, 5), st.sampled_from([10, 1000]))
@settings(max_examples=5)
def test_a_range_gives_the_decimals_that_one_would_type(start, step, count, unit):
    stop = start + count * step
    jobs = grid("-m", f"sigma_train=range({start / unit},{stop / unit},{step / unit})").jobs
    assert [one.train.sigma for one in jobs] == [n / unit for n in range(start, stop, step)]


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("sort(range(1,0,-0.3))", [0.1, 0.4, 0.7, 1]),
        ("sort(range(0,1,0.3),reverse=true)", [0.9, 0.6, 0.3, 0]),
        ("sort(range(7,0,-3))", [1, 4, 7]),
        ("sort(sweep=range(0,7,3),reverse=true)", [6, 3, 0]),
        ("int(range(0.5,4,1.5))", [0, 2, 3]),
    ],
)
def test_a_function_of_a_range_gets_the_ranges_own_values(typed, values):
    assert [one.train.sigma for one in grid("-m", f"sigma_train={typed}").jobs] == values


@pytest.mark.parametrize(
    "words",
    [
        "recipe.muon.lr=0.1 ++recipe.muon.lr=0.2 recipe.muon.lr=0.3",
        "recipe.muon.lr=0.1 recipe.muon={lr:0.2} recipe.muon.lr=0.3",
    ],
)
def test_the_last_value_of_a_key_counts_in_a_sweep_too(words):
    assert [one.train.recipe.muon.lr for one in grid("-m", *words.split()).jobs] == [0.3]


def test_a_files_axes_make_a_sweep_without_m(tmp_path):
    (tmp_path / "experiment").mkdir()
    axes = {"hydra": {"sweeper": {"params": {"sigma_train": "range(0.4,0.7,0.2)"}}}}
    (tmp_path / "experiment" / "mine.yaml").write_text(f"# @package _global_\n{yaml.dump(axes)}")
    composed = grid("-cd", tmp_path, "experiment=mine")
    assert composed.record.arguments[0] == "-m"
    assert [job.train.sigma for job in composed.jobs] == [0.4, 0.6]


@pytest.mark.parametrize(
    "words",
    [
        "model.width=128 sigma_train=0.1 sigma_test=[0,'${sigma_train}'] +task.more=1",
        "recipe.muon.lr=0.1 recipe.muon={lr:0.5} recipe.betas.0=0.6 train={points:9} sigma_test=1",
        "eval=robust eval.ks=[3] baseline.huber.epsilon=2 ~baseline.lad recipe.muon=null "
        "sigma_test=1 test_noise=outliers test_noise.count=2",
    ],
)
def test_values_are_set_as_hydra_alone_would_set_them(words):
    chosen = ["task=linear", "noise=gaussian", "curriculum=fixed", "recipe=precise"]
    overrides = [*chosen, "baseline=[ridge]", *words.split()]
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        expected = OmegaConf.to_container(hydra.compose("config", overrides), resolve=True)
    for section in ("auto", "scale", "conventions"):
        del expected[section]
    assert get_built_in_composer().compose(overrides).values == expected


def test_jobs_that_choose_the_same_files_share_hydras_work(monkeypatch):
    calls, compose = [], hydra.compose
    monkeypatch.setattr(hydra, "compose", lambda *a, **k: calls.append(a) or compose(*a, **k))
    jobs = grid("-m", "-cd", CONF, "seed=range(5)", "recipe.lr=0.01,0.02").jobs
    assert (len({job.train.id for job in jobs}), len(calls)) == (10, 2)


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.parametrize("task", [data.Polynomial(dim=3, degree=2), data.Sparse(dim=4)], ids=str)
def test_a_few_prompts_are_the_first_of_their_block(name, task):
    noise = noise_named(name)
    few = sample_prompts(task, 11, noise, 0.5, prompts=3)
    ((block, _),) = draw_test_blocks(task, 256, 11, 0)
    whole = block.add_noise(noise, 0.5)[:3]
    np.testing.assert_array_equal([few.seen, few.xs[..., 0]], [whole.seen, whole.xs[..., 0]])


def test_memory_follows_the_number_of_prompts():
    tracemalloc.start()
    prompts = sample_prompts(data.Linear(dim=300), 601, data.Gaussian(), 1, prompts=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * prompts.xs.nbytes


def _six_gigabytes():
    schedule.measure_memory = lambda: (6e9, 6e9)


def test_what_cannot_fit_is_refused_first(tmp_path):
    refused = Train(tmp_path, "task.dim=1000", first=_six_gigabytes).wait()
    assert refused.code == 1
    assert "a block of 256 test prompts at task.dim=1000 needs at least 8.2 GB" in refused.err
    assert not list(tmp_path.iterdir())
    assert not list(
        schedule.check_memory(compose_job("task.dim=1000", "eval.prompts=2").config, 6e9)
    )
