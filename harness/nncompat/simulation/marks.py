"""Where a tensor is. The mark is on its storage, so that views share it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from nncompat.frameworks.torch.trees import unwrapped
from nncompat.simulation import stacks, storages

# Devices are compared by identity, so there is one object for each.
HOST = torch.device("cpu")
CUDA = torch.device("cuda", 0)
OTHER = torch.device("xpu", 0)  # Any accelerator that is not CUDA.

_COMPRESSED = (torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc)
_PLAIN = (Tensor, torch.nn.Parameter)


class Place:
    """A device, and the code that made the tensor there. What is computed from it inherits both."""

    __slots__ = ("device", "origin", "role", "was_moved")

    def __init__(self, device: torch.device, origin: stacks.Stack = (), role: str = "") -> None:
        self.device, self.origin = device, origin
        self.role = role  # Tells apart tensors that one line made, such as the parts of a batch.
        self.was_moved = False  # On purpose, by a call that names the device.


def here(device: torch.device, role: str = "") -> Place:
    return Place(device, stacks.capture(), role)


UNKNOWN = Place(HOST)


class _Unseen(threading.local):
    place, only_gradients = UNKNOWN, False


class _Holder:
    """Takes the mark of a tensor that has no storage, such as a batched gradient."""


_unseen = _Unseen()
on_storage: Callable[[Any], Place | None] = storages.values.get
mark_storage: Callable[[Any, Place], None] = storages.values.set
_holders: Any = WeakIdKeyDictionary()


def holder(tensor: Tensor) -> Any:
    if type(tensor) in _PLAIN:
        try:
            return tensor.untyped_storage()
        except RuntimeError:
            pass
    with torch._C.DisableTorchFunction():
        tensor = unwrapped(tensor)
        if tensor.layout is torch.sparse_coo:
            return tensor._values().untyped_storage()
        if tensor.layout is torch.jagged and "_values" in vars(tensor):
            return holder(vars(tensor)["_values"])
        try:
            return (tensor.values() if tensor.layout in _COMPRESSED else tensor).untyped_storage()
        except RuntimeError:
            return _holders.setdefault(tensor, _Holder())


def mark(tensor: Tensor, place: Place) -> Tensor:
    mark_storage(holder(tensor), place)
    return tensor


def place_of(tensor: Tensor) -> Place:
    storage = holder(tensor)
    place = on_storage(storage)
    if place is None:
        is_inexact = tensor.dtype.is_floating_point or tensor.dtype.is_complex
        place = _unseen.place if is_inexact or not _unseen.only_gradients else UNKNOWN
        mark_storage(storage, place)
    return place


def device_of(tensor: Tensor) -> torch.device:
    return place_of(tensor).device


@contextmanager
def unseen_at(place: Place, only_gradients: bool = False) -> Iterator[None]:
    """A tensor that no call was seen to make is on the host, unless PyTorch's C++ may have."""
    previous = _unseen.place, _unseen.only_gradients
    _unseen.place, _unseen.only_gradients = place, only_gradients
    try:
        yield
    finally:
        _unseen.place, _unseen.only_gradients = previous


def gradients_go_to(place: Place) -> None:
    """Backward is crossing to another device."""
    if _unseen.only_gradients:
        _unseen.place = place


def settle(tensor: Tensor, place: Place) -> None:
    """Mark a result. One that is a view of an operand keeps the origin that it has."""
    storage = holder(tensor)
    known = on_storage(storage)
    if known is None or known.device is not place.device:
        mark_storage(storage, place)


def copied_if_elsewhere(tensor: Tensor, place: Place) -> Tensor:
    """For a gradient, which autograd passes on unchanged where a GPU would copy it."""
    known = on_storage(holder(tensor))
    if known is not None and known.device is place.device:
        return tensor
    return mark(tensor if known is None else tensor.clone(), place)
