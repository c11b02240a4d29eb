import errno
import fcntl
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from icl_noise import UserError, load_results, summarise
from icl_noise.store.files import write_json
from icl_noise.store.layout import Store
from tests.helpers import REFERENCE, command
from tests.store.helpers import job, run

JOB = ("task.dim=3", "seed=7", "noise=uniform", "noise.form=printed", "sigma_train=0.2")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("store")
    run(root, *JOB, "sigma_test=[0,0.5]")
    return root


def test_a_row_a_predictor_cell_and_k(store):
    table = load_results(store)
    names = {"transformer", "least_squares", "knn", "averaging", "zero", "ridge"}
    assert set(table.predictor) == names
    assert len(table) == len(table.drop_duplicates(["predictor", "sigma_test", "k"])) == 6 * 2 * 11
    assert set(zip(table.test_noise, table.test_noise_options, table.sigma_test, strict=True)) == {
        ("none", "", 0),
        ("uniform", "form=printed", 0.5),
    }
    training = ["run_id", "model", "train_noise", "sigma_train", "seed"]
    model = table.predictor == "transformer"
    assert table.loc[~model, training].isna().all(axis=None)
    assert table.loc[
        model, [*training, "task", "dim", "prompts"]
    ].drop_duplicates().values.tolist() == [
        [job(*JOB).train.id, "tiny", "uniform", 0.2, 7, "linear", 3, 64]
    ]
    assert ((table.ci_low <= table.error) & (table.error <= table.ci_high)).all()


def test_rows_summarise_the_stored_per_prompt_errors(store):
    rows = load_results(store).query("predictor == 'transformer' and sigma_test == 0.5")
    errors = pd.read_parquet(
        Store.open(store).run(rows.run_id.iloc[0]).errors(rows.cell_id.iloc[0])
    )
    assert rows.k.tolist() == list(range(11))
    np.testing.assert_allclose(rows.error, errors.mean(), rtol=1e-5)
    np.testing.assert_allclose(rows["median"], errors.median(), rtol=1e-5)


def test_an_empty_store_has_the_usual_columns(store, tmp_path):
    empty = load_results(Store.create(tmp_path).root)
    assert empty.empty
    pd.testing.assert_series_equal(empty.dtypes, load_results(store).dtypes[empty.columns])


def test_a_moved_store_reads_the_same(store, tmp_path):
    assert load_results(shutil.copytree(store, tmp_path / "é [copy]")).equals(load_results(store))


def test_loading_imports_neither_torch_nor_wandb(store):
    script = "import sys, icl_noise; icl_noise.load_results(sys.argv[1]); print(*sys.modules)"
    modules = command("-c", script, store, program=[sys.executable]).stdout.split()
    assert "pandas" in modules
    assert not {"torch", "wandb"} & set(modules)


def test_a_folder_that_is_no_store_and_a_newer_format_are_refused(tmp_path):
    with pytest.raises(UserError, match="holds no results"):
        load_results(tmp_path)
    write_json(tmp_path / "store.json", {"format": 99})
    with pytest.raises(UserError, match="format 99"):
        load_results(tmp_path)


@pytest.mark.parametrize("kind", ["runs", "baselines"])
def test_results_that_lost_their_spec_do_not_vanish(store, tmp_path, kind):
    copy = shutil.copytree(store, tmp_path / "copy")
    (lost := min(copy.glob(f"{kind}/*/spec.json"))).unlink()
    with pytest.raises(UserError, match=f"cannot read {lost}.*Repeat the command"):
        load_results(copy)
    run(copy, *JOB, "sigma_test=[0,0.5]")
    assert load_results(copy).equals(load_results(store))


@pytest.mark.parametrize("text", ["", '{"form', "[]"])
def test_a_cut_marker_names_a_remedy_that_works(store, tmp_path, text):
    copy = shutil.copytree(store, tmp_path / "copy")
    (copy / "store.json").write_text(text)
    with pytest.raises(UserError, match="replace its text with") as raised:
        load_results(copy)
    (copy / "store.json").write_text(str(raised.value).split("text with ")[1].split(", or")[0])
    assert load_results(copy).equals(load_results(store))


def test_a_file_system_without_flock_is_refused_and_leaves_no_lock_held(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with pytest.raises(UserError, match="a file system without flock"):
        Store.create(tmp_path)


def test_a_large_table_is_compact_and_has_the_same_values(monkeypatch):
    plain = load_results(REFERENCE, "worst_case")
    monkeypatch.setattr("icl_noise.store.results._MOST_PLAIN_ROWS", 0)
    compact = load_results(REFERENCE, "worst_case")
    assert compact.memory_usage(deep=True).sum() < plain.memory_usage(deep=True).sum() / 2
    pd.testing.assert_frame_equal(compact.astype(plain.dtypes), plain)
    pd.testing.assert_frame_equal(summarise(compact), summarise(plain))


def test_a_sweep_is_read_alone(monkeypatch):
    read, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path) or read_bytes(path))
    results = load_results(REFERENCE, "defences")  # cells of older formats need every sweep
    assert len([path for path in read if path.parent.name == "sweeps"]) == 1
    assert {path.stem for path in read if path.parent.name == "cells"} == set(results.cell_id)
