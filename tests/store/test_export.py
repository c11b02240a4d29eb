import json
import shutil

import numpy as np
import pandas as pd
import pytest

from icl_noise import UserError, load_model, load_results
from icl_noise.cli import figures
from icl_noise.cli.runs import main
from icl_noise.store.batches import BatchReader, write_batch_means
from icl_noise.store.layout import Store
from icl_noise.store.results import read_history
from icl_noise.store.sweeps import format_training_command
from tests import helpers
from tests.helpers import ROOT, SPECK, stamps
from tests.store.helpers import run

PARENT = "linear2-1x2x8-clean-seed0-1f177251302a"
CHILD = "linear2-1x2x8-gaussian0.5-seed0-e4d5f8a7f5b2"
CHILD_SWEEP = "smoke-2fc9c663"


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(ROOT / "tests/released/format2/store", tmp_path / "store")


def export(store, to, *more):
    main(["export", str(to), "--store", str(store), *more])


def test_a_plain_sweep_and_an_export_of_its_export_still_draw(store, tmp_path, unrendered):
    export(store, tmp_path / "first")
    export(tmp_path / "first", tmp_path / "second")
    pd.testing.assert_frame_equal(load_results(tmp_path / "second"), load_results(store))
    assert not list(tmp_path.glob("first/**/*.safetensors"))
    figures.main(["--store", str(tmp_path / "second"), "--sweep", CHILD_SWEEP])
    assert list(tmp_path.glob(f"second/figures/{CHILD_SWEEP}/*.png"))


def test_a_packed_export_reads_grows_and_shrinks_as_a_loose_one(store, tmp_path):
    export(store, packed := tmp_path / "packed", "--sweep", CHILD_SWEEP, "--pack", "--weights")
    assert load_model(CHILD, packed).id == CHILD
    export(store, packed)
    assert {p.name for p in packed.iterdir()} - {"sweeps"} == {"locks", "store.json", "packs"}
    assert {path.parent.name for path in packed.glob("*/*")} - {"locks"} == {"packs"}
    pd.testing.assert_frame_equal(load_results(packed), load_results(store))
    assert load_model(CHILD, packed).id == CHILD
    main(["remove", CHILD, "--store", str(packed)])
    left = set(load_results(store).run_id.dropna()) - {CHILD}
    assert {folder.id for folder in Store.open(packed).runs()} == left
    pack = Store(packed).packs()[0]
    pack.write_bytes(pack.read_bytes()[:-99])
    with pytest.raises(UserError, match=f"cannot read .*{pack.name}"):
        load_results(packed)


def test_exporting_a_sweep_writes_only_its_own_pack_and_repeats_exactly(store, tmp_path):
    export(store, packed := tmp_path / "packed", "--pack")
    before, pack = stamps(packed, "packs/*"), Store(packed).pack(CHILD_SWEEP)
    content = pack.read_bytes()
    export(store, packed, "--sweep", CHILD_SWEEP)
    assert len(before) == len(list(store.glob("sweeps/*"))) > 1
    assert dict(stamps(packed, "packs/*").items() - before.items()).keys() == {pack}
    assert pack.read_bytes() == content


def test_a_packed_export_keeps_an_unreadable_sweep_until_it_is_removed(store, tmp_path):
    export(store, packed := tmp_path / "packed")
    (packed / "sweeps/cut.json").write_text("{")
    export(store, packed, "--pack")
    assert (Store(packed).sweeps / "cut.json").read_text() == "{"
    for name in ("cut", CHILD_SWEEP):
        main(["remove", "--sweep", name, "--store", str(packed)])
    left = {path.stem for path in store.glob("sweeps/*")} - {CHILD_SWEEP}
    assert {path.stem for path in Store(packed).sweeps.iterdir()} == left
    pd.testing.assert_frame_equal(load_results(packed), load_results(store))


@pytest.mark.parametrize("form", ["loose", "one zip"])
def test_an_earlier_export_opens_whole_and_keeps_everything_when_packed(store, tmp_path, form):
    export(store, earlier := tmp_path / "earlier")
    main(["remove", "--sweep", CHILD_SWEEP, "--store", str(earlier)])
    if form == "one zip":  # as release 0.2.0 packed it
        shutil.move(shutil.make_archive(tmp_path / "results", "zip", earlier), earlier)
        for name in ("runs", "baselines"):
            shutil.rmtree(earlier / name)
    pd.testing.assert_frame_equal(load_results(earlier), load_results(store))
    export(store, earlier, "--sweep", "influence", "--pack")
    assert {p.name for p in earlier.iterdir()} - {"sweeps"} == {"locks", "store.json", "packs"}
    assert {path.parent.name for path in earlier.glob("*/*")} - {"locks"} == {"packs"}
    pd.testing.assert_frame_equal(load_results(earlier), load_results(store))


def test_a_packed_export_of_format_1_knows_which_noises_have_infinite_variance(tmp_path):
    export(store := ROOT / "tests/released/format1/store", tmp_path / "packed", "--pack")
    assert load_results(store).infinite_variance.any()
    pd.testing.assert_frame_equal(load_results(tmp_path / "packed"), load_results(store))


def test_a_rounded_export_is_within_its_stated_error(store, tmp_path):
    export(store, rounded := tmp_path / "rounded", "--round")
    exact, statistics = load_results(store), ["error", "median", "ci_low", "ci_high"]
    np.testing.assert_allclose(load_results(rounded)[statistics], exact[statistics], rtol=5e-6)
    assert not load_results(rounded).error.equals(exact.error)
    full, compact = (Store.open(root).run(CHILD) for root in (store, rounded))
    means = [BatchReader()(run, full.list_cell_ids()[0]) for run in (compact, full)]
    np.testing.assert_allclose(*means, rtol=2.5e-4)
    pd.testing.assert_frame_equal(read_history(compact), read_history(full), rtol=2.5e-4)


def test_a_cells_own_errors_count_and_not_the_means_that_a_merge_left(store):
    run = Store.open(store).run(PARENT)
    own, merged = run.list_cell_ids()[:2]
    means = {cell_id: BatchReader()(run, cell_id) for cell_id in (own, merged)}
    write_batch_means(run, means | {own: 2 * means[own]})
    run.errors(merged).unlink()
    read = BatchReader()
    for cell_id in (merged, own):
        np.testing.assert_array_equal(read(run, cell_id), means[cell_id])


def test_an_export_that_was_killed_between_two_packs_opens_whole(store, tmp_path):
    export(store, packed := tmp_path / "packed", "--pack")
    export(store, half := tmp_path / "half")
    (half / "packs").mkdir()
    shutil.copy(Store(packed).pack(CHILD_SWEEP), half / "packs")
    pd.testing.assert_frame_equal(load_results(half), load_results(store))
    export(store, half, "--sweep", CHILD_SWEEP)
    assert not (half / "runs").exists()
    pd.testing.assert_frame_equal(load_results(half), load_results(store))


def test_a_damaged_history_never_replaces_an_exported_one(store, tmp_path):
    export(store, shared := tmp_path / "shared")
    run = Store.open(store).run(CHILD)
    history = read_history(run)
    run.history.write_bytes(run.history.read_bytes()[:-9])
    with pytest.raises(SystemExit, match=r"cannot read .*history\.parquet"):
        export(store, shared)
    pd.testing.assert_frame_equal(read_history(Store.open(shared).run(CHILD)), history)


@pytest.mark.parametrize("step", ["zipfile.ZipFile.extractall", "lzma.compress"])
def test_a_packed_export_outlives_a_full_disk(store, tmp_path, monkeypatch, step):
    def fail(*arguments, **options):
        raise OSError("No space left on device")

    export(store, packed := tmp_path / "packed", "--pack")
    monkeypatch.setattr(step, fail)
    with pytest.raises(SystemExit, match="No space"):
        export(store, packed)
    monkeypatch.undo()
    pd.testing.assert_frame_equal(load_results(packed), load_results(store))


def test_an_export_with_weights_shares_a_model_and_its_parent(store, tmp_path):
    export(store, shared := tmp_path / "shared", "--sweep", CHILD_SWEEP)
    export(store, shared, "--sweep", CHILD_SWEEP, "--weights")
    main(["merge", str(shared), "--store", str(merged := tmp_path / "merged")])
    assert {folder.id for folder in Store.open(merged).runs()} == {PARENT, CHILD}
    xs, ys = np.ones((1, 5, 2)), np.arange(5.0)[None]
    for root in (shared, merged):
        expected = load_model(CHILD, store).predict(xs, ys)
        np.testing.assert_array_equal(load_model(CHILD, root).predict(xs, ys), expected)
    words = ("task.dim=2", "train.steps=1", "sigma_test=0", "baseline=[zero]")
    first, second = (run(root, *words, f"train.init_from={CHILD}") for root in (store, merged))
    assert first.weights.read_bytes() == second.weights.read_bytes()


def test_weights_that_the_store_lacks_are_named(store, tmp_path, capsys):
    Store.open(store).run(PARENT).weights.unlink()
    export(store, tmp_path / "out", "--sweep", CHILD_SWEEP, "--weights")
    assert capsys.readouterr().out.startswith(f"{PARENT} has no weights")


def test_a_defended_model_brings_the_weights_that_it_wraps(tmp_path, capsys):
    defended = run(store := tmp_path / "store", *SPECK, "train.steps=1", "defence=average")
    export(store, tmp_path / "out", "--weights")
    assert "no weights" not in capsys.readouterr().out
    assert Store(tmp_path / "out").run(defended.read_spec()["spec"]["wraps"]).weights.exists()


def test_no_row_of_a_table_nor_its_path_is_exported(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "label"])
    rows.round(10).to_csv(path := tmp_path / "patients.csv", index=False)
    words = ("task=table", f"task.path='{path}'", "task.name=trial", *SPECK[1:], "train.steps=1")
    helpers.sweep(
        store := tmp_path / "store", *words, "test_noise=worst_case", "test_noise.steps=1"
    )
    export(store, shared := tmp_path / "shared")
    files = [file for file in shared.rglob("*.*") if file.parent.name != "locks"]
    assert {file.name for file in files if file.suffix != ".json"} == {
        "batch_means.parquet",
        "history.parquet",
    }
    text = "".join(file.read_text() for file in files if file.suffix == ".json")
    assert "trial" in text
    assert not [word for word in ("patients", *map(str, rows.round(10).stack())) if word in text]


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
    before, done = stamps(tmp_path / "out", "runs/**/*.*"), Store.open(store).run(PARENT).done
    done.write_text(json.dumps(json.loads(done.read_text()) | {"weights_sha256": "0" * 64}))
    with pytest.raises(SystemExit, match=f"another training of {done.parent.name}"):
        export(store, tmp_path / "out")
    assert stamps(tmp_path / "out", "runs/**/*.*") == before


def test_an_unfinished_or_unknown_sweep_is_named(store, tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"no such sweep.*fig1; it has: influence-"):
        export(store, tmp_path / "out", "--sweep", "fig1")
    next(store.glob(f"runs/{CHILD}/cells/*.json")).unlink()
    with pytest.raises(SystemExit, match="nothing is finished"):
        export(store, tmp_path / "out", "--sweep", CHILD_SWEEP)
    assert "lacks 1 results" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_training_into_an_export_is_refused_and_never_suggested(store, tmp_path):
    export(store, tmp_path / "out")
    with pytest.raises(UserError, match="an export, to which no job can add"):
        Store.create(tmp_path / "out")
    assert format_training_command(["seed=1"], Store.open(tmp_path / "out")) == "icl-train seed=1"
    assert "store=" in format_training_command(["seed=1"], Store.open(store))
