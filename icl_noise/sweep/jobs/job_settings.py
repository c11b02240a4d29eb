"""A job's settings by config key, as its sweep's record and W&B get them."""

from collections.abc import Mapping
from typing import Any

from icl_noise.predictors import Baseline
from icl_noise.specs.settings import flat, of_language_model, of_training
from icl_noise.store import columns
from icl_noise.sweep.jobs.config import Config
from icl_noise.sweep.jobs.language_models import Reading
from icl_noise.sweep.jobs.networks import Trained
from icl_noise.sweep.jobs.subjects import Subject

_OF_EXPERIMENTS = ("conventions", "experiment")
_DATA = ("task", "noise", "test_noise", "test_task", "inputs", "test_inputs")
_OF_A_TRAINING = ("noise", "inputs", "architecture", "model", "recipe", "curriculum", "train")


def _without_training(found: dict[str, Any], model: Subject | None) -> dict[str, Any]:
    """Nothing of a training is kept, so that a language model is one line in any sweep."""
    kept = {k: v for k, v in found.items() if "." not in k or k.split(".")[0] not in _OF_A_TRAINING}
    kept |= dict.fromkeys(
        ("noise", "inputs", "architecture", "model", "recipe", "curriculum"), "none"
    )
    kept |= dict.fromkeys(("noise_options", "inputs_options", "architecture_options"), "")
    kept |= {"sigma_train": 0.0, "seed": 0, "train.steps": 0, "train.target": "clean"}
    if isinstance(model, Reading):
        kept |= {"model": model.spec.short_name, **of_language_model(model.spec.as_json())}
    return kept


def settings_of(
    config: Config,
    choices: Mapping[str, Any],
    model: Subject | None,
    baselines: Mapping[str, Baseline],
) -> dict[str, Any]:
    """Names first, since labels use the earliest keys that tell jobs apart."""
    trained = model if isinstance(model, Trained) else None
    imported = trained and trained.spec.origin == "imported"
    asked = config.model_dump(
        mode="json",
        include={*_DATA, *_OF_A_TRAINING, "eval", *["threshold"] * bool(config.threshold.criteria)},
        exclude={"eval": {"extrapolate", "ks", "at_steps"}},
    )
    training = {key: asked.pop(key) for key in ("model", "recipe")}
    found = {
        **{key: choices.get(key) for key in _OF_EXPERIMENTS if choices.get("experiment")},
        **({"study": config.study} if config.study else {}),
        **({"imported": trained.id.rsplit("-", 1)[-1]} if trained and imported else {}),
        **columns.named("task", config.task),
        "task.dim": config.task.dim,
        **columns.named("inputs", config.inputs),
        **columns.named("noise", config.noise),
        "sigma_train": config.sigma_train,
        **columns.named("test_task", config.test_task),
        **columns.named("test_inputs", config.test_inputs),
        **columns.named("test_noise", config.test_noise),
        "sigma_test": sorted(set(config.sigma_test)),
        "train.init_from": config.train.init_from,
        **columns.named("architecture", config.architecture),
        "model": trained and trained.spec.model_name,
        "seed": config.seed,
        "scale": str(choices.get("scale")),
        "recipe": trained and trained.recipe,
        "curriculum": "fixed" if imported else config.curriculum.name,
        **flat({key: asked[key] for key in _DATA}),
        **of_training(training) | {"train.init_from": config.train.init_from},
        **flat(asked),
        "baseline": sorted(baselines),
        **flat({key: one.as_json() for key, one in baselines.items()}, "baseline."),
    }
    return found if trained else _without_training(found, model)
