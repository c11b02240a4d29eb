"""Find the conflicts between a config's values, each of which is valid alone.

Each `check_` function gives a line for each conflict, which starts with the key to change.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from icl_noise.config.schema import Config
from icl_noise.config.stored_models import tables_trained_on
from icl_noise.data import Linear, Noise, Positional, RandomSigma, Table, Task, Text
from icl_noise.data.curricula import Stage
from icl_noise.data.inputs import has_separate_queries
from icl_noise.data.prompts import draw
from icl_noise.data.real import FromFile
from icl_noise.data.streams import Split, Streams
from icl_noise.data.units import why_wrong_unit
from icl_noise.models import GPT2
from icl_noise.predictors import Majority, NaiveBayes, Sklearn
from icl_noise.predictors.base import ChoosesKs, WithKs
from icl_noise.specs import EvalSpec, ThresholdSpec, TrainSpec, labels
from icl_noise.specs.measurements import ProbeKind
from icl_noise.training import targets
from icl_noise.training.targets import check_target

# One cell's per-prompt errors are held in memory: 2 GB of float32 at this size.
MAX_ERRORS = 500_000_000


def check_noise(keys: tuple[str, str], noise: Noise, sigma: float, points: int) -> list[str]:
    noise_key, sigma_key = keys
    if sigma > noise.max_sigma:
        return [f"{sigma_key}={sigma:g}: {noise.name} allows at most {noise.max_sigma:.6g}"]
    try:
        if sigma:
            noise.check_length(points)
    except ValueError as error:
        return [f"{noise_key}={noise.name}: {error}"]
    return []


def get_highest_threshold(config: Config) -> float:
    return min(config.threshold.high, config.test_noise.max_sigma)


def _check_baselines(config: Config) -> Iterator[str]:
    chosen = {baseline: key for key, baseline in config.baseline.items() if baseline is not None}
    for baseline, key in chosen.items():
        ks = baseline.ks if isinstance(baseline, WithKs) else None
        if isinstance(ks, tuple) and ks[-1] >= config.eval.points:
            where = f"baseline.{key}.ks" if config.eval.ks is None else "eval.ks"
            yield f"{where}: {ks[-1]} is past the last k, which is {config.eval.points - 1}"
    names = Counter(
        tuple(labels.name_component("predictor", baseline).values()) for baseline in chosen
    )
    for (name, _), count in names.items():
        if count > 1:
            yield f"baseline: results could not tell {count} classes named {name} apart; set `name`"


def can_be_tested_on(trained: Task, tested: Task) -> bool:
    """Return whether the tasks' labels agree. A table's two classes also pass as -1 and 1."""
    if isinstance(tested, FromFile) and tested.prediction_shape:
        return False
    return trained.classifies == tested.classifies or (tested.classifies and type(tested) is Table)


def _check_text(config: Config) -> Iterator[str]:
    if config.trains:
        yield "task=text: needs a language model, such as model=smollm2_360m, or model=none"
    for key, baseline in config.baseline.items():
        reads_text = isinstance(baseline, Majority | NaiveBayes | Sklearn)
        if baseline and baseline.built_in and not reads_text:
            yield f"baseline={key}: is for numbers; text has majority and naive_bayes"
    if config.test_noise.victim or "beats_baselines" in config.threshold.criteria:
        yield "task=text: has neither test_noise=worst_case nor the criterion beats_baselines"


def _check_several_classes(config: Config, table: Table) -> Iterator[str]:
    has = f"the table's label has {table.classes} classes"
    if config.trains or config.language_model:
        model = config.language_model.name if config.language_model else config.model.label
        name = config.imported.model_name if config.imported else model
        yield f"model={name}: gives a number or one of two classes, and {has}; use model=none"
    for key, baseline in config.baseline.items():
        if baseline and baseline.built_in and not baseline.gives_chances:
            yield f"baseline={key}: gives a number, and {has}; use logistic, knn or majority"
    if config.test_noise.victim:
        yield f"test_noise=worst_case: is for numbers or two classes, and {has}"


def explain_seen_rows(tested: Task, trained_on: Iterable[Table]) -> str | None:
    """Say why a test may use a model's training rows. `trained_on` is read only for a table."""
    if isinstance(tested, Table):
        for table in trained_on:
            if why := table.why_seen_in(tested):
                return f"may have rows that the model or an ancestor trained on: {why}"
    return None


def _check_data_files(config: Config, train: TrainSpec | None) -> Iterator[str]:
    """Check the tasks that come from files. No prompt can be drawn until they pass."""
    task, tested = config.task, config.test_task
    if isinstance(task, Text) or isinstance(tested, Text):
        yield from _check_text(config)
    elif several := [t for t in (task, tested) if isinstance(t, Table) and t.prediction_shape]:
        yield from _check_several_classes(config, several[-1])
    elif train and isinstance(task, Table) and (why := task.why_too_few(train.points, Split.TRAIN)):
        yield f"task=table: {why}"
    if isinstance(tested, FromFile) and (why := tested.why_too_few(config.eval.points, Split.TEST)):
        yield f"task={tested.name}: {why}"
    if train and isinstance(tested, Table) and task.dim != tested.dim:
        yield f"test_task: has {tested.dim} inputs and task {task.dim}; set task.dim to the larger"
    if train:
        trained_on = tables_trained_on(task, train.as_json(), Path(config.store))
        if why := explain_seen_rows(tested, trained_on):
            yield f"{'task' if tested == task else 'test_task'}=table: {why}"


def check_ks(config: Config, tested: ChoosesKs, key: str) -> Iterator[str]:
    """Yield what is wrong with the ks of a defence or an estimator, which `key` sets."""
    last = config.eval.points - 1
    if isinstance(tested.ks, tuple) and tested.ks[-1] > last:
        yield f"{key}: {tested.ks[-1]} is past the last k, which is {last}"
    elif config.test_noise.victim and last not in tested.chosen_ks(last + 1):
        yield f"{key}: should hold the last k, which a worst case is found for"
    if config.threshold.criteria and tested.ks != "all":
        yield f"threshold.criteria: reads the error at every k, so {tested.name} needs {key}=all"


def _check_defence(config: Config) -> Iterator[str]:
    if (defence := config.defence) is None:
        return
    if not config.has_model:
        yield f"defence={defence.name}: wraps a model, and this job has model=none"
    yield from check_ks(config, defence, "defence.ks" if config.eval.ks is None else "eval.ks")
    if "attention" in config.measurements:
        yield "measurements=attention: looks into one pass, and a defence makes several"


def _check_training(config: Config, train: TrainSpec, can_draw: bool) -> Iterator[str]:
    test, noise = config.eval, train.noise
    if isinstance(noise, Positional) and noise.where != "first":
        yield (
            f"noise.where={noise.where}: each query sees other labels, and training shows all its "
            "queries one prompt; use it as test_noise, or train with where=first or noise=outliers"
        )
    elif noise and noise.victim:
        yield "noise=worst_case: is found for a finished model; use it as test_noise"
    elif can_draw and (why := check_target(train)):
        yield f"recipe.target={train.recipe.target}: {why}"
    if why := targets.check_stretch(train):
        yield f"recipe.stretch={train.recipe.stretch:g}: {why}"
    is_new_gpt2 = type(train.architecture) is GPT2 and train.init_from is None
    if train.live_layers(0) < train.model.layers and not is_new_gpt2:
        yield (
            "curriculum=growing: only a GPT-2 that trains from scratch can grow in depth; "
            "add 'curriculum.double_at=[]' to keep the short prompts alone"
        )
    grows = train.inherit and train.points > train.inherit.positions
    has_positions = "recipe.position_std" not in train.architecture.ignores
    if train.recipe.trains != "all" and not (grows and has_positions and not train.recipe.muon):
        yield (
            "recipe.trains=new_positions: needs a parent with position embeddings, a longer "
            "train.points than it has, and recipe.muon=null"
        )
    if (clean := config.train.clean_steps) >= train.steps:
        yield f"train.clean_steps={clean}: leaves none of train.steps={train.steps} for the noise"
    if has_separate_queries(train.inputs):
        yield f"inputs={train.inputs.name}: its queries are not its demonstrations; use test_inputs"
    if not can_be_tested_on(train.task, config.test_task):
        yield f"test_task={config.test_task.name}: classes and numbers need different models"
    if train.precision == "tf32" and config.runtime.device in ("cpu", "mps"):
        yield f"train.precision=tf32: needs CUDA, not {config.runtime.device}"
    if test.at_steps and train.origin:
        yield "eval.at_steps: an imported or pretrained model has only its final weights"
    elif test.at_steps and max(test.at_steps) > train.steps:
        yield f"eval.at_steps: {max(test.at_steps)} is past train.steps={train.steps}"
    reached = train.stage(train.steps - 1)
    if train.origin and test.points > train.positions:
        yield f"eval.points={test.points}: this model has {train.positions} positions"
    if test.extrapolate:
        return
    if test.points > train.points:
        yield (
            f"eval.points={test.points}: longer than train.points={train.points}; "
            "add eval.extrapolate=true to test past the trained length"
        )
    elif config.imported and reached.dims < train.task.dim:
        yield (
            f"imported: this model's training got only to {reached.dims} of {train.task.dim} "
            "dimensions; add eval.extrapolate=true to test it on all"
        )
    elif reached.dims < train.task.dim:
        yield (
            f"train.steps={train.steps}: curriculum={train.curriculum.name} gets only to "
            f"{reached.dims} of {train.task.dim} dimensions and {reached.points} points; train "
            "longer, use curriculum=proportional, or add eval.extrapolate=true"
        )


def check_class_labels(key: str, task: Task, noise: Noise, sigma: float, points: int) -> list[str]:
    """Check that the noise turns a class into a class."""
    if (classes := task.class_labels) is None or not sigma:
        return []
    if noise.victim:
        return [] if sigma == 1 else [f"{key}=worst_case: flips classes, so sigma should be 0 or 1"]
    drawn = draw(task, 16, Stage(task.dim, points), Streams(0, Split.TEST, 0))
    noisy = drawn.with_noise(noise, sigma)
    is_text = isinstance(task, Text)
    if np.isin(noisy.seen, classes).all() and not (is_text and noisy.moved.any()):
        return []
    flips = f"{key}.kind" if isinstance(noise, Positional) else key
    if task.prediction_shape:
        return [f"{key}={noise.name}: does not turn a class into another, as {flips}=flip does"]
    return [f"{key}={noise.name}: gives labels that are not -1 or 1; {flips}=sign_flip flips them"]


def _check_test(config: Config) -> Iterator[str]:
    test, noise, is_noisy = config.eval, config.test_noise, any(config.sigma_test)
    if (
        test.target == "noisy"
        and is_noisy
        and (noise.is_aimed or has_separate_queries(config.test_inputs))
    ):
        yield "eval.target=noisy: with this test_noise and test_inputs a query has no noisy label"
    if not (config.has_model or any(config.baseline.values())):
        yield "model=none: there is no baseline either, so nothing would be tested"
    measured = "measurements" if config.measurements else "threshold.criteria"
    is_measured = bool(config.measurements or config.threshold.criteria)
    if is_measured and not config.has_model:
        yield f"model=none: {measured} is about a model"
    if noise.victim:
        if is_measured:
            yield f"test_noise=worst_case: {measured} needs a noise that is drawn"
        for key, baseline in config.baseline.items():
            if isinstance(baseline, WithKs) and test.points - 1 not in baseline.chosen_ks(
                test.points
            ):
                yield f"baseline.{key}.ks: should hold the last k, which a worst case is found for"
    for kind in config.measurements:
        if why := _explain_unfit_probe(kind, config):
            yield f"measurements={kind}: {why}"


def _explain_unfit_probe(kind: ProbeKind, config: Config) -> str | None:
    task, architecture = config.test_task, config.architecture
    if kind in ("position", "attention", "mixed_noise") and 0 in config.sigma_test:
        return "follows corrupted labels, so leave 0 out of sigma_test"
    if kind == "attention" and architecture.built_in and not architecture.has_attention:
        return f"the architecture {architecture.name} has none"
    if kind in ("shrinkage", "influence") and task.classifies:
        return "compares with least squares, and is not for classes"
    is_plain = type(task) is Linear and type(config.test_noise) is RandomSigma
    if kind == "mixed_noise" and not (is_plain and config.eval.target == "clean"):
        return "needs task=linear, test_noise=random_sigma and eval.target=clean"
    return None


def check_config(config: Config, train: TrainSpec | None) -> list[str]:
    test = config.eval
    if problems := list(_check_data_files(config, train)):
        return problems
    noises = [
        (("test_noise", "sigma_test"), config.test_noise, sigma) for sigma in config.sigma_test
    ]
    uses = [(*use, config.test_task, test.points) for use in noises]
    if train:
        uses.insert(
            0, (("noise", "sigma_train"), config.noise, train.sigma, train.task, train.points)
        )
    if config.threshold.criteria:
        low, high = config.threshold.low, get_highest_threshold(config)
        if low >= high:
            problems.append(f"threshold.low={low:g}: should be below the range's top, {high:g}")
        keys = ("test_noise", "threshold.high")
        uses.append((keys, config.test_noise, high, config.test_task, test.points))
    for keys, noise, sigma, task, points in uses:
        faults = check_noise(keys, noise, sigma, points)
        problems += faults or check_class_labels(keys[0], task, noise, sigma, points)
    for task, key in {config.test_task: "test_task", config.task: "task"}.items():
        if why := why_wrong_unit(task, test.points):
            problems.append(f"{key}={task.name}: {why}")
    if test.prompts * test.points > MAX_ERRORS:
        problems.append(
            f"eval.prompts={test.prompts}: times eval.points it should be at most {MAX_ERRORS:,}"
        )
    problems += [*_check_baselines(config), *_check_defence(config), *_check_test(config)]
    return problems + list(_check_training(config, train, not problems) if train else ())


def check_tails(
    config: Config, cells: Sequence[EvalSpec], thresholds: Sequence[ThresholdSpec]
) -> Iterator[str]:
    """Check that nothing needs a mean under a noise of infinite variance, where none exists."""
    reason = f"has no meaning under {config.test_noise.name} noise, whose variance is infinite"
    for spec in thresholds:
        has_no_mean = spec.criterion == "beats_baselines" or spec.target == "noisy"
        has_no_mean |= config.estimator is not None  # unlike a network's, its output is unbounded
        if has_no_mean and spec.cell(spec.high).infinite_variance:
            against = " against the noisy label" if spec.target == "noisy" else ""
            yield f"threshold.criteria={spec.criterion}: its mean error{against} {reason}"
    if "shrinkage" in config.measurements and any(cell.infinite_variance for cell in cells):
        yield f"test_noise: the mean distance from ridge {reason}"
