"""After an edit to a user's modules, a store holds what a fresh one would."""

import importlib
import linecache
import sys

import pandas as pd
import pytest

from icl_noise import UserError, load_model, load_prompts, load_results
from icl_noise.cli.runs import main
from icl_noise.specs.fingerprints import fingerprint_code
from icl_noise.store.layout import Store
from tests.helpers import SPECK, stamps
from tests.store.helpers import run, sweep

LAB = '''
"""Our classes."""
import numpy as np
from icl_noise.data import Linear, Noise
from icl_noise.predictors import Baseline
from lab_tools import sizes

class Shift(Noise):
    def corrupt(self, clean, sigma, label_std, rng):
        return clean + sizes.sign() * sigma

class Turned(Linear):
    def features(self, xs):
        return sizes.sign() * xs

class Guess(Baseline):
    def predict(self, xs, ys):
        return np.full(ys.shape, sizes.sign())
'''
SIZES = """
def sign():
    from .constants import SIGN
    return SIGN
"""
JOB = (*SPECK, "train.steps=2", "eval.prompts=8", "train.points=5")
GUESS = "+baseline.guess._target_=lab.Guess"
SHIFT = ("noise._target_=lab.Shift", "sigma_train=1")
ATTACK = ("test_noise=worst_case", "test_noise.steps=1")
FILES = ("runs/**/*.*", "baselines/**/*.*")


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] in ("lab", "lab_tools")]:
        del sys.modules[name]
    importlib.invalidate_caches()
    linecache.clearcache()


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Writes one of the user's files. What follows runs as in a new process."""
    (tmp_path / "code" / "lab_tools").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(text, name="lab_tools/constants.py"):
        (tmp_path / "code" / name).write_text(text)
        forget()

    write(LAB, "lab.py")
    write(SIZES, "lab_tools/sizes.py")
    write("SIGN = 1.0")
    yield write
    forget()


@pytest.fixture
def root(tmp_path):
    return tmp_path / "store"


def same_results(first, second):
    pd.testing.assert_frame_equal(load_results(first), load_results(second))


@pytest.mark.parametrize(
    "words",
    [
        (*SHIFT, "eval.at_steps=[1]"),
        ("test_noise=gaussian", "test_noise._target_=lab.Shift", "measurements=influence"),
        ("test_task=linear", "test_task._target_=lab.Turned", *ATTACK),
    ],
)
def test_an_edit_to_what_a_class_calls_is_computed_again(tmp_path, root, edit, words):
    run(root, *JOB, *words)
    old = load_results(root)
    edit("SIGN = -1.0")
    for store in (root, fresh := tmp_path / "fresh"):
        run(store, *JOB, *words)
    same_results(root, fresh)
    assert not load_results(root).error.equals(old.error)
    for path in (*fresh.glob("*/*/probes/*"), *fresh.glob("*/*/attacks/*.parquet")):
        assert path.read_bytes() == (root / path.relative_to(fresh)).read_bytes()
    (shelf,) = Store.open(root).superseded.iterdir()
    assert set(old.error) <= {*load_results(shelf).error, *load_results(root).error}


def test_comments_docstrings_and_layout_cost_nothing(root, edit):
    sweep(root, *JOB, *SHIFT, GUESS)
    before = stamps(root, *FILES)
    edit('"""Constants."""\n\n# Up.\nSIGN = (1.0)\n')
    edit(LAB.replace("Our", "My").replace("(Noise):", '(Noise):\n    """Up."""'), "lab.py")
    edit("SIGN = 5", "lab_tools/unused.py")
    sweep(root, *JOB, *SHIFT, GUESS)
    assert stamps(root, *FILES) == before


def test_old_results_that_the_command_does_not_ask_for_leave_too(tmp_path, root, edit):
    (parent,) = sweep(root, *JOB, *SHIFT, *ATTACK, "seed=1").jobs
    child = (*JOB[-3:], "sigma_test=0", "baseline=[zero]", f"train.init_from={parent.run_id}")
    sweep(root, *child)
    edit("SIGN = -1.0")
    with pytest.raises(UserError, match=f"icl-runs show {parent.run_id}"):
        sweep(root, *child)
    for store in (root, tmp_path / "fresh"):
        run(store, *JOB, *SHIFT)
    same_results(root, tmp_path / "fresh")


def test_a_checkpoint_of_the_old_code_is_not_resumed(tmp_path, root, edit):
    def stop(history):
        if len(history["loss"]) > 10:
            raise KeyboardInterrupt

    words = (*SPECK, *SHIFT, "train.steps=12", "runtime.checkpoint_seconds=0")
    with pytest.raises(KeyboardInterrupt):
        run(root, *words, on_history=stop)
    edit("SIGN = -1.0")
    assert run(root, *words).weights.read_bytes() == run(tmp_path, *words).weights.read_bytes()


def test_results_bear_the_code_that_ran_and_not_what_its_file_holds_by_then(tmp_path, root, edit):
    run(root, *JOB, GUESS, "sigma_test=0")
    (tmp_path / "code" / "lab_tools" / "constants.py").write_text("SIGN = -1.0")
    run(root, *JOB, GUESS, "sigma_test=0.5")
    forget()
    for store in (root, tmp_path / "fresh"):
        run(store, *JOB, GUESS)
    same_results(root, tmp_path / "fresh")


def test_a_module_that_was_edited_and_not_reloaded_never_passes_for_its_file(
    tmp_path, edit, monkeypatch
):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    constants = importlib.import_module("lab_tools.constants")
    (tmp_path / "code" / "lab_tools" / "constants.py").write_text("SIGN = -1.0")
    before = fingerprint_code({"_target_": "lab.Guess"})
    importlib.reload(constants)
    reloaded = fingerprint_code({"_target_": "lab.Guess"})
    forget()
    assert before != reloaded == fingerprint_code({"_target_": "lab.Guess"})


def test_a_new_version_stands_beside_the_old(root, edit):
    sweep(root, *JOB, GUESS)
    edit(LAB.replace("(Baseline):", "(Baseline):\n    version: int = 2"), "lab.py")
    sweep(root, *JOB, GUESS)
    assert load_results(root).query("predictor == 'guess'").baseline_id.nunique() == 2


def test_python_refuses_a_model_and_prompts_of_the_old_code(root, edit):
    (record,) = sweep(root, *JOB, *SHIFT, GUESS).jobs
    clean, shifted = record.cell_ids
    load_model(record.run_id, root), load_prompts(shifted, root)
    edit("SIGN = -1.0")
    with pytest.raises(UserError, match=r"before an edit to the code of lab\.Shift"):
        load_model(record.run_id, root)
    with pytest.raises(UserError, match=r"before an edit to the code of lab\.Shift"):
        load_prompts(shifted, root)
    load_prompts(clean, root)


def test_a_merge_or_an_export_never_mixes_two_codes(tmp_path, root, edit):
    words = (*JOB, GUESS, "test_noise=gaussian", "test_noise._target_=lab.Shift")
    sweep(tmp_path / "old", *words, "sigma_test=0.1")
    main(["export", str(tmp_path / "export"), "--store", str(tmp_path / "old")])
    edit("SIGN = -1.0")
    sweep(root, *words)
    before = stamps(root, *FILES)
    main(["merge", str(tmp_path / "old"), "--store", str(root)])
    assert stamps(root, *FILES) == before
    with pytest.raises(SystemExit, match=r"other code of lab\."):
        main(["export", str(tmp_path / "export"), "--store", str(root)])


@pytest.mark.parametrize(
    "source",
    [
        "import lab_tools.constants as constants",
        "from lab_tools.sizes import *",
        "import importlib\nconstants = importlib.import_module('lab_tools.constants')",
    ],
)
@pytest.mark.parametrize("option", [{"steps": [{"_target_": "lab.f"}]}, {"by": "lab:f"}])
def test_code_that_an_option_names_is_followed(edit, source, option):
    edit(f"{source}\ndef f(): ...", "lab.py")
    before = fingerprint_code(option)
    edit("SIGN = -1.0")
    assert fingerprint_code(option) != before
    assert "lab" not in sys.modules


def test_libraries_and_file_names_are_not_users_code(edit):
    options = {"_target_": "sklearn.svm.SVR", "a": {"_target_": "builtins.tuple"}, "b": "lab.csv"}
    assert fingerprint_code(options, "pandas.DataFrame") == {}
