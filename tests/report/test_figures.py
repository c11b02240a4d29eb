"""Any sweep to a figure and a table."""

import io
import re
import shlex
import shutil
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from icl_noise import UserError, load_results, plot, summarise, to_latex
from icl_noise.cli import figures
from icl_noise.report import summary
from icl_noise.report.intervals import average_seeds
from icl_noise.report.options import View
from icl_noise.report.sweeps import group_finished_jobs
from icl_noise.report.whole_store import draw_store
from icl_noise.store.batches import BatchReader
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import SweepRecord
from icl_noise.sweep.compose import compose_job
from tests.helpers import SPECK, drawn_lines, job, run, stamps, sweep

BASE = (*SPECK[:-1], "train.steps=4", "eval.prompts=128")
SEEDS = [("seed=0",), ("seed=1",)]
OTHERS = [("train.steps=5",), ("test_noise=poisson",), ("sigma_train=0.3",)]
TRAINED_ON = "trained at σ = "


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("store")
    for overrides in SEEDS + OTHERS:
        run(root, *BASE, *overrides)
    return Store.open(root)


@pytest.fixture(scope="module")
def rates(store):
    return sweep(store.root, *BASE, "recipe.lr=0.001,0.01,0.03", "sigma_train=0,1", "seed=0,1")


@pytest.fixture(scope="module")
def results(store, rates):
    return load_results(store.root, rates.id)


def by_hand(store, variants):
    jobs = tuple(job(*BASE, *overrides).record for overrides in variants)
    (record := SweepRecord(id="by-hand", arguments=(), jobs=jobs)).save(store)
    return record


def test_a_figure_draws_its_own_runs_and_nothing_else_in_the_store(store):
    record = by_hand(store, SEEDS)
    figure = plot(record.id, store.root)
    table = load_results(store.root).query("test_noise == 'gaussian'")
    mine = table[table.run_id.isin([each.run_id for each in record.jobs])]
    drawn = drawn_lines(figure.axes[1])
    assert len(drawn.keys() - {"_", "no reliable mean"}) == 6
    np.testing.assert_allclose(drawn["transformer"], mine.groupby("k").error.mean())
    np.testing.assert_allclose(drawn["3-NN"], table.query("predictor == 'knn'").error)
    solver = table.query("predictor == 'least_squares'").set_index("k")
    np.testing.assert_allclose(
        drawn["least squares"], solver.error.drop([1, 2, 3, 4]).reindex(range(11))
    )
    marks = [line for line in figure.axes[1].lines if line.get_marker() == "^"]
    assert [k for line in marks for k in line.get_xdata()] == [1, 2, 3, 4]
    parts = ("by-hand", "scale=smoke", "seeds 0,1", "eval.prompts=128")
    caption, settings = figure.get_label().split("\n\n")
    assert caption.startswith("Error against demonstrations k, with a panel for each test noise σ.")
    assert all(part in settings and part not in caption for part in parts)


def test_rows_of_results_draw_as_their_sweep_does(store, rates, results):
    rows = results[(results["recipe.lr"] != 0.001) & (results.sigma_test == 0.5)]
    options = {"hue": ["recipe.lr", "sigma_train"]}
    where = {"recipe.lr": [0.01, 0.03], "sigma_test": 0.5}
    (ax,) = plot(rows, **options).axes
    assert len(ax.lines) > 4
    (same,) = plot(rates.id, store.root, where=where, **options).axes
    np.testing.assert_equal(drawn_lines(ax), drawn_lines(same))
    for given, wrong, message in [
        (rows[:0], {}, "no results"),
        (rows[["k", "error"]], {}, "columns of load_results"),
        (rows.assign(cell_id="another"), {}, "no sweep in"),
        (3, {}, "not a int"),
        (rows, {"hues": "seed"}, "did you mean hue"),
        (rows, {"k": "all"}, "k: "),
        (rows, {"width": "wide"}, "width: .* number"),
        (rows, {"against": "ridge"}, "against: 'ridge' should be KEY=VALUE"),
        (rows, {"rename": {"3NN": "a"}}, "no series is called '3NN'; there are .*'3-NN'"),
        (rows, {"rename": {"3-NN": "zero"}}, "a name of its own"),
    ]:
        with pytest.raises(UserError, match=message):
            plot(given, **wrong)


def test_any_key_goes_on_any_axis(store, rates, results):
    figure = plot(rates.id, store.root, x="recipe.lr", col="sigma_test", k=7)
    models = results.query("k == 7 and sigma_test == 0.5 and sigma_train == 1")
    drawn = drawn_lines(figure.axes[1])
    np.testing.assert_allclose(drawn[f"{TRAINED_ON}1"], models.groupby("recipe.lr").error.mean())
    zero = results.query("k == 7 and sigma_test == 0.5 and predictor == 'zero'").error.item()
    np.testing.assert_allclose(drawn["zero"], [zero] * 3)
    assert (figure.axes[1].get_xscale(), "at k = 7," in figure.get_label()) == ("log", True)

    where = {"recipe.lr": "1e-2", "seed": 1}
    figure = plot(rates.id, store.root, x="sigma_test", measure="median", where=where)
    own = results[results["recipe.lr"] == 0.01].query("k == 10 and seed == 1 and sigma_train == 0")
    np.testing.assert_allclose(
        drawn_lines(figure.axes[0])["trained on clean labels"], own["median"]
    )


def test_names_are_points_and_baselines_can_stand_alone(store):
    record = by_hand(store, [(), ("test_noise=poisson",), ("sigma_train=0.3",)])
    (ax,) = plot(record.id, store.root, x="test_noise", where={"sigma_test": 0.5}).axes
    assert [label.get_text() for label in ax.get_xticklabels()] == ["Gaussian", "Poisson"]
    assert {line.get_linestyle() for line in ax.lines} == {"None"}
    where = {"predictor": "ridge", "sigma_test": 0.5, "test_noise": "gaussian"}
    for measure, label in [("error", "ridge (best possible)"), ("median", "ridge")]:
        (ax,) = plot(record.id, store.root, where=where, measure=measure).axes
        assert list(drawn_lines(ax)) == [label]


def per_prompt(store, rows):
    return [pd.read_parquet(store.run(r.run_id).errors(r.cell_id)).k10 for r in rows.itertuples()]


def test_a_ratio_pairs_seeds_and_prompts(store, rates, results, unrendered):
    words = "--x recipe.lr --against sigma_train=0.0 --where sigma_test=0.5"
    figures.main(["--store", str(store.root), "--sweep", rates.id[-8:], *words.split()])
    (drawn,) = map(pd.read_csv, store.figures.glob("*/ratio-x_recipe.lr*.csv"))
    rows = results[results["recipe.lr"] == 0.03].query("k == 10 and sigma_test == 0.5")
    noisy, clean = (
        np.array(per_prompt(store, rows[rows.sigma_train == s].sort_values("seed")), dtype=float)
        for s in (1, 0)
    )

    def logs(kept):
        return np.log(noisy[:, kept].mean(axis=1) / clean[:, kept].mean(axis=1))

    whole = logs(slice(None))
    without = [logs(np.arange(128) // 4 != batch).mean() for batch in range(32)]
    prompts = stats.t.ppf(0.95, 31) * np.sqrt(31 * np.var(without))
    half = np.hypot(prompts, stats.t.ppf(0.95, 1) * stats.sem(whole))
    found = drawn[drawn.recipe_lr == 0.03][["ratio", "ci_low", "ci_high"]].to_numpy()
    np.testing.assert_allclose(
        found, [np.exp(whole.mean() + np.array([0, -half, half]))], rtol=1e-5
    )


def test_accuracy_on_a_table_is_pooled_and_paired_over_groups_of_rows(tmp_path):
    table = ("task=table", "task.name=breast_cancer", "eval.points=30", "eval.prompts=56")
    record = sweep(tmp_path, "model=none", *table, "baseline=[knn,zero]", "sigma_test=[0,0.4]")
    (only,) = record.jobs
    knn = Store.open(tmp_path).baseline(only.baseline_ids[0])
    clean, noisy = (BatchReader()(knn, c, "accuracy")[:, 20:].mean(axis=1) for c in only.cell_ids)
    assert len(clean) == 14  # of 30 rows each, from the 427 that no training uses
    for words, values in (
        ("--where sigma_test=0.4", noisy),
        ("--against sigma_test=0", noisy - clean),
    ):
        words += f" --sweep {record.id} --table --measure accuracy --from-k 20"
        figures.main(["--store", str(tmp_path), *words.split()])
        (path,) = tmp_path.glob("figures/*/*.csv")
        found = pd.read_csv(path).query("predictor == 'knn'").iloc[0, -3:].astype(float)
        interval = stats.ttest_1samp(values, 0).confidence_interval(0.9)
        np.testing.assert_allclose(found, [values.mean(), *interval], rtol=1e-4)
        assert "disjoint groups of the data's rows" in path.with_suffix(".md").read_text("utf-8")
        path.unlink()


def test_a_baseline_can_be_the_reference(store, rates, results):
    where = {"recipe.lr": 0.01, "seed": 0, "sigma_train": 0, "sigma_test": 0.5}
    figure = plot(rates.id, store.root, against={"predictor": "ridge"}, where=where)
    errors = results.query("sigma_test == 0.5").set_index(["predictor", "k"]).error
    expected = errors.sort_index()["zero"] / errors.sort_index()["ridge"]
    np.testing.assert_allclose(drawn_lines(figure.axes[0])["zero"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--hue recipe.rl", "recipe.rl: no such setting; did you mean recipe.lr"),
        ("--where recipe.lr=0.5", "the results have 0.001, 0.01, 0.03"),
        ("--against sigma_train=0.7", "the results have 0, 1"),
        ("--against sigma_train=0 --measure median", "of mean errors"),
        ("--hue seed --col seed", "should each be another key"),
        ("--hue error", "error cannot be hue"),
        ("--x predictor", "predictor cannot be x"),
        ("--x seed --k 11", "k runs from 0 to 10"),
        ("--measure excess", "run the sweep with eval=robust"),
    ],
)
def test_a_view_that_cannot_be_drawn_says_why(store, rates, words, message):
    with pytest.raises(SystemExit, match=message):
        figures.main(["--store", str(store.root), "--sweep", rates.id, *words.split()])


def test_a_summary_is_the_mean_over_seeds_and_pools_nothing_else(results):
    table = summarise(results, by=["recipe.lr"])
    assert list(table)[:5] == [
        "recipe.lr",
        "sigma_test",
        "sigma_train",
        "predictor",
        "predictor_options",
    ]
    models = table.query("predictor == 'transformer'").set_index(list(table)[:3])
    expected = results.query("k == 10").groupby(list(table)[:3]).error.mean()
    pd.testing.assert_series_equal(models.error.sort_index(), expected)
    assert set(models.seeds) == {2}
    assert len(table) == len(expected) + 2 * 5
    best = table[table.best].query("sigma_test == 0.5")
    assert best.error.tolist() == [
        expected[:, 0.5].min(),
        results.query("k == 10 and sigma_test == 0.5 and run_id.isna()").error.min(),
    ]
    assert summarise(results, "k").k.nunique() == 11
    for table, by in [(results, "error"), (results[["k", "error"]], "k")]:
        with pytest.raises(UserError, match="should"):
            summarise(table, by)


def test_the_files_and_the_closing_table_hold_that_summary(store, rates, results, unrendered):
    draw_store(store, rates.id)
    folder, table = store.figures / rates.id, summarise(results, ["sigma_train", "recipe.lr"])
    np.testing.assert_allclose(
        sorted(pd.read_csv(folder / "summary.csv").error), sorted(table.error)
    )
    both_ks = summary.format_summary(rates.jobs, store)
    closing = both_ks[both_ks.index("Mean error at k = 10") :]
    values = re.findall(r"(\d+\.\d+) [±[]", closing)
    assert re.findall(r"(\d+\.\d+) [±[]", (folder / "summary.md").read_text("utf-8")) == values
    noisy = table.query("sigma_test == 0.5").error
    assert all(min(abs(float(value) - error) for value in values) < 0.006 for error in noisy)
    assert closing.count("*") == (folder / "summary.md").read_text("utf-8").count("**") / 2
    assert r"\textbf{" in (folder / "summary.tex").read_text("utf-8")
    compared = pd.read_csv(folder / "compare_error.csv").query("predictor == 'transformer'")
    assert len(compared.groupby(["recipe_lr", "sigma_train"])) == 6


def test_a_pdf_is_ready_for_a_paper_and_is_drawn_once(store, capsys):
    words = ["--store", str(store.root), "--sweep", by_hand(store, SEEDS).id, "--x", "k"]
    figures.main([*words, "--width", "5"])
    stem = store.figures / "by-hand" / "error-x_k"
    pdf = stem.with_suffix(".pdf").read_bytes()
    assert re.search(rb"/MediaBox \[ 0 0 360 ", pdf)
    assert (b"/FontFile2" in pdf, b"/Type3" in pdf) == (True, False)
    assert "seeds 0,1" in stem.with_suffix(".txt").read_text("utf-8")
    png_inches = int.from_bytes(stem.with_suffix(".png").read_bytes()[20:24]) / 150
    pdf_inches = float(re.search(rb"/MediaBox \[ 0 0 360 ([\d.]+)", pdf)[1]) / 72
    assert png_inches > pdf_inches + 0.2  # the caption is in the PNG alone
    assert len(Image.open(stem.with_suffix(".png")).getcolors(2**24)) > 256
    before = stamps(stem.parent, "error-x_k.*")
    figures.main([*words, "--width", "5"])
    assert stamps(stem.parent, "error-x_k.*") == before
    figures.main([*words, "--width", "4"])
    assert b"/MediaBox [ 0 0 288 " in stem.with_suffix(".pdf").read_bytes()


@pytest.mark.parametrize("layout", [{"col": "recipe.lr"}, {"col": "recipe.lr,seed", "row": "k"}])
def test_a_narrow_figure_has_truetype_fonts_and_no_overlapping_text(results, layout):
    along = {"x": "sigma_test", "k": 10} if "row" in layout else {"where": "sigma_test=0.5"}
    figure = plot(results, hue="sigma_train", width=3.25, **layout, **along)
    figure.savefig(pdf := io.BytesIO(), format="pdf", dpi=100)
    assert (b"/FontFile2" in pdf.getvalue(), b"/Type3" in pdf.getvalue()) == (True, False)
    figure.draw_without_rendering()
    texts = [text for ax in figure.axes for text in (ax.title, ax.xaxis.label, ax.yaxis.label)]
    parts = [*(text for text in texts if text.get_text()), *figure.axes, *figure.legends]
    boxes = [part.get_window_extent() for part in parts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_a_latex_table_has_the_summarys_numbers_under_new_names(results):
    names = {"3-NN": "neighbours", f"{TRAINED_ON}1": "noisy & co"}
    latex = to_latex(results, hue="sigma_train", where="recipe.lr=0.01", k=7, rename=names)
    cells = dict(re.findall(r"^(.+) & [^&]+ & (\S+ \[\S+, \S+\]) \\\\$", latex, re.MULTILINE))
    table = summarise(results[results["recipe.lr"].fillna(0.01) == 0.01], k=7)
    table = table[table.sigma_test == 0.5]
    for name, rows in [("neighbours", "predictor == 'knn'"), (r"noisy \& co", "sigma_train == 1")]:
        numbers = [float(word) for word in re.findall(r"[\d.]+", cells[name])]
        expected = table.query(rows)[["error", "ci_low", "ci_high"]].iloc[0]
        np.testing.assert_allclose(numbers, expected, atol=0.005)
    assert (len(cells), latex.count("tabular}{"), "pm" in latex) == (7, 1, False)
    (ax,) = plot(results, where=["recipe.lr=0.01", "sigma_test=0.5"], rename=names).axes
    assert set(names.values()) <= drawn_lines(ax).keys()


def test_an_option_means_the_same_as_words_and_as_values():
    words = "--hue dim,seed --where sigma_test=0,1 --where dim=5 --against defence=none --width 4"
    renames = ["--rename", "trained at σ = 1=σ = 1", "--rename", "Huber (ks=5)=Huber"]
    flags = vars(figures._parser().parse_args([*words.split(), *renames]))
    from_shell = {key: flags[key] for key in View.model_fields if flags[key] is not None}
    values = {
        "hue": ["task.dim", "seed"],
        "where": {"sigma_test": ["0", "1"], "task.dim": "5"},
        "against": {"defence": "none"},
        "width": 4,
        "rename": {"trained at σ = 1": "σ = 1", "Huber (ks=5)": "Huber"},
    }
    assert View.parse(from_shell) == View.parse(values)


def test_only_seeds_are_averaged_and_ridge_is_the_floor_only_under_gaussian_noise(store):
    groups = group_finished_jobs(by_hand(store, SEEDS + OTHERS[:2]), store)
    assert [(label, group.values("seed")) for label, group in groups.items()] == [
        ("test_noise=gaussian, train.steps=4", [0, 1]),
        ("test_noise=gaussian, train.steps=5", [0]),
        ("test_noise=poisson, train.steps=4", [0]),
    ]
    figure = plot("by-hand", store.root, col="test_noise", where={"sigma_test": 0.5})
    assert ["ridge (best possible)" in drawn_lines(ax) for ax in figure.axes] == [True, False]


def test_an_unfinished_group_is_left_out_whole_and_the_others_are_kept(store):
    record = by_hand(store, [*SEEDS, ("train.steps=5",), ("train.steps=5", "seed=1")])
    assert list(group_finished_jobs(record, store)) == ["train.steps=4"]


def test_a_model_that_two_jobs_share_is_in_the_figures_of_both(store):
    record = by_hand(store, [("train.target=clean",), ("train.target=noisy",)])
    assert len({each.run_id for each in record.jobs}) == 1
    assert len({each.key for each in record.jobs}) == len(group_finished_jobs(record, store)) == 2


def test_the_table_gives_every_setting_its_own_row(store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")  # on a narrow terminal the rows repeat below
    table = summary.format_summary(by_hand(store, SEEDS + OTHERS).jobs, store)
    assert table.count("transformer") == 2 * 4  # at k = d and at the last k
    assert table.count("least squares") == 2 * 2


def test_bands_cover_seeds_and_prompts():
    errors = np.array([1.0, 1.1, 1.3])
    rows = pd.DataFrame({"error": errors, "k": 0})
    seeds_alone = average_seeds(rows.assign(ci_low=errors, ci_high=errors), ["k"]).iloc[0]
    expected = stats.ttest_1samp(errors, 0).confidence_interval(0.9)
    assert (seeds_alone.ci_low, seeds_alone.ci_high) == pytest.approx(expected)
    one_seed = average_seeds(rows[:1].assign(ci_low=0.8, ci_high=1.3), ["k"]).iloc[0]
    assert (one_seed.ci_low, one_seed.ci_high) == pytest.approx((0.8, 1.3))


def test_missing_cells_get_the_command_that_makes_them(store, tmp_path, capsys):
    skipped = shutil.ignore_patterns("sweeps", "figures")
    copy = Store.open(shutil.copytree(store.root, tmp_path / "Ada's results, $1", ignore=skipped))
    arguments = ("scale=smoke", *BASE, "sigma_test=[0,0.9]")
    SweepRecord(id="s", arguments=arguments, jobs=(job(*arguments).record,)).save(copy)
    with pytest.raises(UserError, match="nothing is finished"):
        draw_store(copy)
    advice, typed = capsys.readouterr().err.split("Run: icl-train ")
    assert "lacks 6 results" in advice
    advised = compose_job(*shlex.split(typed))
    assert (advised.config.store, advised.cells) == (str(copy.root), job(*arguments).cells)
    assert not copy.figures.exists()
