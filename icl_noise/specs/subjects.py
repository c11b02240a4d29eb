"""Specs of what is tested: a trained, imported, shipped or defended model, or a baseline."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator

from icl_noise.data import Curriculum, Growing, NoCurriculum, TablePrior
from icl_noise.data.curricula import Stage
from icl_noise.models import GPT2, Architecture, Layout, ModelSize
from icl_noise.specs.estimators import EstimatorSpec
from icl_noise.specs.language_models import LanguageModelSpec
from icl_noise.specs.measurements import Points, PromptSpec
from icl_noise.values import Component, Count, Positive, Real, Share, Value, Whole, added_later

Momentum = Annotated[Real, Field(ge=0, lt=1)]
_LARGEST_BOOST = 3.0
_CLEAN: dict[str, Any] = {"noise": None, "sigma": 0}


class Muon(Value):
    """Orthogonalised momentum for the blocks' matrices. Adam keeps all other weights."""

    lr: Positive
    tuned_for_steps: Count | None
    mlp_ratio: Positive
    momentum: Momentum
    iterations: Annotated[Count, Field(le=100)]
    weight_decay: Annotated[Real, Field(ge=0, le=10)] = added_later(0.0)

    def compute_rate(self, steps: int) -> float:
        """Return the peak rate for a run of `steps`. The best falls about as 1 / sqrt(steps)."""
        if self.tuned_for_steps is None:
            return self.lr
        return self.lr * min(_LARGEST_BOOST, math.sqrt(self.tuned_for_steps / steps))


class Recipe(Value):
    read_in: Literal["interleaved", "packed", "auto"]
    start: Literal["random", "paired", "auto"] = added_later("random")
    """`resolve_auto` replaces `auto`, here and in `read_in`, before a spec is made."""
    read_out: Literal["label", "weights"] = added_later("label")
    """The network gives the prediction itself, or weights that the query is then multiplied by."""
    batch_size: Annotated[Count, Field(le=65_536)]
    lr: Positive
    betas: tuple[Momentum, Momentum]
    muon: Muon | None
    warmup: Share
    decay: Share
    clip: Positive | None
    init_std: Positive
    position_std: Positive
    normalise: bool
    focus: Annotated[Share, Field(gt=0)] | None
    target: Literal["label", "given_clean", "given_seen"] = added_later("label")
    """The query's label, or its expectation given the clean or the seen demonstrations."""
    stretch: Annotated[Real, Field(ge=1, le=10)] | None = added_later(None)
    """Training inputs are multiplied by this, and a query's loss is divided by its size."""
    trains: Literal["all", "new_positions"] = added_later("all")
    """Whether all weights train, or only the embeddings of positions that a parent lacked."""

    def resolve_auto(self, architecture: Architecture) -> "Recipe":
        """Resolve `auto`: to the paper's tokens and the paired start, if the architecture can."""
        read_in = self.read_in
        if read_in == "auto":
            read_in = "interleaved" if architecture.has_paired_start else "packed"
        can_pair = architecture.has_paired_start and read_in == "interleaved"
        if self.start == "paired" and not can_pair:
            raise ValueError("start=paired needs architecture=gpt2 and recipe.read_in=interleaved")
        start = "paired" if can_pair and self.start != "random" else "random"
        return self.model_copy(update={"read_in": read_in, "start": start})

    def schedule_rate(self, step: int, steps: int) -> float:
        """Return the schedule: a linear warm-up, a plateau at 1, a linear decay to just above 0."""
        rising = (step + 1) / max(1.0, self.warmup * steps)
        falling = (steps - step) / max(1.0, self.decay * steps)
        return min(rising, 1.0, falling)


Steps = Annotated[Count, Field(le=100_000_000)]
Precision = Literal["float32", "tf32", "bfloat16"]


class Inheritance(Value):
    """What a fine-tuned model keeps of its parent's layout, so that at step 0 it is the parent."""

    label_unit: Positive
    positions: Count


class TrainSpec(PromptSpec):
    """Everything that determines a model's weights."""

    origin: ClassVar[str | None] = None
    """Where the weights come from, if no job trains them."""
    version: Literal[1] = 1
    architecture: SerializeAsAny[Architecture] = added_later(GPT2())
    model: ModelSize
    recipe: Recipe
    steps: Steps
    precision: Precision
    curriculum: SerializeAsAny[Curriculum]
    init_from: str | None = added_later(None)
    """The id of the parent: the model whose weights this training starts from."""
    inherit: Inheritance | None = added_later(None)
    clean_steps: Annotated[Whole, Field(ge=0)] = added_later(0)
    """The noise begins after this many of the steps."""

    @field_validator("clean_steps")
    @classmethod
    def _normalise_clean_steps(cls, steps: int, info: ValidationInfo) -> int:
        return steps if info.data.get("sigma") else 0

    @field_validator("recipe")
    @classmethod
    def _normalise_target(cls, recipe: Recipe, info: ValidationInfo) -> Recipe:
        """Give equivalent targets one value, and so one id."""
        if recipe.target == "given_seen" and info.data.get("sigma") == 0:
            recipe = recipe.model_copy(update={"target": "given_clean"})
        task = info.data.get("task")
        if recipe.target == "given_clean" and task and not task.has_expected_labels:
            recipe = recipe.model_copy(update={"target": "label"})
        return recipe

    @field_validator("curriculum")
    @classmethod
    def _normalise_curriculum(cls, curriculum: Curriculum, info: ValidationInfo) -> Curriculum:
        """Replace a curriculum that changes nothing by none, so that both have one id."""
        if "task" in info.data and "steps" in info.data and not isinstance(curriculum, Growing):
            dim = info.data["task"].dim
            if curriculum.live_dims(0, info.data["steps"], dim) >= dim:
                return NoCurriculum()
        return curriculum

    def remove_noise(self) -> "TrainSpec":
        """Return the same training on clean labels throughout."""
        return TrainSpec(**{key: getattr(self, key) for key in TrainSpec.model_fields} | _CLEAN)

    def stage(self, step: int) -> Stage:
        return self.curriculum.stage(step, self.steps, Stage(self.task.dim, self.points))

    def live_layers(self, step: int) -> int:
        return self.curriculum.live_layers(step, self.steps, self.model.layers)

    @property
    def model_name(self) -> str:
        return self.model.label

    @property
    def last_step(self) -> int:
        """The number of steps that its weights are trained for."""
        return self.steps

    def make_snapshot(self, step: int) -> "SnapshotSpec":
        return SnapshotSpec(**{**dict(self), "step": step})

    @property
    def positions(self) -> int:
        """The points that its weights have position embeddings for."""
        return max(self.points, self.inherit.positions if self.inherit else 0)

    def make_layout(self, points: int | None = None) -> Layout:
        """Return its network's layout, with room for prompts of `points`."""
        recipe, dim = self.recipe, self.task.dim
        task_unit = (self.compute_unit() / dim) ** 0.5 if recipe.normalise else 1.0
        return Layout(
            architecture=self.architecture,
            size=self.model,
            dim=dim,
            points=max(points or 0, self.positions),
            packed=recipe.read_in == "packed",
            label_unit=self.inherit.label_unit if self.inherit else task_unit,
            init_std=recipe.init_std,
            position_std=recipe.position_std,
            seed=self.seed,
            paired=recipe.start == "paired",
            gives_weights=recipe.read_out == "weights",
            predicted_label=self.task.predicted_label,
            trained_on_functions=not (self.task.has_own_inputs or self.task.classifies),
        )

    @property
    def id(self) -> str:
        task, origin = f"{self.task.name}{self.task.dim}", self.origin or f"seed{self.seed}"
        return self.id_from(task, self.model.name, self.noise_word, origin)


class SnapshotSpec(TrainSpec):
    """A model part of the way through its training."""

    step: Annotated[Whole, Field(ge=0)]

    @property
    def last_step(self) -> int:
        return self.step

    @property
    def whole(self) -> TrainSpec:
        return TrainSpec(**{key: value for key, value in self if key != "step"})

    @property
    def id(self) -> str:
        return self.id_from(*super().id.split("-")[:-1], f"step{self.step}")


class ImportedSpec(TrainSpec):
    """A model that Garg's code trained. `points` and `live_dims` are as far as it got."""

    origin: ClassVar[str] = "imported"
    tensors_sha256: str
    n_positions: Points
    live_dims: Count

    def stage(self, step: int) -> Stage:
        return Stage(self.live_dims, self.points)

    @property
    def positions(self) -> int:
        return self.n_positions


class PretrainedSpec(TrainSpec):
    """A model inside the package. Its id covers its weights, so it is one model everywhere."""

    origin: ClassVar[str] = "pretrained"
    weights_sha256: str

    @property
    def model_name(self) -> str:
        if isinstance(self.task, TablePrior):
            return f"{self.origin}_tables"
        return f"{self.origin}_packed" if self.recipe.read_in == "packed" else self.origin


def find_spec_class(stored: Mapping[str, Any]) -> type[TrainSpec]:
    """Return the class of a stored network's spec, without importing the classes that it names."""
    if "tensors_sha256" in stored:
        return ImportedSpec
    if "step" in stored:
        return SnapshotSpec
    return PretrainedSpec if "weights_sha256" in stored else TrainSpec


def select_network_fields(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the noise and the curriculum, which loading does not need and may fail to import."""
    return {**stored, **_CLEAN, "curriculum": NoCurriculum()}


class DefendedSpec(Value):
    """A model behind a defence. It is stored as the model's spec with two more keys."""

    model: TrainSpec | LanguageModelSpec | EstimatorSpec
    defence: SerializeAsAny[Component]

    def as_json(self) -> dict[str, Any]:
        return self.model.as_json() | {"defence": self.defence.as_json(), "wraps": self.model.id}

    @property
    def id(self) -> str:
        return self.id_from(self.defence.name, *self.model.id.split("-")[:-1])


def remove_defence(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in stored.items() if key not in ("defence", "wraps")}


class BaselineSpec(Value):
    predictor: SerializeAsAny[Component]
    version: Count = Field(
        default_factory=lambda given: getattr(given.get("predictor"), "spec_version", 1)
    )

    @property
    def id(self) -> str:
        return self.id_from(self.predictor.name)
