"""The tensors inside any nesting of tuples, dicts, dataclasses and other objects."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import fields, is_dataclass
from enum import Enum
from numbers import Number
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch._C import _functorch
from torch.nn.utils.rnn import PackedSequence

from nncompat.frameworks import Example
from nncompat.frameworks.torch import lazy_copies

GENERATORS = (torch.Generator, random.Random, np.random.RandomState, np.random.Generator)
_CODE = (type, ModuleType, FunctionType, MethodType, Enum, torch.nn.Module)
_OPAQUE = (*_CODE, *GENERATORS, torch.Tensor, np.ndarray)
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_SCALARS = frozenset({type(None), bool, int, float, str})
_NUMPY_FLOATS = (torch.float16, torch.float32, torch.float64)
_MAX_OBJECT_DEPTH = 4  # Enough for a cache of layers; too little to wander through a program.


def children(value: Any) -> list[tuple[str, Any]]:
    """What a container or a plain object holds. Empty for anything else."""
    if type(value) in _SCALARS or isinstance(value, _OPAQUE):
        return []
    if isinstance(value, Mapping):
        return [(str(key), item) for key, item in value.items()]
    if isinstance(value, list | tuple | set | deque):
        return list(zip(map(str, getattr(value, "_fields", range(len(value)))), value, strict=True))
    if is_dataclass(value):
        return [(field.name, getattr(value, field.name, None)) for field in fields(value)]
    slots = getattr(type(value), "__slots__", ())
    slotted = [(name, getattr(value, name, None)) for name in slots if not name.startswith("__")]
    return slotted or list(getattr(value, "__dict__", {}).items())


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Everything that has no children, with its dotted path."""
    pending: list[tuple[str, Any, tuple[int, ...], int]] = [(path, value, (), 0)]
    while pending:
        path, value, ancestors, objects = pending.pop()
        inside = children(value)
        if not inside:
            yield path, value
            continue
        objects += not isinstance(value, Mapping | list | tuple)
        if id(value) not in ancestors and objects <= _MAX_OBJECT_DEPTH:
            line = (*ancestors, id(value))
            pending += [(f"{path}.{k}".lstrip("."), v, line, objects) for k, v in reversed(inside)]


def tensors(value: Any, path: str = "") -> dict[str, torch.Tensor]:
    return {name: leaf for name, leaf in leaves(value, path) if isinstance(leaf, torch.Tensor)}


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    """Quickly, and only inside lists and tuples, as an operation takes them."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found


def unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    """What `vmap` or `grad` has wrapped. The wrapper cannot be read once the transform ends."""
    while _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor


def is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def is_plain(tensor: torch.Tensor) -> bool:
    """Dense, and of no subclass, which might compute in its own way."""
    return type(tensor) in _PLAIN and is_dense(tensor)


def to_numpy(tensor: torch.Tensor, copy: bool = True) -> NDArray[Any]:
    """On the host. Floating-point types that NumPy lacks become float32."""
    # A simulated device's memory is the host's already.
    with torch._C.DisableTorchFunction() if type(tensor) in _PLAIN else nullcontext():
        return _to_numpy(tensor, copy)


def _to_numpy(tensor: torch.Tensor, copy: bool) -> NDArray[Any]:
    tensor = tensor.detach()
    if tensor.is_meta:
        return np.empty(0)
    if tensor.is_nested:
        tensor = tensor.to_padded_tensor(0)
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    is_foreign = tensor.is_floating_point() and tensor.dtype not in _NUMPY_FLOATS
    dtype = torch.float32 if is_foreign else tensor.dtype
    copy = copy or type(tensor) not in _PLAIN or dtype is torch.bool  # PyTorch 2.0 lends no masks.
    tensor = tensor.to("cpu", dtype, copy=copy).resolve_conj().resolve_neg()
    if not copy and lazy_copies.is_pending(tensor):
        return lazy_copies.read(tensor)
    # `numpy` forbids resizing the storage from then on, which the model may need to do.
    return tensor.numpy() if copy else np.from_dlpack(tensor)


def arrays(output: Any) -> dict[str, NDArray[Any]]:
    """Every tensor, array, number and string in a model's output."""
    found = {}
    for name, leaf in leaves(output, "output"):
        if isinstance(leaf, torch.Tensor):
            found[name] = to_numpy(leaf)
        elif isinstance(leaf, str):
            found[name] = np.array([ord(character) for character in leaf], np.int64)
        elif isinstance(leaf, np.ndarray | Number) and np.asarray(leaf).dtype.kind in "biufc":
            found[name] = np.array(leaf)
    return found


def arguments(example: Example) -> list[Any]:
    return [*(example.args or ()), *example.kwargs.values()]


def input_tensors(example: Example) -> dict[str, torch.Tensor]:
    """The arguments' tensors. A packed sequence's `batch_sizes` is bookkeeping, and left out."""
    args, kwargs = example.args or (), example.kwargs
    found = tensors({**{f"args.{i}": arg for i, arg in enumerate(args)}, **kwargs})
    return {name: tensor for name, tensor in found.items() if not name.endswith(".batch_sizes")}


def dense_inputs(example: Example) -> dict[str, torch.Tensor]:
    """Those that can be cut, tiled and reversed."""
    return {name: tensor for name, tensor in input_tensors(example).items() if is_dense(tensor)}


def has_packed_input(example: Example) -> bool:
    return any(isinstance(argument, PackedSequence) for argument in arguments(example))


def has_module_input(example: Example) -> bool:
    return any(isinstance(leaf, torch.nn.Module) for _, leaf in leaves(arguments(example)))


def with_inputs(example: Example, replacements: Mapping[str, torch.Tensor]) -> Example:
    """The example in new containers, with the tensors at these paths replaced."""
    memo: dict[int, Any] = {}
    for _, leaf in leaves([example.args, example.kwargs]):
        if not isinstance(leaf, list | dict | set | np.ndarray):
            memo[id(leaf)] = leaf  # Only what a model could change in place is copied.
    for name, tensor in input_tensors(example).items():
        memo[id(tensor)] = replacements.get(name, tensor)
    for mapping in arguments(example):
        # deepcopy refuses the first kind, and parts the second's attributes from its items.
        is_own_dict = isinstance(mapping, dict) and getattr(mapping, "__dict__", None) is mapping
        if is_own_dict or type(mapping) is MappingProxyType:
            memo[id(mapping)] = type(mapping)(deepcopy(dict(mapping), memo))
    return Example(example.model, *deepcopy((example.args, example.kwargs), memo))


def map_inputs(function: Callable[[torch.Tensor], torch.Tensor], example: Example) -> Example:
    return with_inputs(example, {name: function(t) for name, t in input_tensors(example).items()})
