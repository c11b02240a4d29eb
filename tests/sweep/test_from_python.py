"""`icl_noise.run`: the command's ids, checks and resume, from values and objects."""

import logging
import os
import signal
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import ModuleType

import hydra
import numpy as np
import pandas as pd
import pytest
import torch
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge as ScikitRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import icl_noise
from icl_noise import UserError, data, load_results
from icl_noise.config.objects import convert_to_overrides
from icl_noise.config.overrides import format_value, parse_override
from icl_noise.models import Lstm
from icl_noise.predictors import Huber, Ridge
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from tests.forked import Train, wandb_runs
from tests.helpers import QUIET, SPECK, command, grid, run, stamps

SMALL = {
    **{"scale": "smoke", "wandb.mode": "disabled", "runtime.device": "cpu", "runtime.threads": 1},
    **{"task.dim": 2, "model.layers": 1, "model.width": 16, "recipe.batch_size": 4},
    **{"sigma_test": (0, 0.5), "baseline": ["zero"]},
}


def test_it_returns_the_sweeps_rows_and_the_command_finds_them_all_stored(tmp_path):
    store = tmp_path / "my $results, 'today'"
    icl_noise.run(SMALL | {"seed": 7}, store=store)
    axes = {"noise": ["gaussian", data.Uniform(form="printed")], "sigma_train": np.array([0, 0.5])}
    rows = icl_noise.run(SMALL, axes, store)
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
    ours, typed = grid(*convert_to_overrides(settings, {})), grid(*words.split())
    assert [job.record.key for job in ours.jobs] == [job.record.key for job in typed.jobs]


def test_baselines_of_one_class_and_a_pipeline_are_all_kept():
    pipeline = make_pipeline(StandardScaler(with_mean=False), ScikitRidge())
    chosen = ["ridge", Ridge(penalty=1), Ridge(penalty=2), pipeline]
    (job,) = grid(*convert_to_overrides({"baseline": chosen}, {})).jobs
    *ridges, built = job.baselines.values()
    assert [ridge.penalty for ridge in ridges] == [None, 1, 2]
    assert built.make_estimator().get_params()["standardscaler__with_mean"] is False


@given(st.text(st.characters(min_codepoint=32, max_codepoint=0x2FFF)) | st.floats(allow_nan=False))
def test_a_value_reads_back_as_itself(value):
    assert parse_override(f"key={format_value([value])}").value() == [value]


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
            "noise: _target_ .*Huber is not a subclass of .*Noise",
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


COUNTING = """
import icl_noise.predictors

CALLS, SEEN, OFFSET = 0, [], 0.0

class Counting(icl_noise.predictors.Baseline):
    def predict(self, xs, ys):
        global CALLS
        CALLS += 1
        SEEN.append(len(xs))
        return 0 * ys + OFFSET
"""


def test_a_class_that_changes_a_global_keeps_its_results_until_the_user_changes_one(
    tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "__main__", script := ModuleType("__main__"))
    exec(COUNTING, vars(script))

    def count_calls():
        settings = {"model": "none", "task.dim": 2, "eval.prompts": 8, "wandb.mode": "disabled"}
        before, axes = script.CALLS, {"eval.seed": [0, 1]}
        rows = icl_noise.run(settings | {"baseline": script.Counting()}, axes, tmp_path)
        assert set(rows["eval.seed"]) == {0, 1}
        return script.CALLS - before

    first = count_calls()
    assert (first > 0, count_calls(), (tmp_path / "superseded").exists()) == (True, 0, False)
    script.OFFSET = 1.0
    assert (count_calls(), (tmp_path / "superseded").exists()) == (first, True)


def _read_process_state():
    matmul, hydra_cfg = torch.backends.cuda.matmul, HydraConfig.get()
    return (
        (dict(os.environ), logging.getLogger().handlers[:], signal.getsignal(signal.SIGINT)),
        (hydra_cfg.runtime.output_dir, hydra.compose("config"), hydra.version.getbase()),
        (torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()),
        (matmul.fp32_precision, torch.get_rng_state().tolist(), torch.tensor(1e-320).item()),
    )


def _run_inside_a_hydra_app():
    sys.argv[1:] = ["hydra.run.dir=host", "hydra.job.name=host"]
    ConfigStore.instance().store("config", {"mine": 1})
    ConfigStore.instance().store("tiny", {"layers": "many"}, group="model")

    @hydra.main(version_base="1.2", config_name="config")
    def app(cfg):
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        torch.set_num_threads(2)
        torch.set_default_dtype(torch.float64)
        torch.set_grad_enabled(False)
        torch.set_flush_denormal(True)
        before = _read_process_state()
        icl_noise.run(SMALL)
        assert _read_process_state() == before
        logging.getLogger("host").info("the host still logs")

    app()


def test_a_hydra_app_that_calls_it_keeps_its_state_and_gets_the_usual_weights(tmp_path):
    done = Train(tmp_path, first=_run_inside_a_hydra_app, program="python").wait()
    assert done.code == 0, done.err
    logged = (tmp_path / "host/host.log").read_text()
    assert "the host still logs" in logged and "training" not in logged
    usual = run(tmp_path / "usual", *QUIET, *SPECK)
    assert Store.open(tmp_path / "outputs").run(usual.id).weights.read_bytes() == (
        usual.weights.read_bytes()
    )


HOST = """
import os, hydra, icl_noise
from hydra.core.hydra_config import HydraConfig

def read_state():
    return HydraConfig.get().runtime.output_dir, hydra.compose(), dict(os.environ)

@hydra.main(version_base=None)
def main(cfg):
    run, before = icl_noise.run, read_state()
    settings = {"model": "none", "task.dim": 2, "eval.prompts": 8, "baseline": ["zero"]}
    run(settings | {"wandb.mode": "disabled", "hydra.launcher.n_jobs": 2}, {"eval.seed": [0, 1]})
    assert read_state() == before

main()
"""


def test_a_hydra_app_keeps_its_state_when_workers_run_the_jobs(tmp_path):
    (tmp_path / "host.py").write_text(HOST)
    done = command(program=[sys.executable, "host.py"], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert list(tmp_path.glob("outputs/logs/*/slots"))
