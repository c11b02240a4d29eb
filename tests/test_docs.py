"""The manual's commands compose, its examples run, and what it lists and links to exists."""

import inspect
import re
import shlex
import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import yaml

import icl_noise
from icl_noise.cli import figures, runs
from icl_noise.config.command import Command
from icl_noise.report.options import View
from icl_noise.sweep.compose import compose_grids
from tests.helpers import ROOT, SPECK, run
from tests.models.made_up import save_language_model

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))
}
TINY_TEST = {"scale": "smoke", "eval.prompts": 8, "sigma_test": [0, 1], "wandb.mode": "disabled"}
TINY = TINY_TEST | {"train.steps": 2, "model.layers": 1, "model.width": 16, "recipe.batch_size": 4}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def commands(program):
    """The arguments of each of its commands in a shell block."""
    script = "".join(block for text in PAGES.values() for block in blocks(text, "sh"))
    script = re.sub(r"python launch/(\w+)\.py", r"icl-\1", script.replace("\\\n", ""))
    lines = (shlex.split(line, comments=True) for line in script.splitlines())
    return [shlex.join(words[1:]) for words in lines if words[:1] == [program]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has the files that the manual names, and local stand-ins for the hub's models."""
    folder, rng = tmp_path_factory.mktemp("reader"), np.random.default_rng(0)
    houses = pd.DataFrame(rng.random((300, 3)), columns=["area", "rooms", "price"])
    houses.to_csv(folder / "houses.csv", index=False)
    reviews = pd.DataFrame({"text": [f"film {i}" for i in range(100)], "label": ["+", "-"] * 50})
    reviews.to_csv(folder / "reviews.csv", index=False)
    for size in ("135M", "360M"):
        save_language_model(folder / f"HuggingFaceTB/SmolLM2-{size}")
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "sbatch").touch(mode=0o755)
    return folder


@pytest.fixture(scope="module")
def parent(folder):
    return run(folder / "outputs", *SPECK).id


@pytest.mark.parametrize("arguments", commands("icl-train"))
def test_a_training_command_composes(arguments, folder, parent, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    words = shlex.split(re.sub(r"(?<=init_from=)[A-Z]+\b", parent, arguments))
    grids = compose_grids(Command.parse(words))
    assert grids and all(job.cells for grid in grids for job in grid.jobs)


@pytest.mark.parametrize(("program", "module"), [("icl-figures", figures), ("icl-runs", runs)])
def test_the_other_commands_parse(program, module):
    in_text = re.findall(rf"`{program} ([^`]+)`", "".join(PAGES.values()))
    for arguments in (*commands(program), *(words for words in in_text if words.count(" "))):
        assert not module._parser().parse_known_args(shlex.split(arguments))[1], arguments


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(PAGES[page], "python")])
def test_a_pages_python_runs_as_one_script(page, folder, monkeypatch):
    def small_run(settings, *arguments, real=icl_noise.run, **options):
        trains = "model" not in options.get("sweep", {})
        return real(settings | (TINY if trains else TINY_TEST), *arguments, **options)

    monkeypatch.chdir(folder)
    monkeypatch.setattr(icl_noise, "run", small_run)
    monkeypatch.setitem(sys.modules, "__main__", script := ModuleType("__main__"))
    exec("\n".join(blocks(PAGES[page], "python")), vars(script))
    assert np.isfinite(script.results.error).all() and script.results.run_id.nunique() > 1


@pytest.mark.parametrize("name", [name for name in icl_noise.__all__ if name[0].islower()])
def test_a_function_has_its_signature_and_an_example(name):
    signature = inspect.signature(getattr(icl_noise, name))
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    assert f"`{name}{inspect.Signature(bare)}`" in PAGES["docs/extending.md"]
    assert f"icl_noise.{name}(" in "".join(blocks("".join(PAGES.values()), "python"))


def test_the_experiment_that_is_shown_is_the_example():
    example = (ROOT / "examples/experiment/heavy_tails.yaml").read_text()
    assert blocks(PAGES["docs/sweeps.md"], "yaml") == [example]


def keys_in(values, prefix=""):
    for key, value in values.items():
        if key not in ("defaults", "auto", "hydra") and not key.startswith("_"):
            is_a_section = isinstance(value, dict)
            yield from keys_in(value, f"{prefix}{key}.") if is_a_section else [prefix + key]


def test_the_reference_has_every_key_choice_and_option():
    wanted = {*keys_in(yaml.safe_load((ROOT / "conf/config.yaml").read_text())), *View.model_fields}
    for path in ROOT.glob("conf/*/*.yaml"):
        if (group := path.parent.name) != "experiment":
            wanted |= {group, path.stem}
        if group not in ("experiment", "baseline", "eval") and "_global_" not in path.read_text():
            wanted |= {key.split(".")[-1] for key in keys_in(yaml.safe_load(path.read_text()))}
    code = " ".join(re.findall(r"`([^`]+)`", PAGES["docs/reference.md"]))
    assert wanted - {*re.findall(r"[\w.]+", code), *re.findall(r"\w+", code)} == set()


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", PAGES[page]):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link


def test_the_code_names_only_pages_that_exist():
    patterns = ("icl_noise/**/*.py", "benchmarks/*.py", "conf/**/*.yaml")
    source = "".join(path.read_text("utf-8") for each in patterns for path in ROOT.glob(each))
    assert set(re.findall(r"docs/\w+\.md", source)) <= PAGES.keys()
