"""`icl_noise.run`: the command's ids, checks and resume, from values and objects."""

import logging
import signal
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge as ScikitRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import icl_noise
from icl_noise import UserError, data, load_results
from icl_noise.config.loader import Loader
from icl_noise.config.objects import overrides_of
from icl_noise.config.overrides import as_typed, parsed
from icl_noise.models import Lstm
from icl_noise.predictors import Huber, Ridge
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from tests.forked import Train, wandb_runs
from tests.helpers import QUIET, SPECK, grid, stamps

SMALL = {
    **{"scale": "smoke", "wandb.mode": "disabled", "runtime.device": "cpu", "runtime.threads": 1},
    **{"task.dim": 2, "model.layers": 1, "model.width": 16, "recipe.batch_size": 4},
    **{"sigma_test": (0, 0.5), "baseline": ["zero"]},
}
LOADER = Loader()


def test_it_returns_the_sweeps_rows_and_the_command_finds_them_all_stored(tmp_path):
    store = tmp_path / "my $results, 'today'"
    icl_noise.run(SMALL | {"seed": 7}, store=store)
    handlers, on_ctrl_c = logging.getLogger().handlers[:], signal.getsignal(signal.SIGINT)
    axes = {"noise": ["gaussian", data.Uniform(form="printed")], "sigma_train": np.array([0, 0.5])}
    rows = icl_noise.run(SMALL, axes, store)
    assert (logging.getLogger().handlers, signal.getsignal(signal.SIGINT)) == (handlers, on_ctrl_c)
    assert (rows.run_id.nunique(), set(rows.seed.dropna())) == (3, {0})
    (record,) = (sweep for sweep in load_sweeps(Store.open(store)) if len(sweep.jobs) == 4)
    pd.testing.assert_frame_equal(rows, load_results(store, record.id))
    store = store.rename(tmp_path / "outputs")
    before = stamps(store, "runs/**/*.*")
    for words in (record.arguments, (*QUIET, *SPECK, "noise=uniform", "noise.form=printed")):
        assert Train(tmp_path, *words, "sigma_train=0.5").wait().code == 0
    assert stamps(store, "runs/**/*.*") == before


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"task": data.Sparse(dim=4, nonzero=2)}, "task=sparse task.dim=4 task.nonzero=2"),
        (
            {"task": data.Classification(dim=3), "task.dim": 2},
            "task=classification task.dim=2",
        ),
        (
            {"noise": data.Uniform(form="printed"), "test_noise": data.Outliers(count=2)},
            "noise=uniform noise.form=printed test_noise=outliers test_noise.count=2",
        ),
        (
            {"experiment": "fig7", "test_noise": data.Uniform(form="printed"), "seed": 0},
            "experiment=fig7 test_noise=uniform test_noise.form=printed seed=0",
        ),
        ({"architecture": Lstm(), "train": {"steps": 5}}, "architecture=lstm train.steps=5"),
        (
            {"baseline": ["zero", Huber(epsilon=2)], "eval.ks": [3]},
            "baseline=[zero,huber] baseline.huber.epsilon=2 eval.ks=[3]",
        ),
        (
            {"baseline": ScikitRidge(alpha=2.0)},
            "baseline=[] +baseline.mine={_target_:icl_noise.predictors.Sklearn,"
            "estimator:{_target_:sklearn.linear_model.Ridge,alpha:2.0}}",
        ),
    ],
)
def test_an_object_means_what_its_words_mean(settings, words):
    ours, typed = grid(*overrides_of(settings, {})), grid(*words.split())
    assert [job.record.key for job in ours.jobs] == [job.record.key for job in typed.jobs]


def test_baselines_of_one_class_and_a_pipeline_are_all_kept():
    pipeline = make_pipeline(StandardScaler(with_mean=False), ScikitRidge())
    chosen = ["ridge", Ridge(penalty=1), Ridge(penalty=2), pipeline]
    (job,) = grid(*overrides_of({"baseline": chosen}, {})).jobs
    *ridges, built = job.baselines.values()
    assert [ridge.penalty for ridge in ridges] == [None, 1, 2]
    assert built.unfitted(5, 2).get_params()["standardscaler__with_mean"] is False


@given(st.text(st.characters(min_codepoint=32, max_codepoint=0x2FFF)) | st.floats(allow_nan=False))
def test_a_value_reads_back_as_itself(value):
    assert parsed(f"key={as_typed([value])}", LOADER).value() == [value]


def _local_noise():
    class Local(data.Gaussian):
        pass

    return Local()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.Outliers(), "Outliers.count: needs a value"),
        (lambda: data.Outliers(3), "takes named options: .*count"),
        (lambda: icl_noise.run({"sigma_trian": 1}), "did you mean sigma_train"),
        (lambda: icl_noise.run({"noise": data.Gaussian}), r"make an object of it: Gaussian\(\)"),
        (
            lambda: icl_noise.run({"noise": Huber()}),
            "noise: should be a name or an object of Noise",
        ),
        (lambda: icl_noise.run({"noise": _local_noise()}), "define it at the top level"),
        (lambda: icl_noise.run({"seed": "0,1"}), "seed='0,1': should be"),
        (lambda: icl_noise.run({"seed": print}), "seed: .* should be a name, a number"),
        (lambda: icl_noise.run("seed=1"), "settings should be a dictionary"),
        (lambda: icl_noise.run({}, {"noise": "gaussian"}), "should be a list"),
        (lambda: icl_noise.run({}, {"seed": []}), "one or more values"),
        (lambda: icl_noise.run({"seed": 0}, {"seed": [1]}), "both in the settings and"),
        (lambda: icl_noise.run(store="my ${results}"), "as a reference; choose another"),
        (lambda: icl_noise.run({"store": "other"}), "an argument of its own"),
        (lambda: icl_noise.run({"test_task": data.Sparse(dim=5)}), "should be task.dim"),
        (lambda: icl_noise.load_model("tiny"), "tiny names no weights"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        call()
    assert not list(tmp_path.iterdir())


def test_a_failed_job_raises_after_the_others_also_off_the_main_thread(tmp_path):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(icl_noise.run, SMALL, {"recipe.lr": [1e30, 0.01]}, tmp_path)
    with pytest.raises(UserError, match="job 1 of 2: training diverged"):
        running.result()
    assert load_results(tmp_path).run_id.nunique() == 1


CELL = """
    import icl_noise, torch

    class Shift(icl_noise.data.Noise):
        by: float

        def corrupt(self, clean, sigma, label_std, rng):
            return clean + self.by * sigma

    class Average(torch.nn.Module):
        def forward(self, tokens):
            return tokens.cumsum(1)

    settings = {settings!r} | {{"architecture": Average, "sigma_train": 1, "wandb.mode": "offline"}}
    del settings["model.layers"]
    print(icl_noise.run(settings, {{"noise": [Shift(by=by) for by in {widths}]}}).run_id.nunique())
"""


def _run_as_a_cell(code):
    sys.modules["__main__"] = notebook = ModuleType("__main__")
    exec(code, vars(notebook))


def test_classes_with_no_source_file_run_log_and_resume_in_another_process(tmp_path):
    def cell(widths):
        code = "import icl_noise.data" + textwrap.dedent(CELL).format(settings=SMALL, widths=widths)
        done = Train(tmp_path, first=partial(_run_as_a_cell, code), program="python").wait()
        assert done.code == 0, done.err
        return done.out.count("  training "), done.out.split()[-1]

    assert [cell([1]), cell([1, 2])] == [(1, "1"), (1, "2")]
    assert {run["config"]["noise"] for run in wandb_runs(tmp_path / "outputs")} == {"shift"}
