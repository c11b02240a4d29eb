import pytest

from icl_noise import UserError, data
from icl_noise.sweep.compose import compose_job
from tests.helpers import job


@pytest.mark.parametrize(
    ("overrides", "key"),
    [
        ("sigma_train=-1", "sigma_train"),
        ("sigma_train=nan", "sigma_train"),
        ("sigma_train=inf", "sigma_train"),
        ("sigma_train=true", "sigma_train"),
        ("sigma_train=[0,1]", "sigma_train"),
        ("sigma_test=abc", "sigma_test"),
        ("sigma_test=[0,-0.5]", "sigma_test"),
        ("sigma_test=[]", "sigma_test"),
        ("task.dim=2.5", "task.dim"),
        ("task.dim=0", "task.dim"),
        ("task=polynomial task.degree=0", "task.degree"),
        ("task._target_=no.Such", "task"),
        ("noise._target_=icl_noise.data.Linear", "noise"),
        ("noise=uniform noise.form=wide", "noise.form"),
        ("+noise.form=printed", "noise.form"),
        ("noise=salt_pepper sigma_train=1.5", "sigma_train"),
        ("test_noise=salt_pepper sigma_test=[1,1.5]", "sigma_test"),
        ("test_noise=outliers test_noise.count=41 sigma_test=1", "test_noise"),
        ("noise=outliers noise.count=41 sigma_train=1 sigma_test=0", "noise"),
        ("model.heads=3", "model.heads"),
        ("seed=-1", "seed"),
        ("seed=4294967296", "seed"),
        ("train.steps=-5", "train.steps"),
        ("train.points=1", "train.points"),
        ("eval.points=42", "eval.points"),
        ("eval.prompts=1e12", "eval.prompts"),
        ("eval.prompts=1e7 train.points=101", "eval.prompts"),
        ("curriculum=fixed", "train.steps"),
        ("recipe.lr=0", "recipe.lr"),
        ("baseline.knn.neighbours=0", "baseline.knn.neighbours"),
        ("runtime.device=gpu", "runtime.device"),
        ("wandb.mode=of", "wandb.mode"),
        ("+sigma=1", "sigma"),
        ("seed=${nowhere}", "seed"),
        ("train.init_from=${nowhere}", "train.init_from"),
        ("~sigma_test", "sigma_test"),
        ("noise={_target_:icl_noise.data.StudentT,df:inf}", "noise.df"),
    ],
)
def test_a_senseless_value_gets_one_line_that_starts_with_its_key(overrides, key):
    with pytest.raises(UserError) as raised:
        compose_job(*overrides.split())
    (line,) = str(raised.value).splitlines()
    assert line.replace("=", ":").split(":")[0] == key


@pytest.mark.parametrize("name", ["uniform", "mixture", "positional"])
def test_test_noise_follows_noise_unless_set(name):
    following = job(f"noise={name}", "sigma_test=0.5")
    assert following.train.noise is None
    assert following.cells[0].noise.name == name
    apart = job(f"test_noise={name}", "sigma_train=0.5", "sigma_test=0.5")
    assert (apart.train.noise, apart.cells) == (data.Gaussian(), following.cells)


def test_test_noise_follows_options_too_and_takes_its_own():
    noisy = ("noise=uniform", "noise.form=printed", "sigma_train=1", "sigma_test=1")
    assert job(*noisy).cells[0].noise.form == "printed"
    assert job(*noisy, "test_noise=uniform").cells[0].noise.form == "matched"
    own = job(*noisy, "test_noise=uniform", "test_noise.form=positive")
    assert (own.train.noise.form, own.cells[0].noise.form) == ("printed", "positive")


def test_sigma_test_is_a_number_or_a_list_in_any_order():
    assert job("sigma_test=0.5").cells == job("sigma_test=[0.5]").cells
    assert job("sigma_test=[1,0,1.0]").cells == job("sigma_test=[0,1]").cells


def test_scale_paper_is_the_papers():
    paper = job("scale=paper")
    spec = paper.train
    assert (spec.model.name, spec.task.dim, spec.steps, spec.points) == (
        "standard",
        20,
        500_000,
        101,
    )
    assert (spec.recipe.read_in, spec.recipe.lr, spec.recipe.batch_size) == (
        "interleaved",
        1e-4,
        64,
    )
    assert spec.curriculum == data.FixedIntervals(start_dims=5, interval=2_000)
    assert (paper.cells[0].prompts, paper.cells[0].points) == (10_000, 101)


def test_values_that_depend_on_the_scale():
    assert compose_job("model=small").train.steps < compose_job("model=tiny").train.steps
    assert job("curriculum=fixed").train.curriculum.interval == 1


def test_the_command_line_overrides_the_scale():
    one = job("train.steps=40000", "eval.prompts=99", "model=small", "recipe=fast", "scale=paper")
    assert (one.train.steps, one.cells[0].prompts) == (40_000, 99)
    assert (one.train.model.name, one.train.recipe.read_in) == ("small", "packed")


@pytest.mark.parametrize(
    ("overrides", "points"),
    [("", 41), ("task.dim=3", 11), ("task=polynomial task.dim=4 task.degree=3", 25)],
)
def test_default_prompt_length(overrides, points):
    one = job(*overrides.split())
    assert one.train.points == one.cells[0].points == points


def test_noise_none_is_sigma_0():
    none, clean = job("noise=none", "sigma_train=1", "sigma_test=[0.5,1]"), job("sigma_test=0")
    assert (none.train, none.cells) == (clean.train, clean.cells)
