"""Importing the module that a MODEL names."""

import importlib.util
import sys
import zlib
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from nncompat.errors import UsageError


def import_object(module_name: str, name: str, folder: Path) -> Any:
    """What is missing or unreadable is a `UsageError`. What the module's code raises is not."""
    _search(folder.resolve())
    module = (
        _import_file(Path(module_name)) if module_name.endswith(".py") else _import(module_name)
    )
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [
            key
            for key, value in vars(module).items()
            if not key.startswith("_") and getattr(value, "__module__", None) == module.__name__
        ]
        hint = f"; it defines {', '.join(own[:12])}" if own else ""
        raise UsageError(f"{module_name} has no {name}{hint}") from None


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"there is no module named {name}") from None
        raise


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    # Under its natural name, its neighbours and pickle can import it too.
    name = ".".join(parts)
    if "." in path.stem or _is_another(name, path):
        name = f"_nncompat_model_{zlib.crc32(bytes(path)):08x}"
    if name in sys.modules:
        return sys.modules[name]
    _search(root)
    if "." in name:
        import_module(name.rpartition(".")[0])
        if name in sys.modules:
            return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    try:
        # Compiled here: cached bytecode can be stale, and is litter in the user's folder.
        code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
    except (OSError, SyntaxError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {error}") from error
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        exec(code, vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _is_another(name: str, path: Path) -> bool:
    """Whether `name` already stands for some other module."""
    if name not in sys.modules:
        return name in sys.stdlib_module_names
    file = getattr(sys.modules[name], "__file__", None)
    return file is None or Path(file).resolve() != path
