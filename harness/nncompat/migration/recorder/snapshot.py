"""Python values as JSON data. `rebuild` turns them back."""

import math
import re
import sys
from typing import Any

import torch
from torch import nn

from . import tensors
from .objects import NAMES, named_tensors, parts_of
from .precision import HALVES
from .store import MAX_ELEMENTS, Store, Unrecordable, known_type

_DEPTH, _ITEMS, _NODES = 12, 1000, 20000
_CUDA = re.compile(r"cuda(:\d\d?)?")
_WHOLE = 4 << 20  # Bytes up to which a call's input is kept whole.
_THIN = 1024  # Elements kept of each weight, for an operation that treats them all alike.


def numpy_types() -> Any:
    numpy = sys.modules.get("numpy")
    return (numpy.ndarray, numpy.generic) if numpy else ()


class Snapshot:
    """The values of one call. Their tensors are listed apart, so that each is there once."""

    def __init__(self, store: Store, whole: bool = False, gradients: bool = False) -> None:
        self._store, self._whole, self._gradients = store, whole, gradients
        self.thin = False  # Whether to cut each weight down to a few of its elements.
        self.widens = False  # Whether to keep half precision as float32.
        self.tensors: list[Any] = []
        self.originals: list[Any] = []
        self._indices: dict[int, int] = {}
        self._nodes = self._elements = 0

    def value(self, value: Any, label: str, depth: int = 0) -> Any:
        self._nodes += 1
        if depth > _DEPTH or self._nodes > _NODES:
            raise Unrecordable("an argument has too many parts")
        if isinstance(value, torch.Tensor):
            return {"is": "tensor", "index": self.tensor(value, label)}
        if isinstance(value, numpy_types()):
            return self._array(value)
        if isinstance(value, torch.device) or (type(value) is str and _CUDA.fullmatch(value)):
            return {"is": "device", "name": str(value)}
        if type(value).__name__.endswith("Generator") and hasattr(value, "initial_seed"):
            return None  # The default one stands for it, as no random value is compared.
        if value is None or type(value) in (bool, int) or (type(value) is str and len(value) < 999):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"is": "float", "name": repr(value)}
        if isinstance(value, (list, tuple, range, slice, complex)):
            return self._sequence(value, label, depth)
        if isinstance(value, dict) and all(type(key) is str for key in value):
            labels = {key: f"{label}[{key!r}]" if label else key for key in value}
            items = {key: self.value(item, labels[key], depth + 1) for key, item in value.items()}
            return {"is": "dict", "items": items}
        name = _constant_name(value)
        if name:
            return {"is": "constant", "name": name}
        kind, parts = parts_of(value)
        for own_label, tensor in named_tensors(parts).items():
            self.tensor(tensor, own_label)
        return {"is": "object", "name": kind, "parts": self.value(parts, label, depth + 1)}

    def _sequence(self, value: Any, label: str, depth: int) -> Any:
        kind = "list" if isinstance(value, (list, range)) else "tuple"
        if isinstance(value, slice):
            kind, value = "slice", (value.start, value.stop, value.step)
        elif isinstance(value, complex):
            kind, value = "complex", (value.real, value.imag)
        elif isinstance(value, (torch.Size, nn.utils.rnn.PackedSequence)):
            kind = type(value).__name__
        elif self._whole and hasattr(value, "_fields"):
            raise Unrecordable(f"an argument is a {type(value).__name__}")
        items = list(value if self._whole else value[:_ITEMS])
        encoded = [self.value(item, f"{label}[{i}]", depth + 1) for i, item in enumerate(items)]
        return {"is": "sequence", "kind": kind, "items": encoded}

    def _array(self, array: Any) -> Any:
        if array.dtype.kind not in "biufc" or not array.dtype.isnative:
            raise Unrecordable(f"an array holds {array.dtype}")
        whole = self._keeps(array.nbytes, array.size)
        data = (array if whole else array.flat[: tensors.SAMPLE]).tobytes()
        shape = list(array.shape) if isinstance(array, numpy_types()[0]) else None
        blob = self._store.add(data)
        return {"is": "array", "dtype": known_type(array.dtype.name), "shape": shape, "data": blob}

    def _keeps(self, size: int, elements: int) -> bool:
        self._elements += elements
        if self._elements > MAX_ELEMENTS:
            raise Unrecordable(f"its arguments have over {MAX_ELEMENTS:,} elements")
        if self._whole and not self._store.has_room(size, 0.75):
            raise Unrecordable("it does not fit in the recording; raise --max-size")
        small = size <= _WHOLE and self._store.has_room(size, 0.25)
        return self._whole or small or elements <= tensors.SAMPLE

    def tensor(self, tensor: Any, label: str) -> int:
        if id(tensor) in self._indices:
            return self._indices[id(tensor)]
        is_quantized = getattr(tensor, "is_quantized", False)
        if type(tensor) not in (torch.Tensor, nn.Parameter) or is_quantized:
            raise Unrecordable(f"an argument is a {tensor.type()} of class {type(tensor).__name__}")
        values = tensor.detach()
        if self.widens and tensors.dtype_name(values) in HALVES:
            values = values.float()
        node: dict[str, Any] = {
            "label": label,
            "dtype": known_type(tensors.dtype_name(values)),
            "shape": list(tensor.shape),
        }
        gradient = tensor.grad if self._gradients and tensor.is_leaf else None
        if tensor.is_sparse:
            values = values.coalesce()
            node["indices"] = self._store.add(tensors.to_bytes(values._indices()))
            node["sparse_dimensions"] = values._indices().size(0)
            values = values._values()
        elif self.thin and values.numel() > _THIN:
            values = values.reshape(-1)[:: values.numel() // _THIN][:_THIN]
            node["shape"] = [_THIN]
        else:
            node["strides"] = list(values.stride())
            if not self._keeps(values.numel() * values.element_size(), values.numel()):
                values, node["tiled"] = tensors.sample(values, tensors.SAMPLE), True
        node["data"] = self._store.add(tensors.to_bytes(values))
        flags = {
            "requires_grad": tensor.requires_grad,
            "computed": not tensor.is_leaf,
            "on_device": tensor.device.type != "cpu",
        }
        node.update({name: True for name, holds in flags.items() if holds})
        if flags["on_device"]:
            node["device"] = str(tensor.device)
        index = self._indices[id(tensor)] = len(self.tensors)
        self.tensors.append(node)
        self.originals.append(tensor)
        if gradient is not None:
            node["gradient"] = self.tensor(gradient, f"the gradient of {label}")
        return index


def _constant_name(value: Any) -> "str | None":
    if value is Ellipsis:
        return "Ellipsis"
    if type(value).__name__ in ("dtype", "layout", "memory_format") and "torch" in str(value):
        return str(value)
    if isinstance(value, type) and id(value) in NAMES:
        return NAMES[id(value)]
    if type(value).__module__.startswith("numpy") and getattr(value, "kind", "O") in "iuf":
        return f"numpy.{value.name}"
    return None
