"""The cases and frameworks that installed packages provide through entry points."""

import pkgutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType
from typing import Any

from nncompat.catalog import Case
from nncompat.errors import describe
from nncompat.frameworks import Framework
from nncompat.reference.plugins import BadPlugin, load_plugin
from nncompat.results import LEGACY

# Causes before their effects: an unregistered layer also breaks clones, checkpoints and casts.
KINDS = (
    "registration",
    "api",
    "state",
    "gradient",
    "sharing",
    "clone",
    "serialize",
    "device",
    "dtype",
)
_OPTIONAL_METHODS = (
    *("take_process", "limit_threads", "findings", "unjudged", "caveats"),
    *("wake", "peek", "extent", "zero_gradients", "is_large", "copier", "sound_cuts", "cut"),
)


def _entries(group: str) -> list[EntryPoint]:
    """nncompat's own first."""
    return sorted(entry_points(group=group), key=lambda e: not e.dist or e.dist.name != "nncompat")


def _cases_in(provided: Any) -> Iterator[Case]:
    """The cases of a module, of a package's public modules, or of a list."""
    if isinstance(provided, ModuleType):
        yield from (value for value in vars(provided).values() if isinstance(value, Case))
        for found in pkgutil.iter_modules(getattr(provided, "__path__", [])):
            if not found.name.startswith("_"):
                yield from _cases_in(import_module(f"{provided.__name__}.{found.name}"))
    else:
        listed = provided if isinstance(provided, list | tuple) else [provided]
        yield from (value for value in listed if isinstance(value, Case))


@cache
def cases() -> dict[str, Case]:
    """Every case by id: in the order of `KINDS`, but each after the cases that it requires."""
    found: dict[str, Case] = {}

    def add(case: Case, entry: EntryPoint) -> None:
        if case.id not in found:
            for earlier in (*case.requires, *case.spoiled_by):
                add(earlier, entry)
        if found.setdefault(case.id, case) is not case:
            raise BadPlugin(entry, f"defines the case {case.id} a second time")

    for entry in _entries("nncompat.cases"):
        try:
            provided = list(_cases_in(entry.load()))
        except Exception as error:
            raise BadPlugin(entry, f"cannot be loaded: {describe(error)}") from error
        if not provided:
            raise BadPlugin(entry, "has no function decorated with nncompat.case")
        for case in sorted(provided, key=lambda case: (*KINDS, case.kind).index(case.kind)):
            add(case, entry)
    return found


@cache
def frameworks() -> dict[str, type[Framework]]:
    found: dict[str, type[Framework]] = {}
    for entry in _entries("nncompat.frameworks"):
        if entry.name in found or entry.name == LEGACY:
            raise BadPlugin(entry, "has a name that is taken")
        found[entry.name] = load_plugin(entry, Framework, optional=_OPTIONAL_METHODS)
    return found
