"""The fingerprint of a class that a script or a notebook's cell defines."""

import os
import sys
from types import ModuleType

import cloudpickle
import pytest

from icl_noise.specs.fingerprints import find_edits, fingerprint_code
from tests.helpers import ROOT, command

SCRIPT = '''
import functools
from dataclasses import dataclass
import numpy as np
from icl_noise.data import Gaussian, Noise

WIDTH, UNUSED = 2, 5
TABLE = {"kinds": {"a", "b", "c"}, "steps": np.array([1.0, 2.0])}
INNER = Gaussian()
RNG = np.random.default_rng()

@dataclass
class Limits:
    top: float = 7.0

def scaled(by):
    return lambda value: by * value

double = scaled(2.0)

@functools.cache
def shift(sigma, power=1):
    return shift(-sigma) if sigma < 0 else np.round(sigma**power, decimals=3) * WIDTH

def unused():
    return 11

class Base(Noise):
    @property
    def sign(self):
        return -1

class Mine(Base):
    """A noise."""
    size: float = 0.25
    _offset: float = 0.75

    def corrupt(self, clean, sigma, label_std, rng):
        """Shifted."""
        assert RNG and INNER and super().sign
        steps = [double(step) for step in TABLE["steps"] if step < Limits().top]
        return clean + shift(sigma) + sum(steps)  # a comment

sweep = {"sigma_train": [0, 0.5]}
'''


@pytest.fixture
def fingerprint(monkeypatch):
    def of(source, file="script.py"):
        monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
        exec(compile(source, file, "exec"), vars(main))
        return fingerprint_code(main.Mine())

    return of


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("clean + shift", "clean - shift"),
        ("return -1", "return 1"),
        ("= 2, 5", "= 3, 5"),
        ('"c"}', '"d"}'),
        ("[1.0, 2.0]", "[1.0, 3.0]"),
        ("7.0", "8.0"),
        ("scaled(2.0)", "scaled(3.0)"),
        ("power=1", "power=2"),
        ("decimals=3", "out=3"),
        ("np.round", "np.floor"),
        ("double(step)", "step"),
        ("0.25", "0.5"),
        ("0.75", "0.5"),
        ("INNER = Gaussian()", "INNER = Noise"),
    ],
)
def test_an_edit_to_what_the_class_uses_counts(fingerprint, old, new):
    before = fingerprint(SCRIPT)
    assert not find_edits(before)
    assert fingerprint(SCRIPT.replace(old, new)) != before
    assert find_edits(before) == ["__main__.Mine"]


def test_the_rest_of_the_script_and_the_place_of_the_class_do_not_count(fingerprint):
    before = fingerprint(SCRIPT)
    edits = {"[0, 0.5]": "[1]", "2, 5": "2, 6", "11": "12", "a comment": "", "Shifted": "Moved"}
    edited = SCRIPT.replace("\n", "\n\n").replace('"""A noise."""', "")
    for old, new in edits.items():
        edited = edited.replace(old, new)
    assert fingerprint(edited, "<ipython-input-7>") == before
    sys.modules["__main__"].RNG.random()
    assert not find_edits(before)


def test_a_module_of_the_users_that_it_calls_counts(fingerprint, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "tools").mkdir()
    script = SCRIPT.replace("return -1", "from tools import signs; return signs.SIGN")
    found = set()
    for sign in (1, -1):
        (tmp_path / "tools" / "signs.py").write_text(f"SIGN = {sign}")
        found |= {*fingerprint(script).values()}
    assert len(found) == 2


def test_another_process_gives_the_same(fingerprint, tmp_path):
    """Both one that runs the script, and a worker that is sent the class."""
    (here,) = fingerprint(SCRIPT).values()
    plain = SCRIPT.replace("@functools.cache", "")
    (sent,) = fingerprint(plain).values()
    (tmp_path / "sent").write_bytes(cloudpickle.dumps(sys.modules["__main__"].Mine))
    show = "from icl_noise.specs.fingerprints import fingerprint_code as f\n"
    show += "print(*f(Mine()).values())"
    script = f"{SCRIPT}\n{show}\nimport pickle; Mine = pickle.load(open('sent', 'rb'))\n{show}"
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONHASHSEED": "7"}
    done = command("-c", script, program=[sys.executable], cwd=tmp_path, env=environment)
    assert done.stdout.split() == [here, sent], done.stderr
