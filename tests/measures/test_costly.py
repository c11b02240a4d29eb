"""A predictor that is dear to call: how often it is asked, and what a stop loses."""

from typing import ClassVar

import numpy as np
import pytest

from icl_noise.measures.cells import evaluate_cells
from icl_noise.predictors import Averaging, Baseline
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from tests.helpers import cell


class Counted(Baseline):
    calls: ClassVar[list] = []
    fails_at: ClassVar[list] = []

    def predict(self, xs, ys):
        if len(self.calls) in self.fails_at:
            raise KeyboardInterrupt
        self.calls.append(xs[:, 0, 0].tolist())
        return Averaging().predict(xs, ys)


class Costly(Counted):
    costly = True


@pytest.fixture(autouse=True)
def afresh():
    Counted.calls.clear()
    Counted.fails_at.clear()


def test_any_predictor_is_called_once_a_block(tmp_path):
    evaluate_cells(Counted(), Store(tmp_path).baseline("one"), [cell(0.5)])
    assert list(map(len, Counted.calls)) == [64]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_costly_one_is_asked_once_a_prompt_even_across_a_stop(tmp_path, damaged, caplog):
    folder, spec = Store(tmp_path).baseline("costly"), cell(0.5, prompts=300)
    Counted.fails_at.append(17)
    with pytest.raises(KeyboardInterrupt):
        evaluate_cells(Costly(), folder, [spec])
    Counted.fails_at.clear()
    saved = list(folder.path.glob("unfinished/*/*"))
    if damaged:
        saved[0].write_bytes(saved[0].read_bytes()[:-9])
    evaluate_cells(Costly(), folder, [spec])
    asked = np.concatenate(Counted.calls)
    assert (len(set(asked)), len(asked)) == (300, 300 + 16 * damaged)
    assert ("is damaged" in caplog.text) == damaged
    assert not list(folder.path.glob("unfinished/*"))

    evaluate_cells(Averaging(), plain := Store(tmp_path).baseline("plain"), [spec])
    assert read_json(folder.summary(spec.id))["by_k"] == read_json(plain.summary(spec.id))["by_k"]
