import pytest

from icl_noise.predictors import Ridge
from icl_noise.specs import BaselineSpec, EvalSpec, TrainSpec
from tests import helpers
from tests.store.helpers import job

NOISY = ("sigma_train=0.5", "sigma_test=0.5")


def test_ids_are_pinned():
    """If this fails, users' stored models would be trained again. See specs/__init__.py."""
    paper = helpers.job("scale=paper", "noise=uniform", *NOISY)
    assert paper.train.id == "linear20-standard-uniform0.5-seed0-d24311f7f5a1"
    assert paper.cells[0].id == "linear20-uniform0.5-b98ffecb0517"
    fast = helpers.job("scale=laptop", "recipe=fast", "model=tiny")
    assert fast.train.id == "linear20-tiny-clean-seed0-79a0f3215a4a"
    assert BaselineSpec(predictor=Ridge()).id == "ridge-6807cceb20f1"


@pytest.mark.parametrize(
    "same",
    [
        ("sigma_train=0.0",),
        ("sigma_train=-0.0",),
        ("sigma_train=0e0", "noise=salt_pepper", "noise.salt=1"),
        ("train.target=noisy",),
        ("task.dim=20.0", "train.points=41", "train.steps=2e1"),
        ("runtime.threads=1", "runtime.checkpoint_seconds=1", "wandb.mode=disabled", "store=x"),
        ("sigma_test=0.1", "test_noise=poisson", "eval.prompts=99", "eval.seed=3"),
    ],
)
def test_what_cannot_change_the_weights_leaves_the_id(same):
    assert job(*same).train.id == job("sigma_train=0").train.id


def test_a_curriculum_with_nothing_to_grow_is_none():
    kinds = ("none", "fixed", "proportional")
    assert len({job("task.dim=1", f"curriculum={kind}").train.id for kind in kinds}) == 1


def test_every_meaningful_value_moves_the_model_id():
    changes = [
        "seed=0",
        "seed=1",
        "sigma_train=0.50001",
        "task.dim=19",
        "task=polynomial",
        "noise=uniform",
        "noise=poisson",
        "model=small",
        "model.layers=2",
        "model.heads=4",
        "model.width=32",
        "curriculum=none",
        "curriculum=fixed",
        "curriculum.start_dims=4",
        "curriculum.share=0.9",
        "train.steps=21",
        "train.points=42",
        "train.target=noisy",
        "train.precision=bfloat16",
        "recipe=paper",
        "recipe.read_in=packed",
        "recipe.start=random",
        "recipe.batch_size=3",
        "recipe.lr=0.5",
        "recipe.betas=[0.5,0.5]",
        "recipe.warmup=0.5",
        "recipe.decay=0.1",
        "recipe.clip=null",
        "recipe.init_std=0.5",
        "recipe.position_std=0.5",
        "recipe.normalise=false",
        "recipe.focus=0.1",
        "recipe.muon=null",
        "recipe.muon.lr=0.5",
        "recipe.muon.mlp_ratio=0.1",
        "recipe.muon.momentum=0.1",
        "recipe.muon.iterations=9",
        "recipe.muon.weight_decay=0.1",
        "recipe.target=label",
        "recipe.target=given_seen",
        "recipe.stretch=1.5",
        "model.expansion=1",
        "train.precision=tf32 runtime.device=auto",
        "recipe.muon.tuned_for_steps=null",
    ]
    assert len({job(*NOISY, *change.split()).train.id for change in changes}) == len(changes)
    with_option = job(*NOISY, "noise=uniform", "noise.form=printed")
    assert with_option.train.id != job(*NOISY, "noise=uniform").train.id


def test_every_meaningful_value_moves_the_cell_id_and_no_other():
    changes = [
        "seed=0",
        "sigma_test=0.50001",
        "test_noise=uniform",
        "task.dim=19",
        "task=polynomial",
        "eval.prompts=65",
        "eval.points=40",
        "eval.seed=1",
        "eval.target=noisy",
    ]
    assert len({job(*NOISY, change).cells[0].id for change in changes}) == len(changes)
    assert job(*NOISY, "seed=1", "model=small", "sigma_train=0").cells == job(*NOISY).cells
    assert job("sigma_test=0", "noise=poisson").cells[0].id == job("sigma_test=-0.0").cells[0].id


def test_specs_come_back_from_their_json():
    original = job("task=polynomial", "noise=outliers", "noise.count=2", *NOISY)
    assert TrainSpec.model_validate(original.train.as_json()) == original.train
    assert EvalSpec.model_validate(original.cells[0].as_json()) == original.cells[0]
