"""Stores that released versions wrote. Add a folder for a new format; never change one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from icl_noise import load_results
from icl_noise.report.whole_store import draw_store
from icl_noise.specs import EvalSpec, TrainSpec
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from tests.helpers import run, stamps


@pytest.fixture
def store(tmp_path):
    return Store.open(shutil.copytree(Path(__file__).parent / "format1", tmp_path / "store"))


def test_it_loads_and_draws(store, unrendered):
    assert len(load_results(store.root)) == 2 * 2 * 5
    draw_store(store)
    assert len(list(store.figures.glob("*/*.png"))) == 3


def test_its_specs_still_give_its_ids(store):
    (folder,) = store.runs()
    assert TrainSpec.model_validate(read_json(folder.spec)["spec"]).id == folder.id
    cells = {path.stem: read_json(path)["spec"] for path in folder.cells.glob("*.json")}
    assert [EvalSpec.model_validate(spec).id for spec in cells.values()] == list(cells)


def test_its_weights_and_prompts_still_give_its_numbers(store):
    """If this fails, the code computes something else under the same ids: raise a version."""
    stored, weights = load_results(store.root), stamps(store.root, "runs/*/weights.*")
    for cells in list(store.root.glob("*/*/cells")):
        shutil.rmtree(cells)
    (sweep,) = load_sweeps(store)
    run(store.root, "recipe=fast", *sweep.arguments)
    assert stamps(store.root, "runs/*/weights.*") == weights
    again = load_results(store.root).assign(median_low=float("nan"), median_high=float("nan"))
    pd.testing.assert_frame_equal(again, stored, rtol=1e-4, atol=1e-9)
