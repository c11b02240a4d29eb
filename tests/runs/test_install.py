"""`make install`, with stand-ins for Python, pip, uname and nvidia-smi."""

import os
import shutil
import subprocess

import pytest
import yaml

from icl_noise.package import __version__
from tests.helpers import ROOT

PYTHON = """#!/bin/sh
case "$*" in
    -c*) exit {status} ;;
    "-m venv --clear "*) rm -rf "$4"; mkdir -p "$4/bin"
        cp "$0" "$4/bin/python"; : > "$4/pyvenv.cfg" ;;
    "-m pip show torch") cat installed ;;
    "-m pip install --no-deps torch"*) exit 1 ;;
    *) echo "pip call: $*" ;;
esac
"""


@pytest.fixture
def stand_in(tmp_path):
    def write(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    for name in ("Makefile", "constraints.txt", "pyproject.toml", "launch/install.sh"):
        write(name, (ROOT / name).read_text())
    write("bin/python3", PYTHON.format(status=0))
    write("bin/uname", "#!/bin/sh\necho Linux")
    write("bin/nvidia-smi", "#!/bin/sh\nexit 9")
    return write


@pytest.fixture
def install(tmp_path, stand_in):
    def make(*words):
        environment = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
        program = [shutil.which("make"), "-s", "install", *words]
        done = subprocess.run(
            program, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    return make


def test_without_a_gpu_cuda_comes_only_when_asked_for(install, stand_in):
    said = install()
    assert said.index("TORCH=cuda") < said.index("whl/cpu torch==") < said.index("-e .[dev]")
    assert install() == ""
    stand_in("installed", "Version: 2.13.0+cpu")
    said = install("TORCH=cuda")
    assert said.index("several GB") < said.index("uninstall") < said.index("-e .[dev]")
    assert "should be auto, cpu, cuda or cuda12" in install("TORCH=gpu")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bin/nvidia-smi", "#!/bin/sh\nexit 0"),
        ("bin/uname", "#!/bin/sh\necho Darwin"),
        ("installed", "Version: 2.13.0"),
    ],
)
def test_a_gpu_a_mac_or_an_earlier_choice_takes_pypis_torch(install, stand_in, name, text):
    stand_in(name, text)
    said = install()
    assert "+cpu" not in said
    assert "-e .[dev]" in said


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        ("580.65.06, 9.0", "CUDA 13"),
        ("570.124.06, 9.0", "whl/cu126 torch=="),
        ("590.44.01, 8.6\n590.44.01, 7.0", "whl/cu126 torch=="),
        ("470.256.02", "driver 470.256.02 is too old"),
    ],
)
def test_the_driver_and_the_oldest_card_choose_the_build(install, stand_in, cards, expected):
    stand_in("bin/nvidia-smi", f"#!/bin/sh\necho '{cards}'")
    said = install()
    assert expected in said
    assert ("cu126" in said) == ("cu126" in expected)
    assert ("-e .[dev]" in said) != ("too old" in expected)


def test_a_login_node_can_ask_for_cuda_12_and_keeps_it(install, stand_in, tmp_path):
    assert "whl/cu126" in install("TORCH=cuda12")
    stand_in("installed", "Version: 2.13.0+cu126")
    (tmp_path / ".venv" / ".installed").unlink()
    assert "whl/cu126" in install()


def test_a_venv_of_an_unsupported_python_is_named_and_rebuilt(install, stand_in, tmp_path):
    install()
    for name in (".venv/bin/python", "bin/old"):
        stand_in(name, PYTHON.format(status=1))
    assert "old is not Python 3.11 to 3.13" in install("PYTHON=old")
    assert "Building it again with python3" in install()
    assert install() == ""
    assert "holds other files" in install("VENV=launch")
    assert (tmp_path / "launch" / "install.sh").exists()


def test_the_citation_has_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == __version__
