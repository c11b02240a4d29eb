"""The converged models inside the package. Beside each one's weights is how it was made."""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

FOLDER = Path(__file__).with_name("shipped")


class Shipped(NamedTuple):
    weights: Path
    id: str
    commands: list[str]
    spec: dict[str, Any]
    provenance: dict[str, Any]


@cache
def shipped() -> dict[str, Shipped]:
    """Each by its name, such as `pretrained`, and by its id."""
    found = {
        path.stem: Shipped(path.with_suffix(".safetensors"), **json.loads(path.read_bytes()))
        for path in FOLDER.glob("*.json")
    }
    return found | {model.id: model for model in found.values()}
