from itertools import cycle

import numpy as np
import pytest

from icl_noise import load_results
from icl_noise.training.batches import make_batch
from icl_noise.training.checkpoints import load_model
from tests.helpers import NOISES, job, run, stamps

RESULTS = ("runs/**/*.*", "baselines/**/*.*")
QUICK = ("task.dim=3", "train.steps=3", "sigma_test=0.5")


def model_errors(root):
    return load_results(root).query("predictor == 'transformer'").error.to_numpy()


@pytest.mark.parametrize(("noise", "task"), [*zip(NOISES, cycle(["linear", "polynomial"]))])
def test_every_noise_works_in_training_and_testing(tmp_path, task, noise):
    words = (f"task={task}", f"noise={noise}", "sigma_train=1", "baseline=[least_squares]", *QUICK)
    run(tmp_path, *words, "model.layers=1")
    spec = job(*words, "model.layers=1").train
    clean, noisy = (make_batch(spec.model_copy(update={"sigma": s}), 2) for s in (0, 1))
    assert not (np.array_equal(clean.xs, noisy.xs) and np.array_equal(clean.seen, noisy.seen))
    table = load_results(tmp_path)
    assert set(table.test_noise) == set(table.train_noise.dropna()) == {noise}
    assert table.query("predictor == 'least_squares' and k == 10").error.item() > 1e-4


def test_adding_a_sigma_computes_that_cell_only(tmp_path):
    run(tmp_path, *QUICK)
    before = stamps(tmp_path, *RESULTS)
    run(tmp_path, *QUICK, "sigma_test=[0.5,0.7]")
    after = stamps(tmp_path, *RESULTS)
    assert before.items() <= after.items()
    added = after.keys() - before.keys()
    assert len(added) == 6 * 2
    assert all("gaussian0.7" in path.name for path in added)


def test_testing_past_the_trained_length_on_request(tmp_path):
    run(tmp_path, *QUICK, "eval.points=30", "eval.extrapolate=true")
    assert len(model_errors(tmp_path)) == 30
    assert np.isfinite(model_errors(tmp_path)).all()


def test_a_longer_position_table_leaves_the_trained_positions_alone(tmp_path):
    folder = run(tmp_path, *QUICK)
    rng = np.random.default_rng(0)
    xs, ys = rng.standard_normal((2, 30, 3)), rng.standard_normal((2, 30))
    short, long = (load_model(job(*QUICK).train, folder.weights, points) for points in (11, 30))
    expected = short.predict(xs[:, :11], ys[:, :11])
    np.testing.assert_allclose(long.predict(xs, ys)[:, :11], expected, atol=1e-5)
