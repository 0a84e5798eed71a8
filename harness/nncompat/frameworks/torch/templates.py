"""Copies that stand in for new builds of a model, as its factory may take a hundred times as long.

`deepcopy` will not do. It calls the model's own methods and drops hooks, which is what some cases
look for. Here each object is rebuilt from its fields, and whatever cannot be is refused.
"""

import gc
import io
import pickle
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nncompat.frameworks import Copier, Example
from nncompat.frameworks.torch import calling, origins, trees
from nncompat.frameworks.torch.surroundings import Surroundings

_PICKLING = {"__reduce_ex__", "__reduce__", "__getstate__", "__setstate__"}
_PICKLED_WHOLE = (torch.Size, torch.device, torch.Generator)
_TRUSTED_PACKAGES = {*sys.stdlib_module_names, "numpy"}


class _Uncopyable(Exception):
    pass


class _Memory(NamedTuple):
    """All of a tensor's storage, as a vector."""

    values: Tensor

    def copied(self) -> Tensor:
        # Most cases never write to the weights, and a lazy clone copies them only then.
        is_lazy = self.values.is_cpu and hasattr(torch, "_lazy_clone")
        return torch._lazy_clone(self.values) if is_lazy else self.values.clone()


def _reachable(root: Any) -> dict[int, Any]:
    """By id, each object that `root` holds. Code is not looked into."""
    found, pending = dict[int, Any](), [root]
    while pending:
        if id(value := pending.pop()) not in found:
            found[id(value)] = value
            if type(value) is weakref.ref:
                pending.append(value())
            elif not isinstance(value, type | ModuleType | FunctionType):
                pending += gc.get_referents(value)
    return found


def _is_only_data(tensor: Tensor) -> bool:
    extras = "grad_fn", "_backward_hooks", "_post_accumulate_grad_hooks", "is_quantized", "is_meta"
    return (
        trees.is_plain(tensor)
        and not any(getattr(tensor, name, None) for name in extras)
        and not (tensor.is_conj() or tensor.is_neg() or tensor.is_inference())
        and tensor.grad is None
    )


def _is_only_code(value: Any) -> bool:
    return type(value) is FunctionType and not (
        value.__closure__ or value.__defaults__ or value.__kwdefaults__ or vars(value)
    )


def _is_only_fields(value: Any) -> bool:
    kind: Any = type(value)
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    return kind.__new__ is object.__new__ and hasattr(value, "__dict__") and not has_slots


def _pickles_whole(kind: type) -> bool:
    own_ways = (base for base in kind.__mro__ if not _PICKLING.isdisjoint(vars(base)))
    packages = {base.__module__.partition(".")[0] for base in own_ways}
    return kind in _PICKLED_WHOLE or packages <= _TRUSTED_PACKAGES


def _new_tensor(memory: Tensor, layout: Any, is_parameter: bool, requires_grad: bool) -> Tensor:
    tensor = memory.as_strided(*layout).detach()
    if is_parameter:
        return nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


def _bind(function: Any, owner: Any) -> MethodType:
    return MethodType(function, owner)


def _set_fields(owner: Any, fields: dict[str, Any]) -> None:
    object.__setattr__(owner, "__dict__", fields)


class _Recipe(pickle.Pickler):
    """A build as a pickle, and beside it the `parts` that are not pickled."""

    def __init__(self, example: Example, outside: dict[int, Any]) -> None:
        super().__init__(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        self.outside, self.parts, self.arrays = outside, list[Any](), list[NDArray[Any]]()
        self.dump(example)
        self.steps = file.getvalue()
        self.clear_memo()

    def persistent_id(self, value: Any) -> int | None:
        if type(value) in (str, _Memory) or id(value) in self.outside or _is_only_code(value):
            self.parts.append(value)
            return len(self.parts) - 1
        return None

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, Tensor):
            return _new_tensor, self._take_apart(value), vars(value), None, None, _set_fields
        if kind is MethodType:
            return _bind, (value.__func__, value.__self__)
        if kind is weakref.ref and value.__callback__ is None:
            return weakref.ref, (value(),)
        if _is_only_fields(value):
            return object.__new__, (kind,), vars(value), None, None, _set_fields
        if isinstance(value, np.ndarray):
            self.arrays.append(value)
        if not _pickles_whole(kind) or (isinstance(value, np.ndarray) and not value.flags.forc):
            raise _Uncopyable
        return NotImplemented

    def _take_apart(self, tensor: Tensor) -> tuple[Any, ...]:
        if not _is_only_data(tensor):
            raise _Uncopyable
        size = tensor.untyped_storage().nbytes() // tensor.element_size()
        memory = tensor.detach().as_strided([size], [1], 0)
        layout = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
        return _Memory(memory), layout, type(tensor) is nn.Parameter, tensor.requires_grad

    def extents(self) -> list[tuple[int, int]]:
        """The address and the length of each block of numbers."""
        tensors = (part.values for part in self.parts if type(part) is _Memory)
        blocks = [(t.data_ptr(), t.numel() * t.element_size()) for t in tensors]
        return blocks + [(array.ctypes.data, array.nbytes) for array in self.arrays]

    def matches(self, other: "_Recipe") -> bool:
        ours, theirs = (sorted(p for p in r.parts if type(p) is str) for r in (self, other))
        is_alike = all(map(_are_alike, self.parts, other.parts))
        return self.steps == other.steps and is_alike and ours == theirs


def _are_alike(ours: Any, theirs: Any) -> bool:
    if type(ours) is type(theirs) is _Memory:
        a, b = ours.values, theirs.values
        return (a.dtype, a.device) == (b.dtype, b.device) and torch.equal(a, b)
    if _is_only_code(ours) and _is_only_code(theirs):
        return ours.__code__ is theirs.__code__
    return ours is theirs or type(ours) is type(theirs) is str  # A set of them has no order.


def _overlap(extents: list[tuple[int, int]]) -> bool:
    ordered = sorted(extent for extent in extents if extent[1])
    return any(start + size > later for (start, size), (later, _) in pairwise(ordered))


class _Loader(pickle.Unpickler):
    def __init__(self, steps: bytes, parts: list[Any]) -> None:
        super().__init__(io.BytesIO(steps))
        self.parts = parts

    def persistent_load(self, index: int) -> Any:
        part = self.parts[index]
        return part.copied() if type(part) is _Memory else part


class _Template:
    """Made from two builds that are alike. What both of them hold, each copy holds too."""

    def __init__(self, first: Example, second: Example, surroundings: Surroundings) -> None:
        ours, theirs = _reachable(first), _reachable(second)
        outside = {key: ours[key] for key in ours.keys() & theirs.keys()}
        recipe, other = _Recipe(first, outside), _Recipe(second, outside)
        if not recipe.matches(other) or _overlap(recipe.extents() + other.extents()):
            raise _Uncopyable
        self._steps, self._surroundings = recipe.steps, surroundings
        self._parts = [_Memory(p.values.clone()) if type(p) is _Memory else p for p in recipe.parts]
        self._model = first.model
        self._model = self._load().model  # It has the origins, and no memory of its own.
        if not recipe.matches(_Recipe(self._load(), outside)):
            raise _Uncopyable

    def _load(self) -> Example:
        example: Example = _Loader(self._steps, self._parts).load()
        origins.carry_over(*map(calling.as_module, (self._model, example.model)))
        return example

    def copy(self) -> Example | None:
        """None if a call of the factory might now give something else."""
        return self._load() if self._surroundings.are_unchanged() else None


def copier(first: Example, build_again: Callable[[], Example]) -> Copier | None:
    surroundings = Surroundings(calling.as_module(first.model))
    second = build_again()
    if surroundings.are_unchanged():
        with suppress(Exception):  # Pickling refuses in many ways.
            return _Template(first, second, surroundings).copy
    return None
