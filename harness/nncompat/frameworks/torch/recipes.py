"""Taking a model apart, so that it can be put together again exactly.

`deepcopy` will not do. It calls the model's own methods, shares closures and drops hooks, which is
what some cases look for. Here each object is rebuilt from its fields, or else refused.
"""

import io
import pickle
import sys
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable, Container
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from nncompat.frameworks.torch import lazy_copies, trees

_PICKLING = {"__reduce_ex__", "__reduce__", "__getstate__", "__setstate__"}
_PICKLED_WHOLE = (torch.Size, torch.device, torch.Generator)
_TRUSTED_PACKAGES = {*sys.stdlib_module_names, "numpy"}
_IS_DEFINED_AT_RUN_TIME = 1 << 9  # `Py_TPFLAGS_HEAPTYPE`.
_FUNCTION_FIELDS = "defaults", "kwdefaults", "dict", "module", "name", "qualname"


class Uncopyable(Exception):
    pass


class Memory(NamedTuple):
    """All of a tensor's storage, as a vector."""

    values: Tensor
    copy: Callable[[Tensor], Tensor]


class HookNumber(NamedTuple):
    """A hook's key. It counts all hooks so far, and so differs from build to build."""

    value: int


def fields_of(function: types.FunctionType) -> dict[str, Any]:
    return {f"__{name}__": getattr(function, f"__{name}__") for name in _FUNCTION_FIELDS}


def is_made_by_a_call(kind: type) -> bool:
    """As a parametrized layer's class is. Its name then does not lead to it."""
    with suppress(KeyError, AttributeError):
        return attrgetter(kind.__qualname__)(sys.modules[kind.__module__]) is not kind
    return bool(kind.__flags__ & _IS_DEFINED_AT_RUN_TIME)


def _is_only_data(tensor: Tensor) -> bool:
    extras = "grad_fn", "_backward_hooks", "_post_accumulate_grad_hooks", "is_quantized", "is_meta"
    return (
        trees.is_plain(tensor)
        and not any(getattr(tensor, name, None) for name in extras)
        and not (tensor.is_conj() or tensor.is_neg() or tensor.is_inference())
        and tensor.grad is None
    )


def _is_only_fields(value: Any) -> bool:
    kind: Any = type(value)
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    return kind.__new__ is object.__new__ and hasattr(value, "__dict__") and not has_slots


def _holds_hooks(value: Any) -> bool:
    return type(value) is OrderedDict and all(
        type(key) is int and 0 <= key < RemovableHandle.next_id and (hook is True or callable(hook))
        for key, hook in value.items()
    )


def _pickles_whole(value: Any) -> bool:
    if isinstance(value, np.ndarray) and not value.flags.forc:
        return False
    own_ways = (base for base in type(value).__mro__ if not _PICKLING.isdisjoint(vars(base)))
    packages = {base.__module__.partition(".")[0] for base in own_ways}
    return type(value) in _PICKLED_WHOLE or packages <= _TRUSTED_PACKAGES


def _new_tensor(memory: Tensor, layout: Any, is_parameter: bool, requires_grad: bool) -> Tensor:
    tensor = memory.as_strided(*layout).detach()
    if is_parameter:
        return nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


def _new(kind: str, *args: Any) -> Any:
    """Pickle cannot name these types."""
    return getattr(types, kind)(*args)


def _assign(owner: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        (type if type(owner) is type else object).__setattr__(owner, name, value)


def _reduced(make: Any, args: tuple[Any, ...], /, **attributes: Any) -> tuple[Any, ...]:
    return make, args, attributes, None, None, _assign


def _reduced_tensor(tensor: Tensor) -> tuple[Any, ...]:
    if not _is_only_data(tensor):
        raise Uncopyable
    size = tensor.untyped_storage().nbytes() // tensor.element_size()
    copy = torch._lazy_clone if lazy_copies.suits(tensor) else torch.clone
    memory = Memory(tensor.detach().as_strided([size], [1], 0), copy)
    layout = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    args = memory, layout, type(tensor) is nn.Parameter, tensor.requires_grad
    return _reduced(_new_tensor, args, __dict__=vars(tensor))


def _reduced_class(kind: type) -> tuple[Any, ...]:
    """Only if defining it again runs none of the model's code."""
    is_watched = any("__init_subclass__" in vars(base) for base in kind.__mro__[1:-1])
    if type(kind) is not type or is_watched or "__slots__" in vars(kind):
        raise Uncopyable
    header = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    names = vars(kind).keys() - {"__dict__", "__weakref__", *header}
    fields = {name: vars(kind)[name] for name in sorted(names)}  # A copy's are in another order.
    return _reduced(type, (kind.__name__, kind.__bases__, header), **fields)


class Recipe(NamedTuple):
    steps: bytes  # A pickle.
    parts: list[Any]  # What it refers to by number: memory, strings, and objects from outside.
    arrays: list[NDArray[Any]]  # Those that it holds by value.

    def make(self) -> Any:
        return _Maker(self).load()


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, outside: Container[int]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.outside, self.parts, self.arrays = outside, list[Any](), list[NDArray[Any]]()

    def persistent_id(self, value: Any) -> int | None:
        if type(value) in (str, Memory, HookNumber) or id(value) in self.outside:
            self.parts.append(value)
            return len(self.parts) - 1
        return None

    def reducer_override(self, value: Any) -> Any:
        match value:
            case Tensor():
                return _reduced_tensor(value)
            case types.MethodType():
                return _new, ("MethodType", value.__func__, value.__self__)
            case types.FunctionType() if "<" in value.__code__.co_qualname:  # Made by the factory.
                body = value.__code__, value.__globals__, None, None, value.__closure__
                return _reduced(_new, ("FunctionType", *body), **fields_of(value))
            case types.CellType():
                return _reduced(_new, ("CellType",), cell_contents=value.cell_contents)
            case type() if is_made_by_a_call(value):
                return _reduced_class(value)
            case np.ndarray():
                self.arrays.append(value)
        if type(value) is weakref.ref and value.__callback__ is None:
            return weakref.ref, (value(),)
        if type(value) is property:
            return property, (value.fget, value.fset, value.fdel, value.__doc__)
        if type(value) in (classmethod, staticmethod):
            return type(value), (value.__func__,)
        if _holds_hooks(value) and not vars(value):
            return OrderedDict, (), None, None, ((HookNumber(k), v) for k, v in value.items())
        if _is_only_fields(value):
            return _reduced(object.__new__, (type(value),), __dict__=vars(value))
        if not _pickles_whole(value):
            raise Uncopyable
        return NotImplemented


class _Maker(pickle.Unpickler):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(io.BytesIO(recipe.steps))  # The bytes are our own.
        self.parts = recipe.parts

    def persistent_load(self, index: int) -> Any:
        part = self.parts[index]
        if type(part) is HookNumber:
            return part.value
        return part.copy(part.values) if type(part) is Memory else part


def recipe_of(value: Any, outside: Container[int]) -> Recipe:
    """What it makes holds the very objects whose ids are `outside`, and copies of all others."""
    writer = _Writer(file := io.BytesIO(), outside)
    writer.dump(value)
    return Recipe(file.getvalue(), writer.parts, writer.arrays)
