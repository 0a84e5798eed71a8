"""A small deep-learning framework in the manner of Torch7, on NumPy, OpenCL and CuPy.

Names load on first use, so that `reference.files` can be imported without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nncompat.reference import nn, optim
    from nncompat.reference.backends import Backend, get_backend
    from nncompat.reference.errors import (
        BackendUnavailable,
        FileFormatError,
        LayerError,
        SharingError,
        UnsupportedType,
    )
    from nncompat.reference.joining import concatenate, stack
    from nncompat.reference.loading import load
    from nncompat.reference.random import generator, manual_seed
    from nncompat.reference.tensors import Tensor
    from nncompat.reference.values import Value, detach, map_tensors, tensor, tensors_in

__all__ = [
    "Backend",
    "BackendUnavailable",
    "FileFormatError",
    "LayerError",
    "SharingError",
    "Tensor",
    "UnsupportedType",
    "Value",
    "concatenate",
    "detach",
    "generator",
    "get_backend",
    "load",
    "manual_seed",
    "map_tensors",
    "nn",
    "optim",
    "stack",
    "tensor",
    "tensors_in",
]

_HOMES = ("errors", "backends", "random", "tensors", "joining", "values", "loading")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("nn", "optim"):
            return import_module(f"{__name__}.{name}")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        homes = (vars(import_module(f"{__name__}.{home}")) for home in _HOMES)
        return globals().setdefault(name, next(home[name] for home in homes if name in home))
