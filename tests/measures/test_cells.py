import numpy as np
import pandas as pd
import pytest

from icl_noise import UserError
from icl_noise.data import Poisson
from icl_noise.measures import cells
from icl_noise.measures.errors import compute_errors
from icl_noise.predictors import Ridge, Zero
from icl_noise.store.files import read_json
from icl_noise.store.layout import Folder
from tests.helpers import cell

CELLS = [cell(0), cell(0.3), cell(0.3, noise=Poisson()), cell(0.9)]


class Returns:
    def __init__(self, answer):
        self.predict = lambda xs, ys: answer(ys)


@pytest.mark.parametrize("at_once", [1, 3 * 64 * 11, 2**26])
def test_a_stored_cell_is_the_same_whatever_was_evaluated_with_it(tmp_path, monkeypatch, at_once):
    monkeypatch.setattr(cells, "_ERRORS_AT_ONCE", at_once)
    folder = Folder(tmp_path)
    cells.evaluate_cells(Ridge(), folder, CELLS)
    for spec in CELLS:
        alone = compute_errors(Ridge(), [spec])[..., 0]
        np.testing.assert_allclose(pd.read_parquet(folder.errors(spec.id)), alone, 1e-6, 1e-20)
        by_k = read_json(folder.summary(spec.id))["by_k"]
        assert by_k["error"] == pytest.approx(alone.mean(axis=0), rel=1e-5)
    assert folder.list_cell_ids() == sorted(spec.id for spec in CELLS)


def test_a_predictor_gets_the_noisy_labels_and_is_scored_on_the_clean_ones():
    errors = compute_errors(Returns(lambda ys: ys), [cell(0), cell(0.5, prompts=64)])
    assert errors[..., 0].max() == 0
    assert errors[..., 1].mean() == pytest.approx(0.5**2 / 5, rel=0.2)


@pytest.mark.parametrize(
    ("answer", "message"), [(lambda ys: ys[0], "shape"), (lambda ys: ys * np.nan, "not finite")]
)
def test_senseless_predictions_are_refused_and_not_stored(tmp_path, answer, message):
    with pytest.raises(UserError, match=message):
        cells.evaluate_cells(Returns(answer), Folder(tmp_path), CELLS)
    assert not list(tmp_path.iterdir())


def test_cells_with_other_inputs_cannot_share_a_pass():
    with pytest.raises(ValueError, match="noise and target alone"):
        compute_errors(Zero(), [cell(), cell(seed=1)])
