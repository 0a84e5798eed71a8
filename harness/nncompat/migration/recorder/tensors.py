"""Tensors to bytes and back, in the ways that every release since 1.0 has."""

import ctypes
import functools
import math
import operator
from typing import Any

import torch

SAMPLE = 16381  # Elements that stand for a large tensor. A prime, so that tiles meet no row twice.
WHOLE_RESULT = 1 << 16  # A result with more elements is compared at about this many of them.
# Before 1.7, each gradient of a complex tensor was the conjugate of what it is since.
CONJUGATES_GRADIENTS = str(torch.__version__).split(".")[:2] in (["1", "5"], ["1", "6"])


def is_complex(tensor: Any) -> bool:
    return bool(getattr(tensor.dtype, "is_complex", False))


def dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).rpartition(".")[2]


def count(shape: Any) -> int:
    return int(functools.reduce(operator.mul, shape, 1))


def to_bytes(tensor: Any) -> bytes:
    dense = tensor.detach().cpu().contiguous()
    if hasattr(dense, "resolve_conj"):
        dense = dense.resolve_conj().resolve_neg()
    size = dense.numel() * dense.element_size()
    if size and not dense.data_ptr():
        raise ValueError("a tensor has no memory")
    return bytes((ctypes.c_char * size).from_address(dense.data_ptr())) if size else b""


def from_bytes(data: bytes, dtype: str) -> Any:
    """A flat tensor on the host."""
    options = {"dtype": getattr(torch, dtype), "device": "cpu"}
    width = torch.empty(1, **options).element_size()
    flat = torch.empty(len(data) // width, **options)
    ctypes.memmove(flat.data_ptr(), data, flat.numel() * width)
    return flat


def sample(tensor: Any, most: int) -> Any:
    """Flat, and at most so many elements, from all over it. Its shape alone decides which."""
    flat = (tensor.to_dense() if tensor.is_sparse else tensor).detach().reshape(-1)
    step = max(1, -(-flat.numel() // most))
    while step > 1 and math.gcd(step, flat.numel()) > 1:  # Or it would keep to a few columns.
        step += 1
    return flat[::step] if step > 1 else flat


def tiled(flat: Any, shape: Any) -> Any:
    size = count(shape)
    if flat.numel() < size:
        flat = flat.repeat(-(-size // flat.numel()))
    return flat[:size].reshape(tuple(shape))  # PyTorch 1.0 cannot `view` float16 on the host.


def with_strides(tensor: Any, strides: Any) -> Any:
    """The same values with this layout, or else contiguous if elements would overlap."""
    shape = tuple(tensor.shape)
    if not tensor.numel() or tuple(strides) == tensor.stride():
        return tensor
    distinct = tensor
    for dimension, stride in enumerate(strides):
        if stride == 0:
            distinct = distinct.narrow(dimension, 0, 1)
    packed, extent, full_extent = list(strides), 1, 1
    for dimension in sorted(range(len(shape)), key=lambda each: strides[each]):
        if distinct.size(dimension) > 1:
            if strides[dimension] < full_extent:
                return tensor
            # A gap is kept, as `view` depends on it, but a wide one would waste memory.
            packed[dimension] = extent + min(extent, strides[dimension] - full_extent)
            extent = packed[dimension] * distinct.size(dimension)
            full_extent = strides[dimension] * distinct.size(dimension)
    memory = torch.empty(extent, dtype=tensor.dtype, device=tensor.device)
    memory.as_strided(tuple(distinct.shape), packed).copy_(distinct)
    return memory.as_strided(shape, packed)


def direction(tensor: Any, imaginary: bool = False) -> Any:
    """Fixed, arbitrary values to start a backward pass from. A seed would not fix them."""
    pattern = _complex_pattern() if imaginary and is_complex(tensor) else _pattern()
    return tiled(pattern, tensor.shape).to(tensor.device, tensor.dtype).clone()


def _complex_pattern() -> Any:
    """It stands for the same real loss under either convention."""
    parts = _pattern().repeat(2).view(-1, 2)
    parts[:, 1] *= -1 if CONJUGATES_GRADIENTS else 1
    return from_bytes(to_bytes(parts), "complex64")


@functools.lru_cache(maxsize=1)  # noqa: UP033, RUF100 (`cache` needs Python 3.9)
def _pattern() -> Any:
    values = [((index * index * 31 + index * 389 + 900) % 1009) / 512 - 1 for index in range(1009)]
    return torch.tensor(values, dtype=torch.float32, device="cpu")


def random_state() -> bytes:
    """Changes whenever PyTorch draws a random number."""
    states = [torch.get_rng_state()]
    if torch.cuda._initialized:
        states += torch.cuda.get_rng_state_all()
    return b"".join(map(to_bytes, states))
