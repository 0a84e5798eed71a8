"""Keeping a value on a storage for as long as the storage lives."""

import gc
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

_NAME = "_nncompat_place"


def _attributes_last() -> bool:
    """Older releases clear them when a cycle that held the storage's Python object is collected."""
    gc.collect(0)  # So that none comes by itself, and ages the cycle, before the one below.
    tensor = torch.empty(1, device="cpu")
    cycle: list[Any] = [tensor.untyped_storage()]
    setattr(cycle[0], _NAME, True)
    cycle.append(cycle)
    del cycle
    gc.collect(0)
    return hasattr(tensor.untyped_storage(), _NAME)


class _SideTable:
    def __init__(self) -> None:
        self._entries: dict[int, tuple[StorageWeakRef, Any]] = {}
        self._sweep_at = 1024

    def get(self, storage: Any) -> Any:
        entry = self._entries.get(getattr(storage, "_cdata", 0))
        return entry[1] if entry else getattr(storage, _NAME, None)

    def set(self, storage: Any, value: Any) -> None:
        if not isinstance(storage, torch.UntypedStorage):
            return setattr(storage, _NAME, value)
        if len(self._entries) > self._sweep_at:
            for address, (reference, _) in list(self._entries.items()):
                if reference.expired():
                    self._entries.pop(address, None)
            self._sweep_at = 1024 + 2 * len(self._entries)
        # The weak reference keeps another storage from getting the same address.
        self._entries[storage._cdata] = StorageWeakRef(storage), value
        return None


class _Attributes:
    def get(self, storage: Any) -> Any:
        return getattr(storage, _NAME, None)

    def set(self, storage: Any, value: Any) -> None:
        setattr(storage, _NAME, value)


values = _Attributes() if _attributes_last() else _SideTable()
