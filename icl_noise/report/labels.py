"""The words on figures and tables: names of predictors and settings, and captions."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from icl_noise.report.grid import ResultGrid, compute_loss_window
from icl_noise.report.options import LOSS, View
from icl_noise.specs.settings import Settings, find_differing_keys, format_setting, section
from icl_noise.store.files import read_json

_NAMES = {
    **{name: name.title() for name in ("huber", "lasso", "llama", "mamba")},
    **{name: name.title() for name in ("gaussian", "poisson", "laplace", "cauchy")},
    **{"ridge_cv": "cross-validated ridge", "bayesian_ridge": "Bayesian ridge", "lad": "LAD"},
    **{"student_t": "Student's t", "salt_pepper": "salt and pepper", "relu": "ReLU"},
    **{"gpt2": "GPT-2", "lstm": "LSTM", "naive_bayes": "naive Bayes"},
}
_KEY_NAMES = {
    "k": "demonstrations k",
    "sigma_train": "training noise σ",
    "sigma_test": "test noise σ",
    "noise": "training noise",
    "test_noise": "test noise",
    "test_inputs": "test inputs",
    "task.dim": "dimension d",
    "test_task.name": "data set",
    "model.words": "choice of class words",
    "push": "push on one label",
    "back": "demonstrations back from the query",
}
_VALUES = {
    **dict.fromkeys(("noise", "test_noise"), "{} noise"),
    **dict.fromkeys(("inputs", "test_inputs"), "{} inputs"),
    **dict.fromkeys(("task", "architecture", "predictor"), "{}"),
    "test_task": "the {} task",
    **dict.fromkeys(("task.name", "test_task.name"), "{}"),
    "model.words": "class words: {}",
    "test_noise.count": "outliers: {}",
    "defence": "defence: {}",
    "test_noise.against": "the worst case for {}",
    "task.degree": "degree {}",
    "task.dim": "d = {}",
    "train.clean_steps": "noise from step {}",
}
_MEASURES = {
    "median": "median error",
    "excess": "excess over the optimal error",
    "shrinkage.penalty": "closest ridge penalty",
    "shrinkage.distance": "squared distance from that ridge",
    "influence.move": "move in the direction of least squares",
    "influence.size": "size of the move",
    "position.rise": "rise in error",
    "attention.ratio": "attention, corrupted / clean",
}
BEST_POSSIBLE = " (best possible)"
MAX_LISTED_KEYS = 4
"""In a list of the settings that differ."""
_EMPTY = ("null", "nan", "<NA>", "None")
_TRAINING_SECTIONS = ("inputs", "noise", "sigma_train")
_TEST_SECTIONS = ("test_task", "test_inputs", "test_noise", "sigma_test")
_TRAINING_SETTINGS = (
    *("task", "task.dim", "inputs", "noise", "sigma_train", "architecture", "recipe"),
    *("recipe.read_in", "recipe.read_out", "train.steps", "train.clean_steps"),
)
_TEST_SETTINGS = ("test_task", "test_inputs", "test_noise", "eval.target", "eval.prompts")
_PLAIN_VALUES = {"standard", "none", "gpt2", "label", 0, None}
"""A caption leaves out a setting that has only these values."""


class Caption(NamedTuple):
    """What a figure or table shows, for a reader, and the settings and ids behind it."""

    text: str
    settings: str = ""

    def __str__(self) -> str:
        return f"{self.text}\n\n{self.settings}"


def format_code_point(character: str) -> str:
    return f"<U+{ord(character):04X}>"


def make_one_line(words: str) -> str:
    """Replace whatever would break a line, or be invisible in it, by a visible character."""
    words = re.sub(" {2,}", lambda spaces: "␣" * len(spaces[0]), words)
    words, unseen = words.replace("\n", "↵").replace("\t", "⇥"), ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(format_code_point(s) if unicodedata.category(s) in unseen else s for s in words)


def append_options(name: str, options: str) -> str:
    return f"{name} ({options})" if options else name


def format_name(name: str) -> str:
    """Return a name as it is shown. A language model's, which may be a path, stays as it is."""
    return _NAMES.get(name, name.replace("_", " ") if re.fullmatch("[a-z_]+", name) else name)


def label_predictor(name: str, options: str = "") -> str:
    label = ("k-NN" if options else "3-NN") if name == "knn" else format_name(name)
    return append_options(label, options)


def describe_keys(keys: Sequence[str]) -> str:
    words = " and ".join(_KEY_NAMES.get(key, key) for key in keys)
    return re.sub(r"(\w+ noise) and \1 σ", r"\1 and σ", words)


def describe_measure(view: View) -> str:
    if not view.against:
        return _MEASURES.get(view.measure, re.sub("[._]", " ", view.measure))
    (words,) = describe_settings(view.against) or ["the default options"]
    link = "when" if words.startswith(("trained", "tested")) else "with"
    comparison = "error / error" if view.is_ratio else f"{format_name(view.measure)}, less that"
    return f"{comparison} {'of' if 'predictor' in view.against else link} {words}"


def _describe_value(key: str, value: Any) -> str:
    text = format_setting(value)
    if key in _VALUES:
        return _VALUES[key].format(format_name(text)).replace("outliers noise", "outliers")
    return text if key == "model" or key.endswith("_options") else f"{key} = {text}"


def _describe_sections(settings: Settings, sections: Collection[str]) -> list[str]:
    phrases = (_describe_value(key, settings[key]) for key in settings if section(key) in sections)
    return list(filter(None, phrases))


def _describe_condition(verb: str, settings: Settings, sections: Sequence[str]) -> str:
    """Describe the training or the test, whose `sections` end with its noise and its sigma."""
    *data, noise, sigma = sections
    is_clean = format_setting(settings.get(sigma)) in ("0", "0.0") or settings.get(noise) == "none"
    parts = _describe_sections(settings, data)
    parts += ["clean labels"] if is_clean else _describe_sections(settings, [noise])
    words = f" on {', '.join(parts)}" if parts else ""
    if sigma in settings and not is_clean:
        words += f" at σ = {format_setting(settings[sigma])}"
    return words and verb + words


def describe_settings(settings: Mapping[Any, Any]) -> list[str]:
    """Put settings into phrases, with the training apart from the test."""
    given = {key: value for key, value in settings.items() if format_setting(value) not in _EMPTY}
    others = set(map(section, given)) - {*_TRAINING_SECTIONS, *_TEST_SECTIONS}
    trained = _describe_condition("trained", given, _TRAINING_SECTIONS)
    tested = _describe_condition("tested", given, _TEST_SECTIONS)
    return list(filter(None, [", ".join(_describe_sections(given, others)), trained, tested]))


def describe_rows(rows: pd.DataFrame, keys: Sequence[str]) -> "pd.Series[str]":
    """Put each row's values of `keys` into words: none for a baseline that lacks those keys."""
    if not keys:
        return pd.Series("", rows.index)
    groups = rows.groupby(list(keys), dropna=False, sort=False)
    words = []
    for values in groups.head(1)[list(keys)].to_dict("records"):
        default = "default" if any(map(pd.notna, values.values())) else ""
        words.append("; ".join(map(make_one_line, describe_settings(values))) or default)
    return groups.ngroup().map(dict(enumerate(words)))


def label_series(rows: pd.DataFrame, view: View) -> pd.DataFrame:
    """Add the labels `row`, `col`, `hue` and the predictor's `name`, renaming the last two."""
    names = map(label_predictor, rows.predictor, rows.predictor_options)
    hues = describe_rows(rows, [key for key in view.hue if key != "predictor"])
    return rows.assign(
        name=[view.rename.get(name, name) for name in names],
        hue=[view.rename.get(hue, hue) for hue in hues],
        row=describe_rows(rows, view.row),
        col=describe_rows(rows, view.col),
    )


def sort_rows(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Sort by `keys`: numbers in rising order, and names in the order of the jobs."""

    def rank(values: "pd.Series[Any]") -> "pd.Series[Any]":
        if pd.api.types.is_numeric_dtype(values):
            return values
        return values.map({name: i for i, name in enumerate(values.dropna().unique())})

    return rows.sort_index().sort_values(list(keys), key=rank, kind="stable")


def _list_settings(grid: ResultGrid) -> Iterator[str]:
    """Yield the main settings of the jobs as one would type them, each with its options."""
    is_trained = any(grid.values("train.steps"))
    training = _TRAINING_SETTINGS if is_trained else ("test_task.dim",)
    for key in ("scale", "model", "model.template", *training, "defence", *_TEST_SETTINGS):
        if set(grid.values(key)) <= _PLAIN_VALUES:
            continue
        if key != "noise" or any(grid.values("sigma_train")):
            options = "; ".join(filter(None, grid.values(f"{key}_options")))
            yield append_options(f"{key}={format_setting(grid.values(key))}", options)


def _describe_training(grid: ResultGrid) -> str:
    if all("imported" in job.settings for job in grid.jobs):
        return f"imported model {format_setting(grid.values('imported'))}"
    if not (trained := [job for job in grid.jobs if job.settings["train.steps"]]):
        return "nothing trained"
    records = [read_json(job.model(grid.store).done) for job in trained]
    machines = {f"CPU ({r['cpu']})" if r["device"] == "cpu" else r["device"] for r in records}
    seeds = sorted({job.settings["seed"] for job in trained})
    noun = "seeds" if len(seeds) > 1 else "seed"
    return f"{noun} {format_setting(seeds)}; trained on {' and '.join(sorted(machines))}"


def make_caption(grid: ResultGrid, sentences: Iterable[str], axes: Sequence[str] = ()) -> Caption:
    """Make a caption of `sentences`, with the jobs' settings apart from them."""
    settings = f"Settings: {', '.join(_list_settings(grid))}; {_describe_training(grid)}."
    if axes and (hidden := _find_hidden_keys(grid, axes)):
        settings += f" These vary along with the axes: {', '.join(hidden)}."
    settings += f" From sweep {grid.sweep_name}"
    for key, words in (("train.init_from", "fine-tuned from"), ("model.revision", "revision")):
        if ids := {job.settings.get(key) for job in grid.jobs} - {None}:
            settings += f"; {words} {format_setting(sorted(ids))}"
    ended = (s if s.endswith((".", "?", "!")) else f"{s}." for s in sentences if s)
    return Caption(" ".join(ended), f"{settings}.")


def _find_hidden_keys(grid: ResultGrid, axes: Sequence[str]) -> list[str]:
    """Find the settings that differ among the jobs, and that no axis names."""
    settings = [{key: job.settings.get(key) for key in axes} | job.settings for job in grid.jobs]
    shown = ("seed", "sigma_test", "baseline", "experiment", "study", *map(section, axes))
    hidden = [key for key in find_differing_keys(settings) if section(key) not in shown]
    return hidden if len(hidden) <= MAX_LISTED_KEYS else list(dict.fromkeys(map(section, hidden)))


def list_job_notes(rows: pd.DataFrame, grid: ResultGrid) -> Iterator[str]:
    """Yield notes on unusable answers, on the cost of defences, and on left-out baselines."""
    if "no_number" in rows:
        read = rows[rows.no_number.notna() & (rows.k > 0)]
        for name, most in read.groupby("predictor")[["no_number", "clipped"]].max().iterrows():
            yield (
                f"Up to {most.no_number:.1%} of {name}'s likeliest answers were not a label, and "
                "were scored by its probabilities among the labels."
            )
            if most.clipped:
                yield f"Up to {most.clipped:.1%} of the labels in {name}'s prompts were clipped."
    if "not_fitted" in rows:
        unfitted = rows[(rows.not_fitted > 0) & (rows.k > 0)]
        for name, k in unfitted.groupby("predictor").k.max().items():
            yield (
                f"{name} predicts the mean label where the demonstrations are too few or of one "
                f"class, which happens up to k = {k}."
            )
    if "passes" in rows:
        for name, passes in rows.groupby("defence").passes.max().dropna().items():
            yield f"The defence {name} runs the model up to {passes:g} times for each prediction."
    yield from dict.fromkeys(baseline.note for job in grid.jobs for baseline in job.left_out)


def list_median_notes(rows: pd.DataFrame) -> Iterator[str]:
    """Yield the reasons for which any of `rows` are shown by medians."""
    if rows.infinite_variance.any():
        yield "Where the noise's variance is infinite, these are medians over prompts, not means."
    if (rows.heavy_cell & ~rows.infinite_variance).any():
        yield (
            "Where a few prompts carry the mean, as for polynomials or a label with extreme "
            "values, these are medians."
        )
    if (rows.heavy_tails & ~rows.heavy_cell).any():
        yield (
            "Where a fit's mean error is infinite or unreliable, tables give the median and "
            "figures a triangle."
        )


def _list_loss_notes(rows: pd.DataFrame, grid: ResultGrid) -> Iterator[str]:
    windows = format_setting(
        sorted({compute_loss_window(steps) for steps in grid.values("train.steps")})
    )
    targets = " or ".join(grid.values("train.target"))
    yield f"The loss is against the {targets} label, and is the mean over k and {windows} steps."
    if any(job.median_loss for job in grid.jobs):
        yield "The loss has an infinite variance, so each point is the median of its steps."
    if not rows.is_model.all():
        yield "Ridge's loss is measured on the test prompts, so a curve can dip below it by chance."
    if len(growing := rows.step[rows.dims < rows["task.dim"]]):
        yield f"The curriculum grows until step {growing.max():,}."
    if len(grid.values("seed")) > 1:
        yield "Intervals are 90%, over seeds."


def _describe_view(rows: pd.DataFrame, view: View) -> str:
    """Say in one sentence what a figure or table shows."""
    measure = describe_measure(view)
    words = measure[0].upper() + measure[1:]
    if not view.table:
        words += f" against {describe_keys(view.x)}"
    if "ks" in rows:
        ks = rows.ks.iloc[0]
        words += f", averaged over {len(ks)} values of k from {ks[0]} to {ks[-1]}"
    elif "k" not in view.keys and view.measure != LOSS:
        words += f", at k = {format_setting(sorted(rows.k.unique()))}"
    if "sigma_test" not in view.keys and view.measure != LOSS:
        words += f", tested at σ = {format_setting(sorted(rows.sigma_test.unique()))}"
    layout = {"a colour": view.hue, "a panel": (*view.row, *view.col)}
    parts = [f"{mark} for each {describe_keys(keys)}" for mark, keys in layout.items() if keys]
    marks = ", and ".join(parts).replace("demonstrations k", "k")
    return f"{words}, with {marks}" if marks and not view.table else words


def list_view_notes(
    rows: pd.DataFrame, grid: ResultGrid, view: View, medians: bool
) -> Iterator[str]:
    """Yield the sentences of a view's caption. `grid` has the jobs of its `rows`."""
    yield _describe_view(rows, view)
    yield view.note
    if view.measure == LOSS:
        yield from _list_loss_notes(rows, grid)
        return
    if view.is_ratio:
        yield f"Each ratio is of {rows.statistic.iloc[0]} errors, paired by seed and prompt."
        if not rows.is_compared.all():
            yield "There is no ratio where an error is 0 or has no reliable mean."
    elif view.against:
        yield "Each difference is paired by seed and prompt."
    elif view.measure == "excess" and medians:
        yield (
            "The excess is a predictor's median error less that of the posterior mean, which need "
            "not have the lowest median. Its interval covers seeds, and not the choice of prompts."
        )
    elif view.measure == "excess":
        yield "The optimal error is that of the posterior mean on the same prompts."
        if (share := (rows.floor_error / rows.floor).max()) > 0:
            yield f"Monte Carlo error adds at most {share:.1%} to it."
    yield f"Intervals are 90%, over {grid.describe_sampling_units('seed' not in view.keys)}."
    if view.measure in ("error", "excess") and not view.against:
        yield from list_median_notes(rows[rows.heavy_cell] if medians else rows)
    yield from list_job_notes(rows, grid)
