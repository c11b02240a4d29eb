"""Defaults that follow other settings, which a file and the command line replace alike."""

import pytest
from omegaconf import OmegaConf

from icl_noise import UserError, data
from icl_noise.package import CONF
from icl_noise.sweep.compose import compose_job
from tests.helpers import SPECK, grid, run

PARENT = "train.init_from=pretrained"
USUAL_SIGMAS = "sigma_test=[0,0.2,0.4,0.6,0.8,1]"


def in_a_file(folder, words):
    """The words that choose an experiment which says the same."""
    chosen = [word.split("=") for word in words if (CONF / word.split("=")[0]).is_dir()]
    config = OmegaConf.from_dotlist([word for word in words if word.split("=") not in chosen])
    config.defaults = [{f"override /{group}": OmegaConf.create(f"a: {n}").a} for group, n in chosen]
    (folder / "experiment").mkdir(exist_ok=True)
    (folder / "experiment/mine.yaml").write_text(
        f"# @package _global_\n{OmegaConf.to_yaml(config)}"
    )
    return "--config-dir", folder, "experiment=mine"


@pytest.fixture(params=["typed", "in a file"])
def job_of(request, tmp_path):
    def composed(*words):
        (job,) = grid(*(words if request.param == "typed" else in_a_file(tmp_path, words))).jobs
        return job

    return composed


def test_a_parent_brings_the_recipe_the_steps_and_the_curriculum(job_of):
    spec, tuning = job_of(PARENT).train, OmegaConf.load(CONF / "recipe/finetune.yaml")
    assert (spec.recipe.lr, spec.recipe.muon.lr) == (tuning.recipe.lr, tuning.recipe.muon.lr)
    assert (spec.steps, spec.curriculum) == (tuning.scale.usual_steps, data.NoCurriculum())
    assert spec.steps != compose_job().train.steps


def test_they_give_way_even_to_the_defaults_of_a_model_without_a_parent(job_of):
    usual = compose_job("model=deep").train
    rate = f"recipe.muon.lr={usual.recipe.muon.lr}"
    spec = job_of(PARENT, rate, f"train.steps={usual.steps}", "curriculum.share=0.2").train
    assert (spec.recipe.muon.lr, spec.steps) == (usual.recipe.muon.lr, usual.steps)
    assert spec.curriculum == usual.curriculum
    job = job_of(PARENT, "recipe=fast", "task=tree")
    assert (job.record.settings["recipe"], job.train.task) == ("fast", data.Tree(dim=20))


def test_a_parent_brings_its_task_with_that_tasks_defaults(job_of, tmp_path):
    parent = run(tmp_path, *SPECK, "task=sparse", "task.nonzero=1", "train.steps=1")
    child = (f"train.init_from={parent.id}", f"store={tmp_path}")
    job = job_of(*child, "task.dim=2")
    assert (job.train.task, "lasso" in job.baselines) == (data.Sparse(dim=2, nonzero=1), True)
    assert job_of(*child, "task.nonzero=2").train.task == data.Sparse(dim=2, nonzero=2)
    assert job_of(*child, "task=linear", "task.dim=2").train.task == data.Linear(dim=2)


def test_a_tasks_own_defaults_give_way_even_to_the_usual_ones(job_of):
    assert job_of("task=classification").cells[-1].sigma == 0.4
    assert len(job_of("task=classification", USUAL_SIGMAS).cells) == 6
    assert set(job_of("task=sparse", "baseline.knn.neighbours=3").baselines) > {"knn", "lasso"}
    assert set(job_of("task=sparse", "baseline=[ridge]").baselines) == {"ridge"}


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("task=classification noise=gaussian", "test_noise=sign_flip flips them"),
        ("task=classification noise._target_=icl_noise.data.Gaussian", "flips them"),
        (f"{PARENT} model=small", "model=small: with train.init_from, the parent decides"),
        (f"{PARENT} task.dim=5", "task.dim=5: the parent, .* has 20 inputs"),
        ("model=pretrained sigma_train=1", "trained already"),
        ("imported=pretrained model=small", "model=small: .* trained already"),
        ("model=none train.steps=5", "no job of this command trains"),
        ("test_task=sparse test_task.dim=5", "should be task.dim"),
        ("threshold.high=2", "nothing is searched"),
    ],
)
def test_what_is_refused_is_refused_in_both_places(job_of, words, why):
    with pytest.raises(UserError, match=why):
        job_of(*words.split())


@pytest.mark.parametrize("name", ["0123", "12e4"])
def test_an_id_in_a_file_is_no_number(tmp_path, name):
    run(tmp_path, *SPECK, "train.steps=1")
    (tmp_path / "experiment").mkdir()
    text = f"# @package _global_\ntrain:\n  init_from: {name}  # the parent\n"
    (tmp_path / "experiment/mine.yaml").write_text(text)
    with pytest.raises(UserError, match=f"^train.init_from: .*{name}"):
        grid("--config-dir", tmp_path, "experiment=mine", f"store={tmp_path}")


@pytest.mark.parametrize("scale", ["laptop", "overnight", "paper"])
def test_each_job_of_a_sweep_follows_its_own_parent_at_any_scale(scale):
    jobs = grid("-m", f"scale={scale}", "train.init_from=null,pretrained").jobs
    scratch, child = ([job.record.settings[k] for k in ("recipe", "curriculum")] for job in jobs)
    usual = compose_job(f"scale={scale}").record.settings
    assert (scratch, child) == ([usual["recipe"], usual["curriculum"]], ["finetune", "none"])
