"""The converged model that ships inside the package. `pretrained.json` says how it was made."""

import json
from functools import cache
from pathlib import Path
from typing import Any

WEIGHTS = Path(__file__).with_suffix(".safetensors")


@cache
def record() -> dict[str, Any]:
    """Its id, spec, provenance and commands."""
    found: dict[str, Any] = json.loads(WEIGHTS.with_suffix(".json").read_bytes())
    return found
