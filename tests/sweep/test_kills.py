"""SIGKILL, SIGTERM and Ctrl-C, sent to real processes."""

import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from icl_noise import load_results
from icl_noise.store.layout import Store
from icl_noise.sweep.worker import run_job
from icl_noise.training import loop
from icl_noise.training.checkpoints import count_saved_steps
from tests.forked import FORKS, Train, group_is_gone, wait_until
from tests.helpers import QUIET, ROOT, SPECK, TRAIN, job, run, stamps

SAVES_OFTEN = (
    *SPECK,
    "train.steps=50",
    "runtime.checkpoint_seconds=0",
    "runtime.threads=1",
    "threshold.criteria=satisfactory",
)
NEVER_ENDS = (*SPECK, "train.steps=1000000", "runtime.checkpoint_seconds=1e6")
# The spec, 4 checkpoints, weights, history, done, 2 cells of 2 files, a threshold; then a baseline.
WRITES = 13 + 5
CELL_MARKS = (10, 12, 16, 18)


def _die_at(one, root, write, how, delay):
    """Run a job, and be killed halfway through its `write`th file, just after it, or later."""
    store, written = Store.create(root), []

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def watch(event, arguments):
        if event == "os.rename":
            written.append(arguments[0])
            if len(written) == write and how == "halfway":
                os.truncate(written[-1], Path(written[-1]).stat().st_size // 2)
                die()
            if len(written) == write and how == "later":
                threading.Timer(delay, die).start()
        elif event == "os.remove" and len(written) == write and how == "after":
            die()

    sys.addaudithook(watch)
    run_job(one, store, lambda history: None)
    time.sleep(10)


def files(root):
    found = [path for kind in ("runs", "baselines") for path in (root / kind).rglob("*")]
    return {
        p.relative_to(root): p.name == "done.json" or p.read_bytes() for p in found if p.is_file()
    }


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    run(root := tmp_path_factory.mktemp("unbroken"), *SAVES_OFTEN)
    return root


def _moments():
    """Every file's write, and two of them twice."""
    rng = random.Random(0)
    writes = [*range(1, WRITES + 1), *rng.sample(range(2, 6), 2)]
    ways = ("halfway", "after", "later")
    return [(write, rng.choice(ways), round(rng.uniform(0, 0.05), 3)) for write in writes]


@pytest.mark.parametrize(
    ("write", "how", "delay"), [*_moments(), (3, "halfway", 0), (8, "after", 0)]
)
def test_sigkill_loses_nothing_and_leaves_nothing_wrong(tmp_path, unbroken, write, how, delay):
    victim = FORKS.Process(target=_die_at, args=(job(*SAVES_OFTEN), tmp_path, write, how, delay))
    victim.start()
    victim.join()
    assert victim.exitcode == -signal.SIGKILL
    assert how != "halfway" or list(tmp_path.rglob("*.partial"))
    left = load_results(tmp_path)
    marks = list(tmp_path.glob("*/*/cells/[!.]*.json"))
    assert len(left) == 11 * len(marks) >= 11 * sum(write > mark for mark in CELL_MARKS)
    assert left.empty or len(left.merge(load_results(unbroken))) == len(left)
    # Even before the first result, each file that is in place must be the unbroken run's.
    whole = {name: data for name, data in files(tmp_path).items() if name.suffix != ".partial"}
    whole.pop(next((name for name in whole if name.stem == "checkpoint"), None), None)
    assert whole.items() <= files(unbroken).items()
    assert bool(whole) or (write, how) == (1, "halfway")
    finished = stamps(tmp_path, "*/*/done.json", "*/*/*/[!.]*.json")
    folder = Store.open(tmp_path).run(job(*SAVES_OFTEN).train.id)
    kept, seen = 50 if folder.done.exists() else count_saved_steps(folder), []
    saved_before = 10 * (write - 1 - (how == "halfway"))
    assert (
        kept == max(0, saved_before)
        if write < 6 and how != "later"
        else kept >= min(40, saved_before)
    )

    run(tmp_path, *SAVES_OFTEN, on_history=lambda history: seen.append(len(history["loss"])))
    assert seen == list(range(kept + 10, 51, 10))
    assert finished.items() <= stamps(tmp_path, "**/*.json").items()
    assert files(tmp_path) == files(unbroken)


def _say_every_step():
    loop._SECONDS_BETWEEN_LINES = 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_first_and_starts_no_other_job(tmp_path, number):
    sweep = Train(tmp_path, "-m", *QUIET, *NEVER_ENDS, "seed=0,1", first=_say_every_step)
    sweep.wait_to_say("step 20 of")
    os.kill(sweep.process.pid, number)
    assert sweep.wait().code == 128 + number
    assert sweep.err == "\ninterrupted: repeat the command to resume\n"
    (folder,) = Store.open(tmp_path / "outputs").runs()
    assert count_saved_steps(folder) >= int(re.findall(r"step (\d+) of", sweep.out)[-1])


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)],
    ids=["kill", "ctrl-c", "kill-9"],
)
def test_joblib_s_workers_end_and_keep_their_checkpoints(tmp_path, send, number):
    launcher = ("-m", "hydra.launcher.n_jobs=2", "seed=0,1,2")
    # Without GPT-2, each worker is spared the import of transformers.
    launcher += ("architecture=gru", "--config-dir", ROOT / "examples")
    with (said := tmp_path / "said").open("w") as file:
        sweep = subprocess.Popen(
            [*TRAIN, *QUIET, *NEVER_ENDS, "runtime.checkpoint_seconds=0.1", *launcher],
            cwd=tmp_path,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        wait_until(lambda: len(list(tmp_path.glob("outputs/runs/*/checkpoint.*"))) == 2)
        send(sweep.pid, number)
        assert sweep.wait(100) == (-number if number == signal.SIGKILL else 128 + number)
        assert group_is_gone(sweep.pid)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(sweep.pid, signal.SIGKILL)
    assert "Traceback" not in said.read_text()
    saved = list(map(count_saved_steps, Store.open(tmp_path / "outputs").runs()))
    assert len(saved) == 2
    assert min(saved) > 0
