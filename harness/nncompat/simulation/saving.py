"""Saving and loading. A file remembers the device, yet loads on a plain CPU install.

PyTorch reads a storage's location the same as text and as bytes, so the bytes b"cpu" mean "cpu" to
it, and "cuda:0" only to the simulation.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import serialization

from nncompat.simulation import devices, marks, strays
from nncompat.simulation.marks import CUDA, HOST
from nncompat.simulation.patching import Patches

_WAS_ON_DEVICE = b"cpu"


def _place_of(storage: Any) -> marks.Place | None:
    return marks.on_storage(getattr(storage, "_untyped_storage", storage))


def _device_of(storage: Any) -> torch.device:
    return (_place_of(storage) or marks.UNKNOWN).device


def _tag(storage: Any) -> bytes | None:
    return None if _device_of(storage) is HOST else _WAS_ON_DEVICE


def _decode(original: Callable[[Any], str], value: Any) -> str:
    return str(CUDA) if value == _WAS_ON_DEVICE else original(value)


def _restore(storage: Any, location: str) -> Any:
    if location.partition(":")[0] not in ("cpu", "cuda", "xpu"):
        return None
    place = marks.here(devices.resolve(location) or HOST)
    marks.mark_storage(getattr(storage, "_untyped_storage", storage), place)
    return storage


def _to_cuda(storage: Any, device: Any = None, non_blocking: bool = False) -> Any:
    """As in `map_location=lambda storage, location: storage.cuda()`."""
    if _device_of(storage) is CUDA:
        return storage
    return _restore(storage.clone(), str(devices.named(0 if device is None else device)))


def _storage_device(storage: Any) -> Any:
    real = torch._C.StorageBase.device.__get__(storage)  # type: ignore[attr-defined]
    # PyTorch's own code chooses by it how to read the memory.
    return real if _is_pytorch(depth=1) or real.type != "cpu" else _device_of(storage)


def _is_pytorch(depth: int) -> bool:
    return str(sys._getframe(depth + 1).f_globals.get("__name__")).startswith("torch.")


def _share(original: Callable[..., Any], tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """`set_`, which no mode sees. It gives a tensor another storage, and with that its mark."""
    if _is_pytorch(depth=2):  # As it loads or copies, it was told that each storage is on the CPU.
        return original(tensor, *args, **kwargs)
    before = marks.place_of(tensor)
    source = args[0] if args else kwargs.get("source")
    after = marks.place_of(source) if isinstance(source, torch.Tensor) else _place_of(source)
    if after and after.device is not before.device:
        error = RuntimeError(
            f'Attempted to set the storage of a tensor on device "{before.device}" '
            f'to a storage on different device "{after.device}"'
        )
        strays.report_call(error, "Assign to .data, which may change the device, or move it first.")
    return marks.mark(original(tensor, *args, **kwargs), after or before)


def install(patches: Patches) -> None:
    registry = [(0, _tag, _restore), *serialization._package_registry]
    patches.value(serialization, "_package_registry", registry)
    patches.wrap(serialization, "_maybe_decode_ascii", _decode)
    patches.value(torch.UntypedStorage, "device", property(_storage_device))
    patches.wrap(torch.Tensor, "set_", _share)
    for kind in torch.UntypedStorage, torch.TypedStorage:
        patches.function(kind, "cuda", _to_cuda)
