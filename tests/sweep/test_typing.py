"""Command lines and files as people type and save them."""

import codecs

import pytest

from icl_noise import UserError
from icl_noise.cli.train import main
from icl_noise.config import overrides
from icl_noise.config.composer import get_built_in_composer
from tests.forked import Train
from tests.helpers import QUIET, SPECK, grid


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys):
    """The lines with which `icl-train` refuses a command."""

    def lines(arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", ["icl-train", *arguments.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        said = capsys.readouterr()
        assert (stopped.value.code, said.out) == (1, "")
        return said.err.splitlines()

    return lines


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        ("-m sigma_train=-1,0.1,-2", ["sigma_train=-1: should be greater", "sigma_train=-2: "]),
        ("sigma_test=abc", ["sigma_test='abc': should be a valid number"]),
        ("sigma_train=nan", ["sigma_train=nan: should be a finite number"]),
        ("train.steps=-5 task.dim=0", ["task.dim=0: should be", "train.steps=-5: should be"]),
        ("noise=outliers noise.count=41", ["test_noise=outliers: count=41 outliers do not fit"]),
        ("noise=Gaussian", ["did you mean gaussian?"]),
        ("noise=salt-pepper", ["did you mean salt_pepper?"]),
        ("-m noise=gausian,uniform seed=-1", ["did you mean gaussian?", "seed=-1: "]),
        ("test_noise=gausian", ["did you mean gaussian?"]),
        ("baseline=[ridge,zeros]", ["did you mean zero?"]),
        (
            "sigma_trian=1",
            ["sigma_trian: no such key with these choices; did you mean sigma_train"],
        ),
        ("sigma_train=0,0.5", ["sigma_train=0,0.5: several values make a sweep, which needs -m"]),
        ("model=tiny,small", ["model=tiny,small: several values make a sweep, which needs -m"]),
        ("sigma_test=[0, 0.5]", ["'sigma_test=[0,': should be KEY=VALUE", "'0.5]': should be"]),
        ("-m store=a,b", ["store: a sweep has one store"]),
        ("-m seed=range(1000000000)", ["seed: a sweep should have at most 10,000 jobs"]),
        ("eval.prompts=1e12", ["should be less than or equal to 10000000"]),
        ("--config-dir nowhere", ["nowhere: no such folder"]),
    ],
)
def test_each_bad_value_gets_a_line_before_anything_is_written(tmp_path, refused, arguments, lines):
    for line, expected in zip(refused(arguments), lines, strict=True):
        assert line.startswith("error: ")
        assert expected in line
    assert not list(tmp_path.iterdir())


def test_a_million_prompts_are_fine():
    assert grid("eval.prompts=1000000", "train.points=101").jobs[0].cells[0].prompts == 1_000_000


def test_m_between_overrides():
    assert len(grid("scale=smoke", "seed=0,1", "-m", "task.dim=2").jobs) == 2


def test_a_value_that_follows_a_swept_key_follows_it_in_every_job(tmp_path):
    swept = ("-m", "sigma_train=0.1,0.3", "sigma_test=${sigma_train}")
    assert [one.cells[0].sigma for one in grid(*swept).jobs] == [0.1, 0.3]
    sweep = Train(tmp_path, *QUIET, *SPECK, *swept).wait()
    assert (sweep.code, sweep.err) == (0, "")


def test_a_launcher_implies_m():
    assert len(grid("hydra/launcher=joblib", "seed=0,1").jobs) == 2


def test_a_launcher_that_is_not_installed_says_what_to_install(monkeypatch):
    monkeypatch.setattr(overrides, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="the slurm extra: pip install hydra-submitit-launcher"):
        grid("hydra/launcher=slurm_gpu")


def test_the_slurm_presets(monkeypatch):
    monkeypatch.setattr(overrides.shutil, "which", lambda name: None)
    with pytest.raises(UserError, match="sbatch is not on the PATH"):
        grid("hydra/launcher=slurm_cpu")
    compose = get_built_in_composer().compose
    cpu, gpu = (compose([f"hydra/launcher=slurm_{kind}"]).launcher for kind in ("cpu", "gpu"))
    assert cpu["_target_"] == gpu["_target_"]
    assert (cpu["gpus_per_node"], gpu["gpus_per_node"]) == (None, 1)
    assert min(cpu["max_num_timeout"], gpu["max_num_timeout"]) > 0


MINE = "# @package _global_\r\n# σ für Ada\r\nsigma_train: 0.25\r\ntask:\r\n  dim: 3\r\n"


@pytest.mark.parametrize(
    "saved",
    [
        MINE.encode(),
        MINE.encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + MINE.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + MINE.encode("utf-16-be"),
    ],
    ids=["crlf", "bom", "utf-16-le", "utf-16-be"],
)
def test_yaml_as_windows_saves_it(tmp_path, saved):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_bytes(saved)
    (one,) = grid("--config-dir", str(tmp_path), "+experiment=mine").jobs
    assert (one.train.sigma, one.train.task.dim) == (0.25, 3)


@pytest.mark.parametrize("saved", ["# für\nlayers: 2".encode("cp1252"), b"a:\r\n\tb: 1"])
def test_yaml_that_cannot_be_read_is_named(tmp_path, saved):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "mine.yaml").write_bytes(saved)
    with pytest.raises(UserError, match=r"mine\.yaml should be YAML in UTF-8 or UTF-16"):
        grid("--config-dir", str(tmp_path), "model=mine")


def test_a_projects_own_config_yaml_is_not_ours(tmp_path):
    (tmp_path / "config.yaml").write_text("seed: 5")
    assert grid("-cd", tmp_path).jobs[0].train.seed == 0


def test_a_user_s_file_wins_over_a_built_in_of_its_name(tmp_path):
    (tmp_path / "conf" / "noise").mkdir(parents=True)
    text = "_target_: icl_noise.data.Uniform\r\nform: printed\r\n"
    (tmp_path / "conf" / "noise" / "uniform.yaml").write_text(text, "utf-16")
    (job,) = grid("-cd", tmp_path / "conf", "test_noise=uniform").jobs
    assert job.cells[-1].noise.form == "printed"
