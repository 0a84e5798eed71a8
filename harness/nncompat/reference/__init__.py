"""A small deep-learning framework in the manner of Torch7, on NumPy, OpenCL and CuPy."""

from nncompat.reference import nn, optim
from nncompat.reference.backends import Backend, get_backend
from nncompat.reference.errors import (
    BackendUnavailable,
    FileFormatError,
    LayerError,
    SharingError,
    UnsupportedType,
)
from nncompat.reference.loading import load
from nncompat.reference.random import generator, manual_seed
from nncompat.reference.tensors import Tensor, concatenate, stack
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
