"""`make plan` and `make paper`, at scale=smoke."""

import re
import sys
from pathlib import Path

from tests.forked import Train
from tests.helpers import ROOT, command

ASKED = ("experiment=fig7,table1", "scale=smoke", "test_noise=gaussian")


def make(*arguments):
    venv = Path(sys.executable).parents[1]
    # -o: use this venv as it is.
    fixed = ["make", "-s", "-C", ROOT, "-o", f"{venv}/.installed", f"VENV={venv}"]
    result = command(*arguments, program=fixed, timeout=900)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def total(plan):
    return re.search("^all +(.*)", plan, re.MULTILINE)[1]


def test_the_plan_counts_the_jobs_and_what_is_stored(tmp_path):
    store = tmp_path / "Ada's $tore"
    before = total(Train(tmp_path, *ASKED, f'store="{store}"', "--plan").wait().out)
    assert not store.exists()
    assert re.findall(r"(\d+) / (\d+)", before) == [("0", n) for n in ("4", "19", "95", "4")]

    done = Train(tmp_path, *ASKED, f'store="{store}"', "wandb.mode=disabled").wait()
    assert (done.code, done.err, done.out.count("  training ")) == (0, "", 4)

    typed = (f"STORE={store}", *ASKED[1:], f"ARGS={ASKED[0]}")
    after = " ".join(total(make("plan", *typed)).split())
    jobs = len(re.findall(r"^job \d+ of", done.out, re.MULTILINE))
    assert after == f"{jobs} 4 / 4 19 / 19 95 / 95 4 / 4 0 s"
    assert make("-n", "plan", *typed) == make("-n", "paper", *typed).rstrip("\n") + " --plan\n"
