"""What a class or function of `__main__` consists of: one that a script or a notebook defines.

A script also holds its call of `run`, and a cell has no file, so a whole module cannot be hashed.
This follows the bytecode instead, which has no line numbers, file names or comments. Another
minor version of Python compiles other bytecode, and so counts as an edit.
"""

import dis
import hashlib
import inspect
import re
from collections.abc import Mapping
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
from pydantic import BaseModel

MAIN = "__main__"
_PLAIN = (type(None), int, float, complex, str, bytes, np.generic)
_HOLDERS = {
    property: ("fget",),
    cached_property: ("func",),
    partial: ("func", "args", "keywords"),
    SimpleNamespace: ("__dict__",),
    MethodType: ("__func__", "__self__"),
}


class Description:
    """`of` gives JSON for a value and for all in `__main__` that it refers to, at any depth."""

    def __init__(self) -> None:
        self.imported: set[str] = set()
        """The import paths of whatever it uses from other modules."""
        self._seen: dict[int, tuple[int, object]] = {}
        """By id, in which turn each was described. Keeping the value keeps its id from reuse."""

    def of(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, Mapping):
            return [self.of(pair) for pair in value.items()]
        if isinstance(value, tuple | list):
            return [type(value).__name__, *map(self.of, value)]
        if isinstance(value, set | frozenset):
            return [self.of(entry) for entry in sorted(value, key=repr)]
        if inspect.ismodule(value):
            self.imported.add(value.__name__)
            return value.__name__
        if id(value) not in self._seen:
            self._seen[id(value)] = len(self._seen), value
            return self.of(self._parts(value))
        return self._seen[id(value)][0]

    def _parts(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and value.__globals__.get("__name__") == MAIN:
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            code = self._code(value.__code__, value.__globals__)
            return code, value.__defaults__, value.__kwdefaults__, enclosed
        if inspect.isclass(value) and value.__module__ == MAIN:
            return value.__name__, value.__bases__, _members(value)
        if not inspect.isclass(value) and hasattr(value, "__wrapped__"):  # as by a decorator
            return type(value), value.__wrapped__
        if names := next((own for kind, own in _HOLDERS.items() if isinstance(value, kind)), ()):
            return [getattr(value, name) for name in names]
        if callable(value) and hasattr(value, "__name__"):
            self.imported.add(path := f"{getattr(value, '__module__', '')}.{value.__name__}")
            return path
        if hasattr(value, "__array__"):
            array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
            if array.dtype == object:
                return array.tolist()
            return array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).hexdigest()
        if isinstance(value, BaseModel):
            return type(value), [getattr(value, name) for name in type(value).model_fields]
        if type(value).__module__ == MAIN:
            return type(value), getattr(value, "__dict__", None)
        # An estimator's text has its options. A generator's or a lock's has only an address.
        return type(value), None if re.search("^<|0x", text := repr(value)) else text

    def _code(self, code: CodeType, names: Mapping[str, Any]) -> Any:
        steps, path, last_import = [], "", ""
        for step in dis.get_instructions(code):
            operand: Any = step.arg
            if step.opcode in dis.hasconst:
                operand = code.co_consts[operand]
                operand = self._code(operand, names) if inspect.iscode(operand) else operand
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in names:
                operand = names[step.argval]
            steps.append((step.opname, operand))
            # `package.module.function` may reach a module that `package` itself does not import.
            if step.opname == "IMPORT_NAME":
                path = last_import = step.argval
            elif step.opname == "IMPORT_FROM":
                path = f"{last_import}.{step.argval}"
            elif path and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                path += f".{step.argval}"
            else:
                path = operand.__name__ if inspect.ismodule(operand) else ""
            self.imported.add(path)
        return inspect.getargs(code), code.co_names, code.co_exceptiontable, steps


def _members(kind: type) -> dict[str, Any]:
    """Less the notes that Python and pydantic keep in a class, such as its first line."""
    members = {
        name: value
        for name, value in vars(kind).items()
        if not name.startswith(("__", "_abc_", "model_config")) or inspect.isfunction(value)
    }
    if issubclass(kind, BaseModel):
        fields = kind.model_fields | kind.__private_attributes__
        members |= {name: (own.default, own.default_factory) for name, own in fields.items()}
    return dict(sorted(members.items()))
