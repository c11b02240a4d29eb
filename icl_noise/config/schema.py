"""The shape of a composed config, so that every bad value is reported under its own key."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import ErrorDetails

from icl_noise.config import stored_models
from icl_noise.config.files import Values
from icl_noise.data import Curriculum, Inputs, Noise, NoNoise, Pool, ScaledWeights, Task
from icl_noise.data.inputs import STANDARD
from icl_noise.data.real import FromFile, is_from_a_file
from icl_noise.errors import UserError
from icl_noise.models import GPT2, Architecture, ModelSize
from icl_noise.predictors import Baseline, Defence, PoolPosterior, Sklearn
from icl_noise.predictors.base import Ks
from icl_noise.specs import ImportedSpec, PretrainedSpec, TrainSpec
from icl_noise.specs.language_models import LanguageModelConfig
from icl_noise.specs.measurements import Criterion, Points, ProbeKind, PromptCount, Target
from icl_noise.specs.subjects import Inheritance, Precision, Recipe, Steps
from icl_noise.training.runtime import Runtime
from icl_noise.values import Positive, Seed, Sigma, Value, Whole

_UNTRAINED = "_untrained_"
_PRETRAINED = "_pretrained_"
_FEWEST_DEFAULT_POINTS = 11


def _get_section(values: Values, key: str) -> Values:
    section = values.get(key)
    if isinstance(section, Value):
        return section.as_json()
    return dict(section) if isinstance(section, dict) else {}


def _copy_to_test(values: Values, group: str) -> Values:
    """Replace `test_noise=same` by `noise` with any options of its own, and so for other groups."""
    test = _get_section(values, f"test_{group}")
    is_same = test.pop(f"_same_as_{group}_", False) or f"test_{group}" not in values
    if is_same and group in values:
        return values | {f"test_{group}": _get_section(values, group) | test}
    return values


def _complete_tasks(values: Values) -> Values:
    """Give the test task the training task's `dim`, and fill in the tasks that others refer to."""
    values = _copy_to_test(values, "task")
    task, test = _get_section(values, "task"), _get_section(values, "test_task")
    test |= {"dim": task["dim"]} if task.get("dim") is not None else {}
    scaled = ScaledWeights.import_path()
    if task.get("_target_") == scaled and task.get("of") is None:
        task["of"] = "linear"
    if test.get("_target_") == scaled and test.get("of") is None:
        test["of"] = task["of"] if task.get("_target_") == scaled else task
    baselines = _get_section(values, "baseline")
    for key, baseline in baselines.items():
        if baseline == {"_target_": PoolPosterior.import_path(), "pool": None}:
            if not (pools := [t for t in (task, test) if t.get("_target_") == Pool.import_path()]):
                raise UserError(f"baseline={key}: needs task=pool or test_task=pool")
            baselines[key] = baseline | {"pool": pools[0]}
    changed = {"task": task, "test_task": test, "baseline": baselines}
    return values | {key: value for key, value in changed.items() if value}


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


T = TypeVar("T")
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_wrap_in_list)]


class TrainConfig(Value):
    steps: Steps
    points: Points
    target: Target
    precision: Precision
    clean_steps: Annotated[Whole, Field(ge=0)] = 0
    init_from: str | None = None
    inherit: Inheritance | None = None
    """What is kept of a parent's layout. `inherit_network` makes it from a config's true."""

    @field_validator("inherit", mode="before")
    @classmethod
    def _check_inherit(cls, inherit: Any) -> Any:
        if not (inherit is True or isinstance(inherit, Inheritance | None)):
            raise ValueError("should be true, or with train.init_from false")
        return None if inherit is True else inherit


class EvalConfig(Value):
    prompts: PromptCount
    points: Points
    target: Target
    seed: Seed
    extrapolate: bool
    ks: Ks = None
    """The values of k at which defences, estimators and the costly baselines run."""
    at_steps: Annotated[OneOrMore[Annotated[Whole, Field(ge=0)]], Field(max_length=1_000)] = ()


class ThresholdConfig(Value):
    criteria: OneOrMore[Criterion] = ()
    low: Annotated[Sigma, Field(ge=1e-9)] = 0.001
    high: Sigma = 16.0


class WandbConfig(Value):
    mode: Literal["auto", "online", "offline", "disabled"]
    project: Annotated[str, Field(coerce_numbers_to_str=True, pattern=r"^[^/\\#?%:]{1,128}$")]
    entity: Annotated[str, Field(coerce_numbers_to_str=True)] | None
    timeout: Annotated[Positive, Field(le=86_400)] = 120


class Config(Value):
    task: SerializeAsAny[Task]
    test_task: SerializeAsAny[Task]
    inputs: SerializeAsAny[Inputs] = STANDARD
    test_inputs: SerializeAsAny[Inputs] = STANDARD
    noise: SerializeAsAny[Noise]
    test_noise: SerializeAsAny[Noise]
    sigma_train: Sigma
    sigma_test: Annotated[OneOrMore[Sigma], Field(min_length=1)]
    seed: Seed
    architecture: SerializeAsAny[Architecture] = GPT2()
    model: ModelSize
    curriculum: SerializeAsAny[Curriculum]
    recipe: Recipe
    train: TrainConfig
    eval: EvalConfig
    threshold: ThresholdConfig = ThresholdConfig()
    defence: SerializeAsAny[Defence] | None = None
    baseline: dict[str, SerializeAsAny[Baseline] | None] = Field(default_factory=dict)
    measurements: OneOrMore[ProbeKind] = ()
    language_model: LanguageModelConfig | None = None
    estimator: Sklearn | None = None
    trains: bool = True
    """False for a language model, an estimator or none: `model` and `train` then mean nothing."""
    imported: ImportedSpec | PretrainedSpec | None = None
    runtime: Runtime
    wandb: WandbConfig
    store: Annotated[str, Field(coerce_numbers_to_str=True, min_length=1)]

    @property
    def has_model(self) -> bool:
        return bool(self.trains or self.language_model or self.estimator)

    @property
    def distinct_baselines(self) -> dict[str, Baseline]:
        """The baselines, each once, by the key under `baseline` that chose it."""
        keys = {baseline: key for key, baseline in self.baseline.items() if baseline is not None}
        return {key: baseline for baseline, key in keys.items()}

    @property
    def top_sigma(self) -> float:
        """The largest sigma at which a threshold is searched for."""
        return min(self.threshold.high, self.test_noise.max_sigma)

    def make_train_spec(self) -> TrainSpec:
        keys = ("task", "inputs", "noise", "seed", "architecture", "model", "recipe", "curriculum")
        values = {key: getattr(self, key) for key in keys}
        return self.imported or TrainSpec(sigma=self.sigma_train, **values, **dict(self.train))

    @field_validator("estimator")
    @classmethod
    def _refuse_own_ks(cls, estimator: Sklearn | None) -> Sklearn | None:
        if estimator and estimator.ks is not None:
            raise ValueError("has no ks of its own; set eval.ks")
        return estimator

    @field_validator("sigma_train", "sigma_test")
    @classmethod
    def _normalise_sigma(cls, sigma: Any, info: ValidationInfo) -> Any:
        key, zero = ("noise", 0.0) if info.field_name == "sigma_train" else ("test_noise", (0.0,))
        return zero if isinstance(info.data.get(key), NoNoise) else sigma

    @field_validator("store")
    @classmethod
    def _refuse_reference(cls, store: str) -> str:
        if "${" in store:
            raise ValueError("Hydra would read the ${ in this path as a reference; choose another")
        return store

    @field_validator("recipe")
    @classmethod
    def _fit_to_architecture(cls, recipe: Recipe, info: ValidationInfo) -> Recipe:
        return recipe.resolve_auto(info.data.get("architecture", GPT2()))

    @field_validator("train", "eval", mode="before")
    @classmethod
    def _fill_in_points(cls, section: Any, info: ValidationInfo) -> Any:
        if not isinstance(section, dict) or section.get("points") is not None:
            return section
        # A section that is absent from info.data has an error of its own, which is reported.
        points = _FEWEST_DEFAULT_POINTS
        if "train" in info.data:
            points, tested = info.data["train"].points, info.data.get("test_task")
            if isinstance(tested, FromFile) and tested != info.data.get("task"):
                points = min(points, max(_FEWEST_DEFAULT_POINTS, tested.demonstrations_needed + 1))
        elif "task" in info.data and info.field_name == "train":
            points = max(points, info.data["task"].demonstrations_needed + 1)
        return {**section, "points": points}


def _format_error(error: ErrorDetails) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    key = re.sub("^(language_model|estimator)", "model", key)
    if error["type"] == "missing":
        return f"{key}: needs a value"
    if error["type"] == "extra_forbidden":
        return f"{key}: no such key"
    reason = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if isinstance(error["input"], Mapping):
        return f"{key}: {reason}"
    return f"{key}={error['input']!r}: {reason}"


def _list_errors(error: ValidationError) -> list[str]:
    """Return a line for each bad value, once, though other keys such as `test_task.dim` copy it."""
    lines: dict[object, str] = {}
    for fault in error.errors():
        name = str(fault["loc"][-1]).removeprefix("test_")
        if not (fault["type"] == "too_short" and fault["input"]):  # a list that lost bad items
            lines.setdefault((name, fault["type"], repr(fault["input"])), _format_error(fault))
    return list(lines.values())


def _expand_model(values: Values, root: Path) -> Values:
    """Fill in what the model decides, if it is untrained, shipped, imported or fine-tuned."""
    model, imported = _get_section(values, "model"), values.get("imported")
    parent = _get_section(values, "train").get("init_from")
    if model.pop(_UNTRAINED, False) or "estimator" in model:
        if (parent, imported) != (None, None):
            key = "imported" if parent is None else "train.init_from"
            raise UserError(f"{key}: a language model, an estimator or model=none trains nothing")
        kind = "estimator" if "estimator" in model else "language_model"
        unused = ModelSize(layers=1, width=1, heads=1)
        return values | {"model": unused, "trains": False, kind: model or None}
    if "_target_" in model:
        raise UserError("model: give a scikit-learn estimator's _target_ under the key estimator")
    if _PRETRAINED in model and imported is not None:
        raise UserError(f"imported: model={model[_PRETRAINED]} names another model")
    if (name := model.get(_PRETRAINED, imported)) is not None:
        if is_from_a_file(values.get("task")):  # the model keeps its task, and is tested on this
            values = _copy_to_test(values, "task")
        return values | stored_models.describe_imported(str(name), root)
    if parent is not None and _get_section(values, "task") and _get_section(values, "recipe"):
        return values | stored_models.inherit_network(values, root)
    return values


def parse_config(values: Values, store: Path | None = None) -> Config:
    """Validate the values, with a line of error for each bad one. `store` replaces that key."""
    if internal := values.keys() & {"language_model", "estimator", "trains"}:
        raise UserError(f"{min(internal)}: no such key")
    values = _expand_model(_copy_to_test(values, "noise"), store or Path(str(values.get("store"))))
    values = _complete_tasks(_copy_to_test(values, "inputs"))
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise UserError("\n".join(_list_errors(error))) from error
