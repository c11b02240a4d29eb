"""Specs from a user's arguments or from a store, with errors that say what to do."""

import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from icl_noise.errors import UserError
from icl_noise.specs import EvalSpec
from icl_noise.specs.fingerprints import edited_since, fingerprints
from icl_noise.store.layout import Store
from icl_noise.store.sweeps import load_sweeps
from icl_noise.sweep.jobs.launch import import_from
from icl_noise.values import Value

V = TypeVar("V", bound=Value)


def checked(kind: type[V], values: dict[str, Any]) -> V:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        lines = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        raise UserError("\n".join(lines).replace("Value error, ", "")) from error


def stored_spec(kind: type[V], values: dict[str, Any], store: Path, result_id: str) -> V:
    """A stored spec. If a user's class cannot be imported, the error says where it was."""
    try:
        return checked(kind, values)
    except UserError as error:
        if not (absent := re.search(r"cannot import (?:_target_ )?(\S+): No module", str(error))):
            raise
        used = [
            sweep.arguments[sweep.arguments.index("--config-dir") + 1]
            for sweep in load_sweeps(Store(store))
            if "--config-dir" in sweep.arguments and f'"{result_id}"' in sweep.model_dump_json()
        ]
        folder = repr(used[-1]) if used else "FOLDER, where that module is"
        advice = f"pass config_dir={folder}"
        raise UserError(f"{result_id} needs your class {absent[1]}: {advice}") from None


def use_folder(config_dir: str | Path | None) -> None:
    if config_dir is not None:
        if not (folder := Path(config_dir).expanduser().absolute()).is_dir():
            raise UserError(f"config_dir={config_dir}: no such folder")
        import_from(folder)


def refuse_edited_cell(record: dict[str, Any], cell: EvalSpec) -> None:
    """Refuse a stored cell whose classes would now draw other prompts than its results had."""
    own = fingerprints(cell)
    if paths := edited_since({p: old for p, old in record.get("code", {}).items() if p in own}):
        raise UserError(
            f"{cell.id} was drawn before an edit to the code of {paths[0]}. Undo the edit, or "
            "repeat the command that made it, which `icl-runs sweeps` gives"
        )
