"""Fingerprints of users' code. An id hashes a class's options, and not its source.

A class's fingerprint covers its module and each module of the user's that this imports, at any
depth. Comments, docstrings and layout do not count. Nothing is imported to take one.

`__main__` cannot be hashed whole: a script also holds its call of `run`, and a notebook's cell has
no file. There the fingerprint follows the class's bytecode, which has no line numbers or comments.
Another minor version of Python compiles other bytecode, and so counts as an edit.
"""

import ast
import dis
import hashlib
import inspect
import os
import pkgutil
import re
import struct
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from pydantic import BaseModel

from icl_noise.models import Module
from icl_noise.values import Component, Value, digest

Fingerprints = dict[str, str]
"""By import path, `VERSION:HASH`. VERSION is the class's option `version`, if it has one."""

_LIBRARIES = {"icl_noise", "numpy", "scipy", "sklearn", "torch", "transformers"}
_STANDARD = (sys.base_prefix, "built-in", "frozen")
_INSTALLED = re.compile(r"[\\/](site|dist)-packages[\\/]")
_IMPORT_PATH = re.compile(r"\w+([.:]\w+)+")
_PROCESS = os.urandom(8).hex()
MAIN = "__main__"
_PLAIN = (type(None), int, float, complex, str, bytes, np.generic)
_HOLDERS = {
    property: ("fget",),
    cached_property: ("func",),
    partial: ("func", "args", "keywords"),
    SimpleNamespace: ("__dict__",),
    MethodType: ("__func__", "__self__"),
}
_loaded: dict[str, tuple[object, bytes]] = {}
"""By module: the import that was seen, and the source that it then had."""
_pinned: dict[str, str] = {}
"""By import path, the hash that a script's class had when the running sweep began."""
_hash_before_sweep: dict[str, str] = {}
"""By the hash that a script's class had after a sweep, the hash that it had before."""


def _is_a_library(name: str, place: str, own_package: str = "") -> bool:
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names and place.startswith(_STANDARD):
        return True
    return package in _LIBRARIES or (package != own_package and bool(_INSTALLED.search(place)))


def _is_edited_since_import(module: ModuleType, file: Path) -> bool:
    """Compare a file's time and size with those that its import left in the .pyc header."""
    is_source = type(module.__loader__) is SourceFileLoader
    cached = is_source and module.__spec__ and module.__spec__.cached
    if not cached or sys.dont_write_bytecode or not os.access(cached, os.W_OK):
        return False
    is_hashed, *stamp = struct.unpack_from("<3I", Path(cached).read_bytes(), 4)
    return not is_hashed and stamp != [int(file.stat().st_mtime), file.stat().st_size]


def _read_source(name: str, file: str) -> bytes:
    """Return a module's source as it was imported, though its file may have been edited since."""
    if (module := sys.modules.get(name)) is None:
        return Path(file).read_bytes()
    this_import = module.__spec__ or module  # a reload keeps the module and replaces its spec
    if name not in _loaded or _loaded[name][0] is not this_import:
        lost = f"\nunknown = {_PROCESS!r}" if _is_edited_since_import(module, Path(file)) else ""
        _loaded[name] = this_import, Path(file).read_bytes() + lost.encode()
    return _loaded[name][1]


def remember_sources() -> None:
    """Read users' imported modules now, since one may be edited before a later job needs it."""
    for name in list(sys.modules):
        if name.partition(".")[0] not in _LIBRARIES:
            with suppress(AttributeError, OSError, TypeError):
                # Asking a lazy module for an attribute would import it.
                file = object.__getattribute__(sys.modules.get(name), "__file__")
                if not _is_a_library(name, file):
                    _read_source(name, file)


def _find_module(name: str, package: ModuleSpec | None) -> ModuleSpec | None:
    if (module := sys.modules.get(name)) is not None:
        file = getattr(module, "__file__", None)
        return getattr(module, "__spec__", None) or ModuleSpec(name, None, origin=file)
    if package is None:
        return find_spec(name) if name else None
    finders = filter(None, map(pkgutil.get_importer, package.submodule_search_locations or ()))
    return next(filter(None, (finder.find_spec(name) for finder in finders)), None)


def _list_user_modules(path: str, own_package: str) -> Iterator[tuple[str, ModuleSpec]]:
    """Yield the user's modules that importing `path` runs. `own_package` may be installed."""
    parts, spec = re.split("[.:]", path), None
    if parts[0] in _LIBRARIES:
        return
    for name in accumulate(parts, "{}.{}".format):
        if not (spec := _find_module(name, spec)):
            return
        place = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
        if _is_a_library(name, place, own_package):
            return
        yield name, spec


@cache
def _parse_module(source: bytes, package: str) -> tuple[str, set[str]]:
    """Return a module's hash, and the paths that it imports, also inside functions."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # compiled
        return hashlib.sha256(source).hexdigest(), set()

    def make_absolute(path: str) -> str:
        dots = len(path) - len(path.lstrip("."))
        return f"{package.rsplit('.', dots - 1)[0]}.{path[dots:]}" if dots else path

    imported = set()
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                imported |= {alias.name for alias in names}
            case ast.ImportFrom(module, names, level):
                start = "." * level + (f"{module}." if module else "")
                imported |= {make_absolute(start + alias.name) for alias in names}
            case ast.Call(function, [ast.Constant(str(path)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__", "resolve_name")):
                    imported.add(make_absolute(path))
            case ast.Module() | ast.ClassDef() | ast.FunctionDef():
                node.body = list(filter(_has_effect, node.body))
    return digest(ast.unparse(tree)), imported


def _has_effect(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return not (is_docstring or isinstance(statement, ast.Pass))


class _Description:
    """Describes a value as JSON, with all in `__main__` that it refers to, at any depth."""

    def __init__(self) -> None:
        self.imported: set[str] = set()
        """The import paths of whatever it uses from other modules."""
        self._seen: dict[int, tuple[int, object]] = {}
        """By id, in which turn each was described. Keeping the value keeps its id from reuse."""

    def describe(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, Mapping):
            return [self.describe(pair) for pair in value.items()]
        if isinstance(value, tuple | list):
            return [type(value).__name__, *map(self.describe, value)]
        if isinstance(value, set | frozenset):
            return [self.describe(entry) for entry in sorted(value, key=repr)]
        if inspect.ismodule(value):
            self.imported.add(value.__name__)
            return value.__name__
        if id(value) not in self._seen:
            self._seen[id(value)] = len(self._seen), value
            return self.describe(self._list_parts(value))
        return self._seen[id(value)][0]

    def _list_parts(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and value.__globals__.get("__name__") == MAIN:
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            code = self._walk_code(value.__code__, value.__globals__)
            return code, value.__defaults__, value.__kwdefaults__, enclosed
        if inspect.isclass(value) and value.__module__ == MAIN:
            return value.__name__, value.__bases__, _list_members(value)
        if not inspect.isclass(value) and hasattr(value, "__wrapped__"):  # as by a decorator
            return type(value), value.__wrapped__
        for kind, names in _HOLDERS.items():
            if isinstance(value, kind):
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

    def _walk_code(self, code: CodeType, names: Mapping[str, Any]) -> Any:
        steps, path, last_import = [], "", ""
        for step in dis.get_instructions(code):
            operand: Any = step.arg
            if step.opcode in dis.hasconst:
                operand = code.co_consts[operand]
                operand = self._walk_code(operand, names) if inspect.iscode(operand) else operand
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


def _list_members(kind: type) -> dict[str, Any]:
    """Return a class's members, without Python's and pydantic's bookkeeping."""
    members = {
        name: value
        for name, value in vars(kind).items()
        if not name.startswith(("__", "_abc_", "model_config")) or inspect.isfunction(value)
    }
    if issubclass(kind, BaseModel):
        fields = kind.model_fields | kind.__private_attributes__
        members |= {name: (field.default, field.default_factory) for name, field in fields.items()}
    return dict(sorted(members.items()))


def _resolve_in_main(path: str) -> object:
    with suppress(AttributeError, ValueError):
        return pkgutil.resolve_name(path.partition(".<locals>")[0])
    return None


@contextmanager
def ignore_changes_by(paths: Iterable[str]) -> Iterator[None]:
    """Keep the fingerprints of a script's classes, whatever these do to its globals meanwhile.

    A class that counts its calls in a global would otherwise seem edited after every call.
    """
    classes = {path: _resolve_in_main(path) for path in paths}
    for path, value in classes.items():
        now = digest(_Description().describe(value))
        _pinned[path] = _hash_before_sweep.get(now, now)
    try:
        yield
    finally:
        for path, value in classes.items():
            _hash_before_sweep[digest(_Description().describe(value))] = _pinned.pop(path)


def _hash_code(path: str) -> str | None:
    """Hash the code behind an import path, or return None if no module of the user's has it."""
    own_package = re.split("[.:]", path)[0]
    hashes: dict[str, str] = {}
    waiting = [path]
    if own_package == MAIN:
        if (value := _resolve_in_main(path)) is None:
            return None
        now = digest((description := _Description()).describe(value))
        hashes[MAIN] = _pinned.get(path) or _hash_before_sweep.get(now, now)
        waiting = sorted(description.imported)
    while waiting:
        for name, spec in _list_user_modules(waiting.pop(), own_package):
            if name in hashes:
                continue
            if spec.origin and (name in _loaded or Path(spec.origin).is_file()):
                hashes[name], imported = _parse_module(_read_source(name, spec.origin), spec.parent)
                waiting += imported
            elif spec.submodule_search_locations is None and name in sys.modules:
                # A module that was made without a file: each new definition counts as an edit.
                hashes[name] = _PROCESS + repr([*map(id, vars(sys.modules[name]).values())])
    return digest(hashes) if hashes else None


def _is_import_path(text: str) -> bool:
    """Say whether an option is an import path, as `helpers.clip` is and `train.csv` is not."""
    if text.startswith((f"{MAIN}.", f"{MAIN}:")):
        return _resolve_in_main(text) is not None
    if not _IMPORT_PATH.fullmatch(text) or not (modules := list(_list_user_modules(text, ""))):
        return False
    name, spec = modules[-1]
    member = re.split("[.:]", f"{text[len(name) :]}.")[1]
    is_a_file = spec.origin and Path(spec.origin).is_file()
    return bool(is_a_file) and member.encode() in _read_source(name, str(spec.origin))


def _list_import_paths(value: object, key: str = "") -> Iterator[tuple[str, object]]:
    """Yield each import path in a value, with the version of what it names."""
    if isinstance(value, Component) and not value.built_in:
        yield value.import_path(), getattr(value, "version", "")
    if isinstance(value, Module):
        yield value.module, value.arguments.get("version", "")
    elif isinstance(value, str) and (key.endswith("_target_") or _is_import_path(value)):
        yield value, ""
    elif inspect.isfunction(value) or inspect.isclass(value):
        yield f"{value.__module__}.{value.__qualname__}", ""
    if isinstance(value, Value | Mapping):
        for name, field in dict(value).items():
            yield from _list_import_paths(field, str(name))
    elif isinstance(value, tuple | list):
        for entry in value:
            yield from _list_import_paths(entry)


def fingerprint_code(*values: object) -> Fingerprints:
    """Fingerprint each class or function of the user's that `values` are, hold or name."""
    versions = dict(reversed(list(_list_import_paths(values))))
    hashes = {path: _hash_code(path) for path in sorted(versions)}
    return {path: f"{versions[path]}:{hashed}" for path, hashed in hashes.items() if hashed}


def compare_code(stored: Fingerprints, now: Fingerprints) -> list[str]:
    """Return the classes whose code has changed while their version has not."""
    return [
        path
        for path, old in stored.items()
        if (new := now.get(path, old)) != old and new.rpartition(":")[0] == old.rpartition(":")[0]
    ]


def find_edits(stored: Fingerprints) -> list[str]:
    """Return the classes whose present code differs from `stored`. Any not found is skipped."""
    return [
        path for path, old in stored.items() if _hash_code(path) not in (None, old.split(":")[-1])
    ]
