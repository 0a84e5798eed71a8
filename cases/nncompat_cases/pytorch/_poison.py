"""Filling uninitialised memory with a known value."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from nncompat import Location, caller

_ALLOCATORS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}


class Poison(TorchDispatchMode):
    """Allocations at `sites`, by default all, are filled with NaN or ones; the rest with zeros."""

    def __init__(self, sites: set[Location | None] | None = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.sites = sites
        self.seen: dict[Location | None, None] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Guarding against the compiler would import it, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket.__name__ in _ALLOCATORS and result.layout == torch.strided:
            self.seen[site := caller()] = None
            poison = float("nan") if result.is_floating_point() else 1
            if result.numel():
                result.fill_(poison if self.sites is None or site in self.sites else 0)
        return result
