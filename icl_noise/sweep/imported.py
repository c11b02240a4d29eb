"""`imported=ID`: a model from `icl-runs import` takes the place of all the training settings."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from icl_noise.data import Gaussian
from icl_noise.errors import UserError
from icl_noise.store.experiments import AXES
from icl_noise.store.files import read_json
from icl_noise.store.layout import Store
from icl_noise.store.specs import ImportedSpec, is_imported

_TRAINING_KEYS = ("task", "noise", "sigma_train", "seed", "model", "curriculum", "recipe", "train")
_ONE_MODEL = [name for name, axes in AXES.items() if not {"sigma_train", "dim"}.intersection(axes)]


def values_of(name: object, root: Path) -> dict[str, Any]:
    """What to put in a config's values, for it to describe that model."""
    try:
        run = Store.open(root).find(str(name))
        stored = read_json(run.spec)["spec"]
    except UserError as error:
        raise UserError(f"imported: {error}") from error
    if not is_imported(stored):
        raise UserError(f"imported: {run.id} was trained here; `icl-runs show` gives its command")
    if not run.done.exists():
        raise UserError(f"imported: {run.id} is incomplete: repeat its `icl-runs import`")
    spec = ImportedSpec.model_validate(stored)
    return {
        **{key: getattr(spec, key) for key in ("task", "seed", "model", "curriculum", "recipe")},
        "noise": spec.noise or Gaussian(),
        "sigma_train": spec.sigma,
        "train": {key: getattr(spec, key) for key in ("steps", "points", "target", "precision")},
        "imported": spec,
    }


def typed_problems(overrides: Sequence[str], experiment: str | None) -> Iterator[str]:
    """What a command asks for in vain, once its model is imported."""
    for word in overrides:
        key = re.split(r"[.=@]", word.lstrip("+~"))[0]
        if key in _TRAINING_KEYS:
            instead = {"noise": "test_noise", "sigma_train": "sigma_test", "seed": "eval.seed"}
            advice = f"; did you mean {instead[key]}?" if key in instead else ""
            yield f"{word}: an imported model is trained already{advice}"
    if experiment in AXES and experiment not in _ONE_MODEL:
        yield (
            f"experiment={experiment}: compares ways of training; with an imported model, "
            f"the paper's experiments are {', '.join(_ONE_MODEL)}"
        )
