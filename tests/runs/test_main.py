import shlex
import shutil
from itertools import takewhile

import pytest
import yaml

from icl_noise import UserError, load_results
from icl_noise.cli.runs import main
from icl_noise.config.remake import list_network_overrides
from icl_noise.package import __version__
from icl_noise.store.layout import Store
from icl_noise.sweep.compose import compose_job
from tests.helpers import SPECK
from tests.store.helpers import job, run

JOBS = {
    "done": ("seed=0",),
    "interrupted": ("seed=1",),
    "running": ("seed=2",),
    "failed": ("seed=3", "recipe.lr=1e30"),
}


def run_id(state):
    return job(*SPECK, *JOBS[state]).train.id


def interrupt(history):
    raise KeyboardInterrupt


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    run(root := tmp_path_factory.mktemp("store"), *SPECK, *JOBS["done"])
    for state in ("interrupted", "running"):
        with pytest.raises(KeyboardInterrupt):
            run(root, *SPECK, *JOBS[state], on_history=interrupt)
    with pytest.raises(UserError):
        run(root, *SPECK, *JOBS["failed"])
    return root


@pytest.fixture
def store(original, tmp_path):
    copy = Store.open(shutil.copytree(original, tmp_path / "Ada's store"))
    with copy.lock(run_id("running")):
        yield copy


@pytest.fixture
def icl_runs(store, capsys):
    def say(*arguments):
        main([*arguments, "--store", str(store.root)])
        return capsys.readouterr().out

    return say


def test_the_list_has_states_settings_errors_and_sizes(store, icl_runs):
    _, *rows, total, note = icl_runs().splitlines()
    by_state = {row.split()[1]: row.split() for row in rows}
    assert {state: row[0] for state, row in by_state.items()} == {s: run_id(s)[-12:] for s in JOBS}
    error = load_results(store.root).query("seed == 0 and sigma_test == 0 and k == 10").error
    size = sum(path.stat().st_size for path in store.run(run_id("done")).path.rglob("*.*"))
    assert " ".join(by_state["done"][2:]) == (
        f"linear 2 1x2x16 none 0 0 20 smoke 0.007 {error.item():.4f} {size / 1e6:.1f}"
    )
    assert total.startswith("4 models")
    assert note.startswith(f"{run_id('failed')[-12:]}: training diverged")
    assert "1 models" in icl_runs("list", "--state", "running")


def test_settings_that_do_not_fit_go_below_their_row(tmp_path, capsys):
    odd = ("recipe.warmup=0.123", "recipe.decay=0.456", "recipe.position_std=0.789")
    odd += ("recipe.init_std=0.0123", "recipe.clip=7", "train.points=12")
    for words in (("seed=0",), ("seed=1",), odd):
        unusual = run(tmp_path, *SPECK, "train.steps=1", *words)
    main(["--store", str(tmp_path)])
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 120
    (row,) = (number for number, line in enumerate(lines) if unusual.id[-12:] in line)
    below = takewhile(lambda line: line.startswith("    "), lines[row + 1 :])
    assert set(" ".join(below).split()) == set(odd)


def test_a_damaged_model_is_listed_with_its_fault(store, icl_runs):
    store.run(run_id("done")).spec.write_text("{")
    assert f"cannot read {store.run(run_id('done')).spec}" in icl_runs("list")


def test_the_version_is_given(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"icl-noise {__version__}\n"


def test_show_gives_the_provenance_and_a_command_for_the_same_model(store, icl_runs):
    facts, line = icl_runs("show", run_id("done")[-12:-6]).split("command: ")
    assert yaml.safe_load(facts)["provenance"]["device"] == "cpu"
    program, *overrides = shlex.split(line)
    again = compose_job(*overrides)
    assert (program, again.train.id) == ("icl-train", run_id("done"))
    assert again.config.store == str(store.root)


@pytest.mark.parametrize(
    "overrides",
    [
        "model=deep recipe=precise recipe.target=given_seen sigma_train=1",
        "scale=paper recipe=fast model=small train.precision=bfloat16",
        "task=polynomial task.degree=4 curriculum=none conventions=authors sigma_train=0.3",
        "noise=salt_pepper noise.replace=true sigma_train=1e-5 recipe.betas=[0.5,0.6]",
        "recipe.muon=null recipe.clip=null model.layers=4 curriculum.share=0.5",
    ],
)
def test_the_command_that_is_shown_gives_the_id_back(overrides):
    spec = compose_job(*overrides.split()).train
    assert compose_job(*list_network_overrides(spec.as_json())).train.id == spec.id


def test_remove_takes_the_chosen_and_no_others(store, icl_runs):
    assert icl_runs("remove", "--state", "interrupted") == f"removed {run_id('interrupted')}\n"
    icl_runs("remove", run_id("done"))
    assert {folder.id for folder in store.runs()} == {run_id("running"), run_id("failed")}
    assert set(load_results(store.root).predictor) == {"zero"}


@pytest.mark.parametrize(
    ("second", "message"),
    [(run_id("running"), "a job is using"), ("..", "is no model"), ("", "is no model")],
)
def test_remove_takes_all_or_nothing(store, icl_runs, second, message):
    with pytest.raises(SystemExit, match=message):
        icl_runs("remove", run_id("done"), second)
    assert len(store.runs()) == 4
