"""Modules that are imported on first use, so that listing a case does not import its framework."""

from importlib import import_module
from typing import Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self.__name), attribute)


def lazy_import(name: str) -> Any:
    return _LazyModule(name)
