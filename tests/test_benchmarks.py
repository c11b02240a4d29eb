"""That the benchmark compares like with like. Nothing here is timed."""

import re

import numpy as np
import torch

from benchmarks import agreement, page, training
from benchmarks.__main__ import DOCS, TABLES
from benchmarks.common import Row
from benchmarks.plain import PlainModel, plain_baselines
from icl_noise.models.network import Network
from icl_noise.sweep.compose import compose_job
from tests.helpers import job

RNG = np.random.default_rng(0)
XS, YS = RNG.standard_normal((6, 11, 5)), RNG.standard_normal((6, 11))


def test_the_plain_baselines_are_the_tools():
    ours = {baseline.name: baseline for baseline in job().baselines.values()}
    plain = plain_baselines(XS, YS)
    assert plain.keys() == ours.keys() - {"ridge"}
    for name, predictions in plain.items():
        np.testing.assert_allclose(ours[name].predict(XS, YS), predictions, atol=1e-9)


def test_the_plain_model_is_the_paper_recipes():
    ours = Network(job("recipe=paper", "model=small", "task.dim=5").train.make_layout())
    plain = PlainModel(5, 11, training.PLAIN_SIZE)
    weights = {name.replace("backbone", "gpt2"): w for name, w in ours.state_dict().items()}
    plain.load_state_dict({**weights, "gpt2.wte.weight": torch.zeros(50_257, 128)})
    np.testing.assert_allclose(plain.predict(XS, YS), ours.predict(XS, YS), atol=1e-5)


def test_the_ways_that_are_compared_differ_in_their_tokens_or_start():
    recipes = [compose_job(*agreement.SHARED, way).train.recipe for way in agreement.WAYS]
    assert [(one.read_in, one.start) for one in recipes] == [
        ("interleaved", "random"),
        ("interleaved", "paired"),
        ("packed", "random"),
    ]


def test_the_page_has_a_place_for_every_table():
    text = (DOCS / "performance.md").read_text()
    assert sorted(re.findall(r"<!-- bench:(\w+) -->", text)) == sorted(TABLES)


def test_writing_a_table_replaces_that_table_alone(tmp_path):
    path = tmp_path / "page.md"
    other = "\n<!-- bench:b -->\nkept\n<!-- /bench -->\n"
    path.write_text(f"top\n<!-- bench:a -->\nold\n<!-- /bench -->{other}")
    page.write(path, "a", [Row("m", "3x", "5x", np.False_)], "a machine")
    text = path.read_text()
    assert text.startswith("top\n<!-- bench:a -->\n| measure")
    assert text.endswith(f"| m | 3x | 5x | **missed** |\n\na machine\n<!-- /bench -->{other}")
    assert "old" not in text
