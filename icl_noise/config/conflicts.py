"""Find the conflicts between a config's values, each of which is valid alone.

Each `check_` function gives a line for each conflict, which starts with the key to change.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from icl_noise.config.schema import Config
from icl_noise.config.stored_models import list_training_tables
from icl_noise.data import Linear, Noise, Positional, RandomSigma, Table, Task, Text
from icl_noise.data.curricula import Stage
from icl_noise.data.inputs import has_separate_queries
from icl_noise.data.prompts import draw_prompts
from icl_noise.data.real import FromFile
from icl_noise.data.streams import Split, Streams
from icl_noise.data.units import explain_wrong_unit
from icl_noise.errors import UserError
from icl_noise.models import GPT2
from icl_noise.predictors import Defence, Majority, NaiveBayes, Sklearn
from icl_noise.predictors.base import ChoosesKs
from icl_noise.predictors.scikit import SklearnModel
from icl_noise.specs import EvalSpec, ThresholdSpec, TrainSpec, labels
from icl_noise.training.targets import check_stretch, check_target

# One cell's per-prompt errors are held in memory: 2 GB of float32 at this size.
MAX_ERRORS = 500_000_000


def raise_problems(problems: Iterable[str]) -> None:
    """Raise `UserError` with each distinct line, if there is any."""
    if lines := dict.fromkeys(problems):
        raise UserError("\n".join(lines))


def check_noise(
    key: str, sigma_key: str, noise: Noise, sigma: float, task: Task, points: int
) -> list[str]:
    """Check that a noise allows this sigma and prompt length, and turns a class into a class."""
    if not sigma:
        return []
    if sigma > noise.max_sigma:
        return [f"{sigma_key}={sigma:g}: {noise.name} allows at most {noise.max_sigma:.6g}"]
    try:
        noise.check_length(points)
    except ValueError as error:
        return [f"{key}={noise.name}: {error}"]
    if (classes := task.class_labels) is None:
        return []
    if noise.victim:
        return [] if sigma == 1 else [f"{key}=worst_case: flips classes, so sigma should be 0 or 1"]
    drawn = draw_prompts(task, 16, Stage(task.dim, points), Streams(0, Split.TEST, 0))
    noisy = drawn.add_noise(noise, sigma)
    if np.isin(noisy.seen, classes).all() and not (isinstance(task, Text) and noisy.moved.any()):
        return []
    flips = f"{key}.kind" if isinstance(noise, Positional) else key
    if task.prediction_shape:
        return [f"{key}={noise.name}: does not turn a class into another, as {flips}=flip does"]
    return [f"{key}={noise.name}: gives labels that are not -1 or 1; {flips}=sign_flip flips them"]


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
            if why := table.explain_overlap(tested):
                return f"may have rows that the model or an ancestor trained on: {why}"
    return None


def _check_data_files(config: Config, train: TrainSpec | None) -> Iterator[str]:
    """Check the tasks that come from files. No prompt can be drawn until they pass."""
    task, tested = config.task, config.test_task
    if isinstance(task, Text) or isinstance(tested, Text):
        yield from _check_text(config)
    elif several := [t for t in (task, tested) if isinstance(t, Table) and t.prediction_shape]:
        yield from _check_several_classes(config, several[-1])
    elif train and isinstance(task, Table) and (why := task.check_split(train.points, Split.TRAIN)):
        yield f"task=table: {why}"
    if isinstance(tested, FromFile) and (why := tested.check_split(config.eval.points, Split.TEST)):
        yield f"task={tested.name}: {why}"
    if train and isinstance(tested, Table) and task.dim != tested.dim:
        yield f"test_task: has {tested.dim} inputs and task {task.dim}; set task.dim to the larger"
    if train:
        trained_on = list_training_tables(task, train.as_json(), Path(config.store))
        if why := explain_seen_rows(tested, trained_on):
            yield f"{'task' if tested == task else 'test_task'}=table: {why}"


def _check_ks(config: Config, tested: ChoosesKs, own_key: str) -> Iterator[str]:
    """Check the ks of a baseline, a defence or an estimator, which `eval.ks` or `own_key` sets."""
    last, key = config.eval.points - 1, own_key if config.eval.ks is None else "eval.ks"
    if isinstance(tested.ks, tuple) and tested.ks[-1] > last:
        yield f"{key}: {tested.ks[-1]} is past the last k, which is {last}"
    elif config.test_noise.victim and last not in tested.chosen_ks(last + 1):
        yield f"{key}: should hold the last k, which a worst case is found for"
    is_the_model = isinstance(tested, Defence | SklearnModel)
    if is_the_model and config.threshold.criteria and tested.ks != "all":
        yield f"threshold.criteria: reads the error at every k, so {tested.name} needs {key}=all"


def _check_predictors(config: Config) -> Iterator[str]:
    baselines = config.distinct_baselines
    for key, baseline in baselines.items():
        if isinstance(baseline, ChoosesKs):
            yield from _check_ks(config, baseline, f"baseline.{key}.ks")
    names = (tuple(labels.name_component("predictor", b).values()) for b in baselines.values())
    for (name, _), count in Counter(names).items():
        if count > 1:
            yield f"baseline: results could not tell {count} classes named {name} apart; set `name`"
    if not (config.has_model or baselines):
        yield "model=none: there is no baseline either, so nothing would be tested"
    if defence := config.defence:
        yield from _check_ks(config, defence, "defence.ks")
        if not config.has_model:
            yield f"defence={defence.name}: wraps a model, and this job has model=none"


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
    if why := check_stretch(train):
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


def _check_measurements(config: Config) -> Iterator[str]:
    """Check the probes and the thresholds."""
    task, noise, architecture = config.test_task, config.test_noise, config.architecture
    measured = "measurements" if config.measurements else "threshold.criteria"
    if config.measurements or config.threshold.criteria:
        if not config.has_model:
            yield f"model=none: {measured} is about a model"
        if noise.victim:
            yield f"test_noise=worst_case: {measured} needs a noise that is drawn"
    if config.threshold.criteria and (low := config.threshold.low) >= config.top_sigma:
        yield f"threshold.low={low:g}: should be below the range's top, {config.top_sigma:g}"
    is_plain = type(task) is Linear and type(noise) is RandomSigma and config.eval.target == "clean"
    for kind in config.measurements:
        key = f"measurements={kind}"
        if kind in ("position", "attention", "mixed_noise") and 0 in config.sigma_test:
            yield f"{key}: follows corrupted labels, so leave 0 out of sigma_test"
        if kind in ("shrinkage", "influence") and task.classifies:
            yield f"{key}: compares with least squares, and is not for classes"
        if kind == "mixed_noise" and not is_plain:
            yield f"{key}: needs task=linear, test_noise=random_sigma and eval.target=clean"
        if kind == "attention" and architecture.built_in and not architecture.has_attention:
            yield f"{key}: the architecture {architecture.name} has none"
        if kind == "attention" and config.defence:
            yield f"{key}: looks into one pass, and a defence makes several"
        if kind == "attention" and config.estimator:
            yield f"{key}: an estimator does not show its attention"


def _check_prompts(config: Config) -> Iterator[str]:
    """Check that the prompts of the training and of the tests can be drawn and scored."""
    test, noise, on_test = config.eval, config.test_noise, (config.test_task, config.eval.points)
    if config.trains:
        trained = config.noise, config.sigma_train, config.task, config.train.points
        yield from check_noise("noise", "sigma_train", *trained)
    for sigma in config.sigma_test:
        yield from check_noise("test_noise", "sigma_test", noise, sigma, *on_test)
    if config.threshold.criteria:
        yield from check_noise("test_noise", "threshold.high", noise, config.top_sigma, *on_test)
    for task, key in {config.test_task: "test_task", config.task: "task"}.items():
        if why := explain_wrong_unit(task, test.points):
            yield f"{key}={task.name}: {why}"
    if test.prompts * test.points > MAX_ERRORS:
        yield f"eval.prompts={test.prompts}: times eval.points it should be at most {MAX_ERRORS:,}"
    is_undefined = noise.is_aimed or has_separate_queries(config.test_inputs)
    if test.target == "noisy" and any(config.sigma_test) and is_undefined:
        yield "eval.target=noisy: with this test_noise and test_inputs a query has no noisy label"


def check_config(config: Config) -> list[str]:
    train = config.make_train_spec() if config.trains else None
    if problems := list(_check_data_files(config, train)):
        return problems
    problems = [*_check_prompts(config), *_check_predictors(config), *_check_measurements(config)]
    return problems + list(_check_training(config, train, not problems) if train else ())


def check_cells(
    config: Config, cells: Sequence[EvalSpec], thresholds: Sequence[ThresholdSpec]
) -> Iterator[str]:
    """Check that an estimator suits the cells, and that nothing needs a mean where none exists."""
    if chosen := config.estimator:
        model = SklearnModel(estimator=chosen.estimator, name=chosen.given_name, ks=config.eval.ks)
        if why := model.why_left_out(cells[0]):
            yield f"model={model.name}: {why}"
        if any(baseline.name == model.name for baseline in config.distinct_baselines.values()):
            yield f"model.name={model.name}: a baseline has this name too; choose another"
        if not config.defence:  # a defence chooses its own ks
            yield from _check_ks(config, model, "eval.ks")
    reason = f"has no meaning under {config.test_noise.name} noise, whose variance is infinite"
    for spec in thresholds:
        has_no_mean = spec.criterion == "beats_baselines" or spec.target == "noisy"
        has_no_mean |= config.estimator is not None  # unlike a network's, its output is unbounded
        if has_no_mean and spec.make_cell(spec.high).infinite_variance:
            against = " against the noisy label" if spec.target == "noisy" else ""
            yield f"threshold.criteria={spec.criterion}: its mean error{against} {reason}"
    if "shrinkage" in config.measurements and any(cell.infinite_variance for cell in cells):
        yield f"test_noise: the mean distance from ridge {reason}"
