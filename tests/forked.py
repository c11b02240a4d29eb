"""Real processes that start at once, since they are forked from one that has imported torch."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from icl_noise.cli.train import main

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        *("tests.forked", "tests.helpers", "wandb.cli.cli", "scipy.stats"),
        *(f"icl_noise.{name}" for name in ("training.loop", "training.timing", "models.gpt2")),
        *(f"icl_noise.sweep.{name}" for name in ("launch", "forecast")),
    ]
)


def wait_until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def group_is_gone(leader):
    def alive():
        listed = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
        rows = [line.split() for line in listed.splitlines()]
        return [row for row in rows if int(row[0]) == leader and not row[1].startswith("Z")]

    wait_until(lambda: not alive(), seconds=60)
    return True


def _train(cwd, program, arguments, streams, environment, first):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()  # the fork server has the variables of the test that started it
    os.environ.update(environment)
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    sys.argv[:] = [program, *arguments]
    if first:
        first()
    if program == "wandb":
        from wandb.cli.cli import cli

        cli()
    elif program != "python":  # which runs `first` alone
        main()


class Train:
    """`icl-train ARGUMENTS`, running in `cwd` in a process group of its own."""

    def __init__(self, cwd, *arguments, first=None, program="icl-train"):
        self._folder = tempfile.TemporaryDirectory()
        self._streams = [Path(self._folder.name, name) for name in ("out", "err")]
        for path in self._streams:
            path.touch()
        self.process = FORKS.Process(
            target=_train, args=(cwd, program, arguments, self._streams, dict(os.environ), first)
        )
        self.process.daemon = True
        self.process.start()

    out = property(lambda self: self._streams[0].read_text())
    err = property(lambda self: self._streams[1].read_text())
    code = property(lambda self: self.process.exitcode)

    def wait_to_say(self, text):
        wait_until(lambda: text in self.out or not self.process.is_alive())
        assert text in self.out, self.out + self.err

    def wait(self):
        self.process.join(200)
        return self


def wandb_runs(root):
    """The offline runs in a store, read back by W&B's own reader."""
    runs = []
    for folder in sorted((root / "wandb").glob("offline-run-*")):
        dump = Train(root, "leet", "inspect", "--json", str(folder), program="wandb").wait()
        assert dump.code == 0, dump.err
        found = {"history": [], "summary": {}, "axes": {}}
        for record in map(json.loads, dump.out.splitlines()):
            body = record.get(record["type"])
            match record["type"]:
                case "run":
                    found |= {"config": body["config"]["update"], "group": body["run_group"]}
                case "history":
                    found["history"].append(body["item"])
                case "summary":
                    found["summary"] |= body.get("update", {})
                case "metric":
                    found["axes"][body.get("name") or body["glob_name"]] = body.get("step_metric")
                case "exit":
                    found["exit_code"] = body["exit_code"]
        runs.append(found)
    return runs
