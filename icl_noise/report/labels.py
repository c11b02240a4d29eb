"""The words on figures and tables: names of predictors and settings, and captions."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from icl_noise.report.grid import Grid, loss_window
from icl_noise.report.options import LOSS, View
from icl_noise.specs.settings import differing, distinguishing, section, text
from icl_noise.store.files import read_json

_NAMES = {
    **{"ridge_cv": "cross-validated ridge", "huber": "Huber", "lad": "LAD", "lasso": "Lasso"},
    **{"gaussian": "Gaussian", "poisson": "Poisson", "laplace": "Laplace", "cauchy": "Cauchy"},
    **{"student_t": "Student's t", "salt_pepper": "salt and pepper", "relu": "ReLU"},
    **{
        "gpt2": "GPT-2",
        "llama": "Llama",
        "lstm": "LSTM",
        "mamba": "Mamba",
        "naive_bayes": "naive Bayes",
        "bayesian_ridge": "Bayesian ridge",
    },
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
    "excess": "excess over the floor",
    "shrinkage.penalty": "closest ridge penalty",
    "shrinkage.distance": "squared distance from that ridge",
    "influence.move": "move, the way least squares goes",
    "influence.size": "size of the move",
    "position.rise": "rise in error",
    "attention.ratio": "attention, corrupted / clean",
}
MOST_KEYS = 4
"""In a list of the settings that differ."""
_EMPTY = ("null", "nan", "<NA>", "None")
# Each is said if all the jobs agree on it.
_FACTS = {
    "task": "{}",
    "task.dim": "d = {}",
    "architecture": "architecture {}",
    "model": "model {}",
    "model.template": "template {!r}",
    "train.steps": "{:,} steps",
    "train.clean_steps": "the first {:,} of them clean",
    "recipe": "recipe {}",
    "recipe.read_in": "{} tokens",
    "noise": "training noise {}",
    "sigma_train": "trained at σ = {:g}",
    "defence": "defence {}",
    "inputs": "training inputs {}",
    "test_task": "test task {}",
    "test_inputs": "test inputs {}",
    "test_noise": "test noise {}",
    "eval.target": "scored against the {} label",
    "eval.prompts": "{:,} prompts",
}


def code_point(sign: str) -> str:
    return f"<U+{ord(sign):04X}>"


def one_line(words: str) -> str:
    """With a sign for whatever would break a line, or could not be seen in it."""
    words = re.sub(" {2,}", lambda spaces: "␣" * len(spaces[0]), words)
    words, unseen = words.replace("\n", "↵").replace("\t", "⇥"), ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(code_point(s) if unicodedata.category(s) in unseen else s for s in words)


def sentence(words: str) -> str:
    return words if words.endswith((".", "?", "!")) else f"{words}."


def with_options(name: str, options: str) -> str:
    return f"{name} ({options})" if options else name


def name_in_words(name: str) -> str:
    """A language model's name, which may be a path, stays as it is."""
    return _NAMES.get(name, name.replace("_", " ") if re.fullmatch("[a-z_]+", name) else name)


def predictor_label(name: str, options: str = "") -> str:
    label = ("k-NN" if options else "3-NN") if name == "knn" else name_in_words(name)
    return with_options(label, options)


def in_words(view: View) -> str:
    """What it measures."""
    if view.against:
        (words,) = phrases(view.against) or ["the default options"]
        link = "when" if words.startswith(("trained", "tested")) else "with"
        own = "error / error" if view.is_ratio else f"{name_in_words(view.measure)}, less that"
        return f"{own} {'of' if 'predictor' in view.against else link} {words}"
    return _MEASURES.get(view.measure, re.sub("[._]", " ", view.measure))


def _value(key: str, value: Any) -> str:
    if key.endswith("_options"):
        return str(value)
    if key in _VALUES:
        return _VALUES[key].format(name_in_words(text(value))).replace("outliers noise", "outliers")
    return text(value) if key == "model" else f"{key} = {text(value)}"


def _condition(verb: str, sigma: Any, noise: Mapping[str, Any], data: Mapping[str, Any]) -> str:
    is_clean = text(sigma) in ("0", "0.0") or "none" in (
        noise.get("noise"),
        noise.get("test_noise"),
    )
    parts = [_value(*pair) for pair in (data if is_clean else {**data, **noise}).items()]
    parts = list(filter(None, [*parts, "clean labels" * is_clean]))
    level = "" if is_clean or sigma is None else f"at σ = {text(sigma)}"
    words = " ".join(filter(None, [f"on {', '.join(parts)}" * bool(parts), level]))
    return words and f"{verb} {words}"


def phrases(settings: Mapping[Any, Any]) -> list[str]:
    """Settings in words, with what a model was trained on apart from what it was tested on."""
    left = {key: value for key, value in settings.items() if text(value) not in _EMPTY}

    def taken(*sections: str) -> dict[str, Any]:
        return {key: left.pop(key) for key in list(left) if section(key) in sections}

    trained = _condition("trained", left.pop("sigma_train", None), taken("noise"), taken("inputs"))
    sigma, noise = left.pop("sigma_test", None), taken("test_noise")
    tested = _condition("tested", sigma, noise, taken("test_task", "test_inputs"))
    others = ", ".join(filter(None, (_value(*pair) for pair in left.items())))
    return list(filter(None, [others, trained, tested]))


def of_rows(rows: pd.DataFrame, keys: Sequence[str], between: str = "; ") -> "pd.Series[str]":
    """Each row's values of `keys` in words. Empty for a baseline to which they do not apply."""
    if not keys:
        return pd.Series("", rows.index)
    groups = rows.groupby(list(keys), dropna=False, sort=False)
    words = []
    for values in groups.head(1)[list(keys)].to_dict("records"):
        default = "default" * any(map(pd.notna, values.values()))
        words.append(between.join(map(one_line, phrases(values))) or default)
    return groups.ngroup().map(dict(enumerate(words)))


def in_order(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """By `keys`: numbers in rising order, and names in the order in which they were run."""

    def rank(values: "pd.Series[Any]") -> "pd.Series[Any]":
        is_number = pd.api.types.is_numeric_dtype(values)
        return (
            values
            if is_number
            else values.map({v: i for i, v in enumerate(values.dropna().unique())})
        )

    return rows.sort_index().sort_values(list(keys), key=rank, kind="stable")


def _goes_without_saying(grid: Grid, key: str) -> bool:
    every = [job.settings for job in grid.jobs]
    if key == "noise":
        return grid.values("sigma_train") == [0]
    if key in ("task", "task.dim"):  # with nothing trained, it is idle beside another test_task
        return not any(
            s["train.steps"] or s.get("test_task", s["task"]) == s["task"] for s in every
        )
    if key == "train.clean_steps":
        return not any(s.get(key) for s in every)
    if key == "test_task":
        return all(s.get(key + o) == s["task" + o] for s in every for o in ("", "_options"))
    if key in ("train.steps", "recipe", "sigma_train"):
        return not any(s["train.steps"] for s in every)
    usual = {"inputs": "standard", "test_inputs": "standard", "architecture": "gpt2"}
    plain = (usual.get(key), "none")
    return key in (*usual, "defence") and all(s.get(key) in plain for s in every)


def _facts(grid: Grid) -> Iterator[str]:
    for key, fact in _FACTS.items():
        values = {job.settings.get(key) for job in grid.jobs}
        if _goes_without_saying(grid, key):
            continue
        if f"{key}_options" not in grid.settings:
            if len(values) == 1 and None not in values:
                yield fact.format(*values)
            continue
        named = []
        for name in grid.values(key):
            each = [own.split(", ") for own in grid.where(**{key: name}).values(f"{key}_options")]
            shared = ", ".join(option for option in each[0] if all(option in own for own in each))
            if shared or len(values) == 1:
                named.append(with_options(name, shared))
        if named:
            yield fact.format(
                "such as " * (len(values) > 1 and key != "task") + " and ".join(named)
            )


def _hardware(done: Mapping[str, Any]) -> str:
    return f"CPU ({done['cpu']})" if done["device"] == "cpu" else str(done["device"])


def _origin(grid: Grid) -> str:
    if all("imported" in job.settings for job in grid.jobs):
        return f"imported model {text(grid.values('imported'))}"
    if not (trained := [job for job in grid.jobs if job.settings["train.steps"]]):
        return "nothing trained"
    machines = sorted({_hardware(read_json(job.model(grid.store).done)) for job in trained})
    seeds = sorted({job.settings["seed"] for job in trained})
    how = "fine-tuned" if all(job.settings.get("train.init_from") for job in trained) else "trained"
    return f"seed{'s' * (len(seeds) > 1)} {text(seeds)}; {how} on {' and '.join(machines)}"


def caption(grid: Grid, title: str, notes: Sequence[str]) -> str:
    """It has no id, so it can go into a picture. `provenance` has those."""
    told = (j.settings["task"] for j in grid.jobs if j.settings.get("recipe.read_out") == "weights")
    if tasks := ", ".join(dict.fromkeys(told)):
        notes = [f"With recipe.read_out=weights on {tasks}.", *notes]
    facts = f"Scale {text(grid.values('scale'))}: {', '.join(_facts(grid))}, {_origin(grid)}."
    return " ".join(filter(None, [sentence(title), facts, *notes]))


def provenance(grid: Grid) -> str:
    keys = {"train.init_from": "fine-tuned from", "model.revision": "revision"}
    ids = {words: {j.settings.get(key) for j in grid.jobs} - {None} for key, words in keys.items()}
    more = "".join(f"; {words} {text(sorted(own))}" for words, own in ids.items() if own)
    return f"From sweep {grid.sweep_name}{more}."


def _costs(grid: Grid) -> Iterator[str]:
    """Where networks of several shapes are compared: each one's parameters and time a step."""
    shape = ("architecture", "model", "recipe.read_in")
    jobs = [job for job in grid.at_the_end().jobs if job.settings["train.steps"]]
    shapes = [{k: j.settings[k] for k in j.settings if k.startswith(shape)} for j in jobs]
    keys, made = distinguishing(shapes), defaultdict[str, list[Any]](list)
    # The shipped model and its children have two names and one shape.
    for job in jobs if distinguishing([own | {"model": None} for own in shapes]) else ():
        if "step_seconds" in (done := read_json(job.model(grid.store).done)):
            made[", ".join(phrases({key: job.settings.get(key) for key in keys}))].append(done)
    by_machine: dict[str, list[str]] = defaultdict(list)
    for name, runs in made.items():
        done = min(runs, key=lambda done: done["step_seconds"])
        cost = f"{name}: {done['parameters']:,}, {1000 * done['step_seconds']:.0f} ms"
        by_machine[f"{_hardware(done)}, threads={done['threads']}"].append(cost)
    for machine, costs in by_machine.items():
        yield f"Parameters, and a training step at its fastest on {machine}: {'; '.join(costs)}."


def job_notes(rows: pd.DataFrame, grid: Grid) -> Iterator[str]:
    """What befell language models' answers, what models cost, and what was left out."""
    if "no_number" in rows:
        read = rows[rows.no_number.notna() & (rows.k > 0)]
        for name, most in read.groupby("predictor")[["no_number", "clipped"]].max().iterrows():
            yield (
                f"{name}: in its worst cell and k, {most.no_number:.1%} of its likeliest answers "
                "were no label, and were scored by its chances among the labels; at most "
                f"{most.clipped:.1%} of the labels shown were clipped."
            )
    if "not_fitted" in rows:
        unfitted = rows[(rows.not_fitted > 0) & (rows.k > 0)]
        for name, k in unfitted.groupby("predictor").k.max().items():
            yield (
                f"{name} predicts the mean label where the demonstrations are too few or of one "
                f"class, which happens up to k = {k}."
            )
    if "passes" in rows and len(most := rows.groupby("defence").passes.max().dropna()):
        each = ", ".join(f"{name} {passes:g}" for name, passes in most.items())
        yield f"Passes for one prediction, at most: {each}. Undefended, one pass gives every k."
    yield from _costs(grid)
    yield from dict.fromkeys(baseline.note for job in grid.jobs for baseline in job.left_out)


def median_notes(rows: pd.DataFrame) -> Iterator[str]:
    """Why `rows` are shown by medians, if any are."""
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


def _loss_notes(rows: pd.DataFrame, grid: Grid) -> Iterator[str]:
    windows = text(sorted({loss_window(steps) for steps in grid.values("train.steps")}))
    targets = " or ".join(grid.values("train.target"))
    yield f"The loss is against the {targets} label, and is the mean over k and {windows} steps."
    if any(job.median_loss for job in grid.jobs):
        yield "Its variance is infinite, so each point is the median of its steps."
    if not rows.is_model.all():
        yield "Ridge's is measured on the test prompts, so a curve can dip below it by chance."
    if len(growing := rows.step[rows.dims < rows["task.dim"]]):
        yield f"The curriculum grows until step {growing.max():,}."
    if len(grid.values("seed")) > 1:
        yield "Intervals are 90%, over seeds."


def view_notes(rows: pd.DataFrame, grid: Grid, view: View, medians: bool) -> Iterator[str]:
    """What a caption must say of the `rows` that a view shows. `grid` has their jobs."""
    yield view.note
    if view.measure == LOSS:
        yield from _loss_notes(rows, grid)
        return
    if "ks" in rows:
        yield f"The mean over {len(ks := rows.ks.iloc[0])} values of k, from {ks[0]} to {ks[-1]}."
    elif "k" not in view.keys:
        yield f"At k = {text(sorted(rows.k.unique()))}."
    if "sigma_test" not in view.keys:
        yield f"Tested at σ = {text(sorted(rows.sigma_test.unique()))}."
    settings = [
        {key: job.settings.get(key) for key in view.keys} | job.settings for job in grid.jobs
    ]
    shown = ("seed", "sigma_test", "baseline", "experiment", "study", *map(section, view.keys))
    if hidden := [key for key in differing(settings) if section(key) not in shown]:
        hidden = hidden if len(hidden) <= MOST_KEYS else list(dict.fromkeys(map(section, hidden)))
        yield f"These vary along with the axes: {', '.join(hidden)}."
    if view.is_ratio:
        yield f"Each ratio is of {rows.statistic.iloc[0]} errors, paired by seed and prompt."
        if not rows.is_compared.all():
            yield "There is none where an error is 0 or has no reliable mean."
    elif view.against:
        yield "Each difference is paired by seed and prompt."
    elif view.measure == "excess" and medians:
        yield (
            "The excess is a predictor's median error less that of the posterior mean, which need "
            "not have the lowest median. Its interval covers seeds, and not the choice of prompts."
        )
    elif view.measure == "excess":
        own = (rows.floor_error / rows.floor)[rows.floor_error > 0]
        yield "The floor is the posterior mean's error on the same prompts."
        yield f"Where it is sampled, its own error adds at most {own.max():.1%}." * (len(own) > 0)
    yield f"Intervals are 90%, over {grid.covered('seed' not in view.keys)}."
    if view.measure in ("error", "excess") and not view.against:
        yield from median_notes(rows[rows.heavy_cell] if medians else rows)
    yield from job_notes(rows, grid)
