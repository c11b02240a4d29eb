import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from icl_noise import UserError, load_results
from icl_noise.cli.runs import main
from icl_noise.report.whole_store import draw_store
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import training_command
from tests.helpers import run, stamps


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format1", tmp_path / "store")


def export(store, to, *more):
    main(["export", str(to), "--store", str(store), *more])


def test_a_plain_sweep_and_an_export_of_its_export_still_draw(store, tmp_path, unrendered):
    export(store, tmp_path / "first")
    export(tmp_path / "first", tmp_path / "second")
    pd.testing.assert_frame_equal(load_results(tmp_path / "second"), load_results(store))
    draw_store(Store.open(tmp_path / "second"))
    assert len(list(tmp_path.glob("second/figures/*/*.png"))) == 3


def test_nothing_is_overwritten(store, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "draft.tex").touch()
    shutil.copytree(store, tmp_path / "full")
    for name, reason in [("store", "itself"), ("thesis", "other files"), ("full", "a full store")]:
        with pytest.raises(SystemExit, match=reason):
            export(store, tmp_path / name)
    assert [path.name for path in (tmp_path / "thesis").iterdir()] == ["draft.tex"]


def test_results_of_two_trainings_with_one_id_never_mix(store, tmp_path):
    export(store, tmp_path / "out")
    export(store, tmp_path / "out")
    before, done = stamps(tmp_path / "out", "runs/**/*.*"), next(store.glob("runs/*/done.json"))
    done.write_text(json.dumps(json.loads(done.read_text()) | {"weights_sha256": "0" * 64}))
    with pytest.raises(SystemExit, match=f"another training of {done.parent.name}"):
        export(store, tmp_path / "out")
    assert stamps(tmp_path / "out", "runs/**/*.*") == before


def test_an_unfinished_or_unknown_sweep_is_named(store, tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"no such sweep.*fig1; it has: smoke-"):
        export(store, tmp_path / "out", "--sweep", "fig1")
    next(store.glob("runs/*/cells/*.json")).unlink()
    with pytest.raises(SystemExit, match="nothing is finished"):
        export(store, tmp_path / "out")
    assert "lacks 1 results" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_training_into_an_export_is_refused(store, tmp_path):
    export(store, tmp_path / "out")
    with pytest.raises(UserError, match="an export, which has no weights"):
        run(tmp_path / "out")


def test_a_suggested_command_never_trains_into_an_export(store, tmp_path):
    export(store, tmp_path / "export")
    assert training_command(["seed=1"], Store.open(tmp_path / "export")) == "icl-train seed=1"
    assert "store=" in training_command(["seed=1"], Store.open(store))
