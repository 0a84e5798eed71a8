"""What a factory may read or reset besides the model: globals, class attributes and modes."""

import gc
import sys
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import _lru_cache_wrapper
from itertools import islice
from logging import Logger
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

from nncompat import locations

_CONTAINERS = (dict, list, set, deque, tuple)
_DEPTH = 3  # Reaches a cache in a default argument of a method.
_MOST_ITEMS = 64  # Of one container. A data set is not read through.
_MOST_ELEMENTS = 1 << 16  # Of an array, which has no count of its writes.


def _modes() -> list[object]:
    return [
        torch.get_default_dtype(),
        torch.empty(0).device,
        torch.is_grad_enabled(),
        torch._C._is_any_autocast_enabled(),
    ]


def _is_in_the_project(module: Any) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and "-packages" not in file and locations.is_user_code(file)


def _fields(owner: Any) -> list[Any]:
    return [value for name, value in list(vars(owner).items()) if not name.startswith("__")]


def _inside(value: Any, homes: Collection[str]) -> list[Any]:
    """Code is looked into only if one of `homes` defines it."""
    kind = type(value)  # `isinstance` would wake a lazy proxy.
    if issubclass(kind, _CONTAINERS):
        items = dict.values(value) if issubclass(kind, dict) else value
        return list(islice(items, _MOST_ITEMS))
    if issubclass(kind, type | FunctionType) and value.__module__ not in homes:
        return []
    if kind is FunctionType:
        contents = gc.get_referents(*value.__closure__ or ())
        defaults = *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
        return [*contents, *defaults, *_fields(value)]
    has_fields = kind.__dictoffset__ and not issubclass(kind, ModuleType | Logger)
    return _fields(value) if has_fields else []


def _extent(value: Any) -> int:
    """What changes when an object is written to, though it stays the same object."""
    kind = type(value)
    if kind is _lru_cache_wrapper:
        return int(value.cache_info().currsize)
    if issubclass(kind, torch.Tensor):
        return 0 if value.is_inference() else int(value._version)
    if kind is np.ndarray and value.size <= _MOST_ELEMENTS:
        return hash(value.tobytes())
    return len(value) if issubclass(kind, _CONTAINERS) else 0


class Surroundings:
    """As last noted: the project's modules in some depth, and the model's installed ones."""

    def __init__(self, model: nn.Module) -> None:
        modules = dict(sys.modules)
        self._project = {name: m for name, m in modules.items() if _is_in_the_project(m)}
        classes = {base for layer in model.modules() for base in type(layer).__mro__}
        own = [kind for kind in classes if not kind.__module__.startswith("torch.")]
        homes = {kind.__module__ for kind in own} & modules.keys()
        self._shallow = [*own, *(modules[name] for name in homes)]
        self.note()

    def note(self) -> None:
        self._state, self._values = self._read()  # Kept alive, so that their ids stay theirs.

    def _watched(self) -> Iterator[Any]:
        yield from (value for owner in self._shallow for value in _fields(owner))
        level = [value for module in self._project.values() for value in _fields(module)]
        for _ in range(_DEPTH):
            yield from level
            distinct = {id(value): value for value in level}.values()
            level = [inner for value in distinct for inner in _inside(value, self._project)]
        yield from level

    def _read(self) -> tuple[object, list[Any]]:
        """If a proxy will not be read, the state equals no other."""
        modes = _modes()
        with suppress(Exception), torch._C.DisableTorchFunction():
            values = list(self._watched())
            return (modes, list(map(id, values)), list(map(_extent, values))), values
        return object(), []

    def are_unchanged(self) -> bool:
        return self._read()[0] == self._state
