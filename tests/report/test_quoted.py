"""The docs give a measured figure to three digits, and a setting to fewer. Here is each figure."""

import re

import pytest

from icl_noise.report.markup import markdown
from icl_noise.report.paper.tables import verdict_table
from tests.helpers import ROOT
from tests.report import shipped
from tests.report.shipped import entry, found, model

FIGURE = re.compile(r"(?<![\d.])(?:0\.0*[1-9]\d\d|[1-9]\.\d\d|[1-9]\d\.\d)(?!\d)")
INTERVAL = "value ci_low ci_high"


def tasks():
    each = {"sparse, d = 10": 0.5, "relu, d = 4": 1, "tree, d = 4": 0.5}
    for task, sigma in (each | {"classification, d = 5": 0.2}).items():
        noisy, clean = (f"{task}, sigma_test {one}" for one in (sigma, 0))
        yield entry("tasks", noisy, "noisy / clean", INTERVAL)
        yield entry("tasks", [noisy, clean], "better model / best baseline")
    yield entry("tasks", [clean, "relu, d = 4, sigma_test 0"], "noisy / clean")
    yield entry("tasks", "sparse, d = 10, sigma_test 0", "better model / least squares", INTERVAL)


def shift():
    shapes = ["standard", "skewed", "subspace", "orthants", "scaled (by=2.0)"]
    rows = [f"linear, {one} inputs, sigma_test 1" for one in shapes]
    yield entry("shift", "linear, standard inputs, sigma_test 0", "trained clean")
    yield entry("shift", rows[0], ["trained noisy", "floor"])
    yield entry("shift", [*rows, "scaled (by=2.0), standard inputs, sigma_test 1"], "noisy / clean")


def position():
    kinds = [f"architecture={name}" for name in ("lstm", "mamba", "gpt2")]
    rise = {"measure": "rise", "back": [1, 15]}
    yield found("position", "value", kind=kinds, **rise)
    yield found("position", "value", predictor="least_squares", **rise)


def worst_case():
    searches = [f"worst for {one}" for one in ("the model", "another seed", "least squares")]
    rows = [f"{one}, sigma_test 3" for one in ("at random", *searches)]
    yield entry("worst_case", rows, "trained clean")
    yield entry("worst_case", rows[1], "trained noisy")


def architectures():
    for name in ("linear_attention", "gpt2", "llama", "looped", "lstm", "mamba"):
        yield entry("architectures", name, "clean error")
        yield entry("architectures", name, ["gaussian / floor", "salt_pepper / ridge"], INTERVAL)


def language_models():
    def both(measure, task, name):
        values = entry("language_models", f"{task}, {name}", [f"{measure}, {one}" for one in tests])
        return [value for value in values if value not in (0, 1)]

    tests = ("clean", "noisy")
    for name in ("SmolLM2-135M", "SmolLM2-360M", "tiny", "floor"):
        yield both("error", "linear", name) + both("accuracy", "classification", name)
    for name in ("SmolLM2-360M", "floor"):
        yield both("accuracy", "classification", name)
    yield entry("language_models", "linear, SmolLM2-360M", "noisy / clean", INTERVAL)


def finetuning():
    yield model("finetuning", sigma_train=1, sigma_test=1, k=20, step=[0, 16, 64, 128])
    yield model("finetuning", sigma_train=0, sigma_test=1, k=20, step=128)
    yield model("finetuning", sigma_train=1, sigma_test=0, k=[20, 40], step=[0, 128])


def convergence():
    yield model("convergence", test_noise="gaussian", k=8, sigma_test=[0, 1], step=[200, 2500])
    yield model("convergence", test_noise="gaussian", k=16, sigma_test=1, step=[200, 2500])
    yield model("convergence", test_noise="salt_pepper", k=16, sigma_test=1, step=[400, 2500])


def attention():
    layers = {"measure": "ratio", "layer": list(range(1, 13))}
    clean, noisy = (model("attention", "value", sigma_train=sigma, **layers) for sigma in (0, 1))
    yield min(clean), max(clean), max(noisy)


SECTIONS = {
    ("docs/studies.md", "Tasks"): tasks,
    ("docs/studies.md", "Shift"): shift,
    ("docs/studies.md", "Position"): position,
    ("docs/studies.md", "Worst case"): worst_case,
    ("docs/studies.md", "Architectures"): architectures,
    ("docs/studies.md", "Language models"): language_models,
    ("docs/studies.md", "Fine-tuning"): finetuning,
    ("docs/studies.md", "Convergence"): convergence,
    ("docs/studies.md", "Attention"): attention,
}


@pytest.mark.parametrize(("page", "heading"), SECTIONS)
def test_a_section_quotes_the_shipped_results(page, heading):
    text = (ROOT / page).read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    expected = [f"{value:#.3g}" for values in SECTIONS[page, heading]() for value in values]
    assert FIGURE.findall(text) == expected
