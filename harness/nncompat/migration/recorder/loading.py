"""Which code is rewritten: the user's as it is imported, and a library's once it is called."""

import ast
import functools
import importlib.machinery
import os
import re
import sys
import types
from pathlib import Path
from typing import Any

import torch

from . import discards
from .rewriting import Rewriter
from .sites import Table

_NEVER = ("torch", "numpy", "builtins", "_nncompat_recorder")
_STANDARD = str(Path(os.__file__).parent) + os.sep
_OWN_CHECKOUTS = (str(Path(torch.__file__).parent) + os.sep, str(Path(__file__).parent) + os.sep)


def is_library(path: str) -> bool:
    installed = re.search(r"[/\\](site|dist)-packages[/\\]", path)
    return bool(installed) or path.startswith((_STANDARD, *_OWN_CHECKOUTS))


class Loader:
    def __init__(self, table: Table, looks: int) -> None:
        self._table, self._looks = table, looks
        self._root = Path.cwd()
        self._numbers: dict[str, int] = {}
        self._compiled: dict[tuple[str, bytes], types.CodeType] = {}
        self._libraries: dict[str, dict[Any, types.CodeType]] = {}

    def file(self, path: str) -> int:
        """Its number in the table. Its name is relative if it is under the working directory."""
        if path not in self._numbers:
            absolute = Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow links)
            inside = self._root in absolute.parents
            name = (absolute.relative_to(self._root) if inside else absolute).as_posix()
            if name not in self._numbers:
                self._numbers[name] = len(self._table.files)
                self._table.files.append({"name": name, "library": is_library(str(absolute))})
            self._numbers[path] = self._numbers[name]
        return self._numbers[path]

    def compile(self, path: str) -> types.CodeType:
        source = Path(path).read_bytes()
        if (path, source) not in self._compiled:
            tree, number = ast.parse(source, path), self.file(path)
            # Code that tests for a missing gradient is ready for a `zero_grad` that removes them.
            self._table.files[number]["tests_gradients"] = b"grad is " in source
            limit = sys.getrecursionlimit()
            sys.setrecursionlimit(limit + 20000)  # A long sum is a deep tree.
            try:
                read_later = discards.read_later(tree) if re.search(rb"\b_\b", source) else set()
                tree.body = Rewriter(self._table, number, self._looks, read_later).block(tree.body)
                self._compiled[path, source] = compile(tree, path, "exec", dont_inherit=True)
            finally:
                sys.setrecursionlimit(limit)
        return self._compiled[path, source]

    def install(self) -> None:
        """Rewritten code is never cached on disk, so nothing stays behind."""
        kind: Any = importlib.machinery.SourceFileLoader
        plain = kind.get_code

        def get_code(loader: Any, name: str) -> Any:
            path = loader.get_filename(name)
            is_generated = name.startswith("_remote_module_")  # By PyTorch, in a temporary folder.
            return plain(loader, name) if is_generated or is_library(path) else self.compile(path)

        kind.get_code = get_code
        if hasattr(torch, "compile"):
            torch.compile = _eager(torch.compile)

    def follow(self, function: Any) -> None:
        """If it is the function of a library that uses PyTorch, swap in its rewritten code."""
        function = getattr(function, "__func__", function)
        while isinstance(function, types.FunctionType):
            code = function.__code__
            if code.co_filename not in self._libraries:
                self._libraries[code.co_filename] = self._library(function)
            twin = self._libraries[code.co_filename].get(_identity(code))
            if twin is not None:
                function.__code__ = twin
            function = vars(function).get("__wrapped__")

    def _library(self, function: Any) -> "dict[Any, types.CodeType]":
        path, names = function.__code__.co_filename, function.__globals__
        uses_torch = any(
            isinstance(value, types.ModuleType) and value.__name__.split(".")[0] == "torch"
            for value in list(names.values())
        )
        is_foreign = is_library(path) and str(names.get("__name__")).split(".")[0] not in _NEVER
        if not (uses_torch and is_foreign and os.path.isfile(path)):
            return {}
        found, pending = {}, [self.compile(path)]
        while pending:
            code = pending.pop()
            pending += [each for each in code.co_consts if isinstance(each, types.CodeType)]
            if not code.co_name.startswith("<"):
                found[_identity(code)] = code
        return found


def _eager(compile: Any) -> Any:
    """The compiler cannot follow the hooks, so the script's code runs as it is written."""

    @functools.wraps(compile)
    def eager(model: Any = None, **options: Any) -> Any:
        if model is None:
            return functools.partial(eager, **options)
        home = str(getattr(model, "__module__", ""))
        if home.startswith("torch.") and isinstance(model, types.FunctionType):
            return compile(model, **options)  # Such as flex attention, which needs it.
        # A module gets the same wrapper, so its checkpoints have the same keys.
        return importlib.import_module("torch._dynamo").disable(model)

    return eager


def _identity(code: types.CodeType) -> Any:
    return code.co_name, code.co_firstlineno, code.co_freevars
