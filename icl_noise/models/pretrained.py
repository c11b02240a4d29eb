"""The converged models that ship with the package, each with a record of how it was made."""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

FOLDER = Path(__file__).with_name("shipped")


class ShippedModel(NamedTuple):
    weights: Path
    id: str
    commands: list[str]
    spec: dict[str, Any]
    provenance: dict[str, Any]


@cache
def read_shipped() -> dict[str, ShippedModel]:
    """Return the shipped models, each under its name, such as `pretrained`, and under its id."""
    by_name = {
        path.stem: ShippedModel(path.with_suffix(".safetensors"), **json.loads(path.read_bytes()))
        for path in FOLDER.glob("*.json")
    }
    return by_name | {model.id: model for model in by_name.values()}
