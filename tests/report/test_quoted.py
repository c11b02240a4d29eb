"""The docs give a measured figure to three digits, and a setting to fewer. Here is each figure."""

import re
from collections import Counter
from itertools import product

import pytest

from icl_noise.report.markup import markdown
from icl_noise.report.paper.tables import verdict_table
from tests.helpers import ROOT
from tests.report import shipped
from tests.report.shipped import entry, found, model

FIGURE = re.compile(r"(?<![\d.])(?:0\.0*[1-9]\d\d|[1-9]\.\d\d|[1-9]\d\.\d)(?!\d)")
INTERVAL = "value ci_low ci_high"
HUBER = {"predictor": "huber"}


def tasks():
    each = {"sparse, d = 10": 0.5, "relu, d = 4": 1, "tree, d = 4": 0.5}
    for task, sigma in (each | {"classification, d = 5": 0.2}).items():
        noisy, clean = (f"{task}, sigma_test {one}" for one in (sigma, 0))
        yield entry("tasks", noisy, "noisy / clean", INTERVAL)
        yield entry("tasks", [noisy, clean], "better model / best baseline")
    yield entry("tasks", [clean, "relu, d = 4, sigma_test 0"], "noisy / clean")
    yield entry("tasks", "sparse, d = 10, sigma_test 0", "better model / least squares", INTERVAL)


def shift():
    shapes = ["standard", "skewed", "subspace", "orthants", "scaled (by=2.0)"]
    rows = [f"linear, {one} inputs, sigma_test 1" for one in shapes]
    yield entry("shift", "linear, standard inputs, sigma_test 0", "trained clean")
    yield entry("shift", rows[0], ["trained noisy", "floor"])
    yield entry("shift", [*rows, "scaled (by=2.0), standard inputs, sigma_test 1"], "noisy / clean")


def position():
    kinds = [f"architecture={name}" for name in ("lstm", "mamba", "gpt2")]
    rise = {"measure": "rise", "back": [1, 15]}
    yield found("position", "value", kind=kinds, **rise)
    yield found("position", "value", predictor="least_squares", **rise)


def worst_case():
    searches = [f"worst for {one}" for one in ("the model", "another seed", "least squares")]
    rows = [f"{one}, sigma_test 3" for one in ("at random", *searches)]
    yield entry("worst_case", rows, "trained clean")
    yield entry("worst_case", rows[1], "trained noisy")


def architectures():
    for name in ("linear_attention", "gpt2", "llama", "looped", "lstm", "mamba"):
        yield entry("architectures", name, "clean error")
        yield entry("architectures", name, ["gaussian / floor", "salt_pepper / ridge"], INTERVAL)


def language_models():
    def both(measure, task, name):
        values = entry("language_models", f"{task}, {name}", [f"{measure}, {one}" for one in tests])
        return [value for value in values if value not in (0, 1)]

    tests = ("clean", "noisy")
    for name in ("SmolLM2-135M", "SmolLM2-360M", "tiny", "floor"):
        yield both("error", "linear", name) + both("accuracy", "classification", name)
    for name in ("SmolLM2-360M", "floor"):
        yield both("accuracy", "classification", name)
    yield entry("language_models", "linear, SmolLM2-360M", "noisy / clean", INTERVAL)


def finetuning():
    yield model("finetuning", sigma_train=1, sigma_test=1, k=20, step=[0, 16, 64, 128])
    yield model("finetuning", sigma_train=0, sigma_test=1, k=20, step=128)
    yield model("finetuning", sigma_train=1, sigma_test=0, k=[20, 40], step=[0, 128])


def convergence():
    yield model("convergence", test_noise="gaussian", k=8, sigma_test=[0, 1], step=[200, 2500])
    yield model("convergence", test_noise="gaussian", k=16, sigma_test=1, step=[200, 2500])
    yield model("convergence", test_noise="salt_pepper", k=16, sigma_test=1, step=[400, 2500])


def attention():
    layers = {"measure": "ratio", "layer": list(range(1, 13))}
    clean, noisy = (model("attention", "value", sigma_train=sigma, **layers) for sigma in (0, 1))
    yield min(clean), max(clean), max(noisy)


def check(claim, what, reading, columns="effect"):
    return found("verdicts", columns, claim=claim, check=what, reading=reading)


def against_least_squares(summary, length="all demonstrations"):
    reading = f"{summary}, sigmas pooled, clean label, {length}"
    return check("d", "gaussian: model / least squares", reading)


def outliers(count, size, predictor, name="fig5", k=100):
    return found(name, test_noise__count=count, sigma_test=size, k=k, predictor=predictor)


def over_the_floor(noise, **who):
    excess, floor = found("transfer", "excess posterior_mean", test_noise=noise, k=20, **who)
    return 1 + excess / floor


def findings():
    yield model("fig1", test_noise="gaussian", sigma_test=1, k=[10, 20])
    yield against_least_squares("last k")
    yield outliers(1, 100, ["transformer", "least_squares"])
    yield entry("fig3_finetuned", ["trained at 1", "ridge"], "sigma_test 1, k = 20")
    yield entry("fig3_finetuned", ["trained at 1", "trained clean"], "sigma_test 0, k = 20")
    yield [over_the_floor("laplace", **who) for who in ({"train_noise": "laplace"}, HUBER)]
    yield model("convergence", test_noise="gaussian", k=8, sigma_test=1, step=[200, 2500])
    rows = ["worst for the model, sigma_test 3", "at random, sigma_test 3"]
    yield entry("worst_case", rows, "trained clean")
    accuracies = ["accuracy, clean", "accuracy, noisy"]
    yield entry("language_models", "classification, SmolLM2-360M", accuracies)
    yield entry("language_models", "classification, floor", accuracies[1])


def clean_trained():
    yield model("fig1", test_noise="gaussian", sigma_test=0, k=[20, 40])
    yield model("fig1", test_noise="gaussian", sigma_test=1, k=[10, 20])
    yield found("fig4", test_noise="gaussian", sigma_test=1, k=20, predictor="ridge")
    for summary in ("geometric mean", "plain mean", "last k"):
        yield against_least_squares(summary)
        yield against_least_squares(summary, "the first 40, as in the authors' code")
    yield check("d+ridge", "gaussian 1: model / ridge", "plain mean")
    yield model("fig4", test_noise="multiplicative", sigma_test=[1, 0.2], k=[20, 100])
    yield outliers(1, 100, ["transformer", "least_squares", "ridge"])
    yield outliers(16, 1, ["transformer", "least_squares"])
    yield outliers(16, 10, ["transformer", "huber", "least_squares"], "fig5_authors", 40)


def table_1():
    yield found("table1", "sigma", criterion="raw", test_noise=["gaussian", "uniform"])


def noisy_training():
    losses = [f"sigma_train {sigma}: final loss / clean" for sigma in (0.2, 0.4)]
    yield check("g", losses, "ratio of losses, clean label")
    columns = [f"sigma_test {sigma}, k = {k}" for sigma in (1, 0) for k in (20, 40)]
    yield entry("fig3_finetuned", ["trained clean", "trained at 0.4", "trained at 1"], columns)
    yield entry("fig3_finetuned", "ridge", columns[:2])
    what, reading = "standard: noisy-trained / clean-trained", "last k, trained at the test's sigma"
    yield model("fig3", model="standard", sigma_train=0, sigma_test=0, k=[40, 20])
    yield check("h", what, reading, "effect ci_low ci_high")
    yield check("h", what, "plain mean, trained at the test's sigma")
    yield model("fig3", model=["standard", "tiny"], sigma_train=[0, 1], sigma_test=0, k=40)
    yield entry("fig3_authors", ["trained clean", "trained at 1"], "sigma_test 0, k = 10")


def polynomials():
    clean = {"sigma_train": 0.1, "sigma_test": 0, "task__degree": [2, 3, 4, 5]}
    for name, k in (("fig6_by_degree", 20), ("fig6_wide_by_degree", 15)):
        yield [1_000 * median for median in model(name, k=k, **clean)]
    yield check("k", "degree 5: model / 3-NN", "plain mean, several inputs")
    yield check("k", "degree 2: model / least squares", "last k, several inputs")


def dimension():
    for sigma in (0, 1):
        for dim in (3, 5, 10):
            yield model("fig7", sigma_test=sigma, task__dim=dim, k=dim)
    steps = ["d = 5 / d = 3", "d = 10 / d = 5"]
    for unit, summary in product(("normalised", "raw"), ("plain mean", "last k")):
        yield check("l", steps, f"{summary}, {unit} error", "effect ci_low ci_high")
    yield check("m", [f"sigma_train 0.6: {one}" for one in steps], "last k, normalised error")


def beyond_the_paper():
    noises = ("gaussian", "uniform", "exponential", "laplace", "student_t", "cauchy")
    yield [over_the_floor(noise, train_noise=noise) for noise in noises]
    yield [over_the_floor(noise, train_noise="mixture") for noise in noises]
    yield [over_the_floor(noise, **HUBER) for noise in noises]
    for fixed in (" (kinds=gaussian, spread=0.0)", " (kinds=gaussian)", " (spread=0.0)", ""):
        tests = ["gaussian 1", "gaussian 3", "uniform 1", "cauchy 1"]
        tests += [f"penalty, gaussian {sigma}" for sigma in (0.25, 1, 3)]
        yield entry("mixture_control", tests, f"trained on mixture{fixed} 1")
    penalty = {"measure": "penalty", "k": 20, "sigma_train": 1, "sigma_test": [0.5, 1, 3]}
    yield model("shrinkage", "value", train_noise=["gaussian", "mixture"], **penalty)
    move = {"measure": "move", "push": 8}
    yield found("influence", "value", predictor=["least_squares", "huber"], **move)
    yield model("influence", "value", train_noise=["gaussian", "none", "cauchy", "mixture"], **move)
    yield model("influence", "value", train_noise="none", measure="size", push=8)


SECTIONS = {
    ("README.md", "Findings"): findings,
    ("docs/results.md", "A clean-trained model under noise"): clean_trained,
    ("docs/results.md", "Table 1"): table_1,
    ("docs/results.md", "Noisy training"): noisy_training,
    ("docs/results.md", "Polynomials"): polynomials,
    ("docs/results.md", "Dimension"): dimension,
    ("docs/results.md", "Beyond the paper"): beyond_the_paper,
    ("docs/studies.md", "Tasks"): tasks,
    ("docs/studies.md", "Shift"): shift,
    ("docs/studies.md", "Position"): position,
    ("docs/studies.md", "Worst case"): worst_case,
    ("docs/studies.md", "Architectures"): architectures,
    ("docs/studies.md", "Language models"): language_models,
    ("docs/studies.md", "Fine-tuning"): finetuning,
    ("docs/studies.md", "Convergence"): convergence,
    ("docs/studies.md", "Attention"): attention,
}


@pytest.mark.parametrize(("page", "heading"), SECTIONS)
def test_a_section_quotes_the_shipped_results(page, heading):
    text = (ROOT / page).read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    # The report writes these two tables, and other tests compare them whole.
    text = re.sub(r"\| (noise \| paper|test noise \| specialist) .*?\n\n", "", text, flags=re.S)
    expected = [f"{value:#.3g}" for values in SECTIONS[page, heading]() for value in values]
    assert FIGURE.findall(text) == expected


def test_the_results_page_has_the_reports_own_tables():
    page = (ROOT / "docs" / "results.md").read_text("utf-8")
    for table in (
        verdict_table(shipped.verdicts()),
        *map(shipped.table, ("table1", "mixed_noise")),
        shipped.table("transfer").drop(columns="trained on"),
    ):
        assert markdown(table) in page


def test_the_readme_counts_the_verdicts():
    of_the_paper = shipped.verdicts()[:13]
    counts = Counter(verdict.outcome for verdict in of_the_paper)
    assert counts["inconclusive"] == 1
    alone = {v.claim.name: v.note.split()[-1] for v in of_the_paper if v.outcome == "one seed"}
    assert alone == {"a": "holds", "c": "holds", "g": "holds", "i": "fails", "m": "holds"}
    readme = " ".join((ROOT / "README.md").read_text("utf-8").split())
    pattern = r"13 claims, 4 hold .*? (\d+) depend .*? (\d+) are not specified"
    outcomes = ("depends", "not specified")
    assert [*map(int, re.search(pattern, readme).groups())] == [counts[one] for one in outcomes]


def test_the_findings_that_have_no_figure():
    counts, sizes = [1, 2, 4, 8, 16], [0.1, 1, 10, 100]
    assert max(outliers(counts, sizes, "huber")) < 1e-6
    for dim in (3, 5, 10):
        at = {"sigma_test": 0.6, "task__dim": dim, "k": list(range(21))}
        assert sum(model("fig8", **at)) < 1.01 * sum(found("fig8", predictor="ridge", **at))
    for what in ("degree 2", "degree 3", "degree 4, late"):
        (high,) = check(
            "k", f"{what}: model / least squares", "plain mean, several inputs", "ci_high"
        )
        assert high < 1
    for noise in ("gaussian", "uniform", "exponential", "laplace", "student_t", "cauchy"):
        special, mixed = (over_the_floor(noise, train_noise=one) for one in (noise, "mixture"))
        huber = over_the_floor(noise, **HUBER)
        assert special < min(huber, mixed, 1.12)
        assert (huber < mixed) == (noise in ("laplace", "student_t"))
    for top in (1, 3, 5, 7):
        rows = ["our model, trained on that noise", "adaptive ridge", "published: adaptive ridge"]
        trained, adaptive, published = entry("mixed_noise", rows, f"sigma up to {top}")
        assert adaptive == pytest.approx(published, rel=0.1)
        assert (trained < adaptive) == (top >= 5)
        theirs = entry("mixed_noise", "published: 7-layer linear transformer", f"sigma up to {top}")
        assert [trained] > theirs
