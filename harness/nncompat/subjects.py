"""Subjects: the models that cases examine, built afresh whenever a case asks."""

from __future__ import annotations

import inspect
import os
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from nncompat import locations
from nncompat.errors import UsageError
from nncompat.frameworks import Example
from nncompat.importing import import_object
from nncompat.locations import Location

M = TypeVar("M", bound="Subject")

_PYTHON_MODEL = re.compile(r"(.+\.py|\w[\w.]*):([^\W\d][\w.]*)(?:\[(.*)\])?", re.DOTALL)
_FORMS = "file.py:name, package.module:name or model.t7"


@dataclass(frozen=True)
class Subject:
    name: str
    inputs: tuple[str, ...] = field(default=(), kw_only=True)  # As given to --input.
    folder: str = field(default=".", kw_only=True)  # Where the paths and modules in its name start.

    @property
    def home(self) -> str | None:
        """The user's module that building it imports. A worker imports at most one."""
        return None

    def factory(self, framework: str) -> Any:
        raise NotImplementedError

    def entries(self) -> list[Self]:
        return [self]

    def location(self, framework: str) -> Location | None:
        """Where a finding points when no better line is known."""
        return locations.of_definition(self.factory(framework))

    def make(self, framework: str) -> Example:
        factory = self.factory(framework)
        if not callable(factory) or is_model_instance(factory):
            raise TypeError(f"{self.name} is a {type(factory).__name__}, not a function or a class")
        return _as_example(factory(), self.name)


def is_model_instance(thing: object) -> bool:
    return hasattr(thing, "forward") and not inspect.isclass(thing)


def _as_example(made: Any, name: str) -> Example:
    match made:
        case (model, tuple(args) | list(args)) if _is_model(model):
            return Example(model, _arguments(args))
        case (model, tuple(args) | list(args), Mapping() as kwargs) if _is_model(model):
            return Example(model, _arguments(args), dict(kwargs))
        case _ if _is_model(made):
            return Example(made)
    found = type(made).__name__
    if isinstance(made, tuple | list):
        found = f"({', '.join(type(item).__name__ for item in made)})"
    raise TypeError(
        f"{name} returned {found}. It must return the model, (model, args) or "
        f"(model, args, kwargs), where args is a tuple, as in (model, (x,))"
    )


def _arguments(args: Sequence[Any]) -> tuple[Any, ...]:
    # A named tuple, such as a packed sequence, is one argument.
    return (args,) if hasattr(args, "_fields") else tuple(args)


def _is_model(thing: object) -> bool:
    return (callable(thing) or is_model_instance(thing)) and not inspect.isclass(thing)


@dataclass(frozen=True)
class Fixture(Subject):
    """A built-in model. `factories` gives `package.module:name` for each framework that has it."""

    factories: Mapping[str, str] = field(hash=False)

    def factory(self, framework: str) -> Any:
        return pkgutil.resolve_name(self.factories[framework])


@dataclass(frozen=True)
class PythonModel(Subject):
    module: str
    attribute: str
    key: str | None = None

    @property
    def home(self) -> str:
        return self.module

    def factory(self, framework: str = "") -> Any:
        found = import_object(self.module, self.attribute, Path(self.folder))
        if self.key is None:
            return found
        entries = {str(k): v for k, v in found.items()} if isinstance(found, Mapping) else {}
        if self.key not in entries:
            raise UsageError(f"{self.module}:{self.attribute} has no entry {self.key!r}")
        return entries[self.key]

    def entries(self) -> list[Self]:
        """A subject for each entry if this is a dict of factories, and else just this one."""
        found = self.factory()
        if not isinstance(found, Mapping) or self.key is not None:
            return [self]
        if not found:
            raise UsageError(f"{self.name} is an empty dict")
        return [replace(self, name=f"{self.name}[{key}]", key=str(key)) for key in found]


@dataclass(frozen=True)
class CallableModel(Subject):
    """A factory in this process. It is never sent to a worker."""

    function: Callable[[], Any]

    def factory(self, framework: str) -> Any:
        return self.function


@dataclass(frozen=True)
class ModelFile(Subject):
    """A model for the reference framework. In a checkpoint table, `key` says which entry."""

    path: str
    key: str | None = None

    def location(self, framework: str) -> Location:
        return Location(self.path)

    def _models(self) -> dict[str, Any]:
        from nncompat import reference
        from nncompat.reference.t7.checkpoints import models_in

        try:
            return models_in(reference.load(self.path))
        except OSError as error:
            raise UsageError(f"{self.path} cannot be read: {error.strerror}") from error
        except reference.FileFormatError as error:
            is_ours = self.path.lower().endswith(".t7")  # And not, say, a PyTorch checkpoint.
            raise UsageError(f"{error}" if is_ours else f"{error}; a MODEL is {_FORMS}") from error

    def factory(self, framework: str) -> Any:
        return lambda: self._models()[self.key or ""]

    def entries(self) -> list[Self]:
        keys = [key for key in self._models() if self.key in (None, key)]
        if not keys:
            wanted = "no module" if self.key is None else f"no module under {self.key!r}"
            raise UsageError(f"{self.path} holds {wanted}, so there is no model to check")
        if self.key is not None or keys == [""]:
            return [self]
        return [replace(self, name=f"{self.name}[{key}]", key=key) for key in keys]


def entries_of(model: M) -> list[M]:
    """The subjects that a MODEL stands for. This imports the user's module."""
    try:
        return model.entries()
    except UsageError:
        raise
    except (Exception, SystemExit):
        return [model]  # Its cells will report why it cannot be imported.


def parse_model(text: str, inputs: Sequence[str], folder: Path) -> PythonModel | ModelFile:
    """What a MODEL names, with paths taken from `folder`. None of the user's code runs here."""
    common: dict[str, Any] = {"inputs": tuple(inputs), "folder": str(folder)}
    if python := _PYTHON_MODEL.fullmatch(text):
        module = python[1]
        if module.endswith(".py") and not os.path.isfile(module := str(folder / module)):
            raise UsageError(f"there is no file {module}")
        return PythonModel(text, module, python[2], python[3], **common)
    if text.endswith(".py"):
        raise UsageError(f"say which model in {text} to check, as in {text}:make_model")
    path, key = text, None
    if not os.path.exists(folder / text) and (entry := re.fullmatch(r"(.+)\[(.*)\]", text)):
        path, key = entry[1], entry[2]
    if not os.path.isfile(folder / path):
        raise UsageError(f"there is no file {path}; a MODEL is {_FORMS}")
    return ModelFile(text, str(folder / path), key, **common)


def from_callables(factories: Sequence[Any], inputs: Sequence[str] = ()) -> list[Subject]:
    """The subjects of factories, and of dicts of named factories, each with a name of its own."""
    subjects: dict[str, Subject] = {}
    for given in factories:
        name = getattr(getattr(given, "func", given), "__name__", "model")
        for key, factory in given.items() if isinstance(given, Mapping) else [(name, given)]:
            if not callable(factory) or is_model_instance(factory):
                kind = type(factory).__name__
                raise UsageError(f"expected a function that builds the model, not a {kind}")
            unique = f"{key}-{len(subjects) + 1}" if str(key) in subjects else str(key)
            subjects[unique] = CallableModel(unique, factory, inputs=tuple(inputs))
    return list(subjects.values())
