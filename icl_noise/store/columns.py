"""The names that stand beside a spec on disk, and are the first columns of results.

A name comes from a class, so it is stored: results open without the code of a user's own classes.
"""

from typing import Any

from icl_noise.models import GPT2
from icl_noise.specs import BaselineSpec, EvalSpec, ImportedSpec, LanguageModelSpec, TrainSpec
from icl_noise.values import Component

NO_NOISE = "none"
IMPORTED = "imported"


def named(column: str, component: Component | None) -> dict[str, str]:
    """A component's name, and as `COLUMN_options` whatever tells it from others of that name."""
    if component is None:
        return {column: NO_NOISE, f"{column}_options": ""}
    options = (f"{key}={value}" for key, value in component.options().items() if key != "dim")
    return {column: component.name, f"{column}_options": ", ".join(options)}


def of_run(spec: TrainSpec, recipe: str, scale: str) -> dict[str, Any]:
    unknown = {"seed": None, **dict.fromkeys(("curriculum", "recipe", "scale"), IMPORTED)}
    is_gpt2 = type(spec.architecture) is GPT2
    return {
        "predictor": spec.architecture.predictor,
        "predictor_options": "" if is_gpt2 else f"{spec.recipe.read_in} tokens",
        "run_id": spec.id,
        **named("task", spec.task),
        **named("inputs", spec.inputs),
        "model": spec.model_name,
        **named("train_noise", spec.noise),
        "sigma_train": spec.sigma,
        "seed": spec.seed,
        "steps": spec.steps,
        "train_points": spec.points,
        "train_target": spec.target,
        "curriculum": spec.curriculum.name,
        "precision": spec.precision,
        "recipe": recipe,
        "scale": scale,
    } | (unknown if isinstance(spec, ImportedSpec) else {})


def of_language_model(spec: LanguageModelSpec) -> dict[str, Any]:
    names = {"predictor": spec.short_name, "predictor_options": "", "model": spec.short_name}
    return names | {"run_id": spec.id, **named("train_noise", None), "sigma_train": 0.0}


def of_baseline(spec: BaselineSpec) -> dict[str, Any]:
    return named("predictor", spec.predictor)


def of_cell(spec: EvalSpec) -> dict[str, Any]:
    return {
        "cell_id": spec.id,
        **named("task", spec.task),
        "dim": spec.task.dim,
        **named("test_inputs", spec.inputs),
        **named("test_noise", spec.noise),
        "sigma_test": spec.sigma,
        "target": spec.target,
        "prompts": spec.prompts,
        "points": spec.points,
        "eval_seed": spec.seed,
        "infinite_variance": spec.infinite_variance,
    }
