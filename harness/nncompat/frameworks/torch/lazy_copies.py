"""Copies of weights that share their memory until one is written to. Most cases never write.

PyTorch's support for them is private, and not tested here before 2.5.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_IS_SUPPORTED = torch.__version__ >= "2.5"
_LEAST_ELEMENTS = 1 << 14
_private: Any = torch._C


def suits(tensor: Tensor) -> bool:
    """A lazy copy breaks if it is resized, as a buffer or a quantiser's small parameter may be."""
    is_weight = type(tensor) is nn.Parameter and tensor.numel() >= _LEAST_ELEMENTS
    return _IS_SUPPORTED and is_weight and tensor.is_cpu


def is_pending(tensor: Tensor) -> bool:
    """Whether this dense tensor still shares its memory."""
    return _IS_SUPPORTED and _private._is_cow_tensor(tensor)


def address(tensor: Tensor) -> int:
    """As `data_ptr`, which counts as a write."""
    if not is_pending(tensor):
        return tensor.data_ptr()
    return int(_private._data_address(tensor) + tensor.storage_offset() * tensor.element_size())


class _Shared:
    def __init__(self, tensor: Tensor) -> None:
        self._keeper = torch._lazy_clone(tensor)  # While it lives, a writer has to move out.
        self.__array_interface__ = {
            "version": 3,
            "data": (address(tensor), True),
            "typestr": np.dtype(str(tensor.dtype).removeprefix("torch.")).str,
            "shape": tuple(tensor.shape),
            "strides": tuple(step * tensor.element_size() for step in tensor.stride()),
        }


def read(tensor: Tensor) -> NDArray[Any]:
    """A pending copy's values, read-only. Lending them through DLPack would count as a write."""
    return np.asarray(_Shared(tensor))
