import os

import numpy as np
import pytest
import torch
from torch import nn

from icl_noise import UserError, evaluate, load_model, load_prompts, load_results
from icl_noise.cli import figures, runs
from icl_noise.cli.importing import import_model
from icl_noise.store.layout import Store
from tests import helpers
from tests.helpers import run
from tests.runs.garg import Theirs, write_config, write_state

THEIRS = Theirs()


@pytest.fixture
def folder(tmp_path):
    write_config(tmp_path / "Garg's run")
    write_state(tmp_path / "Garg's run", THEIRS.old_state_dict())
    return tmp_path / "Garg's run"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "outputs"


def jobs(store, *words):
    return helpers.grid(f"store={store}", *words).jobs


def test_it_predicts_as_their_model_does_at_every_position(folder, store):
    model = load_model(import_model(folder, store).id, store, points=14)
    rng = np.random.default_rng(0)
    xs, ys = rng.standard_normal((5, 14, 3)), rng.standard_normal((5, 14))
    assert THEIRS.predict(xs, ys).std() > 0.1
    np.testing.assert_allclose(model.predict(xs, ys), THEIRS.predict(xs, ys), atol=1e-5)


def test_it_is_tested_drawn_and_shown_and_never_trained(folder, store, capsys, unrendered):
    runs.main(["import", str(folder), "--store", str(store)])
    (imported,) = Store.open(store).runs()
    assert f"Next: icl-train imported={imported.id}" in capsys.readouterr().out
    asked = ("sigma_test=0.5", "threshold.criteria=raw", "threshold.low=15", "baseline=[zero]")
    before = imported.weights.stat().st_mtime_ns
    record = helpers.sweep(store, f"imported={imported.id[-12:-6]}", *asked)
    assert (record.missing(Store(store)), imported.weights.stat().st_mtime_ns) == (set(), before)
    rows = load_results(store).query("predictor == 'transformer' and sigma_test == 0.5")
    assert rows.seed.isna().all()
    assert set(rows.recipe) == {"imported"}
    theirs = evaluate(THEIRS, load_prompts(rows.cell_id.iloc[0], store))
    np.testing.assert_allclose(rows.error, theirs.error, rtol=1e-4)
    figures.main(["--store", str(store)])
    assert f"imported model {imported.id[-12:]}" in (store / "figures" / "report.html").read_text()
    runs.main(["--store", str(store), "show", imported.id])
    assert f"command: icl-train imported={imported.id}" in capsys.readouterr().out


def test_changed_weights_are_refused_until_it_is_imported_again(folder, store):
    imported = Store(store).run(import_model(folder, store).id)
    content = imported.weights.read_bytes()
    imported.weights.write_bytes(content[:-3] + bytes([content[-3] ^ 1]) + content[-2:])
    with pytest.raises(UserError, match=r"weights\.safetensors is damaged"):
        load_model(imported.id, store)
    with pytest.raises(UserError, match="repeat its `icl-runs import`"):
        helpers.sweep(store, f"imported={imported.id}")
    import_model(folder, store)
    assert load_model(imported.id, store).id == imported.id


def test_the_id_follows_the_weights_and_not_the_file(folder, store):
    first = import_model(folder, store).id
    (folder / "state.pt").unlink()
    torch.save(THEIRS.state_dict(), folder / "model_500000.pt")
    torch.save(Theirs(seed=1).state_dict(), folder / "model_90000.pt")
    assert import_model(folder, store).id == first
    assert import_model(folder, store, step=90_000).steps == 90_000
    write_state(folder, Theirs(seed=1).state_dict())
    assert import_model(folder, store).id != first
    with pytest.raises(UserError, match="has steps 90000, 500000"):
        import_model(folder, store, step=7)


@pytest.mark.parametrize(
    ("prefix", "inner"),
    [
        ("_orig_mod.", ""),
        ("module.", ""),
        ("model._orig_mod.net.", ""),
        ("", "_orig_mod."),
        ("_fsdp_wrapped_module.", "_checkpoint_wrapped_module."),
    ],
)
def test_weights_saved_from_a_wrapper_are_the_same_model(folder, store, prefix, inner):
    plain, weights = import_model(folder, store), THEIRS.old_state_dict()
    renamed = (prefix + name.replace("_backbone.", f"_backbone.{inner}") for name in weights)
    write_state(folder, dict(zip(renamed, weights.values(), strict=True)))
    assert import_model(folder, store) == plain


def test_every_key_of_gargs_own_is_taken(folder, store):
    plain, path = import_model(folder, store), folder / "config.yaml"
    kept = {"keep_every_steps": 100, "save_every_steps": 10, "resume_id": None, "num_tasks": None}
    write_config(folder, train_steps=500_001, data="gaussian", task_kwargs={}, **kept)
    path.write_text(path.read_text() + "config: a.yaml\ntest_run: false\nwandb: {own: 1}\n")
    assert import_model(folder, store) == plain


def test_it_can_be_fine_tuned(folder, store):
    parent = import_model(folder, store)
    words = ("train.steps=1", "sigma_test=0", "baseline=[zero]", f"train.init_from={parent.id}")
    (child,) = helpers.sweep(store, *words, "recipe.lr=1e-12", "recipe.muon=null").jobs
    rows = load_results(store).query("run_id == @child.run_id")
    theirs = evaluate(THEIRS, load_prompts(child.cell_ids[0], store))
    np.testing.assert_allclose(rows.error, theirs.error, rtol=1e-4)


def test_an_early_checkpoint_is_tested_only_as_far_as_it_was_trained(folder, store):
    points = {"start": 3, "end": 11, "inc": 2, "interval": 100}
    dims = {"start": 1, "end": 3, "inc": 1, "interval": 100}
    noisy = {"task": "noisy_linear_regression", "task_kwargs": {"noise_std": 0.5}}
    write_config(folder, curriculum={"points": points, "dims": dims}, **noisy)
    write_state(folder, THEIRS.state_dict(), step=199)
    spec = import_model(folder, store)
    assert (spec.points, spec.live_dims, spec.sigma, spec.target) == (5, 2, 0.5, "noisy")
    with pytest.raises(UserError, match="got only to 2 of 3 dimensions"):
        jobs(store, f"imported={spec.id}")
    assert jobs(store, f"imported={spec.id}", "eval.extrapolate=true")[0].train == spec


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("eval.points=12", "add eval.extrapolate=true"),
        ("eval.points=15 eval.extrapolate=true", "this model has 14 positions"),
        ("noise=uniform", "trained already; did you mean test_noise"),
        ("task.dim=5", "task.dim=5: an imported or pretrained model is trained already"),
        ("experiment=fig7 scale=smoke", "compares ways of training"),
        ("imported=0e00", "'0e00' is no model"),
    ],
)
def test_what_it_cannot_do_is_refused(folder, store, words, message):
    with pytest.raises(UserError, match=message):
        jobs(store, f"imported={import_model(folder, store).id}", *words.split())


def test_a_damaged_one_is_never_trained_and_importing_mends_it(folder, store):
    words = (f"imported={import_model(folder, store).id}", f"store={store}", "baseline=[zero]")
    stored = run(store, *words, "sigma_test=0")
    stored.weights.write_bytes(b"cut")
    with pytest.raises(UserError, match="repeat its `icl-runs import`"):
        run(store, *words, "sigma_test=1")
    import_model(folder, store)
    run(store, *words, "sigma_test=1")
    assert set(load_results(store).query("predictor == 'transformer'").sigma_test) == {0, 1}


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_code_in_either_file_is_never_run(folder, store, tmp_path):
    write_state(folder, MakesFolder(tmp_path / "made"))
    with pytest.raises(UserError, match="holds code, which is never loaded"):
        import_model(folder, store)
    (folder / "config.yaml").write_text(f"!!python/object/apply:os.mkdir ['{tmp_path / 'made'}']")
    with pytest.raises(UserError, match=r"cannot read .*config\.yaml"):
        import_model(folder, store)
    assert list(tmp_path.iterdir()) == [folder]


def add_line(path, line):
    path.write_text(f"{path.read_text()}{line}\n")


def cut(path):
    path.write_bytes(path.read_bytes()[:1_000])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda f: write_config(f, {"n_layer": 1}),
            "does not fit config.yaml.*Unexpected key.*backbone.h.1.ln_1.weight",
        ),
        (
            lambda f: write_config(f, {"n_positions": 11}),
            r"mismatch for backbone.wpe.weight.*\[28, 16\].*\[22, 16\]",
        ),
        (lambda f: write_config(f, {"family": "lstm"}), "model.family: Input should be 'gpt2'"),
        (lambda f: write_config(f, {"n_head": 3}), "should divide"),
        (lambda f: write_config(f, task="decision_tree"), "training.task: .*'linear_regression'"),
        (lambda f: write_config(f, task_kwargs={"scale": 2}), "task_kwargs.scale: .* equal to 1"),
        (lambda f: write_config(f, num_tasks=32), "training.num_tasks: Input should be None"),
        (lambda f: write_config(f, data_kwargs={"bias": 1}), "training.data_kwargs: .* at most 0"),
        (lambda f: write_config(f, n_tasks=32), "changed no training.\ntraining.n_tasks: Extra"),
        (lambda f: write_config(f, {"attention": "relu"}), "model.attention: Extra"),
        (
            lambda f: write_config(f, curriculum={"points": {"end": 11, "jump": 2}, "noise": {}}),
            "curriculum.points.jump: Extra.*\n.*curriculum.noise: Extra",
        ),
        (lambda f: add_line(f / "config.yaml", "loss: l1"), "\nloss: Extra"),
        (
            lambda f: write_state(f, nn.ModuleDict({"a": THEIRS, "ema": THEIRS}).state_dict()),
            "several models, with a._read_in.weight and ema._read_in.weight",
        ),
        (
            lambda f: write_state(f, nn.Sequential(THEIRS, nn.Linear(1, 1)).state_dict()),
            "holds 1.weight, which is no weight of Garg's",
        ),
        (
            lambda f: write_state(f, THEIRS.state_dict() | {"read_out.bias": torch.ones(1)}),
            "holds read_out.bias, which is no weight of Garg's",
        ),
        (lambda f: write_config(f, curriculum={}), "training.curriculum.points: needs a value"),
        (lambda f: (f / "config.yaml").write_text(""), "\nInput should be a valid dictionary"),
        (lambda f: (f / "state.pt").unlink(), "neither state.pt nor a model_STEP.pt"),
        (lambda f: cut(f / "state.pt"), "state.pt is damaged"),
        (
            lambda f: write_state(
                f, THEIRS.state_dict() | {"_read_out.bias": torch.tensor([np.nan])}
            ),
            "_read_out.bias is not finite",
        ),
    ],
)
def test_a_bad_folder_is_named_and_nothing_is_written(folder, store, spoil, message):
    spoil(folder)
    with pytest.raises(UserError, match=message):
        import_model(folder, store)
    assert not store.exists()
